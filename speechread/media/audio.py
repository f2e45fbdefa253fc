"""Audio as mono samples at 16 kHz, with times in seconds from the start of the recording."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, groupby, islice
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from speechread.arrays import Floats
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.media.container import MissingStreamError, check_duration, describe_streams, open_streams

SAMPLE_RATE = 16000
FULL_SCALE = 32768
TIMESTAMP_TOLERANCE_SECONDS = 0.02  # containers round timestamps; only a larger jump is a real gap
MAX_GAP_SECONDS = 600
MIN_SAMPLE_RATE = 4000
FRAMES_PER_CHUNK = 200  # decoded frames, a few seconds in total
GAP_CHUNK_SAMPLES = 1024  # about the size of a decoded frame
MIN_CHANNEL_POWER_RATIO = 1e-3  # relative to the loudest channel; a channel below it counts as silent
INVERTED_CORRELATION = -0.5
FLAC_LEVEL = 0.4  # libsndfile's scale, from 0 to 1; a higher level saves 1% and decodes more slowly
FOLD_GAIN, FOLD_TILT = 0.05, 0.9  # the tilt keeps the strong low harmonics out of the image
MIN_PEAK, NORMALIZED_PEAK = 1 / 32, 0.9  # of full scale; below MIN_PEAK, 16 bits would lose low-level speech


@dataclass(frozen=True)
class Waveform:
    samples: Floats  # (N,) float32 at SAMPLE_RATE; full scale is 1
    start: float = 0.0  # the time of the first sample, in seconds

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / SAMPLE_RATE

    def slice_time(self, start: float, end: float) -> Waveform:
        """Slice from `start` to `end`, in seconds of the recording, rounded to samples."""
        first, last = (max(0, round((time - self.start) * SAMPLE_RATE)) for time in (start, end))
        return Waveform(self.samples[first:last], self.start + first / SAMPLE_RATE)


def decode_audio(path: Path, extend_bandwidth: bool = True, channel: int | None = None) -> Waveform:
    """Decode the audio of any media file from time 0. Gaps in its timestamps are filled with zeros.

    Args:
        path: An audio or video file.
        extend_bandwidth: Apply spectral folding if the sample rate is 8 kHz or less. Use it for speech, not for noise.
        channel: The zero-based index of one channel; None downmixes all channels.
    """
    return Waveform(np.concatenate(list(decode_resampled_chunks(path, extend_bandwidth, channel))))


def decode_resampled_chunks(path: Path, extend_bandwidth: bool = True, channel: int | None = None) -> Iterator[Floats]:
    """Yield (N,) chunks of a few seconds at `SAMPLE_RATE`. The parameters are those of `decode_audio`."""
    offset, previous_sample = 0, np.zeros(1, np.float32)
    for samples, rate in _resample_chunks(path, channel):
        if len(samples):
            should_fold = extend_bandwidth and rate <= SAMPLE_RATE / 2
            yield _fold_spectrum(samples, previous_sample, offset) if should_fold else samples
            offset, previous_sample = offset + len(samples), samples[-1:]


def _fold_spectrum(samples: Floats, previous_sample: Floats, offset: int) -> Floats:
    """Add an attenuated spectral image above 4 kHz, because a wideband model classifies an empty band as silence."""
    image = samples - np.float32(FOLD_TILT) * np.append(previous_sample, samples[:-1])
    image[offset % 2 :: 2] *= -1
    return samples + np.float32(FOLD_GAIN) * image


def _resample_chunks(path: Path, channel: int | None) -> Iterator[tuple[Floats, int]]:
    resampler = None
    for samples, rate in decode_audio_chunks(path, channel):
        if rate != SAMPLE_RATE:
            resampler = resampler or soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        yield resampler.resample_chunk(samples) if resampler else samples, rate
    if resampler:
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True), rate


def decode_audio_chunks(path: Path, channel: int | None = None) -> Iterator[tuple[Floats, int]]:
    """Yield contiguous (N,) mono chunks of `path` from time 0, each with the native sample rate in Hz."""
    mixer = ChannelMixer()
    selection = slice(None) if channel is None else slice(channel, channel + 1)
    for (rate, channel_count), group in groupby(
        _decode_contiguous_frames(path), key=lambda chunk: (chunk[1], len(chunk[0]))
    ):
        if channel is not None and not 0 <= channel < channel_count:
            raise SpeechreadError(f"{path} has no channel {channel}: it has {channel_count}, numbered from 0")
        while batch := [planes[selection] for planes, _ in islice(group, FRAMES_PER_CHUNK)]:
            yield mixer.downmix_channels(np.concatenate(batch, axis=1)), rate


class ChannelMixer:
    """Averages a recording's channels. Silent channels are not counted, and inverted polarity is corrected."""

    def __init__(self) -> None:
        self._scatter_matrices: dict[int, Floats] = {}  # accumulated over chunks, by channel count

    def downmix_channels(self, planes: Floats) -> Floats:
        """Downmix `planes` (channels, N) to (N,). Non-finite samples become 0."""
        if not np.isfinite(planes).all():
            planes = np.nan_to_num(planes, posinf=0, neginf=0)
        if len(planes) == 1 or not planes.size:
            return np.ascontiguousarray(planes[0])
        centered = planes - planes.mean(axis=1, keepdims=True, dtype=float)
        scatter = self._scatter_matrices[len(planes)] = (
            self._scatter_matrices.get(len(planes), 0) + centered @ centered.T
        )
        powers = np.diag(scatter)
        is_inverted = scatter[powers.argmax()] < INVERTED_CORRELATION * np.sqrt(powers * powers.max())
        active_count = np.count_nonzero(powers >= MIN_CHANNEL_POWER_RATIO * powers.max())
        mixed: Floats = np.where(is_inverted[:, None], -planes, planes).sum(axis=0) / np.float32(active_count)
        return mixed


