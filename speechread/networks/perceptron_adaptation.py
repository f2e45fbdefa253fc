"""Speaker adaptation of a trained perceptron."""

import numpy as np

from speechread.arrays import Arrays, Floats, Ints, create_rng
from speechread.networks.perceptron import BATCH_SIZE, PerceptronSettings, compute_gradients

STEP_COUNT = 40
MAX_EPOCHS = 3  # limits the steps on a few utterances
STEP_SIZE = 0.003  # the norm of the first update, relative to that of the layer; it decays linearly


def adapt_perceptron(settings: PerceptronSettings, parameters: Arrays, frames: Floats, targets: Ints) -> Arrays:
    """Return `parameters` after a few normalized gradient steps on `frames` (T, D) and their pdf ids `targets` (T,).

    A negative target skips its frame. Only the first layer changes: it is shared by all pdfs, so that the absence of
    a word from `targets` does not suppress that word's outputs.
    """
    layers = [parameters[str(index)] for index in range(len(settings.hidden) + 1)]
    offsets = np.arange(-settings.context, settings.context + 1) * settings.spacing
    rows, rng = np.flatnonzero(targets >= 0), create_rng("adapt_perceptron")
    step_count = min(STEP_COUNT, MAX_EPOCHS * len(rows) // BATCH_SIZE)
    for step in range(step_count):
        batch = rng.choice(rows, BATCH_SIZE)
        inputs = frames.take(batch[:, None] + offsets, axis=0, mode="clip").reshape(BATCH_SIZE, -1)
        gradient = compute_gradients(layers, inputs, targets[batch], settings.smoothing, mask=None)[0]
        scale = STEP_SIZE * (1 - step / step_count) * np.linalg.norm(layers[0]) / (np.linalg.norm(gradient) + 1e-12)
        layers[0] = layers[0] - np.float32(scale) * gradient
    return parameters | {"0": layers[0]}
