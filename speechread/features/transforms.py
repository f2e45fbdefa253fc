"""Feature transforms, which operate on a stream with a constant frame shift."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt, SerializeAsAny

from speechread.arrays import Arrays, Floats, Ints, compute_moments
from speechread.config.settings import Kind, create_kind_validator
from speechread.errors import SpeechreadError
from speechread.features import mllt, projections
from speechread.features.stream import Stream
from speechread.runtime.kernels import Kernel

LabeledFrames = Iterable[tuple[Floats, Ints]]  # for each utterance: valid frames (T, D) and their HMM states (T,)


class Transform(Kind):
    def fit_parameters(self, examples: LabeledFrames) -> Arrays:
        """Estimate the transform's parameters from the training `examples`; most transforms have none."""
        return {}

    @abstractmethod
    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        """Transform `stream` to (T, D') with the fitted `parameters`. It has a valid frame, and `rate` is in Hz."""


class NormalizeTransform(Transform):
    """Per-utterance mean or median normalization (CMVN) over valid frames. On pixels, this is mean-image removal."""

    kind: Literal["normalise"] = "normalise"
    centre: Literal["mean", "median"] = Field("mean", description="The statistic to subtract")
    scale: Literal["none", "each", "together"] = Field(
        "none", description="Variance normalization: per dimension (`each`), or pooled over dimensions (`together`)"
    )

    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        valid_values = stream.values if stream.valid.all() else stream.values[stream.valid]
        center = valid_values.mean(axis=0) if self.centre == "mean" else np.median(valid_values, axis=0)
        values: Floats = stream.values - center
        if self.scale != "none":
            variance = valid_values.var(axis=0)
            values /= np.sqrt((variance if self.scale == "each" else variance.mean()) + 1e-8)
        return values


class ContrastTransform(Transform):
    """Per-frame brightness and contrast normalization of pixels."""

    kind: Literal["contrast"] = "contrast"
    channels: PositiveInt = Field(1, description="The number of interleaved color channels, each with its own mean")

    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        if (dimension := stream.values.shape[1]) % self.channels:
            raise SpeechreadError(f"contrast: channels={self.channels} does not divide the dimension {dimension}")
        pixels = stream.values.reshape(len(stream), -1, self.channels)
        centered = (pixels - pixels.mean(axis=1, keepdims=True)).reshape(stream.values.shape)
        normalized: Floats = centered / (centered.std(axis=1, keepdims=True) + 1e-6)
        return normalized


class DifferenceTransform(Transform):
    """Backward differences (Patterson 3.1), appended to the first `static` dimensions (Table 4)."""

    kind: Literal["difference"] = "difference"
    seconds: float = Field(0.04, gt=0, description="The lag, in seconds; at least one frame")
    static: int = Field(0, ge=0, description="Number of leading dimensions to keep as static features")
    moving: PositiveInt | None = Field(None, description="Number of leading dimensions to difference; all if unset")

    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        dynamic = stream.values[:, : self.moving]
        lagged_indices = (np.arange(len(stream)) - _count_frames(self.seconds, rate)).clip(0)
        return np.hstack([stream.values[:, : self.static], dynamic - dynamic[lagged_indices]])


class DeltaTransform(Transform):
    """Append delta coefficients, as Kaldi's add-deltas does."""

    kind: Literal["deltas"] = "deltas"
    order: int = Field(2, ge=1, le=3, description="1 appends deltas, 2 also delta-deltas, and so on")
    window: PositiveInt = Field(2, description="Half-width of the regression window, in frames")

    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        values, padding, dimension = stream.values, self.order * self.window, stream.values.shape[1]
        deltas = np.zeros((self.order + 1, len(values) + 2 * padding, dimension), np.float32)
        deltas[0, :padding], deltas[0, padding:-padding], deltas[0, -padding:] = values[0], values, values[-1]
        _compute_deltas(deltas.reshape(self.order + 1, -1), dimension, self.window)
        return np.concatenate(list(deltas[:, padding:-padding]), axis=1)


