"""Unsupervised speaker adaptation at test time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Literal, cast

from pydantic import Field, PositiveInt

from speechread.config.settings import Name
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.hmm.adaptation import AnyAdaptation, MllrAdaptation
from speechread.scoring.outcomes import Task
from speechread.systems.protocols import SpeakerAdaptable, require_capability
from speechread.systems.system import (
    Capability,
    Hypothesis,
    Recognizer,
    SerializedModel,
    TrainableSystem,
    TrainingData,
    TrainingResult,
    UndecodableError,
)


class SpeakerAdaptiveSystem(TrainableSystem):
    """Unsupervised speaker adaptation: it decodes a speaker's utterances, adapts the GMMs, and decodes again."""

    required_capabilities = frozenset({Capability.ADAPTABLE_GMMS})

    kind: Literal["pooled"] = "pooled"
    system: Name = Field(
        description="The system to adapt: a GMM-HMM system, or a multi-stream system that contains one"
    )
    adaptation: AnyAdaptation = Field(
        MllrAdaptation(depth=0, passes=1, prior_frames=300), description="The adaptation method"
    )
    rounds: PositiveInt = Field(2, description="The number of iterations of decoding and adaptation")

    @property
    def subsystem_names(self) -> tuple[str, ...]:
        return (self.system,)

    @property
    def adapts_to_speaker(self) -> bool:
        return True

    def get_result_notes(self, task: Task, noise: str) -> list[str]:
        return ["adapted"]

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        return TrainingResult(SpeakerAdaptiveRecognizer(self, data.dependencies[self.system].recognizer))

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        return SpeakerAdaptiveRecognizer(self, serialized.subsystems[self.system])


@dataclass
class SpeakerAdaptiveRecognizer(Recognizer):
    system: SpeakerAdaptiveSystem
    base_recognizer: Recognizer

    def serialize_model(self) -> SerializedModel:
        return SerializedModel(subsystems={self.system.system: self.base_recognizer})

    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        return self.base_recognizer.transcribe_utterance(streams)

    def adapt_to_speaker(self, utterances: Sequence[Streams]) -> Recognizer:
        adapted, adaptable = self.base_recognizer, require_capability(self.base_recognizer, SpeakerAdaptable)
        for _ in range(self.system.rounds):
            transcribed = []
            for streams in utterances:
                with suppress(UndecodableError):
                    transcribed.append((streams, adapted.transcribe_utterance(streams).words))
            adapted = adaptable.adapt_gmms(self.system.adaptation, transcribed)
        adapted.copy_calibration(self.base_recognizer)
        return adapted


def create_speaker_adapter[T: Recognizer](recognizer: T, samples: Sequence[UtteranceFeatures]) -> Callable[[str], T]:
    """Create a function from a speaker to `recognizer` adapted on that speaker's `samples`, as in testing.

    `recognizer` must adapt into its own class, if it adapts at all.
    """

    @cache
    def adapt_recognizer(speaker: str) -> T:
        if not recognizer.system.adapts_to_speaker:
            return recognizer
        return cast(T, recognizer.adapt_to_speaker([s.streams for s in samples if s.utterance.speaker == speaker]))

    return adapt_recognizer
