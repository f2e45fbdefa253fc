"""The graph of a word acceptor that is too large to expand, and its beam search."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.errors import SpeechreadError
from speechread.hmm import beam_kernel as kernel
from speechread.hmm.lattice import ARC_FIELD_COUNT, NO_WORD, WORD, Lattice
from speechread.hmm.prefix_tree import PrefixTree, build_prefix_tree
from speechread.hmm.topology import Topology
from speechread.lm.acceptor import BackoffAcceptor

MAX_BUFFER_BYTES = 1_000_000_000
LATTICE_ARCS_PER_FRAME = 4000  # the mean before pruning; noise can give several times as many
LATTICE_MAX_ACTIVE = (1000, 200)  # a search with fewer tokens then makes the lattice
MIN_BEAM_LM_WEIGHT = 6.0  # the LM weight shows the scale of the acoustic scores, except for an untuned grammar
RETRY_FACTORS = (1, 4, 16)  # of `beam` and `max_active`; the next applies if no token reaches a final state


class WordSequence(NamedTuple):
    """A path through the acceptor."""

    words: list[str]
    states: list[int]  # the acceptor's state at the start, and after each word
    weight: float  # the total log probability, with the backoff and final weights
    lattice: Lattice | None = None


class _SortedArcs(NamedTuple):
    """One arc for each pronunciation of each acceptor arc, sorted by source state and pronunciation index."""

    offsets: Ints
    pronunciations: Ints
    targets: Ints
    weight_maxima: Floats
    acceptor_arcs: Ints


@dataclass(frozen=True, eq=False)
class ComposedGraph:
    """The composition of `topology`'s lexicon with `acceptor`, of which the search expands only what it reaches."""

    topology: Topology
    acceptor: BackoffAcceptor
    pdf_ids: Ints  # (U,) ascending; a log likelihood matrix has one column for each
    # In nats of the language model, as Kaldi's --beam, but beyond the cost of a word in a uniform loop: lookahead
    # applies a rare word's cost at its start, before any acoustic evidence.
    beam: float = 6.0
    max_active: int = 7000  # tokens per frame, as Kaldi's --max-active

    @cached_property
    def vocabulary(self) -> list[str]:
        return sorted(self.topology.lexicon.keys() & self.acceptor.words)

    def with_max_active(self, max_active: int) -> ComposedGraph:
        """Return a copy that keeps at most `max_active` tokens, and shares this graph's arrays."""
        graph = replace(self, max_active=max_active)
        vars(graph).update(_tree=self._tree, _arcs=self._arcs)
        return graph

    def find_word_sequence(
        self,
        log_likelihoods: Floats,
        self_loop_probs: Floats,
        insertion_penalty: float,
        lm_weight: float,
        lattice_beam: float = 0.0,
    ) -> WordSequence | None:
        """Find the best words within the beam, or None. The arguments are those of `find_best_path`."""
        beam = (self.beam + math.log(len(self.vocabulary))) * max(lm_weight, MIN_BEAM_LM_WEIGHT)
        for factor in RETRY_FACTORS:
            settings = float(lm_weight), float(insertion_penalty), float(factor * beam + abs(insertion_penalty))
            search = partial(self._collect_links, log_likelihoods, self_loop_probs, lattice_beam, *settings)
            links, lattice = search(factor * self.max_active)
            if len(links):
                for max_active in LATTICE_MAX_ACTIVE if lattice_beam else ():
                    lattice = lattice or search(max_active)[1]
                return self._trace_back(links)._replace(lattice=lattice)
        return None

    def _collect_links(
        self,
        log_likelihoods: Floats,
        self_loop_probs: Floats,
        lattice_beam: float,
        *settings: *tuple[float, float, float, int],
    ) -> tuple[Ints, Lattice | None]:
        """Return the word links (L, 3) of all surviving tokens, ending with the best path's; none without a path.

        The lattice follows. It is None if `lattice_beam` is 0, or if it exceeds `LATTICE_ARCS_PER_FRAME`.
        """
        tree, arcs = self._tree, self._arcs
        scores = np.ascontiguousarray(log_likelihoods, np.float32)
        state_weights = np.log(np.column_stack([self_loop_probs, 1 - self_loop_probs]), dtype=float)
        lexicon = self._nodes, state_weights, tree.state_kinds, tree.arc_offsets, tree.arcs
        capacity, lattice_capacity = 1 << 16, LATTICE_ARCS_PER_FRAME * (1 + len(scores)) if lattice_beam else 0
        while (link_count := capacity * (1 + len(scores) // 64)) * 12 + capacity * 120 <= MAX_BUFFER_BYTES:
            buffers = (
                np.empty((2, capacity, kernel.TOKEN_FIELD_COUNT), np.int32),
                np.empty((2, capacity, 2)),
                np.full(2 * capacity, -1, np.int32),
                np.empty(4 * capacity, np.int32),
                counters := np.zeros(kernel.COUNTER_COUNT, np.int64),
                np.empty(kernel.HISTOGRAM_BINS, np.int64),
                links := np.empty((link_count, kernel.LINK_FIELD_COUNT), np.int32),
                lattice_arcs := np.empty((lattice_capacity, ARC_FIELD_COUNT), np.int32),
                lattice_scores := np.empty(len(lattice_arcs)),
            )
            last_link = kernel.run_beam_search(scores, *lexicon, *arcs[:4], *self._state_arrays, *settings, *buffers)
            if last_link != kernel.BUFFER_FULL:
                arc_count = counters[kernel.LATTICE_ARC_COUNT]
                if last_link == kernel.NO_PATH or not 0 < arc_count <= lattice_capacity:
                    return links[: last_link + 1], None
                lattice = self._build_lattice(lattice_arcs[:arc_count], lattice_scores[:arc_count], lattice_beam)
                return links[: last_link + 1], lattice
            capacity *= 2
        raise SpeechreadError(
            f"the beam search exceeds its memory limit: frame_count={len(scores)}; cut the recording into segments"
        )

    def _build_lattice(self, arcs: Ints, scores: Floats, beam: float) -> Lattice:
        lattice = Lattice.from_scored_arcs(self.acceptor.words, arcs, scores, beam)
        has_word = lattice.arcs[:, WORD] != NO_WORD
        lattice.arcs[has_word, WORD] = self.acceptor.word_ids[self._arcs.acceptor_arcs[lattice.arcs[has_word, WORD]]]
        return lattice

    def _trace_back(self, links: Ints) -> WordSequence:
        acceptor, arcs = self.acceptor, []
        link, final_state, _ = links[-1].tolist()
        while link != kernel.NO_LINK:
            link, arc, _ = links[link].tolist()
            arcs.append(int(self._arcs.acceptor_arcs[arc]))
        arcs.reverse()
        states = [0, *acceptor.targets[arcs].tolist()]
        weight = float(acceptor.weights[arcs].sum(dtype=float) + acceptor.final_weights[final_state])
        for state, next_source in zip(states, [*acceptor.sources[arcs].tolist(), final_state], strict=True):
            while state != next_source:
                weight, state = weight + float(acceptor.backoff_weights[state]), acceptor.backoff_targets[state]
        return WordSequence([acceptor.words[word_id] for word_id in acceptor.word_ids[arcs]], states, weight)

    @cached_property
    def _tree(self) -> PrefixTree:
        lexicon = self.topology.lexicon
        return build_prefix_tree(self.topology, (units for word in self.vocabulary for units in lexicon[word]))

    @cached_property
    def _nodes(self) -> Ints:
        tree = self._tree
        columns = np.searchsorted(self.pdf_ids, self.topology.state_pdf_ids)[tree.node_states]
        return np.column_stack([columns, tree.node_successors, tree.node_states]).astype(np.int32)

    @cached_property
    def _state_arrays(self) -> tuple[Ints, Floats, Floats]:
        acceptor = self.acceptor
        return acceptor.backoff_targets.astype(np.int32), acceptor.backoff_weights.astype(float), acceptor.final_weights

    @cached_property
    def _arcs(self) -> _SortedArcs:
        acceptor, lexicon, indices = self.acceptor, self.topology.lexicon, self._tree.pronunciations
        by_word = [[indices[units] for units in lexicon.get(word, ())] for word in acceptor.words]
        word_offsets = np.cumsum([0, *map(len, by_word)])
        counts = np.diff(word_offsets)[acceptor.word_ids]
        arcs = np.repeat(np.arange(len(counts)), counts)
        variants = np.arange(len(arcs)) - (np.cumsum(counts) - counts)[arcs]
        flat_indices = np.array([index for word_indices in by_word for index in word_indices], np.int32)
        pronunciations = flat_indices[word_offsets[acceptor.word_ids[arcs]] + variants]
        order = np.argsort(acceptor.sources[arcs].astype(np.int64) * len(indices) + pronunciations, kind="stable")
        arcs = arcs[order]
        offsets = np.searchsorted(acceptor.sources[arcs], np.arange(len(acceptor.final_weights) + 1))
        maxima = _build_segment_tree(acceptor.weights[arcs])
        return _SortedArcs(offsets, pronunciations[order], acceptor.targets[arcs].astype(np.int32), maxima, arcs)


def _build_segment_tree(values: Floats) -> Floats:
    """Return float32 maxima: the second half starts with `values`, and entry i is the greater of 2i and 2i + 1."""
    size = 1 << len(values).bit_length()
    tree = np.full(2 * size, -np.inf, np.float32)
    tree[size : size + len(values)] = values
    while size := size // 2:
        tree[size : 2 * size] = np.maximum(tree[2 * size : 4 * size : 2], tree[2 * size + 1 : 4 * size : 2])
    return tree
