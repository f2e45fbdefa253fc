"""The base class of pretrained features: it selects a model and a layer, and records the weights' identity."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator

from speechread.arrays import Floats
from speechread.errors import SpeechreadError
from speechread.features.feature import Feature
from speechread.features.pretrained.checkpoint import (
    CONFIG_FILES,
    WEIGHT_PATTERNS,
    Checkpoint,
    download_checkpoint,
    find_cached_checkpoint,
)

REQUIRED_MODULES = ("huggingface_hub", "safetensors", "torch", "transformers")
SEARCH_PATH_VARIABLE = "SPEECHREAD_WEIGHTS"  # directories in which to look for recorded weights first


class PretrainedFeature(Feature):
    is_costly = True
    model_types: ClassVar[tuple[str, ...]]  # the supported values of `model_type` in config.json

    model: str = Field(min_length=1, description="A model's name on the Hugging Face Hub, or its directory")
    layer: int | None = Field(
        None, ge=0, description="Use the output of this transformer layer; 0 is the first one's input, unset the last"
    )
    revision: str | None = Field(None, description="The Hub's branch, tag or commit; a model records the commit")
    weights: str | None = Field(None, description="The digest of the model's files, which a model records and verifies")

    @field_validator("model")
    @classmethod
    def _resolve_directory(cls, model: str) -> str:
        """Make a directory absolute, since jobs run inside `out`."""
        path = Path(os.path.expanduser(model))  # noqa: PTH111, as pathlib raises for an unknown user
        return str(path.absolute()) if model.startswith((".", "~")) or path.is_dir() else model

    @property
    def is_directory(self) -> bool:
        return Path(self.model).is_absolute()

    def check_requirements(self) -> None:
        self.open_checkpoint()

    def list_weight_files(self) -> list[Path]:
        checkpoint = self._find_local_checkpoint() if find_spec("huggingface_hub") else None
        return checkpoint.list_files() if checkpoint else []

    def pin_weights(self) -> Self:
        checkpoint = self.open_checkpoint()
        is_snapshot = not self.is_directory and checkpoint.directory.parent.name == "snapshots"
        revision = checkpoint.directory.name if is_snapshot else self.revision
        return self.model_copy(update={"revision": revision, "weights": checkpoint.compute_digest()})

    def open_checkpoint(self) -> Checkpoint:
        """Find or download the model, and raise unless it agrees with these settings."""
        if missing := [name for name in REQUIRED_MODULES if not find_spec(name)]:
            raise SpeechreadError(
                f"{self.kind} needs the extra `pretrained` (not installed: {', '.join(missing)}); install it by "
                "`SPEECHREAD_EXTRAS=pretrained . ./path.sh`, or `pip install torch transformers`"
            )
        checkpoint = self._find_local_checkpoint() or self._download_checkpoint()
        self.check_config(checkpoint)
        checkpoint.check_weight_files()
        if self.weights and (digest := checkpoint.compute_digest()) != self.weights:
            raise SpeechreadError(
                f"{checkpoint.directory} has other weights: its digest is {digest}, and the recorded `weights` is "
                f"{self.weights}. Restore the original files, name their directory in {SEARCH_PATH_VARIABLE}, or "
                "train again"
            )
        return checkpoint

    def check_config(self, checkpoint: Checkpoint) -> None:
        """Raise unless the JSON files of `checkpoint` describe a model that these settings apply to."""
        if checkpoint.model_type not in self.model_types:
            raise SpeechreadError(
                f"model '{self.model}' has model_type '{checkpoint.model_type}', and {self.kind} supports "
                f"{', '.join(self.model_types)}"
            )
        if (self.layer or 0) > checkpoint.layer_count:
            raise SpeechreadError(f"layer is {self.layer}, and '{self.model}' has layers 0 to {checkpoint.layer_count}")

    def _find_local_checkpoint(self) -> Checkpoint | None:
        for checkpoint in _iter_search_path() if self.weights else ():
            if checkpoint.compute_digest() == self.weights:
                return checkpoint
        if self.is_directory:
            return Checkpoint(Path(self.model)) if Path(self.model).is_dir() else None
        return find_cached_checkpoint(self.model, self.revision)

    def _download_checkpoint(self) -> Checkpoint:
        if self.is_directory:
            remedy = f"; if it has moved, name its directory in {SEARCH_PATH_VARIABLE}" if self.weights else ""
            raise SpeechreadError(f"model: there is no directory {self.model}{remedy}")
        self.check_config(download_checkpoint(self.model, self.revision, CONFIG_FILES))  # before the large files
        return download_checkpoint(self.model, self.revision, CONFIG_FILES + WEIGHT_PATTERNS)


def _iter_search_path() -> Iterator[Checkpoint]:
    entries = os.environ.get(SEARCH_PATH_VARIABLE, "").split(os.pathsep)
    return (Checkpoint(Path(entry)) for entry in entries if entry)


def round_to_half(values: Floats) -> Floats:
    """Round `values` to float32 numbers that are exact in float16, which halves the size of cached streams."""
    limit = float(np.finfo(np.float16).max)
    return values.clip(-limit, limit).astype(np.float16).astype(np.float32)
