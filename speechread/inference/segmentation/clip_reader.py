"""Reading a media file as utterances, through a sliding window that keeps memory independent of its duration."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from speechread.features.front_end import FrontEnd, Streams
from speechread.inference.media_sources import AudioSource, MediaSource, VideoSource
from speechread.inference.progress import ProgressCallback
from speechread.inference.segmentation.active_segments import ACTIVITY_SHIFT, ActivityCurve
from speechread.inference.segmentation.sentence_segmenter import SentenceSegmenter, SpeechSpan, group_into_utterances
from speechread.media.container import measure_duration
from speechread.media.shot_detection import ShotDetector
from speechread.runtime.warning_records import log_warning
from speechread.systems.system import UndecodableError
from speechread.tracking.tracker import Tracker, TrackerContext

MAX_UNSEGMENTED_SECONDS = 5.0
WINDOW_SECONDS = 30.0  # a clip this long is still one utterance, if it decodes as one sentence
LOOKAHEAD_SECONDS = 3.0  # speech that ends this near the window's end may continue past it


@dataclass(frozen=True)
class Segment:
    start: float
    end: float
    streams: Streams
    is_whole_clip: bool = False
    # These are set by `ClipReader.detect_steady_sources`.
    is_steady: bool = False  # every source is, so there is no speech
    still_features: tuple[str, ...] = ()  # the names of the streams whose video is steady
    steady_features: tuple[str, ...] = ()  # those, and the ones whose audio is steady


def decode_segment[Result](clip: object, segment: Segment, decode: Callable[[Segment], Result]) -> Result | None:
    """Apply `decode` to `segment` of the file `clip`. An undecodable one gives None, unless it is the whole clip."""
    try:
        return decode(segment)
    except UndecodableError as error:
        if segment.is_whole_clip:
            raise UndecodableError(f"{clip}: {error}") from None
        message = f"{clip}: {segment.start:.1f} to {segment.end:.1f} s is left out: {error}"
        log_warning("has an undecodable segment", clip, message)
        return None


class ClipReader:
    """A single-pass reader of a clip's features. Audio or video may be missing, if one source has valid frames."""

    def __init__(
        self,
        path: Path,
        front_ends: Mapping[str, FrontEnd],
        context: TrackerContext,
        is_multi_face: bool = False,
        audio_path: Path | None = None,  # a file that starts together with `path`, and replaces its audio
    ) -> None:
        self.path = path
        self.duration = measure_duration(path)  # in seconds; 0 if it is unknown
        audio_features = {}
        by_tracker: dict[Tracker, dict[str, FrontEnd]] = defaultdict(dict)
        for name, front_end in front_ends.items():
            if feature := front_end.audio_feature:
                audio_features[name] = feature
            elif front_end.settings.tracker:
                by_tracker[front_end.settings.tracker][name] = front_end
        self.audio_source = AudioSource(audio_path or path, audio_features) if audio_features else None
        self.video_sources = [VideoSource(path, group, context, is_multi_face) for group in by_tracker.values()]
        self._sources: list[MediaSource] = [*filter(None, [self.audio_source]), *self.video_sources]
        self._valid_sources: set[MediaSource] = set()  # those that have produced a valid frame

    def read_segment(self, start: float = 0, end: float = math.inf) -> Segment:
        """Read from `start` to `end` seconds as one utterance."""
        if start > 0:
            self.discard_frames(start)
        self.read_frames(end)
        segment = self.extract_segment(start, end)
        self.check_sources()
        return segment

    def iter_segments(
        self, segmenter: SentenceSegmenter, progress: ProgressCallback | None = None
    ) -> Iterator[Segment]:
        """Yield the utterances that `segmenter` finds, reporting to `progress` after each window."""
        position = 0.0
        if not 0 < self.duration <= MAX_UNSEGMENTED_SECONDS:
            for source in self.video_sources:
                source.shots = ShotDetector()
        while True:
            end = position + WINDOW_SECONDS
            is_finished = self.read_frames(end)
            window = self.extract_segment(position, end)
            is_short = is_finished and not position
            skips_search = is_short and (window.end <= MAX_UNSEGMENTED_SECONDS or not segmenter.is_restartable)
            words, utterances = ([], []) if skips_search else self._segment_window(window, segmenter, is_finished)
            if is_short and not any(span.has_restart for span in utterances[:-1]):
                self.check_sources()
                yield self.detect_steady_sources(replace(window, is_whole_clip=True))
                return
            limit = math.inf if is_finished else end
            spans, next_start = _pad_utterances(utterances, words, position, limit, segmenter.margin, self._cut_times)
            yield from (self.detect_steady_sources(self.extract_segment(*span)) for span in spans)
            if is_finished:
                return self.check_sources()
            position = next_start
            self.discard_frames(position, progress)

    def discard_frames(self, before: float, progress: ProgressCallback | None = None) -> None:
        """Drop the frames that precede `before` seconds, and report that time to `progress`."""
        for source in self._sources:
            source.discard_frames(before)
        if progress:
            progress(before, self.duration)

    def compute_activity(self, start: float, end: float) -> ActivityCurve:
        """Compute the maximum activity over all sources, from `start` to `end` seconds."""
        times = np.arange(start, max(min(end, self.end), start + ACTIVITY_SHIFT), ACTIVITY_SHIFT)
        return ActivityCurve(times, np.stack([source.compute_activity(times) for source in self._sources]).max(axis=0))

    @property
    def end(self) -> float:
        """The end of the media read so far, in seconds."""
        return max((source.end for source in self._sources), default=self.duration)

    @property
    def _cut_times(self) -> list[float]:
        return next((source.shots.cut_times for source in self.video_sources if source.shots), [])

    def read_frames(self, time: float) -> bool:
        """Read up to `time` seconds, and return whether the clip has ended."""
        for source in self._sources:
            source.read_frames(time)
        return all(source.is_finished for source in self._sources)

    def extract_segment(self, start: float, end: float, face_index: int = 0) -> Segment:
        """Extract the buffered features from `start` to `end` seconds, for the face at `face_index`."""
        streams: Streams = {}
        for source in self._sources:
            features = source.extract_features(start or -math.inf, end, face_index)  # a first frame may precede 0
            streams |= features
            if any(stream.valid.any() for stream in features.values()):
                self._valid_sources.add(source)
        return Segment(start, min(end, self.end), streams)

    def detect_steady_sources(self, segment: Segment, face_index: int = 0) -> Segment:
        """Return the buffered `segment` of the face at `face_index`, with the fields on steady sources set."""
        steady = [source for source in self._sources if source.is_steady(segment.start, segment.end, face_index)]
        still_features = tuple(name for source in self.video_sources if source in steady for name in source.features)
        audio_features = tuple(self.audio_source.features) if self.audio_source and self.audio_source in steady else ()
        is_steady, steady_features = 0 < len(steady) == len(self._sources), still_features + audio_features
        return replace(segment, is_steady=is_steady, still_features=still_features, steady_features=steady_features)

    def _segment_window(
        self, window: Segment, segmenter: SentenceSegmenter, is_last_window: bool
    ) -> tuple[list[SpeechSpan], list[SpeechSpan]]:
        """Return the words and the utterances in `window`."""
        activity = self.compute_activity(window.start, window.end)
        segments = [self.extract_segment(*span).streams for span in activity.find_active_segments(self._cut_times)]
        words = segmenter.decode_words(segments, is_last_window)
        return words, activity.filter_false_alarms(group_into_utterances(words))

    def check_sources(self) -> None:
        """Warn of each source that has had no valid frame, or raise UndecodableError if none has had one."""
        messages = dict.fromkeys(source.error_message for source in self._sources if source not in self._valid_sources)
        if messages and not self._valid_sources:
            raise UndecodableError("; ".join(messages))
        for message in messages:
            log_warning("has an unusable stream", self.path, f"{message}; only the remaining streams are used")
        for source in self.video_sources:
            if 0 < source.faceless_frame_count < source.frame_count:
                message = f"no face was found in {source.faceless_frame_count} of {source.frame_count} frames"
                log_warning("has frames without a face", self.path, f"{self.path}: {message}")


