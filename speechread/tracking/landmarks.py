"""BlazeFace and Face Mesh inference on single images.

Input ranges, anchors, thresholds, margins and border modes are those of MediaPipe's graphs for these models.
"""

import math
import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from speechread.arrays import Floats, Pixels
from speechread.tracking import face_models
from speechread.tracking.patches import crop_rotated_region

# Indices into the mesh's 468 points. Contours run clockwise on screen; lip contours start at the left corner.
OUTER_LIPS = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291, 375, 321, 405, 314, 17, 84, 181, 91, 146]
INNER_LIPS = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308, 324, 318, 402, 317, 14, 87, 178, 88, 95]
FACE_OUTLINE = [
    *(10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377),
    *(152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109),
]
EYE_CORNERS = [33, 263]  # outer corners: screen left, then screen right
CHEEKS = [234, 454]
ROI_SCALE = 1.5  # the side of the mesh's input divided by the face's longer side
MAX_CROPPED_ASPECT, MIN_CROPPED_ROI_FRACTION = 1.1, 0.9  # an image of one face: its sides' ratio, and the ROI's share


@dataclass(frozen=True)
class FaceRoi:
    """A square region of interest in frame pixels, rotated by `angle` radians."""

    center: Floats
    side: float
    angle: float

    @classmethod
    def from_bounds(cls, top_left: Floats, bottom_right: Floats, eyes: Floats) -> FaceRoi:
        """Create the ROI for the box from `top_left` to `bottom_right` (2,), aligned with the two `eyes`."""
        (dx, dy), side = eyes[1, :2] - eyes[0, :2], ROI_SCALE * float((bottom_right - top_left).max())
        return cls((top_left + bottom_right) / 2, side, float(np.arctan2(dy, dx)))

    @classmethod
    def from_mesh(cls, mesh: Floats) -> FaceRoi:
        """Create the ROI that encloses `mesh` (468, 3)."""
        contour = mesh[FACE_OUTLINE, :2]
        return cls.from_bounds(contour.min(axis=0), contour.max(axis=0), mesh[EYE_CORNERS])

    def compute_affine(self, size: int) -> Floats:
        """Compute the (2, 3) transform from pixels of a `size` x `size` crop to frame pixels."""
        cos, sin = self.side / size * math.cos(self.angle), self.side / size * math.sin(self.angle)
        (x, y), middle = self.center.tolist(), (size - 1) / 2
        return np.array([[cos, -sin, x - (cos - sin) * middle], [sin, cos, y - (sin + cos) * middle]])

    def crop_image(self, image: Pixels, size: int, border_mode: int = cv2.BORDER_CONSTANT) -> Pixels:
        """Crop the ROI from `image` at `size` x `size` pixels, with OpenCV's `border_mode`."""
        return crop_rotated_region(image, self.compute_affine(size), (size, size), border_mode)


class LiteRtModel:
    def __init__(self, content: bytes, min_input: float, border_mode: int) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=1)
        _allocate_quietly(self._interpreter)
        (entry,) = self._interpreter.get_input_details()
        self._input, self.input_size = self._interpreter.tensor(entry["index"]), int(entry["shape"][1])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self._min_input = min_input  # the input value for black; white is 1
        self._border_mode = border_mode

    def run_inference(self, image: Pixels, roi: FaceRoi) -> list[Floats]:
        """Run the model on `roi` of `image` (H, W, 3), and return its outputs without the batch axis."""
        crop = roi.crop_image(image, self.input_size, self._border_mode)
        np.multiply(crop, np.float32((1 - self._min_input) / 255), out=self._input()[0])
        if self._min_input:
            np.add(self._input(), np.float32(self._min_input), out=self._input())
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(index)[0] for index in self._outputs]


class BlazeFaceDetector(LiteRtModel):
    def __init__(self, content: bytes, grids: list[tuple[int, int]], min_score: float) -> None:
        """Load the model in `content`. `grids` has each anchor layer's cells per side and anchors per cell."""
        super().__init__(content, min_input=-1, border_mode=cv2.BORDER_CONSTANT)
        self._min_logit = float(np.log(min_score / (1 - min_score)))
        layers = [(np.indices((n, n))[::-1].reshape(2, -1).T + 0.5).repeat(count, axis=0) / n for n, count in grids]
        self._anchors = np.concatenate(layers) * self.input_size - 0.5

    def detect_faces(self, image: Pixels) -> list[FaceRoi]:
        """Return a mesh ROI for each face in `image` (H, W, 3), largest first."""
        height, width = image.shape[:2]
        frame_roi = FaceRoi(np.array([width - 1, height - 1]) / 2, max(width, height), 0.0)
        boxes, logits = self.run_inference(image, frame_roi)
        affine = frame_roi.compute_affine(self.input_size)
        rois: list[FaceRoi] = []
        indices = np.flatnonzero(logits > self._min_logit)
        indices = indices[np.argsort(-logits[indices, 0], kind="stable")]
        centers = (self._anchors[indices] + boxes[indices, :2]) @ affine[:, :2].T + affine[:, 2]
        for index, frame_center in zip(indices.tolist(), centers.tolist(), strict=True):
            if any(math.dist(frame_center, kept.center) <= kept.side / ROI_SCALE / 2 for kept in rois):
                continue
            center, extent, *keypoints = boxes[index].reshape(-1, 2)
            points = self._anchors[index] + np.array([center - extent / 2, center + extent / 2, *keypoints[:2]])
            top_left, bottom_right, *eyes = points @ affine[:, :2].T + affine[:, 2]
            rois.append(FaceRoi.from_bounds(top_left, bottom_right, np.array(eyes)))
        return sorted(rois, key=lambda roi: -roi.side)


