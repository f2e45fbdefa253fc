"""Log mel energies, equal to those of Kaldi's compute-fbank-feats without dither."""

from functools import cache, lru_cache
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np
from pydantic import Field

from speechread.arrays import Floats, Ints
from speechread.features.feature import AudioFeature
from speechread.features.stream import Stream
from speechread.media.audio import FULL_SCALE, SAMPLE_RATE, Waveform
from speechread.media.conditions.noise import MixtureSources, NoisyWaveform
from speechread.runtime.kernels import Kernel, inline_function

PREEMPHASIS = np.float32(0.97)
ENERGY_FLOOR = np.finfo(np.float32).eps
LOG_ENERGY_STEP = 2**-10  # 0.004 dB
BLOCK_FRAMES = 160  # a block fits in the CPU cache, and bounds memory use


class Filterbank(AudioFeature):
    """Log mel filterbank energies. The other audio features derive from these, and inherit their settings."""

    kind: str = "filterbank"
    mel_bins: int = Field(23, ge=3, le=120, description="Number of triangular mel filters")
    window: Literal["povey", "hamming"] = Field("povey", description="The window function")
    window_seconds: float = Field(0.025, ge=0.005, le=0.2, description="Frame length, in seconds")
    shift_seconds: float = Field(0.01, ge=0.001, le=0.2, description="Frame shift, in seconds")
    low_hertz: float = Field(20, ge=0, le=1000, description="Low cutoff of the mel filters, in Hz")
    high_hertz: float = Field(SAMPLE_RATE / 2, ge=2000, le=SAMPLE_RATE / 2, description="High cutoff, in Hz")

    def compute_stream(self, waveform: Waveform) -> Stream:
        """Compute the (T, mel_bins) log mel energies of `waveform`."""
        return self.compute_log_energies(waveform)[0].round_values(LOG_ENERGY_STEP)

    def compute_log_energies(self, waveform: Waveform) -> tuple[Stream, Floats]:
        """Compute the log mel energies (T, mel_bins) and log frame energies (T,) of `waveform`, on a 16-bit scale.

        A frame's time is the center of its window. Frames of digital silence are invalid.
        """
        length, shift, frame_count = self._compute_framing(waveform.samples)
        if isinstance(waveform, NoisyWaveform):
            speech, cross, noise = _compute_mixture_energies(self, waveform.sources)
            mel = speech + waveform.gain * (2 * cross + waveform.gain * noise)
        else:
            (mel,) = self.compute_band_energies(waveform.samples)
        energy = np.empty(frame_count, np.float32)
        _compute_frame_energies(np.ascontiguousarray(waveform.samples, np.float32), shift, length, energy)
        energy *= FULL_SCALE**2
        times = waveform.start + (np.arange(frame_count) * shift + length / 2) / SAMPLE_RATE
        log_mel = Stream(np.log(np.maximum(mel, ENERGY_FLOOR)), times, energy > ENERGY_FLOOR)
        return log_mel, np.log(np.maximum(energy, ENERGY_FLOOR))

    def compute_band_energies(self, *signals: Floats) -> Floats:
        """Compute the mel-filtered cross-power spectra (pairs, T, mel_bins) of each pair i <= j of `signals` (N,)."""
        import cv2  # its FFT takes half the time of NumPy's; a job that only reads stored features needs neither

        length, shift, frame_count = self._compute_framing(signals[0])
        fft_size, window = 1 << (length - 1).bit_length(), _compute_window(self.window, length)
        weights, bin_ranges = _compute_mel_weights(self.mel_bins, fft_size, self.low_hertz, self.high_hertz)
        pairs = list(combinations_with_replacement(range(len(signals)), 2))
        mel = np.empty((len(pairs), frame_count, self.mel_bins), np.float32)
        padded = np.zeros((min(frame_count, BLOCK_FRAMES), fft_size), np.float32)
        for start in range(0, frame_count, BLOCK_FRAMES):
            frames, spectra = padded[: frame_count - start], []
            for signal in signals:
                samples = signal[start * shift : (start + BLOCK_FRAMES) * shift + length]
                _extract_frames(np.ascontiguousarray(samples, np.float32), shift, window, frames)
                spectra.append(cv2.dft(frames, flags=cv2.DFT_ROWS))
            for (left, right), energies in zip(pairs, mel, strict=True):
                _apply_mel_filters(spectra[left], spectra[right], weights, bin_ranges, energies[start:])
        return mel

    def _compute_framing(self, samples: Floats) -> tuple[int, int, int]:
        """Return the frame length and frame shift in samples, and the frame count."""
        length, shift = round(self.window_seconds * SAMPLE_RATE), round(self.shift_seconds * SAMPLE_RATE)
        return length, shift, max(0, 1 + (len(samples) - length) // shift)


@lru_cache(maxsize=4)
def _compute_mixture_energies(filterbank: Filterbank, sources: MixtureSources) -> Floats:
    return filterbank.compute_band_energies(sources.speech, sources.noise)


@inline_function
def _compute_mean(samples: Floats, length: int) -> Any:
    total = np.float32(0)
    for n in range(length):
        total += samples[n] - samples[0]  # so that a constant signal has exactly zero energy
    return total / np.float32(length) + samples[0]


@Kernel
def _compute_frame_energies(samples: Floats, shift: int, length: int, energies: Floats) -> None:
    for t in range(len(energies)):
        frame_samples = samples[t * shift :]
        mean, energy = _compute_mean(frame_samples, length), np.float32(0)
        for n in range(length):
            energy += (frame_samples[n] - mean) * (frame_samples[n] - mean)
        energies[t] = energy


@Kernel
def _extract_frames(samples: Floats, shift: int, window: Floats, frames: Floats) -> None:
    """Fill `frames`, with DC removal, pre-emphasis and windowing."""
    for t in range(len(frames)):
        frame_samples, frame = samples[t * shift :], frames[t]
        mean = _compute_mean(frame_samples, len(window))
        frame[0] = (frame_samples[0] - mean) * (np.float32(1) - PREEMPHASIS) * window[0]
        for n in range(len(window) - 1):
            frame[n + 1] = ((frame_samples[n + 1] - mean) - PREEMPHASIS * (frame_samples[n] - mean)) * window[n + 1]


@Kernel
def _apply_mel_filters(left: Floats, right: Floats, weights: Floats, bin_ranges: Ints, energies: Floats) -> None:
    for t in range(len(left)):
        for band in range(len(weights)):
            energy = np.float32(0)
            for index in range(bin_ranges[band, 0], bin_ranges[band, 1]):
                energy += left[t, index] * right[t, index] * weights[band, index]
            energies[t, band] = energy


@cache
def _compute_window(name: str, length: int) -> Floats:
    return (np.hamming(length) if name == "hamming" else np.hanning(length) ** 0.85).astype(np.float32)


@cache
def _compute_mel_weights(mel_bins: int, fft_size: int, low_hertz: float, high_hertz: float) -> tuple[Floats, Ints]:
    """Compute triangular mel filters and their bin ranges, for OpenCV's packed FFT: Re 0, Re 1, Im 1, Re 2..."""
    edges = np.linspace(_convert_to_mel(np.array(low_hertz)), _convert_to_mel(np.array(high_hertz)), mel_bins + 2)
    bin_mels = _convert_to_mel(np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE))
    distance = np.abs(bin_mels[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    weights = np.ascontiguousarray((np.maximum(1 - distance, 0) * FULL_SCALE**2).repeat(2, axis=0)[1:-1].T, np.float32)
    is_nonzero = weights > 0
    start, end = is_nonzero.argmax(axis=1), is_nonzero.argmax(axis=1) + is_nonzero.sum(axis=1)
    # With multiples of 8, the vectorized loop has no scalar remainder.
    return weights, np.column_stack([start // 8 * 8, -(-end // 8) * 8]).astype(np.uint64)


def _convert_to_mel(hertz: Floats) -> Floats:
    return 1127 * np.log1p(hertz / 700)
