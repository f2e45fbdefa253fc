"""Statistics of how well a Viterbi path fits the scores that it was found in. They are the input of confidences."""

import math
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.hmm.search import ViterbiPath
from speechread.runtime.kernels import Kernel

MIN_SPREAD, MAX_SPREAD = 1e-3, 1e3  # in nats; a log likelihood may be minus infinity


class FrameScores(NamedTuple):
    """Log likelihoods of T frames and U pdfs, with the summaries that depend on no path."""

    values: Floats  # (T, U) float32, in nats
    valid: Mask  # (T,)
    best: Floats  # (T,) each frame's maximum
    spreads: Floats  # (T,) each frame's maximum less its mean

    @classmethod
    def from_log_likelihoods(cls, values: Floats, valid: Mask) -> FrameScores:
        values = np.ascontiguousarray(values, np.float32)
        best, means = values.max(axis=1), values @ np.full(values.shape[1], 1 / values.shape[1], np.float32)
        return cls(values, np.ascontiguousarray(valid), best, np.clip(best - means, MIN_SPREAD, MAX_SPREAD))

    @property
    def scale(self) -> float:
        """The mean spread of the valid frames, in nats. Acoustic models differ in it by a factor of 20."""
        return float(self.spreads[self.valid].mean()) if self.valid.any() else 1.0


class UtteranceStatistics(NamedTuple):
    """Means over the valid frames of a path's words, unless stated otherwise. All are compressed logarithmically."""

    deficit: float  # of the path's pdf, below the frame's best
    rank: float  # the number of pdfs that score better than the path's
    silence_ratio: float  # the log likelihood ratio of the path's pdf to the best silence pdf
    spread: float
    duration_error: float  # over the words: the absolute log ratio of the duration to the model's mean
    overall_rank: float  # `rank`, over silence too
    speech_ratio: float  # the log likelihood ratio of the frame's best pdf to the best silence pdf


class PathStatistics(NamedTuple):
    """The statistics of a path of W words."""

    margins: Floats  # (W,) `Lattice.compute_margins`, in units of `FrameScores.scale`
    ranks: Floats  # (W,) `UtteranceStatistics.rank` of each word
    expected_durations: Floats  # (W,) the mean duration of each word's HMM states, in frames
    frame_count: int  # of the valid frames, with silence
    utterance: UtteranceStatistics


def compute_path_statistics(
    path: ViterbiPath, scores: FrameScores, self_loop_probs: Floats, is_silence_column: Mask
) -> PathStatistics:
    """Compute the statistics of `path`, which has a lattice and a word, from the `scores` that were searched.

    `self_loop_probs` is (S,) by HMM state, and `is_silence_column` is (U,).
    """
    assert path.lattice is not None
    spans, totals = path.spans, np.zeros((7, len(path.nodes) + 1))
    durations = 1 / (1 - self_loop_probs[path.states].astype(float))
    _accumulate_frames(*scores, is_silence_column.nonzero()[0], path.columns, path.nodes, durations, totals)
    starts, ends = np.array([span[1:] for span in spans]).T
    sums = totals[:, ends] - totals[:, starts]

    deficit, rank, silence_ratio, speech_ratio, spread = (sums[:5].sum(axis=1) / max(sums[5].sum(), 1)).tolist()
    expected_durations = np.maximum(sums[6], 1)
    duration_error = float(np.abs(np.log((ends - starts) / expected_durations)).mean())
    overall_rank = float(totals[1, -1] / max(totals[5, -1], 1))
    return PathStatistics(
        path.lattice.compute_margins(spans) / scores.scale,
        sums[1] / np.maximum(sums[5], 1),
        expected_durations,
        int(totals[5, -1]),
        UtteranceStatistics(deficit, rank, silence_ratio, spread, duration_error, overall_rank, speech_ratio),
    )


@Kernel
def _accumulate_frames(
    log_likelihoods: Floats,
    valid: Mask,
    best: Floats,
    spreads: Floats,
    silence_columns: Ints,
    columns: Ints,  # (T,) of the path, as are the next two
    nodes: Ints,
    state_durations: Floats,
    # Output (7, T + 1), running sums from 0: deficit, rank, silence ratio, speech ratio, spread, the count of valid
    # frames, and the mean duration of each visited state.
    totals: Floats,
) -> None:
    for t in range(len(columns)):
        for field in range(len(totals)):
            totals[field, t + 1] = totals[field, t]
        if t == 0 or nodes[t] != nodes[t - 1]:
            totals[6, t + 1] += state_durations[t]
        if valid[t]:
            row, rank, silence = log_likelihoods[t], np.float32(0), best[t] - MAX_SPREAD
            path_score = row[columns[t]]
            for column in range(len(row)):
                rank += np.float32(row[column] > path_score)
            for index in range(len(silence_columns)):
                silence = max(silence, row[silence_columns[index]])
            totals[0, t + 1] += math.log1p(best[t] - path_score)
            totals[1, t + 1] += math.log1p(rank)
            totals[2, t + 1] += math.asinh(path_score - silence)
            totals[3, t + 1] += math.asinh(best[t] - silence)
            totals[4, t + 1] += math.log(spreads[t])
            totals[5, t + 1] += 1
