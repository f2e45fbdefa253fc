"""Word times estimated from features and transcripts, against the spans from which the features were generated."""

from dataclasses import replace

import numpy as np
import pytest

from speechread.corpus.grammar import LoopGrammar
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.systems.gmm import GmmSystem
from speechread.systems.system import TrainingData
from speechread.systems.word_time_estimation import estimate_word_times

WORD_FRAMES = {"short": 20, "medium": 30, "other": 30, "long": 50}  # mean durations, at 100 Hz
SYSTEM = GmmSystem.model_validate(
    {"feature": "f", "estimate_word_times": True, "units": {"kind": "words", "seconds_per_state": 0.025}}
)


def generate_samples(count, word_count=3):
    """Generate `count` timed utterances that start at 5 s. Each word is a smooth trajectory in 8 dimensions."""
    rng, samples = np.random.default_rng(0), []
    knots = {word: rng.normal(0, 2, (frames // 5, 8)) for word, frames in WORD_FRAMES.items()}
    for index in range(count):
        segments, timed_words = [np.zeros((rng.integers(20, 70), 8))], []
        for word in rng.choice(list(WORD_FRAMES), word_count, replace=False).tolist():
            start, length = 5 + sum(map(len, segments)) / 100, round(WORD_FRAMES[word] * rng.uniform(0.8, 1.2))
            trajectory = Stream(knots[word], np.linspace(0, 1, len(knots[word])), np.ones(len(knots[word]), bool))
            segments.append(trajectory.resample(np.linspace(0, 1, length)).values)
            timed_words.append(TimedWord(word, start, start + length / 100))
        values = np.vstack([*segments, np.zeros((rng.integers(20, 70), 8))])
        values = (values + rng.normal(0, 0.5, values.shape)).astype(np.float32)
        stream = Stream(values, 5.005 + np.arange(len(values)) / 100, np.ones(len(values), bool))
        words, recording = tuple(word.word for word in timed_words), Recording(f"u{index}", None, None)
        utterance = Utterance(recording.id, "speaker", recording, 5, stream.times[-1], words, tuple(timed_words))
        samples.append(UtteranceFeatures(utterance, {"f": stream}))
    return samples


def replace_utterance(sample, **changes):
    return replace(sample, utterance=replace(sample.utterance, **changes))


def build_training_data(samples):
    return TrainingData(samples, [], {}, LoopGrammar())


def collect_boundaries(samples):
    return np.array([[(word.start, word.end) for word in sample.utterance.timed_words] for sample in samples])


@pytest.mark.parametrize(("word_count", "max_error"), [(1, 0.15), (3, 0.08)])  # splicing adds up to 0.12 s
def test_estimated_boundaries_match_the_generating_spans(word_count, max_error):
    samples = generate_samples(60, word_count)
    untimed = [replace_utterance(sample, timed_words=()) for sample in samples]
    estimated = estimate_word_times(SYSTEM, build_training_data(untimed), SYSTEM.units, use_word_times=True)
    errors = np.abs(collect_boundaries(estimated) - collect_boundaries(samples))
    assert np.percentile(errors, 90) < max_error


def test_given_times_are_kept_and_an_unalignable_utterance_gets_none():
    samples = generate_samples(20)
    samples[0] = replace_utterance(samples[0], timed_words=())
    samples[1] = replace_utterance(samples[1], timed_words=(), words=("long",) * 50)
    estimated = estimate_word_times(SYSTEM, build_training_data(samples), SYSTEM.units, use_word_times=True)
    assert [len(sample.utterance.timed_words) for sample in estimated[:2]] == [3, 0]
    assert [sample.utterance for sample in estimated[2:]] == [sample.utterance for sample in samples[2:]]


def test_flat_start_sizes_units_by_estimated_and_not_by_given_times():
    mislabeled = [
        replace_utterance(s, timed_words=tuple(TimedWord(w, 5 + n / 10, 5.1 + n / 10) for n, w in enumerate(words)))
        for s in generate_samples(40)
        for words in [s.utterance.words]
    ]
    system = SYSTEM.model_copy(update={"start": "flat"})
    units = system.train_recognizer(build_training_data(mislabeled)).recognizer.topology.units
    assert {word: units[word] for word in WORD_FRAMES} == pytest.approx(
        {word: frames / 2.5 for word, frames in WORD_FRAMES.items()}, abs=3
    )
