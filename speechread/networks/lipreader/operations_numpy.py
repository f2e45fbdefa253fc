"""The lipreader's layers in NumPy, for inference."""

import math
from collections.abc import Sequence

import numpy as np

from speechread.arrays import Arrays, Floats
from speechread.runtime.kernels import Kernel

NORM_EPSILON = 1e-5  # PyTorch's default, in batch and layer normalization
BLOCK_VALUES = 1 << 16  # of unfolded patches multiplied at once, so that they stay in the processor's L2 cache


class NumpyOperations:
    """Implements `Operations` on trained `parameters`, with batch normalization folded into the convolutions."""

    def __init__(self, parameters: Arrays) -> None:
        self._parameters = folded = {name: array.astype(np.float32) for name, array in parameters.items()}
        for layer in (name.removesuffix("/variance") for name in parameters if name.endswith("/variance")):
            gain = folded[f"{layer}/scale"] / np.sqrt(folded[f"{layer}/variance"] + NORM_EPSILON)
            bias = folded[f"{layer}/bias"] - gain * folded[f"{layer}/mean"]
            folded[f"{layer}/matrix"] = np.ascontiguousarray(np.vstack([folded[f"{layer}/matrix"].T * gain, bias]))

    def concatenate(self, tensors: Sequence[Floats], axis: int) -> Floats:
        return np.concatenate(tensors, axis)

    def rectify(self, values: Floats) -> Floats:
        return np.maximum(values, 0, out=values)

    def convolve_images(self, name: str, images: Floats, channel_count: int, stride: int) -> Floats:
        *batch_shape, rows, columns, depth = images.shape
        pixels = np.ascontiguousarray(images, np.float32).reshape(-1, rows, columns * depth)
        matrix, output_shape = self._parameters[f"{name}/matrix"], (-(-rows // stride), -(-columns // stride))
        outputs = np.empty((len(pixels), *output_shape, channel_count), np.float32)
        pixel_count = math.prod(output_shape)
        block_size = max(BLOCK_VALUES // (pixel_count * len(matrix)), 1 + 256 // pixel_count)
        patches = np.zeros((block_size, *output_shape, len(matrix)), np.float32)
        patches[..., -1] = 1
        for start in range(0, len(pixels), block_size):
            _unfold_patches(pixels[start : start + block_size], depth, stride, patches)
            block = outputs[start : start + block_size].reshape(-1, channel_count)
            np.matmul(patches.reshape(-1, len(matrix))[: len(block)], matrix, out=block)
        return outputs.reshape(*batch_shape, *outputs.shape[1:])

    def convolve_time(self, name: str, values: Floats, width: int) -> Floats:
        padded = np.pad(values, ((0, 0), (width // 2, width // 2), (0, 0)))
        taps, frame_count = np.ascontiguousarray(self._parameters[f"{name}/taps"][:, 0].T), values.shape[1]
        outputs: Floats = padded[:, :frame_count] * taps[0]
        for lag in range(1, width):
            outputs += padded[:, lag : lag + frame_count] * taps[lag]
        return outputs

    def project(self, name: str, values: Floats, dimension: int) -> Floats:
        outputs: Floats = values @ self._parameters[f"{name}/matrix"].T
        outputs += self._parameters[f"{name}/bias"]
        return outputs

    def normalize(self, values: Floats) -> Floats:
        centered = values - values.mean(axis=-1, keepdims=True)
        outputs: Floats = centered / np.sqrt(np.square(centered).mean(axis=-1, keepdims=True) + NORM_EPSILON)
        return outputs

    def drop_units(self, values: Floats) -> Floats:
        return values

    def drop_branch(self, values: Floats) -> Floats:
        return values


@Kernel
def _unfold_patches(images: Floats, depth: int, stride: int, patches: Floats) -> None:
    """Copy the 3x3 windows of `images` (N, rows, columns * depth) to `patches` (N, rows', columns', 9 * depth + 1).

    The entries that lie outside the image are not written.
    """
    for n in range(len(images)):
        for row in range(patches.shape[1]):
            for tap in range(max(0, 1 - row * stride), min(3, images.shape[1] + 1 - row * stride)):
                source = images[n, row * stride + tap - 1]
                for column in range(patches.shape[2]):
                    start, patch = (column * stride - 1) * depth, patches[n, row, column]
                    first, end = max(0, -start), min(3 * depth, len(source) - start)
                    for index in range(np.uint64(end - first)):
                        patch[np.uint64(3 * depth * tap + first) + index] = source[np.uint64(start + first) + index]
