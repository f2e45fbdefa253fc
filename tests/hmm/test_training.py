"""GMM computations against SciPy, and training against the generating HMM."""

from dataclasses import replace

import numpy as np
import pytest
from known_hmm import TOPOLOGY, WORDS, build_training_set, make_known_hmm, sample_examples, sample_frames
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.errors import SpeechreadError
from speechread.features.activity import compute_standardized_change
from speechread.hmm import gaussians, initial_alignment
from speechread.hmm.alignment import TranscribedUtterance, align_utterance
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.search import find_best_path
from speechread.hmm.topology import Topology
from speechread.hmm.training import GmmTrainingSettings, estimate_self_loop_probs, train_hmm
from speechread.systems.units import PhoneUnits, WordUnits

ALL_STATES = np.arange(TOPOLOGY.state_count)
ONE_STATE = Topology({"sil": 1}, ("sil",), {})


def compute_log_densities(gmms, frames):
    """Compute the unweighted component log densities (T, S, M)."""
    return norm.logpdf(frames[:, None, None], gmms.means, np.sqrt(gmms.variances)).sum(axis=-1)


def align_word_spans(hmm, utterance):
    return find_best_path(
        utterance.graph,
        hmm.compute_log_likelihoods(utterance.frames, utterance.valid, utterance.graph.pdf_ids),
        hmm.self_loop_probs,
    ).spans


def compute_boundary_accuracy(hmm, utterances, spans):
    boundaries = np.array([[span[1:] for span in align_word_spans(hmm, utterance)] for utterance in utterances])
    return np.mean(boundaries == np.array([[span[1:] for span in word_spans] for word_spans in spans]))


def train_one_state(frames, **settings):
    utterance = TranscribedUtterance(
        frames.astype(np.float32), np.ones(len(frames), bool), build_alignment_graph(ONE_STATE, [])
    )
    return train_hmm(
        ONE_STATE, build_training_set([utterance], [np.zeros(len(frames), int)]), GmmTrainingSettings(**settings)
    )[0].gmms


@pytest.mark.parametrize("count", [1, 4])
def test_log_likelihoods_match_scipy(count, monkeypatch):
    monkeypatch.setattr(gaussians, "BLOCK_FRAMES", 32)
    monkeypatch.setattr(gaussians, "BLOCK_GAUSSIANS", 3)
    gmms, states = make_known_hmm(count, dimensions=39).gmms, np.array([7, 0, 3])
    gmms.weights[3] = np.eye(count)[-1]
    frames = sample_frames(gmms, np.arange(100) % 11, np.random.default_rng(0))
    expected = logsumexp(compute_log_densities(gmms, frames), b=gmms.weights, axis=2)
    assert gmms.compute_log_likelihoods(frames, states) == pytest.approx(expected[:, states], rel=1e-5, abs=1e-3)


def test_statistics_match_scipy():
    gmms, rng = make_known_hmm(3, mean_stddev=1).gmms, np.random.default_rng(0)
    frames, states = rng.normal(size=(7000, 4)), rng.integers(-1, 2, 7000)
    statistics = gmms.accumulate_statistics(frames, states)
    joint = compute_log_densities(gmms, frames) + np.log(gmms.weights)
    is_aligned = states[:, None] == ALL_STATES
    posteriors = softmax(joint, axis=2) * is_aligned[..., None]
    assert statistics.occupancy == pytest.approx(posteriors.sum(axis=0), abs=0.01)
    assert statistics.sums == pytest.approx(np.einsum("tsm,td->smd", posteriors, frames), abs=0.01)
    assert statistics.squared_sums == pytest.approx(np.einsum("tsm,td->smd", posteriors, frames**2), abs=0.01)
    assert statistics.log_likelihood == pytest.approx(logsumexp(joint, axis=2)[is_aligned].sum(), rel=1e-5)


