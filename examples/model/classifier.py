"""A linear discriminant on spliced spectra. Usage: classifier.py TRAINING OUT, or classifier.py MEDIA MODEL OUT"""

import sys
from pathlib import Path

import numpy as np
import soundfile


def compute_features(path):  # (T, 100) at 100 Hz
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(soundfile.read(path)[0], 120), 400)[::160]
    bands = np.log(np.abs(np.fft.rfft(frames * np.hamming(400)))[:, 1:141].reshape(-1, 20, 7).sum(axis=2) + 1e-3)
    return np.hstack([np.roll(bands - bands.mean(axis=0), shift, axis=0) for shift in range(-6, 7, 3)])


def read_table(path):
    return dict(line.split(maxsplit=1) for line in path.read_text("utf-8").splitlines())


data, *model, output = map(Path, sys.argv[1:])
output.mkdir(parents=True)
if model:
    weights = np.load(model[0] / "weights.npy")
    for path in read_table(data / "wav.scp").values():
        np.save(output / f"{Path(path).stem}.npy", np.float32(compute_features(path) @ weights[1:] + weights[0]))
else:
    paths, alignments = read_table(data / "train/wav.scp"), read_table(data / "train/ali.txt")
    features = np.vstack([compute_features(paths[key]) for key in alignments])
    pdf_ids = np.array(" ".join(alignments.values()).split(), int)
    counts = np.bincount(pdf_ids, minlength=len(read_table(data / "pdfs.txt"))) + 1
    means = np.column_stack([np.bincount(pdf_ids, column, len(counts)) / counts for column in features.T])
    weights = np.linalg.solve(np.cov((features - means[pdf_ids]).T), means.T)
    np.save(output / "weights.npy", np.vstack([np.log(counts) - (means.T * weights).sum(axis=0) / 2, weights]))
