import numpy as np
import pytest

from speechread.interpolation import compute_with_stride


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
@pytest.mark.parametrize("row_count", [1, 2, 3, 4, 9, 10, 11])
def test_strided_rows_match_numpy_interpolation(row_count, stride):
    matrix, requested = np.random.default_rng(0).normal(size=(row_count, 2)).astype(np.float32), []
    actual = compute_with_stride(lambda rows: requested.extend(rows) or matrix[rows], row_count, stride)
    assert requested == sorted({*range(0, row_count, stride), row_count - 1})
    expected = [np.interp(np.arange(row_count), requested, column) for column in matrix[requested].T]
    assert pytest.approx(np.array(expected), abs=1e-6) == actual.T
