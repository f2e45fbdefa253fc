"""Word times in training: without labels, with some labels, and with labels that include silence."""

from functools import partial

import numpy as np
from known_hmm import TOPOLOGY, build_training_set, make_known_hmm, sample_examples

from speechread.features.activity import compute_standardized_change
from speechread.hmm.alignment import TranscribedUtterance, align_utterance
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.initial_alignment import align_flat_start, align_from_word_spans
from speechread.hmm.topology import Topology
from speechread.hmm.training import GmmTrainingSettings, train_hmm
from speechread.hmm.word_times import realign_leave_one_out


def test_leave_one_out_realignment_corrects_rare_word_boundaries():
    rng, words = np.random.default_rng(0), ["before", "after", "usual", "rare"]
    topology = Topology({"sil": 1, **dict.fromkeys(words, 3)}, ("sil",), {word: ((word,),) for word in words})
    means, utterances, expected = rng.normal(0, 2, (topology.state_count, 12)), [], []
    for middle_word in ["rare"] + ["usual"] * 30:
        spans = [("before", 5, 35), (middle_word, 35, 47), ("after", 47, 77)]
        expected.append(align_from_word_spans(topology, spans, 82))
        frames = means[expected[-1]] + rng.normal(size=(82, 12))
        utterances.append(
            TranscribedUtterance(
                frames, np.ones(82, bool), build_alignment_graph(topology, ["before", middle_word, "after"])
            )
        )
    # Trained on this, the rare word's first and last states would fit its neighbours' frames as well as theirs do.
    misaligned = align_from_word_spans(topology, [("before", 5, 27), ("rare", 27, 55), ("after", 55, 77)], 82)
    training_set, build_graph = (
        build_training_set(utterances, [misaligned, *expected[1:]]),
        partial(build_alignment_graph, topology),
    )
    realigned = realign_leave_one_out(topology, training_set, build_graph, range(len(utterances))).alignments
    rare_word_frames = np.flatnonzero(np.isin(realigned[0], topology.unit_states["rare"]))
    assert rare_word_frames[0] >= 35 and rare_word_frames[-1] < 47
    assert np.mean(np.array(realigned[1:]) == np.array(expected[1:])) > 0.99


def test_flat_start_preserves_labelled_utterance_alignments():
    utterances, expected, spans = sample_examples(make_known_hmm(dimensions=12), 40, margin=20)
    flat_alignment = align_flat_start(
        TOPOLOGY, [span.label for span in spans[0]], compute_standardized_change(utterances[0].frames)
    )
    _, training_set = train_hmm(
        TOPOLOGY,
        build_training_set(utterances, [flat_alignment, *expected[1:]]),
        GmmTrainingSettings(realign_every=0),
        [0],
    )
    alignments = training_set.alignments
    np.testing.assert_equal(alignments[1:], expected[1:])
    assert np.mean((alignments[0] > 0) == (expected[0] > 0)) > 0.97
    assert not np.array_equal(alignments[0], flat_alignment)


def test_silence_boost_removes_labelled_silence_from_the_first_word():
    true_hmm = make_known_hmm(dimensions=12)
    means, first_states = true_hmm.gmms.means, [chains[0][0] for chains in TOPOLOGY.word_states.values()]
    means[first_states] = means[0] + 0.6  # each word begins with a stop closure, which is nearly silent
    utterances, alignments, spans = sample_examples(true_hmm, 150, margin=60)
    for utterance, states, (first_span, *_) in list(zip(utterances, alignments, spans, strict=True))[::3]:
        utterance.frames[: first_span.start] += 0.5  # a faint breath, which the word's label includes
        states[: first_span.start] = states[first_span.start]

    def count_early_starts(silence_boost):
        hmm, _ = train_hmm(
            TOPOLOGY,
            build_training_set(utterances, alignments),
            GmmTrainingSettings(gaussians=4, silence_boost=silence_boost),
        )
        starts = [np.argmax(align_utterance(hmm, utterance) > 0) for utterance in utterances]
        return sum(start < word_spans[0].start - 10 for start, word_spans in zip(starts, spans, strict=True))

    assert count_early_starts(0) > 15
    assert count_early_starts(4) == 0