def test_training_from_word_times_recovers_parameters_and_boundaries():
    true_hmm = make_known_hmm()
    utterances, _, spans = sample_examples(true_hmm, 400)
    initial_alignments = [
        initial_alignment.align_from_word_spans(TOPOLOGY, word_spans, len(u.frames))
        for word_spans, u in zip(spans, utterances, strict=True)
    ]
    hmm, _ = train_hmm(TOPOLOGY, build_training_set(utterances, initial_alignments), GmmTrainingSettings())
    assert hmm.gmms.means == pytest.approx(true_hmm.gmms.means, abs=0.15)
    assert hmm.gmms.variances == pytest.approx(true_hmm.gmms.variances, rel=0.2)
    assert hmm.self_loop_probs == pytest.approx(true_hmm.self_loop_probs, abs=0.05)
    assert compute_boundary_accuracy(hmm, utterances, spans) > 0.98


@pytest.mark.parametrize("margin", [0, 60])
def test_flat_start_recovers_word_boundaries_with_and_without_padding(margin):
    utterances, _, spans = sample_examples(make_known_hmm(dimensions=12), 150, margin=margin)
    initial_alignments = [
        initial_alignment.align_flat_start(
            TOPOLOGY, [s.label for s in word_spans], compute_standardized_change(u.frames)
        )
        for word_spans, u in zip(spans, utterances, strict=True)
    ]
    hmm, _ = train_hmm(
        TOPOLOGY, build_training_set(utterances, initial_alignments), GmmTrainingSettings(), range(len(utterances))
    )
    assert compute_boundary_accuracy(hmm, utterances, spans) > 0.95


def test_flat_start_aligns_long_gaps_to_silence():
    rng = np.random.default_rng(0)
    is_speech = np.repeat([False, True, False, True, False, True, False], 50)
    frames = rng.normal(0, 0.1, (350, 6)) + is_speech[:, None] * np.repeat(rng.normal(size=(70, 6)), 5, axis=0)
    states = initial_alignment.align_flat_start(TOPOLOGY, WORDS, compute_standardized_change(frames))
    assert np.mean((states > 0) == is_speech) > 0.9
    assert list(dict.fromkeys(states)) == ALL_STATES.tolist()


@pytest.mark.parametrize("length", [1, 2, 10, 40])
def test_flat_start_treats_constant_frames_as_speech(length):
    assert (initial_alignment.align_flat_start(TOPOLOGY, WORDS, np.zeros(length)) > 0).all()
    assert (initial_alignment.align_flat_start(TOPOLOGY, [], np.zeros(length)) == 0).all()


def test_overlapping_and_out_of_range_word_spans_are_clipped():
    assert initial_alignment.align_from_word_spans(TOPOLOGY, [("no", 1, 4), ("yes", 3, 99)], 7).tolist() == [
        0,
        1,
        2,
        3,
        8,
        9,
        10,
    ]


def test_splitting_recovers_modes_subject_to_minimum_occupancy():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(2000, 2)) + np.repeat([[-3, -3], [3, 3]], [500, 1500], axis=0)
    gmms = train_one_state(frames, gaussians=2, passes=30)
    order = gmms.weights[0].argsort()
    assert gmms.weights[0, order] == pytest.approx([0.25, 0.75], abs=0.01)
    assert gmms.means[0, order] == pytest.approx(np.array([[-3, -3], [3, 3]]), abs=0.15)
    assert train_one_state(frames, gaussians=16, frames_per_gaussian=600).weights.shape == (1, 3)


def test_splitting_preserves_gmm_means():
    split = DiagGmmSet.create_flat_start(3, np.array([1.0, 2.0]), np.ones(2)).split_components(np.array([0, 2, 5]))
    assert (split.weights > 0).sum(axis=1).tolist() == [1, 2, 5]
    assert np.einsum("sm,smd->sd", split.weights, split.means) == pytest.approx(np.tile([1, 2], (3, 1)))


def test_variances_are_floored():
    frames = np.repeat([[-1.0], [1.0]], 200, axis=0)
    gmms = train_one_state(frames, gaussians=2, passes=100, variance_floor=0.05)
    assert gmms.variances == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize("value", [0.0, 1.0, -15.9, 255.0])
def test_constant_feature_preserves_alignment_accuracy(value):
    utterances, alignments, spans = sample_examples(make_known_hmm(), 100)
    padded_utterances = [
        replace(u, frames=np.pad(u.frames, ((0, 0), (0, 1)), constant_values=value)) for u in utterances
    ]
    hmm, _ = train_hmm(TOPOLOGY, build_training_set(padded_utterances, alignments), GmmTrainingSettings(gaussians=2))
    assert compute_boundary_accuracy(hmm, padded_utterances, spans) > 0.97