class FaceLandmarker:
    def __init__(self, models: dict[str, bytes]) -> None:
        self._models = models
        self._mesh = LiteRtModel(models[face_models.MESH], min_input=0, border_mode=cv2.BORDER_REPLICATE)
        self._last_detection: tuple[Pixels, list[FaceRoi]] | None = None

    @cached_property
    def _full_range_detector(self) -> BlazeFaceDetector:
        return BlazeFaceDetector(self._models[face_models.FULL_RANGE_DETECTOR], [(48, 1)], min_score=0.6)

    @cached_property
    def _short_range_detector(self) -> BlazeFaceDetector:
        return BlazeFaceDetector(self._models[face_models.SHORT_RANGE_DETECTOR], [(16, 2), (8, 6)], min_score=0.5)

    def detect_faces(self, image: Pixels) -> list[FaceRoi]:
        """Return a coarse ROI for each face in `image` (H, W, 3), largest first."""
        # Recognition counts the faces in a clip's first frame, and then tracks from that frame.
        if not self._last_detection or not np.array_equal(image, self._last_detection[0]):
            self._last_detection = image.copy(), self._run_detectors(image)
        return list(self._last_detection[1])

    def _run_detectors(self, image: Pixels) -> list[FaceRoi]:
        """Run the full-range detector first, because only it detects small faces next to large ones.

        A square image is often cropped to one face, which the short-range detector finds in a third of the time.
        """
        short_side, long_side = sorted(image.shape[:2])
        if long_side > MAX_CROPPED_ASPECT * short_side:
            return self._full_range_detector.detect_faces(image) or self._short_range_detector.detect_faces(image)
        large_faces = self._short_range_detector.detect_faces(image)
        if large_faces and large_faces[0].side >= MIN_CROPPED_ROI_FRACTION * long_side:
            return large_faces
        return self._full_range_detector.detect_faces(image) or large_faces

    def predict_mesh(self, image: Pixels, roi: FaceRoi) -> Floats | None:
        """Predict the mesh in `roi` of `image`: (468, 3) x, y and depth in frame pixels, or None with no face."""
        points, presence_logit = self._mesh.run_inference(image, roi)
        if presence_logit.item() < 0:
            return None
        mesh, affine = points.reshape(-1, 3).astype(float), roi.compute_affine(self._mesh.input_size)
        mesh[:, :2] = (mesh[:, :2] - 0.5) @ affine[:, :2].T + affine[:, 2]
        mesh[:, 2] *= roi.side / self._mesh.input_size
        return mesh

    def refine_mesh(self, image: Pixels, coarse_roi: FaceRoi) -> Floats | None:
        """Run `predict_mesh` on `coarse_roi` of `image`, and again on the ROI of the resulting mesh."""
        coarse_mesh = self.predict_mesh(image, coarse_roi)
        return None if coarse_mesh is None else self.predict_mesh(image, FaceRoi.from_mesh(coarse_mesh))

    def find_largest_mesh(self, image: Pixels) -> Floats | None:
        """Return the mesh (468, 3) of the largest face in `image`, or None."""
        meshes = (self.refine_mesh(image, roi) for roi in self.detect_faces(image))
        return next((mesh for mesh in meshes if mesh is not None), None)

    def find_mouths(self, image: Pixels) -> list[tuple[Floats, Floats]]:
        """Return the mouth center and left-to-right cheek vector of each face in `image`: (2,) each, in pixels."""
        meshes = (self.refine_mesh(image, roi) for roi in self.detect_faces(image))
        faces = (mesh[:, :2] for mesh in meshes if mesh is not None)
        return [(face[OUTER_LIPS].mean(axis=0), face[CHEEKS[1]] - face[CHEEKS[0]]) for face in faces]


@cache
def load_landmarker(directory: Path | None = None) -> FaceLandmarker:
    """Load the face models from `directory`, or from the cache if it is None."""
    return FaceLandmarker(face_models.read_models(directory))


def _allocate_quietly(interpreter: Interpreter) -> None:
    """Allocate tensors with stderr redirected: LiteRT logs its CPU delegate there, and has no option to disable it."""
    stderr_fd = os.dup(2)
    try:
        with Path(os.devnull).open("w") as devnull:
            os.dup2(devnull.fileno(), 2)
        interpreter.allocate_tensors()
    finally:
        os.dup2(stderr_fd, 2)
        os.close(stderr_fd)
