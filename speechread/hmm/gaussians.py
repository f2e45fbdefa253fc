"""A mixture of diagonal Gaussians for each of S pdfs: scoring, statistics, re-estimation and splitting."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.hmm import gmm_kernels

LOG_ZERO = -1e20  # the log weight of an unused component
BLOCK_FRAMES, BLOCK_GAUSSIANS = 352, 320  # per matrix product, so that the operands fit in the CPU cache
SPLIT_PERTURB_FACTOR = 0.2
MIN_OCCUPANCY = 3.0  # in frames; a component below it is removed, unless it is its pdf's largest


@dataclass(frozen=True)
class GmmStatistics:
    occupancy: Floats  # (S, M) each component's summed posteriors, in frames
    sums: Floats  # (S, M, D)
    squared_sums: Floats  # (S, M, D)
    log_likelihood: float

    def scale_counts(self, factor: float) -> GmmStatistics:
        """Return the statistics of frames that each occur `factor` times."""
        return GmmStatistics(*(factor * value for value in vars(self).values()))


@dataclass(frozen=True)
class DiagGmmSet:
    """S diagonal-covariance GMMs of up to M components each. Unused components have weight 0."""

    weights: Floats  # (S, M)
    means: Floats  # (S, M, D)
    variances: Floats  # (S, M, D)

    @classmethod
    def create_flat_start(cls, pdf_count: int, mean: Floats, variance: Floats) -> DiagGmmSet:
        """Create `pdf_count` single-Gaussian pdfs with the global `mean` (D,) and `variance` (D,)."""
        return cls(np.ones((pdf_count, 1)), np.tile(mean, (pdf_count, 1, 1)), np.tile(variance, (pdf_count, 1, 1)))

    @cached_property
    def _coefficients(self) -> Floats:
        """(S, M, 2D + 1): each Gaussian's weighted log density is linear in [x, x^2, 1]."""
        precisions = 1 / self.variances
        log_weights = np.log(self.weights, out=np.full(self.weights.shape, LOG_ZERO), where=self.weights > 0)
        constants = log_weights - 0.5 * (np.log(2 * np.pi * self.variances) + self.means**2 * precisions).sum(axis=2)
        return np.concatenate([self.means * precisions, -0.5 * precisions, constants[..., None]], 2, dtype=np.float32)

    @cached_property
    def _coefficient_cache(self) -> dict[bytes, tuple[Floats, Ints]]:
        return {}

    def _pack_coefficients(self, pdf_ids: Ints) -> tuple[Floats, Ints]:
        """Return the coefficients (G, 2D + 1) of the components of `pdf_ids`, and each pdf's row offset (U + 1,)."""
        if (key := pdf_ids.tobytes()) not in self._coefficient_cache:  # a decoder passes the same pdf_ids on every call
            self._coefficient_cache.clear()
            rows, components = np.nonzero(self.weights[pdf_ids])
            offsets = rows.searchsorted(np.arange(len(pdf_ids) + 1))
            assert (offsets[1:] > offsets[:-1]).all(), "every pdf needs at least one component"
            self._coefficient_cache[key] = self._coefficients[pdf_ids[rows], components], offsets
        return self._coefficient_cache[key]

    def compute_log_likelihoods(self, frames: Floats, pdf_ids: Ints) -> Floats:
        """Compute the float32 log likelihoods (T, U), in nats, of `frames` (T, D) under `pdf_ids` (U,)."""
        (matrix, offsets), frames = self._pack_coefficients(pdf_ids), np.ascontiguousarray(frames, np.float32)
        result = np.empty((len(frames), len(pdf_ids)), np.float32)
        step = len(pdf_ids) // (len(matrix) // BLOCK_GAUSSIANS + 1) + 1
        for start in range(0, len(frames), BLOCK_FRAMES):
            block, scores = frames[start : start + BLOCK_FRAMES], result[start : start + BLOCK_FRAMES]
            expanded = np.empty((len(block), 2 * block.shape[1] + 1), np.float32)
            gmm_kernels.expand_frames(block, expanded)
            scratch = np.empty(len(block), np.float32)
            for column in range(0, len(pdf_ids), step):
                block_offsets = offsets[column : column + step + 1]
                log_densities = matrix[block_offsets[0] : block_offsets[-1]] @ expanded.T
                gmm_kernels.sum_component_densities(log_densities, block_offsets, scratch, scores, column)
        return result

    def accumulate_statistics(self, frames: Floats, pdf_ids: Ints) -> GmmStatistics:
        """Accumulate the EM statistics of `frames` (N, D) aligned to `pdf_ids` (N,). Pdf id -1 is skipped."""
        return self.accumulate_blocks([(frames, pdf_ids)])

    def accumulate_blocks(self, blocks: Iterable[tuple[Floats, Ints]]) -> GmmStatistics:
        """Sum `accumulate_statistics` over `blocks` of frames and pdf ids, with one block in memory at a time."""
        pdf_count, component_count, dimension = self.means.shape
        (matrix, offsets), is_active = self._pack_coefficients(np.arange(pdf_count)), self.weights > 0
        packed, total = np.zeros(matrix.shape), np.zeros(1)
        scratch = np.empty((2, max(matrix.shape[1], component_count)), np.float32)
        for frames, pdf_ids in blocks:
            assert frames.shape == (len(pdf_ids), dimension) and pdf_ids.max(initial=0) < pdf_count, "no bounds checks"
            block = np.ascontiguousarray(frames, np.float32), np.ascontiguousarray(pdf_ids, np.int64)
            gmm_kernels.accumulate_moments(*block, matrix, offsets, scratch, packed, total)
        moments = np.zeros((pdf_count, component_count, 2 * dimension + 1))
        moments[is_active] = packed
        return GmmStatistics(moments[..., -1], moments[..., :dimension], moments[..., dimension:-1], float(total[0]))

    def compute_expected_parameters(self, frames: Floats, pdf_ids: Ints) -> tuple[Floats, Floats]:
        """Average mean / variance and 1 / variance, each (N, D), over the components of each frame's pdf.

        The weights are the components' posteriors for `frames` (N, D), which are aligned to `pdf_ids` (N,).
        """
        pdf_count, component_count, dimension = self.means.shape
        assert frames.shape == (len(pdf_ids), dimension) and ((pdf_ids >= 0) & (pdf_ids < pdf_count)).all()
        matrix, offsets = self._pack_coefficients(np.arange(pdf_count))
        scratch = np.empty((2, max(matrix.shape[1], component_count)), np.float32)
        averages = np.zeros((len(frames), matrix.shape[1]), np.float32)
        block = np.ascontiguousarray(frames, np.float32), np.ascontiguousarray(pdf_ids, np.int64)
        gmm_kernels.average_coefficients(*block, matrix, offsets, scratch, averages)
        return averages[:, :dimension], -2 * averages[:, dimension:-1]

    def reestimate_parameters(self, statistics: GmmStatistics, floor: Floats, prior_frames: float) -> DiagGmmSet:
        """Run the M step of EM on `statistics`. Pdfs with zero occupancy are unchanged.

        Each variance is smoothed towards the variance pooled over pdfs, with a weight of `prior_frames` frames,
        and floored at `floor` (D,).
        """
        occupancy = statistics.occupancy
        is_largest = occupancy == occupancy.max(axis=1, keepdims=True)
        is_kept = (occupancy >= MIN_OCCUPANCY) | (is_largest & (occupancy > 0))
        divisors = np.where(is_kept, occupancy, 1)[..., None]
        means = statistics.sums / divisors
        scatter = (statistics.squared_sums - divisors * means**2) * is_kept[..., None]
        has_data = is_kept.any(axis=1)
        pdf_occupancy = (occupancy * is_kept).sum(axis=1, keepdims=True)
        pooled = (scatter.sum(axis=1)[has_data] / pdf_occupancy[has_data]).mean(axis=0) if has_data.any() else floor
        variances = np.maximum((scatter + prior_frames * pooled) / (divisors + prior_frames), floor)
        return DiagGmmSet(
            np.where(has_data[:, None], occupancy * is_kept / np.maximum(pdf_occupancy, 1e-30), self.weights),
            np.where(is_kept[..., None], means, self.means),
            np.where(is_kept[..., None], variances, self.variances),
        )

    def split_components(self, target_counts: Ints) -> DiagGmmSet:
        """Split each pdf's highest-weight component until the pdfs have `target_counts` (S,) components."""
        padding = ((0, 0), (0, max(0, int(target_counts.max()) - self.weights.shape[1])))
        weights = np.pad(self.weights, padding)
        means, variances = (np.pad(array, (*padding, (0, 0)), mode="edge") for array in (self.means, self.variances))
        while len(pdf_ids := np.flatnonzero((weights > 0).sum(axis=1) < target_counts)):
            old, new = (pdf_ids, weights[pdf_ids].argmax(axis=1)), (pdf_ids, weights[pdf_ids].argmin(axis=1))
            perturbation = SPLIT_PERTURB_FACTOR * np.sqrt(variances[old])
            weights[old] = weights[new] = weights[old] / 2
            means[old], means[new] = means[old] + perturbation, means[old] - perturbation
            variances[new] = variances[old]
        return DiagGmmSet(weights, means, variances)
