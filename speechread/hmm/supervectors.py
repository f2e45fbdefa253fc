"""A universal background model (UBM), and the supervector of an utterance's MAP-adapted means (Campbell, 2006)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechread.arrays import Floats
from speechread.hmm.gaussians import DiagGmmSet

EM_PASSES = 4  # after each doubling of the components
VARIANCE_FLOOR = 0.01  # as a fraction of the global variance
POSTERIOR_SCALE = 0.5  # on the log densities; softer posteriors make a short utterance's means less variable
RELEVANCE_FRAMES = 4  # the MAP prior weight of the UBM's mean


@dataclass(frozen=True)
class BackgroundModel:
    """A diagonal-covariance GMM of M components, for the frames of all speakers."""

    weights: Floats  # (M,)
    means: Floats  # (M, D)
    variances: Floats  # (M, D)

    @classmethod
    def from_frames(cls, frames: Floats, component_count: int) -> BackgroundModel:
        """Train up to `component_count` components on `frames` (N, D), by splitting and EM."""
        variance, pdf_ids = frames.var(axis=0, dtype=float) + 1e-8, np.zeros(len(frames), int)
        gmms = DiagGmmSet.create_flat_start(1, frames.mean(axis=0, dtype=float), variance)
        for exponent in range(1, (component_count - 1).bit_length() + 1):
            gmms = gmms.split_components(np.array([min(2**exponent, component_count)]))
            for _ in range(EM_PASSES):
                statistics = gmms.accumulate_statistics(frames, pdf_ids)
                gmms = gmms.reestimate_parameters(statistics, VARIANCE_FLOOR * variance, prior_frames=0)
        is_active = gmms.weights > 0
        return cls(gmms.weights[is_active], gmms.means[is_active], gmms.variances[is_active])

    @cached_property
    def _components(self) -> DiagGmmSet:
        """Each component as a pdf of its own."""
        return DiagGmmSet(self.weights[:, None], self.means[:, None], self.variances[:, None])

    def compute_supervector(self, frames: Floats) -> Floats:
        """Compute the MAP shifts (M, D) of the means for `frames` (T, D), in standard deviations.

        Each is scaled by the square root of its weight, so that a squared distance bounds the KL divergence.
        """
        scores = POSTERIOR_SCALE * self._components.compute_log_likelihoods(frames, np.arange(len(self.weights)))
        posteriors = np.exp(scores - scores.max(axis=1, keepdims=True))
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        occupancy = posteriors.sum(axis=0)[:, None]
        shifts = (posteriors.T @ frames - occupancy * self.means) / (occupancy + RELEVANCE_FRAMES)
        supervector: Floats = shifts * np.sqrt(self.weights[:, None] / self.variances)
        return supervector
