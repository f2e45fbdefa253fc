"""Speaker verification and open-set identification from one feature; see docs/speakers.md."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt

from speechread.arrays import Floats, add_prefix, select_by_prefix
from speechread.augmentation.augmenter import AugmentationSettings
from speechread.config.settings import Name
from speechread.features.front_end import FrontEnd, Streams, UtteranceFeatures
from speechread.scoring.outcomes import Task
from speechread.systems.channel_mismatch import MismatchDetector
from speechread.systems.prompt_check import PromptAlignment, PromptLimits, align_prompt, calibrate_prompt_limits
from speechread.systems.protocols import StateScorer, require_capability
from speechread.systems.speaker_embedding import EmbeddingSettings, SpeakerEmbedder, train_embedder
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
from speechread.systems.verifier_calibration import EmbeddedUtterances, ScoreCalibration, calibrate_scores

VERIFIER_TASKS: frozenset[Task] = frozenset({"speakers", "verify"})


class Verifier(Recognizer):
    """A recognizer whose speaker scores are log likelihood ratios in nats, with the threshold 0."""

    @property
    @abstractmethod
    def speaker_names(self) -> list[str]: ...

    @abstractmethod
    def enroll_speakers(self, utterances: Mapping[str, Sequence[Streams]]) -> Recognizer:
        """Return a copy that also has the speakers of `utterances`, or raise UndecodableError if one has no data."""

    @abstractmethod
    def score_claims(self, streams: Streams) -> dict[str, float]:
        """Score each enrolled speaker on every modality, or raise UndecodableError if `streams` lacks one."""

    @abstractmethod
    def find_prompt_mismatch(self, streams: Streams, words: Sequence[str]) -> str | None:
        """Describe why `streams` is not a recording of `words`; None if it is."""

    def score_speakers(self, streams: Streams) -> dict[str, float]:
        return self.score_claims(streams)

    def identify_speaker(self, streams: Streams) -> str | None:
        """Return the best speaker, or None if a stranger is likelier at a prior of one half."""
        scores = self.score_speakers(streams)
        if not scores or np.logaddexp.reduce(list(scores.values())) < math.log(len(scores)):
            return None
        return max(scores, key=scores.__getitem__)


class VerifierSystem(EmbeddingSettings, TrainableSystem):
    """Speaker embeddings of one feature, with a threshold set on the development set; see docs/speakers.md."""

    capabilities = frozenset({Capability.SPEAKER_EMBEDDINGS})
    required_capabilities = frozenset({Capability.STATE_SCORES})

    kind: Literal["verifier"] = "verifier"
    system: Name = Field(description="The speech recognizer that checks a prompt, and segments a long recording")
    enrollment_utterances: PositiveInt = Field(5, description="The size of an enrollment when setting the threshold")

    @property
    def feature_names(self) -> tuple[str, ...]:
        return (self.feature,)

    @property
    def subsystem_names(self) -> tuple[str, ...]:
        return (self.system,)

    @property
    def has_acoustic_model(self) -> bool:
        return False  # it is trained in `tune_system`, since the prompt limits need the subsystem's grammar

    @property
    def has_augmentation(self) -> bool:
        return self.copies > 0

    @property
    def augmentation(self) -> AugmentationSettings:
        return self.variation

    @property
    def tasks(self) -> frozenset[Task]:
        return VERIFIER_TASKS

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        """Train the embeddings. The training speakers are enrolled only if the split develops on them too."""
        recognizer = data.dependencies[self.system].recognizer
        embedder, embeddings, indices = train_embedder(self, data)
        train = EmbeddedUtterances([data.train[index].utterance for index in indices], embeddings)
        speakers = {name: embeddings[rows].mean(axis=0) for name, rows in train.group_indices().items()}
        if isinstance(tuned := data.tuned_recognizer, EmbeddingVerifier):
            calibration, limits, is_closed_set = tuned.score_calibration, tuned.prompt_limits, bool(tuned.speakers)
            detector = tuned.mismatch_detector.replace_basis(train)
        else:
            dev = _embed_samples(embedder, data.dev)
            calibration = calibrate_scores(embedder, train, dev, self.enrollment_utterances)
            detector = MismatchDetector.from_speakers(embedder, train, dev, self.enrollment_utterances)
            limits = calibrate_prompt_limits(require_capability(recognizer, StateScorer), data.dev)
            is_closed_set = any(utterance.speaker in speakers for utterance in dev.utterances)
        enrolled, front_end = speakers if is_closed_set else {}, data.front_ends[self.feature]
        return TrainingResult(
            EmbeddingVerifier(self, front_end, recognizer, embedder, calibration, detector, limits, enrolled)
        )

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        metadata, arrays = serialized.metadata, serialized.arrays
        return EmbeddingVerifier(
            self,
            serialized.front_ends[self.feature],
            serialized.subsystems[self.system],
            SpeakerEmbedder.from_arrays(self, arrays),
            ScoreCalibration(**metadata["score_calibration"]),
            MismatchDetector(**select_by_prefix("mismatch", arrays)),
            PromptLimits(**metadata["prompt_limits"]),
            dict(zip(metadata["speakers"], arrays["speakers"], strict=True)),
            metadata["threshold_offsets"],
        )


@dataclass
class EmbeddingVerifier(Verifier):
    system: VerifierSystem
    front_end: FrontEnd
    speech_recognizer: Recognizer
    embedder: SpeakerEmbedder
    score_calibration: ScoreCalibration
    mismatch_detector: MismatchDetector
    prompt_limits: PromptLimits
    speakers: dict[str, Floats]  # each enrolled speaker's mean embedding (E,)
    threshold_offsets: dict[str, float] = field(default_factory=dict)  # from `mismatch_detector`; 0 if absent

    def __post_init__(self) -> None:
        self._speaker_matrix = np.array([*self.speakers.values()], np.float32).reshape(-1, len(self.embedder.mean))

    @property
    def speaker_names(self) -> list[str]:
        return list(self.speakers)

    @property
    def state_scorer(self) -> StateScorer:
        return require_capability(self.speech_recognizer, StateScorer)

    def serialize_model(self) -> SerializedModel:
        metadata = {
            "speakers": self.speaker_names,
            "score_calibration": asdict(self.score_calibration),
            "threshold_offsets": self.threshold_offsets,
            "prompt_limits": asdict(self.prompt_limits),
        }
        arrays = self.embedder.to_arrays() | {"speakers": self._speaker_matrix}
        arrays |= add_prefix("mismatch", vars(self.mismatch_detector))
        subsystems = {self.system.system: self.speech_recognizer}
        return SerializedModel(metadata, arrays, {self.system.feature: self.front_end}, subsystems)

    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        return self.speech_recognizer.transcribe_utterance(streams)

    def enroll_speakers(self, utterances: Mapping[str, Sequence[Streams]]) -> Self:
        speakers, offsets, threshold = (
            dict(self.speakers),
            dict(self.threshold_offsets),
            self.score_calibration.threshold,
        )
        for name, speaker_utterances in utterances.items():
            embeddings = []
            for streams in speaker_utterances:
                with suppress(UndecodableError):
                    embeddings.append(self.embedder.compute_embedding(streams))
            if not embeddings:
                raise UndecodableError(f"no utterance of {name} has valid frames of {self.system.feature}")
            speakers[name] = np.mean(embeddings, axis=0)
            offsets[name] = self.mismatch_detector.compute_offset(self.embedder, np.array(embeddings), threshold)
        return replace(self, speakers=speakers, threshold_offsets=offsets)

    def score_claims(self, streams: Streams) -> dict[str, float]:
        similarities = self._compare_speakers(streams)
        return {name: self._convert_to_score(similarity, name) for name, similarity in similarities.items()}

    def score_speakers(self, streams: Streams) -> dict[str, float]:
        """Score all speakers at the nearest one's threshold, so that `threshold_offsets` do not reorder them."""
        similarities = self._compare_speakers(streams)
        nearest = max(similarities, key=similarities.__getitem__, default="")
        return {name: self._convert_to_score(similarity, nearest) for name, similarity in similarities.items()}

    def _compare_speakers(self, streams: Streams) -> dict[str, float]:
        embedding = self.embedder.compute_embedding(streams)
        similarities = self.embedder.compare_embeddings(self._speaker_matrix, embedding[None])[:, 0]
        return dict(zip(self.speakers, similarities.tolist(), strict=True))

    def _convert_to_score(self, similarity: float, speaker: str) -> float:
        threshold = self.score_calibration.threshold + self.threshold_offsets.get(speaker, 0)
        return self.score_calibration.scale * (similarity - threshold)

    def find_prompt_mismatch(self, streams: Streams, words: Sequence[str]) -> str | None:
        return self.describe_mismatch(align_prompt(self.state_scorer, streams, words))

    def describe_mismatch(self, alignment: PromptAlignment) -> str | None:
        """Describe the failure, if `alignment` is outside `prompt_limits`."""
        modality = self.front_end.settings.feature.modality
        return None if self.prompt_limits.is_satisfied(alignment) else f"the {modality} does not match the text"


def _embed_samples(embedder: SpeakerEmbedder, samples: Sequence[UtteranceFeatures]) -> EmbeddedUtterances:
    utterances, embeddings = [], []
    for sample in samples:
        with suppress(UndecodableError):
            embeddings.append(embedder.compute_embedding(sample.streams))
            utterances.append(sample.utterance)
    return EmbeddedUtterances(utterances, np.array(embeddings).reshape(-1, len(embedder.mean)))
