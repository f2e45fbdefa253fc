"""Estimation of word times after a flat start.

A model overfits the alignment errors of its training utterances, and realignment reproduces them, so a rare word
stays misaligned. Each utterance is therefore aligned with a leave-one-out model.
"""

from collections.abc import Callable, Container

import numpy as np

from speechread.arrays import Ints
from speechread.hmm.graph import Graph
from speechread.hmm.initial_alignment import UNALIGNED, align_from_word_spans
from speechread.hmm.leave_one_out import LeaveOneOutGaussians
from speechread.hmm.search import LabelSpan, find_best_path
from speechread.hmm.topology import Topology
from speechread.hmm.training_set import TrainingSet, TrainingUtterance

PRIOR_FRAMES = 30  # the weight of the global speech mean; a rare word's times then follow from its neighbors'
# Fixed, or a word whose initial alignment includes silence would learn a long duration.
WORD_SELF_LOOP_PROB, SILENCE_SELF_LOOP_PROB = 0.7, 0.9


def realign_leave_one_out(
    topology: Topology,
    training_set: TrainingSet,
    build_graph: Callable[[tuple[str, ...]], Graph],
    indices: Container[int],
) -> TrainingSet:
    """Realign the utterances of `training_set` at `indices` once. `build_graph` maps a transcript to its graph.

    Only the word times are kept: after a poor initialization some states have one frame, and never regain occupancy.
    """
    find_word_spans = create_leave_one_out_aligner(topology, training_set, build_graph)

    def realign_utterance(utterance: TrainingUtterance) -> Ints:
        spans, length = find_word_spans(utterance), len(utterance.frames)
        return np.full(length, UNALIGNED) if spans is None else align_from_word_spans(topology, spans, length)

    return training_set.replace_alignments(
        realign_utterance(training_set[index]) if index in indices else alignment
        for index, alignment in enumerate(training_set.alignments)
    )


def create_leave_one_out_aligner(
    topology: Topology, training_set: TrainingSet, build_graph: Callable[[tuple[str, ...]], Graph]
) -> Callable[[TrainingUtterance], list[LabelSpan] | None]:
    """Estimate one Gaussian per pdf, with a tied variance, from the alignments of `training_set`.

    Returns:
        A function that finds the word spans of an utterance of that set, without that utterance's statistics. It
        returns None if the graph from `build_graph` has no path.
    """
    blocks = ((frames, topology.get_pdf_ids(states)) for frames, states in training_set.iter_blocks())
    gaussians = LeaveOneOutGaussians(topology, blocks, training_set[0].frames.shape[1], PRIOR_FRAMES)
    is_speech_pdf = ~topology.is_silence_pdf
    self_loop_probs = np.where(is_speech_pdf[topology.state_pdf_ids], WORD_SELF_LOOP_PROB, SILENCE_SELF_LOOP_PROB)

    def find_word_spans(utterance: TrainingUtterance) -> list[LabelSpan] | None:
        graph, aligned_pdf_ids = build_graph(utterance.words), topology.get_pdf_ids(utterance.alignment)
        scores = gaussians.score_pdfs(utterance.frames, utterance.valid, aligned_pdf_ids, graph.pdf_ids)
        path = find_best_path(graph, scores, self_loop_probs)
        return path.spans if path else None

    return find_word_spans
