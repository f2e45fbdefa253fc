"""A GMM-HMM system: its settings, its recognizer and its training."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from speechread.arrays import Arrays, Floats, add_prefix, flatten_groups, select_by_prefix, unflatten_groups
from speechread.corpus.grammar import WordModel
from speechread.disk_list import DiskList, DiskMapping
from speechread.features.front_end import FrontEnd, Streams
from speechread.features.stream import Stream
from speechread.hmm.adaptation import Adaptation, AnyAdaptation
from speechread.hmm.alignment import TranscribedUtterance, align_utterance
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.initial_alignment import UNALIGNED
from speechread.hmm.model import Hmm
from speechread.hmm.speakers import MultiSpeakerHmm
from speechread.hmm.topology import Topology
from speechread.hmm.training import GmmTrainingSettings, train_hmm
from speechread.hmm.training_set import TrainingSet
from speechread.hmm.tree import TreeSettings, tie_states
from speechread.scoring.outcomes import Task
from speechread.systems.decoder import fit_decoding_grammar, parse_search_metadata
from speechread.systems.protocols import TranscribedStreams
from speechread.systems.single_stream import SingleStreamSystem
from speechread.systems.single_stream_recognizer import SingleStreamRecognizer
from speechread.systems.speaker_balance import select_balanced_ids
from speechread.systems.system import (
    Capability,
    Recognizer,
    SerializedModel,
    TrainingData,
    TrainingResult,
    UndecodableError,
)
from speechread.systems.training_set import AlignedTrainingSet
from speechread.systems.tuning import tune_search_weights
from speechread.systems.units import AnyUnits, PhoneUnits, WordUnits
from speechread.systems.word_time_estimation import estimate_word_times

SPEAKER_INDEPENDENT = "anyone"


class GmmSystem(SingleStreamSystem):
    """A GMM-HMM system on one feature stream, with optional transforms and speaker-adapted models."""

    capabilities = frozenset(Capability) - {Capability.SPEAKER_EMBEDDINGS}

    kind: Literal["hmm"] = "hmm"
    units: AnyUnits = Field(WordUnits(), description="The modeling units; ignored if `align_with` is set")
    start: Literal["word_times", "flat"] = Field(
        "word_times",
        description="The initial alignment: from word times or a flat start. Untimed utterances get a flat start",
    )
    estimate_word_times: bool = Field(
        False,
        description="Replace the flat start with word times estimated from `feature`, which then also size the `units`",
    )
    copies: int = Field(0, ge=0, le=20, description="The number of augmented copies added to the training set")
    copy_hours: float | None = Field(
        None, gt=0, description="The maximum total duration of the copies, in hours; at least one copy is always added"
    )
    tying: TreeSettings | None = Field(
        None, description="Build a decision tree of context-dependent states; unset: keep the states of `align_with`"
    )
    speaker_limit: float | None = Field(
        None, ge=1, description="Train on at most this many times the median speaker's utterances of each speaker"
    )
    scoring_rate: float | None = Field(
        None, gt=0, description="In decoding, score about this many frames per second, and interpolate the others"
    )
    training: GmmTrainingSettings = Field(GmmTrainingSettings(), description="The Viterbi training schedule")
    adaptation: AnyAdaptation | None = Field(
        None,
        description="Also adapt a model to each training speaker, for the tasks speakers, cut_words and phones",
    )

    @property
    def is_lexicon_required(self) -> bool:
        return isinstance(self.units, PhoneUnits)

    @property
    def has_augmentation(self) -> bool:
        return self.copies > 0

    @property
    def tasks(self) -> frozenset[Task]:
        tasks: set[Task] = {"transcribe", "cut_words"}
        if self.adaptation:
            tasks |= {"speakers", "phones"}
        return frozenset(tasks)

    def find_unused_settings(self, tasks: Collection[Task]) -> dict[str, str]:
        if not self.adaptation or set(tasks) - {"transcribe"}:
            return {}
        return {
            "adaptation": "only the tasks speakers, cut_words and phones use it, and no experiment gives this system "
            "one; set it to null, or adapt to test speakers with a system of `kind: pooled`"
        }

    def get_result_notes(self, task: Task, noise: str) -> list[str]:
        return super().get_result_notes(task, noise) + (["adapted"] if self.adaptation and task != "transcribe" else [])

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        return train_gmm_system(self, data)

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        return GmmRecognizer.from_serialized(self, serialized)


@dataclass
class GmmRecognizer(SingleStreamRecognizer):
    system: GmmSystem
    front_ends: dict[str, FrontEnd]
    transform_parameters: list[Arrays]  # one entry per transform
    hmm: Hmm
    speaker_hmms: dict[str, Hmm]  # the adapted model of each enrolled speaker
    acceptor: WordModel
    insertion_penalty: float
    lm_weight: float = 1.0

    @property
    def topology(self) -> Topology:
        return self.hmm.topology

    @property
    def self_loop_probs(self) -> Floats:
        return self.hmm.self_loop_probs

    @property
    def frame_rate(self) -> float:
        return self.system.rate

    @property
    def speaker_names(self) -> list[str]:
        return list(self.speaker_hmms)

    @cached_property
    def multi_speaker_hmm(self) -> MultiSpeakerHmm:
        return MultiSpeakerHmm(self.speaker_hmms)

    @cached_property
    def _speaker_independent_hmm(self) -> MultiSpeakerHmm:
        return MultiSpeakerHmm({SPEAKER_INDEPENDENT: self.hmm})

    def score_speakers(self, streams: Streams) -> dict[str, float]:
        """Compute each enrolled speaker's log likelihood of `streams` on the speaker-independent alignment.

        Silence frames are excluded, because they characterize the channel and not the speaker.
        """
        if not self.speaker_hmms:
            return super().score_speakers(streams)
        features = self.transform_features(streams)
        states = self.decode_path(self.score_frames(features), self.insertion_penalty).states
        is_speech = features.valid & ~np.isin(states, self.topology.silence_states)
        if not is_speech.any():
            raise UndecodableError("no speech was found: the alignment has no valid speech frame")
        return self.multi_speaker_hmm.score_alignment(features.values[is_speech], states[is_speech])

    def score_words(self, segment: Stream, candidates: Sequence[tuple[str | None, str]]) -> list[float]:
        """Compute the log likelihood of `segment` (T, D) for each (speaker, word) in `candidates`.

        The speaker None selects the speaker-independent model.
        """
        hmm = self.multi_speaker_hmm if candidates[0][0] else self._speaker_independent_hmm
        return hmm.score_words(
            segment.values, segment.valid, [(name or SPEAKER_INDEPENDENT, word) for name, word in candidates]
        )

    def score_frames(self, features: Stream) -> Stream:
        stride = max(1, round(self.system.rate / (self.system.scoring_rate or self.system.rate)))
        scores = self.hmm.compute_log_likelihoods(features.values, features.valid, self.graph.pdf_ids, stride)
        return features.with_values(scores)

    def adapt_gmms(self, adaptation: Adaptation, utterances: Sequence[TranscribedStreams]) -> GmmRecognizer:
        """Return a copy with `adaptation` applied on one speaker's `utterances`; itself if none has a valid frame."""
        examples = []
        for streams, words in utterances:
            with suppress(UndecodableError):  # a multi-stream system may have decoded it from its other stream alone
                features, graph = self.transform_features(streams), build_alignment_graph(self.topology, words)
                examples.append(TranscribedUtterance(features.values, features.valid, graph))
        if not examples:
            return self
        alignments = [align_utterance(self.hmm, example) for example in examples]
        return replace(self, hmm=adaptation.adapt_hmm(self.hmm, examples, alignments, realign=True))

    def serialize_model(self) -> SerializedModel:
        arrays = add_prefix("hmm", self.hmm.to_arrays()) | flatten_groups("transforms", self.transform_parameters)
        arrays |= flatten_groups("speakers", [hmm.to_arrays() for hmm in self.speaker_hmms.values()])
        metadata = {"speakers": list(self.speaker_hmms), **self.get_search_metadata()}
        return SerializedModel(metadata, arrays, self.front_ends)

    @classmethod
    def from_serialized(cls, system: GmmSystem, serialized: SerializedModel) -> GmmRecognizer:
        """Restore the recognizer of `system` from the `serialized` output of `serialize_model`."""
        topology, acceptor, penalty, lm_weight = parse_search_metadata(serialized.metadata)
        names = serialized.metadata["speakers"]
        groups = zip(names, unflatten_groups("speakers", serialized.arrays, len(names)), strict=True)
        speaker_hmms = {name: Hmm.from_arrays(topology, arrays) for name, arrays in groups}
        hmm = Hmm.from_arrays(topology, select_by_prefix("hmm", serialized.arrays))
        parameters = unflatten_groups("transforms", serialized.arrays, len(system.transforms))
        return cls(system, serialized.front_ends, parameters, hmm, speaker_hmms, acceptor, penalty, lm_weight)


