"""Maximum likelihood estimation of a feature transform for diagonal Gaussians, row by row (Gales, 1998 and 1999).

MLLT and fMLLR maximize the same function of the transform W = [A b], whose rows are w_i:

    frame_count * log|det A| + sum_i (w_i . linear_i - w_i . quadratic_i w_i / 2)
"""

import numpy as np

from speechread.arrays import Floats
from speechread.runtime.kernels import Kernel


def optimize_rows(frame_count: float, linear: Floats, quadratic: Floats, sweep_count: int) -> Floats:
    """Maximize the module's function, from the identity, by `sweep_count` exact updates of each row.

    Args:
        linear: (D, E), where E is D + 1 with an offset, and D without.
        quadratic: (D, E, E), each positive definite.

    Returns:
        (D, E) the transform.
    """
    dimension, width = linear.shape
    transform, inverses = np.eye(dimension, width), np.linalg.inv(quadratic)
    solutions = (inverses @ linear[..., None])[..., 0]
    _update_rows(frame_count, inverses, solutions, sweep_count, np.eye(dimension), np.empty(width), transform)
    return transform


@Kernel
def _update_rows(
    frame_count: float,
    inverses: Floats,  # of the quadratic terms
    solutions: Floats,  # each row's maximum without the determinant
    sweep_count: int,
    cofactors: Floats,  # the transposed inverse of A, which is kept current
    direction: Floats,
    transform: Floats,
) -> None:
    dimension, width = transform.shape
    for _ in range(sweep_count):
        for row in range(dimension):
            cofactor, curvature, slope = cofactors[row], 0.0, 0.0
            for i in range(width):
                total = 0.0
                for j in range(dimension):
                    total += inverses[row, i, j] * cofactor[j]
                direction[i] = total
            for i in range(dimension):
                curvature += direction[i] * cofactor[i]
                slope += solutions[row, i] * cofactor[i]
            # The better root of curvature * step^2 + slope * step = frame_count has the sign of the slope.
            root = np.sqrt(slope * slope + 4 * curvature * frame_count)
            step = 2 * frame_count / (slope + root if slope >= 0 else slope - root)
            for i in range(width):
                transform[row, i] = solutions[row, i] + step * direction[i]
            for i in range(dimension):  # the Sherman-Morrison update
                cofactor[i] /= slope + step * curvature
            for other_row in range(dimension):
                if other_row != row:
                    other, product = cofactors[other_row], 0.0
                    for i in range(dimension):
                        product += transform[row, i] * other[i]
                    for i in range(dimension):
                        other[i] -= product * cofactor[i]
