"""Lattices of both searches, against forced alignments of every sentence."""

from itertools import islice, product

import numpy as np
import pytest
from random_graphs import create_random_acceptor, create_random_topology

from speechread.hmm import composed_graph
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.graph import build_alignment_graph, build_word_graph
from speechread.hmm.search import find_best_path
from speechread.lm.acceptor import BackoffAcceptor

BEAM = 1e3


def build_graph(topology, arcs, finals, is_composed):
    pdf_ids = np.arange(topology.pdf_count)
    if is_composed:
        return ComposedGraph(topology, BackoffAcceptor.from_arcs(arcs, finals), pdf_ids, beam=1e4, max_active=10**6)
    return build_word_graph(topology, arcs, finals).with_pdf_ids(pdf_ids)


def score_sentence(topology, words, *arguments):
    path = find_best_path(
        build_alignment_graph(topology, words).with_pdf_ids(np.arange(topology.pdf_count)), *arguments
    )
    return path.score if path else -np.inf


@pytest.mark.parametrize("is_composed", [False, True])
@pytest.mark.parametrize("is_tied", [False, True])
def test_alternatives_and_margins_are_bounded_by_forced_alignments(is_tied, is_composed):
    rng, is_exact_alternative, is_exact_margin = np.random.default_rng(0), [], []
    for _ in range(25):
        topology = create_random_topology(rng, is_tied)
        slots = [["w0", "w1"], ["w2", "w3"]]
        arcs = [(index, index + 1, word, 0.0) for index, slot in enumerate(slots) for word in slot]
        log_likelihoods = rng.normal(0, 1, (21, topology.pdf_count)).astype(np.float32)
        log_likelihoods[9:12, topology.is_silence_pdf] += 20  # all sentences then share a boundary between the slots
        arguments = log_likelihoods, np.full(topology.state_count, 0.5)
        path = find_best_path(build_graph(topology, arcs, {2: 0.0}, is_composed), *arguments, lattice_beam=BEAM)
        expected = {words: score_sentence(topology, words, *arguments) - path.score for words in product(*slots)}

        alternatives = list(path.lattice.iter_alternatives())
        scores = [alternative.score for alternative in alternatives]
        assert scores == sorted(scores, reverse=True) and scores[0] == pytest.approx(0, abs=1e-4)
        assert len({tuple(words) for words, _ in alternatives}) == len(alternatives)
        assert all(score <= expected[tuple(words)] + 1e-4 for words, score in alternatives)
        is_exact_alternative.append(scores[1] == pytest.approx(sorted(expected.values())[-2], abs=1e-4))
        for span, margin in zip(path.spans, path.lattice.compute_margins(path.spans), strict=True):
            assert all(margin <= 1e-4 - score for words, score in alternatives if span.label not in words)
            rival_score = max(score for words, score in expected.items() if span.label not in words)
            is_exact_margin.append(margin == pytest.approx(-rival_score, abs=1e-4))
    # In the beam search, words that end in the same phone, here one of three, merge before it.
    assert min(np.mean(is_exact_alternative), np.mean(is_exact_margin)) >= (0.3 if is_composed else 0.5)


@pytest.mark.parametrize("is_composed", [False, True])
def test_lattice_keeps_the_best_path_and_its_beam(is_composed):
    rng, alternative_count = np.random.default_rng(1), 0
    for _ in range(60):
        topology = create_random_topology(rng, is_tied=rng.random() < 0.5)
        graph = build_graph(topology, *create_random_acceptor(rng, topology.lexicon), is_composed)
        scores = rng.normal(0, 3, (25, topology.pdf_count)).astype(np.float32)
        arguments = graph, scores, rng.uniform(0.1, 0.9, topology.state_count), rng.normal(), rng.uniform(0.5, 2)
        if expected := find_best_path(*arguments):
            narrow, wide = (find_best_path(*arguments, lattice_beam=beam) for beam in (4, 12))
            assert (narrow.score, narrow.spans) == (expected.score, expected.spans)
            narrow_list, wide_list = (list(islice(path.lattice.iter_alternatives(), 30)) for path in (narrow, wide))
            assert [span.label for span in expected.spans] in [words for words, score in wide_list if score > -1e-4]
            assert [a.score for a in narrow_list] == pytest.approx([a.score for a in wide_list if a.score >= -4])
            alternative_count += len(narrow_list) - 1
    assert alternative_count > 30


@pytest.mark.parametrize("arcs_per_frame", [1, 150])
def test_lattice_overflow_changes_no_word(monkeypatch, arcs_per_frame):
    rng = np.random.default_rng(2)
    topology = create_random_topology(rng, is_tied=True, word_count=60, max_phones=5)
    graph = build_graph(topology, [(0, 0, word, -1.0) for word in topology.lexicon], {0: 0.0}, is_composed=True)
    arguments = graph, rng.normal(0, 3, (60, topology.pdf_count)).astype(np.float32), np.full(topology.state_count, 0.5)
    expected = find_best_path(*arguments, lattice_beam=BEAM)
    monkeypatch.setattr(composed_graph, "LATTICE_ARCS_PER_FRAME", arcs_per_frame)
    monkeypatch.setattr(composed_graph, "LATTICE_MAX_ACTIVE", [30])
    actual = find_best_path(*arguments, lattice_beam=BEAM)
    assert actual.spans == expected.spans and 0 < len(actual.lattice.arcs) < len(expected.lattice.arcs)
    assert len(actual.lattice.compute_margins(actual.spans)) == len(actual.spans) > 0
