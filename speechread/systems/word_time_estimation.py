"""Estimation of word times from features and transcripts alone, for a corpus with no audio.

Viterbi training from a flat start misaligns many words of a video. Here, LDA on the current alignment alternates with
leave-one-out realignment. The constants were chosen on Lombard GRID's training speakers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.corpus.utterance import TimedWord
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.features.transforms import (
    LdaTransform,
    NormalizeTransform,
    PcaTransform,
    SpliceTransform,
)
from speechread.hmm.graph import Graph, build_alignment_graph
from speechread.hmm.initial_alignment import UNALIGNED
from speechread.hmm.topology import Topology
from speechread.hmm.training import MAX_CACHED_GRAPHS
from speechread.hmm.training_set import TrainingSet, TrainingUtterance
from speechread.hmm.word_times import create_leave_one_out_aligner, realign_leave_one_out
from speechread.systems.single_stream import SingleStreamSystem
from speechread.systems.system import TrainingData
from speechread.systems.training_set import AlignedTrainingSet
from speechread.systems.units import UnitSettings, WordUnits

FRAME_RATE = 1 / 0.015  # Hz; a word of ten states lasts at least 150 ms
ITERATION_COUNT = 4  # each has one LDA estimate and two realignments
PAUSE_COST = 20.0  # nats for a silence between words; without it, silence absorbs the steady parts of words
# Subtracting the mean would make the silence around an isolated word depend on that word, which then absorbs it.
BASE_TRANSFORMS = (NormalizeTransform(centre="median", scale="together"), PcaTransform(dimensions=20))
SPLICE, LDA = SpliceTransform(context=2, seconds=0.06), LdaTransform(dimensions=12)


def estimate_word_times(
    system: SingleStreamSystem, data: TrainingData, units: UnitSettings, use_word_times: bool
) -> Sequence[UtteranceFeatures]:
    """Return `data.train` with word times estimated from the features of `system`, with HMMs of `units`.

    With `use_word_times`, an utterance keeps any that it has. One that cannot be aligned gets none.
    """
    samples = data.train if use_word_times else [_set_word_times(sample, ()) for sample in data.train]
    if all(sample.utterance.timed_words for sample in samples if sample.utterance.words):
        return samples
    if isinstance(units, WordUnits):
        units = units.model_copy(update={"seconds_per_state": None})
    system = system.model_copy(update={"rate": FRAME_RATE, "transforms": BASE_TRANSFORMS})
    corpus = AlignedTrainingSet(system, replace(data, train=samples), units)
    base_set, _, flat_start_indices = corpus.build_training_set(augmented_count=0)
    topology, indices = corpus.topology, set(flat_start_indices)
    build_graph = lru_cache(MAX_CACHED_GRAPHS)(partial(_build_graph_with_pause_cost, topology))
    for iteration in range(1, ITERATION_COUNT + 1):
        training_set = realign_leave_one_out(topology, _apply_lda(base_set), build_graph, indices)
        if iteration < ITERATION_COUNT:
            training_set = realign_leave_one_out(topology, training_set, build_graph, indices)
            base_set = replace(base_set, alignments=training_set.alignments)

    find_word_spans, timed_words = create_leave_one_out_aligner(topology, training_set, build_graph), {}
    for index in flat_start_indices:
        origin = corpus.get_original_utterance(index).times[0] - 0.5 / FRAME_RATE
        timed_words[id(corpus.samples[index])] = tuple(
            TimedWord(word, origin + start / FRAME_RATE, origin + end / FRAME_RATE)
            for word, start, end in find_word_spans(training_set[index]) or ()
        )
    # The key is the object, since an utterance has one sample for each video condition.
    return [_set_word_times(s, timed_words.get(id(s), s.utterance.timed_words)) for s in samples]


def _set_word_times(sample: UtteranceFeatures, timed_words: tuple[TimedWord, ...]) -> UtteranceFeatures:
    return replace(sample, utterance=replace(sample.utterance, timed_words=timed_words))


def _build_graph_with_pause_cost(topology: Topology, words: tuple[str, ...]) -> Graph:
    graph = build_alignment_graph(topology, words)
    is_pause = (graph.label_mask == 0) & (graph.sources > 0) & (graph.sources < len(words))
    return replace(graph, weights=graph.weights - PAUSE_COST * is_pause)


def _apply_lda(training_set: TrainingSet) -> TrainingSet:
    """Return `training_set` spliced and projected by an LDA whose classes are its aligned states."""

    def splice_frames(utterance: TrainingUtterance) -> Stream:
        stream = Stream(utterance.frames, np.arange(len(utterance.frames)) / FRAME_RATE, utterance.valid)
        return stream.with_values(SPLICE.transform_stream(stream, FRAME_RATE, {}))

    def iter_labeled_frames() -> Iterator[tuple[Floats, Ints]]:
        for utterance in training_set:
            is_labeled = utterance.valid & (utterance.alignment != UNALIGNED)
            yield splice_frames(utterance).values[is_labeled], utterance.alignment[is_labeled]

    parameters = LDA.fit_parameters(iter_labeled_frames())
    projected = (
        replace(u, frames=LDA.transform_stream(splice_frames(u), FRAME_RATE, parameters)) for u in training_set
    )
    return TrainingSet.from_utterances(projected, training_set.scratch_directory)
