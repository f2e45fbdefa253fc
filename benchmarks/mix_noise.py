"""The peer's mixer: one process that writes all of a job's mixtures to stdout, as a Kaldi archive of WAV files.

Each line of the list has a key, a speech file, its gain, a noise file, and its gain, between tabs.
"""

import sys
import wave
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16000


@lru_cache(maxsize=2)  # an utterance's SNRs are consecutive
def read_samples(path: str) -> NDArray[np.float32]:
    """Read the 16-bit mono WAV file `path` as (N,) samples."""
    with wave.open(path, "rb") as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32)


if __name__ == "__main__":
    for line in Path(sys.argv[1]).read_text(encoding="utf-8").splitlines():
        key, speech, speech_gain, noise, noise_gain = line.split("\t")
        mixture = float(noise_gain) * read_samples(noise)
        mixture += float(speech_gain) * read_samples(speech)[: len(mixture)]
        sys.stdout.buffer.write(f"{key} ".encode())
        with wave.open(sys.stdout.buffer, "wb") as output:
            output.setparams((1, 2, SAMPLE_RATE, len(mixture), "NONE", ""))
            output.writeframesraw(np.rint(mixture).astype("<i2").tobytes())
