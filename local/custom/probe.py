"""Probing a sample of a user's clips for audio, video content and word duration."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Literal

import numpy as np

from local.custom.media import open_audio_file
from local.custom.rows import CorpusRow
from speechread.arrays import Pixels
from speechread.corpus.loudness import measure_speech_duration
from speechread.corpus.utterance import hash_name
from speechread.errors import SpeechreadError, raise_errors
from speechread.media.audio import SAMPLE_RATE, decode_resampled_chunks
from speechread.media.container import MissingStreamError, UnsupportedCodecError, measure_duration
from speechread.media.video import VideoReader

MAX_PROBED_CLIPS = 15
MAX_PROBE_START = 10.0  # seconds; a later utterance needs too much decoding, so the start of its file is probed
MAX_PROBE_SECONDS = 20.0
MAX_MOUTH_IMAGE_SIDE = 400  # pixels; a larger image without a face is unlikely to be a mouth crop
# Above the eyes, in units of the distance between their outer corners. Lombard GRID's tight faces have 0.28 or more.
MIN_FOREHEAD_HEIGHT = 0.2
DEFAULT_WORD_SECONDS = 0.4
VideoContent = Literal["face", "mouth", "none"]


@dataclass(frozen=True)
class CorpusProbe:
    has_audio: bool
    video_content: VideoContent
    utterance_seconds: float  # mean
    word_seconds: float  # median


@dataclass
class ClipProbe:
    row: CorpusRow
    duration: float = 0.0  # seconds
    speech_duration: float | None = None  # seconds; None if no audio was decoded
    image: Pixels | None = None
    error: str = ""

    @property
    def has_audio(self) -> bool:
        """A command is assumed to produce audio, since probing does not run it."""
        return self.speech_duration is not None or bool(self.row.source.command)


def probe_corpus(
    rows: list[CorpusRow], has_audio: bool | None, video_content: VideoContent | None, face_models: Path | None
) -> CorpusProbe:
    """Probe the first utterance of up to `MAX_PROBED_CLIPS` recordings.

    Args:
        rows: the corpus.
        has_audio: the user's setting; if None, the majority of the clips decides.
        video_content: likewise.
        face_models: the directory of the landmark models, or None for the cache.
    """
    first_rows = {row.source: row for row in sorted(rows, key=lambda row: -row.start)}.values()
    sample = sorted(first_rows, key=lambda row: hash_name(f"{row.speaker} {row.source.name}"))[:MAX_PROBED_CLIPS]
    with redirect_stderr(StringIO()):  # the job that reads the corpus logs the same warnings
        probes = [_probe_clip(row, has_audio is not False, video_content != "none") for row in sample]
    if not (clips := [clip for clip in probes if clip.has_audio or clip.image is not None]):
        errors = [f"{clip.row.source_location}: {clip.error or 'it has neither audio nor video'}" for clip in probes]
        raise_errors("none of the probed clips can be used", errors, max_count=5)

    images = [clip.image for clip in clips if clip.image is not None]
    if has_audio is None:
        has_audio = sum(clip.has_audio for clip in clips) > len(clips) / 2
    if video_content is None:
        video_content = _classify_images(images, face_models) if len(images) > has_audio * len(clips) / 2 else "none"
    durations = [row.end - row.start for row in rows if row.end] or [clip.duration for clip in clips if clip.duration]
    transcribed = [clip for clip in clips if clip.row.words]
    estimates = [clip.speech_duration / len(clip.row.words) for clip in transcribed if clip.speech_duration]
    # Without audio, the only constraint is that the words and the surrounding silence fit in the clip.
    upper_bounds = [0.6 * clip.duration / len(clip.row.words) for clip in transcribed if clip.duration]
    fallback = min(DEFAULT_WORD_SECONDS, median(upper_bounds or [DEFAULT_WORD_SECONDS]))
    return CorpusProbe(has_audio, video_content, fmean(durations or [3.0]), median(estimates or [fallback]))


def _probe_clip(row: CorpusRow, use_audio: bool, use_video: bool) -> ClipProbe:
    probe, source = ClipProbe(row, (row.end or row.start) - row.start), row.source
    try:
        with open_audio_file(source) if use_audio and not source.command else nullcontext() as audio_path:
            file_duration = measure_duration(path) if (path := source.file or audio_path) else 0.0
            start = row.start if row.start < min(MAX_PROBE_START, file_duration) else 0.0
            probe.duration = probe.duration or max(0.0, file_duration - row.start)
            end = start + min(probe.duration or MAX_PROBE_SECONDS, MAX_PROBE_SECONDS)
            if audio_path:
                with _allow_missing_stream():
                    probe.speech_duration = _measure_speech(audio_path, row, start, end)
        if use_video and source.file:
            with _allow_missing_stream():
                video = VideoReader(source.file)
                # The first frame of a clip is often blank.
                frame = next(video.read_frames(start + min(0.5, probe.duration / 3)), None)
                probe.image = frame.image if frame else None
                video.close()
    except SpeechreadError as error:
        probe.error = str(error)
    return probe


@contextmanager
def _allow_missing_stream() -> Iterator[None]:
    """Suppress the error for an absent stream, but not for a stream that has no decoder."""
    try:
        yield
    except UnsupportedCodecError:
        raise
    except MissingStreamError:
        pass


def _measure_speech(path: Path, row: CorpusRow, start: float, end: float) -> float | None:
    """Measure the seconds of speech in a span: 0 unless it covers the whole utterance, and None if it is muted."""
    chunks, sample_count = [], 0
    for chunk in decode_resampled_chunks(path, channel=row.source.channel):
        chunks.append(chunk)
        if (sample_count := sample_count + len(chunk)) >= end * SAMPLE_RATE:
            break
    if not (samples := np.concatenate(chunks)).any():
        return None
    if start != row.start or end - start >= MAX_PROBE_SECONDS:
        return 0.0
    return measure_speech_duration(samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)], SAMPLE_RATE)


def _classify_images(images: list[Pixels], face_models: Path | None) -> VideoContent:
    from speechread.tracking.landmarks import EYE_CORNERS, load_landmarker

    def has_face(image: Pixels) -> bool:
        # The landmarker may fit a mesh to a mouth crop, but then locates the eyes at the top edge of the image.
        if (mesh := load_landmarker(face_models).find_largest_mesh(image)) is None:
            return False
        corners = mesh[EYE_CORNERS, :2]
        return bool(corners[:, 1].min() > MIN_FOREHEAD_HEIGHT * np.linalg.norm(corners[0] - corners[1]))

    face_count = sum(islice((1 for image in images if has_face(image)), len(images) // 2 + 1))
    if face_count > len(images) / 2:
        return "face"
    if median(max(image.shape[:2]) for image in images) <= MAX_MOUTH_IMAGE_SIDE:
        return "mouth"
    raise SpeechreadError(
        f"a face was detected in only {face_count} of the {len(images)} probed clips. Specify the video content: "
        "reader='{picture: mouth}' for cropped mouths, '{picture: face}', or '{picture: none}' to use only the audio"
    )
