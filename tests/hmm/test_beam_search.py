"""The beam search against the exact search."""

import numpy as np
import pytest
from random_graphs import create_random_acceptor, create_random_topology

from speechread.errors import SpeechreadError
from speechread.hmm import composed_graph
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.decoding_graph import build_decoding_graph
from speechread.hmm.graph import Graph, build_word_graph
from speechread.hmm.search import find_best_path
from speechread.lm.acceptor import BackoffAcceptor
from speechread.lm.estimation import estimate_ngram_model

WIDE_BEAM = {"beam": 1e4, "max_active": 10**6}


def create_trigram_acceptor(rng, words, sentence_count=40):
    sentences = [rng.choice([*words[:-1], "unpronounced"], rng.integers(5)).tolist() for _ in range(sentence_count)]
    return estimate_ngram_model(sentences, 3, words).backoff_acceptor


def compose_graph(topology, acceptor, **beam_settings):
    return ComposedGraph(topology, acceptor, np.arange(topology.pdf_count), **beam_settings)


def search_exactly(topology, acceptor, scores, *arguments):
    graph = build_word_graph(topology, acceptor.list_arcs(), acceptor.finals)
    return find_best_path(graph, scores[:, graph.pdf_ids], *arguments)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("is_trigram", [False, True])
def test_wide_beam_equals_exact_search(is_tied, is_trigram):
    rng, word_count = np.random.default_rng(0), 0
    for _ in range(25 if is_trigram else 100):
        topology = create_random_topology(rng, is_tied, word_count=12, max_phones=5)
        if is_trigram:
            acceptor = create_trigram_acceptor(rng, list(topology.lexicon))
        else:
            acceptor = BackoffAcceptor.from_arcs(*create_random_acceptor(rng, topology.lexicon))
        scores = rng.normal(0, 3, (rng.integers(50), topology.pdf_count)).astype(np.float32)
        arguments = rng.uniform(0.1, 0.9, topology.state_count), rng.normal(-2, 2), rng.uniform(0.5, 2)

        actual = find_best_path(compose_graph(topology, acceptor, **WIDE_BEAM), scores, *arguments)
        expected = search_exactly(topology, acceptor, scores, *arguments)
        assert (actual is None) == (expected is None)
        if expected:
            assert actual.score == pytest.approx(expected.score, abs=1e-4)
            assert actual.columns.tolist() == topology.get_pdf_ids(expected.states).tolist()
            word_count += len(actual.spans)
    assert word_count > 100


@pytest.fixture(scope="module")
def large_search():
    rng = np.random.default_rng(0)
    topology = create_random_topology(rng, is_tied=True, word_count=60, max_phones=6)
    acceptor = create_trigram_acceptor(rng, list(topology.lexicon), sentence_count=300)
    scores = rng.normal(0, 6, (10, 60, topology.pdf_count)).astype(np.float32)
    return topology, acceptor, scores, np.full(topology.state_count, 0.5)


def test_only_a_narrow_beam_makes_search_errors(large_search):
    topology, acceptor, utterances, loop_probs = large_search
    wide, default, narrow = (
        np.array([find_best_path(graph, scores, loop_probs).score for scores in utterances])
        for graph in (compose_graph(topology, acceptor, **beam) for beam in (WIDE_BEAM, {}, {"max_active": 30}))
    )
    assert default == pytest.approx(wide)
    assert (narrow <= wide + 1e-6).all() and (narrow < wide - 1).any()


def test_graph_size_selects_the_search(large_search):
    topology, acceptor, *_ = large_search
    small_acceptor = create_trigram_acceptor(np.random.default_rng(0), list(topology.lexicon)[:4], sentence_count=5)
    assert isinstance(build_decoding_graph(topology, acceptor), ComposedGraph)
    assert isinstance(build_decoding_graph(topology, small_acceptor), Graph)


def test_beam_search_above_memory_limit_raises_error(large_search, monkeypatch):
    topology, acceptor, utterances, loop_probs = large_search
    monkeypatch.setattr(composed_graph, "MAX_BUFFER_BYTES", 1000)
    with pytest.raises(SpeechreadError, match="cut the recording into segments"):
        find_best_path(compose_graph(topology, acceptor), utterances[0], loop_probs)
