"""Entropy-based, frame-level weighting of two streams' log likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from speechread.arrays import Floats, Mask
from speechread.features.stream import Stream
from speechread.hmm.gmm_kernels import sum_posteriors

SMOOTHING_STD_FRAMES = 30  # of the Gaussian window: about one word at 100 Hz


@dataclass(frozen=True)
class StreamScores:
    """Two streams' log likelihoods (T, U) on the same frame times."""

    first: Stream
    second: Stream
    normalized_entropy: Floats  # (T,) of `first`, from 0 to 1
    # Replaces the weighted sum where both streams are valid: (first, second, weights (T, 1)) to scores (T, U).
    rule: Callable[[Floats, Floats, Floats], Floats] | None = None

    def combine_scores(self, weight: float, entropy_gain: float) -> Stream:
        """Compute the weighted sum (T, U), in which `first` has weight 1.

        The weight of `second` grows geometrically from `weight` at entropy 0 to `weight * entropy_gain` at entropy 1.
        """
        weights = compute_stream_weights(self.normalized_entropy, weight, weight * entropy_gain)
        weights[self.second.valid & ~self.first.valid] = 1  # the only valid stream has weight 1
        values = weights[:, None] * self.second.values
        values += self.first.values
        if self.rule and (is_fused := self.first.valid & self.second.valid).any():
            values[is_fused] = self.rule(self.first.values, self.second.values, weights[:, None])[is_fused]
        return Stream(values, self.first.times, self.first.valid | self.second.valid)


def compute_normalized_entropy(log_likelihoods: Floats, is_speech_pdf: Mask) -> Floats:
    """Compute the pdf posteriors' entropy, smoothed over time and weighted by the speech posterior.

    Silence is down-weighted because its entropy is low at any SNR.

    Args:
        log_likelihoods: (T, U) in nats, for T frames and U pdfs.
        is_speech_pdf: (U,) false for silence pdfs.

    Returns:
        (T,) entropy divided by log(U), from 0 to 1.
    """
    log_likelihoods, sums = np.ascontiguousarray(log_likelihoods, np.float32), np.empty((3, len(log_likelihoods)))
    sum_posteriors(log_likelihoods, log_likelihoods.max(axis=1), is_speech_pdf.astype(np.float32), sums)
    totals, log_totals, speech_totals = sums
    entropy, speech_posterior = np.log(totals) - log_totals / totals, speech_totals / totals + 1e-3
    radius = 3 * SMOOTHING_STD_FRAMES
    window = np.exp(-0.5 * np.square(np.arange(-radius, radius + 1) / SMOOTHING_STD_FRAMES))
    weighted, weights = (
        np.convolve(values, window)[radius:][: len(entropy)]
        for values in (entropy * speech_posterior, speech_posterior)
    )
    normalized: Floats = weighted / weights / np.log(max(log_likelihoods.shape[1], 2))
    return normalized


def compute_stream_weights(entropy: Floats, base_weight: float, full_weight: float) -> Floats:
    """Interpolate weights (T,) geometrically, from `base_weight` at `entropy` (T,) 0 to `full_weight` at 1."""
    weights: Floats = base_weight * (full_weight / base_weight) ** entropy
    return weights.astype(np.float32)
