"""Search graphs. Alignment, word loops, grammars and identification differ only in the graph that they build."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.hmm.arcs import Arc as Arc
from speechread.hmm.arcs import sort_epsilon_arcs
from speechread.hmm.context import ContextExpansion
from speechread.hmm.topology import Topology
from speechread.lm.acceptor import WordArc


@dataclass(frozen=True)
class Graph:
    """The A emitting and E epsilon arcs as flat arrays. A node is one HMM state within one arc."""

    sources: Ints  # (A,)
    targets: Ints  # (A,)
    weights: Floats  # (A,)
    labels: tuple[str | None, ...]  # (A,)
    label_mask: Floats  # (A,) 1 where the insertion penalty applies
    node_offsets: Ints  # (A + 1,) the index of each arc's first node, then N
    node_states: Ints  # (N,) each node's HMM state
    pdf_ids: Ints  # (U,) the distinct pdf ids, ascending; a log likelihood matrix has one column for each
    columns: Ints  # (N,) each node's index in `pdf_ids`
    final_weights: Floats  # (J,) each graph state's final log probability
    is_continuation: Mask  # (A,) true where an arc extends the word of the preceding arc
    epsilon_arcs: Ints  # (E, 2) uint64 sources and targets, in topological order
    epsilon_weights: Floats  # (E,)
    acceptor_states: Ints  # (J,) the state of the word acceptor that each graph state was expanded from

    @property
    def state_count(self) -> int:
        """The number of graph states J, between which the arcs lead."""
        return len(self.final_weights)

    @property
    def node_count(self) -> int:
        return len(self.columns)

    @cached_property
    def vocabulary(self) -> list[str]:
        """The distinct arc labels, sorted."""
        return sorted({label for label in self.labels if label is not None})

    @cached_property
    def word_ids(self) -> Ints:
        """(A,) each arc label's index in `vocabulary`, or -1."""
        indices = {word: index for index, word in enumerate(self.vocabulary)}
        return np.array([-1 if label is None else indices[label] for label in self.labels])

    @cached_property
    def unsigned_indices(self) -> list[Ints]:
        """The columns, sources, targets and node offsets as uint64, so that numba omits negative-index checks."""
        return [indices.astype(np.uint64) for indices in (self.columns, self.sources, self.targets, self.node_offsets)]

    @classmethod
    def from_arcs(cls, arcs: Sequence[Arc], finals: Mapping[int, float], topology: Topology | None = None) -> Graph:
        """Compile `arcs` and the final weights `finals`. Without `topology`, pdf ids equal HMM states."""
        sources, targets, weights, chains, labels, continuations = zip(*(a for a in arcs if len(a.states)), strict=True)
        epsilons = sort_epsilon_arcs([arc for arc in arcs if not len(arc.states)])
        epsilon_arcs = np.array([arc[:2] for arc in epsilons], np.uint64).reshape(-1, 2)
        node_states = np.array([state for chain in chains for state in chain])
        node_pdf_ids = topology.state_pdf_ids[node_states] if topology else node_states
        pdf_ids, columns = np.unique(node_pdf_ids, return_inverse=True)
        final_weights = np.full(1 + max(*sources, *targets, *finals, int(epsilon_arcs.max(initial=0))), -np.inf)
        final_weights[list(finals)] = list(finals.values())
        return cls(
            sources=np.array(sources),
            targets=np.array(targets),
            weights=np.array(weights, float),
            labels=labels,
            label_mask=np.array([label is not None for label in labels], float),
            node_offsets=np.cumsum([0, *map(len, chains)]),
            node_states=node_states,
            pdf_ids=pdf_ids,
            columns=columns,
            final_weights=final_weights,
            is_continuation=np.array(continuations),
            epsilon_arcs=epsilon_arcs,
            epsilon_weights=np.array([arc.weight for arc in epsilons], float),
            acceptor_states=np.arange(len(final_weights)),
        )

    def with_pdf_ids(self, pdf_ids: Ints) -> Graph:
        """Return a copy that searches a matrix with a column for each of `pdf_ids`, an ascending superset."""
        return replace(self, pdf_ids=pdf_ids, columns=np.searchsorted(pdf_ids, self.pdf_ids)[self.columns])


def build_word_graph(topology: Topology, arcs: Iterable[WordArc], finals: Mapping[int, float]) -> Graph:
    """Expand an acceptor's `arcs` and `finals` into `topology`'s HMM states, with optional silence between words.

    Words that are not in the lexicon are skipped. Epsilon arcs must form no cycle.
    """
    arcs = list(arcs)
    if topology.tying:
        expansion = ContextExpansion(topology, arcs, finals)
        graph = Graph.from_arcs(expansion.arcs, expansion.finals, topology)
        return replace(graph, acceptor_states=np.array(expansion.acceptor_states))
    word_arcs = [
        Arc(source, target, weight, chain, word)
        for source, target, word, weight in arcs
        if word is not None
        for chain in topology.word_states.get(word, ())
    ]
    graph_states = sorted({0, *(arc.target for arc in word_arcs)})
    silences = [topology.unit_states[unit] for unit in topology.silence_units]
    silence_arcs = [Arc(state, state, 0.0, chain, None) for state in graph_states for chain in silences]
    epsilon_arcs = [Arc(source, target, weight, (), None) for source, target, word, weight in arcs if word is None]
    return Graph.from_arcs(word_arcs + silence_arcs + epsilon_arcs, finals, topology)


def repeat_grammar(
    arcs: Sequence[WordArc], finals: Mapping[int, float], restart_state: int = 0, restart_cost: float = 0.0
) -> list[WordArc]:
    """Extend an acceptor's `arcs` so that another sentence may follow each of its `finals`.

    A sentence's last word then also leads to `restart_state`, for `restart_cost` nats. That state is either the start
    state or an unused one, which gets the start state's arcs, so that a path shows where it restarted.
    """
    extended = list(arcs)
    if restart_state:
        extended += [(restart_state, target, word, weight) for source, target, word, weight in arcs if source == 0]
    return extended + [
        (source, restart_state, word, weight + finals[target] - restart_cost)
        for source, target, word, weight in extended
        if target in finals and target != restart_state
    ]


def build_alignment_graph(topology: Topology, words: Sequence[str]) -> Graph:
    """Build the linear graph of `words` over `topology`, for forced alignment."""
    arcs = [(index, index + 1, word, 0.0) for index, word in enumerate(words)]
    return build_word_graph(topology, arcs, {len(words): 0.0})
