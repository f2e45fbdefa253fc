"""Video as upright, progressive RGB frames with square pixels, each with its time on the recording's clock."""

import math
import weakref
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
from av.video.stream import VideoStream

from speechread.arrays import Pixels
from speechread.media.container import DECODER_LIMITS, MissingStreamError, open_streams
from speechread.media.frame_converter import FrameConverter, check_frame_size
from speechread.media.yuv_image import YuvImage

DEFAULT_FRAME_RATE = 25


class Frame:
    """An image with its `time` in seconds."""

    def __init__(self, time: float, image: Pixels) -> None:
        self.time, self._image = time, image

    @property
    def image(self) -> Pixels:
        """(height, width, 3) uint8 RGB."""
        return self._image

    @property
    def native_image(self) -> Pixels | YuvImage:
        """The same image in the form that needs no conversion."""
        return self._image


class _YuvFrame(Frame):
    """A decoded frame that is converted to RGB on demand."""

    def __init__(self, time: float, decoded: av.VideoFrame, pixel_aspect: float, converter: FrameConverter) -> None:
        self.time, self._decoded, self._pixel_aspect, self._converter = time, decoded, pixel_aspect, converter

    @cached_property
    def image(self) -> Pixels:
        return self._converter.convert_to_rgb(self._decoded, self._pixel_aspect)

    @cached_property
    def native_image(self) -> YuvImage:
        return YuvImage.from_frame(self._decoded, round(self._decoded.width * self._pixel_aspect) / self._decoded.width)


class VideoReader:
    """Reads time ranges of a video. Ranges that are requested in ascending order share one decoding pass."""

    _pending: tuple[float, av.VideoFrame] | None  # decoded, but after the end of the last range
    _consumed_time: float  # the time of the last consumed frame

    def __init__(self, path: Path) -> None:
        self.path = path
        self._converter = FrameConverter(path)
        self._pixel_aspect, self._frame_period = 1.0, 0.0
        self._rewind()

    def read_frames(self, start: float = -math.inf, end: float = math.inf) -> Iterator[Frame]:
        """Yield the frames with `start` <= time < `end`, in seconds."""
        if start <= self._consumed_time > -math.inf:
            self.close()
            self._rewind()
        while pending := self._pending or next(self._decoded, None):
            time, frame = pending
            if time >= end:
                self._pending = pending
                return
            self._pending, self._consumed_time = None, time
            if time < start:
                continue
            if self._converter.is_plain_yuv(frame, self._pixel_aspect):
                yield _YuvFrame(time, frame, self._pixel_aspect, self._converter)
            else:
                yield Frame(time, self._converter.convert_frame(frame, self._pixel_aspect))

    def read_first_frames(self, seconds: float) -> Iterator[Frame]:
        """Yield the frames within `seconds` of the first frame, whatever its time."""
        for first in islice(self.read_frames(), 1):
            yield first
            yield from self.read_frames(math.nextafter(first.time, math.inf), first.time + seconds)

    @property
    def downscale_factor(self) -> int:
        """The ratio of the file's frame size to that of the returned frames."""
        return self._converter.downscale_factor

    @property
    def end(self) -> float:
        """The end time of the last consumed frame, in seconds."""
        return max(0.0, self._consumed_time + self._frame_period)

    @property
    def is_finished(self) -> bool:
        """Whether the last range that was read completely reached the end of the file."""
        return self._pending is None

    def close(self) -> None:
        self._decoded.close()

    def _rewind(self) -> None:
        # Without a reference cycle, the decoder's buffers are freed with the reader, not at the next collection.
        self._decoded = VideoReader._decode_frames(weakref.proxy(self))
        self._pending = None
        self._consumed_time = -math.inf

    def _decode_frames(self) -> Generator[tuple[float, av.VideoFrame]]:
        previous_time = None
        for segment, stream in open_streams(self.path, "video"):
            assert isinstance(stream, VideoStream)
            self._pixel_aspect, self._frame_period = float(stream.sample_aspect_ratio or 1), _get_frame_period(stream)
            if stream.cctx:
                check_frame_size(self.path, round(stream.cctx.width * self._pixel_aspect), stream.cctx.height)
                stream.cctx.options = dict(DECODER_LIMITS)
            size = None
            for frame in segment.decode_frames(stream):
                if size not in (None, (frame.width, frame.height)):
                    self._pixel_aspect = float(stream.cctx.sample_aspect_ratio or self._pixel_aspect)
                size = frame.width, frame.height
                if frame.time is None:
                    time = 0.0 if previous_time is None else previous_time + self._get_frame_duration(frame)
                else:
                    time = frame.time - segment.origin
                if previous_time is None or frame.key_frame:
                    self._converter.update_orientation(frame)
                if previous_time is None:
                    self._converter.set_output_size(frame, self._pixel_aspect)
                elif time <= previous_time:
                    time = previous_time + self._frame_period  # AVI and MPEG omit timestamps; FFmpeg's guess can repeat
                yield time, frame
                previous_time = time

    def _get_frame_duration(self, frame: av.VideoFrame) -> float:
        """Prefer the codec's value: one corrupt timestamp can distort FFmpeg's estimate of the frame rate."""
        return float(frame.duration * (frame.time_base or 0)) or self._frame_period


def _get_frame_period(stream: VideoStream) -> float:
    return 1 / float(stream.guessed_rate or DEFAULT_FRAME_RATE)


def read_frames(path: Path) -> Iterator[Frame]:
    """Decode all frames of the video at `path`."""
    return VideoReader(path).read_frames()


def measure_video_duration(path: Path) -> float:
    """Measure the end of the last frame of `path`, in seconds, from packet timestamps. The header may be wrong."""
    end, period, packet_count = 0.0, 0.0, 0
    for segment, stream in open_streams(path, "video"):
        assert isinstance(stream, VideoStream)
        period, time_base = _get_frame_period(stream), float(stream.time_base or 0)
        with suppress(av.FFmpegError):  # the tracker reports a damaged stream
            for packet in segment.read_packets(stream):
                packet_count += packet.size > 0
                if packet.pts is not None:
                    end = max(end, packet.pts * time_base - segment.origin + period)
                elif packet.size:
                    end += period
    if not packet_count:
        raise MissingStreamError(f"{path} has no video")
    return end if end > period else packet_count * period
