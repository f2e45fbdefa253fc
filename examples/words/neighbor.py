"""Outputs the text of the nearest training clip. Usage: neighbor.py TRAINING OUT, or neighbor.py MEDIA MODEL OUT"""

import sys
from pathlib import Path

import numpy as np
import soundfile


def compute_embedding(path):
    """Compute the spectra of 24 equal parts of the loud stretch of the clip at `path`, as a unit vector."""
    samples = soundfile.read(path)[0]
    loud = np.flatnonzero(np.abs(samples) >= 0.2 * np.abs(samples).max())
    parts = np.array_split(samples[loud[0] : loud[-1] + 1], 24)
    spectra = np.sqrt([np.abs(np.fft.rfft(part, 2048))[:512].reshape(16, -1).sum(axis=1) for part in parts])
    return spectra.ravel() / np.linalg.norm(spectra)


def read_table(path):
    return dict(line.partition(" ")[::2] for line in path.read_text("utf-8").splitlines())


data, *model, output = map(Path, sys.argv[1:])
output.mkdir(parents=True)
if model:
    stored = dict(np.load(model[0] / "clips.npz"))
    with (output / "text").open("w", encoding="utf-8") as file:
        for key, path in read_table(data / "wav.scp").items():
            print(key, stored["texts"][np.argmax(stored["embeddings"] @ compute_embedding(path))], file=file)
else:
    paths, texts = read_table(data / "train/wav.scp"), read_table(data / "train/text")
    embeddings = [compute_embedding(paths[key]) for key in texts]
    np.savez(output / "clips.npz", embeddings=embeddings, texts=list(texts.values()))
