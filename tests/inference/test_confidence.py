"""Confidences, n-best lists and rejection, from calibration to the command's output."""

import json
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from tone_language import sample_sentences, save_tone_model, synthesize_speech
from typer.testing import CliRunner

from speechread import Model
from speechread.cli.app import app
from speechread.corpus.grammar import LoopGrammar, SlotGrammar
from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.evaluation.trials import TrialInput, TrialSettings, evaluate_trial
from speechread.features.activity import compute_band_excursion
from speechread.features.filterbank import Filterbank
from speechread.features.front_end import UtteranceFeatures
from speechread.features.mfcc import Mfcc
from speechread.inference.media_sources import MIN_BAND_EXCURSION
from speechread.media.audio import SAMPLE_RATE, Waveform, decode_audio, write_wav
from speechread.scoring.outcomes import Trial
from speechread.systems.calibration import PRIOR_PRECISION, calibrate_recognizer, fit_logistic_regression
from speechread.systems.speaker_adaptive import SpeakerAdaptiveRecognizer, SpeakerAdaptiveSystem
from speechread.systems.store import load_recognizer, save_recognizer
from speechread.systems.system import TrainingData

GRAMMAR = SlotGrammar(slots=[["up", "high"]] * 3)  # the other two words are these in reverse
SENTENCE, UNGRAMMATICAL = ["up", "high", "up"], ["down", "<low>", "down"]


def write_speech(path, sentences, silences=(0.5, 0.5), gain=1.0, noise_amplitude=0.0, seed=0):
    rng = np.random.default_rng(seed)
    samples = synthesize_speech(sentences, silences, rng)[0].samples
    write_wav(path, Waveform((gain * (samples + noise_amplitude * rng.standard_normal(len(samples)))).astype("f")))
    return path


