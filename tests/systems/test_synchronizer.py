"""Fusion of two streams, sampled from known HMMs, of which the first is late or unrelated."""

from dataclasses import replace

import numpy as np
import pytest
from test_multistream import count_word_errors, train_on_synthetic_streams

from speechread.features.front_end import UtteranceFeatures
from speechread.fusion.synchrony import SpeechPath, measure_synchrony


def train_recognizers():
    recognizer, samples = train_on_synthetic_streams(3, weights=(1,), rises=(1,))
    return recognizer, replace(recognizer, system=recognizer.system.model_copy(update={"max_lag": 0.5})), samples


def change_stream(samples, name, change):
    return [UtteranceFeatures(s.utterance, s.streams | {name: change(s.streams[name])}) for s in samples]


@pytest.mark.parametrize("lag", [-0.3, 0, 0.2])
def test_lag_is_measured_and_corrected(lag):
    plain, synchronizing, samples = train_recognizers()
    late_samples = change_stream(samples, "video", lambda stream: replace(stream, times=stream.times - lag))
    audio, video = (
        s.compute_log_likelihoods(late_samples[0].streams) for s in (plain.first_scorer, plain.second_scorer)
    )
    is_speech_pdf = ~plain.topology.is_silence_pdf[plain.graph.pdf_ids]
    path = SpeechPath.from_columns(video, plain.decode_path(video, 0).columns, is_speech_pdf)
    assert measure_synchrony(audio, path, 0.5).lag == pytest.approx(lag, abs=0.011)
    assert abs(measure_synchrony(audio, path, 0.1).lag) < 0.101
    assert count_word_errors(synchronizing, late_samples) <= count_word_errors(plain, samples)
    assert (count_word_errors(plain, late_samples) > count_word_errors(plain, samples)) == bool(lag)


@pytest.mark.parametrize(("unrelated", "other"), [("audio", "video"), ("video", "audio")])
def test_unrelated_stream_leaves_the_errors_of_the_other(unrelated, other):
    plain, synchronizing, samples = train_recognizers()
    rng = np.random.default_rng(0)
    samples = change_stream(samples, unrelated, lambda stream: stream.with_values(rng.permutation(stream.values)))
    other_error_count = count_word_errors(plain.subsystems[other], samples)
    assert count_word_errors(synchronizing, samples) <= other_error_count + 1 < count_word_errors(plain, samples)
