"""The training utterances of a single-stream system: validated, aligned, augmented and transformed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from speechread.arrays import Arrays, Floats, Ints, create_rng
from speechread.augmentation.augmenter import Augmenter
from speechread.corpus.utterance import Utterance
from speechread.disk_list import DiskList
from speechread.errors import SpeechreadError, check_failure_rate, format_names
from speechread.features.activity import compute_standardized_change
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream, find_nearest_indices
from speechread.hmm import initial_alignment
from speechread.hmm.topology import Topology
from speechread.hmm.training_set import TrainingSet, TrainingUtterance
from speechread.runtime.warning_records import log_warning
from speechread.systems.protocols import StateScorer, require_capability
from speechread.systems.single_stream import SingleStreamSystem
from speechread.systems.system import TrainingData, UndecodableError
from speechread.systems.units import UnitSettings

MAX_FAILURE_RATE = 0.1  # of the training utterances; a higher rate indicates an error in the corpus or settings
# Adjacent frames are strongly correlated, so a large set's transforms are estimated on a strided subset.
MIN_TRANSFORM_FRAMES, MAX_TRANSFORM_STRIDE = 250_000, 4


@dataclass(frozen=True)
class AlignedUtterance:
    """An original or augmented utterance with its untransformed features and its alignment."""

    sample: UtteranceFeatures
    times: Floats  # (T,) in seconds, at the system's frame rate
    states: Ints  # (T,) HMM state ids
    is_flat_start: bool = False  # `states` comes from neither word times nor another system's alignment
    source_index: int | None = None  # of an augmented utterance's original in `AlignedTrainingSet.samples`


def look_up_states(alignment: Floats, times: Floats) -> Ints:
    """Look up the nearest HMM state for each of `times` (N,) in a stored `alignment` (T, 2) of times and states."""
    states: Ints = alignment[find_nearest_indices(alignment[:, 0], times), 1].astype(int)
    return states


class AlignedTrainingSet:
    """The usable utterances of `data.train`, with the topology and initial alignments for `system`.

    `system.align_with` provides both if it is set. Otherwise `units` builds the topology, and `use_word_times`
    selects word times over a flat start. Only the utterances' metadata stays in memory.
    """

    def __init__(
        self, system: SingleStreamSystem, data: TrainingData, units: UnitSettings | None, use_word_times: bool = True
    ) -> None:
        self._system, self._data = system, data
        self._exclusions: dict[str, str] = {}
        usable = []
        for sample in data.train:
            try:
                system.concatenate_features(sample.streams)  # not kept: the whole corpus would not fit in memory
                usable.append(sample)
            except UndecodableError as error:
                self.exclude_utterance(sample.utterance, str(error))
        self._check_exclusion_rate()
        self.sentences = {sample.utterance.words for sample in usable}
        self._words = {word for sentence in self.sentences for word in sentence}
        self.topology, alignments = self._resolve_topology(units, [sample.utterance for sample in usable])
        self.samples = usable
        self._alignments = DiskList[tuple[Floats, Ints]]((), data.scratch_directory)
        self.flat_start_indices: set[int] = set()
        self.frame_count = 0  # of the original utterances
        for index, sample in enumerate(usable):
            times, states, is_flat_start = self._align_sample(sample, alignments, use_word_times)
            self._alignments.append((times, states))
            self.frame_count += len(times)
            if is_flat_start:
                self.flat_start_indices.add(index)

    def get_original_utterance(self, index: int) -> AlignedUtterance:
        """Return `samples[index]` with its initial alignment."""
        return AlignedUtterance(self.samples[index], *self._alignments[index], index in self.flat_start_indices)

    def iter_original_utterances(self) -> Iterator[AlignedUtterance]:
        """Yield each of `samples` with its initial alignment."""
        return map(self.get_original_utterance, range(len(self.samples)))

    def build_training_set(self, augmented_count: int) -> tuple[TrainingSet, list[Arrays], list[int]]:
        """Fit the transforms on `samples` and `augmented_count` augmented utterances, and apply them.

        Returns:
            The transformed utterances, with the augmented ones last; the parameters of each transform; and the
            indices of the utterances that have a flat start.
        """
        # An `Utterance` is slow to pickle, so it is left out.
        copies = islice(self.iter_augmented_utterances(max(1, augmented_count // len(self.samples))), augmented_count)
        records = ((a.source_index or 0, a.sample.streams, a.times, a.states, a.is_flat_start) for a in copies)
        augmented = DiskList(records, self._data.scratch_directory)

        def iter_utterances() -> Iterator[AlignedUtterance]:
            yield from self.iter_original_utterances()
            for index, streams, times, states, is_flat_start in augmented:
                sample = UtteranceFeatures(self.samples[index].utterance, streams)
                yield AlignedUtterance(sample, times, states, is_flat_start, index)

        frame_count = self.frame_count * (1 + augmented_count / len(self.samples))
        stride = min(max(int(frame_count / MIN_TRANSFORM_FRAMES), 1), MAX_TRANSFORM_STRIDE)
        parameters, flat_start_indices = self.fit_transforms(iter_utterances, stride), []

        def iter_transformed() -> Iterator[TrainingUtterance]:
            for index, aligned in enumerate(iter_utterances()):
                (stream, states), utterance = self.prepare_frames(aligned, parameters), aligned.sample.utterance
                if aligned.is_flat_start:
                    flat_start_indices.append(index)
                yield TrainingUtterance(stream.values, stream.valid, utterance.words, utterance.speaker, states)

        training_set = TrainingSet.from_utterances(iter_transformed(), self._data.scratch_directory)
        return training_set, parameters, flat_start_indices

    def exclude_utterance(self, utterance: Utterance, reason: str) -> None:
        """Record that `utterance` is excluded from training for `reason`; `report_exclusions` logs it."""
        self._exclusions[utterance.id] = reason

    def iter_augmented_utterances(self, copy_count: int = 1) -> Iterator[AlignedUtterance]:
        """Yield those of `Augmenter.iter_augmented_utterances`, each with its original's alignment at its speed."""
        data, babble_utterances = self._data, [sample.utterance for sample in self.samples]
        rng = create_rng(data.seed, "variation")
        augmenter = Augmenter(self._system.variation, babble_utterances, data.front_ends, rng, data.tracks)
        for index, streams, speed in augmenter.iter_augmented_utterances(self.samples, copy_count):
            original, utterance = self.get_original_utterance(index), self.samples[index].utterance
            with suppress(UndecodableError):  # speed perturbation can leave a one-frame utterance empty
                narrow_streams = {name: stream.with_values(stream.values[:, :1]) for name, stream in streams.items()}
                times, start = self._system.concatenate_features(narrow_streams).times, utterance.start
                states = original.states[find_nearest_indices(original.times, start + (times - start) * speed)]
                sample = UtteranceFeatures(utterance, streams)
                yield replace(original, sample=sample, times=times, states=states, source_index=index)

    def fit_transforms(
        self, iter_utterances: Callable[[], Iterable[AlignedUtterance]], stride: int = 1
    ) -> list[Arrays]:
        """Estimate each transform's parameters in order, on one of every `stride` valid frames.

        `iter_utterances` is called once for each transform.
        """
        parameters: list[Arrays] = []

        def iter_frames() -> Iterator[tuple[Floats, Ints]]:
            for index, aligned in enumerate(iter_utterances()):
                stream, states = self.prepare_frames(aligned, parameters)
                rows = np.flatnonzero(stream.valid)[index % stride :: stride]
                yield stream.values[rows], states[rows]

        for transform in self._system.transforms:
            parameters.append(transform.fit_parameters(iter_frames()))
        return parameters

    def prepare_frames(
        self, aligned: AlignedUtterance, parameters: Sequence[Arrays], margin: int = 5
    ) -> tuple[Stream, Ints]:
        """Return the features (T, D) of `aligned`, transformed with `parameters`, and its HMM states (T,).

        An augmented utterance's leading and trailing silence is trimmed to `margin` frames.
        """
        stream = self._system.apply_transforms(self._system.concatenate_features(aligned.sample.streams), parameters)
        speech_indices = np.flatnonzero(~self.topology.is_silence_pdf[self.topology.get_pdf_ids(aligned.states)])
        if aligned.source_index is None or not len(speech_indices):
            return stream, aligned.states
        chunk = slice(max(0, speech_indices[0] - margin), speech_indices[-1] + 1 + margin)
        return Stream(stream.values[chunk], stream.times[chunk], stream.valid[chunk]), aligned.states[chunk]

    def report_exclusions(self) -> None:
        """Log a warning for each excluded utterance, or raise if they exceed MAX_FAILURE_RATE."""
        self._check_exclusion_rate()
        for utterance_id, reason in self._exclusions.items():
            log_warning("is left out of training", utterance_id, f"{utterance_id} is left out of training: {reason}")

    def _check_exclusion_rate(self) -> None:
        utterance_count = len({sample.utterance.id for sample in self._data.train})
        if not utterance_count:
            raise SpeechreadError("there is no training utterance; check the tasks of the split and of the subset")
        check_failure_rate(self._exclusions, utterance_count, MAX_FAILURE_RATE, "training utterances cannot be used")

    def _resolve_topology(
        self, units: UnitSettings | None, utterances: list[Utterance]
    ) -> tuple[Topology, Mapping[str, Floats]]:
        """Return the topology, and the alignments of `align_with` if it is set."""
        if (name := self._system.align_with) is None:
            assert units is not None
            return units.build_topology(utterances, self._data.lexicon), {}
        aligner = self._data.dependencies[name]
        topology = require_capability(aligner.recognizer, StateScorer).topology
        if missing := sorted(self._words - topology.lexicon.keys()):
            raise SpeechreadError(f"align_with: {name} had no usable utterance with {format_names(missing)}")
        return topology, aligner.alignments

    def _align_sample(
        self, sample: UtteranceFeatures, alignments: Mapping[str, Floats], use_word_times: bool
    ) -> tuple[Floats, Ints, bool]:
        """Return the frame times (T,) and initial states (T,) of `sample`, and whether those are a flat start."""
        utterance, stream = sample.utterance, self._system.concatenate_features(sample.streams)
        if (alignment := alignments.get(utterance.id)) is not None:
            states = look_up_states(alignment, stream.times)
        elif utterance.timed_words and use_word_times:
            word_times = [(word.start, word.end) for word in utterance.timed_words]
            boundaries = np.searchsorted(stream.times, word_times).tolist()
            word_spans = [(word, start, end) for word, (start, end) in zip(utterance.words, boundaries, strict=True)]
            states = initial_alignment.align_from_word_spans(self.topology, word_spans, len(stream))
        else:
            change = compute_standardized_change(stream.values)
            states = initial_alignment.align_flat_start(self.topology, utterance.words, change)
            return stream.times, states, True
        return stream.times, states, False
