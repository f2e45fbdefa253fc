"""Tuning the LM weight together with the insertion penalty, by minimum error rate training (Och, 2003).

A hypothesis' score is linear in both, so the hypotheses of a few searches estimate the errors of every pair of
candidates. The best pair is searched next, until it is one that has been searched.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from speechread.arrays import Floats, create_rng
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.decoding_graph import DecodingGraph
from speechread.hmm.search import find_best_path
from speechread.scoring.errors import count_errors
from speechread.systems.decoder import Decoder
from speechread.systems.system import UndecodableError

MAX_SCORE_BYTES = 200_000_000  # of the development utterances' log likelihoods, which every search reads again
MAX_SEARCH_COUNT = 16
MAX_ACTIVE_TOKENS = 2000  # fewer than in decoding, since the searches only propose hypotheses
# The first searches, as quantiles of the candidate LM weights and penalties
INITIAL_QUANTILES = ((0.25, 0.25), (0.5, 0.1), (0.5, 0.5), (0.8, 0.25))


class _HypothesisPool:
    """The distinct word sequences that the searches of one utterance have found."""

    def __init__(self, reference: Sequence[str], log_likelihoods: Floats) -> None:
        self._reference, self.log_likelihoods = reference, log_likelihoods
        self._rows: dict[tuple[str, ...], tuple[float, float, int, int]] = {}  # see `add_hypothesis`

    def add_hypothesis(self, graph: DecodingGraph, self_loop_probs: Floats, lm_weight: float, penalty: float) -> None:
        if path := find_best_path(graph, self.log_likelihoods, self_loop_probs, penalty, lm_weight):
            words = tuple(span.label for span in path.spans)
            acoustic_score = path.compute_acoustic_score(self.log_likelihoods, self_loop_probs)
            lm_score = (path.score - acoustic_score + penalty * len(words)) / lm_weight
            self._rows[words] = acoustic_score, lm_score, len(words), count_errors(self._reference, words).errors

    def estimate_errors(self, lm_weights: Floats, penalties: Floats) -> Floats:
        """Count the best hypothesis' errors (W, P) for each of `lm_weights` (W,) and `penalties` (P,)."""
        acoustic_scores, lm_scores, word_counts, errors = np.array(list(self._rows.values()) or [(0,) * 4]).T
        scores = acoustic_scores + lm_weights[:, None, None] * lm_scores - penalties[:, None] * word_counts
        return np.asarray(errors[scores.argmax(axis=2)])


def tune_lm_weight(
    decoder: Decoder,
    samples: Sequence[UtteranceFeatures],
    score_sample: Callable[[UtteranceFeatures], Stream],
    lm_weights: Sequence[float],
    penalties: Sequence[float],
) -> tuple[float, float]:
    """Select the pair of `lm_weights` and `penalties` (nats) near which `decoder` makes the fewest word errors.

    `score_sample` computes the log likelihoods of one of the development `samples`.
    """
    pools, byte_count = [], 0
    for index in create_rng("lm tuning").permutation(len(samples)).tolist():
        sample = samples[index]
        with suppress(UndecodableError):
            pools.append(_HypothesisPool(sample.utterance.words, score_sample(sample).values))
            if (byte_count := byte_count + pools[-1].log_likelihoods.nbytes) > MAX_SCORE_BYTES:
                break
    graph = decoder.graph
    if isinstance(graph, ComposedGraph):
        graph = graph.with_max_active(MAX_ACTIVE_TOKENS)
    grid = np.unique(lm_weights), np.unique(penalties)
    shape = len(grid[0]), len(grid[1])
    pending = {(int(row * shape[0]), int(column * shape[1])) for row, column in INITIAL_QUANTILES}
    searched: set[tuple[int, int]] = set()
    while pending and len(searched) < MAX_SEARCH_COUNT:
        for row, column in sorted(pending):
            for pool in pools:
                pool.add_hypothesis(graph, decoder.self_loop_probs, grid[0][row], grid[1][column])
        searched |= pending
        errors = _smooth_errors(sum((pool.estimate_errors(*grid) for pool in pools), np.zeros(shape)))
        pending = {_find_central_minimum(errors)} - searched
    row, column = _find_central_minimum(errors)
    return float(grid[0][row]), float(grid[1][column])


def _smooth_errors(errors: Floats) -> Floats:
    """Average `errors` (W, P) with their neighbors, since a small development set has spurious minima."""
    padded = np.pad(errors, 1, mode="edge")
    rows = padded[:-2] + 2 * padded[1:-1] + padded[2:]
    return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16


def _find_central_minimum(errors: Floats) -> tuple[int, int]:
    """Find the minimum of `errors` (W, P) that is nearest to the centroid of all minima."""
    minima = np.argwhere(errors == errors.min())
    row, column = minima[np.square(minima - minima.mean(axis=0)).sum(axis=1).argmin()].tolist()
    return row, column