def test_training_is_independent_of_invalid_frame_values():
    utterances, alignments, _ = sample_examples(make_known_hmm(), 30)

    def train_with_fill_value(fill_value):
        masks = [np.arange(len(utterance.frames)) % 7 > 0 for utterance in utterances]
        masked_utterances = [
            replace(utterance, frames=np.where(valid[:, None], utterance.frames, fill_value), valid=valid)
            for utterance, valid in zip(utterances, masks, strict=True)
        ]
        return train_hmm(TOPOLOGY, build_training_set(masked_utterances, alignments), GmmTrainingSettings(gaussians=2))[
            0
        ].to_arrays()

    np.testing.assert_equal(train_with_fill_value(0), train_with_fill_value(1e4))


@pytest.mark.parametrize("restarts", [0, 1])
def test_utterance_without_alignment_path_is_excluded(restarts):
    utterances, alignments, _ = sample_examples(make_known_hmm(), 20)
    short_utterance = TranscribedUtterance(np.full((4, 4), 30, np.float32), np.ones(4, bool), utterances[0].graph)
    hmm, training_set = train_hmm(
        TOPOLOGY,
        build_training_set([short_utterance, *utterances], [np.arange(4), *alignments]),
        GmmTrainingSettings(restarts=restarts),
        range(1 + len(utterances)),
    )
    assert (
        training_set.alignments[0].tolist()
        == align_utterance(hmm, short_utterance).tolist()
        == [initial_alignment.UNALIGNED] * 4
    )
    assert hmm.gmms.means.max() < 15


def test_self_loops_are_not_counted_across_utterances():
    alignments = [np.array([0, 0, 1]), np.array([1, 1, 1]), np.array([-1, -1])]
    assert estimate_self_loop_probs(alignments, 3) == pytest.approx([2 / 4, 3 / 6, 1 / 2])


def make_utterance(*words, seconds=()):
    timed_words = tuple(TimedWord(word, 0, length) for word, length in zip(words, seconds, strict=False))
    return Utterance("s-u", "s", Recording("r", None, None), 0, 9, words, timed_words)


def test_word_state_count_follows_duration_or_phone_count():
    training = [
        make_utterance("long", "a", seconds=(0.4, 0.02)),
        make_utterance("long", seconds=(0.6,)),
        make_utterance("seven", "odd"),
    ]
    lexicon = {"seven": (("s", "eh", "v", "ah", "n"),), "long": (("l",),)}
    state_counts = WordUnits(seconds_per_state=0.02).build_topology(training, lexicon).units
    assert state_counts == {"sil": 3, "a": 3, "long": 25, "odd": 8, "seven": 20}
    assert set(WordUnits(pause_states=8).build_topology(training, lexicon).units.values()) == {8}


def test_phone_topology_keeps_pronunciations_with_trained_phones():
    lexicon = {"no": (("n", "ow"), ("n", "aw")), "own": (("ow", "n"),), "go": (("g", "ow"),)}
    assert PhoneUnits().build_topology([make_utterance("no")], lexicon).lexicon == {
        "no": (("n", "ow"),),
        "own": (("ow", "n"),),
    }
    with pytest.raises(SpeechreadError, match="lexicon lacks yes"):
        PhoneUnits().build_topology([make_utterance("yes")], lexicon)
    with pytest.raises(SpeechreadError, match="both the silence unit and a word"):
        WordUnits().build_topology([make_utterance("sil")], None)


def test_subsampling_a_large_set_keeps_the_estimates_and_the_weight_of_the_prior():
    rng = np.random.default_rng(0)
    frames = np.concatenate([rng.normal(-5, 1, (1000, 1)), rng.normal(5, 3, (3000, 1))]).repeat(4, axis=0)
    expected, actual = (
        train_one_state(frames, gaussians=2, variance_prior=4000, realign_every=0, subsample=flag)
        for flag in (False, True)
    )
    assert actual.means == pytest.approx(expected.means, abs=1e-3)
    assert actual.variances == pytest.approx(expected.variances, rel=1e-3)
    frames[1::4] = 100  # between the frames that are read
    assert train_one_state(frames, realign_every=0, subsample=True).means.item() == pytest.approx(2.5, abs=0.2)
