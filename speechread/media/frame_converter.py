"""Converting decoded video frames to upright, progressive RGB images of one size, with square pixels."""

import struct
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter

from speechread.arrays import Pixels
from speechread.errors import SpeechreadError
from speechread.media.container import MAX_FRAME_SIDE
from speechread.runtime.warning_records import log_warning

MIN_DOWNSCALED_SIDE = 1080  # at this size, a detectable face still has more pixels than a track stores
DEINTERLACE_KERNEL = np.array([[0.25], [0.5], [0.25]])  # over three lines, it weights the two fields equally
UNSPECIFIED_COLOR_MATRIX = 2  # ITU-T H.273; swscale then assumes BT.601
# H.273's code points for standard-definition video. swscale converts every combination of them.
BT601_COLOR_MATRICES = {UNSPECIFIED_COLOR_MATRIX, 5, 6}
PLAIN_PRIMARIES = PLAIN_TRANSFERS = {1, 2, 4, 5, 6}


class FrameConverter:
    """Converts the frames of one file. The first frame sets the size, so that coordinates are comparable.

    Attributes:
        downscale_factor: The first frame's downscaling factor.
    """

    def __init__(self, path: Path) -> None:
        self.downscale_factor = 1
        self._path = path
        self._reformatter = VideoReformatter()  # one per file: creating it costs more than converting a frame
        self._output_size = (0, 0)  # height, width
        self._ignores_color_tags = False
        self._orientation = _Orientation()

    def update_orientation(self, keyframe: av.VideoFrame) -> None:
        """Apply the orientation of `keyframe` from now on. Reading it costs a tenth as much as decoding a frame."""
        self._orientation = _read_orientation(keyframe)

    def set_output_size(self, first_frame: av.VideoFrame, pixel_aspect: float) -> None:
        """Set the size of all output images from `first_frame` and `pixel_aspect`, a pixel's width over its height."""
        width, height, self.downscale_factor = self._compute_size(first_frame, pixel_aspect)
        self._output_size = (width, height) if self._orientation.is_transposed else (height, width)

    def is_plain_yuv(self, frame: av.VideoFrame, pixel_aspect: float) -> bool:
        """Whether `frame` is a valid `YuvImage` of the output size, and so needs only `convert_to_rgb`."""
        return (
            frame.format.name == "yuv420p"
            and frame.colorspace in BT601_COLOR_MATRICES
            and frame.color_range != ColorRange.JPEG
            and frame.color_primaries in PLAIN_PRIMARIES
            and frame.color_trc in PLAIN_TRANSFERS
            and not frame.interlaced_frame
            and self._orientation == _Orientation()
            and self._output_size == (frame.height, round(frame.width * pixel_aspect))
        )

    def convert_frame(self, frame: av.VideoFrame, pixel_aspect: float) -> Pixels:
        """Convert `frame`, whose pixel aspect ratio is `pixel_aspect`, to (H, W, 3) uint8 RGB."""
        image = self.convert_to_rgb(frame, pixel_aspect)
        if frame.interlaced_frame:
            image = cv2.filter2D(image, -1, DEINTERLACE_KERNEL)  # moving lips would otherwise show combing
        is_transposed, x_sign, y_sign = self._orientation
        image = np.ascontiguousarray((image.swapaxes(0, 1) if is_transposed else image)[::y_sign, ::x_sign])
        return image if image.shape[:2] == self._output_size else _letterbox_image(image, *self._output_size)

    def _compute_size(self, frame: av.VideoFrame, pixel_aspect: float) -> tuple[int, int, int]:
        """Compute the width and height in square pixels after downscaling, and the downscaling factor."""
        width = round(frame.width * pixel_aspect)
        check_frame_size(self._path, width, frame.height)
        factor = max(1, min(width, frame.height) // MIN_DOWNSCALED_SIDE)
        return width // factor, frame.height // factor, factor

    def convert_to_rgb(self, frame: av.VideoFrame, pixel_aspect: float) -> Pixels:
        """Convert `frame` to RGB with square pixels, without deinterlacing, rotating or letterboxing it."""
        width, height, factor = self._compute_size(frame, pixel_aspect)
        if self._ignores_color_tags:
            frame.colorspace = UNSPECIFIED_COLOR_MATRIX
            frame.color_primaries, frame.color_trc = ColorPrimaries.UNSPECIFIED, ColorTrc.UNSPECIFIED
        try:
            converted = self._reformatter.reformat(
                frame, width, height, "rgb24", interpolation="POINT" if factor > 1 else None, threads=1
            )
        except av.FFmpegError as error:
            if self._ignores_color_tags:
                cause = f"FFmpeg cannot convert its pixel format {frame.format.name} to RGB ({error.strerror})"
                raise SpeechreadError(f"{self._path}: {cause}; convert it to H.264") from None
            tags = f"matrix={frame.colorspace}, primaries={frame.color_primaries}, transfer={frame.color_trc}"
            self._ignores_color_tags = True
            image = self.convert_to_rgb(frame, pixel_aspect)
            message = f"{self._path}: FFmpeg cannot convert its color space ({tags}), so it is read as BT.601"
            log_warning("has an unsupported color space", self._path, message)
            return image
        return np.asarray(converted.to_ndarray(), np.uint8)


def check_frame_size(path: Path, width: int, height: int) -> None:
    """Raise unless the `width` and `height` of the frames in `path` are from 1 to `MAX_FRAME_SIDE` pixels."""
    if not 0 < min(width, height) <= max(width, height) <= MAX_FRAME_SIDE:
        # FFmpeg gives no size for a frame that it rejected or could not find.
        size = f"is {width}x{height}" if height else "has frames that are too large, or damaged"
        raise SpeechreadError(f"{path} {size}; encode it with at most {MAX_FRAME_SIDE} pixels per side")


class _Orientation(NamedTuple):
    """One of the 8 quarter turns and flips: an optional transposition, then a sign for each axis."""

    is_transposed: bool = False
    x_sign: int = 1
    y_sign: int = 1


def _read_orientation(frame: av.VideoFrame) -> _Orientation:
    """The display matrix maps (x, y) to (a x + c y, b x + d y). `frame.rotation` cannot express a flip."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return _Orientation()
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    is_transposed = abs(b) + abs(c) > abs(a) + abs(d)
    x_scale, y_scale = (c, b) if is_transposed else (a, d)
    return _Orientation(is_transposed, -1 if x_scale < 0 else 1, -1 if y_scale < 0 else 1)


def _letterbox_image(image: Pixels, height: int, width: int) -> Pixels:
    """Scale to fit, keeping the aspect ratio, and center on black."""
    scale = min(height / image.shape[0], width / image.shape[1])
    rows, columns = (max(1, round(scale * side)) for side in image.shape[:2])
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    top, left, output = (height - rows) // 2, (width - columns) // 2, np.zeros((height, width, 3), np.uint8)
    output[top : top + rows, left : left + columns] = cv2.resize(image, (columns, rows), interpolation=interpolation)
    return output
