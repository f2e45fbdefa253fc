"""Word lattices: the paths that a Viterbi search discarded where they merged, and what they say about its words.

As in any one-pass lattice, an arc has the start frame that suits its best predecessor. A path's loss is therefore that
of a real alignment, and an upper bound on the loss of its words.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.runtime.kernels import Kernel

SOURCE, TARGET, WORD, FRAME, ARC_FIELD_COUNT = range(5)
START_NODE, FINAL_NODE = 0, 1
NO_WORD = -1


class Alternative(NamedTuple):
    """An entry of an n-best list."""

    words: list[str]
    score: float  # in nats, relative to the best path: 0 or less


@dataclass(frozen=True)
class Lattice:
    """L arcs between nodes that are numbered from 0, in approximately reverse time order."""

    words: Sequence[str]
    arcs: Ints  # (L, ARC_FIELD_COUNT) int32; WORD indexes `words`, and FRAME lies within that word
    losses: Floats  # (L,) in nats: the best score at an arc's target, less the score through the arc
    beam: float  # in nats; an arc is omitted if every path through it loses more

    @classmethod
    def from_scored_arcs(cls, words: Sequence[str], arcs: Ints, scores: Floats, beam: float) -> Lattice:
        """Prune `arcs` (L, ARC_FIELD_COUNT), in time order, whose best paths have `scores` (L,) at their targets."""
        arcs, scores = np.ascontiguousarray(arcs[::-1]), scores[::-1]
        best_scores = np.full(arcs[:, TARGET].max() + 1, -np.inf)
        np.maximum.at(best_scores, arcs[:, TARGET], scores)
        losses, costs = best_scores[arcs[:, TARGET]] - scores, np.empty((1, len(best_scores)))
        _compute_costs_to_end(arcs, losses, np.zeros((1, 3), np.int64), costs)
        is_kept = costs[0, arcs[:, TARGET]] + losses <= beam
        arcs = arcs[is_kept]
        arcs[:, :WORD] = np.unique(arcs[:, :WORD], return_inverse=True)[1]
        return cls(words, arcs, losses[is_kept], beam)

    def compute_margins(self, spans: Sequence[tuple[str, int, int]]) -> Floats:
        """Compute (W,) the loss in nats of the best path without each of the W `spans`, up to `beam`.

        A span is a word with its start and end frames.
        """
        # An arc at a word's very start may move to an earlier frame.
        rows = [(self.words.index(word), start - (end - start + 3) // 4, end) for word, start, end in spans]
        costs = np.empty((len(rows), self.arcs[:, :WORD].max() + 1))
        _compute_costs_to_end(self.arcs, self.losses, np.array(rows, np.int64).reshape(-1, 3), costs)
        margins: Floats = np.minimum(costs[:, START_NODE], self.beam)
        return margins

    def iter_alternatives(self) -> Iterator[Alternative]:
        """Yield the distinct word sequences within `beam`, best first, by a uniform-cost search from the end."""
        incoming: dict[int, list[tuple[int, int, float]]] = {}
        for (source, target, word, _), loss in zip(self.arcs.tolist(), self.losses.tolist(), strict=True):
            incoming.setdefault(target, []).append((source, word, loss))
        heap: list[tuple[float, int, tuple[int, ...]]] = [(0.0, FINAL_NODE, ())]
        visited = set()
        while heap:
            cost, node, suffix = heapq.heappop(heap)
            if (node, suffix) in visited:
                continue
            visited.add((node, suffix))
            if node == START_NODE:
                yield Alternative([self.words[word] for word in suffix], 0.0 - cost)
            for source, word, loss in incoming.get(node, ()):
                if cost + loss <= self.beam:
                    heapq.heappush(heap, (cost + loss, source, suffix if word == NO_WORD else (word, *suffix)))


@Kernel
def _compute_costs_to_end(
    arcs: Ints,
    losses: Floats,
    exclusions: Ints,  # (W, 3) a word, and the start and end of the frames in which its arcs are not taken
    costs: Floats,  # output (W, nodes): the least loss from each node to the final node, for each exclusion
) -> None:
    costs.fill(np.inf)
    for row in range(len(exclusions)):
        word, start, end = exclusions[row, 0], exclusions[row, 1], exclusions[row, 2]
        costs[row, FINAL_NODE], is_changed = 0.0, True
        while is_changed:  # the arcs of one frame may be in any order
            is_changed = False
            for arc in range(len(arcs)):
                cost = costs[row, arcs[arc, TARGET]] + losses[arc]
                is_excluded = arcs[arc, WORD] == word and start <= arcs[arc, FRAME] < end
                if cost < costs[row, arcs[arc, SOURCE]] and not is_excluded:
                    costs[row, arcs[arc, SOURCE]], is_changed = cost, True