def run_command(*arguments):
    return CliRunner().invoke(app, ["recognize", "--model", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def uncalibrated(tmp_path_factory):
    return save_tone_model(tmp_path_factory.mktemp("model") / "uncalibrated", GRAMMAR, Mfcc())


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory, rng, samples = tmp_path_factory.mktemp("dev"), np.random.default_rng(5), []
    for index in range(30):
        words = tuple(str(rng.choice(slot)) for slot in GRAMMAR.slots)
        path = write_speech(directory / f"{index}.wav", [words], rng.uniform(0.3, 0.9, 2), seed=index)
        waveform = decode_audio(path)
        utterance = Utterance(f"a-{index}", "a", Recording(str(index), path, None), 0, waveform.end, words)
        samples.append(UtteranceFeatures(utterance, {"user_feature": Mfcc().compute_stream(waveform)}))
    return TrainingData(samples[:5], samples[5:], {}, GRAMMAR)


@pytest.fixture(scope="module")
def calibrated(uncalibrated, data):
    calibrate_recognizer(recognizer := load_recognizer(uncalibrated), data)
    save_recognizer(uncalibrated.with_name("calibrated"), recognizer)
    return uncalibrated.with_name("calibrated")


def test_logistic_regression_equals_a_general_optimizer_even_if_separable():
    rng, prior = np.random.default_rng(0), np.array([0, 2, -1.0])
    features = np.column_stack([np.ones(50), 20 * rng.normal(size=(50, 2))])
    for labels in (rng.uniform(size=50) < 0.7, features[:, 1] < 0, np.ones(50, bool)):
        penalties, signs = PRIOR_PRECISION * np.array([0.1, 1, 1]) / 2, 1 - 2 * labels
        result = minimize(
            lambda w, s=signs, p=penalties: np.logaddexp(0, s * (features @ w)).sum() + p @ (w - prior) ** 2, prior
        )
        assert fit_logistic_regression(features, labels, prior) == pytest.approx(result.x, abs=1e-3)


def test_confidence_falls_in_noise_and_is_equal_in_every_format(calibrated, tmp_path):
    clip = write_speech(tmp_path / "clean.wav", [SENTENCE])
    (utterance,) = Model(calibrated).utterances(clip)
    confidences = [word.confidence for word in utterance]
    assert [word.word for word in utterance] == SENTENCE and min(confidences) > 0.9 and 0.8 < utterance.confidence < 1
    noisy = write_speech(tmp_path / "noisy.wav", [SENTENCE], gain=0.05, noise_amplitude=3)
    assert next(Model(calibrated, reject=False).utterances(noisy)).confidence < utterance.confidence - 0.1

    row = json.loads(run_command(calibrated, clip, "--format", "json").stdout)
    assert [word["confidence"] for word in row["words"]] == confidences
    assert row["utterances"][0]["confidence"] == utterance.confidence
    ctm_lines = run_command(calibrated, clip, "--format", "ctm").stdout.splitlines()
    assert [float(line.split()[5]) for line in ctm_lines] == confidences


def test_uncalibrated_model_has_no_confidences(uncalibrated, tmp_path):
    clip = write_speech(tmp_path / "a.wav", [SENTENCE])
    row = json.loads(run_command(uncalibrated, clip, "--format", "json").stdout)
    assert {entry["confidence"] for entry in row["words"] + row["utterances"]} == {None}
    assert {len(line.split()) for line in run_command(uncalibrated, clip, "--format", "ctm").stdout.splitlines()} == {5}


def test_speech_outside_the_grammar_is_rejected_unless_disabled(calibrated, tmp_path):
    clip = write_speech(tmp_path / "a.wav", [UNGRAMMATICAL])
    result = run_command(calibrated, clip)
    assert (result.exit_code, result.stdout) == (0, f"{clip}\t\n")
    assert result.stderr.startswith(f"warning: {clip}: no words") and "--no-reject" in result.stderr
    result = run_command(calibrated, clip, "--no-reject")
    assert (len(result.stdout.split("\t")[1].split()), result.stderr) == (3, "")


def test_long_recording_loses_only_the_sentence_outside_the_grammar(calibrated, tmp_path):
    clip = write_speech(tmp_path / "a.wav", [SENTENCE, UNGRAMMATICAL, SENTENCE], [1, 20, 20, 1])
    assert [[word.word for word in words] for words in Model(calibrated).utterances(clip)] == [SENTENCE] * 2


def test_segment_of_a_long_recording_is_held_to_the_stricter_threshold(calibrated, tmp_path):
    model = Model(calibrated)
    tests = [test._replace(segment_threshold=np.inf) for test in model.recognizer.calibration.tests]
    model.recognizer.calibration = model.recognizer.calibration._replace(tests=tests)
    assert len(model.recognize(write_speech(tmp_path / "a.wav", [SENTENCE]))) == 3
    assert model.recognize(write_speech(tmp_path / "a.wav", [SENTENCE], [20, 20])) == []


@pytest.mark.parametrize("seconds", [0.6, 3, 12, 40])
@pytest.mark.parametrize("kind", ["hiss", "tone", "faded"])
def test_steady_audio_gives_no_words_without_calibration(uncalibrated, tmp_path, capsys, kind, seconds):
    times = np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    hiss = np.random.default_rng(0).standard_normal(len(times))
    signals = {
        "hiss": hiss,
        "tone": np.sin(2 * np.pi * 440 * times),
        "faded": hiss * np.minimum(1, 20 * times / seconds),
    }
    write_wav(clip := tmp_path / "a.wav", Waveform((0.1 * signals[kind]).astype("f")))
    assert Model(uncalibrated).recognize(clip) == []
    assert "no speech was found" in capsys.readouterr().err
    if seconds == 3:
        assert len(Model(uncalibrated, reject=False).recognize(clip)) == 3


def test_quiet_or_trimmed_speech_is_not_rejected(calibrated, tmp_path):
    for options in ({"gain": 0.01}, {"silences": [0.1, 0.1]}):
        words = Model(calibrated).recognize(write_speech(tmp_path / "a.wav", [SENTENCE], **options))
        assert [word.word for word in words] == SENTENCE


def test_shortest_real_words_are_not_steady_and_engine_noise_is(real_data):
    def compute_excursion(waveform):
        return compute_band_excursion(Filterbank(mel_bins=40).compute_stream(waveform))

    clips = sorted((real_data / "fsdd").rglob("[0-9]_*"), key=lambda path: path.stat().st_size)[:40]
    assert min(compute_excursion(decode_audio(clip)) for clip in clips) >= MIN_BAND_EXCURSION
    for name in ("volvo", "buccaneer1"):
        noise = decode_audio(real_data / f"noise/{name}.wav")
        assert max(compute_excursion(noise.slice_time(start, start + 3)) for start in range(16)) < MIN_BAND_EXCURSION


def test_workflow_scores_a_rejected_utterance_as_empty_unless_reject_is_false(calibrated, data, tmp_path):
    recognizer, utterance = load_recognizer(calibrated), data.dev[0].utterance
    streams = Model(calibrated).compute_features(write_speech(tmp_path / "a.wav", [UNGRAMMATICAL]))
    trial = TrialInput(Trial(utterance.id, "a", "test", "clean", None), utterance, streams)
    (outcome,) = evaluate_trial(recognizer, trial, TrialSettings())
    assert outcome.rejection and (outcome.hypothesis, outcome.confidences, outcome.failure) == ([], [], "")

    recognizer.system = recognizer.system.model_copy(update={"reject": False})
    calibrate_recognizer(recognizer, data)
    (outcome,) = evaluate_trial(recognizer, trial, TrialSettings())
    assert (outcome.rejection, len(outcome.hypothesis), len(outcome.confidences)) == ("", 3, 3)


def test_tiny_development_set_gives_confidences_and_no_rejection_test(uncalibrated, data):
    recognizer = load_recognizer(uncalibrated)
    calibrate_recognizer(recognizer, replace(data, dev=data.dev[:2]))
    assert recognizer.calibration.tests == []
    assert 0.5 < recognizer.transcribe_utterance(data.dev[5].streams).confidence < 1


def test_adaptation_and_retraining_keep_the_calibration(calibrated, uncalibrated, data, tmp_path):
    model, clip = Model(calibrated), write_speech(tmp_path / "a.wav", [SENTENCE])
    model.adapt({clip: " ".join(SENTENCE)}, tmp_path / "adapted")
    pooled = SpeakerAdaptiveRecognizer(SpeakerAdaptiveSystem(system="base"), copy(model.recognizer))
    retrained = load_recognizer(uncalibrated)
    calibrate_recognizer(retrained, replace(data, dev=[], tuned_recognizer=model.recognizer))
    copies = load_recognizer(tmp_path / "adapted"), pooled.adapt_to_speaker([data.dev[0].streams]), retrained
    assert [recognizer.calibration for recognizer in copies] == [model.recognizer.calibration] * 3
    assert [word.word for word in Model(tmp_path / "adapted").recognize(clip)] == SENTENCE


def test_nbest_lists_each_sentence_of_the_grammar_once(uncalibrated, tmp_path):
    clip = write_speech(tmp_path / "a.wav", [SENTENCE] * 2, [1, 5, 1])
    rows = [line.split("\t") for line in run_command(uncalibrated, clip, "--nbest", 20).stdout.splitlines()]
    assert [row[:3] for row in rows] == [[str(clip), str(n), str(rank)] for n in (1, 2) for rank in range(1, 9)]
    scores, texts = [float(row[3]) for row in rows[:8]], [row[4] for row in rows[:8]]
    assert (texts[0], len(set(texts)), scores[0], scores) == (" ".join(SENTENCE), 8, 0, sorted(scores, reverse=True))
    assert sum(actual != expected for actual, expected in zip(texts[1].split(), SENTENCE, strict=True)) == 1
    row = json.loads(run_command(uncalibrated, clip, "--nbest", 3, "--format", "json").stdout)
    assert row["utterances"][0]["alternatives"][0] == {"text": texts[0], "score": 0}
    assert [len(utterance["alternatives"]) for utterance in row["utterances"]] == [3, 3]


def test_nbest_of_a_word_loop_has_distinct_sequences(tmp_path):
    model = Model(save_tone_model(tmp_path / "loop", LoopGrammar(), Mfcc()), nbest=50)
    sentences = sample_sentences(1, np.random.default_rng(0), 5)
    (utterance,) = model.utterances(write_speech(tmp_path / "a.wav", sentences))
    assert utterance.alternatives[0] == (sentences[0], 0)
    assert len({tuple(words) for words, _ in utterance.alternatives}) == 50


@pytest.mark.parametrize("arguments", [("--nbest", 0), ("--nbest", 1001), ("--nbest", 2, "--format", "ctm")])
def test_invalid_nbest_is_refused(uncalibrated, arguments):
    with pytest.raises(SpeechreadError, match="nbest"):
        run_command(uncalibrated, "a.wav", *arguments)
