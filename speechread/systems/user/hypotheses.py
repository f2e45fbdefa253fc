"""A system whose hypotheses a user computed outside the workflow."""

from typing import Literal

from pydantic import Field

from speechread.config.condition_files import ConditionFileSettings, Modality
from speechread.config.settings import TupleOf
from speechread.errors import SpeechreadError
from speechread.systems.system import Recognizer, SerializedModel, System

TRANSCRIPT_SUFFIXES = (".txt", ".text", ".tsv", ".trn", ".ctm")


class TranscriptSystem(System):
    """A system that gives its hypotheses as files, and has no model."""

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        raise SpeechreadError(f"a system of kind {self.kind} has no model")


class HypothesesSystem(TranscriptSystem, ConditionFileSettings):
    """Another program's hypotheses, as Kaldi text, trn or CTM for each condition. See docs/swapping.md."""

    kind: Literal["hypotheses"] = "hypotheses"
    suffixes = TRANSCRIPT_SUFFIXES
    media: TupleOf[Modality] = Field(
        ("audio", "video"),
        min_length=1,
        description="What the program reads. Its conditions are scored only where they have files",
    )

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return self.media
