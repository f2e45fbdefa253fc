"""Choosing between the exact search and the beam search, by the size of the graph."""

import numpy as np

from speechread.arrays import Ints
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.graph import Graph, build_word_graph
from speechread.hmm.topology import Topology
from speechread.lm.acceptor import BackoffAcceptor

type DecodingGraph = Graph | ComposedGraph

# A beam can lose every complete sentence of a grammar, but with backoff any word sequence may end.
MAX_GRAMMAR_NODES, MAX_LANGUAGE_MODEL_NODES = 500_000, 10_000
CONTEXT_GROWTH = 5  # the approximate factor by which cross-word context enlarges a graph


def build_decoding_graph(topology: Topology, acceptor: BackoffAcceptor, pdf_ids: Ints | None = None) -> DecodingGraph:
    """Expand `acceptor` over `topology` if the result is small, and otherwise compose the two on the fly.

    `pdf_ids`, those of another graph over the same words, makes both graphs search the same matrix.
    """
    word_node_counts = np.array(
        [sum(topology.units[u] for units in topology.lexicon.get(word, ()) for u in units) for word in acceptor.words]
    )
    node_count = word_node_counts[acceptor.word_ids].sum() * (CONTEXT_GROWTH if topology.tying else 1)
    all_pdf_ids = np.arange(topology.pdf_count)
    if node_count > (MAX_LANGUAGE_MODEL_NODES if acceptor.has_backoff else MAX_GRAMMAR_NODES):
        return ComposedGraph(topology, acceptor, all_pdf_ids if pdf_ids is None else pdf_ids)
    if pdf_ids is None and topology.tying:
        pdf_ids = all_pdf_ids  # the pdfs that a graph uses depend on its word order
    graph = build_word_graph(topology, acceptor.list_arcs(), acceptor.finals)
    return graph if pdf_ids is None else graph.with_pdf_ids(pdf_ids)
