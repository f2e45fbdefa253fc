"""Speaker adaptation of Gaussian means by Bayesian regression, which extends to the words that the speaker never said.

A pdf's shift is a Gaussian process over the pdfs' means. Its linear kernel is MLLR with a prior on the identity (MAPLR;
Chesta, Siohan and Lee, 1999). No pdf has a term of its own, as in MAP: a word that has moved towards one example of
the speaker's wins over its competitors that have none.
"""

from dataclasses import replace

import numpy as np

from speechread.hmm.gaussians import DiagGmmSet, GmmStatistics

# Prior variances of a shift, relative to that of a frame. They were chosen on Lombard GRID's development speakers.
OFFSET_VARIANCE = 0.03
LINEAR_VARIANCE = 0.25
FRAMES_PER_OBSERVATION = 3  # adjacent frames are correlated


def regress_means(gmms: DiagGmmSet, statistics: GmmStatistics) -> DiagGmmSet:
    """Shift every mean of `gmms` by its posterior expectation, given one speaker's `statistics`."""
    weights = gmms.weights[..., None]
    means, variance = (weights * gmms.means).sum(axis=1), (weights * gmms.variances).sum(axis=1).mean(axis=0)
    whitened_means = (means - means.mean(axis=0)) / np.sqrt(variance)
    scale = np.sqrt(LINEAR_VARIANCE / (np.square(whitened_means).sum(axis=1).mean() + 1e-12))
    basis = np.column_stack([scale * whitened_means, np.full(len(means), np.sqrt(OFFSET_VARIANCE))])  # (S, D + 1)
    residuals = (statistics.sums - statistics.occupancy[..., None] * gmms.means).sum(axis=1)
    gram_matrix = (basis.T * statistics.occupancy.sum(axis=1)) @ basis + FRAMES_PER_OBSERVATION * np.eye(basis.shape[1])
    shifts = basis @ np.linalg.solve(gram_matrix, basis.T @ residuals)
    return replace(gmms, means=(gmms.means + shifts[:, None]).astype(gmms.means.dtype))
