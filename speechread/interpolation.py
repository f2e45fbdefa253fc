"""Linear interpolation between the rows of a matrix."""

from collections.abc import Callable

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.runtime.kernels import Kernel


def interpolate_rows(source: Floats, left_rows: Ints, right_rows: Ints, fractions: Floats) -> Floats:
    """Compute float32 rows (T, D), each `fractions` (T,) of the way from its left to its right row of `source`."""
    values = np.empty((len(fractions), source.shape[1]), np.float32)
    _interpolate_rows(np.ascontiguousarray(source), left_rows, right_rows, fractions.astype(np.float32), values)
    return values


def compute_with_stride(compute_rows: Callable[[Ints], Floats], row_count: int, stride: int) -> Floats:
    """Approximate `compute_rows(range(row_count))` from one of every `stride` rows, and the last."""
    rows = np.arange(row_count)
    if stride == 1 or row_count < 3:
        return compute_rows(rows)
    computed_rows = np.append(rows[:-1:stride], row_count - 1)
    left = np.minimum(rows // stride, len(computed_rows) - 2)
    fractions = (rows - computed_rows[left]) / np.diff(computed_rows)[left]
    return interpolate_rows(compute_rows(computed_rows), left, left + 1, fractions)


@Kernel
def _interpolate_rows(source: Floats, left_rows: Ints, right_rows: Ints, fractions: Floats, values: Floats) -> None:
    for t in range(len(values)):
        left, right, fraction, row = source[left_rows[t]], source[right_rows[t]], fractions[t], values[t]
        for d in range(len(row)):
            row[d] = left[d] + fraction * (right[d] - left[d])
