"""The fusion of two verifiers, such as voice and face."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self, cast

from pydantic import Field

from speechread.config.settings import Name
from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.scoring.outcomes import Task
from speechread.systems.prompt_check import align_prompt, calibrate_min_synchrony, measure_stream_agreement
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
from speechread.systems.verifier import VERIFIER_TASKS, EmbeddingVerifier, Verifier


class VerifierFusionSystem(TrainableSystem):
    """The sum of two verifiers' log likelihood ratios. With a prompt, it also checks that they are synchronous."""

    required_capabilities = frozenset({Capability.SPEAKER_EMBEDDINGS})

    kind: Literal["verifier_fusion"] = "verifier_fusion"
    streams: tuple[Name, Name] = Field(
        description="Two verifiers, usually voice then face. Their speech recognizers must share their units"
    )

    @property
    def subsystem_names(self) -> tuple[str, ...]:
        return self.streams

    @property
    def tasks(self) -> frozenset[Task]:
        return VERIFIER_TASKS

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        verifiers = [cast(EmbeddingVerifier, data.dependencies[name].recognizer) for name in self.streams]
        if isinstance(tuned := data.tuned_recognizer, FusedVerifier):
            return TrainingResult(replace(tuned, verifiers=verifiers))
        first, second = (verifier.state_scorer for verifier in verifiers)
        if first.topology != second.topology:
            names = " and ".join(verifier.system.system for verifier in verifiers)
            raise SpeechreadError(f"{names} have different units; give them the same align_with")
        return TrainingResult(FusedVerifier(self, verifiers, calibrate_min_synchrony(first, second, data.dev)))

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        verifiers = [cast(EmbeddingVerifier, serialized.subsystems[name]) for name in self.streams]
        return FusedVerifier(self, verifiers, serialized.metadata["min_synchrony"])


@dataclass
class FusedVerifier(Verifier):
    system: VerifierFusionSystem
    verifiers: list[EmbeddingVerifier]  # of `system.streams`
    min_synchrony: float

    @property
    def speaker_names(self) -> list[str]:
        first, second = self.verifiers
        return [name for name in first.speakers if name in second.speakers]

    def serialize_model(self) -> SerializedModel:
        subsystems: dict[str, Recognizer] = dict(zip(self.system.streams, self.verifiers, strict=True))
        return SerializedModel({"min_synchrony": self.min_synchrony}, subsystems=subsystems)

    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        """Decode `streams` with the first verifier's speech recognizer, or else with the second's."""
        first, second = self.verifiers
        with suppress(UndecodableError):
            return first.transcribe_utterance(streams)
        return second.transcribe_utterance(streams)

    def enroll_speakers(self, utterances: Mapping[str, Sequence[Streams]]) -> Self:
        return replace(self, verifiers=[verifier.enroll_speakers(utterances) for verifier in self.verifiers])

    def score_claims(self, streams: Streams) -> dict[str, float]:
        return self._sum_scores([verifier.score_claims(streams) for verifier in self.verifiers])

    def score_speakers(self, streams: Streams) -> dict[str, float]:
        """Score each speaker on the modalities that `streams` has."""
        scores = []
        for verifier in self.verifiers:
            with suppress(UndecodableError):
                scores.append(verifier.score_speakers(streams))
        if not scores:
            raise UndecodableError(f"no valid frames for {' or '.join(self.system.streams)}: no audio and no face")
        return self._sum_scores(scores)

    def find_prompt_mismatch(self, streams: Streams, words: Sequence[str]) -> str | None:
        alignments = [align_prompt(verifier.state_scorer, streams, words) for verifier in self.verifiers]
        mismatches = map(EmbeddingVerifier.describe_mismatch, self.verifiers, alignments, strict=True)
        if description := ", and ".join(filter(None, mismatches)):
            return description
        is_synchronous = measure_stream_agreement(*alignments) >= self.min_synchrony
        return None if is_synchronous else "the lips and the audio are not synchronous"

    def _sum_scores(self, scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
        return {name: sum(stream_scores[name] for stream_scores in scores) for name in self.speaker_names}
