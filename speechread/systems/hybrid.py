"""A hybrid system, in which a neural network scores the HMM's states: its settings, recognizer and training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal, Self

import numpy as np
from pydantic import Field

from speechread.arrays import Arrays, Floats, add_prefix, create_rng, flatten_groups, select_by_prefix, unflatten_groups
from speechread.config.settings import Name
from speechread.corpus.grammar import WordModel
from speechread.features.front_end import FrontEnd
from speechread.features.stream import Stream
from speechread.hmm.model import mask_invalid_frames
from speechread.hmm.topology import Topology
from speechread.hmm.training import estimate_self_loop_probs
from speechread.networks.network import AnyNetwork, TrainingExample
from speechread.systems.decoder import fit_decoding_grammar, parse_search_metadata
from speechread.systems.single_stream import SingleStreamSystem
from speechread.systems.single_stream_recognizer import SingleStreamRecognizer
from speechread.systems.system import Recognizer, SerializedModel, TrainingData, TrainingResult
from speechread.systems.training_set import AlignedTrainingSet
from speechread.systems.tuning import tune_search_weights

SILENCE_WEIGHT = 0.15  # the loss weight of silence frames, which are frequent and easy to classify
TRANSFORM_UTTERANCE_COUNT = 300  # augmented utterances on which the transforms are estimated


class HybridSystem(SingleStreamSystem):
    """A hybrid NN-HMM system. The network is trained on augmented utterances, with another system's alignment."""

    kind: Literal["hybrid"] = "hybrid"
    align_with: Name = Field(description="The system that provides the units and the frame-level targets")
    network: AnyNetwork = Field(description="The neural network that estimates the pdf posteriors")
    hours: float = Field(
        3, gt=0, description="Hours of augmented speech to train on; training time is proportional to it"
    )
    least_copies: int = Field(
        2,
        ge=1,
        description="The minimum number of augmented copies of the training set; it applies if they exceed `hours`",
    )

    @property
    def has_augmentation(self) -> bool:
        return True

    @property
    def missing_dependency(self) -> str | None:
        return self.network.missing_dependency

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        return TrainingResult(train_hybrid_system(self, data))

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        return HybridRecognizer.from_serialized(self, serialized)


@dataclass
class HybridRecognizer(SingleStreamRecognizer):
    system: SingleStreamSystem
    front_ends: dict[str, FrontEnd]
    transform_parameters: list[Arrays]  # one entry per transform
    network_parameters: Arrays
    state_parameters: Arrays  # "stay" (S,) by HMM state, and "log_prior" (P,) by pdf
    hmm_topology: Topology
    acceptor: WordModel
    insertion_penalty: float
    lm_weight: float = 1.0

    @property
    def topology(self) -> Topology:
        return self.hmm_topology

    @property
    def self_loop_probs(self) -> Floats:
        return self.state_parameters["stay"]

    @cached_property
    def _network(self) -> Callable[[Floats], Floats]:
        assert isinstance(self.system, HybridSystem)
        return self.system.network.load_network(self.network_parameters)

    def compute_logits(self, features: Stream) -> Stream:
        """Compute the network's logits (T, P) for `features` (T, D), in a new array."""
        return features.with_values(self._network(features.values))

    def score_frames(self, features: Stream) -> Stream:
        """Compute scaled log likelihoods (T, U) of `features` (T, D): log posteriors minus log priors."""
        outputs = self.compute_logits(features)
        logits = outputs.values
        logits -= logits.max(axis=1, keepdims=True)
        logits -= self.state_parameters["log_prior"]
        has_all_pdfs = len(self.graph.pdf_ids) == logits.shape[1]  # `pdf_ids` is ascending
        log_likelihoods = logits if has_all_pdfs else logits.take(self.graph.pdf_ids, axis=1)
        return outputs.with_values(
            mask_invalid_frames(log_likelihoods, outputs.valid, self.graph.pdf_ids, self.topology)
        )

    def serialize_model(self) -> SerializedModel:
        arrays = add_prefix("network", self.network_parameters) | add_prefix("states", self.state_parameters)
        arrays |= flatten_groups("transforms", self.transform_parameters)
        return SerializedModel(self.get_search_metadata(), arrays, self.front_ends)

    @classmethod
    def from_serialized(cls, system: SingleStreamSystem, serialized: SerializedModel) -> Self:
        """Restore the recognizer of `system` from the `serialized` output of `serialize_model`."""
        parameters = unflatten_groups("transforms", serialized.arrays, len(system.transforms))
        network, states = (select_by_prefix(name, serialized.arrays) for name in ("network", "states"))
        topology, acceptor, penalty, lm_weight = parse_search_metadata(serialized.metadata)
        topology.check_row_counts(states)
        return cls(system, serialized.front_ends, parameters, network, states, topology, acceptor, penalty, lm_weight)


def train_hybrid_system(system: HybridSystem, data: TrainingData) -> HybridRecognizer:
    """Train `system` on augmented `data`: transforms, network, pdf priors, then the insertion penalty."""
    training_set = AlignedTrainingSet(system, data, units=None)
    training_set.report_exclusions()
    acceptor = fit_decoding_grammar(data, training_set.topology)
    topology, augmented_utterances = training_set.topology, training_set.iter_augmented_utterances()
    parameters = training_set.fit_transforms(list(islice(augmented_utterances, TRANSFORM_UTTERANCE_COUNT)).copy)
    total_frames = max(system.hours * 3600 * system.rate, system.least_copies * training_set.frame_count)
    pdf_weights = np.where(topology.is_silence_pdf, SILENCE_WEIGHT, 1)
    pdf_counts = np.ones(topology.pdf_count)

    def iter_examples() -> Iterator[TrainingExample]:
        frame_count = 0
        while frame_count < total_frames:
            aligned = next(augmented_utterances)
            stream, states = training_set.prepare_frames(aligned, parameters, margin=len(aligned.states))
            pdf_ids = topology.get_pdf_ids(states)
            weights = pdf_weights[pdf_ids] * stream.valid
            pdf_counts[:] += np.bincount(pdf_ids, weights, len(pdf_counts))
            frame_count += len(pdf_ids)
            yield TrainingExample(stream.values, pdf_ids, weights, frame_count / total_frames)

    network = system.network.train_network(iter_examples(), topology.pdf_count, create_rng(data.seed, "network"))
    alignments = (aligned.states for aligned in training_set.iter_original_utterances())
    self_loop_probs = estimate_self_loop_probs(alignments, topology.state_count)
    states = {"stay": self_loop_probs, "log_prior": np.log(pdf_counts / pdf_counts.sum()).astype(np.float32)}
    recognizer = HybridRecognizer(system, data.front_ends, parameters, network, states, topology, acceptor, 0.0)
    tune_search_weights(recognizer, data)
    return recognizer
