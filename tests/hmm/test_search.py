"""The Viterbi search against exhaustive path enumeration."""

import math

import numpy as np
import pytest

from speechread.errors import SpeechreadError
from speechread.hmm import search
from speechread.hmm.graph import Arc, Graph, build_alignment_graph, build_word_graph
from speechread.hmm.search import LabelSpan, find_best_path
from speechread.hmm.topology import Topology

STATE_COUNT = 5
TOPOLOGY = Topology({"sil": 1, "a": 2, "b": 2}, ("sil",), {"ab": (("a", "b"), ("b",)), "a": (("a",),)})


def enumerate_paths(arcs, finals, scores, self_loop_probs, penalty):
    """Return the score, final graph state, HMM states and spans of every complete path."""

    def expand_graph_state(graph_state, frame, score, states, spans):
        if frame == len(scores):
            if graph_state in finals:
                yield score + finals[graph_state], graph_state, states, spans
            return
        for arc in arcs:
            if arc.source == graph_state:
                entry_score = score + arc.weight - (penalty if arc.label else 0)
                yield from expand_hmm_state(arc, 0, frame, frame, entry_score, states, spans)

    def expand_hmm_state(arc, state_index, start, frame, score, states, spans):
        if frame == len(scores):
            return
        state = arc.states[state_index]
        score, states = score + float(scores[frame, state]), [*states, state]
        yield from expand_hmm_state(
            arc, state_index, start, frame + 1, score + math.log(self_loop_probs[state]), states, spans
        )
        score += math.log(1 - self_loop_probs[state])
        if state_index + 1 < len(arc.states):
            yield from expand_hmm_state(arc, state_index + 1, start, frame + 1, score, states, spans)
        else:
            word_spans = [LabelSpan(arc.label, start, frame + 1)] if arc.label else []
            yield from expand_graph_state(arc.target, frame + 1, score, states, spans + word_spans)

    return list(expand_graph_state(0, 0, 0.0, [], []))


def test_viterbi_matches_brute_force_on_random_graphs():
    rng, feasible_count, infeasible_count = np.random.default_rng(0), 0, 0
    for _ in range(400):
        graph_state_count = rng.integers(1, 4)
        arcs = [
            Arc(*rng.integers(graph_state_count, size=2), rng.normal(), chain, f"w{n}" if rng.random() < 0.7 else None)
            for n in range(rng.integers(1, 6))
            for chain in [rng.choice(STATE_COUNT, rng.integers(1, 4), replace=False).tolist()]
        ]
        finals = {int(graph_state): rng.normal() for graph_state in rng.integers(graph_state_count, size=2)}
        scores = rng.normal(0, 3, (rng.integers(1, 7), STATE_COUNT)).astype(np.float32)
        self_loop_probs, penalty, graph = (
            rng.uniform(0.1, 0.9, STATE_COUNT),
            rng.normal(0, 2),
            Graph.from_arcs(arcs, finals),
        )

        best_path = find_best_path(graph, scores[:, graph.pdf_ids], self_loop_probs, penalty)
        paths = enumerate_paths(arcs, finals, scores, self_loop_probs, penalty)
        if not paths:
            infeasible_count += 1
            assert best_path is None
            continue
        feasible_count += 1
        best_score = max(path[0] for path in paths)
        assert best_path.score == pytest.approx(best_score, abs=1e-9)
        assert (best_path.states.tolist(), best_path.spans) in [
            path[2:] for path in paths if path[0] > best_score - 1e-9
        ]
        final_states = range(len(best_path.final_scores))
        assert best_path.final_scores == pytest.approx(
            [max((p[0] for p in paths if p[1] == j), default=-np.inf) for j in final_states]
        )
    assert min(feasible_count, infeasible_count) > 50


def decode_states(graph, states, penalty=0.0):
    """Decode frames that each favor one of `states` by 10 nats."""
    scores = 10 * np.eye(STATE_COUNT)[list(states)]
    return find_best_path(graph, scores[:, graph.pdf_ids], np.full(STATE_COUNT, 0.5), penalty)


def test_alignment_allows_optional_silence_and_alternative_pronunciations():
    graph = build_alignment_graph(TOPOLOGY, ["ab", "ab"])
    assert decode_states(graph, [1, 2, 3, 4, 3, 4]).spans == [("ab", 0, 4), ("ab", 4, 6)]
    assert decode_states(graph, [0, 3, 4, 0, 0, 1, 2, 3, 4, 0]).spans == [("ab", 1, 3), ("ab", 5, 9)]


def test_insertion_penalty_applies_to_words_but_not_silence():
    graph, states = (
        build_word_graph(TOPOLOGY, [(0, 0, "a", 0.0), (0, 0, "unmodelled", 0.0)], {0: 0.0}),
        [0, 1, 2, 1, 2, 0],
    )
    assert [len(decode_states(graph, states, penalty).spans) for penalty in (0, 15, 100)] == [2, 1, 0]
    assert decode_states(graph, states, 100).score == decode_states(graph, states, 1000).score


@pytest.mark.parametrize("frame_count", [0, 1, 3])
def test_no_path_exists_with_fewer_frames_than_states(frame_count):
    assert decode_states(build_alignment_graph(TOPOLOGY, ["a", "a"]), [1] * frame_count) is None


def test_empty_transcript_aligns_to_silence():
    assert decode_states(build_alignment_graph(TOPOLOGY, []), [1, 2, 3]).states.tolist() == [0, 0, 0]


def test_search_above_memory_limit_raises_error(monkeypatch):
    monkeypatch.setattr(search, "MAX_BACKPOINTER_BYTES", 100)
    with pytest.raises(SpeechreadError, match="cut the recording into segments"):
        decode_states(build_alignment_graph(TOPOLOGY, ["a"]), [1] * 50)
