"""Frame times for feature matrices that user code computes.

A clock is a stream with the media's frame times and validity. Its one value is the exported file's frame rate in Hz.
"""

import numpy as np

from speechread.arrays import Floats
from speechread.corpus.utterance import Utterance
from speechread.features.stream import Stream, find_nearest_indices
from speechread.media.audio import SAMPLE_RATE, Waveform

FRAME_SHIFT_SAMPLES = SAMPLE_RATE // 100


def build_audio_clock(waveform: Waveform) -> Stream:
    """Build the clock of `waveform`, with a frame shift of 10 ms. Frames of digital silence are invalid."""
    frame_count = len(waveform.samples) // FRAME_SHIFT_SAMPLES
    frames = waveform.samples[: frame_count * FRAME_SHIFT_SAMPLES].reshape(frame_count, FRAME_SHIFT_SAMPLES)
    valid = np.ptp(frames, axis=1) > 0
    times = waveform.start + (np.arange(frame_count) + 0.5) * FRAME_SHIFT_SAMPLES / SAMPLE_RATE
    return Stream(np.full((frame_count, 1), SAMPLE_RATE / FRAME_SHIFT_SAMPLES, np.float32), times, valid)


def build_utterance_clock(utterance: Utterance) -> Stream:
    """Build a clock of valid frames that span `utterance`, with a frame shift of 10 ms."""
    rate = SAMPLE_RATE / FRAME_SHIFT_SAMPLES
    times = utterance.start + (np.arange(round((utterance.end - utterance.start) * rate)) + 0.5) / rate
    return Stream(np.full((len(times), 1), rate, np.float32), times, np.ones(len(times), bool))


def get_frame_rate(clock: Stream) -> float:
    """Return the exported file's frame rate in Hz, which differs from the clock's under speed perturbation."""
    return float(clock.values[0, 0]) if len(clock) else 1.0


def assign_frame_times(clock: Stream, values: Floats) -> Stream:
    """Space the rows of `values` (T, D) evenly over the frames of `clock`. Rows that contain NaN are invalid."""
    if not len(clock) or not len(values):
        return Stream.create_empty()
    frame_positions = (np.arange(len(values)) + 0.5) * len(clock) / len(values) - 0.5
    edges = [clock.times[0] - clock.frame_shift / 2, *clock.times, clock.times[-1] + clock.frame_shift / 2]
    times = np.interp(frame_positions, [-0.5, *range(len(clock)), len(clock) - 0.5], edges)
    valid = clock.valid[find_nearest_indices(clock.times, times)] & np.isfinite(values).all(axis=1)
    return Stream(np.where(valid[:, None], values, np.float32(0)), times, valid)
