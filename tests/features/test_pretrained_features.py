"""Pretrained features against the hidden states that transformers computes, on small models with random weights."""

import numpy as np
import pytest
from pretrained_models import IMAGE_PROCESSOR, import_transformers, save_random_model

from speechread.features.pretrained.audio import PretrainedAudioFeature, list_windows
from speechread.features.pretrained.video import PretrainedVideoFeature
from speechread.media.audio import SAMPLE_RATE, Waveform
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.track import Track

STABLE_LAYER_NORM = {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}


def create_noise(seconds, seed=0, start=0.0):
    samples = np.random.default_rng(seed).uniform(-0.3, 0.4, round(seconds * SAMPLE_RATE))
    return Waveform(samples.astype(np.float32), start)


def assert_equal_in_half_precision(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-3, atol=2e-5)


def select_layer(output, layer):
    return output.last_hidden_state if layer is None else output.hidden_states[layer]


def test_fully_padded_whisper_equals_transformers(tmp_path):
    model, waveform = save_random_model(tmp_path, "whisper"), create_noise(1.01, start=5)
    inputs = import_transformers().WhisperFeatureExtractor()(waveform.samples, sampling_rate=16000, return_tensors="pt")
    output = model.encoder(inputs.input_features, output_hidden_states=True)
    for layer in (0, 1, None):
        stream = PretrainedAudioFeature(model=str(tmp_path), layer=layer, padding_seconds=30).compute_stream(waveform)
        assert_equal_in_half_precision(stream.values, select_layer(output, layer)[0, :50])
    np.testing.assert_allclose(stream.times, 5 + 0.02 * np.arange(50))


@pytest.mark.parametrize(
    ("model_type", "overrides"),
    [("wav2vec2", {}), ("wav2vec2", STABLE_LAYER_NORM), ("hubert", {}), ("wavlm", {}), ("data2vec-audio", {})],
)
def test_waveform_model_equals_transformers(tmp_path, model_type, overrides):
    model, waveform = save_random_model(tmp_path, model_type, **overrides), create_noise(0.5)
    extractor = import_transformers().Wav2Vec2FeatureExtractor()
    output = model(**extractor(waveform.samples, sampling_rate=16000, return_tensors="pt"), output_hidden_states=True)
    for layer in (0, 1, None):
        stream = PretrainedAudioFeature(model=str(tmp_path), layer=layer).compute_stream(waveform)
        assert_equal_in_half_precision(stream.values, select_layer(output, layer)[0])
    np.testing.assert_allclose(stream.times, 0.0125 + 0.02 * np.arange(24))


@pytest.mark.parametrize("model_type", ["whisper", "wav2vec2"])
def test_a_clip_of_any_length_is_independent_of_its_batch(tmp_path, model_type):
    save_random_model(tmp_path, model_type)
    feature, durations = PretrainedAudioFeature(model=str(tmp_path)), [0, 0.01, 0.03, 1, 2.5, 31]
    clips = [create_noise(seconds, seed) for seed, seconds in enumerate(durations)]
    streams = list(feature.compute_batch(clips))
    for seconds, stream, reordered in zip(durations, streams, [*feature.compute_batch(clips[::-1])][::-1], strict=True):
        assert abs(len(stream) - 50 * seconds) <= 1
        assert stream.valid.all() and np.isfinite(stream.values).all()
        assert np.array_equal(stream.values, reordered.values)
    assert np.array_equal(streams[3].values, feature.compute_stream(clips[3]).values)


def test_windows_of_a_long_clip_keep_the_frame_times(tmp_path):
    """Layer 0 of this model has a local receptive field, so it can be compared with a single forward pass."""
    model, waveform = save_random_model(tmp_path, "wav2vec2", **STABLE_LAYER_NORM), create_noise(23.456)
    (tmp_path / "preprocessor_config.json").write_text('{"do_normalize": false}')
    import torch

    expected = model(torch.tensor(waveform.samples)[None], output_hidden_states=True).hidden_states[0][0]
    assert_equal_in_half_precision(
        PretrainedAudioFeature(model=str(tmp_path), layer=0).compute_stream(waveform).values, expected
    )


def test_windows_partition_the_frames_and_give_them_context():
    for frame_count in range(200):
        windows = list_windows(frame_count, 30)
        assert [index for _, start, end in windows for index in range(start, end)] == list(range(frame_count))
        for first, start, end in windows:
            assert first >= 0 and (start == 0 or start - first >= 3)
            assert end <= first + 30 - 3 * (end < frame_count)


def test_digital_silence_is_invalid(tmp_path):
    save_random_model(tmp_path, "wav2vec2")
    feature, waveform = PretrainedAudioFeature(model=str(tmp_path)), create_noise(1)
    waveform.samples[4000:8000] = 0
    stream = feature.compute_stream(waveform)
    assert np.array_equal(~stream.valid, (stream.times > 0.26) & (stream.times < 0.49))
    silence = feature.compute_stream(Waveform(np.zeros(8000, np.float32)))
    assert not silence.valid.any() and np.isfinite(silence.values).all()


@pytest.mark.parametrize("model_type", ["dinov2", "dinov2_with_registers"])
def test_image_model_equals_transformers_on_valid_frames(tmp_path, model_type):
    model, rng, frame_count = save_random_model(tmp_path, model_type), np.random.default_rng(0), 20
    import torch

    encoder, center, valid = PatchEncoder(), np.array([50.0, 50.0]), np.arange(frame_count) != 2
    for _ in range(frame_count):
        encoder.add_frame(rng.integers(0, 255, (100, 100, 3), np.uint8), center, 80)
    pose = np.tile(center, (frame_count, 1)), np.zeros(frame_count), np.full(frame_count, 80.0)
    track = Track(np.arange(frame_count) / 25, valid, *pose, encoder.build_patches())
    for layer in (1, None):
        feature = PretrainedVideoFeature(model=str(tmp_path), layer=layer, size=42, tokens="both")
        pixels = (track.cut(feature.region, 42, 42, colour=True) / 255 - IMAGE_PROCESSOR["image_mean"]).astype("f4")
        pixels /= IMAGE_PROCESSOR["image_std"]
        tokens = select_layer(model(torch.tensor(pixels).permute(0, 3, 1, 2), output_hidden_states=True), layer).numpy()
        patch_tokens = tokens[:, 1 + getattr(model.config, "num_register_tokens", 0) :]
        stream = feature.compute_stream(track)
        assert np.array_equal(stream.valid, valid)
        expected = np.hstack([tokens[:, 0], patch_tokens.mean(axis=1)]) * valid[:, None]
        assert_equal_in_half_precision(stream.values, expected)
