"""Speaker embeddings: GMM supervectors with within-class covariance normalization (WCCN; Hatch, 2006)."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from speechread.arrays import (
    Arrays,
    Floats,
    Ints,
    add_prefix,
    create_rng,
    flatten_groups,
    select_by_prefix,
    unflatten_groups,
)
from speechread.augmentation.augmenter import AugmentationSettings, Augmenter
from speechread.config.settings import Name, Settings
from speechread.errors import SpeechreadError, check_failure_rate
from speechread.features.activity import mask_long_silences
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.features.transforms import AnyTransform
from speechread.hmm.supervectors import BackgroundModel
from speechread.runtime.warning_records import log_warning
from speechread.systems.system import TrainingData, UndecodableError

MAX_BACKGROUND_FRAMES = 40_000
MAX_BACKGROUND_UTTERANCES = 600
MAX_DIMENSION = 4096  # of a supervector, whose covariance matrix is stored
MAX_FAILURE_RATE = 0.1  # of the training utterances
NORM_PERCENTILE = 90


class EmbeddingSettings(Settings):
    feature: Name = Field(description="An entry of define.features")
    transforms: tuple[AnyTransform, ...] = Field((), description="The feature transforms; LDA separates speakers")
    gaussians: PositiveInt = Field(1, description="The size of the background model; 1 embeds the mean frame")
    dimensions: PositiveInt | None = Field(
        None, description="The number of leading feature dimensions in the supervector; all if unset"
    )
    ridge: PositiveFloat = Field(0.3, description="Added to the within-speaker variances, as a fraction of their mean")
    copies: float = Field(
        0, ge=0, le=20, description="Augmented utterances per training utterance, for the within-speaker covariance"
    )
    variation: AugmentationSettings = Field(
        AugmentationSettings(speed=0, lone_speed=0), description="Their augmentation; another speed is another voice"
    )

    def extract_frames(self, streams: Streams, parameters: Sequence[Arrays]) -> Floats:
        """Return the valid frames (T, D) of `streams`, after the first `len(parameters)` transforms."""
        stream = mask_long_silences(streams[self.feature])
        if stream.valid.sum() < 2:
            raise UndecodableError(f"no valid frames of {self.feature}: no audio or no face")
        stream, rate = stream.resample(stream.times), 1 / stream.frame_shift
        for transform, arrays in zip(self.transforms, parameters, strict=False):
            stream = stream.with_values(transform.transform_stream(stream, rate, arrays))
        return stream.values[stream.valid]


@dataclass(frozen=True)
class SpeakerEmbedder:
    settings: EmbeddingSettings
    transform_parameters: list[Arrays]  # one entry per transform
    background: BackgroundModel
    mean: Floats  # (E,) of the training supervectors
    whitening: Floats  # (E, E)
    max_squared_norm: float  # the NORM_PERCENTILE of the training embeddings

    def compute_embedding(self, streams: Streams) -> Floats:
        """Embed one utterance's `streams` as (E,), or raise UndecodableError."""
        supervector = _compute_supervector(self.settings, self.transform_parameters, self.background, streams)
        return np.asarray((supervector - self.mean) @ self.whitening)

    def compare_embeddings(self, enrolled: Floats, tested: Floats) -> Floats:
        """Compute the similarities (S, N) of `enrolled` (S, E) and `tested` (N, E); about 0 for unrelated speakers.

        A similarity is -log of the squared distance over the sum of the squared norms. That sum is capped: two
        speakers on an unfamiliar microphone or camera share a large offset, which a cosine would take for identity.
        """
        norms = np.square(enrolled).sum(axis=1)[:, None] + np.square(tested).sum(axis=1)
        distances = np.maximum(norms - 2 * enrolled @ tested.T, 1e-4 * self.max_squared_norm)
        return np.asarray(np.log(np.clip(norms, 1e-12, 2 * self.max_squared_norm) / distances))

    def to_arrays(self) -> Arrays:
        """Serialize the parameters as named arrays."""
        arrays = {"mean": self.mean, "whitening": self.whitening, "max_squared_norm": np.array(self.max_squared_norm)}
        background = {name: getattr(self.background, name) for name in ("weights", "means", "variances")}
        return arrays | add_prefix("background", background) | flatten_groups("transforms", self.transform_parameters)

    @classmethod
    def from_arrays(cls, settings: EmbeddingSettings, arrays: Arrays) -> SpeakerEmbedder:
        """Restore the embedder of `settings` from the `arrays` of `to_arrays`."""
        parameters = unflatten_groups("transforms", arrays, len(settings.transforms))
        background = BackgroundModel(**select_by_prefix("background", arrays))
        whitening = arrays["mean"], arrays["whitening"], float(arrays["max_squared_norm"])
        return cls(settings, parameters, background, *whitening)


