"""Variants of a clip as video files, so that both sides decode the same input."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from speechread.arrays import Pixels, create_rng
from speechread.corpus.utterance import Utterance
from speechread.media.conditions.video_conditions import MotionCondition
from speechread.media.video import Frame, read_frames
from speechread.media.video_writer import VideoWriter, make_video_frame, open_video_writer

WIDTH, HEIGHT, FRAME_RATE, BIT_RATE = 720, 480, 25, 5_000_000


def upscale_video(utterance: Utterance, directory: Path) -> Utterance:
    """Transcode `utterance` to MPEG-2 of CUAVE's size in `directory`, padded to preserve its aspect ratio."""
    directory.mkdir(exist_ok=True)
    path, frames = directory / f"{utterance.id}.mpg", _read_clip(utterance)
    height, width = frames[0].image.shape[:2]
    margin = (WIDTH - HEIGHT * width // height) // 2
    scaled = (cv2.resize(frame.image, (WIDTH - 2 * margin, HEIGHT)) for frame in frames)
    with open_video_writer(path, FRAME_RATE, (HEIGHT, WIDTH), {"b": str(BIT_RATE)}, "mpeg2video", "vob") as writer:
        _write_images(writer, (cv2.copyMakeBorder(x, 0, 0, margin, margin, cv2.BORDER_REPLICATE) for x in scaled))
    return replace(utterance, recording=replace(utterance.recording, video=path))


def add_head_motion(utterance: Utterance, directory: Path) -> Utterance:
    """Transcode `utterance` to H.264 in `directory`, under the video condition `moving`."""
    directory.mkdir(exist_ok=True)
    path, frames = directory / f"{utterance.id}.mp4", _read_clip(utterance)
    frame_rate = (len(frames) - 1) / (frames[-1].time - frames[0].time)
    moved = MotionCondition().transform_frames(frames, create_rng("motion", utterance.id))
    with open_video_writer(path, frame_rate, frames[0].image.shape, {"preset": "superfast", "threads": "1"}) as writer:
        _write_images(writer, (frame.image for frame in moved))
    return replace(utterance, recording=replace(utterance.recording, video=path))


def _read_clip(utterance: Utterance) -> list[Frame]:
    assert utterance.recording.video
    return list(read_frames(utterance.recording.video))


def _write_images(writer: VideoWriter, images: Iterable[Pixels]) -> None:
    planes = (np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8) for image in images)
    writer.write_frames(map(make_video_frame, planes))
