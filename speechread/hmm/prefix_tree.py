"""A lexicon as a loop over a prefix tree of HMM states, with cross-word context and optional silence.

The beam search composes it with a word acceptor on the fly. Pronunciations are numbered in the tree's depth-first
order, so those below a branch are a range, and so are the acceptor's arcs for them.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from speechread.arrays import Ints
from speechread.hmm.beam_kernel import BOUNDARY_STATE, BRANCH_ARC, FINAL_STATE, INNER_STATE, PLAIN_ARC, WORD_ARC
from speechread.hmm.context import Chain, group_by_chain
from speechread.hmm.topology import Topology

type Pronunciation = tuple[str, ...]


@dataclass(frozen=True)
class PrefixTree:
    """N nodes, J tree states and A arcs. Tree state 0 is the start.

    A position is a node if it is 0 or more, and otherwise the non-emitting tree state `~position`.
    """

    pronunciations: dict[Pronunciation, int]  # each one's index
    node_states: Ints  # (N,) HMM states
    node_successors: Ints  # (N,) the position that follows each node
    state_kinds: Ints  # (J,)
    arc_offsets: Ints  # (J + 1,) the index of each tree state's first arc, then A
    arcs: Ints  # (A, 4) kind, target position, and the range of pronunciations (start, end) that remain


def build_prefix_tree(topology: Topology, pronunciations: Iterable[Pronunciation]) -> PrefixTree:
    """Build the tree of `pronunciations` over `topology`.

    A word's arc precedes its last phone, so that words share that phone's copies for the right contexts.
    """
    return _TreeBuilder(topology, set(pronunciations)).build_tree()


class _TreeBuilder:
    def __init__(self, topology: Topology, pronunciations: set[Pronunciation]) -> None:
        self._topology, self._contexts, self._silence = topology, topology.unit_contexts, topology.silence_context
        self._lefts = sorted({self._silence, *(self._contexts[units[-1]] for units in pronunciations)})
        self._rights = sorted({self._silence, *(self._contexts[units[0]] for units in pronunciations)})
        self._node_states: list[int] = []
        self._node_successors: list[int] = []
        self._state_kinds: list[int] = []
        self._arcs: list[tuple[int, int, int, int, int]] = []  # the source state, then a row of `PrefixTree.arcs`
        self._positions: dict[Hashable, int] = {}
        self._head_chains: dict[tuple[str, int], tuple[Chain, ...]] = {}
        self._entries = sorted((self._list_branch_keys(units), units) for units in pronunciations)

    def build_tree(self) -> PrefixTree:
        start = self._get_boundary(self._silence, self._silence)
        for unit in self._topology.silence_units:
            silence = self._add_chain(self._topology.unit_states[unit], start)
            for left in self._lefts:
                self._add_arc(self._get_boundary(left, self._silence), PLAIN_ARC, silence)
        for unit_range in self._split_range(range(len(self._entries)), 0):
            self._add_first_unit(unit_range)
        arcs = np.array(sorted(self._arcs), np.int32)
        return PrefixTree(
            pronunciations={units: index for index, (_, units) in enumerate(self._entries)},
            node_states=np.array(self._node_states, np.int32),
            node_successors=np.array(self._node_successors, np.int32),
            state_kinds=np.array(self._state_kinds, np.int32),
            arc_offsets=np.searchsorted(arcs[:, 0], np.arange(len(self._state_kinds) + 1)),
            arcs=np.ascontiguousarray(arcs[:, 1:]),
        )

    def _list_branch_keys(self, units: Pronunciation) -> tuple[tuple[object, ...], ...]:
        """List the keys by which pronunciations share a branch: the first unit, then the chains before the last."""
        if len(units) == 1:
            return (units,)
        head_chains = self._list_head_chains(units[0], self._contexts[units[1]])
        return units[:1], head_chains, *self._topology.list_chains(units)[1:-1]

    def _list_head_chains(self, unit: str, right: int) -> tuple[Chain, ...]:
        if (unit, right) not in self._head_chains:
            self._head_chains[unit, right] = tuple(self._topology.get_chain(left, unit, right) for left in self._lefts)
        return self._head_chains[unit, right]

    def _split_range(self, indices: range, depth: int) -> list[range]:
        """Split the pronunciations at `indices` by their key at `depth`. Those that have no such key are omitted."""
        groups = groupby(indices, key=lambda index: self._entries[index][0][depth : depth + 1])
        return [range(group[0], group[-1] + 1) for key, members in groups if key and (group := list(members))]

    def _add_first_unit(self, indices: range) -> None:
        """Add the pronunciations at `indices`, which start with one unit, after every left context."""
        units = self._entries[indices[0]][1]
        entry_states = {left: self._add_state() for left in self._lefts}
        for left, state in entry_states.items():
            self._add_arc(self._get_boundary(left, self._contexts[units[0]]), BRANCH_ARC, state, indices)
            if len(units) == 1:
                self._add_arc(state, WORD_ARC, self._get_last_unit(left, units[0]), indices[:1])
        for head_range in self._split_range(indices, 1):
            subtree, lefts_by_chain = self._add_subtree(head_range, 2), defaultdict(list)
            chains = self._list_head_chains(units[0], self._contexts[self._entries[head_range[0]][1][1]])
            for left, chain in zip(self._lefts, chains, strict=True):
                lefts_by_chain[chain].append(left)
            for chain, lefts in lefts_by_chain.items():
                head = self._add_chain(chain, subtree)
                for left in lefts:
                    self._add_arc(entry_states[left], BRANCH_ARC, head, head_range)

    def _add_subtree(self, indices: range, depth: int) -> int:
        """Add the pronunciations at `indices`, which share `depth` keys, and return the state before the rest."""
        state = self._add_state()
        for index in indices:
            keys, units = self._entries[index]
            if len(keys) > depth:
                break
            last_unit = self._get_last_unit(self._contexts[units[-2]], units[-1])
            self._add_arc(state, WORD_ARC, last_unit, range(index, index + 1))
        for branch in self._split_range(indices, depth):
            chain = self._topology.list_chains(self._entries[branch[0]][1])[depth - 1]
            self._add_arc(state, BRANCH_ARC, self._add_chain(chain, self._add_subtree(branch, depth + 1)), branch)
        return state

    def _get_last_unit(self, left: int, unit: str) -> int:
        """Get the state before the copies of a word's last `unit`, after the context `left`."""
        if (key := ("last unit", left, unit)) not in self._positions:
            self._positions[key] = state = self._add_state()
            for chain, rights in group_by_chain(self._topology, left, unit, self._rights).items():
                self._add_arc(state, PLAIN_ARC, self._get_last_chain(chain, self._contexts[unit], tuple(rights)))
        return self._positions[key]

    def _get_last_chain(self, chain: Chain, context: int, rights: tuple[int, ...]) -> int:
        if (key := ("last chain", chain, context, rights)) not in self._positions:
            targets = sorted({self._get_boundary(context, right) for right in rights})
            end = targets[0] if len(targets) == 1 else self._add_state()
            for target in targets if len(targets) > 1 else ():
                self._add_arc(end, PLAIN_ARC, target)
            self._positions[key] = self._add_chain(chain, end)
        return self._positions[key]

    def _get_boundary(self, left: int, right: int) -> int:
        right = left if left == self._silence else right  # one state after silence serves every following phone
        if (left, right) not in self._positions:
            self._positions[left, right] = self._add_state(FINAL_STATE if right == self._silence else BOUNDARY_STATE)
        return self._positions[left, right]

    def _add_state(self, kind: int = INNER_STATE) -> int:
        self._state_kinds.append(kind)
        return ~(len(self._state_kinds) - 1)

    def _add_chain(self, chain: Sequence[int], successor: int) -> int:
        first_node = len(self._node_states)
        self._node_states += chain
        self._node_successors += [*range(first_node + 1, first_node + len(chain)), successor]
        return first_node

    def _add_arc(self, source: int, kind: int, target: int, indices: range = range(0)) -> None:
        self._arcs.append((~source, kind, target, indices.start, indices.stop))
