"""The lattice of an exact Viterbi search, traced back from the scores and backpointers of its forward pass."""

from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.hmm.graph import Graph
from speechread.hmm.lattice import ARC_FIELD_COUNT, Lattice
from speechread.runtime.kernels import Kernel, inline_function

BUFFER_FULL = -1
_START_NODE, _FINAL_NODE, _NO_WORD = 0, 1, -1  # as in `lattice`; a kernel may use only its own file's constants
ARC_COUNT, NODE_COUNT = range(2)


class Trellis(NamedTuple):
    """What a search of T frames stored for its graph's N nodes, A emitting arcs, E epsilon arcs and J states."""

    node_backpointers: Ints  # (T, N)
    arc_scores: Floats  # (T, A) of the best path that leaves each arc after each frame
    state_scores: Floats  # (T + 1, J) of the best path into each state after each number of frames
    epsilon_weights: Floats  # (E,) as searched
    final_scores: Floats  # (J,)

    def build_lattice(self, graph: Graph, beam: float) -> Lattice:
        """Collect the arcs of `graph` that lie on a path within `beam` nats of the best."""
        structure = graph.sources, graph.targets, graph.node_offsets, graph.word_ids, graph.epsilon_arcs.view(np.int64)
        capacity, shape = 1 << 12, self.state_scores.shape
        while True:
            arcs, losses = np.empty((capacity, ARC_FIELD_COUNT), np.int32), np.empty(capacity)
            buffers = np.full(shape, np.inf), np.empty(shape, np.int32), np.zeros(2, np.int64), arcs, losses
            if (count := _collect_arcs(*self, *structure, float(beam), *buffers)) != BUFFER_FULL:
                return Lattice(graph.vocabulary, arcs[:count], losses[:count], beam)
            capacity *= 8


@Kernel
def _collect_arcs(
    node_backpointers: Ints,
    arc_scores: Floats,
    state_scores: Floats,
    epsilon_weights: Floats,
    final_scores: Floats,
    sources: Ints,
    targets: Ints,
    node_offsets: Ints,
    word_ids: Ints,
    epsilon_arcs: Ints,
    beam: float,
    costs: Floats,  # (T + 1, J) filled with infinity: the least loss from each lattice node to the end
    node_ids: Ints,  # (T + 1, J) defined where `costs` is finite
    counters: Ints,
    arcs: Ints,  # output
    losses: Floats,  # output
) -> int:
    """Return the number of lattice arcs, or BUFFER_FULL."""
    lattice, frame_count = (costs, node_ids, counters, arcs, losses), len(arc_scores)
    counters[NODE_COUNT], best_score = 2, -np.inf
    for state in range(len(final_scores)):
        best_score = max(best_score, final_scores[state])
    for state in range(len(final_scores)):
        loss = best_score - final_scores[state]
        if loss <= beam:
            _add_arc(lattice, frame_count, state, _FINAL_NODE, _NO_WORD, 0, loss, loss)
    for end in range(frame_count, -1, -1):
        for arc in range(len(epsilon_weights) - 1, -1, -1):
            source, target = epsilon_arcs[arc, 0], epsilon_arcs[arc, 1]
            if costs[end, target] <= beam:
                loss = max(state_scores[end, target] - (state_scores[end, source] + epsilon_weights[arc]), 0.0)
                cost = costs[end, target] + loss
                if cost <= beam:
                    _add_arc(lattice, end, source, node_ids[end, target], _NO_WORD, 0, loss, cost)
        for arc in range(len(sources) if end else 0):
            target = targets[arc]
            if costs[end, target] <= beam:
                loss = state_scores[end, target] - arc_scores[end - 1, arc]
                cost = costs[end, target] + loss
                if cost <= beam:
                    start, node = end, node_offsets[arc + 1] - 1
                    while node >= node_offsets[arc]:
                        start -= 1
                        node -= node_backpointers[start, node]
                    middle = (start + end) >> 1
                    _add_arc(lattice, start, sources[arc], node_ids[end, target], word_ids[arc], middle, loss, cost)
    return counters[ARC_COUNT] if counters[ARC_COUNT] <= len(arcs) else BUFFER_FULL


@inline_function
def _add_arc(
    lattice: tuple[Floats, Ints, Ints, Ints, Floats],
    start: int,
    state: int,
    target_node: int,
    word_id: int,
    frame: int,
    loss: float,
    cost: float,
) -> None:
    """Append an arc from graph `state` after `start` frames. `cost` is its `loss` plus the least loss after it."""
    costs, node_ids, counters, arcs, losses = lattice
    index = counters[ARC_COUNT]
    counters[ARC_COUNT] = index + 1
    if costs[start, state] == np.inf:
        node_ids[start, state] = counters[NODE_COUNT]
        if start == 0 and state == 0:
            node_ids[start, state] = _START_NODE
        counters[NODE_COUNT] += 1
    costs[start, state] = min(costs[start, state], cost)
    if index < len(arcs):
        arcs[index, 0], arcs[index, 1] = node_ids[start, state], target_node
        arcs[index, 2], arcs[index, 3], losses[index] = word_id, frame, loss
