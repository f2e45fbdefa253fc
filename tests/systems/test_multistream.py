"""Multi-stream decoding of two time-aligned streams sampled from known HMMs."""

from dataclasses import replace

import numpy as np
import pytest
from known_hmm import WORDS, make_known_hmm, sample_examples, sample_frames

from speechread.corpus.grammar import NgramGrammar, SlotGrammar
from speechread.corpus.utterance import Recording, Utterance
from speechread.evaluation.evaluate import EvaluationInputs, evaluate_system, reuse_first_stream_outcomes
from speechread.evaluation.trials import TrialSettings
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.fusion.stream_weights import compute_normalized_entropy
from speechread.scoring.errors import count_errors
from speechread.scoring.outcomes import read_outcomes, write_outcomes
from speechread.systems.gmm import GmmRecognizer, GmmSystem
from speechread.systems.multistream import MultistreamSystem
from speechread.systems.store import load_recognizer, save_recognizer
from speechread.systems.system import TrainingData, TrainingResult, UndecodableError
from speechread.systems.tuning import fit_search

GRAMMAR = SlotGrammar(slots=[WORDS] * 3)


def train_on_synthetic_streams(mean_stddev, sample_count=60, is_mismatched=False, **settings):
    """Return a tuned recognizer and test samples. With `is_mismatched`, the video is another utterance's."""
    hmms = {
        "audio": make_known_hmm(dimensions=3, mean_stddev=mean_stddev),
        "video": make_known_hmm(dimensions=4, mean_stddev=mean_stddev),
    }
    _, alignments, spans = sample_examples(hmms["audio"], sample_count)
    rng, samples = np.random.default_rng(0), []
    for index, (states, word_spans) in enumerate(zip(alignments, spans, strict=True)):
        stream_states = {
            "audio": states,
            "video": np.resize(alignments[index - 1], len(states)) if is_mismatched else states,
        }
        times, valid = np.arange(len(states)) / 100, np.ones(len(states), bool)
        streams = {
            name: Stream(sample_frames(hmm.gmms, stream_states[name], rng), times, valid) for name, hmm in hmms.items()
        }
        words = tuple(span.label for span in word_spans)
        samples.append(
            UtteranceFeatures(Utterance(f"a-{index}", "a", Recording("r", None, None), 0, 1, words), streams)
        )
    acceptor = GRAMMAR.build_acceptor(WORDS)
    subsystems = {
        name: TrainingResult(GmmRecognizer(GmmSystem(feature=(name,)), {}, [], hmm, {}, acceptor, 0))
        for name, hmm in hmms.items()
    }
    system = MultistreamSystem(streams=("audio", "video"), **settings)
    return system.train_recognizer(
        TrainingData([], samples[: sample_count // 2], {}, GRAMMAR, dependencies=subsystems)
    ).recognizer, samples[sample_count // 2 :]


def transcribe_words(recognizer, streams):
    return tuple(recognizer.transcribe_utterance(streams).words)


def count_word_errors(recognizer, samples):
    return sum(
        hypothesis != reference
        for sample in samples
        for hypothesis, reference in zip(
            transcribe_words(recognizer, sample.streams), sample.utterance.words, strict=True
        )
    )


def test_fusion_has_fewer_errors_than_either_stream():
    fused, samples = train_on_synthetic_streams(0.4, sample_count=200, weights=(0.1, 1), rises=(1,))
    assert count_word_errors(fused, samples) < min(
        count_word_errors(subsystem, samples) for subsystem in fused.subsystems.values()
    )


def test_tuning_selects_the_lowest_weight_for_a_mismatched_stream():
    assert train_on_synthetic_streams(1.5, is_mismatched=True, weights=(0.01, 1), rises=(1,))[0].weight == 0.01


@pytest.mark.parametrize(("missing", "intact"), [("audio", "video"), ("video", "audio")])
def test_decoding_falls_back_to_the_intact_stream(missing, intact):
    fused, samples = train_on_synthetic_streams(4, sample_count=20)
    for sample in samples:
        stream = sample.streams[missing]
        reversed_stream = replace(
            stream, values=np.vstack([stream.values[:1], stream.values[:0:-1]]), valid=np.arange(len(stream)) < 1
        )
        for corrupted in (Stream.create_empty(), reversed_stream, stream.slice_time(0, 0.03)):
            assert transcribe_words(fused, sample.streams | {missing: corrupted}) == transcribe_words(
                fused.subsystems[intact], sample.streams
            )
    with pytest.raises(UndecodableError):
        fused.transcribe_utterance({missing: Stream.create_empty(), intact: Stream.create_empty()})


def test_normalized_entropy_is_0_for_peaked_and_1_for_uniform_posteriors():
    log_likelihoods = np.zeros((600, 8), np.float32)
    log_likelihoods[:300, 3] = 40
    entropy = compute_normalized_entropy(log_likelihoods, np.arange(8) > 0)
    assert entropy[100] == pytest.approx(0, abs=1e-6)
    assert entropy[500] == pytest.approx(1)
    assert 0.3 < entropy[300] < 0.7


def test_reused_first_stream_outcomes_equal_those_of_the_subsystem(tmp_path):
    fused, samples = train_on_synthetic_streams(0.4, weights=(1,), rises=(1,))
    silent = samples[0].streams | {"audio": Stream.create_empty()}
    samples[0] = UtteranceFeatures(samples[0].utterance, silent)
    inputs, paths = EvaluationInputs(TrialSettings(), [], {}), {}
    for name, recognizer in {"fused": fused, **fused.subsystems}.items():
        paths[name] = tmp_path / f"{name}.jsonl"
        write_outcomes(paths[name], evaluate_system(inputs, recognizer, samples, recognizer, samples[5:]))
    expected = read_outcomes(paths["audio"])
    assert expected[0].failure and expected[1:] != read_outcomes(paths["fused"])[1:]
    assert reuse_first_stream_outcomes(paths["fused"]) == expected
    assert reuse_first_stream_outcomes(paths["video"]) is None


def test_unchanged_stream_is_scored_once(monkeypatch):
    fused, (first, second, *_) = train_on_synthetic_streams(4, sample_count=20)
    video, frame_counts = fused.subsystems["video"], []
    score_frames = video.score_frames
    monkeypatch.setattr(video, "score_frames", lambda frames: frame_counts.append(len(frames)) or score_frames(frames))
    for streams in (first.streams, first.streams | {"audio": second.streams["audio"]}, second.streams):
        fused.transcribe_utterance(streams)
    assert frame_counts == [len(first.streams["video"]), len(second.streams["video"])]


def test_fusion_with_a_language_model_tunes_its_weight_and_stores_it(tmp_path):
    fused, samples = train_on_synthetic_streams(0.4, sample_count=200, weights=(1,), rises=(1,))
    samples = [sample for sample in samples if len(set(sample.utterance.words)) == 3]  # what the LM can learn
    fit_search(fused, TrainingData(samples, samples, {}, NgramGrammar()))
    save_recognizer(tmp_path / "model", fused)
    restored = load_recognizer(tmp_path / "model")
    assert (restored.lm_weight, restored.insertion_penalty) == (fused.lm_weight, fused.insertion_penalty)

    def count_edit_errors(recognizer):
        return sum(count_errors(s.utterance.words, transcribe_words(recognizer, s.streams)).errors for s in samples)

    lm_errors = count_edit_errors(restored)
    assert lm_errors == count_edit_errors(fused)
    fused.lm_weight = 1e-6
    assert lm_errors < count_edit_errors(fused)
