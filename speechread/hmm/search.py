"""The Viterbi search. It is exact on an expanded graph, and beam-pruned on a composed one."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.errors import SpeechreadError
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.graph import Graph, build_alignment_graph
from speechread.hmm.lattice import Lattice
from speechread.hmm.trellis import Trellis
from speechread.runtime.kernels import Kernel

MAX_BACKPOINTER_BYTES = 2_000_000_000


class LabelSpan(NamedTuple):
    label: str
    start: int  # frame
    end: int  # frame, exclusive


@dataclass(frozen=True)
class ViterbiPath:
    graph: Graph
    score: float
    nodes: Ints  # (T,)
    arc_start_frames: Ints  # the frames at which an arc is entered
    final_scores: Floats  # (J,) the best score of a path that ends in each graph state
    lattice: Lattice | None = None  # if the search had a `lattice_beam`

    @property
    def states(self) -> Ints:
        return self.graph.node_states[self.nodes]

    @property
    def columns(self) -> Ints:
        """(T,) each frame's column in the log likelihoods that were searched."""
        return self.graph.columns[self.nodes]

    @property
    def span_targets(self) -> list[int]:
        """The state of the word acceptor in which each of `spans` ends."""
        arcs = [arc for arc in self._arcs if self.graph.labels[arc] is not None]
        targets: list[int] = self.graph.acceptor_states[self.graph.targets[arcs]].tolist()
        return targets

    @property
    def _arcs(self) -> list[int]:
        arcs: list[int] = np.searchsorted(self.graph.node_offsets, self.nodes[self.arc_start_frames]).tolist()
        return arcs

    @cached_property
    def spans(self) -> list[LabelSpan]:
        """The labelled arcs along the path, each with its continuation arcs."""
        arcs = zip(self._arcs, self.arc_start_frames.tolist(), strict=True)
        starts = [(self.graph.labels[arc], frame) for arc, frame in arcs if not self.graph.is_continuation[arc]]
        pairs = pairwise([*starts, (None, len(self.nodes))])
        return [LabelSpan(label, start, end) for (label, start), (_, end) in pairs if label is not None]

    def compute_acoustic_score(self, log_likelihoods: Floats, self_loop_probs: Floats) -> float:
        """Compute the part of `score` that the searched `log_likelihoods` and `self_loop_probs` contribute."""
        is_exit = np.diff(self.nodes, append=-1) != 0
        is_exit[self.arc_start_frames - 1] = True  # an arc of one node may follow itself
        loop_probs = self_loop_probs[self.states]
        emissions = log_likelihoods[np.arange(len(self.nodes)), self.columns]
        return float(emissions.sum(dtype=float) + np.log(np.where(is_exit, 1 - loop_probs, loop_probs)).sum())


def find_best_path(
    graph: Graph | ComposedGraph,
    log_likelihoods: Floats,
    self_loop_probs: Floats,
    insertion_penalty: float = 0.0,
    lm_weight: float = 1.0,
    lattice_beam: float = 0.0,
) -> ViterbiPath | None:
    """Find the Viterbi path through `graph`, or return None if there is no path of T frames.

    Args:
        log_likelihoods: (T, U) in nats, with a column for each of `graph.pdf_ids`, from any acoustic model.
        self_loop_probs: (S,) by HMM state.
        insertion_penalty: the cost of each labelled arc, in nats.
        lm_weight: the positive factor on the graph's weights.
        lattice_beam: if positive, the path gets the lattice of the paths within this many nats of it.
    """
    assert log_likelihoods.shape[1] == len(graph.pdf_ids), "the kernels have no bounds checks"
    if isinstance(graph, ComposedGraph):
        return _find_pruned_path(graph, log_likelihoods, self_loop_probs, insertion_penalty, lm_weight, lattice_beam)
    frame_count, node_count, state_count = len(log_likelihoods), len(graph.columns), len(graph.final_weights)
    lattice_bytes = 8 * len(graph.sources) + 20 * state_count if lattice_beam else 0
    if frame_count * (node_count + 4 * state_count + lattice_bytes) > MAX_BACKPOINTER_BYTES:
        raise SpeechreadError(
            f"the search exceeds its memory limit: frame_count={frame_count}, node_count={node_count}; "
            "cut the recording into segments, or use a smaller grammar"
        )
    loop_probs = self_loop_probs.take(graph.node_states).astype(float, copy=False)
    # A path exits each node once, so every frame is scored as a self-loop and the arc weight corrects for the exits.
    exit_weights = np.add.reduceat(np.log(1 / loop_probs - 1), graph.node_offsets[:-1])
    weights = lm_weight * graph.weights - insertion_penalty * graph.label_mask + exit_weights
    backpointers = np.empty((frame_count, node_count), np.uint8), np.empty((frame_count, state_count), np.int32)
    scores = np.ascontiguousarray(log_likelihoods, np.float32)
    scratch, final_scores = np.empty((3, node_count + 1)), np.empty(state_count)
    epsilon_weights, history_count = lm_weight * graph.epsilon_weights, frame_count if lattice_beam else 0
    history = np.empty((history_count, len(weights))), np.empty((history_count + 1, state_count))
    arcs = *graph.unsigned_indices, np.log(loop_probs), weights, graph.epsilon_arcs, epsilon_weights
    _run_viterbi(scores, *arcs, scratch, final_scores, *backpointers, *history)
    final_scores += lm_weight * graph.final_weights
    if not frame_count or final_scores[final_state := final_scores.argmax()] == -np.inf:
        return None
    nodes, is_arc_start = np.empty(frame_count, np.int64), np.zeros(frame_count, np.uint8)
    _trace_back(*backpointers, graph.sources, graph.node_offsets, final_state, nodes, is_arc_start)
    trellis = Trellis(backpointers[0], *history, epsilon_weights, final_scores)
    lattice = trellis.build_lattice(graph, lattice_beam) if lattice_beam else None
    return ViterbiPath(graph, float(final_scores[final_state]), nodes, is_arc_start.nonzero()[0], final_scores, lattice)


