"""A tracker whose face landmarks come from a user's files."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from speechread.arrays import Floats
from speechread.config.condition_files import ConditionFileSettings, Modality
from speechread.corpus.aliases import list_aliases
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.media.video import Frame, VideoReader
from speechread.runtime.warning_records import log_warning
from speechread.tracking.landmarks import CHEEKS, INNER_LIPS, OUTER_LIPS
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.smoothing import smooth_values
from speechread.tracking.track import Track
from speechread.tracking.tracker import Tracker, TrackerContext
from speechread.tracking.user.landmark_files import SUFFIXES, Landmarks, read_landmarks


class LandmarkLayout(NamedTuple):
    """Point indices. A contour starts at the mouth's corner on the screen's left, and follows the upper lip first."""

    outer_lips: list[int]
    inner_lips: list[int]
    cheeks: list[int]  # screen left, then right; their distance is the face width


MESH_LAYOUT = LandmarkLayout(OUTER_LIPS, INNER_LIPS, CHEEKS)
LAYOUTS = {68: LandmarkLayout([*range(48, 60)], [*range(60, 68)], [1, 15]), 468: MESH_LAYOUT, 478: MESH_LAYOUT}
MAX_NORMALIZED_COORDINATE = 2  # a file with no larger value gives fractions of the frame, as MediaPipe does
MAX_FRAME_COUNT_DIFFERENCE = 2  # decoders differ at the end of a file
MAX_TIME_OFFSET_SECONDS = 0.05  # from a frame to its row


class LandmarkTracker(Tracker, ConditionFileSettings):
    """Your landmarks, in a .npy or .csv file for each utterance: the 68 of dlib and OpenFace, or MediaPipe's mesh."""

    kind: Literal["landmarks"] = "landmarks"
    smoothing: float = Field(0.08, ge=0, description="Gaussian sigma for smoothing the pose, in seconds")

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return ("video",)

    @property
    def provided_landmarks(self) -> frozenset[str]:
        return frozenset({"outer_lips", "inner_lips"})

    def describe_utterance(self, utterance: Utterance) -> object:
        return utterance.id

    def check_settings(self, utterances: list[Utterance]) -> None:
        """Raise if `path` has no file for any of `utterances`, or one whose name fits several."""
        counts = Counter(filter(None, map(self._find_file, utterances)))
        if utterances and not counts:
            raise SpeechreadError(f"{self.path} has no landmark file such as {utterances[0].id}.npy or .csv")
        for path in (path for path, count in counts.items() if count > 1):
            raise SpeechreadError(f"{path} fits the clips of several speakers; name it SPEAKER-{path.name}")

    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        if (utterance := context.utterance) is None:
            raise SpeechreadError("this model's tracker reads landmark files, so it cannot track a new clip")
        if (path := self._find_file(utterance)) is None or utterance.recording.video is None:
            log_warning("has no landmark file", utterance.id, f"{utterance.id} has no landmark file in {self.path}")
            return Track.create_invalid(np.array([frame.time for frame in frames]))
        landmarks = read_landmarks(path)
        if (layout := LAYOUTS.get(point_count := landmarks.points.shape[1])) is None:
            raise SpeechreadError(f"{path} has {point_count} points in each frame; expected 68, 468 or 478")
        points = _convert_to_frame_pixels(landmarks.points, utterance.recording.video, utterance.face)
        mouths = points[:, layout.outer_lips].mean(axis=1)
        axes = points[:, layout.cheeks[1]] - points[:, layout.cheeks[0]]
        widths = np.hypot(*axes.T)
        has_face = np.isfinite(points[:, [*layout.outer_lips, *layout.inner_lips, *layout.cheeks]]).all(axis=(1, 2))
        has_face &= widths > 0  # several tools write zeros for a frame without a face

        encoder, frame_times, frame_rows = PatchEncoder(self.patch_format), [], []
        for index, frame in enumerate(frames):
            frame_times.append(frame.time)
            if (row := _find_row(landmarks, index, frame.time)) is not None and has_face[row]:
                if widths[row] > 2 * max(frame.image.shape):
                    raise SpeechreadError(f"{path}: the face of frame {row + 1} is far larger than the video's frame")
                encoder.add_frame(frame, mouths[row], widths[row])
                frame_rows.append(row)
            else:
                encoder.add_blank_patch()
                frame_rows.append(-1)
        times, rows = np.array(frame_times), np.array(frame_rows, int)
        if landmarks.times is None and len(times) and abs(len(times) - len(points)) > MAX_FRAME_COUNT_DIFFERENCE:
            raise SpeechreadError(f"{path} has {len(points)} rows, and {utterance.id} has {len(times)} frames")
        if not (valid := rows >= 0).any():
            return Track.create_invalid(times)
        rows = np.where(valid, rows, rows[valid][0])
        angles = np.unwrap(np.arctan2(axes[rows, 1], axes[rows, 0]))
        pose = smooth_values(times, np.column_stack([mouths[rows], angles, widths[rows]]), valid, self.smoothing)
        contours = {"inner_lips": layout.inner_lips, "outer_lips": layout.outer_lips}
        lips = {name: _resample_contour(points[rows][:, indices]) for name, indices in contours.items()}
        return Track(times, valid, pose[:, :2], pose[:, 2], pose[:, 3], encoder.build_patches(), lips)

    def _find_file(self, utterance: Utterance) -> Path | None:
        paths = (self.path / f"{alias}{suffix}" for alias in list_aliases(utterance) for suffix in SUFFIXES)
        return next((path for path in paths if path.is_file()), None)


def _find_row(landmarks: Landmarks, frame_index: int, time: float) -> int | None:
    if landmarks.times is None or not len(landmarks.times):
        return frame_index if frame_index < len(landmarks.points) else None
    row = int(np.abs(landmarks.times - time).argmin())
    return row if abs(landmarks.times[row] - time) <= MAX_TIME_OFFSET_SECONDS else None


def _convert_to_frame_pixels(points: Floats, video: Path, side: str | None) -> Floats:
    """Convert `points` (T, N, 2) to the frames that a tracker gets, which may be downscaled, or the `side` half."""
    with closing(VideoReader(video)) as reader:
        try:
            height, width = next(reader.read_frames()).image.shape[:2]
        except SpeechreadError, StopIteration:  # the frame source warns of it
            return points
        is_normalized = np.abs(points[np.isfinite(points)]).max(initial=0) <= MAX_NORMALIZED_COORDINATE
        scale = np.array([width, height]) if is_normalized else np.full(2, 1 / reader.downscale_factor)
    converted: Floats = points * scale - [(width + 1) // 2 * (side == "right"), 0]
    return converted


def _resample_contour(contour: Floats) -> Floats:
    """Interpolate the closed `contour` (T, N, 2) to the mesh tracker's point count. The mouth's corners are kept."""
    count = contour.shape[1]
    positions = np.arange(len(OUTER_LIPS)) * count / len(OUTER_LIPS)
    left, fractions = positions.astype(int), (positions % 1)[:, None]
    resampled: Floats = (1 - fractions) * contour[:, left] + fractions * contour[:, (left + 1) % count]
    return resampled.astype(np.float32)
