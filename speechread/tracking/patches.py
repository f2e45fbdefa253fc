"""The square color patch around the mouth that a track stores for each frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING

import cv2
import numpy as np

from speechread.arrays import Floats, Ints, Pixels
from speechread.media.yuv_image import YuvImage
from speechread.tracking.patch_codec import PATCH_SIZE as PATCH_SIZE
from speechread.tracking.patch_codec import STRIP_LENGTH as STRIP_LENGTH
from speechread.tracking.patch_codec import PatchFormat, decode_strip, encode_jpeg_strip, encode_mpeg4_strip

if TYPE_CHECKING:
    from speechread.media.video import Frame

PATCH_FACE_WIDTHS = 0.9  # the side of a patch; the jaw region fits at a roll of 20 degrees
BLANK_PATCH = np.zeros((PATCH_SIZE, PATCH_SIZE, 3), np.uint8)

Box = tuple[int, int, int]  # left, top and side, in the frame's pixels


def compute_square_box(center: Floats, side: float) -> Box:
    """Compute the integer box nearest to the square with `center` (2,) and `side`, in pixels."""
    length, (x, y) = max(round(side), 2), center.tolist()
    return round(x - (length - 1) / 2), round(y - (length - 1) / 2), length


def crop_box(image: Pixels, box: Box, size: int) -> Pixels:
    """Crop `box` from `image` and resize it to `size` x `size` pixels. The image border is replicated."""
    return resize_square(extract_box(image, box), size)


def extract_box(image: Pixels, box: Box) -> Pixels:
    """Return the pixels of `box` in `image`, whose border is replicated."""
    left, top, side = box
    height, width = image.shape[:2]
    # A box that is outside the image along an axis gets the nearest row or column.
    left, top = min(max(left, 1 - side), width - 1), min(max(top, 1 - side), height - 1)
    inside = image[max(top, 0) : top + side, max(left, 0) : left + side]
    if inside.shape[:2] == (side, side):
        return inside
    top, bottom, left, right = (max(0, margin) for margin in (-top, top + side - height, -left, left + side - width))
    return cv2.copyMakeBorder(inside, top, bottom, left, right, cv2.BORDER_REPLICATE)


def resize_square(square: Pixels, size: int) -> Pixels:
    """Resize the `square` image to `size` x `size` pixels."""
    # Bilinear sampling is several times faster than averaging, and skips no pixel until it shrinks by half.
    if len(square) > 2 * size:
        square = resize_square(square, 2 * size)
    return cv2.resize(square, (size, size), interpolation=cv2.INTER_LINEAR)


def _crop_plane(plane: Pixels, box: Box, size: int, pixel_width: float, pixel_height: float) -> Pixels:
    """Apply `crop_box` to a `plane` whose pixels measure `pixel_width` by `pixel_height` in the units of `box`."""
    left, top, side = box
    if side > 2 * size * pixel_height:
        return resize_square(_crop_plane(plane, box, 2 * size, pixel_width, pixel_height), size)
    step = side / size
    x, y = (left + step / 2) / pixel_width - 0.5, (top + step / 2) / pixel_height - 0.5
    affine = np.array([[step / pixel_width, 0, x], [0, step / pixel_height, y]])
    return crop_rotated_region(plane, affine, (size, size))


def crop_rotated_region(
    image: Pixels, affine: Floats, size: tuple[int, int], border_mode: int = cv2.BORDER_REPLICATE
) -> Pixels:
    """Sample a rotated and scaled region of `image` bilinearly.

    Args:
        affine: (2, 3) transform from crop pixels (x, y, 1) to image pixels.
        size: the crop's columns and rows.
        border_mode: OpenCV's extrapolation beyond the image.
    """
    return cv2.warpAffine(image, affine, size, None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, border_mode)


@dataclass(frozen=True)
class Patches:
    """Axis-aligned patches and their boxes. Training and recognition both read them after compression."""

    boxes: Ints  # (T, 3), as in `Box`
    strips: tuple[Pixels, ...]  # see patch_codec.py; each but the last has STRIP_LENGTH patches
    offset: int = 0  # the index of the first frame's patch in the first strip

    def decode_images(self, color: bool) -> Iterator[Pixels]:
        """Yield each frame's patch, as `decode_strip` does."""
        patches = chain.from_iterable(decode_strip(strip, color) for strip in self.strips)
        return islice(patches, self.offset, self.offset + len(self.boxes))

    def slice_frames(self, start: int, end: int) -> Patches:
        """Return frame indices `start` to `end` (exclusive). Whole strips are kept, so no patch changes."""
        first_strip, offset = divmod(self.offset + int(start), STRIP_LENGTH)
        last_strip = (self.offset + end - 1) // STRIP_LENGTH
        return Patches(self.boxes[start:end], self.strips[first_strip : last_strip + 1], offset)


class PatchEncoder:
    """Accumulates one patch per frame, and compresses them in strips."""

    def __init__(self, patch_format: PatchFormat = "mpeg4") -> None:
        self._is_jpeg = patch_format == "jpeg"
        self._boxes: list[Box] = []
        self._pending: list[Pixels] = []
        self._strips: list[Pixels] = []

    def add_frame(self, frame: Frame | Pixels, center: Floats, face_width: float) -> None:
        """Append the patch of `frame`, or of an RGB image, around `center` (2,), sized for `face_width`, in pixels."""
        box = compute_square_box(center, PATCH_FACE_WIDTHS * face_width)
        image = frame if isinstance(frame, np.ndarray) else frame.image if self._is_jpeg else frame.native_image
        if isinstance(image, YuvImage):
            chroma = (_crop_plane(plane, box, PATCH_SIZE // 2, 2 * image.pixel_aspect, 2) for plane in image[1:3])
            planes = np.concatenate([_crop_plane(image.luma, box, PATCH_SIZE, image.pixel_aspect, 1), *chroma], None)
            self._append_patch(box, planes.reshape(-1, PATCH_SIZE))
        else:
            self._append_rgb_patch(box, crop_box(image, box, PATCH_SIZE))

    def add_blank_patch(self) -> None:
        """Append a black patch, for a frame without a face."""
        self._append_rgb_patch((0, 0, PATCH_SIZE), BLANK_PATCH)

    def build_patches(self) -> Patches:
        """Compress the pending patches, and return all patches."""
        self._compress_pending()
        return Patches(np.array(self._boxes, np.int32).reshape(-1, 3), tuple(self._strips))

    def _append_rgb_patch(self, box: Box, patch: Pixels) -> None:
        self._append_patch(box, patch if self._is_jpeg else cv2.cvtColor(patch, cv2.COLOR_RGB2YUV_I420))

    def _append_patch(self, box: Box, patch: Pixels) -> None:
        self._boxes.append(box)
        self._pending.append(patch)
        if len(self._pending) == STRIP_LENGTH:
            self._compress_pending()

    def _compress_pending(self) -> None:
        if self._pending:
            self._strips.append((encode_jpeg_strip if self._is_jpeg else encode_mpeg4_strip)(self._pending))
            self._pending = []
