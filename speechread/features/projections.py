"""PCA and LDA estimation from labeled frames, with one block of frames in memory at a time."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from speechread.arrays import Arrays, Floats, Ints, concatenate_blocks
from speechread.runtime.kernels import Kernel

BLOCK_FRAMES = 2048  # per matrix product; adding its (D, D) result costs as much as a few hundred frames


@dataclass(frozen=True)
class ScatterStats:
    frame_count: float
    mean: Floats  # (D,)
    total_covariance: Floats  # (D, D) covariance of all frames
    between_covariance: Floats  # (D, D) covariance of the class means


def accumulate_scatter(examples: Iterable[tuple[Floats, Ints]]) -> ScatterStats:
    """Accumulate scatter statistics over `examples`, which are pairs of frames (T, D) and class labels (T,)."""
    origin = None
    for frames, labels in concatenate_blocks(examples, BLOCK_FRAMES):
        if not len(frames):
            continue
        if origin is None:
            origin = frames.mean(axis=0)  # centering preserves the precision of float32 products
            products, sums, counts = np.zeros((len(origin),) * 2), np.zeros((0, len(origin))), np.zeros(0)
        centered = frames - origin
        products += centered.T @ centered
        if (new_class_count := int(labels.max()) + 1 - len(counts)) > 0:
            sums, counts = np.pad(sums, ((0, new_class_count), (0, 0))), np.pad(counts, (0, new_class_count))
        counts += np.bincount(labels, minlength=len(counts))  # raises for a negative label
        _add_class_sums(centered, labels, sums)
    assert origin is not None, "examples contain no frames"
    frame_count = float(counts.sum())
    mean = sums.sum(axis=0) / frame_count
    weighted_means = sums / np.sqrt(np.maximum(counts, 1))[:, None]
    mean_outer = np.outer(mean, mean)
    between_covariance = weighted_means.T @ weighted_means / frame_count - mean_outer
    return ScatterStats(frame_count, origin + mean, products / frame_count - mean_outer, between_covariance)


@Kernel
def _add_class_sums(frames: Floats, labels: Ints, sums: Floats) -> None:
    for t in range(len(frames)):
        frame, total = frames[t], sums[labels[t]]
        for d in range(len(frame)):
            total[d] += frame[d]


def estimate_pca(scatter: ScatterStats, dimensions: int) -> Arrays:
    """Estimate PCA from `scatter`, as `matrix` (D, dimensions) and `offset` (dimensions,)."""
    return _build_projection(scatter.mean, _compute_top_eigenvectors(scatter.total_covariance, dimensions))


def estimate_lda(scatter: ScatterStats, dimensions: int, ridge: float) -> Arrays:
    """Estimate LDA from `scatter`, as `matrix` (D, dimensions) and `offset`, with unit within-class variance.

    Each variance is increased by the fraction (`ridge` * D / frame_count)^2.
    """
    variances = np.diag(scatter.total_covariance)
    ridge_weight = (ridge * np.count_nonzero(variances > 1e-9 * variances.mean()) / scatter.frame_count) ** 2
    # The second term keeps a constant dimension from making the matrix singular.
    regularizer = np.diag(ridge_weight * variances + 1e-7 * variances.mean() + 1e-12)
    within_covariance = scatter.total_covariance - scatter.between_covariance + regularizer
    whitening = np.linalg.inv(np.linalg.cholesky(within_covariance)).T
    axes = _compute_top_eigenvectors(whitening.T @ scatter.between_covariance @ whitening, dimensions)
    return _build_projection(scatter.mean, whitening @ axes)


def _compute_top_eigenvectors(symmetric: Floats, count: int) -> Floats:
    vectors: Floats = np.linalg.eigh(symmetric)[1][:, ::-1][:, :count]
    return vectors


def _build_projection(mean: Floats, axes: Floats) -> Arrays:
    # An eigenvector's sign is arbitrary; fixing it makes models from different machines comparable.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return {"matrix": axes.astype(np.float32), "offset": (-mean @ axes).astype(np.float32)}
