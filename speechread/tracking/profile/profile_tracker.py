"""The tracker for side views: the mesh at small yaw, and the silhouette against a plain background beyond that."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from pydantic import Field

from speechread.arrays import Floats, Mask, find_true_runs
from speechread.media.video import Frame
from speechread.tracking.landmarks import OUTER_LIPS, FaceLandmarker, FaceRoi, load_landmarker
from speechread.tracking.mesh.face_detection import LEFT_LANDMARKS, NOSE_LANDMARKS, RIGHT_LANDMARKS, SPAN_IN_FACE_WIDTHS
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.profile.silhouette import ProfilePose, find_profile
from speechread.tracking.smoothing import invalidate_jumps, smooth_values
from speechread.tracking.track import Track
from speechread.tracking.tracker import Tracker, TrackerContext

BROW, CHIN = 9, 152  # points of the mesh
MIN_YAW_DEGREES = 10  # at a smaller yaw a face keeps its direction, so that mirroring does not flicker
MAX_NOSE_DISPLACEMENT = 0.25  # face widths from one frame to the next
MAX_MOUTH_DISTANCE = 0.3  # face widths between the mesh's and the silhouette's estimates
SHAPE_WINDOW_SECONDS = 3.0  # averages the silhouette's size, tilt and mouth offset, which vary with the jaw
PATCH_SCALE = 1.2  # margin for frames in which the face width is underestimated


class ProfileTracker(Tracker):
    kind: Literal["profile"] = "profile"
    mesh_reach: float = Field(40, ge=0, le=90, description="Yaw in degrees above which the silhouette is preferred")
    smoothing: float = Field(0.08, ge=0, description="Gaussian sigma for smoothing the pose, in seconds")

    @property
    def is_face_model_required(self) -> bool:
        return True

    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        """Track the speaker in `frames`. The track is mirrored where the face points to screen left."""
        detector, encoder = (
            _ProfileDetector(load_landmarker(context.face_models), self.mesh_reach),
            PatchEncoder(self.patch_format),
        )
        times, poses, is_silhouette = [], [], []
        for frame in frames:
            if pose := detector.process_frame(frame):
                encoder.add_frame(frame, pose.mouth, PATCH_SCALE * pose.width)
            else:
                encoder.add_blank_patch()
            times.append(frame.time)
            poses.append(pose)
            is_silhouette.append(detector.silhouette_pose is not None)
        if not times:
            return Track.create_empty()
        return self._build_track(np.array(times), poses, np.array(is_silhouette), encoder)

    def _build_track(
        self, times: Floats, poses: list[ProfilePose | None], is_silhouette: Mask, encoder: PatchEncoder
    ) -> Track:
        placeholder = ProfilePose(np.zeros(2), np.zeros(2), 0, 1, 1)
        rows = (vars(pose or placeholder).values() for pose in poses)
        nose, mouth, angle, width, direction = map(np.array, zip(*rows, strict=True))
        valid = invalidate_jumps(mouth, width, np.array([pose is not None for pose in poses]))
        # The crop follows the nose, so that the lips move within it. Mesh and silhouette use different nose points.
        shape, radius = np.column_stack([mouth - nose, angle, width]), SHAPE_WINDOW_SECONDS / 2
        for start, end in find_true_runs(valid & is_silhouette):
            run_times, cumsum = times[start:end], np.cumsum(np.pad(shape[start:end], ((1, 0), (0, 0))), axis=0)
            first, last = np.searchsorted(run_times, [run_times - radius, run_times + radius])
            shape[start:end] = (cumsum[last] - cumsum[first]) / (last - first)[:, None]
        shape = smooth_values(times, shape, valid & ~is_silhouette, 2 * self.smoothing)
        pose = smooth_values(times, np.column_stack([nose + shape[:, :2], shape[:, 2:]]), valid, self.smoothing)
        return Track(times, valid, pose[:, :2], pose[:, 2], pose[:, 3], encoder.build_patches(), mirrored=direction < 0)


class _ProfileDetector:
    """Selects the mesh or the silhouette, and keeps the silhouette while its nose position is continuous."""

    def __init__(self, landmarker: FaceLandmarker, max_mesh_yaw: float) -> None:
        self.silhouette_pose: ProfilePose | None = None  # the previous frame's pose, if it came from the silhouette
        self._landmarker, self._max_mesh_yaw = landmarker, max_mesh_yaw
        self._roi: FaceRoi | None = None
        self._direction = 0

    def process_frame(self, frame: Frame) -> ProfilePose | None:
        """Estimate the pose in the next `frame`, or return None if it has no face."""
        previous = self.silhouette_pose
        pose = find_profile(frame.image, previous) if previous else None
        if previous and pose and _is_near(pose.nose, previous.nose, MAX_NOSE_DISPLACEMENT * previous.width):
            self.silhouette_pose = pose
            return pose
        mesh_pose, yaw = self._estimate_mesh_pose(frame)
        # False nose and chin matches: an ear and the jaw in a frontal view, the brow and cheek in a half profile.
        if mesh_pose and abs(yaw) <= self._max_mesh_yaw:
            pose = None
        elif not previous:
            pose = find_profile(frame.image)
        if mesh_pose and pose and not _is_near(pose.mouth, mesh_pose.mouth, MAX_MOUTH_DISTANCE * mesh_pose.width):
            pose = None
        self.silhouette_pose = pose
        return pose or mesh_pose

    def _estimate_mesh_pose(self, frame: Frame) -> tuple[ProfilePose | None, float]:
        """Return the mesh's pose, and the yaw toward screen right in degrees."""
        mesh = self._landmarker.predict_mesh(frame.image, self._roi) if self._roi else None
        if mesh is None and (mesh := self._landmarker.find_largest_mesh(frame.image)) is None:
            self._roi = None
            return None, 0
        span, down = (mesh[RIGHT_LANDMARKS] - mesh[LEFT_LANDMARKS]).sum(axis=0), mesh[CHIN] - mesh[BROW]
        yaw = float(np.degrees(np.arctan2(span[2], np.hypot(*span[:2]))))
        if abs(yaw) > MIN_YAW_DEGREES or not self._direction:
            self._direction = 1 if yaw > 0 else -1
        self._roi = FaceRoi.from_mesh(mesh)
        nose, mouth = mesh[NOSE_LANDMARKS, :2].mean(axis=0), mesh[OUTER_LIPS, :2].mean(axis=0)
        # The eye line, which gives a frontal face's roll, has zero length in a side view.
        angle, width = float(np.arctan2(-down[0], down[1])), float(np.linalg.norm(span)) / SPAN_IN_FACE_WIDTHS
        return ProfilePose(nose, mouth, angle, width, self._direction), yaw


def _is_near(point: Floats, reference: Floats, max_distance: float) -> bool:
    return bool(np.hypot(*(point - reference)) < max_distance)
