"""The lipreader's forward pass, in terms of operations that both NumPy and PyTorch implement."""

from collections.abc import Sequence
from typing import Any, Protocol

from pydantic import Field, NonNegativeInt, PositiveInt

from speechread.config.settings import Settings

type Tensor = Any  # a NumPy array or a PyTorch tensor, according to the operations

OUTPUTS_PER_FRAME = 2  # phones are shorter than a video frame
EARLY_DIMENSION, LATE_DIMENSION = 64, 96
TIME_KERNEL_FRAMES = 5


class Architecture(Settings):
    """2-D convolutions on each mouth image, and then temporal convolution blocks."""

    size: int = Field(32, ge=8, multiple_of=8, description="The side of the network's input image, in pixels")
    stages: tuple[tuple[PositiveInt, NonNegativeInt], ...] = Field(
        ((24, 0), (48, 1), (64, 1)),
        min_length=1,
        description="For each halving of the image: the channel count, and the number of residual convolutions",
    )
    hidden: PositiveInt = Field(160, description="The channel count of the temporal blocks")
    layers: PositiveInt = Field(4, description="The number of temporal blocks")


class Operations(Protocol):
    """Layers, whose parameters are found by `name`. Images are (B, T, rows, columns, C), and values (B, T, C)."""

    def concatenate(self, tensors: Sequence[Tensor], axis: int) -> Tensor: ...

    def rectify(self, values: Tensor) -> Tensor:
        """Apply ReLU, which may overwrite `values`."""

    def convolve_images(self, name: str, images: Tensor, channel_count: int, stride: int) -> Tensor:
        """Apply a zero-padded 3x3 convolution and batch normalization."""

    def convolve_time(self, name: str, values: Tensor, width: int) -> Tensor:
        """Apply a zero-padded depthwise convolution over `width` frames."""

    def project(self, name: str, values: Tensor, dimension: int) -> Tensor:
        """Apply an affine map to `dimension` channels."""

    def normalize(self, values: Tensor) -> Tensor:
        """Apply layer normalization, with no parameters."""

    def drop_units(self, values: Tensor) -> Tensor:
        """Apply dropout, in training."""

    def drop_branch(self, values: Tensor) -> Tensor:
        """Zero a residual branch for a whole clip at random (stochastic depth), in training."""


def encode_images(operations: Operations, architecture: Architecture, images: Tensor) -> tuple[Tensor, Tensor]:
    """Encode grayscale `images` (B, T, size, size), with intensities from 0 to 1, at about 25 frames per second.

    Returns:
        The early embedding (B, T, EARLY_DIMENSION) after the first temporal block, whose context is too short for a
        word, and the late embedding (B, T, LATE_DIMENSION) after the last.
    """
    maps = _build_input_channels(operations, images)
    for stage, (channel_count, residual_count) in enumerate(architecture.stages):
        maps = operations.rectify(operations.convolve_images(f"stage{stage}/down", maps, channel_count, 2))
        for index in range(residual_count):
            mixed = _mix_adjacent_frames(operations, maps)
            maps = operations.rectify(
                maps + operations.convolve_images(f"stage{stage}/{index}", mixed, channel_count, 1)
            )
    values = operations.project("embed", operations.drop_units(maps.reshape(*maps.shape[:2], -1)), architecture.hidden)
    for layer in range(architecture.layers):
        branch = operations.normalize(operations.convolve_time(f"block{layer}/time", values, TIME_KERNEL_FRAMES))
        branch = operations.rectify(operations.project(f"block{layer}/expand", branch, 2 * architecture.hidden))
        branch = operations.project(f"block{layer}/reduce", operations.drop_units(branch), architecture.hidden)
        values = values + operations.drop_branch(branch)
        if layer == 0:
            early = operations.project("early/embedding", operations.normalize(values), EARLY_DIMENSION)
    return early, operations.project("late/embedding", operations.normalize(values), LATE_DIMENSION)


def apply_head(operations: Operations, name: str, embedding: Tensor, dimension: int) -> Tensor:
    """Map `embedding` (B, T, C) to the outputs (B, OUTPUTS_PER_FRAME * T, dimension) of the linear head `name`."""
    outputs = operations.project(f"head/{name}", embedding, OUTPUTS_PER_FRAME * dimension)
    return outputs.reshape(len(embedding), -1, dimension)


def _build_input_channels(operations: Operations, images: Tensor) -> Tensor:
    """Stack each image less the clip's mean, its two temporal differences, and the standardized image."""
    motion = images - images.mean(axis=1, keepdims=True)
    motion = motion / ((motion**2).mean(axis=(1, 2, 3), keepdims=True) + 1e-5) ** 0.5
    appearance = images - images.mean(axis=(2, 3), keepdims=True)
    appearance = appearance / ((appearance**2).mean(axis=(2, 3), keepdims=True) + 1e-4) ** 0.5
    differences = motion - _delay_frames(operations, motion), _advance_frames(operations, motion) - motion
    return operations.concatenate([plane[..., None] for plane in (motion, *differences, appearance)], -1)


def _mix_adjacent_frames(operations: Operations, maps: Tensor) -> Tensor:
    """Take a sixth of the channels from the previous frame, and a sixth from the next (a temporal shift module)."""
    count = maps.shape[-1] // 6
    shifted = _delay_frames(operations, maps[..., :count]), _advance_frames(operations, maps[..., count : 2 * count])
    return operations.concatenate([*shifted, maps[..., 2 * count :]], -1)


def _delay_frames(operations: Operations, values: Tensor) -> Tensor:
    return operations.concatenate([values[:, :1], values[:, :-1]], 1)


def _advance_frames(operations: Operations, values: Tensor) -> Tensor:
    return operations.concatenate([values[:, 1:], values[:, -1:]], 1)
