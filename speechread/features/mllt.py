"""The maximum likelihood linear transform (MLLT) for diagonal Gaussians (Gales, 1999)."""

from collections.abc import Iterable

import numpy as np

from speechread.arrays import Floats, Ints, concatenate_blocks
from speechread.row_updates import optimize_rows

BLOCK_FRAMES = 100_000
MLLT_ITERATIONS, MLLT_SWEEPS = 10, 10  # re-estimations of the variances; updates of every row after each
MLLT_PRIOR_FRAMES = 20  # the weight of the pooled covariance in a class's covariance
RIDGE = 1e-6  # relative to the mean variance; a feature may be constant


def accumulate_class_covariances(examples: Iterable[tuple[Floats, Ints]]) -> tuple[Floats, Floats]:
    """Return the frame counts (C,) and covariances (C, D, D) of the classes that occur in `examples`.

    `examples` are pairs of frames (T, D) and class labels (T,).
    """
    products: dict[int, Floats] = {}  # by class, the sum of the outer products of [x, 1]
    for frames, labels in concatenate_blocks(examples, BLOCK_FRAMES):
        order = labels.argsort(kind="stable")
        classes, starts = np.unique(labels[order], return_index=True)
        for label, rows in zip(classes.tolist(), np.split(order, starts[1:]), strict=False):
            extended = np.column_stack([frames[rows], np.ones(len(rows))])
            products[label] = products.get(label, 0) + extended.T @ extended
    sums = np.array(list(products.values()))
    counts = sums[:, -1, -1].copy()
    sums /= counts[:, None, None]
    return counts, sums[:, :-1, :-1] - sums[:, :-1, -1:] * sums[:, -1:, :-1]


def estimate_mllt(counts: Floats, covariances: Floats, iteration_count: int = MLLT_ITERATIONS) -> Floats:
    """Estimate the matrix (D, D) after which diagonal Gaussians best fit the classes' `covariances` (C, D, D).

    Each of `iteration_count` iterations fixes the variances, and makes the update of Kaldi's est-mllt.
    `counts` (C,) are the classes' frame counts, and a frame x becomes `matrix @ x`.
    """
    dimension = covariances.shape[1]
    matrix, flattened = np.eye(dimension), covariances.reshape(len(counts), -1)
    for _ in range(iteration_count):
        variances = flattened @ (matrix[:, :, None] * matrix[:, None, :]).reshape(dimension, -1).T
        quadratic = matrix @ ((counts / variances.T) @ flattened).reshape((dimension,) * 3) @ matrix.T
        matrix = optimize_rows(float(counts.sum()), np.zeros_like(matrix), quadratic, MLLT_SWEEPS) @ matrix
    return matrix


def smooth_covariances(counts: Floats, covariances: Floats) -> Floats:
    """Smooth `covariances` (C, D, D) of `counts` (C,) frames towards the pooled one, so that none is singular."""
    pooled = np.average(covariances, axis=0, weights=counts)
    pooled += (RIDGE * pooled.diagonal().mean() + 1e-12) * np.eye(len(pooled))
    fractions = (counts / (counts + MLLT_PRIOR_FRAMES))[:, None, None]
    smoothed: Floats = fractions * covariances + (1 - fractions) * pooled
    return smoothed
