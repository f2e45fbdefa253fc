"""Following a face between runs of the mesh, by inverse compositional image alignment (Baker and Matthews, 2004)."""

import math
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from speechread.arrays import Floats
from speechread.media.video import Frame
from speechread.media.yuv_image import YuvImage
from speechread.tracking.patches import crop_rotated_region

THUMBNAIL_SIZE = 24  # pixels per side, which spans the face's width
RIGID_ROW_COUNT = 15  # from the brows to the tip of the nose; speech moves the rows below
MAX_SAMPLE_SPACING, MAX_OVERSAMPLING = 4, 4  # frame pixels between samples, and samples per thumbnail pixel and axis
MAX_ITERATIONS, TOLERANCE = 5, 0.2 / THUMBNAIL_SIZE  # the tolerance is a step, in face widths
MAX_STEP = 0.2  # in face widths; a larger step is far outside the linear range
MIN_ALIGNED_SIMILARITY = 0.9  # below it, the alignment may have followed an occluder
RIDGE = 1e-3  # keeps a face without texture in place
_COORDINATES = ((np.arange(THUMBNAIL_SIZE) + 0.5) / THUMBNAIL_SIZE - 0.5).astype(np.float32)


class FacePose(NamedTuple):
    """A similarity transform from face coordinates to frame pixels. Points are complex, x + iy."""

    origin: complex  # the nose
    axis: complex  # left to right; its length is the face width

    def transfer_point(self, point: complex, target: FacePose) -> complex:
        """Return the position that `point`, on the face in this pose, has in the pose `target`."""
        return target.origin + (point - self.origin) / self.axis * target.axis


class FaceTemplate:
    """The appearance of a face in `frame`, at `pose`."""

    def __init__(self, frame: Frame, pose: FacePose) -> None:
        pixels = _sample_thumbnail(frame, pose)
        centered = pixels - pixels.mean()
        self.thumbnail: Floats = centered / (math.sqrt(centered @ centered) + 1e-3)  # zero mean and unit norm

    @cached_property
    def _projection(self) -> Floats:
        """(5, THUMBNAIL_SIZE**2): from a thumbnail to its two shifts, zoom, roll and contrast."""
        image = self.thumbnail.reshape(THUMBNAIL_SIZE, THUMBNAIL_SIZE)
        dx, dy = (
            cv2.Sobel(image, -1, *order, ksize=1, scale=THUMBNAIL_SIZE / 2, borderType=cv2.BORDER_REPLICATE)
            for order in ((1, 0), (0, 1))
        )
        x, y = _COORDINATES, _COORDINATES[:, None]
        # A later thumbnail is a combination of these: two shifts, zoom, roll, contrast and brightness.
        basis = np.array([dx, dy, x * dx + y * dy, x * dy - y * dx, image, np.ones_like(image)], float)
        basis[:, RIGID_ROW_COUNT:] = 0
        basis = basis.reshape(len(basis), -1)
        return np.linalg.solve(basis @ basis.T + RIDGE * np.eye(len(basis)), basis)[:-1]

    def compute_similarity(self, frame: Frame, pose: FacePose) -> float:
        """Compute the correlation, from -1 to 1, between this template and `frame` at `pose`."""
        return self._correlate_thumbnail(_sample_thumbnail(frame, pose))

    def _correlate_thumbnail(self, pixels: Floats) -> float:
        variance_sum = float(pixels @ pixels) - float(pixels.sum()) ** 2 / len(pixels)
        return float(self.thumbnail @ pixels) / math.sqrt(max(variance_sum, 1.0))

    def align_pose(self, frame: Frame, initial_pose: FacePose) -> tuple[FacePose, float]:
        """Return the face's pose in `frame` and its similarity there; on failure, those of `initial_pose`."""
        pose, similarities = initial_pose, []
        for _ in range(MAX_ITERATIONS):
            similarity, shift, zoom = self._estimate_motion(frame, pose)
            similarities.append(similarity)
            if not (step := abs(shift) + abs(zoom) / 2) < MAX_STEP:
                break
            pose = FacePose(pose.origin - pose.axis * shift / (1 + zoom), pose.axis / (1 + zoom))
            if step < TOLERANCE:
                break
        is_aligned = step < TOLERANCE and similarity >= MIN_ALIGNED_SIMILARITY
        return (pose, similarity) if is_aligned else (initial_pose, similarities[0])

    def _estimate_motion(self, frame: Frame, pose: FacePose) -> tuple[float, complex, complex]:
        """Return the similarity at `pose`, and the shift and zoom with which u there shows (1 + zoom) u + shift."""
        pixels = _sample_thumbnail(frame, pose)
        x, y, scale, roll, contrast = (self._projection @ pixels).tolist()
        contrast = max(contrast, 1e-6)
        return self._correlate_thumbnail(pixels), complex(x, y) / contrast, complex(scale, roll) / contrast


def _sample_thumbnail(frame: Frame, pose: FacePose) -> Floats:
    """Sample the brightness of the upright square at `pose` in `frame`, as (THUMBNAIL_SIZE**2,) floats."""
    is_large = abs(pose.axis) > 2 * THUMBNAIL_SIZE * MAX_SAMPLE_SPACING
    size, image = THUMBNAIL_SIZE * (MAX_OVERSAMPLING if is_large else 2), frame.native_image
    plane, aspect = (image.luma, image.pixel_aspect) if isinstance(image, YuvImage) else (image, 1.0)
    step = pose.axis / size
    corner = pose.origin - step * (1 + 1j) * (size - 1) / 2
    x_row = step.real / aspect, -step.imag / aspect, (corner.real + 0.5) / aspect - 0.5
    crop = crop_rotated_region(plane, np.array([x_row, (step.imag, step.real, corner.imag)]), (size, size))
    gray = crop if crop.ndim == 2 else cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    return cv2.resize(gray, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA).ravel().astype(float)
