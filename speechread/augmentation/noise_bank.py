"""Random babble and colored noise for multi-condition training, generated from the training speech alone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from speechread.arrays import Floats
from speechread.corpus.utterance import Utterance
from speechread.media.audio import SAMPLE_RATE, Waveform, decode_audio, perturb_speed
from speechread.media.conditions.noise import (
    generate_babble,
    normalize_power,
    read_speech_samples,
    sample_looped_segment,
)

BANK_SIZE = 48
BANK_SECONDS = 4
BABBLE_FRACTION = 0.4
SPEED_FACTOR_RANGE = (0.75, 1.35)  # speed perturbation simulates additional speakers


class NoiseBank:
    """Babble from `utterances`, the recordings in `files`, and stationary, modulated or impulsive colored noise."""

    def __init__(self, utterances: Sequence[Utterance], files: Sequence[Path], rng: np.random.Generator) -> None:
        self._rng, length = rng, BANK_SECONDS * SAMPLE_RATE
        signals = (Waveform(samples) for samples in map(read_speech_samples, utterances) if len(samples))
        speech = [perturb_speed(waveform, rng.uniform(*SPEED_FACTOR_RANGE)).samples for waveform in signals]
        recordings = [normalize_power(decode_audio(path, extend_bandwidth=False).samples) for path in files]
        self._bank = recordings * (BANK_SIZE // (2 * len(files) + 1) + 1)
        for index in range(BANK_SIZE):
            if speech and index < BABBLE_FRACTION * BANK_SIZE:
                speaker_indices = (rng.integers(len(speech), size=4) for _ in range(rng.integers(3, 16)))
                speakers = ([normalize_power(speech[i]) for i in indices] for indices in speaker_indices)
                noise = apply_random_filter(generate_babble(speakers, length, rng), rng, depth_db=4)
            else:
                colored_noise = apply_random_filter(rng.standard_normal(length), rng, depth_db=10)
                noise = colored_noise * self._sample_envelope(length)
            self._bank.append(normalize_power(noise))

    def sample_segment(self, length: int, rng: np.random.Generator) -> Floats:
        """Sample (`length`,) noise with unit power: one noise of the bank, plus another at a random gain."""
        mixture = np.zeros(length, np.float32)
        for gain in (1, rng.uniform(0, 1) ** 3):
            noise = self._bank[rng.integers(len(self._bank))]
            mixture += gain * sample_looped_segment(noise, length, rng)
        return normalize_power(mixture)

    def _sample_envelope(self, length: int) -> Floats:
        envelope_type = self._rng.uniform()
        if envelope_type < 0.5:
            return np.ones(length, np.float32)
        knots = self._rng.standard_normal(int(BANK_SECONDS * self._rng.uniform(2, 30)))
        levels = np.exp(0.5 * knots) if envelope_type < 0.75 else np.where(knots > 0.8, 1, 0.03)
        return np.interp(np.linspace(0, len(knots) - 1, length), np.arange(len(knots)), levels).astype(np.float32)


def apply_random_filter(samples: Floats, rng: np.random.Generator, depth_db: float) -> Floats:
    """Filter `samples` (N,) by a random response over log frequency: a tilt, plus ripple of about `depth_db` dB."""
    fft_size = 1 << (len(samples) - 1).bit_length()
    log_frequencies = np.log1p(np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE) / 200)
    knots = np.linspace(0, log_frequencies[-1], rng.integers(4, 16))
    gains_db = depth_db * (rng.standard_normal(len(knots)) * 0.6 + rng.uniform(-1.2, 0.5) * knots)
    gain = (10 ** (np.interp(log_frequencies, knots, gains_db) / 20)).astype(np.float32)
    spectrum = np.fft.rfft(samples.astype(np.float32), fft_size, norm="ortho") * gain
    return np.fft.irfft(spectrum, norm="ortho")[: len(samples)]
