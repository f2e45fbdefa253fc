"""Speaker adaptation of the covariance that all Gaussians share, as a linear transform of the features."""

from collections.abc import Iterable

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.hmm.model import Hmm

PRIOR_FRAMES = 3500  # the weight of the model's covariance; about 20 sentences
MAX_SPEAKER_WEIGHT = 0.6  # the limit keeps the transform well conditioned


def estimate_residual_whitening(hmm: Hmm, blocks: Iterable[tuple[Floats, Ints]]) -> Floats:
    """Estimate the matrix (D, D) that decorrelates a speaker's deviations from the means of `hmm`.

    `blocks` has frames (N, D) and their pdf ids (N,); silence and negative ids are skipped. Multiply both the frames
    and the means by the matrix, from the right, and keep the variances.
    """
    weights = hmm.gmms.weights[..., None]
    means = (weights * hmm.gmms.means).sum(axis=1)
    deviations = np.sqrt((weights * hmm.gmms.variances).sum(axis=1).mean(axis=0))
    identity = np.eye(len(deviations))
    scatter, frame_count = 1e-8 * identity, 0
    for frames, pdf_ids in blocks:
        is_speech = (pdf_ids >= 0) & ~hmm.topology.is_silence_pdf[pdf_ids]
        residuals = (frames[is_speech] - means[pdf_ids[is_speech]]) / deviations
        scatter += residuals.T @ residuals
        frame_count += len(residuals)
    # The trace is normalized, so that the scale of the scores, on which stream weights were tuned, changes little.
    weight = min(MAX_SPEAKER_WEIGHT, frame_count / (frame_count + PRIOR_FRAMES))
    values, vectors = np.linalg.eigh((1 - weight) * identity + weight * scatter / scatter.diagonal().mean())
    matrix: Floats = (vectors / np.sqrt(values)) @ vectors.T * deviations / deviations[:, None]
    return matrix.astype(np.float32)
