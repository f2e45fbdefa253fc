"""The base classes of audio and video feature extractors."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, SerializeAsAny

from speechread.arrays import Floats
from speechread.config.settings import Kind, Name, create_kind_validator
from speechread.features.stream import Stream

if TYPE_CHECKING:  # a step that only reads stored features should not load FFmpeg and OpenCV
    from speechread.media.audio import Waveform
    from speechread.tracking.track import Track


class Feature(Kind):
    """A feature extractor. It has no trainable parameters: PCA and LDA are transforms of a system."""

    kind_table = "speechread.features.kinds:KINDS"
    modality: ClassVar[Literal["audio", "video"]]
    is_rule_based: ClassVar[bool] = False  # a user's rule or program computes it, so `compute_stream` raises
    has_user_code: ClassVar[bool] = False  # its settings contain Python source, which `compute_stream` executes
    is_augmented_by_track: ClassVar[bool] = False  # augmentation recomputes it, rather than call `warp_values`
    # Its augmented copies are limited in number, and those and its noisy test clips are stored (`stream_cache.py`).
    # A clip's stream must not depend on the rest of its batch. Values that are exact in float16 take half the space.
    is_costly: ClassVar[bool] = False

    @property
    def tracker_name(self) -> str | None:
        """The key of its tracker in `define.trackers`; None for an audio feature."""
        return None

    @property
    def uses_audio(self) -> bool:
        """Whether an audio condition changes it. A user's video feature may read the audio too."""
        return self.modality == "audio"

    @property
    def required_landmarks(self) -> frozenset[str]:
        """The landmark groups that must be in its tracker's `provided_landmarks`."""
        return frozenset()

    def check_requirements(self) -> None:
        """Raise unless its optional packages and external weights are available. This may download the weights."""

    def list_weight_files(self) -> list[Path]:
        """List the files of its external weights that are on this machine."""
        return []

    def pin_weights(self) -> Self:
        """Return the settings to store, which record the identity of any external weights."""
        return self

    @abstractmethod
    def compute_stream(self, clip: Any, /) -> Stream:
        """Compute the features of one `clip`: a `Waveform` or a `Track`, according to `modality`."""

    def compute_batch(self, clips: Iterable[Waveform] | Iterable[Track]) -> Iterator[Stream]:
        """Yield one stream per item of `clips`, in order. A subclass may override this to compute in batches."""
        return map(self.compute_stream, clips)


class AudioFeature(Feature):
    modality = "audio"

    @abstractmethod
    def compute_stream(self, waveform: Waveform) -> Stream:
        """Compute the features of `waveform`; the stream is empty if it is shorter than one frame."""


class VideoFeature(Feature):
    modality = "video"
    tracker: Name = Field("mesh", description="The lip tracker: a key of define.trackers")

    @property
    def tracker_name(self) -> str | None:
        return self.tracker

    @abstractmethod
    def compute_values(self, track: Track) -> Floats:
        """Compute (T, D) features for the T frames of `track`, of which at least one is valid. NaN rows are invalid."""

    def warp_values(self, values: Floats, warp: Callable[[Floats], Floats]) -> Floats:
        """Return the features `values` (T, D) as if `warp` had been applied to the images (T, rows, columns, ...)."""
        return values

    def compute_stream(self, track: Track) -> Stream:
        """Compute one feature vector per frame of `track`; invalid frames are zero."""
        if not track.valid.any():
            return Stream(np.zeros((len(track.times), 1), np.float32), track.times, track.valid)
        values = np.asarray(self.compute_values(track), np.float32)
        valid = track.valid & np.isfinite(values).all(axis=1)
        return Stream(np.where(valid[:, None], values, np.float32(0)), track.times, valid)


AnyFeature = Annotated[SerializeAsAny[Feature], create_kind_validator(Feature)]
