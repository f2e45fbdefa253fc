"""The low frequencies of the two-dimensional DCT of the grayscale mouth region (Patterson 3.4)."""

from collections.abc import Callable
from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from speechread.arrays import Floats, Pixels
from speechread.features.dct_basis import compute_dct_basis
from speechread.features.feature import VideoFeature
from speechread.features.stream import Stream
from speechread.tracking.track import Region, Track

COEFFICIENT_STEP = 2**-3  # in gray levels; the noise of a JPEG patch is ten times as large


class DctFeature(VideoFeature):
    kind: Literal["dct"] = "dct"
    region: Region = Field(Region(), description="The region of interest")
    size: int = Field(16, ge=2, le=96, description="Side of the resized region, in pixels")
    block: int = Field(6, ge=2, description="Side of the block of low-order coefficients; the DC term is dropped")
    symmetric: bool = Field(
        False, description="Keep only the even horizontal frequencies, which are invariant to mirroring"
    )

    @model_validator(mode="after")
    def _check_block(self) -> Self:
        if self.block > self.size:
            raise ValueError(f"block ({self.block}) cannot exceed size ({self.size})")
        return self

    def compute_values(self, track: Track) -> Floats:
        """Compute the (T, D) DCT coefficients of the mouth region of `track`."""
        chunks = track.crop_chunks(self.region, self.size, self.size)
        return np.concatenate([compute_dct_coefficients(crops, self.block, self.symmetric) for _, crops in chunks])

    def compute_stream(self, track: Track) -> Stream:
        return super().compute_stream(track).round_values(COEFFICIENT_STEP)

    def warp_values(self, values: Floats, warp: Callable[[Floats], Floats]) -> Floats:
        """Invert the DCT of `values` (T, D), apply `warp` to the images, and transform them again."""
        basis = _compute_basis_images(self.size, self.block, self.symmetric)
        images = np.moveaxis((basis @ values.T).reshape(self.size, self.size, -1), 2, 0)
        return compute_dct_coefficients(warp(images), self.block, self.symmetric)


def compute_dct_coefficients(images: Pixels, block: int, symmetric: bool = False) -> Floats:
    """Compute equation 2, Y = C'XC, for square `images` (T, N, N).

    `symmetric` omits the odd horizontal frequencies, whose signs change when an image is mirrored.

    Returns:
        (T, block^2 - 1) coefficients, fewer if `symmetric`, the lowest frequencies first, without the DC term.
    """
    size = images.shape[1]
    coefficients: Floats = images.reshape(len(images), size**2) @ _compute_basis_images(size, block, symmetric)
    return coefficients


@cache
def _compute_basis_images(size: int, block: int, symmetric: bool) -> Floats:
    """Compute (size^2, D) the flattened image of each coefficient."""
    basis = compute_dct_basis(size)[:, :block]
    indices = np.argsort(np.indices((block, block)).sum(axis=0).ravel(), kind="stable")[1:]
    indices = indices[indices % block % 2 == 0] if symmetric else indices
    return np.ascontiguousarray(np.kron(basis, basis)[:, indices])
