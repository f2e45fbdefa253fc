"""A sequence of feature vectors with timestamps, and its resampling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.interpolation import interpolate_rows

MAX_OFFSET_SECONDS = 0.1  # from a resampled frame to the nearest input frame; at least one frame shift


@dataclass(frozen=True)
class Stream:
    values: Floats  # (T, D) float32
    times: Floats  # (T,) seconds, increasing
    valid: Mask  # (T,) false where there is no face, or digital silence

    @classmethod
    def create_empty(cls) -> Stream:
        return cls(np.zeros((0, 0), np.float32), np.zeros(0), np.zeros(0, bool))

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def frame_shift(self) -> float:
        """The median interval between frames, in seconds; 0 with fewer than two frames."""
        intervals = np.sort(self.times[1:] - self.times[:-1])  # np.median takes ten times as long
        return float(intervals[(len(self) - 2) // 2] + intervals[(len(self) - 1) // 2]) / 2 if len(self) > 1 else 0.0

    def with_values(self, values: Floats) -> Stream:
        """Return a stream with the same times and validity, and `values` (T, D')."""
        return Stream(values.astype(np.float32, copy=False), self.times, self.valid)

    def round_values(self, step: float) -> Stream:
        """Round the values to multiples of `step`, a power of two. A shard stores up to 65535 steps in 1 or 2 bytes."""
        return self.with_values(np.rint(self.values / step) * step + 0.0)  # the sum turns -0 into 0

    def slice_time(self, start: float, end: float) -> Stream:
        """Return the frames from `start` up to but excluding `end`, in seconds."""
        frames = slice(*np.searchsorted(self.times, (start, end)))
        return Stream(self.values[frames], self.times[frames], self.valid[frames])

    def append_stream(self, following: Stream) -> Stream:
        """Return the concatenation with `following`. A stream with no valid frame may have any dimension."""
        dimension = (self if self.valid.any() else following).values.shape[1]
        values = [s.values if s.valid.any() else np.zeros((len(s), dimension), np.float32) for s in (self, following)]
        times, valid = np.append(self.times, following.times), np.append(self.valid, following.valid)
        return Stream(np.concatenate(values), times, valid)

    def resample(self, times: Floats) -> Stream:
        """Resample at `times` (T',) seconds, by linear interpolation between valid frames.

        An output frame is valid if the nearest input frame is valid and within MAX_OFFSET_SECONDS. Invalid frames are
        interpolated too, so that adjacent deltas and spliced frames have no outliers.
        """
        if len(times) == len(self) and self.valid.all() and np.abs(times - self.times).max(initial=0) <= 1e-7:
            return self
        valid_indices = np.flatnonzero(self.valid)
        if not len(valid_indices):
            return Stream(np.zeros((len(times), self.values.shape[1]), np.float32), times, np.zeros(len(times), bool))
        positions = np.interp(times, self.times[valid_indices], np.arange(len(valid_indices))).round(6)
        left = positions.astype(int)
        right, fractions = np.minimum(left + 1, len(valid_indices) - 1), (positions - left).astype(np.float32)
        if fractions.any():
            values = interpolate_rows(self.values, valid_indices[left], valid_indices[right], fractions)
        else:
            values = self.values[valid_indices[left]]
        nearest = find_nearest_indices(self.times, times)
        offsets = np.abs(self.times[nearest] - times)
        is_near = offsets <= MAX_OFFSET_SECONDS
        if not is_near.all():  # the median interval is slow to compute
            is_near |= offsets <= self.frame_shift
        return Stream(values, times, self.valid[nearest] & is_near)

    def resample_to_rate(self, hertz: float) -> Stream:
        """Resample at `hertz` frames per second, from the first frame's time to the last."""
        if not len(self):
            return self
        frame_count = int((self.times[-1] - self.times[0]) * hertz + 0.01) + 1
        return self.resample(self.times[0] + np.arange(frame_count) / hertz)


def find_nearest_indices(times: Floats, query_times: Floats) -> Ints:
    """Find the index of the nearest of the sorted `times` (T,) for each of `query_times` (Q,)."""
    return np.searchsorted((times[:-1] + times[1:]) / 2, query_times)
