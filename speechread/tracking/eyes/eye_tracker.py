"""Dean's tracker (2.2): the face by skin color, the eyes within the face, and the lips below the eyes."""

from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveInt

from speechread.arrays import Floats, Mask, Pixels, find_true_runs
from speechread.config.settings import UserPath
from speechread.corpus.utterance import Utterance
from speechread.errors import format_names
from speechread.media.video import Frame
from speechread.runtime.warning_records import log_warning
from speechread.tracking.eyes.eye_annotations import load_eye_trajectory, read_eye_annotations
from speechread.tracking.eyes.eye_search import EyePair, FaceBox, build_affine, find_eyes, find_face
from speechread.tracking.eyes.lip_window import find_lips
from speechread.tracking.patches import PatchEncoder, crop_rotated_region
from speechread.tracking.smoothing import interpolate_values, invalidate_jumps, smooth_values
from speechread.tracking.track import Track
from speechread.tracking.tracker import Tracker, TrackerContext

EYE_DISTANCES_PER_FACE = 2.25  # matches the mesh tracker's face width
THUMBNAIL_SIZE = 24  # pixels per side


class EyeTracker(Tracker):
    kind: Literal["eyes"] = "eyes"
    face_every: PositiveInt = Field(20, description="Frames between searches for the face")
    eyes_every: PositiveInt = Field(10, description="Frames between searches for the eyes")
    likeness: float = Field(0.9, ge=0, le=1, description="Search early below this correlation with the last eye region")
    luma_share: float = Field(0.25, ge=0, le=1, description="Weight of luma against Cr - Cb in the eye search")
    smoothing: float = Field(0.15, ge=0, description="Gaussian sigma for smoothing the pose, in seconds")
    marks: UserPath | None = Field(None, description="A file of eye positions that overrides the search")
    mark_reach: float = Field(2.0, gt=0, description="Seconds around an annotation in which no search runs")

    def check_settings(self, utterances: list[Utterance]) -> None:
        recording_ids = {utterance.recording.id.casefold() for utterance in utterances}
        if self.marks and (unknown_ids := sorted(read_eye_annotations(self.marks).annotations.keys() - recording_ids)):
            message = f"{self.marks} annotates unknown recordings: {format_names(unknown_ids)}"
            log_warning("annotates unknown recordings", self.marks, message)

    def describe_utterance(self, utterance: Utterance) -> str | None:
        return utterance.recording.id if self.marks else None

    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        utterance = context.utterance
        trajectory = load_eye_trajectory(self.marks, utterance.recording) if self.marks and utterance else None
        detector, encoder = EyeDetector(self), PatchEncoder(self.patch_format)
        rows: list[tuple[float, bool, bool, complex, complex]] = []
        for frame in frames:
            eyes = trajectory.interpolate_eyes(frame.time, self.mark_reach) if trajectory else None
            eyes, is_measured = (eyes, True) if eyes else detector.process_frame(frame.image)
            if eyes and (mouth := find_lips(frame.image, eyes)) is not None:
                face_width = EYE_DISTANCES_PER_FACE * abs(eyes.axis)
                encoder.add_frame(frame, np.array([mouth.real, mouth.imag]), face_width)
                rows.append((frame.time, True, is_measured, mouth, eyes.axis))
            else:
                encoder.add_blank_patch()
                rows.append((frame.time, False, False, 0j, 0j))
        if not rows:
            return Track.create_empty()
        times, valid, measured, mouths, axes = (np.array(column) for column in zip(*rows, strict=True))
        centers = np.column_stack([mouths.real, mouths.imag])
        widths: Floats = EYE_DISTANCES_PER_FACE * np.abs(axes)
        valid = invalidate_jumps(centers, widths, valid)
        # During a blink the search finds the inner eye corners, so the width needs the longer median filter.
        widths = _filter_median(times, widths, measured, valid, 2)
        angles = _filter_median(times, np.angle(axes), measured, valid, 1)
        pose = smooth_values(times, np.column_stack([centers, angles, widths]), valid, self.smoothing)
        return Track(times, valid, pose[:, :2], pose[:, 2], pose[:, 3], encoder.build_patches())


class EyeDetector:
    """Caches the face and the eyes between frames, and searches for each again when its interval expires."""

    def __init__(self, settings: EyeTracker) -> None:
        self._settings = settings
        self._face: FaceBox | None = None
        self._last_detection: tuple[EyePair, Pixels] | None = None  # the eyes and their thumbnail
        self._face_age = self._eyes_age = 0

    def process_frame(self, image: Pixels) -> tuple[EyePair | None, bool]:
        """Return the eyes in the next frame's `image`, and whether they were measured rather than cached."""
        self._face_age += 1
        self._eyes_age += 1
        last = self._last_detection
        cached_eyes = last[0] if last and _compute_similarity(image, *last) >= self._settings.likeness else None
        if not cached_eyes or self._face_age >= self._settings.face_every:
            self._face, self._face_age = find_face(image), 0
        if cached_eyes and self._eyes_age < self._settings.eyes_every:
            return cached_eyes, False
        self._eyes_age = 0
        eyes = find_eyes(image, self._face, self._settings.luma_share) if self._face else None
        if eyes:
            self._last_detection = eyes, _crop_thumbnail(image, eyes)
        return eyes or cached_eyes, eyes is not None


def _crop_thumbnail(image: Pixels, eyes: EyePair) -> Pixels:
    """Crop a grayscale thumbnail of the upper face, which does not move during speech."""
    origin, step = eyes.map_to_frame(-1 - 1.2j), 2 * eyes.axis / THUMBNAIL_SIZE
    upper_face = crop_rotated_region(image, build_affine(origin, step), (THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    return cv2.cvtColor(upper_face, cv2.COLOR_RGB2GRAY)


def _compute_similarity(image: Pixels, eyes: EyePair, thumbnail: Pixels) -> float:
    return float(cv2.matchTemplate(_crop_thumbnail(image, eyes), thumbnail, cv2.TM_CCOEFF_NORMED).item())


def _filter_median(times: Floats, values: Floats, measured: Mask, valid: Mask, radius: int) -> Floats:
    """Median-filter the measured `values` (T,) with `radius`, and interpolate between them."""
    values = values.copy()
    for start, end in find_true_runs(valid):
        if len(indices := start + np.flatnonzero(measured[start:end])):
            padded = np.pad(values[indices], radius, mode="symmetric")
            values[indices] = np.median(sliding_window_view(padded, 2 * radius + 1), axis=1)
    return interpolate_values(times, values, measured, valid)
