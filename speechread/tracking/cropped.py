"""The tracker for clips that are already cropped to the mouth."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from pydantic import Field

from speechread.media.video import Frame
from speechread.tracking.patches import PATCH_FACE_WIDTHS, PatchEncoder
from speechread.tracking.track import Track
from speechread.tracking.tracker import Tracker, TrackerContext

MIN_CONTRAST = 2.0  # standard deviation in gray levels; a frame with less is blank or corrupt


class CroppedTracker(Tracker):
    """Assumes a horizontal mouth at the center of the frame."""

    kind: Literal["cropped"] = "cropped"
    span: float = Field(0.7, gt=0, le=PATCH_FACE_WIDTHS, description="The frame's longer side, in face widths")

    def track_speaker(self, frames: Iterable[Frame], context: TrackerContext) -> Track:
        encoder, rows = PatchEncoder(self.patch_format), []
        for frame in frames:
            height, width = frame.image.shape[:2]
            center, scale = np.array([width - 1, height - 1]) / 2, max(width, height) / self.span
            encoder.add_frame(frame, center, scale)
            rows.append((frame.time, frame.image[::2, ::2, 1].std() >= MIN_CONTRAST, *center, scale))
        poses, patches = np.array(rows).reshape(-1, 5), encoder.build_patches()
        return Track(poses[:, 0], poses[:, 1] > 0, poses[:, 2:4], np.zeros(len(rows)), poses[:, 4], patches)
