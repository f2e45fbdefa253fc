"""Incremental feature extraction from a clip's audio and video, with the workflow's own front ends."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from speechread.arrays import Floats
from speechread.features.activity import MEDIAN_WINDOW_SECONDS, compute_activity, compute_band_excursion
from speechread.features.feature import AudioFeature, VideoFeature
from speechread.features.filterbank import Filterbank
from speechread.features.front_end import FrontEnd, Streams
from speechread.features.stream import Stream
from speechread.media.audio import SAMPLE_RATE, Waveform, decode_resampled_chunks, quantize_waveform
from speechread.media.container import MissingStreamError, describe_streams
from speechread.media.shot_detection import ShotDetector
from speechread.media.stream_selection import StreamKind
from speechread.media.video import Frame, VideoReader
from speechread.tracking.track import Region, Track
from speechread.tracking.tracker import TrackerContext

# The minimum activity of speech. Steady noise of any level gives about 0.3, and a resting mouth 0.05.
AUDIO_ACTIVITY_THRESHOLD, VIDEO_ACTIVITY_THRESHOLD = 0.45, 0.1
# Below these peaks, a source is steady. Stationary noise reaches 0.7 nats, and speech in it at -6 dB at least 0.8.
MIN_BAND_EXCURSION = 0.75
# The activity of the most variable pixels: up to 0.03 in a photograph with sensor noise, and from 0.07 in a word.
MIN_PEAK_MOTION, MOTION_PIXEL_COUNT = 0.045, 8
MOTION_FEATURE_NAME = "_motion"  # not a valid name for a user's feature


class MediaSource(ABC):
    """A buffer of the frames that have been read from a clip and not yet discarded."""

    is_finished = False
    end = 0.0  # in seconds, of the media read so far

    def __init__(self, path: Path, kind: StreamKind, empty_message: str) -> None:
        self._path, self._kind, self._empty_message = path, kind, empty_message
        self._stream_error = ""

    @property
    def error_message(self) -> str:
        """The message to report if no frame is valid."""
        return self._stream_error or f"{self._path}: {self._empty_message}{describe_streams(self._path, self._kind)}"

    def read_frames(self, time: float) -> None:
        """Read up to `time` seconds. A missing stream finishes the source and sets `error_message`."""
        try:
            if not self.is_finished:
                self._read_until(time)
        except MissingStreamError as error:
            self.is_finished, self._stream_error = True, str(error)

    @abstractmethod
    def _read_until(self, time: float) -> None: ...

    @abstractmethod
    def discard_frames(self, before: float) -> None:
        """Drop the buffered frames that precede `before` seconds."""

    @abstractmethod
    def extract_features(self, start: float, end: float, face_index: int) -> Streams:
        """Return the features from `start` to `end` seconds; for video, those of the face at `face_index`."""

    @abstractmethod
    def compute_activity(self, times: Floats) -> Floats:
        """Compute the activity (T,) at increasing `times` (T,) in seconds. A value below 1 is non-speech."""

    @abstractmethod
    def is_steady(self, start: float, end: float, face_index: int) -> bool:
        """Return whether nothing changes from `start` to `end` seconds: stationary noise, a tone or a photograph."""


class AudioSource(MediaSource):
    def __init__(self, path: Path, features: Mapping[str, AudioFeature]) -> None:
        super().__init__(path, "audio", "its audio is silent or too short")
        self.features, self._chunks = features, decode_resampled_chunks(path)
        self._waveform = Waveform(np.zeros(0, np.float32))

    def _read_until(self, time: float) -> None:
        chunks, end = [self._waveform.samples], self.end
        while end <= time and (chunk := next(self._chunks, None)) is not None:
            chunks.append(chunk)
            end += len(chunk) / SAMPLE_RATE
        self._waveform = Waveform(np.concatenate(chunks), self._waveform.start)
        self.end, self.is_finished = self._waveform.end, end <= time

    def discard_frames(self, before: float) -> None:
        self._waveform = self._waveform.slice_time(min(before, self.end), self.end)

    def load_audio(self, start: float, end: float) -> Waveform:
        """Return the buffered waveform from `start` to `end` seconds, quantized as in the workflow."""
        return quantize_waveform(self._waveform.slice_time(max(start, 0), min(end, self.end)))

    def extract_features(self, start: float, end: float, face_index: int) -> Streams:
        waveform = self.load_audio(start, end)
        return {name: feature.compute_stream(waveform) for name, feature in self.features.items()}

    def compute_activity(self, times: Floats) -> Floats:
        energies = Filterbank(mel_bins=40).compute_stream(self.load_audio(times[0], times[-1]))
        return _interpolate_activity(energies, times) / AUDIO_ACTIVITY_THRESHOLD

    def is_steady(self, start: float, end: float, face_index: int) -> bool:
        log_mel = Filterbank(mel_bins=40).compute_stream(self.load_audio(start, end))
        return compute_band_excursion(log_mel) < MIN_BAND_EXCURSION


class FaceFeatureBuffer:
    """One face's features, and the motion of its mouth."""

    def __init__(self, features: Mapping[str, VideoFeature]) -> None:
        self._features = features
        self.streams = dict.fromkeys([*features, MOTION_FEATURE_NAME], Stream.create_empty())
        self.position: Floats = np.zeros(2)

    def append_track(self, track: Track) -> None:
        """Append the features of `track`, and update the face's position in pixels."""
        streams = {name: feature.compute_stream(track) for name, feature in self._features.items()}
        streams[MOTION_FEATURE_NAME] = _compute_mouth_thumbnails(track)
        self.streams = {name: self.streams[name].append_stream(stream) for name, stream in streams.items()}
        if track.valid.any():
            self.position = track.median_center

    def is_visible(self, start: float, end: float) -> bool:
        """Return whether the face has a valid frame from `start` to `end` seconds."""
        return bool(self.streams[MOTION_FEATURE_NAME].slice_time(start, end).valid.any())


