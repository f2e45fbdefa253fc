"""The base class of recognizers that search a decoding graph."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NotRequired, TypedDict
from weakref import WeakKeyDictionary

from speechread.arrays import Floats
from speechread.config.settings import parse_settings
from speechread.corpus.grammar import Acceptor, WordModel
from speechread.corpus.lexicon import Lexicon
from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError, format_names
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.hmm.decoding_graph import DecodingGraph, build_decoding_graph
from speechread.hmm.lattice import Alternative
from speechread.hmm.path_statistics import FrameScores, PathStatistics, compute_path_statistics
from speechread.hmm.search import LabelSpan, ViterbiPath, find_best_path
from speechread.hmm.topology import StateTying, Topology
from speechread.lm.ngram import UNKNOWN_WORD, NgramModel
from speechread.runtime.warning_records import log_warning
from speechread.systems.confidence import CONFIDENCE_DECIMALS, Calibration
from speechread.systems.system import Hypothesis, Recognizer, TrainingData, UndecodableError

LATTICE_BEAM = 12.0  # in units of `FrameScores.scale`
ALTERNATIVE_BEAM_FACTORS = (1, 3, 9, 100)  # of `LATTICE_BEAM`; the next applies if a lattice has too few sentences

# The graph of a language model is costly, and the same for a recognizer's subsystems and speaker-adapted copies.
_language_model_graphs: WeakKeyDictionary[NgramModel, tuple[Topology, DecodingGraph]] = WeakKeyDictionary()


class Decoder(Recognizer):
    """A Viterbi decoder over the graph of `acceptor`. Subclasses provide the acoustic log likelihoods."""

    acceptor: WordModel
    insertion_penalty: float
    lm_weight: float  # the factor on the weights of `acceptor`; tuned only for a language model

    @property
    @abstractmethod
    def topology(self) -> Topology: ...

    @property
    @abstractmethod
    def self_loop_probs(self) -> Floats:
        """(S,) the self-loop probability of each HMM state."""

    @abstractmethod
    def compute_log_likelihoods(self, streams: Streams) -> Stream:
        """Compute log likelihoods (T, U) of `streams` in nats for the U `graph.pdf_ids`, or raise UndecodableError."""

    @cached_property
    def graph(self) -> DecodingGraph:
        if isinstance(self.acceptor, Acceptor):
            return build_decoding_graph(self.topology, self.acceptor.backoff_acceptor)
        cached = _language_model_graphs.get(self.acceptor)
        if cached is None or cached[0] != self.topology:
            cached = self.topology, build_decoding_graph(self.topology, self.acceptor.backoff_acceptor)
            _language_model_graphs[self.acceptor] = cached
        return cached[1]

    def set_acceptor(self, acceptor: WordModel) -> None:
        """Decode with `acceptor` from now on. The insertion penalty and the LM weight are kept."""
        self.acceptor = acceptor
        vars(self).pop("graph", None)

    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        return self.transcribe_scores(self.compute_log_likelihoods(streams), self.calibration)

    def compute_joint_log_likelihoods(self, streams: Streams) -> Stream:
        """Compute the log likelihoods that `calibration` describes: those of all the streams, with none discarded."""
        return self.compute_log_likelihoods(streams)

    def transcribe_scores(self, log_likelihoods: Stream, calibration: Calibration | None) -> Hypothesis:
        """Decode `log_likelihoods` (T, U) with the tuned weights, and assess the words with `calibration`."""
        find_alternatives = partial(self._find_alternatives, log_likelihoods)
        if calibration is None:
            path, statistics = self.decode_path(log_likelihoods, self.insertion_penalty), None
        else:
            path, statistics = self.measure_path(log_likelihoods)
        words = _convert_path_to_words(path, log_likelihoods.times)
        if calibration is None or statistics is None:
            return Hypothesis(words, path.score, find_alternatives=find_alternatives)
        confidences = calibration.compute_word_confidences(statistics)
        confidence = calibration.compute_utterance_confidence(confidences)
        words = attach_confidences(words, confidences)
        rejection, segment_rejection = (calibration.find_rejection(statistics, flag) for flag in (False, True))
        return Hypothesis(words, path.score, confidence, rejection, segment_rejection, find_alternatives)

    def measure_path(self, log_likelihoods: Stream) -> tuple[ViterbiPath, PathStatistics | None]:
        """Decode `log_likelihoods` (T, U) with the tuned weights. The path has no statistics if it has no word."""
        scores = FrameScores.from_log_likelihoods(log_likelihoods.values, log_likelihoods.valid)
        path = self.decode_path(log_likelihoods, self.insertion_penalty, lattice_beam=LATTICE_BEAM * scores.scale)
        is_silence = self.topology.is_silence_pdf[self.graph.pdf_ids]
        return path, compute_path_statistics(path, scores, self.self_loop_probs, is_silence) if path.spans else None

    def _find_alternatives(self, log_likelihoods: Stream, count: int) -> list[Alternative]:
        beam = LATTICE_BEAM * FrameScores.from_log_likelihoods(log_likelihoods.values, log_likelihoods.valid).scale
        for factor in ALTERNATIVE_BEAM_FACTORS:
            path = self.decode_path(log_likelihoods, self.insertion_penalty, lattice_beam=factor * beam)
            assert path.lattice is not None
            best = Alternative([span.label for span in path.spans], 0.0)  # first even among homophones, which tie
            others = (other for other in path.lattice.iter_alternatives() if other.words != best.words)
            if len(alternatives := [best, *islice(others, count - 1)]) == count:
                break
        return alternatives

    def decode_words(self, log_likelihoods: Stream, penalty: float, lm_weight: float | None = None) -> Hypothesis:
        """Decode `log_likelihoods` (T, U) into timed words. The arguments are those of `decode_path`."""
        path = self.decode_path(log_likelihoods, penalty, lm_weight)
        return Hypothesis(_convert_path_to_words(path, log_likelihoods.times), path.score)

    def decode_path(
        self, log_likelihoods: Stream, penalty: float, lm_weight: float | None = None, lattice_beam: float = 0.0
    ) -> ViterbiPath:
        """Find the Viterbi path for `log_likelihoods` (T, U), or raise UndecodableError.

        `penalty` is the word insertion penalty in nats. `lm_weight` is by default the decoder's own.
        `lattice_beam` is that of `find_best_path`.
        """
        weights = penalty, lm_weight or self.lm_weight, lattice_beam
        if (path := find_best_path(self.graph, log_likelihoods.values, self.self_loop_probs, *weights)) is None:
            raise UndecodableError(f"no path through the decoding graph: frame_count={len(log_likelihoods)}")
        return path

    def get_search_metadata(self) -> dict[str, Any]:
        """Return the search weights, topology and grammar as entries of `SerializedModel.metadata`."""
        topology: dict[str, Any] = {
            "units": self.topology.units,
            "pauses": self.topology.silence_units,
            "lexicon": self.topology.lexicon,
        }
        if self.topology.unit_phones:
            topology["unit_phones"] = self.topology.unit_phones
        if self.topology.word_phones:
            topology["word_phones"] = self.topology.word_phones
        if self.topology.tying:
            topology["tying"] = self.topology.tying.pdf_ids
        metadata = {"penalty": self.insertion_penalty, "lm_weight": self.lm_weight, "topology": topology}
        if isinstance(self.acceptor, NgramModel):
            return metadata | {"lm": self.acceptor.to_metadata()}
        return metadata | {"grammar": self.acceptor.model_dump(mode="json")}


def iter_nested_decoders(recognizer: Recognizer) -> Iterator[Decoder]:
    """Yield every decoder among `recognizer` and its subsystems at any depth, outermost first."""
    if isinstance(recognizer, Decoder):
        yield recognizer
    for subsystem in recognizer.serialize_model().subsystems.values():
        yield from iter_nested_decoders(subsystem)


def convert_spans_to_words(spans: Sequence[LabelSpan], frame_times: Floats, frame_shift: float) -> list[TimedWord]:
    """Convert `spans` of frames to timed words. `frame_times` (T,) are frame centers, `frame_shift` seconds apart."""
    times, margin = frame_times.tolist(), frame_shift / 2
    return [TimedWord(word, max(0.0, times[start] - margin), times[end - 1] + margin) for word, start, end in spans]


def attach_confidences(words: Sequence[TimedWord], confidences: Floats) -> list[TimedWord]:
    """Return the W `words` with `confidences` (W,), rounded as they are stored and printed."""
    values = confidences.round(CONFIDENCE_DECIMALS).tolist()
    return [TimedWord(word.word, word.start, word.end, value) for word, value in zip(words, values, strict=True)]


def _convert_path_to_words(path: ViterbiPath, frame_times: Floats) -> list[TimedWord]:
    mean_frame_shift = (float(frame_times[-1]) - float(frame_times[0])) / max(len(frame_times) - 1, 1)
    return convert_spans_to_words(path.spans, frame_times, mean_frame_shift)


def fit_decoding_grammar(data: TrainingData, topology: Topology) -> WordModel:
    """Fit `data.grammar` to the text of `data.train`, and check its words with `check_vocabulary`."""
    sentences = {sample.utterance.id: sample.utterance.words for sample in data.train}  # once for all video conditions
    acceptor = data.grammar.fit_acceptor(sentences.values(), topology.lexicon.keys())
    check_vocabulary(acceptor, topology)
    return acceptor


def check_vocabulary(acceptor: WordModel, topology: Topology) -> None:
    """Warn of the words of `acceptor` that have no model in `topology`, or raise if none has one."""
    if topology.lexicon.keys().isdisjoint(acceptor.words):
        raise SpeechreadError(
            f"no word of the grammar ({format_names(acceptor.words)}) is in the training text or the lexicon"
        )
    if words := [word for word in acceptor.words if word not in topology.lexicon and word != UNKNOWN_WORD]:
        kind = "these words are not in the training text, so they are never recognized"
        remedy = "with phone units, it suffices that the lexicon has them, spelled with phones of the training text"
        log_warning(kind, names := format_names(words), f"{kind}: {names}; {remedy}")


class _StoredTopology(TypedDict):
    units: dict[str, int]
    pauses: tuple[str, ...]
    lexicon: Lexicon
    unit_phones: NotRequired[dict[str, str]]
    word_phones: NotRequired[dict[str, tuple[str, ...]]]


def parse_search_metadata(metadata: dict[str, Any]) -> tuple[Topology, WordModel, float, float]:
    """Parse the topology, acceptor, insertion penalty and LM weight from the `metadata` of `get_search_metadata`."""
    fields = parse_settings(_StoredTopology, metadata["topology"], "the model's topology")
    tying = StateTying(metadata["topology"]["tying"]) if "tying" in metadata["topology"] else None
    phones = fields.get("unit_phones", {}), fields.get("word_phones", {})
    topology = Topology(fields["units"], fields["pauses"], fields["lexicon"], tying, *phones)
    if "lm" in metadata:
        acceptor: WordModel = NgramModel.from_metadata(metadata["lm"])
    else:
        acceptor = parse_settings(Acceptor, metadata["grammar"], "the model's grammar")
    return topology, acceptor, float(metadata["penalty"]), float(metadata.get("lm_weight", 1))
