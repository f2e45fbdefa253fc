"""Compression of a strip of consecutive patches, as an MPEG-4 Part 2 elementary stream.

Prediction between frames makes a strip a quarter of the size of JPEG at the same error, and as fast to decode.
H.264 takes twice as long to encode. The alternative format is one JPEG image, with the patches stacked vertically.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np

from speechread.arrays import Pixels
from speechread.media.yuv_image import LUMA_BLACK, LUMA_WHITE, view_plane

if TYPE_CHECKING:
    import av

PATCH_SIZE = 96  # pixels; a multiple of the 16-pixel macroblocks
STRIP_LENGTH = 256  # patches; only the first of a strip is a keyframe
QUANTIZER = 3  # FFmpeg's scale, from 1 to 31; the RMS error is 2.0 gray levels on GRID, and 2.6 on Lombard GRID
JPEG_SIGNATURE, JPEG_QUALITY = b"\xff\xd8", 85
LUMA_TO_GRAY = np.clip((np.arange(256, dtype=np.float32) - LUMA_BLACK) * (255 / (LUMA_WHITE - LUMA_BLACK)), 0, 255)

PatchFormat = Literal["mpeg4", "jpeg"]


def encode_jpeg_strip(patches: Sequence[Pixels]) -> Pixels:
    """Encode `patches`, each (PATCH_SIZE, PATCH_SIZE, 3) RGB, as bytes (N,)."""
    stacked = cv2.cvtColor(np.concatenate(patches), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", stacked, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]


def encode_mpeg4_strip(patches: Sequence[Pixels]) -> Pixels:
    """Encode `patches` as bytes (N,). Each is (3 * PATCH_SIZE / 2, PATCH_SIZE), as from `cv2.COLOR_RGB2YUV_I420`."""
    import av  # the planner imports `Track`, and should not load FFmpeg

    encoder = av.CodecContext.create("mpeg4", "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.width = encoder.height = PATCH_SIZE
    encoder.pix_fmt, encoder.time_base, encoder.gop_size, encoder.thread_count = (
        "yuv420p",
        Fraction(1, 25),
        STRIP_LENGTH,
        1,
    )
    encoder.qmin = encoder.qmax = QUANTIZER
    packets = []
    for index, patch in enumerate(patches):
        frame = av.VideoFrame.from_numpy_buffer(patch, "yuv420p")
        frame.pts = index
        packets += encoder.encode(frame)
    return np.frombuffer(b"".join([*packets, *encoder.encode()]), np.uint8)


def decode_strip(strip: Pixels, color: bool) -> Iterator[Pixels]:
    """Yield the patches of `strip` as float32 from 0 to 255: (PATCH_SIZE, PATCH_SIZE) gray, or RGB with `color`."""
    if strip[:2].tobytes() == JPEG_SIGNATURE:
        stacked = cv2.imdecode(strip, cv2.IMREAD_COLOR_RGB if color else cv2.IMREAD_GRAYSCALE)
        assert stacked is not None
        yield from (patch.astype(np.float32) for patch in stacked.reshape(-1, PATCH_SIZE, *stacked.shape[1:]))
    elif color:
        for frame in _decode_mpeg4_frames(strip.tobytes()):
            yield cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420).astype(np.float32)
    else:
        yield from (cv2.LUT(view_plane(f.planes[0]), LUMA_TO_GRAY) for f in _decode_mpeg4_frames(strip.tobytes()))


@lru_cache(maxsize=4)  # recognition crops a window of up to four strips once for each feature
def _decode_mpeg4_frames(content: bytes) -> list[av.VideoFrame]:
    import av

    decoder = av.CodecContext.create("mpeg4", "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1
    return [frame for packet in [*decoder.parse(content), *decoder.parse(), None] for frame in decoder.decode(packet)]
