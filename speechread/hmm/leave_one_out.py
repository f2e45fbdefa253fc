"""One Gaussian per pdf, with a tied variance, that scores a training utterance without that utterance's statistics."""

from collections.abc import Iterable

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.topology import Topology


class LeaveOneOutGaussians:
    def __init__(
        self, topology: Topology, blocks: Iterable[tuple[Floats, Ints]], dimension: int, prior_frames: float
    ) -> None:
        """Accumulate `blocks` of frames (N, `dimension`) and pdf ids (N,), of which -1 is skipped.

        `prior_frames` is the weight of the global speech mean in each pdf's mean.
        """
        flat_start = DiagGmmSet.create_flat_start(topology.pdf_count, np.zeros(dimension), np.ones(dimension))
        statistics = flat_start.accumulate_blocks(blocks)
        self._counts, self._sums = counts, sums = statistics.occupancy[:, 0], statistics.sums[:, 0]
        scatter = statistics.squared_sums.sum(axis=(0, 1)) - (sums**2 / np.maximum(counts, 1)[:, None]).sum(axis=0)
        variance = np.maximum(scatter, 0) / max(counts.sum(), 1)
        self._scale = (variance + 1e-6 * variance.mean() + 1e-12) ** -0.5  # a feature may be constant
        is_speech_pdf = ~topology.is_silence_pdf
        self._speech_mean = sums[is_speech_pdf].sum(axis=0) / max(float(counts[is_speech_pdf].sum()), 1)
        self._prior_frames = prior_frames
        self._means = self._estimate_means(counts, sums).astype(np.float32)

    def score_pdfs(self, frames: Floats, valid: Mask, aligned_pdf_ids: Ints, pdf_ids: Ints) -> Floats:
        """Compute log likelihoods (T, U) of `pdf_ids` (U,), less a constant per frame; 0 where `valid` (T,) is false.

        The statistics of `frames` (T, D) under `aligned_pdf_ids` (T,) are left out.
        """
        posteriors = ((aligned_pdf_ids == pdf_ids[:, None]) & valid).astype(float)
        counts, sums = self._counts[pdf_ids] - posteriors.sum(axis=1), self._sums[pdf_ids] - posteriors @ frames
        return self._score_means(frames, valid, self._estimate_means(counts, sums))

    def score_all_pdfs(self, frames: Floats, valid: Mask, aligned_pdf_ids: Ints) -> Floats:
        """Apply `score_pdfs` to every pdf. `aligned_pdf_ids` is all -1 for an utterance that was not accumulated."""
        scores, pdf_ids = (
            self._score_means(frames, valid, self._means),
            np.unique(aligned_pdf_ids[aligned_pdf_ids >= 0]),
        )
        scores[:, pdf_ids] = self.score_pdfs(frames, valid, aligned_pdf_ids, pdf_ids)
        return scores

    def _estimate_means(self, counts: Floats, sums: Floats) -> Floats:
        means: Floats = (sums - counts[:, None] * self._speech_mean) / (counts[:, None] + self._prior_frames)
        means *= self._scale
        return means

    def _score_means(self, frames: Floats, valid: Mask, means: Floats) -> Floats:
        scores: Floats = ((frames - self._speech_mean) * self._scale).astype(means.dtype, copy=False) @ means.T
        scores -= np.square(means).sum(axis=1) / 2
        scores[~valid] = 0
        return scores.astype(np.float32, copy=False)
