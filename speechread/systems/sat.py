"""Speaker-adaptive training (SAT) with fMLLR: its settings, its recognizer and its training."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pydantic import Field, PositiveInt

from speechread.arrays import Floats, Ints, Mask, add_prefix, select_by_prefix
from speechread.config.settings import Name
from speechread.corpus.grammar import WordModel
from speechread.disk_list import DiskList
from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.hmm.fmllr import FmllrEstimator, apply_fmllr
from speechread.hmm.model import Hmm
from speechread.hmm.topology import Topology
from speechread.hmm.training import GmmTrainingSettings, train_hmm
from speechread.hmm.training_set import TrainingSet, TrainingUtterance
from speechread.hmm.tree import TreeSettings, convert_alignment, tie_states
from speechread.scoring.outcomes import Task
from speechread.systems.decoder import Decoder, parse_search_metadata
from speechread.systems.gmm import GmmRecognizer
from speechread.systems.single_stream import DecoderSystem
from speechread.systems.system import (
    Capability,
    Recognizer,
    SerializedModel,
    TrainingData,
    TrainingResult,
    UndecodableError,
)
from speechread.systems.training_set import look_up_states
from speechread.systems.tuning import tune_search_weights

# Single Gaussians cannot model the differences between speakers, so the transforms have to remove them.
TARGET_MODEL_TRAINING = GmmTrainingSettings(gaussians=1, passes=1, variance_prior=20)


class SatSystem(DecoderSystem):
    """Speaker-adaptive training: a GMM-HMM on another's features, normalized by an fMLLR transform per speaker.

    A test speaker's transform is estimated from that other system's hypotheses for all of the speaker's utterances.
    """

    capabilities = frozenset({Capability.STATE_SCORES})
    required_capabilities = frozenset({Capability.ALIGNMENTS})

    kind: Literal["sat"] = "sat"
    system: Name = Field(description="The system of kind `hmm` that provides the features, alignments and first pass")
    tying: TreeSettings | None = Field(None, description="Build a new tree on the normalized features")
    training: GmmTrainingSettings = Field(GmmTrainingSettings(), description="The Viterbi training schedule")
    prior_frames: float = Field(500, gt=0, description="The prior weight of the identity transform, in frames")
    rounds: PositiveInt = Field(1, description="The number of decodings that estimate a test speaker's transform")
    training_rounds: PositiveInt = Field(3, description="The number of estimates of each training speaker's transform")

    @property
    def subsystem_names(self) -> tuple[str, ...]:
        return (self.system,)

    @property
    def has_acoustic_model(self) -> bool:
        return True

    @property
    def adapts_to_speaker(self) -> bool:
        return True

    def get_result_notes(self, task: Task, noise: str) -> list[str]:
        return ["adapted"]

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        return TrainingResult(train_sat_system(self, data))

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        topology, acceptor, penalty, lm_weight = parse_search_metadata(serialized.metadata)
        hmm = Hmm.from_arrays(topology, select_by_prefix("hmm", serialized.arrays))
        return SatRecognizer(
            self, _require_gmm_recognizer(serialized.subsystems[self.system]), hmm, acceptor, penalty, lm_weight
        )


@dataclass
class SatRecognizer(Decoder):
    system: SatSystem
    first_pass: GmmRecognizer
    hmm: Hmm
    acceptor: WordModel
    insertion_penalty: float = 0.0
    lm_weight: float = 1.0
    speaker_transform: Floats | None = None  # (D, D + 1); None to adapt to each utterance separately

    @property
    def topology(self) -> Topology:
        return self.hmm.topology

    @property
    def self_loop_probs(self) -> Floats:
        return self.hmm.self_loop_probs

    @property
    def frame_rate(self) -> float:
        return self.first_pass.frame_rate

    @cached_property
    def _estimator(self) -> FmllrEstimator:
        return FmllrEstimator(self.hmm, self.system.prior_frames)

    def transform_features(self, streams: Streams) -> Stream:
        """Compute the speaker-normalized frames (T, D) of `streams`."""
        features = self.first_pass.transform_features(streams)
        transform = self.estimate_transform([features]) if self.speaker_transform is None else self.speaker_transform
        return features.with_values(apply_fmllr(transform, features.values))

    def compute_log_likelihoods(self, streams: Streams) -> Stream:
        return self._score_frames(self.transform_features(streams))

    def adapt_to_speaker(self, utterances: Sequence[Streams]) -> SatRecognizer:
        features = DiskList[Stream]()
        for streams in utterances:
            with suppress(UndecodableError):
                features.append(self.first_pass.transform_features(streams))
        transform, _ = self.estimate_transform(features), self.graph
        adapted = copy(self)  # it shares the graph
        adapted.speaker_transform = transform
        return adapted

    def estimate_transform(self, utterances: Sequence[Stream]) -> Floats:
        """Estimate the transform (D, D + 1) of one speaker's untranscribed `utterances`, the first pass's features."""
        transform = None
        for _ in range(self.system.rounds):
            transform = self._estimator.estimate_transform(self._decode_states(utterances, transform), transform)
        assert transform is not None
        return transform

    def _decode_states(
        self, utterances: Iterable[Stream], transform: Floats | None
    ) -> Iterator[tuple[Floats, Mask, Ints]]:
        """Yield the frames, validity and best states in `topology`; from the first pass if `transform` is None."""
        first_pass = self.first_pass
        for features in utterances:
            with suppress(UndecodableError):
                if transform is None:
                    path = first_pass.decode_path(first_pass.score_frames(features), first_pass.insertion_penalty)
                    states = convert_alignment(first_pass.topology, self.topology, path.states)
                else:
                    scores = self._score_frames(features.with_values(apply_fmllr(transform, features.values)))
                    states = self.decode_path(scores, first_pass.insertion_penalty, first_pass.lm_weight).states
                yield features.values, features.valid, states

    def _score_frames(self, features: Stream) -> Stream:
        return features.with_values(
            self.hmm.compute_log_likelihoods(features.values, features.valid, self.graph.pdf_ids)
        )

    def serialize_model(self) -> SerializedModel:
        arrays = add_prefix("hmm", self.hmm.to_arrays())
        return SerializedModel(self.get_search_metadata(), arrays, subsystems={self.system.system: self.first_pass})


def train_sat_system(system: SatSystem, data: TrainingData) -> SatRecognizer:
    """Train `system` on `data`: each training speaker's transform, the tree, the GMM-HMM, then the search weights."""
    dependency = data.dependencies[system.system]
    first_pass = _require_gmm_recognizer(dependency.recognizer)

    def iter_utterances() -> Iterator[TrainingUtterance]:
        for sample in data.train:
            if (alignment := dependency.alignments.get((utterance := sample.utterance).id)) is not None:
                with suppress(UndecodableError):  # under another video condition than the aligned one
                    features = first_pass.transform_features(sample.streams)
                    states = look_up_states(alignment, features.times)
                    yield TrainingUtterance(features.values, features.valid, utterance.words, utterance.speaker, states)

    training_set, hmm = TrainingSet.from_utterances(iter_utterances(), data.scratch_directory), first_pass.hmm
    for round_index in range(system.training_rounds):
        if round_index:
            hmm, _ = train_hmm(hmm.topology, training_set, TARGET_MODEL_TRAINING)
        training_set = normalize_speakers(FmllrEstimator(hmm, system.prior_frames), training_set)
    topology = hmm.topology
    if system.tying:
        topology, training_set = tie_states(topology, training_set, system.tying)
    hmm, _ = train_hmm(topology, training_set, system.training)
    recognizer = SatRecognizer(system, first_pass, hmm, first_pass.acceptor)
    tune_search_weights(recognizer, data)
    return recognizer


def normalize_speakers(estimator: FmllrEstimator, training_set: TrainingSet) -> TrainingSet:
    """Return `training_set` grouped by speaker, with each speaker's transform from `estimator` applied."""
    speaker_indices = defaultdict(list)
    for index, (*_, speaker) in enumerate(training_set.features):
        speaker_indices[speaker].append(index)

    def iter_normalized() -> Iterator[TrainingUtterance]:
        for indices in speaker_indices.values():
            utterances = map(training_set.__getitem__, indices)
            transform = estimator.estimate_transform((u.frames, u.valid, u.alignment) for u in utterances)
            for utterance in map(training_set.__getitem__, indices):
                yield replace(utterance, frames=apply_fmllr(transform, utterance.frames))

    return TrainingSet.from_utterances(iter_normalized(), training_set.scratch_directory)


def _require_gmm_recognizer(recognizer: Recognizer) -> GmmRecognizer:
    if not isinstance(recognizer, GmmRecognizer):
        raise SpeechreadError(f"the first pass of kind sat must be of kind hmm, not {recognizer.system.kind}")
    return recognizer