def _decode_contiguous_frames(path: Path) -> Iterator[tuple[Floats, int]]:
    """Yield (channels, N) frames and their sample rate, with gaps zero-filled and overlaps dropped."""
    length, rate = 0, None
    for segment, stream in open_streams(path, "audio"):
        for frame in _convert_frames(segment.decode_frames(stream), rate):
            planes, rate = np.asarray(frame.to_ndarray(), np.float32), frame.rate
            if rate < MIN_SAMPLE_RATE:
                raise SpeechreadError(f"{path} has a sample rate of {rate} Hz; speech needs at least {MIN_SAMPLE_RATE}")
            gap = 0 if frame.time is None else round((frame.time - segment.origin) * rate) - length
            if gap > MAX_GAP_SECONDS * rate:
                raise SpeechreadError(f"{path}: its audio timestamps jump by {gap / rate:.0f} s; encode it again")
            if not length or abs(gap) > TIMESTAMP_TOLERANCE_SECONDS * rate:
                for remaining in range(gap, 0, -GAP_CHUNK_SAMPLES):
                    yield np.zeros((len(planes), min(remaining, GAP_CHUNK_SAMPLES)), np.float32), rate
                planes, length = planes[:, max(0, -gap) :], length + max(0, gap)
            if planes.size:
                yield planes, rate
            length += planes.shape[1]
            check_duration(path, length / rate)
    if not length:
        raise MissingStreamError(f"{path}: none of its audio can be decoded{describe_streams(path, 'audio')}")


def _convert_frames(frames: Iterator[av.AudioFrame], rate: int | None) -> Iterator[av.AudioFrame]:
    """Convert to float at `rate`, or the first frame's. Concatenation or corruption can change the format midway."""
    for (native_rate, *_), group in groupby(frames, key=lambda f: (f.rate, f.layout.name, f.format.name)):
        rate = rate or native_rate
        converter = av.AudioResampler(format="fltp", rate=rate, threads=1)  # by default, a thread pool for each file
        for frame in chain(group, [None]):
            yield from converter.resample(frame)


def resample_audio(samples: Floats, rate: int) -> Floats:
    """Resample `samples` (N,) from `rate` Hz to `SAMPLE_RATE`."""
    resampled: Floats = samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)
    return resampled


def perturb_speed(waveform: Waveform, speed: float) -> Waveform:
    """Resample `waveform` to play `speed` times as fast from the same start. Pitch and formants scale by `speed`."""
    if speed == 1:
        return waveform
    return Waveform(soxr.resample(waveform.samples, SAMPLE_RATE * speed, SAMPLE_RATE, quality="LQ"), waveform.start)


def quantize_waveform(waveform: Waveform) -> Waveform:
    """Quantize `waveform` to the 16 bits of a data directory's WAV files.

    A peak above full scale is attenuated first, and one below `MIN_PEAK` is amplified.
    """
    scaled = waveform.samples * np.float32(FULL_SCALE)
    peak = max(scaled.max(initial=0) / (FULL_SCALE - 1), -scaled.min(initial=0) / FULL_SCALE)
    divisor = peak / NORMALIZED_PEAK if 0 < peak < MIN_PEAK else max(peak, 1)
    return Waveform(np.rint(scaled / divisor) / np.float32(FULL_SCALE), waveform.start)


def write_wav(path: Path, waveform: Waveform) -> Waveform:
    """Write `waveform` with 16 bits, as FLAC if `path` has that suffix. Return it as `quantize_waveform` stored it."""
    # With a path, soundfile calls fsync for each file, and hides the cause of a failed write.
    quantized, content = quantize_waveform(waveform), BytesIO()
    options = {"format": "FLAC", "compression_level": FLAC_LEVEL} if path.suffix == ".flac" else {"format": "WAV"}
    soundfile.write(content, (quantized.samples * FULL_SCALE).astype(np.int16), SAMPLE_RATE, "PCM_16", **options)
    path.write_bytes(content.getbuffer())
    return quantized


def read_utterance_audio(utterance: Utterance) -> Waveform:
    """Read the segment of `utterance` from its recording's audio file; empty if the recording has no audio."""
    if utterance.recording.audio is None:
        return Waveform(np.zeros(0, np.float32), utterance.start)
    with soundfile.SoundFile(utterance.recording.audio) as file:
        rate = file.samplerate
        first = min(round(utterance.start * rate), file.frames)
        if first:  # in FLAC, a seek decodes a block
            file.seek(first)
        samples = file.read(round(utterance.end * rate) - first, dtype="float32", always_2d=True)
    return Waveform(resample_audio(ChannelMixer().downmix_channels(samples.T), rate), first / rate)
