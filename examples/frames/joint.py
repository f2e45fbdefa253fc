"""Cepstra, and the motion in the frame's lower half. An audio-visual network would replace `compute_features`."""

import sys
from pathlib import Path

import av
import numpy as np
import soundfile


def compute_features(samples, images):
    """Compute (T, 14) features at 100 Hz from `samples` (N,) at 16 kHz and gray `images` (F, rows, columns)."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, 400)[::160] * np.hamming(400)
    power = np.abs(np.fft.rfft(frames, 512)[:, 1:161]) ** 2
    cepstra = np.fft.irfft(np.log(power.reshape(len(frames), 32, -1).sum(axis=2) + 1e-9))[:, :13]
    motion = np.abs(np.diff(images[:, images.shape[1] // 2 :].astype(float), axis=0)).mean(axis=(1, 2))
    positions = np.linspace(0, len(motion) - 1, len(frames))
    return np.column_stack([cepstra, np.interp(positions, np.arange(len(motion)), np.log1p(motion))])


media_directory, output_directory = map(Path, sys.argv[1:])
output_directory.mkdir(parents=True)
for video_path in media_directory.glob("*.mp4"):
    with av.open(video_path) as video:
        images = np.array([frame.to_ndarray(format="gray")[::4, ::4] for frame in video.decode(video=0)])
    samples, _ = soundfile.read(video_path.with_suffix(".wav"))
    np.save(output_directory / f"{video_path.stem}.npy", compute_features(samples, images))
