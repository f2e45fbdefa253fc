"""The tracker interface, and tracking of a list of utterances."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, SerializeAsAny

from speechread.arrays import Arrays
from speechread.config.settings import Kind, create_kind_validator
from speechread.corpus.utterance import Utterance
from speechread.media.conditions.video_conditions import VideoCondition
from speechread.media.video import Frame
from speechread.runtime.warning_records import log_warning
from speechread.tracking.frame_source import FrameSource
from speechread.tracking.patch_codec import PatchFormat
from speechread.tracking.track import Track

SIDES = ("left", "right")


@dataclass(frozen=True)
class TrackerContext:
    """A tracker's inputs other than its settings and the frames."""

    face_models: Path | None = None  # the directory of the face models; None for the user's cache
    parameters: Arrays = field(default_factory=dict)  # the output of `Tracker.fit_parameters`
    utterance: Utterance | None = None  # None for a clip outside the corpus


class Tracker(Kind):
    kind_table = "speechread.tracking.kinds:KINDS"
    patch_format: PatchFormat = Field(
        "mpeg4", description="Of the stored patches. `jpeg` takes six times the space; models of release 0.1.0 use it"
    )

    @property
    def is_trainable(self) -> bool:
        """Whether the tracker needs `fit_parameters`. Its tracks then depend on the fold."""
        return False

    @property
    def is_face_model_required(self) -> bool:
        return False

    @property
    def is_multi_face(self) -> bool:
        """Whether `track_faces` can return several tracks."""
        return False

    @property
    def provided_landmarks(self) -> frozenset[str]:
        """The keys of `Track.points` that the tracker measures in every frame."""
        return frozenset()

    def check_settings(self, utterances: list[Utterance]) -> None:
        """Log a warning for each setting that matches none of `utterances`."""

    def describe_utterance(self, utterance: Utterance) -> object:
        """Return what tracking reads from `utterance`, other than its frames and `face`. It is part of a cache key."""
        return utterance.speaker if self.is_trainable else None

    def fit_parameters(self, training: list[Utterance], context: TrackerContext) -> Arrays:
        """Estimate `TrackerContext.parameters` from the `training` utterances only."""
        return {}

    @abstractmethod
    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        """Track the speaker through the `frames` of one utterance. The track has a row for every frame."""

    def track_faces(self, frames: Iterable[Frame], context: TrackerContext) -> list[Track]:
        """Track every face in `frames`. Tracks are ordered left to right, and have a row for every frame."""
        return [self.track_speaker(frames, context)]

    def has_multiple_faces(self, frames: Iterable[Frame], context: TrackerContext) -> bool:
        """Return whether `frames`, a fraction of a second of video, show several faces."""
        return len(self.track_faces(frames, context)) > 1

    def track_speaker_pair(self, frames: Iterable[Frame], context: TrackerContext) -> dict[str, Track]:
        """Track the "left" and "right" speakers in `frames`: the two faces with the largest summed width."""
        times, widths = [], set()

        def record_frames() -> Iterator[Frame]:
            for frame in frames:
                times.append(frame.time)
                widths.add(frame.image.shape[1])
                yield frame

        faces = [face for face in self.track_faces(record_frames(), context) if face.valid.any()]
        pair = sorted(faces, key=lambda face: -face.scale[face.valid].sum())[:2]
        if len(pair) == 2:
            return dict(zip(SIDES, sorted(pair, key=lambda face: face.median_center[0]), strict=True))
        # A single face is assigned to one side only; the other side's track is invalid.
        sides = dict.fromkeys(SIDES, Track.create_invalid(np.array(times)))
        return sides | {SIDES[int(face.median_center[0] > max(widths) / 2)]: face for face in pair}


AnyTracker = Annotated[SerializeAsAny[Tracker], create_kind_validator(Tracker)]


@dataclass
class SegmentTracker:
    """Tracks utterances under a video condition. An unreadable one gets an empty track and a warning."""

    settings: Tracker
    context: TrackerContext
    condition: VideoCondition  # applied to the frames before the tracker receives them
    seed: int  # of the condition's random numbers
    corpus: Sequence[Utterance] = ()  # from which the condition samples bystanders
    condition_name: str = ""  # for warnings

    @cached_property
    def _frame_source(self) -> FrameSource:
        return FrameSource(self.condition, self.seed, self.corpus, self.context.face_models)

    def group_utterances(self, utterances: Iterable[Utterance]) -> Iterator[list[Utterance]]:
        """Group `utterances`, sorted by recording and start time, into those that are tracked in one pass."""
        for _, members in groupby(utterances, key=lambda u: u.recording):
            yield from _group_overlapping(members, is_multi_face=self.settings.is_multi_face)

    def track_group(self, group: list[Utterance]) -> list[Track]:
        """Track each utterance of `group`, an item of `group_utterances`."""
        segment = replace(group[0], end=max(utterance.end for utterance in group))
        frames = self._frame_source.read_frames(segment)
        tracks = _track_segment(self.settings, frames, replace(self.context, utterance=segment), group)
        for utterance, track in zip(group, tracks, strict=True):
            if invalid_count := int((~track.valid).sum()):
                message = (
                    f"{self.settings.kind} tracker detects no face in {invalid_count} of {len(track.valid)} frames"
                )
                log_warning(
                    "has frames with no face", utterance.id, f"{utterance.id}: the {message}", self.condition_name
                )
        return tracks


def track_utterances(
    tracker: Tracker,
    utterances: list[Utterance],
    context: TrackerContext,
    condition: VideoCondition,
    seed: int,
    corpus: Sequence[Utterance] = (),
    condition_name: str = "",
) -> Iterator[tuple[str, Track]]:
    """Yield the id and track of `utterances`, sorted by recording and start time. See `SegmentTracker`."""
    segment_tracker = SegmentTracker(tracker, context, condition, seed, corpus, condition_name)
    for group in segment_tracker.group_utterances(utterances):
        yield from zip((utterance.id for utterance in group), segment_tracker.track_group(group), strict=True)


def _group_overlapping(utterances: Iterable[Utterance], is_multi_face: bool) -> Iterator[list[Utterance]]:
    """Group one recording's utterances that have a `face` side and overlap in time, if `is_multi_face`."""
    group: list[Utterance] = []
    for utterance in utterances:
        can_join = is_multi_face and group and group[0].face and utterance.face
        if group and not (can_join and utterance.start < max(u.end for u in group)):
            yield group
            group = []
        group.append(utterance)
    if group:
        yield group


def _track_segment(
    tracker: Tracker, frames: Iterable[Frame], context: TrackerContext, group: list[Utterance]
) -> list[Track]:
    if (side := group[0].face) is None:
        return [tracker.track_speaker(frames, context)]
    if not tracker.is_multi_face:
        return [tracker.track_speaker((_crop_half(frame, side) for frame in frames), context)]
    sides = tracker.track_speaker_pair(frames, context)
    return [sides[str(u.face)].slice_time(u.start, u.end) for u in group]


def _crop_half(frame: Frame, side: str) -> Frame:
    return Frame(frame.time, np.ascontiguousarray(np.array_split(frame.image, 2, axis=1)[SIDES.index(side)]))
