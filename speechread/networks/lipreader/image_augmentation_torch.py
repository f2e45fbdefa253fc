"""Random geometric and photometric changes of a batch of mouth images, on the training device.

Distances are in half sides of the network's input. A clip's frames share every change, except crop jitter and noise.
"""

import math

import torch
from torch.nn import functional

ZOOM_STD, ASPECT_STD, ROLL_STD, SHEAR_STD, SHIFT_STD, ELASTIC_STD = 0.08, 0.06, 0.07, 0.05, 0.06, 0.03
MAX_DRIFT_STD, MAX_JITTER_STD = 0.03, 0.015  # of an unsteady crop: over about 0.4 s, and between frames
# A crop that a corpus supplies is magnified, stretched, centered on the lips, and often wider than it is high.
TIGHT_MAX_LOG_ZOOM, TIGHT_ASPECT_STD, TIGHT_MAX_RISE, TIGHT_MIN_HEIGHT = 0.5, 0.15, 0.15, 0.5
GAMMA_STD, LIGHTING_STD, MAX_TEXTURE_STD, MAX_TONE_RIPPLE = 0.3, 0.15, 0.1, 0.05
MAX_BLUR_STD, MAX_NOISE_STD = 0.08, 0.02


class ImageAugmenter:
    """Makes inputs of `size` pixels for `batch_size` clips. `degraded_share` is as in `LipreaderTraining`."""

    def __init__(self, batch_size: int, size: int, degraded_share: float, device: torch.device) -> None:
        self._batch_size, self._size, self._degraded_share, self._device = batch_size, size, degraded_share, device
        self._axis = (torch.arange(size, device=device) + 0.5) * 2 / size - 1

    def augment_images(self, images: torch.Tensor) -> torch.Tensor:
        """Map `images` (B, T, side, side), from 0 to 1 and with a margin, to (B, T, size, size)."""
        is_tight = self._sample_uniform(1, 1) < self._degraded_share
        grid = self._sample_grid(is_tight)[:, None] + self._sample_jitter(images.shape[1])[:, :, None, None]
        grid = grid.flatten(0, 1) * (self._size / images.shape[-1])
        crops = functional.grid_sample(images.flatten(0, 1)[:, None], grid, padding_mode="border", align_corners=False)
        crops = self._change_intensities(crops.view(*images.shape[:2], self._size, self._size))
        is_blurred = is_tight | (self._sample_uniform(1, 1) < self._degraded_share)
        blur_std = 1e-3 + MAX_BLUR_STD * self._sample_uniform(1, 1) * is_blurred
        blur = (-0.5 * ((self._axis[:, None] - self._axis) / blur_std) ** 2).softmax(-1)[:, None]
        noise_std = MAX_NOISE_STD * self._sample_uniform(1, 1, 1) ** 2
        return blur @ crops @ blur.mT + noise_std * torch.randn_like(crops)

    def _sample_grid(self, is_tight: torch.Tensor) -> torch.Tensor:
        """Sample the source position (B, size, size, 2) of each pixel: mirrored, affine and elastic."""
        normal, uniform = self._sample_normal, self._sample_uniform
        tight_log_scales = TIGHT_ASPECT_STD * normal(2, 1) - TIGHT_MAX_LOG_ZOOM * uniform(1, 1)
        scales = (ZOOM_STD * normal(1, 1) + ASPECT_STD * normal(2, 1) + is_tight * tight_log_scales).exp()
        height = 1 - is_tight * (1 - TIGHT_MIN_HEIGHT) * uniform(1, 1)
        x = self._axis * (uniform(1, 1) - 0.5).sign() * scales[:, :1]
        y = (self._axis.clamp(-height, height) * scales[:, 1:] - is_tight * TIGHT_MAX_RISE * uniform(1, 1)).mT
        roll, shear = ROLL_STD * normal(1, 1), SHEAR_STD * normal(1, 1)
        grid = torch.stack([roll.cos() * x + (shear - roll.sin()) * y, roll.sin() * x + roll.cos() * y], -1)
        return grid + SHIFT_STD * normal(1, 1, 2) + ELASTIC_STD * self._sample_field(2, 5).permute(0, 2, 3, 1)

    def _sample_jitter(self, frame_count: int) -> torch.Tensor:
        """Sample each frame's crop offset (B, T, 2)."""
        drift = functional.interpolate(self._sample_normal(2, 6), frame_count, mode="linear").mT
        jitter = self._sample_normal(frame_count, 2) * self._sample_uniform(1, 1) ** 2
        return MAX_DRIFT_STD * self._sample_uniform(1, 1) * drift + MAX_JITTER_STD * jitter

    def _change_intensities(self, images: torch.Tensor) -> torch.Tensor:
        gamma = (GAMMA_STD * self._sample_normal(1, 1, 1)).exp()
        texture = MAX_TEXTURE_STD * self._sample_uniform(1, 1, 1) * self._sample_field(1, 12)
        images = (gamma * (images + 1e-3).log() + LIGHTING_STD * self._sample_field(1, 3) + texture).exp()
        amplitude, frequency, phase = self._sample_uniform(3, 1, 1).split(1, dim=1)
        return images + MAX_TONE_RIPPLE * amplitude * (math.tau * (2 * frequency * images + phase)).sin()

    def _sample_field(self, channel_count: int, knot_count: int) -> torch.Tensor:
        """Sample smooth random images (B, channel_count, size, size), from `knot_count` knots on each side."""
        knots = self._sample_normal(channel_count, knot_count, knot_count)
        return functional.interpolate(knots, self._size, mode="bicubic", align_corners=True)

    def _sample_normal(self, *shape: int) -> torch.Tensor:
        return torch.randn(self._batch_size, *shape, device=self._device)

    def _sample_uniform(self, *shape: int) -> torch.Tensor:
        return torch.rand(self._batch_size, *shape, device=self._device)