def _pad_utterances(
    utterances: list[SpeechSpan], words: list[SpeechSpan], start: float, end: float, margin: float, cuts: list[float]
) -> tuple[list[tuple[float, float]], float]:
    """Return a window's utterance spans, padded by `margin` within their shot, and the next window's start."""
    limit, next_start = end, end - LOOKAHEAD_SECONDS
    if utterances and (last := utterances[-1]).end > next_start:
        if len(utterances) == 1 and last.start - margin < start + LOOKAHEAD_SECONDS:
            # The utterance fills the window, so it is split at the longest silence in the second half.
            gaps = [(a.end, b.start) for a, b in pairwise(words) if start + WINDOW_SECONDS / 2 < a.end < next_start]
            next_start = sum(max(gaps, key=lambda gap: gap[1] - gap[0])) / 2 if gaps else next_start
            return [(max(start, last.start - margin), next_start)], next_start
        utterances = utterances[:-1]
        limit = (utterances[-1].end + last.start) / 2 if utterances else start
        next_start = max(limit, last.start - margin)
    bounds = [start, *((a.end + b.start) / 2 for a, b in pairwise(utterances)), limit]
    spans = []
    for span, (left, right) in zip(utterances, pairwise(bounds), strict=False):
        members = [word for word in words if span.start <= word.start < span.end]
        middle = (span.start + span.end) / 2
        # The first and last words absorb some silence, even across a shot change.
        left = max(left, span.start - margin, *(cut for cut in cuts if cut < min(members[0].end, middle)))
        right = min(right, span.end + margin, *(cut for cut in cuts if cut > max(members[-1].start, middle)))
        if span.is_final:
            spans.append((left, right))
    return spans, max(next_start, spans[-1][1]) if spans else next_start
