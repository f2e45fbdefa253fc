"""A search graph as an OpenFst transducer from Kaldi's transition-ids to word ids."""

from collections.abc import Mapping

import kaldifst
import numpy as np

from speechread.arrays import Floats
from speechread.errors import SpeechreadError
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.graph import Graph, build_word_graph
from speechread.lm.acceptor import BackoffAcceptor

MAX_COMPOSED_STATES = 10_000_000


def build_fst(
    graph: Graph | ComposedGraph,
    self_loop_probs: Floats,
    insertion_penalty: float,
    lm_weight: float,
    word_ids: Mapping[str, int],
) -> kaldifst.StdVectorFst:
    """Build the FST of `graph`, whose weights are multiplied by `lm_weight`.

    HMM state s has the transition-id 2s + 1 for its self-loop, with probability `self_loop_probs[s]`, and 2s + 2 for
    its exit. A labelled arc outputs its entry in `word_ids`, and costs `insertion_penalty` nats more.
    """
    if isinstance(graph, Graph):
        return _convert_graph(graph, self_loop_probs, insertion_penalty, lm_weight, word_ids)
    loop = build_word_graph(graph.topology, [(0, 0, word, 0.0) for word in graph.vocabulary], {0: 0.0})
    # Each acceptor state that a word leads to needs a copy of that word's nodes.
    state_count = (
        max(len(graph.acceptor.final_weights), len(graph.vocabulary)) * loop.node_count // len(graph.vocabulary)
    )
    if state_count > MAX_COMPOSED_STATES:
        raise SpeechreadError(
            f"HCLG.fst would have about {state_count:,} states, and the limit is {MAX_COMPOSED_STATES:,}; "
            "use a smaller language model"
        )
    lexicon_fst = _convert_graph(loop, self_loop_probs, insertion_penalty, lm_weight, word_ids)
    grammar_fst = _convert_acceptor(graph.acceptor, lm_weight, word_ids)
    kaldifst.arcsort(lexicon_fst, sort_type="olabel")
    kaldifst.arcsort(grammar_fst, sort_type="ilabel")
    return kaldifst.compose(lexicon_fst, grammar_fst)


def _convert_acceptor(
    acceptor: BackoffAcceptor, lm_weight: float, word_ids: Mapping[str, int]
) -> kaldifst.StdVectorFst:
    fst = _create_fst(len(acceptor.final_weights), lm_weight * acceptor.final_weights)
    for source, target, word, weight in acceptor.list_arcs():
        if (label := 0 if word is None else word_ids.get(word)) is not None:
            fst.add_arc(source, kaldifst.StdArc(label, label, -lm_weight * weight, target))
    return fst


def _create_fst(state_count: int, final_weights: Floats) -> kaldifst.StdVectorFst:
    fst = kaldifst.StdVectorFst()
    for _ in range(state_count):
        fst.add_state()
    fst.start = 0
    for state in np.flatnonzero(final_weights > -np.inf):
        fst.set_final(state, -final_weights[state])
    return fst


def _convert_graph(
    graph: Graph, self_loop_probs: Floats, insertion_penalty: float, lm_weight: float, word_ids: Mapping[str, int]
) -> kaldifst.StdVectorFst:
    """Build an FST with one state per graph state, followed by one per node of `graph`."""
    fst = _create_fst(graph.state_count + graph.node_count, lm_weight * graph.final_weights)
    for (source, target), weight in zip(graph.epsilon_arcs.tolist(), graph.epsilon_weights, strict=True):
        fst.add_arc(source, kaldifst.StdArc(0, 0, -lm_weight * weight, target))
    costs = insertion_penalty * graph.label_mask - lm_weight * graph.weights
    for arc, label in enumerate(graph.labels):
        start, end = graph.node_offsets[arc : arc + 2]
        word_id = 0 if label is None else word_ids[label]
        fst.add_arc(graph.sources[arc], kaldifst.StdArc(0, word_id, costs[arc], graph.state_count + start))
        for node in range(start, end):
            state, source = graph.node_states[node], graph.state_count + node
            target = source + 1 if node + 1 < end else graph.targets[arc]
            fst.add_arc(source, kaldifst.StdArc(2 * state + 1, 0, -np.log(self_loop_probs[state]), source))
            fst.add_arc(source, kaldifst.StdArc(2 * state + 2, 0, -np.log1p(-self_loop_probs[state]), target))
    return fst
