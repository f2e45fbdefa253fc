"""Expanding a word acceptor into context-dependent HMM states, across word boundaries.

An acceptor state becomes one graph state for each pair of the phones before and after it. A word has one copy of its
first phone for each distinct state sequence that its left contexts select, and likewise of its last phone.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

from speechread.hmm.arcs import Arc, sort_epsilon_arcs
from speechread.hmm.topology import Topology
from speechread.lm.acceptor import WordArc

type Chain = tuple[int, ...]


def group_by_chain(topology: Topology, left: int, unit: str, rights: Iterable[int]) -> dict[Chain, list[int]]:
    """Group the contexts `rights` by the HMM states that they select for `unit` after the context `left`."""
    groups = defaultdict(list)
    for right in rights:
        groups[topology.get_chain(left, unit, right)].append(right)
    return groups


class ContextExpansion:
    """The graph of an acceptor's `word_arcs` and `finals` over a tied `topology`, with optional silence."""

    def __init__(self, topology: Topology, word_arcs: Sequence[WordArc], finals: Mapping[int, float]) -> None:
        self.arcs: list[Arc] = []
        self.acceptor_states: list[int] = []  # by graph state; within a word, the state that the word leads to
        self._topology, self._silence = topology, topology.silence_context
        self._states: dict[Hashable, int] = {}
        self._get_boundary(0, self._silence, self._silence)

        epsilon_arcs = sort_epsilon_arcs([arc for arc in word_arcs if arc[2] is None])
        pronounced = [(arc, units) for arc in word_arcs if arc[2] for units in topology.lexicon.get(arc[2], ())]
        self._lefts: dict[int, set[int]] = defaultdict(lambda: {self._silence})
        self._rights: dict[int, set[int]] = defaultdict(lambda: {self._silence})
        for (source, target, _, _), units in pronounced:
            self._rights[source].add(topology.unit_contexts[units[0]])
            self._lefts[target].add(topology.unit_contexts[units[-1]])
        for source, target, _, _ in epsilon_arcs:
            self._lefts[target] |= self._lefts[source]
        for source, target, _, _ in reversed(epsilon_arcs):
            self._rights[source] |= self._rights[target]

        for word_arc, units in pronounced:
            self._add_word(word_arc, units)
        for source, target, _, weight in epsilon_arcs:
            pairs = {
                (self._get_boundary(source, left, right), self._get_boundary(target, left, right)): None
                for left in self._lefts[source]
                for right in self._rights[target]
            }
            self.arcs += [Arc(*pair, weight, (), None) for pair in pairs]
        for state in sorted({0, *(arc[1] for arc, _ in pronounced)}):
            source = self._join_sources(self._list_boundaries(state, self._lefts[state], [self._silence]), state)
            target = self._get_boundary(state, self._silence, self._silence)
            self.arcs += [Arc(source, target, 0.0, topology.unit_states[unit], None) for unit in topology.silence_units]
        self.finals = {
            graph_state: weight
            for state, weight in finals.items()
            for graph_state in self._list_boundaries(state, self._lefts[state], [self._silence])
        }

    def _add_word(self, word_arc: WordArc, units: tuple[str, ...]) -> None:
        (source, target, word, weight), topology = word_arc, self._topology
        contexts = [topology.unit_contexts[unit] for unit in units]
        heads: dict[tuple[Chain, int], list[int]] = defaultdict(list)  # the left contexts, by chain and next state
        suffix = self._add_suffix(units, target) if len(units) > 1 else None
        for left in self._lefts[source]:
            if suffix is not None:
                heads[topology.get_chain(left, units[0], contexts[1]), suffix].append(left)
                continue
            for chain, rights in group_by_chain(topology, left, units[0], self._rights[target]).items():
                heads[chain, self._fork_targets(self._list_boundaries(target, contexts, rights), target)].append(left)
        for (chain, end), lefts in heads.items():
            start = self._join_sources(self._list_boundaries(source, lefts, contexts[:1]), source)
            self.arcs.append(Arc(start, end, weight, chain, word))

    def _add_suffix(self, units: tuple[str, ...], target: int) -> int:
        """Add the arcs of `units` after the first, unless an arc into `target` has; return the state before them."""
        topology = self._topology
        start, is_new = self._add_state(("suffix", units, target), target)
        if is_new:
            end = start
            if body := sum(topology.list_chains(units)[1:-1], ()):
                end, _ = self._add_state(("last unit", units, target), target)
                self.arcs.append(Arc(start, end, 0.0, body, None, is_continuation=True))
            left, last = (topology.unit_contexts[unit] for unit in units[-2:])
            for chain, rights in group_by_chain(topology, left, units[-1], self._rights[target]).items():
                fork = self._fork_targets(self._list_boundaries(target, [last], rights), target)
                self.arcs.append(Arc(end, fork, 0.0, chain, None, is_continuation=True))
        return start

    def _join_sources(self, sources: tuple[int, ...], acceptor_state: int) -> int:
        """Return a state that each of `sources` reaches without a frame."""
        if len(sources) == 1:
            return sources[0]
        state, is_new = self._add_state(("join", sources), acceptor_state)
        self.arcs += [Arc(source, state, 0.0, (), None) for source in sources if is_new]
        return state

    def _fork_targets(self, targets: tuple[int, ...], acceptor_state: int) -> int:
        """Return a state that reaches each of `targets` without a frame."""
        if len(targets) == 1:
            return targets[0]
        state, is_new = self._add_state(("fork", targets), acceptor_state)
        self.arcs += [Arc(state, target, 0.0, (), None) for target in targets if is_new]
        return state

    def _list_boundaries(self, state: int, lefts: Iterable[int], rights: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted({self._get_boundary(state, left, right) for left in lefts for right in rights}))

    def _get_boundary(self, state: int, left: int, right: int) -> int:
        # Silence is context-independent, so one state after it serves every following phone.
        return self._add_state((state, left, left if left == self._silence else right), state)[0]

    def _add_state(self, key: Hashable, acceptor_state: int) -> tuple[int, bool]:
        """Return the graph state of `key`, and whether this call created it."""
        if is_new := key not in self._states:
            self._states[key] = len(self.acceptor_states)
            self.acceptor_states.append(acceptor_state)
        return self._states[key], is_new
