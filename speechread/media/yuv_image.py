"""Images in YUV 4:2:0, as most decoders produce them. Cropping their planes avoids converting whole frames to RGB."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from speechread.arrays import Pixels

if TYPE_CHECKING:
    import av

LUMA_BLACK, LUMA_WHITE = 16, 235  # ITU-R BT.601, limited range


class YuvImage(NamedTuple):
    """An upright, progressive image with BT.601's matrix and limited range."""

    luma: Pixels  # (H, W) uint8
    blue_chroma: Pixels  # (H / 2, W / 2) uint8, rounded up
    red_chroma: Pixels
    pixel_aspect: float  # a stored pixel's width over its height; coordinates are in square pixels

    @classmethod
    def from_frame(cls, frame: av.VideoFrame, pixel_aspect: float) -> YuvImage:
        """Wrap the planes of `frame`, which must be yuv420p, without copying them."""
        luma, blue_chroma, red_chroma = map(view_plane, frame.planes)
        return cls(luma, blue_chroma, red_chroma, pixel_aspect)


def view_plane(plane: av.video.plane.VideoPlane) -> Pixels:
    """Return an 8-bit `plane` as an array (rows, columns) that shares its memory."""
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
