"""Audio test conditions: clean, additive noise at several SNRs, or a chain of SoX effects."""

import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from speechread.config import condition_files
from speechread.config.settings import Name, Settings, UserPath
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError

if TYPE_CHECKING:
    from speechread.media.audio import Waveform
    from speechread.media.conditions.noise import NoiseHalf

CLEAN = condition_files.CLEAN
GENERATED_NOISES = ("white", "pink", "speech_shaped", "babble")
NOISE_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".m4a", ".aiff", ".aif", ".au", ".sph")
HEADROOM = 1 / 16  # SoX uses integer samples, and clips if an effect adds gain


class AudioCondition(Settings):
    name: Name = Field(CLEAN, description="The name of the noise type or the effect chain")
    snrs: tuple[float, ...] = Field((), description="Signal-to-noise ratios in dB; empty if no noise is added")
    file: UserPath | None = Field(None, description="A noise recording; if unset, the noise is generated")
    effects: tuple[str, ...] = Field((), description="An effect chain, as SoX arguments")
    seed: int = Field(0, description="Seeds noise generation and the choice of noise segments")

    def generate_waveforms(
        self,
        utterances: Sequence[Utterance],
        babble_utterances: Sequence[Utterance],
        half: NoiseHalf,
        candidate_speakers: Collection[str] = (),
    ) -> Iterator[tuple[Utterance, float | None, Waveform]]:
        """Yield (utterance, SNR in dB or None, waveform) for each of `utterances` at each SNR.

        `babble_utterances` and `candidate_speakers` are those of `NoiseSource`; `half` selects a half of the noise.
        """
        from speechread.media.audio import read_utterance_audio  # the planner reads this class, and needs no FFmpeg
        from speechread.media.conditions.noise import NoiseSource, add_noise_at_snrs

        noise = NoiseSource(self.name, self.file, babble_utterances, self.seed, candidate_speakers)
        for utterance in utterances:
            audio = read_utterance_audio(utterance)
            if not self.snrs:
                yield utterance, None, apply_effects(audio, self.effects)
                continue
            # All SNRs use the same noise segment, so that only the gain differs between them.
            segment = noise.sample_segment(utterance, len(audio.samples), half) if len(audio.samples) else audio.samples
            for snr_db, mixture in zip(self.snrs, add_noise_at_snrs(audio, utterance, segment, self.snrs), strict=True):
                yield utterance, snr_db, mixture


def apply_effects(audio: Waveform, effects: Sequence[str]) -> Waveform:
    """Filter `audio` through SoX, with `effects` as its effect arguments."""
    from speechread.media.audio import SAMPLE_RATE, Waveform

    if not effects or not len(audio.samples):
        return audio
    if shutil.which("sox") is None:
        raise SpeechreadError("effect chains need the sox program; install it (apt install sox, or brew install sox)")
    raw_format = ["--type", "f32", "--rate", str(SAMPLE_RATE), "--channels", "1", "-"]
    command = ["sox", "-R", "--no-dither", *raw_format, *raw_format, *effects]  # -R: the same output on every run
    result = subprocess.run(command, input=(audio.samples * HEADROOM).tobytes(), capture_output=True, check=False)
    if result.returncode:
        raise SpeechreadError(f"sox rejected the effects '{' '.join(effects)}': {result.stderr.decode().strip()}")
    return Waveform(np.frombuffer(result.stdout, np.float32) / np.float32(HEADROOM), audio.start)
