"""The output of every tracker: the mouth's pose and an image patch for each frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from pydantic import Field

from speechread.arrays import Arrays, Floats, Mask, Pixels, add_prefix, select_by_prefix
from speechread.config.settings import Settings
from speechread.tracking.patches import PATCH_FACE_WIDTHS, PATCH_SIZE, PatchEncoder, Patches, crop_rotated_region
from speechread.tracking.smoothing import smooth_values

CHUNK_FRAMES = 2048  # more than a minute of video


class Region(Settings):
    """A rectangle around the mouth, in face widths."""

    width: float = Field(0.6, gt=0, le=PATCH_FACE_WIDTHS, description="Width of the region, in face widths")
    height: float = Field(0.5, gt=0, le=PATCH_FACE_WIDTHS, description="Height of the region, in face widths")
    lower: float = Field(0.0, ge=-0.3, le=0.3, description="Offset of its center below the mouth's, in face widths")
    rotate: bool = Field(True, description="Rotate the region with the head's roll angle")
    rescale: bool = Field(True, description="Scale with the face in each frame; false uses the clip's median width")
    angle_smoothing: float = Field(0.0, ge=0, description="Gaussian sigma for further angle smoothing, in seconds")


@dataclass(frozen=True)
class Track:
    """One face through a clip of T frames. Coordinates are (x, y) in frame pixels, with y downward."""

    times: Floats  # (T,) seconds
    valid: Mask  # (T,) whether the frame shows the face; the other fields are undefined where it is false
    centre: Floats  # (T, 2) of the mouth
    angle: Floats  # (T,) radians, clockwise on screen; 0 is level
    scale: Floats  # (T,) face width in pixels
    patches: Patches
    points: dict[str, Floats] = field(default_factory=dict)  # (T, N, 2) each; see `Tracker.provided_landmarks`
    colours: Arrays = field(default_factory=dict)  # the serialized `ColorModel` that located the lips, if any
    mirrored: Mask | None = None  # (T,) where crops are flipped horizontally, so that side views face one direction

    @classmethod
    def create_empty(cls) -> Track:
        """Create a track with no frames."""
        return cls.create_invalid(np.zeros(0))

    @classmethod
    def create_invalid(cls, times: Floats) -> Track:
        """Create a track whose frames, at `times` (T,) in seconds, are all invalid."""
        encoder, count = PatchEncoder(), len(times)
        for _ in times:
            encoder.add_blank_patch()
        center, patches = np.zeros((count, 2)), encoder.build_patches()
        return cls(times, np.zeros(count, bool), center, np.zeros(count), np.ones(count), patches)

    @property
    def median_center(self) -> Floats:
        """The median mouth center (2,) in pixels. The track must have a valid frame."""
        center: Floats = np.median(self.centre[self.valid], axis=0)
        return center

    def slice_time(self, start: float, end: float) -> Track:
        """Return the frames with `start` <= time < `end`, in seconds."""
        first, last = np.searchsorted(self.times, [start, end])
        if last - first == len(self.times):
            return self
        times, center, angle, scale = (x[first:last] for x in (self.times, self.centre, self.angle, self.scale))
        points = {name: contour[first:last] for name, contour in self.points.items()}
        mirrored = None if self.mirrored is None else self.mirrored[first:last]
        patches = self.patches.slice_frames(first, last)
        return Track(times, self.valid[first:last], center, angle, scale, patches, points, self.colours, mirrored)

    def compute_axes(self, region: Region) -> tuple[Floats, Floats, Floats]:
        """Compute the center of `region` and the vectors that span its width and height: (T, 2) each, in pixels."""
        angle = smooth_values(self.times, self.angle, self.valid, region.angle_smoothing) * region.rotate
        scale = self.scale
        if not region.rescale and self.valid.any():
            scale = np.full_like(scale, np.median(scale[self.valid]))
        x_axis = scale[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
        y_axis = scale[:, None] * np.stack([-np.sin(angle), np.cos(angle)], axis=1)
        if self.mirrored is not None:
            x_axis[self.mirrored] *= -1
        return self.centre + region.lower * y_axis, region.width * x_axis, region.height * y_axis

    def cut(self, region: Region, columns: int, rows: int, colour: bool = False) -> Pixels:
        """Crop `region` from every frame, and resize it to `columns` by `rows` pixels.

        Returns:
            (T, rows, columns) grayscale, or (T, rows, columns, 3) RGB with `colour`; float32 from 0 to 255. Invalid
                frames are all zeros.
        """
        return np.concatenate([crops for _, crops in self.crop_chunks(region, columns, rows, colour)])

    def crop_chunks(
        self, region: Region, columns: int, rows: int, color: bool = False
    ) -> Iterator[tuple[slice, Pixels]]:
        """Yield the crops of `cut` in chunks, each with its frame slice, so that memory use is bounded."""
        # Sample at about the patch's resolution and then average, to prevent aliasing.
        spans = ((columns, region.width), (rows, region.height))
        fine_x, fine_y = (count * math.ceil(span * PATCH_SIZE / PATCH_FACE_WIDTHS / count) for count, span in spans)
        center, x_axis, y_axis = self.compute_axes(region)
        step_x, step_y = x_axis / fine_x, y_axis / fine_y
        origin = center - step_x * (fine_x - 1) / 2 - step_y * (fine_y - 1) / 2
        boxes = self.patches.boxes
        warps = np.stack([step_x, step_y, origin - boxes[:, :2] + 0.5], axis=2) * (PATCH_SIZE / boxes[:, 2, None, None])
        warps[:, :, 2] -= 0.5  # with the 0.5 above: boxes are measured from pixel edges, points from pixel centers

        patches = self.patches.decode_images(color)
        for indices in np.array_split(np.arange(len(self.times)), len(self.times) // CHUNK_FRAMES + 1):
            crops = np.zeros((len(indices), rows, columns, *([3] if color else [])), np.float32)
            for index, crop, patch in zip(indices.tolist(), crops, patches, strict=False):
                if self.valid[index]:
                    upsampled = crop_rotated_region(patch, warps[index], (fine_x, fine_y))
                    crop[:] = cv2.resize(upsampled, (columns, rows), interpolation=cv2.INTER_AREA)
            yield slice(indices[0], indices[-1] + 1) if len(indices) else slice(0), crops

    def to_arrays(self) -> Arrays:
        """Serialize the track as named arrays."""
        strips = self.patches.strips
        return {
            "poses": np.column_stack([self.times, self.valid, self.centre, self.angle, self.scale, self.patches.boxes]),
            **add_prefix("patches", {str(index): strip for index, strip in enumerate(strips)}),
            **({"patch_offset": np.array(self.patches.offset)} if self.patches.offset else {}),
            **add_prefix("points", self.points),
            **add_prefix("colours", self.colours),
            **({} if self.mirrored is None else {"mirrored": self.mirrored}),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Track:
        """Deserialize a track from `arrays`, the output of `to_arrays`."""
        poses, strips = arrays["poses"], select_by_prefix("patches", arrays)
        boxes, offset = poses[:, 6:].astype(np.int32), int(arrays.get("patch_offset", 0))
        patches = Patches(boxes, tuple(strips[str(index)] for index in range(len(strips))), offset)
        points, colors = select_by_prefix("points", arrays), select_by_prefix("colours", arrays)
        pose = poses[:, 2:4], poses[:, 4], poses[:, 5]
        return cls(poses[:, 0], poses[:, 1] > 0, *pose, patches, points, colors, arrays.get("mirrored"))
