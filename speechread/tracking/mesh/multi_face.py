"""Frame-by-frame tracking of every face in a clip, preserving identities."""

import math

import cv2
import numpy as np

from speechread.arrays import Floats, Pixels
from speechread.media.video import Frame
from speechread.media.yuv_image import YuvImage
from speechread.tracking.landmarks import FaceLandmarker, FaceRoi
from speechread.tracking.mesh.face_detection import FaceDetection, FaceMeasurements
from speechread.tracking.mesh.face_template import MIN_ALIGNED_SIMILARITY, FacePose
from speechread.tracking.patch_codec import PatchFormat
from speechread.tracking.patches import PatchEncoder

MIN_BRIDGE_SIMILARITY = 0.7  # to the last measured frame; a frame with less is not interpolated
MAX_DUPLICATE_DISTANCE = 0.5  # face widths; closer detections in one frame are the same face
MAX_REACQUIRE_DISTANCE = 1.0  # face widths; a detection this close to a lost face continues its track
MIN_REACQUIRE_SIMILARITY = 0.85  # a more distant detection continues the track at this similarity
RETRY_SECONDS = 0.2  # a lost face is searched for in every frame for this long, and then at this interval
CHANGE_CHECK_INTERVAL, SEARCH_INTERVAL = 0.5, 4.0  # seconds between searches for new faces: changed scene, static scene
THUMBNAIL_SIZE = 32
MIN_PIXEL_CHANGE, MIN_CHANGED_FRACTION = 25, 0.01  # a scene change: gray levels, in this fraction of the thumbnail
MAX_FACES = 8
MAX_PATCH_OFFSET = 0.03  # face widths; a patch that moves less often compresses better


class TrackedFace:
    """One person's face, with a record of each frame so far."""

    def __init__(self, detection: FaceDetection, start_index: int, patch_format: PatchFormat) -> None:
        self.last_detection, self.is_lost, self.similarity = detection, False, 0.0
        self.pose = detection.pose  # in the latest frame, or where the face was lost
        self.patch_encoder = PatchEncoder(patch_format)
        self.flags = [(False, False, False)] * start_index  # detected, measured, plausible
        self.measurements: list[FaceMeasurements] = []  # one for each measured frame
        # Image alignment's estimate in each frame. It is continuous: a run of the mesh does not reset its drift.
        self.aligned_poses = [detection.pose] * start_index
        self._aligned_pose, self._patch_pose = detection.pose, FacePose(0, 0)
        for _ in range(start_index):
            self.patch_encoder.add_blank_patch()

    @property
    def roi(self) -> FaceRoi:
        return self.last_detection.transfer_roi(self.pose)

    def compute_distance(self, point: Floats) -> float:
        """Compute the distance from the face center to `point` (2,), in face widths."""
        return math.dist(self.roi.center, point) / abs(self.pose.axis)

    def follow_motion(self, frame: Frame) -> None:
        """Update `pose` by image alignment with `frame`, and `similarity` at that pose."""
        pose, self.similarity = self.last_detection.template.align_pose(frame, self.pose)
        self._move_face(pose)

    def _move_face(self, pose: FacePose) -> None:
        origin, axis = self._aligned_pose
        self._aligned_pose = FacePose(self.pose.transfer_point(origin, pose), axis * pose.axis / self.pose.axis)
        self.pose = pose

    def update_detection(self, detection: FaceDetection | None) -> None:
        """Store `detection`, or mark the face as lost if it is None."""
        if detection and not self.is_lost and self.similarity < MIN_ALIGNED_SIMILARITY:
            self._move_face(detection.pose)  # a jump in this frame, which must not be spread over earlier ones as drift
        self.is_lost, self.last_detection = detection is None, detection or self.last_detection
        self.pose = detection.pose if detection else self.pose

    def record_frame(self, frame: Frame) -> None:
        """Append the patch, flags and any new measurements for `frame`."""
        plausible = self.similarity >= MIN_BRIDGE_SIMILARITY
        if plausible or not self.is_lost:
            mouth = self.last_detection.pose.transfer_point(self.last_detection.measurements.mouth, self.pose)
            center, axis = self._patch_pose
            if max(abs(mouth - center), abs(abs(self.pose.axis) - abs(axis))) >= MAX_PATCH_OFFSET * abs(axis):
                center, axis = self._patch_pose = FacePose(mouth, self.pose.axis)
            self.patch_encoder.add_frame(frame, np.array([center.real, center.imag]), abs(axis))
        else:
            self.patch_encoder.add_blank_patch()
        measured = not self.is_lost and self.last_detection.time == frame.time
        self.flags.append((not self.is_lost, measured, plausible))
        self.aligned_poses.append(self._aligned_pose)
        if measured:
            self.measurements.append(self.last_detection.measurements)


