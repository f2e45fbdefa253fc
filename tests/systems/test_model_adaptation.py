"""Adapting a trained recognizer, and the test sets that do so, on synthetic words with known feature means."""

from dataclasses import replace

import numpy as np
import pytest

from speechread.config.settings import parse_settings
from speechread.corpus.grammar import SlotGrammar
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.errors import SpeechreadError
from speechread.evaluation.adaptation_protocol import AdaptationProtocol
from speechread.evaluation.evaluate import EvaluationInputs, evaluate_system
from speechread.evaluation.trials import TrialSettings
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.mean_regression import regress_means
from speechread.hmm.residual_whitening import estimate_residual_whitening
from speechread.systems.model_adaptation import AdaptationUtterance, adapt_recognizer
from speechread.systems.system import AnySystem, TrainingData

MEANS = {f"w{index}": (3, 2 * index - 7) for index in range(8)}


def generate_samples(speaker, sample_count, mean_offset, features=("f",)):
    rng = np.random.default_rng(sample_count)
    for index in range(sample_count):
        word = list(MEANS)[index % len(MEANS)]
        means = np.repeat([(-3, 0), MEANS[word], (-3, 0)], 10, axis=0) + np.array([0, mean_offset])
        streams = {
            name: Stream(rng.normal(means, 0.7).astype(np.float32), np.arange(30) / 100, np.ones(30, bool))
            for name in features
        }
        recording, timed_words = Recording("r", None, None), (TimedWord(word, 0.1, 0.2),)
        yield UtteranceFeatures(
            Utterance(f"{speaker}-{index}", speaker, recording, 0, 0.3, (word,), timed_words), streams
        )


def train_recognizer(settings, dependencies=None):
    samples = list(generate_samples("trained", 80, 0, ("f", "g")))
    data = TrainingData(samples, [], {}, SlotGrammar(slots=[list(MEANS)]), dependencies=dependencies or {})
    return parse_settings(AnySystem, settings).train_recognizer(data)


@pytest.fixture(scope="module")
def trained():
    return train_recognizer({"kind": "hmm", "feature": "f", "units": {"kind": "words", "states": 1, "pause_states": 1}})


def evaluate_samples(recognizer, samples, mode):
    settings = TrialSettings(adaptation=AdaptationProtocol(mode=mode, sentences=4))
    outcomes = evaluate_system(EvaluationInputs(settings, [], {}), recognizer, samples, recognizer, samples)
    return {outcome.utterance: outcome for outcome in outcomes if outcome.part == "test"}


def count_errors(outcomes):
    return sum(outcome.reference != outcome.hypothesis for outcome in outcomes.values())


def test_regression_recovers_an_affine_transform_for_unobserved_pdfs():
    rng = np.random.default_rng(0)
    gmms = DiagGmmSet(np.ones((40, 1)), 3 * rng.standard_normal((40, 1, 4)), np.ones((40, 1, 4)))
    expected = gmms.means @ (np.eye(4) + 0.3 * rng.standard_normal((4, 4))) + rng.standard_normal(4)
    pdf_ids = rng.integers(20, size=20000)
    adapted = regress_means(gmms, gmms.accumulate_statistics(rng.normal(expected[pdf_ids, 0]), pdf_ids))
    np.testing.assert_allclose(adapted.means[20:], expected[20:], atol=0.15)
    unchanged = regress_means(gmms, gmms.accumulate_statistics(np.zeros((1, 4)), np.array([-1])))
    np.testing.assert_array_equal(unchanged.means, gmms.means)


def test_whitening_reduces_the_correlation_of_residuals(trained):
    hmm, rng = trained.recognizer.hmm, np.random.default_rng(0)
    pdf_ids = rng.choice(np.flatnonzero(~hmm.topology.is_silence_pdf), 10000)
    residuals = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], len(pdf_ids))
    matrix = estimate_residual_whitening(hmm, [(hmm.gmms.means[pdf_ids, 0] + residuals, pdf_ids)])
    # With the weight 0.6, the eigenvalues 1.8 and 0.2 become 1.8 / 1.48 and 0.2 / 0.52.
    assert np.corrcoef((residuals @ matrix).T)[0, 1] == pytest.approx(0.52, abs=0.03)
    np.testing.assert_allclose(estimate_residual_whitening(hmm, []), np.eye(2), atol=1e-6)


def test_every_mode_scores_the_same_utterances_and_adaptation_is_per_speaker(trained):
    # The mean offsets are opposite, so a transform shared by both speakers would be the identity.
    samples = [*generate_samples("high", 80, 0.95), *generate_samples("low", 88, -0.95)]
    unadapted, unsupervised, supervised = (
        evaluate_samples(trained.recognizer, samples, mode) for mode in ("none", "unsupervised", "supervised")
    )
    assert unadapted.keys() == unsupervised.keys() == supervised.keys() and len(unadapted) == len(samples) / 2
    assert max(count_errors(supervised), count_errors(unsupervised)) < 0.7 * count_errors(unadapted)


def test_only_the_labelled_transcripts_reach_the_model(trained):
    samples = list(generate_samples("high", 80, 0.95))
    split = AdaptationProtocol(sentences=4).split_utterances(sample.utterance for sample in samples)
    labelled, scored = ({s.utterance.words for s in samples if s.utterance.id in ids} for ids in split)
    assert len(split.labelled_ids) == len(labelled) == 4 and labelled.isdisjoint(scored)

    def decode_with_unknown_words(mode, kept_words):
        """The suffix keeps the order of the sentences, and so the split."""
        altered = [
            s if s.utterance.words in kept_words
            else replace(s, utterance=replace(s.utterance, words=(f"{s.utterance.words[0]}x",), timed_words=()))
            for s in samples
        ]  # fmt: skip
        return {key: outcome.hypothesis for key, outcome in evaluate_samples(trained.recognizer, altered, mode).items()}

    expected = decode_with_unknown_words("supervised", labelled | scored)
    assert decode_with_unknown_words("supervised", labelled) == expected
    assert decode_with_unknown_words("supervised", scored) != expected
    assert decode_with_unknown_words("unsupervised", ()) == decode_with_unknown_words("unsupervised", labelled | scored)


def test_speaker_with_too_few_sentences_is_refused(trained):
    with pytest.raises(SpeechreadError, match="speaker brief has 4 distinct sentences"):
        evaluate_samples(trained.recognizer, list(generate_samples("brief", 4, 0)), "supervised")


def test_stream_without_valid_frames_keeps_its_model(trained):
    second = train_recognizer({"kind": "hmm", "feature": "g", "align_with": "first"}, {"first": trained})
    settings = {"kind": "multistream", "streams": ["first", "second"], "weights": [1], "rises": [1]}
    fused = train_recognizer(settings, {"first": trained, "second": second}).recognizer
    invalid = Stream(np.zeros((30, 2), np.float32), np.arange(30) / 100, np.zeros(30, bool))
    utterances = [
        AdaptationUtterance(s.utterance.id, s.streams | {"g": invalid}) for s in generate_samples("a", 8, 0.5)
    ]
    result = adapt_recognizer(fused, [*utterances, AdaptationUtterance("empty", {"f": invalid, "g": invalid}, ["w0"])])
    assert list(result.failures) == ["empty"]
    assert result.recognizer.subsystems["second"] is second.recognizer
    shifts = result.recognizer.subsystems["first"].hmm.gmms.means - trained.recognizer.hmm.gmms.means
    assert shifts.mean(axis=(0, 1)) == pytest.approx([0, 0.4], abs=0.2)