class VideoSource(MediaSource):
    """The features that share one tracker: of the speaker's face, or of every face."""

    def __init__(
        self, path: Path, front_ends: Mapping[str, FrontEnd], context: TrackerContext, is_multi_face: bool
    ) -> None:
        super().__init__(path, "video", "no face was found in any frame")
        front_end = next(iter(front_ends.values()))
        assert front_end.settings.tracker is not None
        self._tracker, self._context = (
            front_end.settings.tracker,
            replace(context, parameters=front_end.tracker_parameters),
        )
        self.features = {name: feature for name, value in front_ends.items() if (feature := value.video_feature)}
        self._video, self._read_time, self._is_multi_face = VideoReader(path), -math.inf, is_multi_face
        self.faces = [] if is_multi_face else [FaceFeatureBuffer(self.features)]
        self.track = Track.create_empty()  # the speaker's, in the last segment read
        self.shots: ShotDetector | None = None  # if set, each shot is tracked separately
        self.frame_count = self.faceless_frame_count = 0

    def _read_until(self, time: float) -> None:
        if time > self._read_time:
            frames = self._video.read_frames(self._read_time, time)
            for _, shot in groupby(frames, self.shots.assign_shot_index) if self.shots else [(0, frames)]:
                (self._track_faces if self._is_multi_face else self._track_speaker)(shot)
            self._read_time, self.is_finished, self.end = time, self._video.is_finished, self._video.end

    def _track_speaker(self, frames: Iterable[Frame]) -> None:
        self.track = self._tracker.track_speaker(frames, self._context)
        self.frame_count += len(self.track.times)
        self.faceless_frame_count += int((~self.track.valid).sum())
        self.faces[0].append_track(self.track)

    def _track_faces(self, frames: Iterable[Frame]) -> None:
        """Match each track to the nearest buffered face within one face width, or else start a new buffer."""
        unmatched = list(self.faces)
        for track in self._tracker.track_faces(frames, self._context):
            distances = [math.dist(face.position, track.median_center) for face in unmatched]
            if min(distances, default=math.inf) < np.median(track.scale[track.valid]):
                face = unmatched.pop(int(np.argmin(distances)))
            else:
                self.faces.append(face := FaceFeatureBuffer(self.features))
            face.append_track(track)

    def discard_frames(self, before: float) -> None:
        self._read_time = max(self._read_time, before)
        for face in self.faces:
            face.streams = {name: stream.slice_time(before, math.inf) for name, stream in face.streams.items()}

    def extract_features(self, start: float, end: float, face_index: int) -> Streams:
        return {name: self.faces[face_index].streams[name].slice_time(start, end) for name in self.features}

    def compute_activity(self, times: Floats) -> Floats:
        activities = (_interpolate_activity(face.streams[MOTION_FEATURE_NAME], times) for face in self.faces)
        levels: Floats = np.max([np.zeros(len(times)), *activities], axis=0) / VIDEO_ACTIVITY_THRESHOLD
        return levels

    def is_steady(self, start: float, end: float, face_index: int) -> bool:
        motion = self.faces[face_index].streams[MOTION_FEATURE_NAME].slice_time(start, end)
        if len(motion) * motion.frame_shift < MEDIAN_WINDOW_SECONDS or not motion.valid.any():
            return not motion.valid.any()  # too short to measure
        pixels = np.argsort(motion.values[motion.valid].var(axis=0))[-MOTION_PIXEL_COUNT:]
        return bool(compute_activity(motion.with_values(motion.values[:, pixels])).max() < MIN_PEAK_MOTION)


def _compute_mouth_thumbnails(track: Track) -> Stream:
    """Return 8x8 mouth crops, normalized for brightness and contrast, as a stream (T, 64)."""
    pixels = track.cut(Region(), 8, 8).reshape(-1, 64)
    pixels = (pixels - pixels.mean(axis=1, keepdims=True)) / (pixels.std(axis=1, keepdims=True) + 1)
    return Stream(pixels, track.times, track.valid)


def _interpolate_activity(stream: Stream, times: Floats) -> Floats:
    if not len(stream):
        return np.zeros(len(times))
    return np.interp(times, stream.times, compute_activity(stream), left=0, right=0)
