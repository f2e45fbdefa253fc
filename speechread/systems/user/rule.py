"""Systems that a user's Snakemake rules train and run. They return words, or state scores for our search."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from speechread.arrays import Arrays, Floats
from speechread.config.settings import Name
from speechread.corpus.grammar import WordModel
from speechread.features.front_end import FrontEnd, Streams
from speechread.features.stream import Stream
from speechread.features.user.media_settings import MediaSettings
from speechread.hmm.model import mask_invalid_frames
from speechread.hmm.topology import Topology
from speechread.systems.decoder import Decoder, fit_decoding_grammar, parse_search_metadata
from speechread.systems.protocols import GmmProvider, require_capability
from speechread.systems.single_stream import DecoderSystem
from speechread.systems.system import (
    Capability,
    Recognizer,
    SerializedModel,
    System,
    TrainingData,
    TrainingResult,
    UndecodableError,
)
from speechread.systems.user.hypotheses import TranscriptSystem

STREAM_PREFIX = "_rule_"  # and the system's name; no feature's name starts with '_'


class RuleSystem(System, MediaSettings):
    required_capabilities = frozenset({Capability.ALIGNMENTS})

    tracker: Name = Field("mesh", description="For `frames: mouth`, the lip tracker: a key of define.trackers")
    align_with: Name | None = Field(None, description="The system whose alignments the training rule gets")

    @model_validator(mode="after")
    def _check_media(self) -> Self:
        if not self.audio and self.frames == "none":
            raise ValueError("the rules would get no media; set `audio` or `frames`")
        return self

    @property
    def tracker_name(self) -> str | None:
        return self.tracker if self.frames == "mouth" else None

    @property
    def dependency_names(self) -> tuple[str, ...]:
        return (self.align_with,) if self.align_with else ()


class RuleWordsSystem(RuleSystem, TranscriptSystem):
    """Your rules train a model on each fold, and write its hypotheses. See docs/swapping.md."""

    kind: Literal["rule_words"] = "rule_words"


class RuleScoresSystem(RuleSystem, DecoderSystem):
    """Your rules train a model on each fold, and write its state scores for our search. See docs/swapping.md."""

    capabilities = frozenset({Capability.STATE_SCORES})

    kind: Literal["rule_scores"] = "rule_scores"
    align_with: Name = Field(description="The system that provides the HMM states and the training alignments")
    scores: Literal["log_posteriors", "log_likelihoods"] = Field(
        "log_posteriors", description="What the rule writes. Log posteriors may be logits; the priors are divided out"
    )
    rate: PositiveFloat | None = Field(
        None, description="Rows per second; rows past the clip's end are dropped. If unset, rows span the clip"
    )

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        """Take the HMM from `align_with`, and estimate the pdf priors on its alignments."""
        result = data.dependencies[self.align_with]
        aligner = require_capability(result.recognizer, GmmProvider)
        topology = aligner.topology
        counts = np.ones(topology.pdf_count)
        for alignment in result.alignments.values():
            pdf_ids = topology.get_pdf_ids(alignment[:, 1].astype(int))
            counts += np.bincount(pdf_ids[pdf_ids >= 0], minlength=len(counts))
        states = {"stay": aligner.self_loop_probs, "log_prior": np.log(counts / counts.sum()).astype(np.float32)}
        acceptor = fit_decoding_grammar(data, topology)
        return TrainingResult(RuleRecognizer(self, data.front_ends, states, aligner.frame_rate, topology, acceptor))

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        metadata = serialized.metadata
        search = parse_search_metadata(metadata)
        return RuleRecognizer(self, serialized.front_ends, serialized.arrays, metadata["frame_rate"], *search)


@dataclass
class RuleRecognizer(Decoder):
    system: RuleScoresSystem
    front_ends: dict[str, FrontEnd]  # one, which names the stream of the rule's scores
    state_parameters: Arrays  # "stay" (S,) by HMM state, and "log_prior" (P,) by pdf
    frame_rate: float  # of the HMM, in Hz
    hmm_topology: Topology
    acceptor: WordModel
    insertion_penalty: float = 0.0
    lm_weight: float = 1.0

    @property
    def topology(self) -> Topology:
        return self.hmm_topology

    @property
    def self_loop_probs(self) -> Floats:
        return self.state_parameters["stay"]

    def compute_log_likelihoods(self, streams: Streams) -> Stream:
        (name,), pdf_ids = self.front_ends, self.graph.pdf_ids
        if not streams[name].valid.any():
            raise UndecodableError("the rule has no valid frame of scores: no audio or no face")
        scores = streams[name].resample_to_rate(self.frame_rate)
        values = scores.values - scores.values.max(axis=1, keepdims=True)
        if self.system.scores == "log_posteriors":
            values -= self.state_parameters["log_prior"]
        return scores.with_values(
            mask_invalid_frames(values.take(pdf_ids, axis=1), scores.valid, pdf_ids, self.topology)
        )

    def serialize_model(self) -> SerializedModel:
        metadata = self.get_search_metadata() | {"frame_rate": self.frame_rate}
        return SerializedModel(metadata, self.state_parameters, self.front_ends)