class MultiFaceTracker:
    """Tracks all faces. The mesh reruns after `interval` seconds, or below `min_similarity` after alignment."""

    def __init__(
        self, landmarker: FaceLandmarker, interval: float, min_similarity: float, patch_format: PatchFormat
    ) -> None:
        self.faces: list[TrackedFace] = []
        self.times: list[float] = []
        self._landmarker, self._interval, self._min_similarity = landmarker, interval, min_similarity
        self._patch_format = patch_format
        self._search_time = self._check_time = -math.inf
        self._scene_thumbnail = np.zeros((THUMBNAIL_SIZE, THUMBNAIL_SIZE), np.uint8)  # as it was at the last search
        self._thumbnail_scale = np.ones(2)  # from frame pixels

    def process_frame(self, frame: Frame) -> None:
        """Update every tracked face with the next `frame`, and search for new faces when a search is due."""
        for face in self.faces:
            if face.is_lost or not self._interval:
                face.similarity = face.last_detection.template.compute_similarity(frame, face.pose)
            else:
                face.follow_motion(frame)
            elapsed = frame.time - face.last_detection.time + 1e-6
            if face.is_lost:
                is_due = elapsed < RETRY_SECONDS or face.similarity >= MIN_BRIDGE_SIMILARITY
            else:
                is_due = face.similarity < self._min_similarity or elapsed >= self._interval
            if is_due:
                face.update_detection(self._redetect_face(frame, face))
        if self._is_search_due(frame):
            self._search_faces(frame)
        for face in self.faces:
            face.record_frame(frame)
        self.times.append(frame.time)

    def _redetect_face(self, frame: Frame, face: TrackedFace) -> FaceDetection | None:
        previous_roi = face.roi
        mesh = self._landmarker.predict_mesh(frame.image, previous_roi)
        if (
            mesh is not None
            and math.dist((roi := FaceRoi.from_mesh(mesh)).center, previous_roi.center) > 0.05 * roi.side
        ):
            mesh = self._landmarker.predict_mesh(frame.image, roi)  # the mesh is biased for an off-center face
        if mesh is None:
            return None
        detection = FaceDetection.from_mesh(frame, mesh)
        return None if self._is_occupied(detection.roi.center, excluded=face) else detection

    def _is_occupied(self, point: Floats, excluded: TrackedFace | None = None) -> bool:
        others = (face for face in self.faces if face is not excluded and not face.is_lost)
        return any(face.compute_distance(point) < MAX_DUPLICATE_DISTANCE for face in others)

    def _is_search_due(self, frame: Frame) -> bool:
        elapsed = frame.time - self._search_time
        lost_durations = [frame.time - face.last_detection.time for face in self.faces if face.is_lost]
        if len(lost_durations) == len(self.faces) or min(lost_durations, default=math.inf) < RETRY_SECONDS:
            return elapsed >= RETRY_SECONDS or self._has_scene_changed(frame)
        if frame.time - self._check_time < CHANGE_CHECK_INTERVAL:
            return False
        self._check_time = frame.time
        return elapsed >= SEARCH_INTERVAL or self._has_scene_changed(frame)

    def _has_scene_changed(self, frame: Frame) -> bool:
        """Return whether `frame` differs from the last searched frame outside the tracked faces."""
        changed = cv2.absdiff(_create_thumbnail(frame), self._scene_thumbnail) > MIN_PIXEL_CHANGE
        for roi in (face.roi for face in self.faces if not face.is_lost):
            corners = (roi.center + np.array([[-0.5], [0.5]]) * roi.side) * self._thumbnail_scale
            (left, top), (right, bottom) = np.rint(corners).clip(0).astype(int)
            changed[top:bottom, left:right] = False
        return bool(changed.mean() > MIN_CHANGED_FRACTION)

    def _search_faces(self, frame: Frame) -> None:
        self._search_time = self._check_time = frame.time
        self._scene_thumbnail = _create_thumbnail(frame)
        self._thumbnail_scale = THUMBNAIL_SIZE / np.array(frame.image.shape[1::-1])
        for roi in self._landmarker.detect_faces(frame.image)[:MAX_FACES]:
            if self._is_occupied(roi.center) or (mesh := self._landmarker.refine_mesh(frame.image, roi)) is None:
                continue
            detection = FaceDetection.from_mesh(frame, mesh)
            if self._is_occupied(detection.roi.center):
                continue
            if face := self._match_lost_face(detection):
                face.update_detection(detection)
            elif len(self.faces) < MAX_FACES:
                self.faces.append(TrackedFace(detection, len(self.times), self._patch_format))

    def _match_lost_face(self, detection: FaceDetection) -> TrackedFace | None:
        """Find the lost face that matches `detection`, by position or else by appearance."""
        point = detection.roi.center
        lost = [face for face in self.faces if face.is_lost]
        lost.sort(key=lambda face: face.compute_distance(point))
        nearby = (face for face in lost if face.compute_distance(point) < MAX_REACQUIRE_DISTANCE)
        thumbnail = detection.template.thumbnail
        similar = (f for f in lost if f.last_detection.template.thumbnail @ thumbnail >= MIN_REACQUIRE_SIMILARITY)
        return next(nearby, None) or next(similar, None)


def _create_thumbnail(frame: Frame) -> Pixels:
    if isinstance(image := frame.native_image, YuvImage):
        return cv2.resize(image.luma, (THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    return cv2.cvtColor(cv2.resize(image, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)), cv2.COLOR_RGB2GRAY)
