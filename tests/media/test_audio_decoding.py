"""Decoding audio: sample rates, channels and levels."""

import numpy as np
import pytest
import soundfile
from media_files import find_onset, make_beep

from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.media.audio import SAMPLE_RATE, Waveform, decode_audio, read_utterance_audio, write_wav


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100, 48000])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE"])
def test_decoded_tone_is_independent_of_sample_rate_and_bit_depth(tmp_path, rate, subtype):
    soundfile.write(tmp_path / "tone.wav", 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate), rate, subtype)
    expected = 0.5 * np.sin(2 * np.pi * 440 * np.arange(SAMPLE_RATE) / SAMPLE_RATE)
    samples = decode_audio(tmp_path / "tone.wav", extend_bandwidth=False).samples
    assert (samples.dtype, len(samples)) == (np.float32, SAMPLE_RATE)
    assert np.abs(samples - expected)[200:-200].max() < (0.015 if subtype == "PCM_U8" else 1e-4)


@pytest.mark.parametrize(
    "gains", [(1, 1), (1, 0), (0, 1), (1, -1), (0, 0, 1, 0, 0, 0), (1,) * 8, (1.5, 0.5), (1, 0, -1)]
)
def test_downmix_preserves_level_with_silent_or_inverted_channels(tmp_path, gains):
    tone, path = make_beep(0.5, 0.2, SAMPLE_RATE), tmp_path / "tone.wav"
    soundfile.write(path, np.outer(tone, gains), SAMPLE_RATE, "FLOAT")
    stored = read_utterance_audio(Utterance("s-a", "s", Recording("a", path, None), 0, 0.5, ()))
    for audio in (decode_audio(path), stored):
        assert np.abs(audio.samples - tone).max() < 1e-6


def test_channel_argument_selects_one_channel_without_mixing(tmp_path):
    channels = np.random.default_rng(0).uniform(-0.5, 0.5, (2, SAMPLE_RATE)).astype(np.float32)
    soundfile.write(tmp_path / "stereo.wav", channels.T, SAMPLE_RATE, "FLOAT")
    for index, expected in enumerate(channels):
        assert np.array_equal(decode_audio(tmp_path / "stereo.wav", channel=index).samples, expected)
    with pytest.raises(SpeechreadError, match=r"stereo\.wav has no channel 2"):
        decode_audio(tmp_path / "stereo.wav", channel=2)


def test_downmix_includes_an_initially_silent_channel(tmp_path):
    first = 0.5 * np.sin(np.arange(120 * SAMPLE_RATE))
    second = 0.02 * make_beep(120, 119, SAMPLE_RATE)
    soundfile.write(tmp_path / "two.wav", np.column_stack([first, second]), SAMPLE_RATE, "FLOAT")
    assert np.abs(decode_audio(tmp_path / "two.wav").samples - first - second).max() < 1e-6


@pytest.mark.parametrize("gain", [1e-2, 1e-5, 1e-12])
def test_low_level_audio_keeps_its_resolution_in_16_bit_wav(tmp_path, gain):
    audio = make_beep(1, 0.5, SAMPLE_RATE) + 1e-3 * np.random.default_rng(0).standard_normal(SAMPLE_RATE)
    soundfile.write(tmp_path / "quiet.wav", gain * audio, SAMPLE_RATE, "FLOAT")
    write_wav(tmp_path / "stored.wav", decode_audio(tmp_path / "quiet.wav"))
    stored = decode_audio(tmp_path / "stored.wav").samples
    assert np.abs(stored / np.abs(stored).max() - audio / np.abs(audio).max()).max() < 1e-4


def test_spectral_folding_applies_only_with_extend_bandwidth(tmp_path):
    tone = 0.5 * np.sin(2 * np.pi * 3000 * np.arange(120 * 8000) / 8000)  # long enough to come in several chunks
    soundfile.write(tmp_path / "a.wav", tone, 8000, "FLOAT")
    for extend_bandwidth, image in [(True, 0.05 * abs(1 - 0.9 * np.exp(2j * np.pi * 3000 / SAMPLE_RATE))), (False, 0)]:
        samples = decode_audio(tmp_path / "a.wav", extend_bandwidth).samples[SAMPLE_RATE:-SAMPLE_RATE].astype(float)
        amplitudes = np.abs(np.fft.rfft(samples)) / len(samples) * 4
        assert amplitudes[[3000 * 118, 5000 * 118]] == pytest.approx([1, image], abs=1e-3)
        assert np.sort(amplitudes)[-3] < 1e-4


def test_non_finite_samples_become_zero(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.array([0.5, np.nan, np.inf, -0.25] * 100), SAMPLE_RATE, "FLOAT")
    assert decode_audio(tmp_path / "a.wav").samples.tolist() == [0.5, 0, 0, -0.25] * 100


def test_decoding_continues_after_sample_rate_and_channel_changes(tmp_path):
    for name, rate, channels in [("a.mp3", 44100, 2), ("b.mp3", 44100, 1), ("c.mp3", 32000, 1)]:
        soundfile.write(tmp_path / name, np.outer(make_beep(1, 0.5, rate), np.ones(channels)), rate)
    (tmp_path / "concatenated.mp3").write_bytes(b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir())))
    audio = decode_audio(tmp_path / "concatenated.mp3")
    assert [find_onset(audio.slice_time(n, n + 1)) for n in range(3)] == pytest.approx([0.5, 1.6, 2.7], abs=0.15)


def test_wav_round_trip_preserves_start_time_without_clipping(tmp_path):
    loud = 4 * make_beep(1, 0.5, SAMPLE_RATE).astype(np.float32)
    write_wav(tmp_path / "a.wav", Waveform(loud))
    audio = read_utterance_audio(Utterance("s-a", "s", Recording("a", tmp_path / "a.wav", None), 0.25, 1.05, ()))
    assert (audio.start, audio.end) == (0.25, 1)
    assert np.abs(audio.samples - loud[SAMPLE_RATE // 4 :] / 2).max() < 1e-4