def train_gmm_system(system: GmmSystem, data: TrainingData) -> TrainingResult:
    """Train `system` on `data`: transforms, GMM-HMM, speaker-adapted models, then the insertion penalty."""
    use_word_times, all_data = system.start == "word_times", data
    if system.speaker_limit:
        selected_ids = select_balanced_ids([sample.utterance for sample in data.train], system.speaker_limit)
        data = replace(data, train=[sample for sample in data.train if sample.utterance.id in selected_ids])
    if system.estimate_word_times and not system.align_with:
        samples = estimate_word_times(system, data, system.units, use_word_times)
        data, use_word_times = replace(data, train=samples), True
    corpus = AlignedTrainingSet(system, data, system.units, use_word_times)
    copy_count: float = system.copies
    if system.copy_hours:
        copy_count = min(copy_count, max(1, system.copy_hours * 3600 * system.rate / corpus.frame_count))
    training_set, parameters, flat_start_indices = corpus.build_training_set(round(copy_count * len(corpus.samples)))
    topology = corpus.topology
    if system.tying:
        if not system.align_with:  # a tree needs a trained alignment
            _, training_set = train_hmm(topology, training_set, system.training, flat_start_indices)
        topology, training_set = tie_states(topology, training_set, system.tying, len(corpus.samples))
        flat_start_indices = []
    hmm, training_set = train_hmm(topology, training_set, system.training, flat_start_indices)

    timed_alignments = DiskMapping[Floats](data.scratch_directory)
    for aligned, states in zip(corpus.iter_original_utterances(), training_set.alignments, strict=False):
        if states[0] == UNALIGNED:
            corpus.exclude_utterance(aligned.sample.utterance, "it has fewer frames than its transcript has HMM states")
        else:
            timed_alignments.add_item(aligned.sample.utterance.id, np.column_stack([aligned.times, states]))
    corpus.report_exclusions()
    acceptor = fit_decoding_grammar(all_data, corpus.topology)
    speaker_hmms = _adapt_speaker_hmms(system, hmm, training_set, [s.utterance.speaker for s in corpus.samples])
    recognizer = GmmRecognizer(system, data.front_ends, parameters, hmm, speaker_hmms, acceptor, insertion_penalty=0.0)
    tune_search_weights(recognizer, data)
    return TrainingResult(recognizer, timed_alignments)


def _adapt_speaker_hmms(
    system: GmmSystem, hmm: Hmm, training_set: TrainingSet, speakers: Sequence[str]
) -> dict[str, Hmm]:
    """Adapt `hmm` to each speaker, if `system` has `adaptation`. `speakers` labels the original utterances."""
    if not system.adaptation:
        return {}
    speaker_indices = defaultdict(list)
    for index, speaker in enumerate(speakers):
        speaker_indices[speaker].append(index)
    speaker_hmms, realign = {}, system.training.realign_every > 0
    for speaker, indices in sorted(speaker_indices.items()):
        utterances = (training_set[index] for index in indices)
        examples = DiskList(
            (TranscribedUtterance(u.frames, u.valid, build_alignment_graph(hmm.topology, u.words)) for u in utterances),
            training_set.scratch_directory,
        )
        alignments = [training_set.alignments[index] for index in indices]
        speaker_hmms[speaker] = system.adaptation.adapt_hmm(hmm, examples, alignments, realign)
    return speaker_hmms
