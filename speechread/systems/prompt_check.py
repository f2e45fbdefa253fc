"""Checks that a clip contains a given text, and that its audio and lips are synchronous."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.features.stream import Stream
from speechread.fusion.synchrony import SpeechPath, measure_synchrony
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.search import find_best_path
from speechread.systems.protocols import StateScorer
from speechread.systems.system import UndecodableError

MAX_CALIBRATION_UTTERANCES = 200
MAX_LAG_SECONDS = 0.25
# These were chosen on Lombard GRID's development speakers. The fractions apply to medians on a model's own.
REJECTED_PERCENT = 1  # of correct development prompts, by each check
WRONG_WORD_FRACTION = 0.2  # of the deficit per wrong word: the lowest limit, since a small set may have no deficit
AGREEMENT_FRACTION = 0.25
SYNCHRONY_FRACTIONS = 0.25, 0.5


class PromptAlignment(NamedTuple):
    scores: Stream  # (T, U) log likelihoods
    path: SpeechPath  # of the forced alignment
    deficit: float  # the acoustic log likelihood of the grammar's best path less that of the prompt, in nats

    @property
    def agreement(self) -> float:
        """The fit of the prompt's states less that at other times, up to 1; about 0 for noise or a still image."""
        return measure_synchrony(self.scores, self.path, 0).agreement


@dataclass(frozen=True)
class PromptLimits:
    """The limits of one recognizer. The field names are stored."""

    max_deficit: float
    min_agreement: float

    def is_satisfied(self, alignment: PromptAlignment) -> bool:
        """Test whether `alignment` is as good as those of correct prompts."""
        return alignment.deficit <= self.max_deficit and alignment.agreement >= self.min_agreement


def align_prompt(scorer: StateScorer, streams: Streams, words: Sequence[str]) -> PromptAlignment:
    """Force-align `streams` with `words`, and compare that with free decoding; or raise UndecodableError."""
    scores, graph = scorer.compute_log_likelihoods(streams), build_alignment_graph(scorer.topology, words)
    if not np.isin(graph.pdf_ids, scorer.graph.pdf_ids).all():
        raise SpeechreadError(f"the model's grammar has no HMM states for '{' '.join(words)}'; choose another text")
    loop_probs, weights = scorer.self_loop_probs, (scorer.insertion_penalty, scorer.lm_weight)
    forced = find_best_path(graph.with_pdf_ids(scorer.graph.pdf_ids), scores.values, loop_probs)
    free = find_best_path(scorer.graph, scores.values, loop_probs, *weights)
    if not forced or not free:
        raise UndecodableError(f"frame_count={len(scores)} is too few for the text")
    path = SpeechPath.from_columns(scores, forced.columns, ~scorer.topology.is_silence_pdf[scorer.graph.pdf_ids])
    if not len(path.times):
        raise UndecodableError("the text has no valid frame")
    free_score, forced_score = (p.compute_acoustic_score(scores.values, loop_probs) for p in (free, forced))
    return PromptAlignment(scores, path, free_score - forced_score)


def measure_stream_agreement(first: PromptAlignment, second: PromptAlignment) -> float:
    """Measure how well the scores of `second` fit the state times of `first`, at the best lag; about 0 by chance."""
    return measure_synchrony(second.scores, first.path, MAX_LAG_SECONDS).agreement


def calibrate_prompt_limits(scorer: StateScorer, samples: Sequence[UtteranceFeatures]) -> PromptLimits:
    """Set the limits of `scorer` from the development `samples`, each with its own text and with another's."""
    deficits, agreements, word_deficits = [], [], []
    selected = _select_samples(scorer, samples)
    texts = sorted({sample.utterance.words for sample in selected})
    for sample in selected:
        streams, words = sample.streams, sample.utterance.words
        with suppress(SpeechreadError):
            alignment = align_prompt(scorer, streams, words)
            deficits.append(alignment.deficit)
            agreements.append(alignment.agreement)
            if (other := texts[texts.index(words) - len(texts) // 2]) != words:
                word_deficits.append(align_prompt(scorer, streams, other).deficit / len(other))
    max_deficit = max(
        _compute_percentile(deficits, 100 - REJECTED_PERCENT),
        WRONG_WORD_FRACTION * _compute_percentile(word_deficits, 50),
    )
    return PromptLimits(max_deficit, AGREEMENT_FRACTION * _compute_percentile(agreements, 50))


def calibrate_min_synchrony(first: StateScorer, second: StateScorer, samples: Sequence[UtteranceFeatures]) -> float:
    """Set the lower limit on `measure_stream_agreement` of `first` and `second`, from the development `samples`."""
    agreements = []
    for sample in _select_samples(first, samples):
        streams, words = sample.streams, sample.utterance.words
        with suppress(SpeechreadError):
            agreements.append(measure_stream_agreement(*(align_prompt(s, streams, words) for s in (first, second))))
    lowest, highest = (fraction * _compute_percentile(agreements, 50) for fraction in SYNCHRONY_FRACTIONS)
    return min(max(_compute_percentile(agreements, REJECTED_PERCENT), lowest), highest)


def _select_samples(scorer: StateScorer, samples: Iterable[UtteranceFeatures]) -> list[UtteranceFeatures]:
    vocabulary = scorer.topology.lexicon.keys()
    usable = [sample for sample in samples if sample.utterance.words and vocabulary >= set(sample.utterance.words)]
    return usable[:: len(usable) // MAX_CALIBRATION_UTTERANCES + 1]


def _compute_percentile(values: Sequence[float], percent: float) -> float:
    return float(np.percentile(values, percent)) if values else 0.0
