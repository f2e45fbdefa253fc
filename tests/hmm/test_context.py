"""Cross-word context and epsilon arcs against an enumeration of phone sequences."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from random_graphs import create_random_acceptor, create_random_topology

from speechread.hmm.graph import build_alignment_graph, build_word_graph
from speechread.hmm.search import find_best_path
from speechread.hmm.topology import StateTying


def iter_sentences(topology, arcs, finals, max_states, state=0, weight=0.0, tokens=()):
    """Yield the weight and the (word, units, target) tokens of each path with at most `max_states` HMM states."""
    if sum(topology.units[unit] for _, units, _ in tokens for unit in units) > max_states:
        return
    if state in finals and tokens:
        yield weight + finals[state], tokens
    yield from iter_sentences(topology, arcs, finals, max_states, state, weight, (*tokens, (None, ("sil",), state)))
    for source, target, word, arc_weight in arcs:
        if source == state:
            for added in [((word, units, target),) for units in topology.lexicon[word]] if word else [()]:
                yield from iter_sentences(
                    topology, arcs, finals, max_states, target, weight + arc_weight, tokens + added
                )


def look_up_pdf_ids(topology, phones):
    names, padded = list(topology.units), ["sil", *phones, "sil"]
    base_states = [(unit, position) for unit, count in topology.units.items() for position in range(count)]
    return [
        topology.tying.pdf_ids[base_state, names.index(left), names.index(right)] if topology.tying else base_state
        for left, phone, right in zip(padded, padded[1:], padded[2:], strict=False)
        for position in range(topology.units[phone])
        for base_state in [base_states.index((phone, position))]
    ]


def iter_paths(topology, arcs, finals, scores, pdf_loop_probs, penalty, lm_weight):
    """Yield each path's score, pdf id of each frame, word spans and acceptor states."""
    for weight, tokens in iter_sentences(topology, arcs, finals, len(scores)):
        pdf_ids = np.array(look_up_pdf_ids(topology, [unit for _, units, _ in tokens for unit in units]))
        offsets = np.cumsum([0, *(sum(map(topology.units.get, units)) for _, units, _ in tokens)])
        targets, loop_probs = [target for word, _, target in tokens if word], pdf_loop_probs[pdf_ids]
        for cuts in combinations(range(1, len(scores)), len(pdf_ids) - 1):
            durations = np.diff(edges := np.array([0, *cuts, len(scores)]))
            frames = np.repeat(pdf_ids, durations)
            score = scores[np.arange(len(scores)), frames].sum(dtype=float) + lm_weight * weight
            score += (np.log(1 - loop_probs) + (durations - 1) * np.log(loop_probs)).sum() - penalty * len(targets)
            spans = [(token[0], *span) for token, span in zip(tokens, pairwise(edges[offsets]), strict=True)]
            yield score, (frames.tolist(), [span for span in spans if span[0]], targets)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("is_alignment", [False, True])
def test_word_graph_matches_brute_force(is_tied, is_alignment):
    rng, multiword_count = np.random.default_rng(0), 0
    for _ in range(80):
        topology = create_random_topology(rng, is_tied)
        if is_alignment:
            words = rng.choice(list(topology.lexicon), rng.integers(1, 3)).tolist()
            arcs, finals = [(n, n + 1, word, 0.0) for n, word in enumerate(words)], {len(words): 0.0}
            graph = build_alignment_graph(topology, words)
        else:
            arcs, finals = create_random_acceptor(rng, topology.lexicon)
            graph = build_word_graph(topology, arcs, finals)
        scores = rng.normal(0, 3, (rng.integers(3, 6) + 3 * is_alignment, topology.pdf_count)).astype(np.float32)
        pdf_loop_probs, weights = rng.uniform(0.1, 0.9, topology.pdf_count), (rng.normal(-2, 2), rng.uniform(0.5, 2))

        path = find_best_path(graph, scores[:, graph.pdf_ids], pdf_loop_probs[topology.state_pdf_ids], *weights)
        expected = list(iter_paths(topology, arcs, finals, scores, pdf_loop_probs, *weights))
        assert (path is None) == (not expected)
        if expected:
            assert path.score == pytest.approx(max(score for score, _ in expected), abs=1e-8)
            actual = topology.get_pdf_ids(path.states).tolist(), path.spans, path.span_targets
            assert actual in [description for score, description in expected if score > path.score - 1e-8]
            multiword_count += len(path.spans) > 1
    assert multiword_count > 10


def test_topology_rejects_invalid_tying():
    topology = create_random_topology(np.random.default_rng(0), is_tied=True)
    pdf_ids = topology.tying.pdf_ids
    dependent_silence = pdf_ids.copy()
    dependent_silence[topology.units["a"], 0, 0] = pdf_ids.max()
    for table, message in [(pdf_ids[1:], "shape"), (2 * pdf_ids, "every pdf id"), (dependent_silence, "'sil'")]:
        with pytest.raises(ValueError, match=message):
            replace(topology, tying=StateTying(table))
