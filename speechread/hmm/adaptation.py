"""Speaker adaptation of a speaker-independent GMM-HMM, by MAP or MLLR (Dean 2.3)."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt, SerializeAsAny

from speechread.arrays import Floats, Ints
from speechread.config.settings import Kind, create_kind_validator
from speechread.hmm.alignment import TranscribedUtterance, align_utterance
from speechread.hmm.gaussians import DiagGmmSet, GmmStatistics
from speechread.hmm.model import Hmm
from speechread.hmm.training_set import concatenate_aligned_frames


class Adaptation(Kind):
    passes: PositiveInt = Field(2, description="The number of iterations of alignment and adaptation")

    @abstractmethod
    def update_gmms(self, base_gmms: DiagGmmSet, statistics: GmmStatistics) -> DiagGmmSet:
        """Estimate speaker-dependent GMMs from the speaker-independent `base_gmms` and a speaker's `statistics`."""

    def adapt_hmm(
        self, hmm: Hmm, utterances: Sequence[TranscribedUtterance], alignments: Sequence[Ints], realign: bool
    ) -> Hmm:
        """Adapt `hmm` to `utterances` from their `alignments` (T,). With `realign`, each later pass realigns them."""
        adapted = hmm
        for pass_index in range(self.passes):
            if pass_index and realign:
                alignments = [align_utterance(adapted, utterance) for utterance in utterances]
            blocks = concatenate_aligned_frames(
                (utterance.frames, utterance.valid, alignment)
                for utterance, alignment in zip(utterances, alignments, strict=True)
            )
            statistics = adapted.gmms.accumulate_blocks(
                (frames, hmm.topology.get_pdf_ids(states)) for frames, states in blocks
            )
            adapted = replace(hmm, gmms=self.update_gmms(hmm.gmms, statistics))
        return adapted


class MapAdaptation(Adaptation):
    """Maximum a posteriori adaptation, which weights each update by its occupancy (Gauvain and Lee, 1994)."""

    kind: Literal["map"] = "map"
    prior_frames: float = Field(10, gt=0, description="The prior weight of the unadapted mean, in frames")
    variance_prior_frames: float | None = Field(None, gt=0, description="Variance prior in frames; unset: no update")

    def update_gmms(self, base_gmms: DiagGmmSet, statistics: GmmStatistics) -> DiagGmmSet:
        """Interpolate the means, and optionally the variances, between `base_gmms` and `statistics`."""
        occupancy = statistics.occupancy[..., None]
        means = (statistics.sums + self.prior_frames * base_gmms.means) / (occupancy + self.prior_frames)
        if (prior := self.variance_prior_frames) is None:
            return replace(base_gmms, means=means)
        scatter = np.maximum(statistics.squared_sums - 2 * means * statistics.sums + occupancy * means**2, 0)
        return DiagGmmSet(base_gmms.weights, means, (scatter + prior * base_gmms.variances) / (occupancy + prior))


class MllrAdaptation(Adaptation):
    """Maximum likelihood linear regression of the means, with a regression class tree (Leggetter, 1995).

    A class with enough occupancy refines its parent's transform; any other inherits it. Each refinement has a
    weak prior on the identity, so it is finite for any amount of data, and cannot lower the likelihood.
    """

    kind: Literal["mllr"] = "mllr"
    depth: int = Field(3, ge=0, le=8, description="The regression tree's depth; 0 gives one global transform")
    least_frames: float = Field(200, ge=0, description="The minimum occupancy of a non-root class, in frames")
    prior_frames: float = Field(30, gt=0, description="The prior weight of the parent class's transform, in frames")

    def update_gmms(self, base_gmms: DiagGmmSet, statistics: GmmStatistics) -> DiagGmmSet:
        """Transform the means of `base_gmms` by the regression-class transforms estimated from `statistics`."""
        is_active = base_gmms.weights > 0
        base_means, precisions = base_gmms.means[is_active], 1 / base_gmms.variances[is_active]
        occupancy, sums = statistics.occupancy[is_active], statistics.sums[is_active]
        whitened_means = (base_means - base_means.mean(axis=0)) * np.sqrt(precisions.mean(axis=0))
        means = base_means.copy()

        def refine_class(indices: Ints, depth: int) -> None:
            residuals = sums[indices] - occupancy[indices, None] * means[indices]
            weights = occupancy[indices] + self.prior_frames / len(indices)
            means[indices] += _estimate_mean_shifts(whitened_means[indices], weights, residuals, precisions[indices])
            if depth < self.depth:
                for cluster in _bisect_points(whitened_means[indices]):
                    if occupancy[indices[cluster]].sum() >= max(self.least_frames, 1):
                        refine_class(indices[cluster], depth + 1)

        refine_class(np.arange(len(means)), 0)
        adapted = base_gmms.means.copy()
        adapted[is_active] = means
        return replace(base_gmms, means=adapted)


AnyAdaptation = Annotated[SerializeAsAny[Adaptation], create_kind_validator(Adaptation)]


def _estimate_mean_shifts(whitened_means: Floats, occupancy: Floats, residuals: Floats, precisions: Floats) -> Floats:
    """Estimate the maximum-likelihood mean shifts (G, D) that are affine in `whitened_means` (G, D)."""
    extended = np.column_stack([whitened_means, np.ones(len(whitened_means))])
    gram_matrices = np.stack([(extended.T * (occupancy * precision)) @ extended for precision in precisions.T])
    ridge = 1e-8 * np.trace(gram_matrices, axis1=1, axis2=2)[:, None, None] * np.eye(extended.shape[1])
    transform = np.linalg.solve(gram_matrices + ridge, ((residuals * precisions).T @ extended)[..., None])[..., 0]
    shifts: Floats = extended @ transform.T
    return shifts


def _bisect_points(points: Floats) -> list[Ints]:
    """Split `points` by 2-means, initialized along the principal axis; return no clusters if they are inseparable."""
    centered = points - points.mean(axis=0)
    is_left = centered @ np.linalg.eigh(centered.T @ centered)[1][:, -1] > 0
    for _ in range(10):
        if is_left.all() or not is_left.any():
            return []
        left_mean, right_mean = centered[is_left].mean(axis=0), centered[~is_left].mean(axis=0)
        is_left = (centered - (left_mean + right_mean) / 2) @ (left_mean - right_mean) > 0
    return [np.flatnonzero(is_left), np.flatnonzero(~is_left)]