def train_embedder(settings: EmbeddingSettings, data: TrainingData) -> tuple[SpeakerEmbedder, Floats, list[int]]:
    """Train an embedder on `data.train`.

    Returns:
        The embedder, the embeddings (N, E) of the usable samples, and their N indices in `data.train`.
    """
    _, labels = np.unique([sample.utterance.speaker for sample in data.train], return_inverse=True)
    parameters, background = _train_background(settings, data, labels.tolist())
    if (dimension := background.means[:, : settings.dimensions].size) > MAX_DIMENSION:
        raise SpeechreadError(
            f"the supervector of {settings.feature} has {dimension} dimensions, and the limit is {MAX_DIMENSION}; "
            "lower gaussians, or add a transform of kind pca"
        )
    supervectors, indices, failures = [], [], {}
    for index, sample in enumerate(data.train):
        try:
            supervectors.append(_compute_supervector(settings, parameters, background, sample.streams))
            indices.append(index)
        except UndecodableError as error:
            failures[sample.utterance.id] = str(error)
    check_failure_rate(failures, len(data.train), MAX_FAILURE_RATE, "training utterances cannot be used")
    for utterance_id, reason in failures.items():
        log_warning("is left out of training", utterance_id, f"{utterance_id} is left out of training: {reason}")
    originals, speakers = np.array(supervectors), labels[indices].tolist()
    for index, streams in _iter_augmented_streams(settings, data, [data.train[index] for index in indices]):
        with suppress(UndecodableError):
            supervectors.append(_compute_supervector(settings, parameters, background, streams))
            speakers.append(speakers[index])
    mean, whitening = originals.mean(axis=0), _estimate_whitening(np.array(supervectors), speakers, settings.ridge)
    embeddings = (originals - mean) @ whitening
    max_squared_norm = float(np.percentile(np.square(embeddings).sum(axis=1), NORM_PERCENTILE))
    return SpeakerEmbedder(settings, parameters, background, mean, whitening, max_squared_norm), embeddings, indices


def _compute_supervector(
    settings: EmbeddingSettings, parameters: Sequence[Arrays], background: BackgroundModel, streams: Streams
) -> Floats:
    supervector = background.compute_supervector(settings.extract_frames(streams, parameters))
    return supervector[:, : settings.dimensions].ravel().astype(np.float32)


def _train_background(
    settings: EmbeddingSettings, data: TrainingData, labels: Sequence[int]
) -> tuple[list[Arrays], BackgroundModel]:
    """Fit the transforms and the background model on a random subset of the training frames."""
    rng, parameters = create_rng(data.seed, "background model"), list[Arrays]()
    indices = np.sort(rng.permutation(len(data.train))[:MAX_BACKGROUND_UTTERANCES])

    def iter_frames() -> Iterator[tuple[Floats, Ints]]:
        for index in indices:
            with suppress(UndecodableError):
                frames = settings.extract_frames(data.train[index].streams, parameters)
                frames = rng.permutation(frames)[: MAX_BACKGROUND_FRAMES // len(indices)].copy()
                yield frames, np.full(len(frames), labels[index])

    if next(iter_frames(), None) is None:
        raise SpeechreadError(f"no training utterance has valid frames of {settings.feature}")
    for transform in settings.transforms:
        parameters.append(transform.fit_parameters(iter_frames()))
    frames = np.concatenate([frames for frames, _ in iter_frames()])
    return parameters, BackgroundModel.from_frames(frames, settings.gaussians)


def _iter_augmented_streams(
    settings: EmbeddingSettings, data: TrainingData, samples: Sequence[UtteranceFeatures]
) -> Iterable[tuple[int, Streams]]:
    front_ends, rng = {settings.feature: data.front_ends[settings.feature]}, create_rng(data.seed, "embeddings")
    augmenter = Augmenter(settings.variation, [sample.utterance for sample in samples], front_ends, rng, data.tracks)
    augmented = islice(augmenter.iter_augmented_utterances(samples), round(settings.copies * len(samples)))
    return ((index, streams) for index, streams, _ in augmented)


def _estimate_whitening(supervectors: Floats, speakers: Sequence[int], ridge: float) -> Floats:
    """Estimate the matrix (E, E) that whitens the within-speaker covariance of `supervectors` (N, E)."""
    residuals, labels = supervectors.astype(float), np.array(speakers)
    for label in np.unique(labels):
        residuals[labels == label] -= residuals[labels == label].mean(axis=0)
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    # With fewer utterances than dimensions, most variances are estimated as 0, so the ridge rises.
    ridge += residuals.shape[1] / len(residuals)
    return np.asarray(axes / np.sqrt(variances.clip(0) + ridge * variances.mean() + 1e-12), np.float32)
