"""Segmenting a long recording by decoding it with a grammar that can restart.

The model's silence states, audio or visual, detect non-speech better than a threshold does.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speechread.arrays import Floats
from speechread.corpus.grammar import Acceptor
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.hmm.decoding_graph import DecodingGraph, build_decoding_graph
from speechread.hmm.graph import repeat_grammar
from speechread.hmm.search import find_best_path
from speechread.lm.acceptor import BackoffAcceptor
from speechread.systems.protocols import StateScorer
from speechread.systems.system import Recognizer, UndecodableError

RESTART_COST = 60.0  # in nats; favors continuing a sentence over starting another
MIN_BOUNDARY_SILENCE = 1.0  # seconds of silence that end an utterance in a final grammar state
MARGIN_SILENCE_FACTOR = 3  # leading and trailing silences are longer than the model's mean silence
MAX_MARGIN_SECONDS = 1.0


@dataclass(frozen=True)
class SpeechSpan:
    """A word, or a sequence of words."""

    start: float
    end: float
    is_final: bool  # the grammar may end after it
    has_restart: bool  # the grammar restarts after it
    relative_durations: tuple[float, ...]  # of each word, as a fraction of its expected duration


class SentenceSegmenter:
    def __init__(self, recognizer: Recognizer) -> None:
        self._searches = [_RestartSearch(decoder) for decoder in iter_decoders(recognizer)]
        self.margin = MAX_MARGIN_SECONDS  # seconds of silence expected on each side of an utterance

    @property
    def is_restartable(self) -> bool:
        return any(search.is_restartable for search in self._searches)

    def decode_words(self, segments: Sequence[Streams], is_last_window: bool) -> list[SpeechSpan]:
        """Decode the concatenated `segments`, and update `margin`. Only if `is_last_window` must a sentence end."""
        for search in self._searches:
            with suppress(UndecodableError):
                words, self.margin = search.decode_words(segments, is_last_window)
                return words
        return []


def group_into_utterances(words: list[SpeechSpan]) -> list[SpeechSpan]:
    """Merge `words` into utterances, which end at a grammar restart, or at a long silence in a final state."""
    utterances = words[:1]
    for word in words[1:]:
        last = utterances[-1]
        if last.has_restart or (last.is_final and word.start - last.end >= MIN_BOUNDARY_SILENCE):
            utterances.append(word)
        else:
            durations = last.relative_durations + word.relative_durations
            utterances[-1] = replace(word, start=last.start, relative_durations=durations)
    return utterances


class _RestartSearch:
    def __init__(self, decoder: StateScorer) -> None:
        self._decoder = decoder
        # A word loop needs no restart, and neither does a language model, which accepts any words by backing off.
        self._grammar = decoder.acceptor if isinstance(decoder.acceptor, Acceptor) else None
        self.is_restartable = self._grammar is not None and set(self._grammar.finals) != {0}

    @cached_property
    def _restart_state(self) -> int:
        """A new acceptor state, equivalent to the start state."""
        return len(self._decoder.acceptor.backoff_acceptor.final_weights)

    @cached_property
    def _graphs(self) -> tuple[DecodingGraph, DecodingGraph]:
        """A graph in which every state is final, and a graph that ends at a sentence boundary."""
        if self._grammar is None:
            return self._decoder.graph, self._decoder.graph
        arcs, finals = self._grammar.backoff_acceptor.list_arcs(), self._grammar.finals
        if self.is_restartable:
            arcs = repeat_grammar(arcs, finals, self._restart_state, RESTART_COST / self._decoder.lm_weight)
        prefix_graph, sentence_graph = (
            build_decoding_graph(
                self._decoder.topology, BackoffAcceptor.from_arcs(arcs, final_weights), self._decoder.graph.pdf_ids
            )
            for final_weights in (dict.fromkeys(range(self._restart_state), 0.0), {0: 0.0} | finals)
        )
        return prefix_graph, sentence_graph

    def decode_words(self, segments: Sequence[Streams], is_last_window: bool) -> tuple[list[SpeechSpan], float]:
        decoder, graph = self._decoder, self._graphs[is_last_window]
        scores = Stream.create_empty()
        for streams in segments:  # normalized separately, since lighting, acoustics or speaker may change
            with suppress(UndecodableError):
                scores = scores.append_stream(decoder.compute_log_likelihoods(streams))
        # Invalid frames are dropped: most of an inserted sentence could align to them at no cost.
        times, frame_shift = scores.times[scores.valid], scores.frame_shift
        values, weights = scores.values[scores.valid], (decoder.insertion_penalty, decoder.lm_weight)
        path = find_best_path(graph, values, decoder.self_loop_probs, *weights) if len(times) else None
        if path is None:
            raise UndecodableError(f"no path through the decoding graph: frame_count={len(times)} is too few")
        topology, state_durations = decoder.topology, 1 / (1 - decoder.self_loop_probs)
        words = []
        for (word, first, end), target in zip(path.spans, path.span_targets, strict=True):
            duration_ratio = (end - first) / float(state_durations[list(topology.word_states[word][0])].sum())
            has_restart = target == self._restart_state
            is_final = has_restart or self._grammar is None or target in self._grammar.finals
            start, last = find_longest_run(times[first:end])
            words.append(SpeechSpan(start, last + frame_shift, is_final, has_restart, (duration_ratio,)))
        silence_states = list(topology.unit_states[topology.silence_units[0]])
        silence_seconds = frame_shift * float(state_durations[silence_states].sum())
        return words, min(MAX_MARGIN_SECONDS, MARGIN_SILENCE_FACTOR * silence_seconds)


def find_longest_run(times: Floats) -> tuple[float, float]:
    """Find the first and last of the most `times` (T,) that no gap of `MIN_BOUNDARY_SILENCE` seconds separates.

    A word may take a few frames of the next active segment. Its span must not then cover the inactivity between them.
    """
    run = max(np.split(times, 1 + np.flatnonzero(np.diff(times) >= MIN_BOUNDARY_SILENCE)), key=len)
    return float(run[0]), float(run[-1])


def iter_decoders(recognizer: Recognizer) -> Iterator[StateScorer]:
    """Yield `recognizer` if it is a `StateScorer`, and otherwise those of its subsystems that are."""
    if isinstance(recognizer, StateScorer):
        yield recognizer
    else:
        for subsystem in recognizer.serialize_model().subsystems.values():
            yield from iter_decoders(subsystem)
