"""The arcs from which search graphs are compiled."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from speechread.lm.acceptor import WordArc


class Arc(NamedTuple):
    """A chain of HMM states between two graph states. Graph state 0 is the start state."""

    source: int
    target: int
    weight: float  # log probability
    states: Sequence[int]  # empty for an epsilon arc, which consumes no frame and has no label
    label: str | None  # None for silence
    is_continuation: bool = False  # it extends the word of the preceding arc


def sort_epsilon_arcs[AnyArc: (Arc, WordArc)](arcs: list[AnyArc]) -> list[AnyArc]:
    """Sort `arcs` topologically, so that one pass computes the epsilon closure. A cycle raises ValueError."""
    if not arcs:
        return arcs
    sorter = TopologicalSorter[int]()
    for arc in arcs:
        sorter.add(arc[1], arc[0])
    ranks = {state: rank for rank, state in enumerate(sorter.static_order())}
    return sorted(arcs, key=lambda arc: ranks[arc[0]])
