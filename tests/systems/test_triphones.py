"""Kaldi's sequence of systems, on synthetic phones whose features depend on their context and speaker."""

from dataclasses import replace

import numpy as np
import pytest

from speechread.config.settings import parse_settings
from speechread.corpus.grammar import LoopGrammar
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.evaluation.evaluate import EvaluationInputs, evaluate_system
from speechread.evaluation.trials import TrialSettings
from speechread.export.kaldi import write_kaldi_decoder
from speechread.features.front_end import UtteranceFeatures
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.scoring.errors import count_errors
from speechread.systems.store import load_recognizer, save_recognizer
from speechread.systems.system import AnySystem, TrainingData
from speechread.systems.units import PhoneUnits

WORDS = ["ab", "ba", "ac", "cab", "bc", "cba", "dac", "bd"]
LEXICON = {word: (tuple(word),) for word in [*WORDS, "dad"]}
MEANS = dict(zip("_abcd", np.random.default_rng(3).normal(0, 2, (5, 5)) + np.eye(5, 1) * 6, strict=True))
TRAINING = {"gaussians": 1, "passes": 3, "realign_every": 1}
TIED = {"tying": {"frames_per_state": 30, "gain": 3}, "training": TRAINING, "penalties": [5, 20]}
SYSTEMS = {
    "mono": {"kind": "hmm", "feature": "f", "units": {"kind": "phones", "word_positions": True}, "training": TRAINING},
    "tri": {"kind": "hmm", "feature": "f", "align_with": "mono", "transforms": [{"kind": "mllt"}], **TIED},
    "sat": {"kind": "sat", "system": "tri", "prior_frames": 30, **TIED},
}


def generate_samples(speakers, utterance_count, words=WORDS):
    for speaker in speakers:
        rng = np.random.default_rng(speaker)
        matrix, offset = np.eye(5) + rng.normal(0, 0.1, (5, 5)), rng.normal(0, 0.5, 5)
        for index in range(utterance_count):
            sentence = tuple(rng.choice(words, 3).tolist())
            means = np.repeat([MEANS[phone] for phone in f"__{''.join(sentence)}__"], 6, axis=0)
            means = 0.7 * means[6:-6] + 0.15 * (means[:-12] + means[12:])
            values = (rng.normal(means, 0.6) @ matrix + offset).astype(np.float32)
            ends = 0.06 * (1 + np.cumsum([0, *map(len, sentence)])) - 0.005
            timed_words = tuple(map(TimedWord, sentence, ends, ends[1:], strict=False))
            recording, duration = Recording("r", None, None), len(values) / 100
            utterance = Utterance(f"{speaker}-{index}", str(speaker), recording, 0, duration, sentence, timed_words)
            stream = Stream(values, np.arange(len(values)) / 100, np.ones(len(values), bool))
            yield UtteranceFeatures(utterance, {"f": stream})


TEST_SAMPLES = list(generate_samples(range(100, 106), 15))


@pytest.fixture(scope="module")
def recognizers(tmp_path_factory):
    directory, results = tmp_path_factory.mktemp("models"), {}
    train, dev = list(generate_samples(range(12), 20)), list(generate_samples([50, 51], 8))
    for name, settings in SYSTEMS.items():
        data = TrainingData(train, dev, {}, LoopGrammar(), LEXICON, dict(results))
        results[name] = parse_settings(AnySystem, settings).train_recognizer(data)
        save_recognizer(directory / name, results[name].recognizer)
    return {name: load_recognizer(directory / name) for name in SYSTEMS}


def decode_samples(recognizer, samples):
    inputs = EvaluationInputs(TrialSettings(), [], {})
    return list(evaluate_system(inputs, recognizer, samples[:1], recognizer, samples))[1:]


def count_word_errors(recognizer):
    return sum(count_errors(o.reference, o.hypothesis).errors for o in decode_samples(recognizer, TEST_SAMPLES))


def test_speaker_adaptive_training_removes_most_errors_on_new_speakers(recognizers):
    mono, tri, sat = map(count_word_errors, recognizers.values())
    assert min(mono, tri) > 3 * sat
    assert recognizers["tri"].topology.pdf_count > recognizers["mono"].topology.pdf_count
    assert recognizers["sat"].system.get_result_notes("transcribe", "clean") == ["adapted"]


def test_sat_hypotheses_depend_on_neither_references_nor_other_speakers(recognizers):
    relabeled = [UtteranceFeatures(replace(s.utterance, words=("bd",)), s.streams) for s in TEST_SAMPLES[:15]]
    alone, together = (decode_samples(recognizers["sat"], samples) for samples in (relabeled, TEST_SAMPLES))
    assert [outcome.hypothesis for outcome in alone] == [outcome.hypothesis for outcome in together[:15]]


def test_sat_adapts_to_a_single_clip(recognizers):
    sat = recognizers["sat"]
    hypotheses = [sat.transcribe_utterance(sample.streams) for sample in TEST_SAMPLES]
    streams = TEST_SAMPLES[0].streams
    assert hypotheses[0] == sat.adapt_to_speaker([streams]).transcribe_utterance(streams)
    errors = [count_errors(s.utterance.words, h.words).errors for s, h in zip(TEST_SAMPLES, hypotheses, strict=True)]
    assert sum(errors) <= count_word_errors(recognizers["tri"])


def test_sat_without_a_decodable_clip_keeps_the_identity_transform(recognizers):
    stream = TEST_SAMPLES[0].streams["f"]
    invalid, short = replace(stream, valid=~stream.valid), stream.slice_time(0, 0.015)
    adapted = recognizers["sat"].adapt_to_speaker([{"f": invalid}, {"f": short}])
    np.testing.assert_allclose(adapted.speaker_transform, np.eye(5, 6), atol=1e-9)


@pytest.mark.parametrize("name", SYSTEMS)
def test_kaldi_decodes_the_same_words(kaldi, recognizers, tmp_path, name):
    samples = TEST_SAMPLES[:15]
    recognizer = recognizers[name].adapt_to_speaker([sample.streams for sample in samples])
    write_kaldi_decoder(tmp_path, recognizer)
    write_streams(tmp_path / "feats", ((s.utterance.id, recognizer.transform_features(s.streams)) for s in samples))
    command = "gmm-decode-faster --acoustic-scale=1 --beam=1e5 final.mdl HCLG.fst ark:feats/feats.ark ark,t:-"
    rows, symbols = kaldi(*command.split(), cwd=tmp_path).splitlines(), (tmp_path / "words.txt").read_text().split()
    expected = [recognizer.transcribe_utterance(sample.streams).words for sample in samples]
    assert [[symbols[2 * int(word_id)] for word_id in row.split()[1:]] for row in rows] == expected


def test_tying_without_align_with_trains_its_own_monophones():
    system = parse_settings(AnySystem, SYSTEMS["mono"] | TIED | {"start": "flat"})
    data = TrainingData(list(generate_samples([0], 80)), [], {}, LoopGrammar(), LEXICON)
    assert system.train_recognizer(data).recognizer.topology.pdf_count > 3 * 11


def test_rare_word_positions_use_the_most_frequent_unit_of_their_phone():
    utterances = [sample.utterance for sample in generate_samples([0], 30, ["ab", "ab", "cab", "bc", "dac"])]
    topology = PhoneUnits(word_positions=True).build_topology(utterances, LEXICON)
    assert topology.lexicon["cab"] == (("c_B", "a_I", "b_E"),)
    assert topology.lexicon["dad"] == (("d_B", "a_I", "d_B"),)
    assert topology.phones == ["sil", "a", "b", "c", "d"]
