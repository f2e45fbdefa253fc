"""Writing clips as a directory of WAV and MP4 files, with wav.scp and video.scp, for a user's program."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

import numpy as np

from speechread.arrays import Mask
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.features.user.exchange import CLOCKS_DIRECTORY, DIGESTS_FILE
from speechread.features.user.frame_times import build_audio_clock
from speechread.files import write_lines
from speechread.media.audio import Waveform, write_wav
from speechread.media.video import DEFAULT_FRAME_RATE, Frame
from speechread.media.video_writer import make_video_frame, open_video_writer
from speechread.runtime.digests import hash_file, hash_value

FRAME_RATE_SAMPLE_COUNT = 9  # the leading frames from which a video's frame rate is estimated
VIDEO_OPTIONS = {"crf": "10", "preset": "veryfast", "threads": "1"}


@dataclass(frozen=True)
class ExportedClip:
    key: str
    speaker: str
    waveform: Waveform | None = None
    frames: Iterable[Frame] | None = None
    has_face: Mask | None = None  # (T,) for `frames` of a tracked mouth
    speed: float = 1.0  # the factor by which `waveform` was perturbed


def write_clips(directory: Path, clips: Iterable[ExportedClip], listed_directory: Path) -> dict[str, Stream]:
    """Write `clips` to the existing `directory`, whose tables name the files as if in `listed_directory`.

    Returns:
        The clock of each clip, by key: that of its video, or else of its audio. Without a valid frame it has no file.
    """
    tables: dict[str, list[str]] = {"utt2spk": []}
    clocks, digests = {}, {}
    for clip in clips:
        stem, files, clock = quote(clip.key, safe=""), {}, Stream.create_empty()
        if clip.waveform is not None:
            tables.setdefault("wav.scp", [])
            clock = build_audio_clock(clip.waveform)
            # Times are scaled back, so that an augmented utterance matches the original's alignment.
            clock = replace(clock, times=clip.waveform.start + (clock.times - clip.waveform.start) * clip.speed)
            if clock.valid.any():
                files["wav.scp"] = f"{stem}.wav"
                write_wav(directory / files["wav.scp"], clip.waveform)
        if clip.frames is not None:
            tables.setdefault("video.scp", [])
            is_usable = files or clip.has_face is None or clip.has_face.any()
            if is_usable and (video_clock := _write_video(directory / f"{stem}.mp4", clip.frames)):
                clock = video_clock if files or clip.has_face is None else replace(video_clock, valid=clip.has_face)
                files["video.scp"] = f"{stem}.mp4"
        clocks[clip.key] = clock
        digests[clip.key] = hash_value([hash_file(directory / name) for name in files.values()])
        tables["utt2spk"] += [f"{clip.key} {clip.speaker}"] * bool(files)
        for table, name in files.items():
            tables[table].append(f"{clip.key} {listed_directory / name}")
    for table, lines in tables.items():
        write_lines(directory / table, sorted(lines))
    write_streams(directory / CLOCKS_DIRECTORY, sorted(clocks.items()), has_scp=False)
    write_lines(directory / DIGESTS_FILE, [json.dumps(digests, sort_keys=True)])
    return clocks


def _write_video(path: Path, frames: Iterable[Frame]) -> Stream | None:
    """Encode `frames` at a constant rate, and return their clock; None if there is no frame."""
    if not (first_frames := list(islice(remaining := iter(frames), FRAME_RATE_SAMPLE_COUNT))):
        return None
    span = first_frames[-1].time - first_frames[0].time
    rate = round((len(first_frames) - 1) / span, 3) if span > 0 else DEFAULT_FRAME_RATE
    height, width = (side + side % 2 for side in first_frames[0].image.shape[:2])  # yuv420p needs even sides
    times = []
    with open_video_writer(path, rate, (height, width), VIDEO_OPTIONS) as writer:
        for frame in chain(first_frames, remaining):
            padding = (0, frame.image.shape[0] % 2), (0, frame.image.shape[1] % 2), (0, 0)
            writer.write_frames([make_video_frame(np.pad(frame.image, padding, "edge"))])
            times.append(frame.time)
    return Stream(np.full((len(times), 1), rate, np.float32), np.array(times), np.ones(len(times), bool))
