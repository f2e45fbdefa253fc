"""Word and phone times of one utterance, from a model's state scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from speechread.arrays import Floats, create_rng
from speechread.corpus.lexicon import read_lexicon
from speechread.corpus.utterance import TimedWord
from speechread.corpus.words import create_text_splitter
from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.hmm.graph import build_word_graph
from speechread.hmm.search import LabelSpan, ViterbiPath, find_best_path
from speechread.inference.alignment import phone_labels
from speechread.inference.segmentation.sentence_segmenter import iter_decoders
from speechread.systems.decoder import convert_spans_to_words
from speechread.systems.system import Recognizer, UndecodableError

# Chosen on the first 150 clips of GRID's s1, in the order of its experiment `seen`.
ACOUSTIC_SCALE = 0.3  # on the log likelihoods, relative to the transitions
SILENCE_BOOST = 1.0  # nats per frame, before that scale
MIN_PAUSE_SECONDS = 0.12  # a shorter silence between words is usually a stop's closure, and joins the next word
# An unknown word scores, in each frame, this quantile of the speech states' log likelihoods.
FILLER_QUANTILE = 0.99
# A text's deficit to the best state of each frame, relative to that of random words. Right texts have about 0.4.
MAX_DEFICIT_RATIO, DECOY_COUNT = 0.75, 3


@dataclass(frozen=True)
class TextAlignment:
    """The intervals of a text in a recording, in order, with times in seconds. Silence has no interval."""

    words: list[TimedWord]
    phones: list[TimedWord]  # empty if the model has no phones


class TextAligner:
    """Aligns texts with the outermost HMM of `recognizer`. The lexicon at `lexicon_path` adds pronunciations."""

    def __init__(self, recognizer: Recognizer, lexicon_path: Path | None = None) -> None:
        if (decoder := next(iter_decoders(recognizer), None)) is None:
            raise SpeechreadError(
                f"a system of kind {recognizer.system.kind} has no HMM to align with; use audio, lips or fused"
            )
        if lexicon_path and not lexicon_path.is_file():
            raise SpeechreadError(f"lexicon: there is no file {lexicon_path}")
        self.recognizer, self._decoder, topology = recognizer, decoder, decoder.topology
        lexicon = read_lexicon(lexicon_path, topology.lexicon) if lexicon_path else {}
        self._phone_starts = phone_labels.label_phone_starts(recognizer, decoder, lexicon)
        self.has_word_units = phone_labels.has_word_units(topology)
        added = {} if self.has_word_units else phone_labels.convert_pronunciations(topology, lexicon)
        if lexicon and not self.has_word_units and not added:
            raise SpeechreadError(f"{lexicon_path} uses other phones than the model: {' '.join(topology.phones)}")
        self._lexicon = topology.lexicon | added
        self.split_text = create_text_splitter(self._lexicon)
        self._is_speech_column = ~topology.is_silence_pdf[decoder.graph.pdf_ids]
        # The decoder scores only the pdfs of its grammar's words.
        is_unscored = ~np.isin(topology.state_pdf_ids, decoder.graph.pdf_ids)
        self._unscored_units = set(np.array(list(topology.units))[topology.state_units[is_unscored]].tolist())
        self._vocabulary = sorted(self._find_pronunciations(list(topology.lexicon)))

    @property
    def has_phones(self) -> bool:
        return bool(self._phone_starts)

    def find_unknown_words(self, words: Sequence[str]) -> list[str]:
        """Find the distinct `words` that have no HMM, and are therefore aligned with a filler model."""
        pronunciations = self._find_pronunciations(words)
        return [word for word in dict.fromkeys(words) if word not in pronunciations]

    def score_frames(self, streams: Streams) -> Stream:
        """Compute the scaled log likelihoods (T, U) of `streams`, or raise UndecodableError."""
        scores = self._decoder.compute_log_likelihoods(streams)
        return scores.with_values(ACOUSTIC_SCALE * (scores.values + SILENCE_BOOST * ~self._is_speech_column))

    def align_words(self, scores: Stream, words: Sequence[str], is_prefix: bool = False) -> TextAlignment:
        """Align `words` with the `scores` of `score_frames`. With `is_prefix`, the scores may end before the words."""
        if (path := self._find_path(scores.values, words, is_prefix)) is None:
            raise UndecodableError(f"the text is too long: word_count={len(words)}, frame_count={len(scores)}")
        spans, frame_shift = path.spans, scores.frame_shift
        for index in range(1, len(spans)):
            previous_end = spans[index - 1].end
            if scores.times[spans[index].start] - scores.times[previous_end] < MIN_PAUSE_SECONDS:
                spans[index] = spans[index]._replace(start=previous_end)
        phone_spans = self._find_phone_spans(path, spans) if self.has_phones else []
        return TextAlignment(*(convert_spans_to_words(s, scores.times, frame_shift) for s in (spans, phone_spans)))

    def is_mismatch(self, scores: Stream, words: Sequence[str]) -> bool:
        """Check whether `words` fit the `scores` of `score_frames` little better than as many random words do."""
        rng, best_score = create_rng("decoys"), float(scores.values.max(axis=1).sum())
        samples = (rng.integers(len(self._vocabulary), size=len(words)) for _ in range(DECOY_COUNT))
        decoys = [[self._vocabulary[index] for index in indices] for indices in samples]
        texts = [words, *(decoy for decoy in decoys if decoy != list(words))]
        path, *decoy_paths = (self._find_path(scores.values, text, is_prefix=False) for text in texts)
        deficits = [best_score - decoy_path.score for decoy_path in decoy_paths if decoy_path]
        return bool(path and deficits and best_score - path.score > MAX_DEFICIT_RATIO * np.median(deficits))

    def _find_pronunciations(self, words: Sequence[str]) -> dict[str, tuple[tuple[str, ...], ...]]:
        entries = {word: self._lexicon[word] for word in words if word in self._lexicon}
        if (missing := set(words) - entries.keys()) and not self.has_word_units:
            entries |= phone_labels.spell_words(self._decoder.topology, missing)
        scored = {word: tuple(filter(self._unscored_units.isdisjoint, entry)) for word, entry in entries.items()}
        return {word: entry for word, entry in scored.items() if entry}

    def _find_path(self, scores: Floats, words: Sequence[str], is_prefix: bool) -> ViterbiPath | None:
        decoder, pronunciations = self._decoder, self._find_pronunciations(words)
        # An unknown word has the states of a silence, with another column of scores.
        fillers = dict.fromkeys(set(words) - pronunciations.keys(), (decoder.topology.silence_units[:1],))
        arcs = [(index, index + 1, word, 0.0) for index, word in enumerate(words)]
        finals = dict.fromkeys(range(0 if is_prefix else len(words), len(words) + 1), 0.0)
        graph = build_word_graph(decoder.topology.with_lexicon(pronunciations | fillers), arcs, finals)
        graph = graph.with_pdf_ids(decoder.graph.pdf_ids)
        if fillers:
            is_filler = np.repeat([label in fillers for label in graph.labels], np.diff(graph.node_offsets))
            columns = np.where(is_filler, len(graph.pdf_ids), graph.columns)
            graph = replace(graph, columns=columns, pdf_ids=np.append(graph.pdf_ids, decoder.topology.pdf_count))
            filler_scores = np.quantile(scores[:, self._is_speech_column], FILLER_QUANTILE, axis=1)
            scores = np.column_stack([scores, filler_scores])
        return find_best_path(graph, scores, decoder.self_loop_probs)

    def _find_phone_spans(self, path: ViterbiPath, word_spans: Sequence[LabelSpan]) -> list[LabelSpan]:
        topology, phone_spans = self._decoder.topology, list[LabelSpan]()
        base_states, is_silence = topology.base_states[path.states], np.isin(path.states, topology.silence_states)
        is_phone_start = np.diff(path.nodes, prepend=-1).astype(bool) & np.isin(base_states, list(self._phone_starts))
        is_phone_start &= ~is_silence
        for _, start, end in word_spans:
            frames = (start + np.flatnonzero(is_phone_start[start:end])).tolist()
            labels = [self._phone_starts[base_states[frame]] for frame in frames] or [phone_labels.UNKNOWN_PHONE]
            phone_spans += map(LabelSpan, labels, [start, *frames[1:]], [*frames[1:], end], strict=True)
        return phone_spans