def _find_pruned_path(
    graph: ComposedGraph,
    log_likelihoods: Floats,
    self_loop_probs: Floats,
    insertion_penalty: float,
    lm_weight: float,
    lattice_beam: float,
) -> ViterbiPath | None:
    """Find the words with the beam search, which stores no state sequence, then align them with the exact search."""
    arguments = log_likelihoods, self_loop_probs, insertion_penalty, lm_weight
    if (sequence := graph.find_word_sequence(*arguments, lattice_beam)) is None:
        return None
    linear = build_alignment_graph(graph.topology, sequence.words).with_pdf_ids(graph.pdf_ids)
    states = np.array(sequence.states)[linear.acceptor_states]
    linear = replace(linear, final_weights=linear.final_weights + sequence.weight, acceptor_states=states)
    path = find_best_path(linear, *arguments, lattice_beam)
    return path and replace(path, lattice=sequence.lattice or path.lattice)


@Kernel
def _run_viterbi(
    log_likelihoods: Floats,
    columns: Ints,
    sources: Ints,
    targets: Ints,
    node_offsets: Ints,
    self_loop_weights: Floats,
    weights: Floats,
    epsilon_arcs: Ints,
    epsilon_weights: Floats,
    scratch: Floats,
    state_scores: Floats,  # output: each graph state's best score after the last frame
    node_backpointers: Ints,  # output: whether each node's best predecessor is the previous node
    arc_backpointers: Ints,  # output: the last emitting arc of the best path into each graph state
    arc_history: Floats,  # output, unless it has no rows: `Trellis.arc_scores`
    state_history: Floats,  # output, likewise: `Trellis.state_scores`
) -> None:
    scratch.fill(-np.inf)
    state_scores.fill(-np.inf)
    best, entering, leaving = scratch[0], scratch[1], scratch[2]  # the last two are `best`, shifted by one node
    state_scores[0] = 0.0
    for arc in range(len(epsilon_weights)):
        source, target = epsilon_arcs[arc, 0], epsilon_arcs[arc, 1]
        state_scores[target] = max(state_scores[target], state_scores[source] + epsilon_weights[arc])
    for state in range(len(state_scores)):
        state_history[0, state] = state_scores[state]
    for t in range(len(log_likelihoods)):
        for arc in range(len(sources)):
            entering[node_offsets[arc]] = state_scores[sources[arc]] + weights[arc]
        row, transitions = log_likelihoods[t], node_backpointers[t]
        for node in range(len(columns)):
            leaving[node + 1] = row[columns[node]]
        for node in range(len(columns)):
            transitions[node] = is_transition = entering[node] > best[node]
            previous = entering[node] if is_transition else best[node]
            best[node] = leaving[node + 1] = previous + (leaving[node + 1] + self_loop_weights[node])
        state_scores.fill(-np.inf)
        for arc in range(len(sources)):
            if leaving[node_offsets[arc + 1]] > state_scores[targets[arc]]:
                state_scores[targets[arc]] = leaving[node_offsets[arc + 1]]
                arc_backpointers[t, targets[arc]] = arc
        for arc in range(len(epsilon_weights)):
            source, target = epsilon_arcs[arc, 0], epsilon_arcs[arc, 1]
            if state_scores[source] + epsilon_weights[arc] > state_scores[target]:
                state_scores[target] = state_scores[source] + epsilon_weights[arc]
                arc_backpointers[t, target] = arc_backpointers[t, source]
        if len(arc_history):
            for arc in range(len(sources)):
                arc_history[t, arc] = leaving[node_offsets[arc + 1]]
            for state in range(len(state_scores)):
                state_history[t + 1, state] = state_scores[state]
        entering, leaving = leaving, entering


@Kernel
def _trace_back(
    node_backpointers: Ints,
    arc_backpointers: Ints,
    sources: Ints,
    node_offsets: Ints,
    graph_state: int,
    nodes: Ints,
    is_arc_start: Ints,
) -> None:
    arc = node = -1
    for t in range(len(nodes) - 1, -1, -1):
        if arc < 0:
            arc = int(arc_backpointers[t, graph_state])
            node = node_offsets[arc + 1] - 1
        nodes[t] = node
        if node_backpointers[t, node]:
            if node == node_offsets[arc]:
                is_arc_start[t], graph_state, arc = 1, sources[arc], -1
            node -= 1
