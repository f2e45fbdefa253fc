"""Random affine perturbation of the mouth region, which simulates variation between speakers."""

from dataclasses import dataclass, field

import numpy as np

from speechread.arrays import Arrays, Floats
from speechread.runtime.kernels import Kernel
from speechread.tracking.track import Region, Track

# Standard deviations at strength 1: about the residual variation between speakers after tracking
SHIFT_STD = 0.025  # of the image's side
ROLL_STD = np.radians(3)
SCALE_STD, ASPECT_STD = 0.04, 0.06


@dataclass(frozen=True)
class PosePerturbation:
    """An affine map from each (row, column) of the output image to the input image, relative to their centers."""

    matrix: Floats  # (2, 2)
    shift: Floats  # (2,) as fractions of the image's sides

    @classmethod
    def sample_perturbation(cls, strength: float, mirror: bool, rng: np.random.Generator) -> PosePerturbation:
        """Sample a perturbation with the standard deviations scaled by `strength`; `mirror` adds a horizontal flip."""
        angle = strength * rng.normal(0, ROLL_STD)
        log_scale = strength * (rng.normal(0, ASPECT_STD, 2) + rng.normal(0, SCALE_STD))
        scale = np.exp(log_scale) * (1, -1 if mirror else 1)
        warp = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * scale
        return cls(warp, strength * rng.normal(0, SHIFT_STD, 2))

    def warp_images(self, images: Floats) -> Floats:
        """Apply the map to all `images` (T, rows, columns, ...) of a clip, with bilinear interpolation."""
        size = np.array(images.shape[1:3])
        offset = (np.eye(2) - self.matrix) @ (size - 1) / 2 + self.shift * size
        pixels = np.ascontiguousarray(np.moveaxis(images, 0, 2), np.float32)
        warped = np.empty_like(pixels)
        _warp_pixels(pixels.reshape(*size, -1), np.column_stack([self.matrix, offset]), warped.reshape(*size, -1))
        return np.moveaxis(warped, 2, 0)

    def warp_track(self, track: Track) -> Track:
        """Return a copy of `track` that applies the map to every region cropped from it."""
        return _PerturbedTrack(**vars(track), pose=self)


@Kernel
def _warp_pixels(pixels: Floats, affine: Floats, warped: Floats) -> None:
    """Fill `warped` from `pixels` (rows, columns, N), at the positions that `affine` (2, 3) maps to; edges repeat."""
    row_count, column_count, value_count = pixels.shape
    for row in range(row_count):
        for column in range(column_count):
            y = min(max(affine[0, 0] * row + affine[0, 1] * column + affine[0, 2], 0.0), row_count - 1.0)
            x = min(max(affine[1, 0] * row + affine[1, 1] * column + affine[1, 2], 0.0), column_count - 1.0)
            top, left = int(y), int(x)
            upper, lower = pixels[top], pixels[min(top + 1, row_count - 1)]
            right, dy, dx = min(left + 1, column_count - 1), np.float32(y - top), np.float32(x - left)
            for n in range(value_count):
                above = upper[left, n] + dx * (upper[right, n] - upper[left, n])
                below = lower[left, n] + dx * (lower[right, n] - lower[left, n])
                warped[row, column, n] = above + dy * (below - above)


@dataclass(frozen=True)
class _PerturbedTrack(Track):
    pose: PosePerturbation = field(kw_only=True)

    def to_arrays(self) -> Arrays:
        """Include the perturbation, since the arrays are the track's cache key."""
        return super().to_arrays() | {"perturbation": np.vstack([self.pose.matrix, self.pose.shift])}

    def compute_axes(self, region: Region) -> tuple[Floats, Floats, Floats]:
        center, x_axis, y_axis = super().compute_axes(region)
        axes = np.stack([y_axis, x_axis], axis=-1)
        warped_axes = axes @ self.pose.matrix
        return center + axes @ self.pose.shift, warped_axes[..., 1], warped_axes[..., 0]
