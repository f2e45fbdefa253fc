"""Rendering of tracks on their video, to inspect the input of the visual features."""

import heapq
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from operator import attrgetter
from pathlib import Path

import av
import cv2
import numpy as np

from speechread.arrays import Floats, Pixels
from speechread.errors import SpeechreadError
from speechread.media.audio import decode_audio_chunks
from speechread.media.container import open_media
from speechread.media.video import read_frames
from speechread.media.video_writer import make_audio_frame, make_video_frame, open_video_writer
from speechread.runtime.user_outputs import check_output_file, stage_output_file
from speechread.tracking.patches import STRIP_LENGTH
from speechread.tracking.track import Region, Track

OVERLAY_SUFFIXES = (".mp4", ".mov", ".mkv")  # the containers that support H.264 and AAC with arbitrary timestamps
TIME_BASE = Fraction(1, 90000)
REGION = Region()
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
INSET_COLUMNS = 64
INSET_FRACTION = 0.3  # of the frame's shorter side
GREEN, YELLOW, RED, WHITE = (0, 255, 0), (255, 255, 0), (200, 0, 0), (255, 255, 255)
FRACTION_BITS = 4  # OpenCV takes subpixel coordinates in fixed point


def check_overlay_path(clip: Path, output_path: Path) -> None:
    """Raise `SpeechreadError` unless the overlay of `clip` can be written to `output_path`."""
    if output_path.exists() and output_path.samefile(clip):
        raise SpeechreadError(f"{output_path} is the clip itself; give the overlay another name")
    if output_path.suffix.lower() not in OVERLAY_SUFFIXES:
        raise SpeechreadError(f"{output_path}: the overlay's name must end in {' or '.join(OVERLAY_SUFFIXES)}")
    check_output_file(output_path)


def write_overlay(clip: Path, track: Track, output_path: Path, other_tracks: Sequence[Track] = ()) -> None:
    """Write `clip` to `output_path` with `track` drawn on every frame, keeping its timestamps and its audio, in mono.

    `other_tracks` are drawn too, without an inset.
    """
    check_overlay_path(clip, output_path)
    with open_media(clip) as source:
        has_audio = bool(source.streams.audio)
    if (first := next(read_frames(clip), None)) is None:
        raise SpeechreadError(f"{clip}: none of its frames can be decoded")
    frame_shift = float(np.median(np.diff(track.times))) if len(track.times) > 1 else 1.0

    image_shape = _pad_to_even(first.image).shape
    with (
        stage_output_file(output_path) as temporary_path,
        open_video_writer(temporary_path, 1 / frame_shift, image_shape, {"preset": "veryfast"}) as writer,
    ):
        writer.video_stream.codec_context.time_base = TIME_BASE
        sources: list[Iterator[av.VideoFrame | av.AudioFrame]] = [_render_frames(clip, [track, *other_tracks])]
        if has_audio:
            writer.add_audio_stream(48000)
            sources.append(_read_audio_frames(clip))
        writer.write_frames(heapq.merge(*sources, key=attrgetter("time")))


def _render_frames(clip: Path, tracks: list[Track]) -> Iterator[av.VideoFrame]:
    axes = [track.compute_axes(REGION) for track in tracks]
    for index, (frame, inset) in enumerate(zip(read_frames(clip), _crop_insets(tracks[0]), strict=True)):
        image = _pad_to_even(frame.image)
        for track, (centers, x_axis, y_axis) in zip(tracks, axes, strict=True):
            if track.valid[index]:
                corners = centers[index] + CORNERS @ [x_axis[index], y_axis[index]]
                points = [point for contour in track.points.values() for point in contour[index]]
                _draw_mouth(image, corners, track.centre[index], points)
        if tracks[0].valid[index]:
            _draw_inset(image, inset)
        elif not any(track.valid[index] for track in tracks):
            _draw_no_face(image)
        yield make_video_frame(image, round(frame.time / TIME_BASE), TIME_BASE)


def _read_audio_frames(clip: Path) -> Iterator[av.AudioFrame]:
    position = 0
    for samples, rate in decode_audio_chunks(clip):
        yield make_audio_frame(samples, rate, position)
        position += len(samples)


def _crop_insets(track: Track) -> Iterator[Pixels]:
    """Yield the region as features crop it, decoding one strip of patches at a time."""
    rows = round(INSET_COLUMNS * REGION.height / REGION.width)
    for start, end in pairwise([*track.times[::STRIP_LENGTH], np.inf]):
        yield from track.slice_time(start, end).cut(REGION, INSET_COLUMNS, rows, colour=True)


def _pad_to_even(image: Pixels) -> Pixels:
    """Return a copy with even dimensions, which H.264 requires."""
    return cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)


def _compute_thickness(image: Pixels) -> int:
    return max(1, round(float(min(image.shape[:2])) / 300))


def _draw_mouth(image: Pixels, corners: Floats, center: Floats, points: list[Floats]) -> None:
    scale, thickness = 1 << FRACTION_BITS, _compute_thickness(image)
    polygon = np.rint(corners * scale).astype(np.int32)
    cv2.polylines(image, [polygon], True, GREEN, thickness, cv2.LINE_AA, FRACTION_BITS)
    dots = [(point, 0.7, YELLOW) for point in points if np.isfinite(point).all()]
    for (x, y), radius, color in [*dots, (center, 2, GREEN)]:
        position = round(x * scale), round(y * scale)
        cv2.circle(image, position, round(radius * thickness * scale), color, cv2.FILLED, cv2.LINE_AA, FRACTION_BITS)


def _draw_inset(image: Pixels, inset: Pixels) -> None:
    width = max(1, round(INSET_FRACTION * min(image.shape[:2])))
    height = round(width * REGION.height / REGION.width)
    image[:height, :width] = np.rint(cv2.resize(inset, (width, height)))


def _draw_no_face(image: Pixels) -> None:
    text, font = "no face", cv2.FONT_HERSHEY_SIMPLEX
    size, thickness = min(image.shape[:2]) / 400, _compute_thickness(image)
    (width, height), _ = cv2.getTextSize(text, font, size, thickness)
    image[: 2 * height, : width + height] = RED
    cv2.putText(image, text, (height // 2, 3 * height // 2), font, size, WHITE, thickness, cv2.LINE_AA)
