"""The bundled lip encoder's file: a lipreader without its heads. docs/lip_encoder.md is its model card."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechread.arrays import Arrays, add_prefix, select_by_prefix
from speechread.files import read_arrays, write_arrays
from speechread.networks.lipreader.architecture import Architecture
from speechread.runtime.digests import hash_file

ENCODER_PATH = Path(__file__).with_name("lip_encoder.npz")


class VideoIdentity(NamedTuple):
    stem: str  # identifies a re-encoded copy
    byte_count: int
    digest: str  # identifies a renamed copy

    @classmethod
    def from_file(cls, path: Path) -> VideoIdentity:
        return cls(path.stem, path.stat().st_size, hash_file(path))


@dataclass(frozen=True)
class EncoderFile:
    architecture: Architecture
    parameters: Arrays
    training_videos: list[VideoIdentity]

    def is_trained_on(self, video: Path) -> bool:
        """Check whether the file `video` has the name or the content of a training video."""
        stems, byte_counts, digests = self._identity_sets
        if video.stem in stems:
            return True
        return video.is_file() and video.stat().st_size in byte_counts and hash_file(video) in digests

    def write_file(self, path: Path) -> None:
        """Write the encoder to the .npz file `path`."""
        parameters = {name: array for name, array in self.parameters.items() if not name.startswith("head/")}
        metadata = {"architecture": self.architecture.model_dump(), "training_videos": sorted(self.training_videos)}
        write_arrays(path, [{"metadata": np.array(json.dumps(metadata).encode())}, add_prefix("network", parameters)])

    @cached_property
    def _identity_sets(self) -> list[set[object]]:
        return [set(column) for column in zip(*self.training_videos, strict=True)]


@cache
def load_encoder_file(path: Path = ENCODER_PATH) -> EncoderFile:
    """Load the encoder that `EncoderFile.write_file` wrote to `path`."""
    arrays = read_arrays(path)
    metadata = json.loads(arrays["metadata"].item())
    videos = list(map(VideoIdentity._make, metadata["training_videos"]))
    return EncoderFile(Architecture(**metadata["architecture"]), select_by_prefix("network", arrays), videos)


@cache
def hash_bundled_encoder() -> str:
    """Hash the bundled encoder's file, which identifies it in a model."""
    return hash_file(ENCODER_PATH)
