"""Write an .npy file of cepstra for each clean and noisy clip. Usage: extract.py DATA MEDIA OUT"""

import sys
from pathlib import Path

import numpy as np
import soundfile


def compute_cepstra(samples):
    """Compute (T, 13) cepstra of `samples` (N,) at 16 kHz. A pretrained network would replace this function."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160] * np.hamming(400)
    power = np.abs(np.fft.rfft(frames, 512)[:, 1:161]) ** 2
    return np.fft.irfft(np.log(power.reshape(len(frames), 32, -1).sum(axis=2) + 1e-9))[:, :13]


def read_table(path):
    return dict(line.split(maxsplit=1) for line in path.read_text("utf-8").splitlines())


def write_features(condition, utterance_id, samples):
    (output_directory / condition).mkdir(parents=True, exist_ok=True)
    np.save(output_directory / condition / f"{utterance_id}.npy", compute_cepstra(samples))


data_directory, media_directory, output_directory = map(Path, sys.argv[1:])
recordings = read_table(data_directory / "wav.scp")
for utterance_id, segment in read_table(data_directory / "segments").items():  # training needs the whole corpus
    recording_id, *times = segment.split()
    start, stop = (round(float(time) * 16000) for time in times)
    write_features("clean", utterance_id, soundfile.read(recordings[recording_id], start=start, stop=stop)[0])
for table in media_directory.glob("*dB/wav.scp"):
    for utterance_id, path in read_table(table).items():
        write_features(table.parent.name, utterance_id, soundfile.read(path)[0])
