"""The embeddings of the bundled lip encoder, a lipreading network that is run without PyTorch."""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from speechread.arrays import Floats
from speechread.errors import SpeechreadError
from speechread.features.feature import VideoFeature
from speechread.features.stream import Stream
from speechread.features.video_rate import resample_images
from speechread.networks.lipreader.bundled import hash_bundled_encoder, load_encoder_file
from speechread.networks.lipreader.inference import Lipreader
from speechread.tracking.track import Region, Track

EMBEDDING_STEP = 2**-4  # the values then fit in one byte; the error is a tenth of their weakest principal component


class LipEncoderFeature(VideoFeature):
    """The bundled encoder's embeddings of the mouth, at about 25 frames per second; see docs/lip_encoder.md."""

    is_augmented_by_track = True
    is_costly = True

    kind: Literal["lip_encoder"] = "lip_encoder"
    region: Region = Field(Region(width=0.528, height=0.528, lower=0.04), description="The region of interest")
    embedding: Literal["early", "late", "both"] = Field(
        "both", description="`early` has 64 dimensions and a context of 0.4 s; `late` has 96, and 0.9 s"
    )
    weights: str = Field(
        default_factory=hash_bundled_encoder, description="The digest of the encoder's file, which a model records"
    )

    def compute_values(self, track: Track) -> Floats:
        """Crop `track` to the encoder's input images (T, pixels)."""
        size = load_encoder_file().architecture.size
        return track.cut(self.region, size, size).reshape(len(track.times), -1)

    def compute_stream(self, track: Track) -> Stream:
        """Compute the embeddings of `track`; invalid frames are zero."""
        if self.weights != hash_bundled_encoder():
            raise SpeechreadError(
                f"lip_encoder: weights is {self.weights}, and the installed encoder's digest is "
                f"{hash_bundled_encoder()}; use the installation that trained this model, or train it again"
            )
        if not (images := super().compute_stream(track)).valid.any():
            return images
        images, size = resample_images(images), load_encoder_file().architecture.size
        early, late = _load_lipreader().compute_embeddings(images.values.reshape(-1, size, size))
        values = np.hstack({"early": [early], "late": [late], "both": [early, late]}[self.embedding])
        return images.with_values(values * images.valid[:, None]).round_values(EMBEDDING_STEP)


@cache
def _load_lipreader() -> Lipreader:
    return Lipreader(load_encoder_file().architecture, load_encoder_file().parameters)
