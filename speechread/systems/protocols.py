"""The optional capabilities of a recognizer. Callers depend on these protocols, and not on a kind's class."""

from collections.abc import Callable, Sequence
from typing import Protocol, cast, runtime_checkable

from speechread.arrays import Floats
from speechread.corpus.grammar import WordModel
from speechread.errors import SpeechreadError
from speechread.features.front_end import FrontEnd, Streams
from speechread.features.stream import Stream
from speechread.fusion.stream_weights import StreamScores
from speechread.hmm.adaptation import Adaptation
from speechread.hmm.decoding_graph import DecodingGraph
from speechread.hmm.model import Hmm
from speechread.hmm.speakers import MultiSpeakerHmm
from speechread.hmm.topology import Topology
from speechread.systems.confidence import Calibration
from speechread.systems.system import Hypothesis, Recognizer

TranscribedStreams = tuple[Streams, list[str]]  # an utterance's features and its words


@runtime_checkable
class StateScorer(Protocol):
    """Scores the pdfs of an HMM, and searches a grammar's graph with those scores."""

    acceptor: WordModel
    insertion_penalty: float  # in nats
    lm_weight: float
    calibration: Calibration | None

    @property
    def topology(self) -> Topology: ...
    @property
    def self_loop_probs(self) -> Floats: ...
    @property
    def graph(self) -> DecodingGraph: ...
    def compute_log_likelihoods(self, streams: Streams) -> Stream: ...
    def decode_words(self, log_likelihoods: Stream, penalty: float) -> Hypothesis: ...
    def transcribe_scores(self, log_likelihoods: Stream, calibration: Calibration | None) -> Hypothesis: ...
    def collect_front_ends(self) -> dict[str, FrontEnd]: ...


@runtime_checkable
class GmmProvider(StateScorer, Protocol):
    """Exposes its GMM-HMM and the frames that it scores."""

    hmm: Hmm

    @property
    def frame_rate(self) -> float: ...
    def transform_features(self, streams: Streams) -> Stream: ...


@runtime_checkable
class SpeakerGmmProvider(GmmProvider, Protocol):
    """Also exposes a GMM-HMM for each enrolled speaker."""

    @property
    def multi_speaker_hmm(self) -> MultiSpeakerHmm: ...


@runtime_checkable
class MultistreamScorer(StateScorer, Protocol):
    """Exposes the separate scores of two streams; in an audio-visual system, the audio is the first."""

    weight: float
    entropy_gain: float
    first_scorer: StateScorer
    second_scorer: StateScorer

    def score_streams(self, streams: Streams) -> StreamScores: ...


@runtime_checkable
class SpeakerScorer(Protocol):
    """Scores the enrolled speakers for an utterance."""

    @property
    def speaker_names(self) -> list[str]: ...
    def score_speakers(self, streams: Streams) -> dict[str, float]: ...


@runtime_checkable
class ClosedSetScorer(SpeakerScorer, Protocol):
    """Also scores candidate words for a segment."""

    acceptor: WordModel

    def transcribe_utterance(self, streams: Streams) -> Hypothesis: ...
    def transform_features(self, streams: Streams) -> Stream: ...
    def score_words(self, segment: Stream, candidates: Sequence[tuple[str | None, str]], /) -> list[float]: ...


@runtime_checkable
class SpeakerAdaptable(Protocol):
    """Returns a copy of itself whose GMMs are adapted to one speaker's transcribed utterances."""

    def adapt_gmms(self, adaptation: Adaptation, utterances: Sequence[TranscribedStreams]) -> Recognizer: ...


def require_capability[T](recognizer: Recognizer, protocol: Callable[..., T]) -> T:
    """Narrow `recognizer` to `protocol`, or raise a SpeechreadError if it does not implement it."""
    assert isinstance(protocol, type)  # mypy accepts no protocol class as a type[T]
    if not isinstance(recognizer, protocol):
        raise SpeechreadError(f"a system of kind {recognizer.system.kind} does not implement {protocol.__name__}")
    return cast(T, recognizer)
