"""The base settings of systems with one feature stream."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, PositiveFloat

from speechread.arrays import Arrays
from speechread.augmentation.augmenter import AugmentationSettings
from speechread.config.settings import Name, TupleOf
from speechread.features.activity import mask_long_silences
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.features.transforms import AnyTransform
from speechread.systems.system import Capability, TrainableSystem, UndecodableError


class DecoderSystem(TrainableSystem):
    """A system that decodes with the grammar's graph."""

    penalties: TupleOf[float] = Field(
        (-20, -10, -5, 0, 5, 10, 20, 40, 60, 90, 130, 200, 300),
        min_length=1,
        description="Candidate word insertion penalties in nats; tuned on the development set",
    )
    lm_weights: TupleOf[PositiveFloat] = Field(
        (1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 50),
        min_length=1,
        description="Candidate factors on a language model's log probabilities; tuned together with `penalties`",
    )
    calibrate: bool = Field(
        True, description="Fit word and utterance confidences on the development set; see docs/confidence.md"
    )
    reject: bool = Field(
        True,
        description="With `calibrate`, give no words for non-speech or speech outside the grammar. "
        "The words of a rejected test utterance count as deletions",
    )


class SingleStreamSystem(DecoderSystem):
    capabilities = frozenset({Capability.STATE_SCORES})
    required_capabilities = frozenset({Capability.ALIGNMENTS})

    feature: TupleOf[Name] = Field(min_length=1, description="An entry of define.features, or several to concatenate")
    rate: float = Field(100, gt=0, le=1000, description="The frame rate in Hz, to which the features are resampled")
    transforms: tuple[AnyTransform, ...] = Field((), description="The feature transforms, in order of application")
    align_with: Name | None = Field(None, description="The system that provides the units and the initial alignment")
    variation: AugmentationSettings = Field(
        AugmentationSettings(), description="The data augmentation of the training utterances"
    )

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.feature

    @property
    def dependency_names(self) -> tuple[str, ...]:
        return (self.align_with,) if self.align_with else ()

    @property
    def augmentation(self) -> AugmentationSettings:
        return self.variation

    @property
    def transform_kinds(self) -> tuple[str, ...]:
        return tuple(transform.kind for transform in self.transforms)

    def concatenate_features(self, streams: Streams) -> Stream:
        """Concatenate the `feature` entries of `streams` into (T, D), at `rate` and on the first one's frame times."""
        first = mask_long_silences(streams[self.feature[0]]).resample_to_rate(self.rate)
        remaining = [mask_long_silences(streams[name]).resample(first.times) for name in self.feature[1:]]
        if remaining:
            valid = np.all([first.valid, *(stream.valid for stream in remaining)], axis=0)
            first = Stream(np.hstack([first.values, *(stream.values for stream in remaining)]), first.times, valid)
        if not first.valid.any():
            raise UndecodableError(f"no valid frame of {' and '.join(self.feature)}: no audio or no face")
        return first

    def apply_transforms(self, stream: Stream, parameters: Sequence[Arrays]) -> Stream:
        """Apply the first `len(parameters)` transforms to `stream` (T, D), each with its estimated `parameters`."""
        for transform, arrays in zip(self.transforms, parameters, strict=False):
            stream = stream.with_values(transform.transform_stream(stream, self.rate, arrays))
        return stream
