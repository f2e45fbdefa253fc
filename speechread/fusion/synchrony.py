"""Whether two streams show the same speech, and at what lag, judged by their own HMM state scores.

A stream's fit to a state sequence is the mean, over the sequence's speech frames, of the state's log likelihood
relative to the frame's best. It is floored, and scaled to lie between -1 and 0.
"""

from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.features.stream import Stream
from speechread.runtime.kernels import Kernel

FLOOR_NATS = 10
NULL_LAG_SECONDS = 0.5  # the median fit over at least this range of lags is that of chance


class SpeechPath(NamedTuple):
    """The valid speech frames of a stream's best path."""

    times: Floats  # (N,) in seconds
    columns: Ints  # (N,) of the log likelihoods
    fit: float  # of the stream itself; -1 if N is 0

    @classmethod
    def from_columns(cls, scores: Stream, columns: Ints, is_speech_pdf: Mask) -> SpeechPath:
        """Select the speech in the path `columns` (T,) through `scores` (T, U); `is_speech_pdf` is (U,)."""
        rows = np.flatnonzero(is_speech_pdf[columns] & scores.valid)
        fit = float(_compute_shifted_fits(scores, rows, columns[rows], 1)[0, 0]) if len(rows) else -1
        return cls(scores.times[rows], columns[rows], fit)


class Synchrony(NamedTuple):
    lag: float  # in seconds, of the first stream behind the second
    lag_gain: float  # the fit at `lag` less that at 0
    agreement: float  # the fit at `lag` less that of chance


def measure_synchrony(first: Stream, second_path: SpeechPath, max_lag: float) -> Synchrony:
    """Find the lag, up to `max_lag` seconds, at which `first` (T, U) best fits `second_path`, which has a frame."""
    shift = first.frame_shift
    max_offset = round(max(max_lag, NULL_LAG_SECONDS) / shift)
    offsets = np.arange(-max_offset, max_offset + 1)
    rows = np.rint((second_path.times - first.times[0]) / shift).astype(int) - max_offset
    fits, circular_fits = _compute_shifted_fits(first, rows, second_path.columns, len(offsets))
    chance_fit = np.sort(circular_fits)[max_offset]  # circular shifts suit a clip of any length
    best = np.where(np.abs(offsets * shift) <= max_lag + shift / 2, fits, -np.inf).argmax()
    return Synchrony(float(offsets[best] * shift), fits[best] - fits[max_offset], fits[best] - chance_fit)


def _compute_shifted_fits(scores: Stream, rows: Ints, columns: Ints, shift_count: int) -> Floats:
    """Compute the mean fits (2, `shift_count`) of `scores` at `rows` and `columns`; see `_add_shifted_fits`."""
    sums, values = np.zeros((2, shift_count)), np.ascontiguousarray(scores.values)
    _add_shifted_fits(values, values.max(axis=1), np.ascontiguousarray(scores.valid), rows, columns, sums)
    return sums / len(rows)


@Kernel
def _add_shifted_fits(scores: Floats, maxima: Floats, valid: Mask, rows: Ints, columns: Ints, sums: Floats) -> None:
    """Add to `sums` (2, S) the fits of `scores` (T, U) at `rows` (N,) plus each shift below S, and `columns` (N,).

    A row outside the clip counts as -1 in `sums[0]`, and wraps around in `sums[1]`.
    """
    for n in range(len(rows)):
        row = rows[n] % len(scores)
        for shift in range(sums.shape[1]):
            fit = max((scores[row, columns[n]] - maxima[row]) / FLOOR_NATS, -1.0) if valid[row] else -1.0
            sums[0, shift] += fit if row == rows[n] + shift else -1.0
            sums[1, shift] += fit
            row = row + 1 if row + 1 < len(scores) else 0
