"""Mel-frequency cepstral coefficients. The defaults are those of Kaldi's compute-mfcc-feats, without dither."""

from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from speechread.arrays import Floats
from speechread.features.dct_basis import compute_dct_basis
from speechread.features.filterbank import Filterbank
from speechread.features.stream import Stream
from speechread.media.audio import Waveform

LIFTER = 22
CEPSTRUM_STEP = 2**-8
ENERGY_RANGE = np.log(1e5)  # HTK's silence floor: 50 dB under the utterance's peak


class Mfcc(Filterbank):
    kind: Literal["mfcc"] = "mfcc"
    coefficients: int = Field(13, ge=1, description="Number of cepstral coefficients, including the zeroth")
    first: Literal["energy", "normalised_energy", "c0"] = Field(
        "energy", description="The zeroth coefficient. `normalised_energy` is HTK's: the utterance's peak is 1"
    )

    @model_validator(mode="after")
    def _check_coefficient_count(self) -> Self:
        if self.coefficients > self.mel_bins:
            raise ValueError(f"coefficients ({self.coefficients}) cannot exceed mel_bins ({self.mel_bins})")
        return self

    def compute_stream(self, waveform: Waveform) -> Stream:
        """Compute the (T, coefficients) cepstra of `waveform`."""
        mel, energy = self.compute_log_energies(waveform)
        cepstra = mel.values @ _compute_liftered_dct(self.mel_bins, self.coefficients)
        if self.first == "energy":
            cepstra[:, 0] = energy
        elif self.first == "normalised_energy" and len(energy):
            cepstra[:, 0] = 1 - 0.1 * np.minimum(energy.max() - energy, ENERGY_RANGE)
        return mel.with_values(cepstra).round_values(CEPSTRUM_STEP)


@cache
def _compute_liftered_dct(mel_bins: int, coefficients: int) -> Floats:
    lifter = 1 + LIFTER / 2 * np.sin(np.pi * np.arange(coefficients) / LIFTER)
    return (compute_dct_basis(mel_bins)[:, :coefficients] * lifter).astype(np.float32)