@Kernel
def _compute_deltas(deltas: Floats, dimension: int, window: int) -> None:
    """Add to each row of `deltas` (order + 1, T * dimension) the regression slope of the preceding row."""
    for order in range(1, len(deltas)):
        for lag in range(1, window + 1):
            weight = np.float32(3 * lag / (window * (window + 1) * (2 * window + 1)))
            delta, earlier = deltas[order, lag * dimension :], deltas[order - 1]
            later = deltas[order - 1, 2 * lag * dimension :]
            for n in range(len(later)):
                delta[n] += weight * (later[n] - earlier[n])


class SpliceTransform(Transform):
    """Concatenate each frame with its left and right context, as Kaldi's splice-feats does."""

    kind: Literal["splice"] = "splice"
    context: PositiveInt = Field(3, description="Number of context frames on each side")
    seconds: float = Field(0.04, gt=0, description="Spacing of the context frames, in seconds; at least one frame")

    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        lags = np.arange(-self.context, self.context + 1) * _count_frames(self.seconds, rate)
        indices = (np.arange(len(stream))[:, None] + lags).clip(0, len(stream) - 1)
        spliced: Floats = stream.values.take(indices, axis=0).reshape(len(stream), -1)
        return spliced


class ProjectionTransform(Transform):
    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        projected: Floats = stream.values @ parameters["matrix"] + parameters["offset"]
        return projected


class StandardizeTransform(Transform):
    """Global normalization for a network's input: zero mean, and unit variance averaged over dimensions."""

    kind: Literal["standardise"] = "standardise"
    evenness: float = Field(0.5, ge=0, le=1, description="0 keeps the variances' ratios; 1 equalizes the variances")

    def fit_parameters(self, examples: LabeledFrames) -> Arrays:
        mean, variance = compute_moments(values for values, _ in examples)
        deviations = np.sqrt(variance) + 1e-6
        scale = deviations**-self.evenness
        scale /= np.sqrt(np.square(deviations * scale).mean())
        return {"mean": mean.astype(np.float32), "scale": scale.astype(np.float32)}

    def transform_stream(self, stream: Stream, rate: float, parameters: Arrays) -> Floats:
        scaled: Floats = (stream.values - parameters["mean"]) * parameters["scale"]
        return scaled


class PcaTransform(ProjectionTransform):
    """Principal component analysis of the training frames. On pixels, the components are eigenlips (Dean 2.2)."""

    kind: Literal["pca"] = "pca"
    dimensions: PositiveInt = Field(20, description="The output dimension")

    def fit_parameters(self, examples: LabeledFrames) -> Arrays:
        return projections.estimate_pca(projections.accumulate_scatter(examples), self.dimensions)


class LdaTransform(ProjectionTransform):
    """Linear discriminant analysis, with HMM states as the classes."""

    kind: Literal["lda"] = "lda"
    dimensions: PositiveInt = Field(40, description="The output dimension")
    ridge: float = Field(7, gt=0, description="Regularization: variances double at this many frames per dimension")

    def fit_parameters(self, examples: LabeledFrames) -> Arrays:
        return projections.estimate_lda(projections.accumulate_scatter(examples), self.dimensions, self.ridge)


class MlltTransform(ProjectionTransform):
    """Maximum likelihood linear transform (global semi-tied covariance), which decorrelates each HMM state's frames."""

    kind: Literal["mllt"] = "mllt"

    def fit_parameters(self, examples: LabeledFrames) -> Arrays:
        counts, covariances = mllt.accumulate_class_covariances(examples)
        matrix = mllt.estimate_mllt(counts, mllt.smooth_covariances(counts, covariances))
        return {"matrix": matrix.T.astype(np.float32), "offset": np.zeros(len(matrix), np.float32)}


AnyTransform = Annotated[SerializeAsAny[Transform], create_kind_validator(Transform)]


def _count_frames(seconds: float, rate: float) -> int:
    return max(1, round(seconds * rate))
