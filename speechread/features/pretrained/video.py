"""A hidden layer of a pretrained image model, on the mouth in each frame."""

from functools import lru_cache
from itertools import batched
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from speechread.arrays import Floats
from speechread.errors import SpeechreadError
from speechread.features.feature import VideoFeature
from speechread.features.pretrained.base import PretrainedFeature, round_to_half
from speechread.features.pretrained.checkpoint import Checkpoint
from speechread.tracking.patches import PATCH_SIZE
from speechread.tracking.track import Region, Track

if TYPE_CHECKING:
    from speechread.features.pretrained.encoders_torch import ImageEncoder

BATCH_SIZE = 16  # frames, all of one clip


class PretrainedVideoFeature(PretrainedFeature, VideoFeature):
    """A layer of DINOv2 on the mouth in each frame; see docs/pretrained.md."""

    is_augmented_by_track = True
    model_types = ("dinov2", "dinov2_with_registers")

    kind: Literal["pretrained_video"] = "pretrained_video"
    region: Region = Field(Region(width=0.6, height=0.6, lower=0.04), description="The region of interest")
    size: int = Field(
        56, ge=8, le=518, description="The side of the model's input in pixels; a multiple of its patch size"
    )
    tokens: Literal["class", "mean", "both"] = Field(
        "mean", description="Use the class token, the mean of the patch tokens, or both concatenated"
    )

    def check_config(self, checkpoint: Checkpoint) -> None:
        super().check_config(checkpoint)
        if self.size % (patch_size := checkpoint.config.get("patch_size", 14)):
            raise SpeechreadError(f"size is {self.size}, and must be a multiple of the patch_size {patch_size}")
        if not {"image_mean", "image_std"} <= checkpoint.preprocessor_config.keys():
            raise SpeechreadError(f"the image processor in {checkpoint.directory} needs image_mean and image_std")

    def compute_values(self, track: Track) -> Floats:
        """Encode the valid frames of `track`, as (T, D); the other rows are zero."""
        import cv2

        encoder, rows = _load_encoder(self), []
        crop_size, size = min(self.size, PATCH_SIZE), (self.size, self.size)  # a chunk of large crops takes gigabytes
        chunks = track.crop_chunks(self.region, crop_size, crop_size, color=True)
        images = (cv2.resize(crop, size) for frames, crops in chunks for crop in crops[track.valid[frames]])
        for batch in batched(images, BATCH_SIZE, strict=False):
            class_tokens, patch_tokens = encoder.encode_images(np.stack(batch))
            means = patch_tokens.mean(axis=1)
            selected = {"class": [class_tokens], "mean": [means], "both": [class_tokens, means]}[self.tokens]
            rows.append(round_to_half(np.hstack(selected)))
        values = np.zeros((len(track.times), rows[0].shape[1]), np.float32)
        values[track.valid] = np.concatenate(rows)
        return values


@lru_cache(maxsize=4)
def _load_encoder(feature: PretrainedVideoFeature) -> ImageEncoder:
    checkpoint = feature.open_checkpoint()
    from speechread.features.pretrained.encoders_torch import ImageEncoder

    return ImageEncoder(checkpoint, feature.layer)
