"""The interfaces of systems and recognizers, and the records that they exchange."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import SerializeAsAny

from speechread.arrays import Arrays, Floats
from speechread.augmentation.augmenter import AugmentationSettings
from speechread.config.settings import Kind, create_kind_validator
from speechread.corpus.grammar import Grammar
from speechread.corpus.lexicon import Lexicon
from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError
from speechread.features.front_end import FrontEnd, Streams, UtteranceFeatures
from speechread.hmm.lattice import Alternative
from speechread.media.conditions.audio_conditions import GENERATED_NOISES
from speechread.scoring.outcomes import Task
from speechread.systems.confidence import Calibration
from speechread.tracking.track import Track


class UndecodableError(SpeechreadError):
    """An utterance cannot be decoded. In a test set, it is scored as an empty hypothesis."""


@contextmanager
def report_inconsistency(directory: Path) -> Iterator[None]:
    """Convert errors from mismatched settings and arrays into a SpeechreadError that names `directory`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, FileNotFoundError, RuntimeError) as error:  # the last is PyTorch's
        raise SpeechreadError(
            f"the model in {directory} is damaged, or its settings and arrays do not match ({error!r}); "
            "export or copy it again"
        ) from error


@dataclass(frozen=True)
class SerializedModel:
    """A recognizer's complete state, in types that can be stored without pickle."""

    metadata: dict[str, Any] = field(default_factory=dict)  # plain JSON
    arrays: Arrays = field(default_factory=dict)
    front_ends: dict[str, FrontEnd] = field(default_factory=dict)
    subsystems: dict[str, Recognizer] = field(default_factory=dict)


@dataclass(frozen=True)
class Hypothesis:
    """The result of decoding one utterance."""

    timed_words: list[TimedWord]
    score: float | None = None  # the best path's log score in nats, if one search gave the words
    confidence: float | None = None  # the probability of no word error, if the recognizer is calibrated
    rejection: str = ""  # why the words should be withheld; empty if they should not
    segment_rejection: str = ""  # replaces `rejection` if the utterance was cut from a long recording
    # Searches again for up to the given number of word sequences, best first; None unless one search gave the words.
    find_alternatives: Callable[[int], list[Alternative]] | None = field(default=None, compare=False, repr=False)

    @property
    def words(self) -> list[str]:
        return [timed_word.word for timed_word in self.timed_words]


class Recognizer(ABC):
    """A trained system."""

    system: System
    directory: Path | None = None  # the model directory, if it was loaded from one
    calibration: Calibration | None = None

    @abstractmethod
    def serialize_model(self) -> SerializedModel:
        """Return the state from which `System.restore_recognizer` rebuilds this recognizer."""

    @abstractmethod
    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        """Decode one utterance's feature `streams`, or raise UndecodableError."""

    def score_speakers(self, streams: Streams) -> dict[str, float]:
        """Compute each enrolled speaker's text-independent score for `streams`; higher is better."""
        raise SpeechreadError(
            "this system has no enrolled speakers; use a system with `adaptation`, or their late fusion"
        )

    def adapt_to_speaker(self, utterances: Sequence[Streams]) -> Recognizer:
        """Return a copy adapted to one speaker's untranscribed `utterances`; itself unless `adapts_to_speaker`."""
        return self

    def copy_calibration(self, original: Recognizer) -> None:
        """Take the calibrations of `original`, of which this is an adapted copy, and those of its subsystems."""
        self.calibration, subsystems = original.calibration, original.serialize_model().subsystems
        for name, subsystem in self.serialize_model().subsystems.items():
            subsystem.copy_calibration(subsystems[name])

    def collect_front_ends(self) -> dict[str, FrontEnd]:
        """Collect the front ends of this recognizer and its subsystems, by feature name."""
        serialized = self.serialize_model()
        nested = {
            name: front_end
            for subsystem in serialized.subsystems.values()
            for name, front_end in subsystem.collect_front_ends().items()
        }
        return nested | serialized.front_ends


@dataclass(frozen=True)
class TrainingResult:
    recognizer: Recognizer
    alignments: Mapping[str, Floats] = field(default_factory=dict)  # by training utterance, (T, 2): times and states


