"""Correction of a lag between two streams, and rejection of a stream that is unrelated to the other."""

from dataclasses import replace

import numpy as np

from speechread.features.stream import Stream
from speechread.fusion.synchrony import SpeechPath, measure_synchrony
from speechread.hmm.search import find_best_path
from speechread.systems.protocols import StateScorer

# Fits as in `fusion.synchrony`. The values were chosen on Lombard GRID's development speakers.
MIN_LAG_GAIN = 0.05  # a smaller gain arises by chance in synchronous streams
MIN_AGREEMENT = 0.17  # below it, the streams may be unrelated
SENTENCE_SECONDS = 1.5  # with less speech, chance fits vary more, and those two limits rise
CLEAR_FIRST_FIT = -0.12  # clean speech fits its own best path better than this
POOR_FIRST_FIT = -0.16  # speech at -6 dB fits about this well, and music worse
USELESS_SECOND_FIT = -0.5


class StreamSynchronizer:
    """Compares the log likelihoods of two scorers. With a `max_lag` of 0 seconds, it changes nothing."""

    def __init__(self, first_scorer: StateScorer, second_scorer: StateScorer, max_lag: float) -> None:
        self._first_scorer, self._second_scorer, self._max_lag = first_scorer, second_scorer, max_lag
        self._last_second: tuple[Stream, SpeechPath] | None = None  # a video is the same at every SNR

    def synchronize_scores(self, first: Stream | None, second: Stream | None) -> tuple[Stream | None, Stream | None]:
        """Return `first` and `second` (T, U), with `second` moved to the clock of `first`, or with one of them None."""
        if not self._max_lag or first is None or second is None or min(len(first), len(second)) < 2:
            return first, second
        if not self._last_second or self._last_second[0] is not second:
            self._last_second = second, _find_speech_path(self._second_scorer, second)
        if not len((second_path := self._last_second[1]).times):
            return first, second
        synchrony = measure_synchrony(first, second_path, self._max_lag)
        chance_factor = max(1, (SENTENCE_SECONDS / (len(second_path.times) * second.frame_shift)) ** 0.5)
        if synchrony.agreement >= MIN_AGREEMENT * chance_factor:
            is_lagged = synchrony.lag_gain >= MIN_LAG_GAIN * chance_factor
            return first, replace(second, times=second.times + synchrony.lag) if is_lagged else second
        # Either stream may be the useless one: a mouth can be covered, too.
        first_fit = _find_speech_path(self._first_scorer, first).fit
        if first_fit >= CLEAR_FIRST_FIT or second_path.fit < min(USELESS_SECOND_FIT, first_fit):
            return first, None
        return None if first_fit < min(POOR_FIRST_FIT, second_path.fit) else first, second


def _find_speech_path(scorer: StateScorer, scores: Stream) -> SpeechPath:
    weights = scorer.insertion_penalty, scorer.lm_weight
    if (path := find_best_path(scorer.graph, scores.values, scorer.self_loop_probs, *weights)) is None:
        return SpeechPath(np.zeros(0), np.zeros(0, int), -1)
    return SpeechPath.from_columns(scores, path.columns, ~scorer.topology.is_silence_pdf[scorer.graph.pdf_ids])
