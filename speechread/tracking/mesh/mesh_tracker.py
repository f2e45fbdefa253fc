"""The mesh tracker: Google's Face Mesh, run only on the frames that need it, and image alignment between them."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from speechread.arrays import Floats, Mask
from speechread.media.video import Frame
from speechread.tracking.landmarks import load_landmarker
from speechread.tracking.mesh.active_speaker import compute_speaking_score
from speechread.tracking.mesh.mouth_visibility import detect_visible_mouths
from speechread.tracking.mesh.multi_face import MultiFaceTracker, TrackedFace
from speechread.tracking.smoothing import bridge_gaps, interpolate_values, invalidate_jumps, smooth_values
from speechread.tracking.track import Track
from speechread.tracking.tracker import Tracker, TrackerContext

MOUTH_OFFSET_SMOOTHING = 1.0  # seconds; long, so that the crop follows the head and lets the lips move within it
MIN_TRACK_SECONDS = 0.3  # a shorter track is a false detection if the clip also has a long one

ComplexArray = NDArray[np.complex128]


class MeshTracker(Tracker):
    kind: Literal["mesh"] = "mesh"
    interval: float = Field(3.0, ge=0, description="Seconds between mesh runs; 0 for every frame")
    likeness: float = Field(0.95, ge=0, le=1, description="Run the mesh early below this correlation, after alignment")
    longest_gap: float = Field(0.2, ge=0, description="Longest detection gap to interpolate, in seconds")
    smoothing: float = Field(0.08, ge=0, description="Gaussian sigma for smoothing the pose, in seconds")

    @property
    def is_face_model_required(self) -> bool:
        return True

    @property
    def provided_landmarks(self) -> frozenset[str]:
        # Lips move too fast to be interpolated.
        return frozenset() if self.interval else frozenset({"outer_lips", "inner_lips"})

    @property
    def is_multi_face(self) -> bool:
        return True

    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        """Track the face in `frames` on the utterance's side if it has one, and otherwise the active speaker."""
        if context.utterance and (side := context.utterance.face):
            return self.track_speaker_pair(frames, context)[side]
        times, faces = self._track_all_faces(frames, context)
        if len(faces) > 1:
            return max(faces, key=lambda face: compute_speaking_score(*face))[0]
        return faces[0][0] if faces else Track.create_invalid(times)

    def track_faces(self, frames: Iterable[Frame], context: TrackerContext) -> list[Track]:
        _, faces = self._track_all_faces(frames, context)
        return sorted((track for track, _ in faces), key=lambda track: track.median_center[0])

    def has_multiple_faces(self, frames: Iterable[Frame], context: TrackerContext) -> bool:
        first_frames = list(islice(frames := iter(frames), 1))
        if first_frames and len(load_landmarker(context.face_models).detect_faces(first_frames[0].image)) == 1:
            return False  # tracking would not search again so soon
        return super().has_multiple_faces(chain(first_frames, frames), context)

    def _track_all_faces(
        self, frames: Iterable[Frame], context: TrackerContext
    ) -> tuple[Floats, list[tuple[Track, Floats]]]:
        """Return the frame times (T,), and each face's track with its yaw and pitch (T, 2)."""
        tracker = MultiFaceTracker(
            load_landmarker(context.face_models), self.interval, self.likeness, self.patch_format
        )
        for frame in frames:
            tracker.process_frame(frame)
        times = np.array(tracker.times)
        faces = [self._build_track(times, face) for face in tracker.faces]
        durations = [np.ptp(times[track.valid]) if track.valid.any() else -1 for track, _ in faces]
        min_duration = MIN_TRACK_SECONDS if max(durations, default=0) >= 2 * MIN_TRACK_SECONDS else 0
        return times, [face for face, duration in zip(faces, durations, strict=True) if duration >= min_duration]

    def _build_track(self, times: Floats, face: TrackedFace) -> tuple[Track, Floats]:
        detected, measured, plausible = np.array(face.flags).T
        latest = (np.cumsum(measured) - 1).clip(0)  # the index of each frame's latest detection
        mouths, noses, axes, yaw_pitch, appearances, contours = zip(*face.measurements, strict=True)
        visible = detect_visible_mouths(np.array(appearances))[latest]
        valid = bridge_gaps(times, detected & visible, plausible & visible, self.longest_gap)
        # The mesh's measurements are interpolated relative to the aligned pose, which has the motion between them.
        aligned_origins, aligned_axes = np.array(face.aligned_poses).T[:, :, None]
        origins = aligned_origins * (1, 1, 0)
        relative = ((np.column_stack([mouths, noses, axes]) - origins[measured]) / aligned_axes[measured])[latest]
        anchors = origins + aligned_axes * relative
        valid = invalidate_jumps(_convert_to_xy(anchors[:, 1]), np.abs(anchors[:, 2]), valid)
        relative = interpolate_values(times, relative.view(float), measured, valid).view(complex)
        pose = self._smooth_pose(times, valid, *(origins + aligned_axes * relative).T)
        points = {}
        if self.provided_landmarks:
            lips = interpolate_values(times, np.array(contours)[latest], measured, valid).astype(np.float32)
            points = {"inner_lips": lips[:, 1], "outer_lips": lips[:, 0]}
        track = Track(times, valid, pose[:, :2], pose[:, 2], pose[:, 3], face.patch_encoder.build_patches(), points)
        return track, np.array(yaw_pitch)[latest]

    def _smooth_pose(
        self, times: Floats, valid: Mask, mouth: ComplexArray, nose: ComplexArray, axis: ComplexArray
    ) -> Floats:
        """Return the smoothed mouth x, mouth y, angle and face width (T, 4)."""
        offset = smooth_values(times, _convert_to_xy((mouth - nose) / axis), valid, MOUTH_OFFSET_SMOOTHING)
        mouth = nose + axis * offset.view(complex)[:, 0]
        pose = np.column_stack([_convert_to_xy(mouth), np.unwrap(np.angle(axis)), np.abs(axis)])
        return smooth_values(times, pose, valid, self.smoothing)


def _convert_to_xy(points: ComplexArray) -> Floats:
    return np.column_stack([points.real, points.imag])