@dataclass(frozen=True)
class TrainingData:
    """The inputs of training. They include no test utterance."""

    train: Sequence[UtteranceFeatures]
    dev: Sequence[UtteranceFeatures]  # empty when retraining after tuning
    front_ends: dict[str, FrontEnd]
    grammar: Grammar
    lexicon: Lexicon | None = None
    dependencies: dict[str, TrainingResult] = field(default_factory=dict)  # by `System.dependency_names`
    tuned_recognizer: Recognizer | None = None  # the source of the tuned parameters when retraining
    seed: int = 0
    tracks: dict[str, Mapping[str, Track]] = field(default_factory=dict)  # by feature and utterance, for augmentation
    scratch_directory: Path | None = None  # for temporary files that grow with the corpus; None for the system's
    checkpoint_directory: Path | None = None  # kept when training is interrupted; None for no checkpoints


class Capability(StrEnum):
    """What a trained system provides to a dependent system. Each value is a noun phrase for error messages."""

    STATE_SCORES = "HMM state log likelihoods"  # the protocol StateScorer
    CLOSED_SET_SCORES = "closed-set word and speaker scores"  # the protocol ClosedSetScorer
    ADAPTABLE_GMMS = "GMMs for speaker adaptation"  # the protocol SpeakerAdaptable
    SPEAKER_EMBEDDINGS = "speaker embeddings"  # it is an EmbeddingVerifier
    ALIGNMENTS = "training alignments"  # in its TrainingResult


class System(Kind):
    kind_table = "speechread.systems.kinds:KINDS"
    capabilities: ClassVar[frozenset[Capability]] = frozenset()
    required_capabilities: ClassVar[frozenset[Capability]] = frozenset()  # of each system in dependency_names

    @property
    def augmentation(self) -> AugmentationSettings | None:
        """The augmentation that it trains or tunes with, if its kind has that setting."""
        return None

    @property
    def fuses_outcomes(self) -> bool:
        """Whether it fuses its subsystems' stored outcomes, instead of being trained on features."""
        return False

    @property
    def transform_kinds(self) -> tuple[str, ...]:
        """The kinds of its feature transforms, in order of application."""
        return ()

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The entries of define.features that it reads itself."""
        return ()

    @property
    def subsystem_names(self) -> tuple[str, ...]:
        """The entries of define.systems that it contains."""
        return ()

    @property
    def has_acoustic_model(self) -> bool:
        """Whether it trains parameters of its own, instead of only combining its subsystems."""
        return bool(self.feature_names or not self.subsystem_names)

    @property
    def dependency_names(self) -> tuple[str, ...]:
        """The entries of define.systems that must be trained before it."""
        return self.subsystem_names

    @property
    def tasks(self) -> frozenset[Task]:
        return frozenset({"transcribe"})

    @property
    def is_lexicon_required(self) -> bool:
        return False

    @property
    def has_augmentation(self) -> bool:
        """Whether it trains on augmented utterances; for audio, those contain generated noise."""
        return False

    @property
    def adapts_to_speaker(self) -> bool:
        """Whether it adapts on all of a test speaker's utterances before it decodes them."""
        return False

    @property
    def thread_count(self) -> int:
        """The number of CPU threads that its training uses."""
        return 1

    @property
    def missing_dependency(self) -> str | None:
        """The package that the user must install first, if any."""
        return None

    def find_unused_settings(self, tasks: Collection[Task]) -> dict[str, str]:
        """Map each setting that has no effect in any of `tasks` to the reason and the remedy."""
        return {}

    def get_result_notes(self, task: Task, noise: str) -> list[str]:
        """Return the entries of results.tsv's notes column for `task` under the audio condition `noise`."""
        return ["matched"] if self.has_augmentation and noise in GENERATED_NOISES else []

    @abstractmethod
    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        """Rebuild a recognizer from the `serialized` output of `Recognizer.serialize_model`."""


class TrainableSystem(System):
    """A system that is trained on features, unlike one that fuses stored decisions."""

    @abstractmethod
    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        """Train a recognizer on `data.train`, and tune its decoding parameters on `data.dev`."""


AnySystem = Annotated[SerializeAsAny[System], create_kind_validator(System)]
