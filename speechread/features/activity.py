"""Activity detection from feature change at the syllable rate."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from speechread.arrays import Floats, find_true_runs
from speechread.features.stream import Stream

SHORT_TERM_LAG_FRAMES = 4
HALF_SYLLABLE_SECONDS = 0.1
MEDIAN_WINDOW_SECONDS = 0.4
BAND_COUNT, BAND_MEDIAN_FRAMES = 5, 11
SHORT_CLIP_SECONDS = 1.0  # a shorter clip may be one word without silence
MIN_TRIM_SECONDS = 4.0  # a stream whose valid frames last no longer cannot contain a long silence
MIN_SILENCE_SECONDS = 1.6  # between words; half of it before the first or after the last
SILENCE_PADDING_SECONDS = 0.5  # kept valid next to speech


def compute_feature_change(values: Floats, lag: int) -> Floats:
    """Compute the (T,) RMS difference between the means of `values` (T, D) over the next and previous `lag` frames."""
    sums = np.pad(values - values[0], ((lag + 1, lag - 1), (0, 0)), "edge").cumsum(axis=0, dtype=float)
    differences = sums[2 * lag :] - 2 * sums[lag:-lag] + sums[: -2 * lag]
    change: Floats = np.sqrt(np.einsum("td,td->t", differences, differences) / differences.shape[1]) / lag
    return change


def compute_standardized_change(values: Floats) -> Floats:
    """Compute the (T,) short-term change of `values` (T, D), with each dimension scaled to unit variance."""
    return compute_feature_change(values / (values.std(axis=0) + 1e-12), SHORT_TERM_LAG_FRAMES)


def compute_activity(stream: Stream) -> Floats:
    """Compute the (T,) RMS difference between the mean features of `stream` half a syllable before and after a frame.

    A running median removes single steps, such as a shot boundary or the edge of padded silence.
    """
    if len(stream) < 2 or not stream.valid.any():
        return np.zeros(len(stream))
    lag = max(1, round(HALF_SYLLABLE_SECONDS / stream.frame_shift))
    median_radius = max(1, round(MEDIAN_WINDOW_SECONDS / 2 / stream.frame_shift))
    rms = compute_feature_change(stream.resample(stream.times).values, lag)
    windows = sliding_window_view(np.pad(rms.astype(np.float32), median_radius), 2 * median_radius + 1)
    return np.sort(windows, axis=1)[:, median_radius].astype(float)  # several times as fast as np.median


def compute_band_excursion(log_mel: Stream) -> float:
    """Compute the most that a band's log energy rises above its median, in `log_mel` (T, a multiple of `BAND_COUNT`).

    A running median removes clicks. A fall counts only in a stream so short that it may have no silence, since
    otherwise a fade would.
    """
    if not len(values := log_mel.values[log_mel.valid]):
        return 0.0
    bands = values.reshape(len(values), BAND_COUNT, -1).mean(axis=2)
    smoothed = np.median(sliding_window_view(bands, min(BAND_MEDIAN_FRAMES, len(bands) // 3 | 1), axis=0), axis=2)
    deviations = smoothed - np.median(smoothed, axis=0)
    return float((np.abs(deviations) if len(values) * log_mel.frame_shift < SHORT_CLIP_SECONDS else deviations).max())


def mask_long_silences(stream: Stream) -> Stream:
    """Mark the interior of long silences in `stream` invalid: low-level noise, a motionless face or a frozen frame.

    They would bias the utterance's mean, and cause insertions by a model that was not trained on them.
    """
    if len(stream) < 2 or stream.times[-1] - stream.times[0] <= MIN_TRIM_SECONDS:
        return stream
    if stream.valid.sum() * stream.frame_shift <= MIN_TRIM_SECONDS:
        return stream
    activity = compute_activity(stream)
    floor, peak = np.percentile(activity[stream.valid], 10), activity.max()
    if peak <= 2 * floor:  # only noise or only speech
        return stream
    # The second bound preserves quiet speech in a stream with a large peak.
    is_inactive = activity < min(floor + (peak - floor) / 4, max(3 * floor, peak / 10))
    times, valid = stream.times, stream.valid.copy()
    for start, end in find_true_runs(is_inactive):
        is_leading, is_trailing = start == 0, end == len(times)
        if times[end - 1] - times[start] >= MIN_SILENCE_SECONDS / (1 + (is_leading or is_trailing)):
            mask_start = times[start] + SILENCE_PADDING_SECONDS * (not is_leading)
            mask_end = times[end - 1] - SILENCE_PADDING_SECONDS * (not is_trailing)
            valid[np.searchsorted(times, mask_start) : np.searchsorted(times, mask_end, "right")] = False
    return Stream(stream.values, times, valid) if valid.any() else stream
