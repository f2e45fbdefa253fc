"""The measurements from one run of the face mesh."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from speechread.arrays import Floats, Pixels
from speechread.media.video import Frame
from speechread.tracking.landmarks import INNER_LIPS, OUTER_LIPS, FaceRoi
from speechread.tracking.mesh import mouth_visibility
from speechread.tracking.mesh.face_template import FacePose, FaceTemplate
from speechread.tracking.patches import PATCH_FACE_WIDTHS

# Points that speech does not move: mirror pairs at the eyes, temples and cheeks, and the ridge of the nose.
LEFT_LANDMARKS, RIGHT_LANDMARKS = np.array([33, 133, 127, 234]), np.array([263, 362, 356, 454])
NOSE_LANDMARKS = np.array([168, 6, 197, 195, 5, 4, 1, 2, 98, 327])
SPAN_IN_FACE_WIDTHS = 2.92  # the four pairs' distances, summed
FOREHEAD, UNDER_NOSE = 10, 2
LIP_CONTOURS = np.array([OUTER_LIPS, INNER_LIPS])


class FaceMeasurements(NamedTuple):
    """The part of a detection that is kept until the clip ends. Points are complex, x + iy in pixels."""

    mouth: complex
    nose: complex
    axis: complex  # left to right; its length is the face width
    yaw_pitch: tuple[float, float]  # radians
    appearance: Floats  # see `mouth_visibility.compute_appearance`
    lip_contours: Floats  # (2, 20, 2): the outer and the inner lips


@dataclass(frozen=True)
class FaceDetection:
    """One run of the mesh that detected a face."""

    time: float
    roi: FaceRoi
    pose: FacePose
    template: FaceTemplate
    measurements: FaceMeasurements

    @classmethod
    def from_mesh(cls, frame: Frame, mesh: Floats) -> FaceDetection:
        """Measure the face in `frame` from its `mesh` (468, 3)."""
        roi = FaceRoi.from_mesh(mesh)
        span = (mesh[RIGHT_LANDMARKS] - mesh[LEFT_LANDMARKS]).sum(axis=0)
        width = math.hypot(*span) / SPAN_IN_FACE_WIDTHS  # includes depth, for invariance to yaw
        contours = mesh[LIP_CONTOURS, :2]
        nose, mouth = mesh[NOSE_LANDMARKS, :2].mean(axis=0), contours[0].mean(axis=0)
        axis = complex(*span[:2]) * width / math.hypot(*span[:2])
        down = mesh[UNDER_NOSE] - mesh[FOREHEAD]
        yaw_pitch = math.atan2(span[2], math.hypot(*span[:2])), math.atan2(down[2], math.hypot(*down[:2]))
        appearance = _measure_appearance(frame.image, FaceRoi(mouth, PATCH_FACE_WIDTHS * width, roi.angle), contours[0])
        lips = contours.astype(np.float32)
        measurements = FaceMeasurements(complex(*mouth), complex(*nose), axis, yaw_pitch, appearance, lips)
        pose = FacePose(measurements.nose, axis)
        return cls(frame.time, roi, pose, FaceTemplate(frame, pose), measurements)

    def transfer_roi(self, pose: FacePose) -> FaceRoi:
        """Return `roi` after the face has moved to `pose`."""
        center, zoom = self.pose.transfer_point(complex(*self.roi.center), pose), pose.axis / self.pose.axis
        angle = self.roi.angle + cmath.phase(zoom)
        return FaceRoi(np.array([center.real, center.imag]), self.roi.side * abs(zoom), angle)


def _measure_appearance(image: Pixels, roi: FaceRoi, lips: Floats) -> Floats:
    side = mouth_visibility.MOUTH_CROP_SIZE
    crop = cv2.resize(roi.crop_image(image, 2 * side), (side, side), interpolation=cv2.INTER_AREA)
    contour = cv2.transform(lips[None], cv2.invertAffineTransform(roi.compute_affine(side)))[0]
    return mouth_visibility.compute_appearance(crop, contour)
