"""A small multilayer perceptron in NumPy, which classifies the HMM state from spliced frames."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from speechread.arrays import Arrays, Floats, Ints
from speechread.interpolation import compute_with_stride
from speechread.networks.network import NetworkSettings, TrainingExample
from speechread.runtime.kernels import Kernel

BATCH_SIZE = 256
SHUFFLE_BUFFER_FRAMES = 100_000
BLOCK_FRAMES = 2048  # frames scored at once
ADAM_BETA1, ADAM_BETA2 = 0.9, 0.99

Layers = list[Floats]  # each (inputs + 1, outputs), with the biases as the last row


class PerceptronSettings(NetworkSettings):
    """ReLU layers, trained by AdamW on the cross-entropy."""

    kind: Literal["perceptron"] = "perceptron"
    context: int = Field(5, ge=0, description="The number of spliced frames on each side of the center frame")
    spacing: PositiveInt = Field(4, description="The distance between spliced frames, in frames")
    stride: PositiveInt = Field(1, description="Score one of this many frames, and interpolate the others' logits")
    hidden: tuple[PositiveInt, ...] = Field((256, 256), description="The sizes of the hidden layers")
    input_noise: float = Field(0.1, ge=0, description="The standard deviation of the input noise in training")
    retime: float = Field(0.1, ge=0, lt=1, description="The maximum relative time warp of a training window")

    def train_network(self, examples: Iterator[TrainingExample], pdf_count: int, rng: np.random.Generator) -> Arrays:
        """Train in NumPy; see `NetworkSettings.train_network`."""
        # Pregenerated, because sampling at every step would take as long as the matrix products.
        noise = (self.input_noise * rng.standard_normal(1 << 20)).astype(np.float32)
        dropout_mask = (rng.random(1 << 20) >= self.dropout).astype(np.float32)

        def sample_buffer(buffer: Floats, template: Floats) -> Floats:
            start = rng.integers(len(buffer))
            chunk = buffer[start : start + template.size]
            return (chunk if len(chunk) == template.size else np.resize(buffer, template.size)).reshape(template.shape)

        layers: Layers = []
        for step, (inputs, states, progress) in enumerate(self._generate_batches(examples, rng), start=1):
            if not layers:
                sizes = pairwise([inputs.shape[1], *self.hidden, pdf_count])
                layers = [(rng.standard_normal((m + 1, n)) / np.sqrt(m)).astype(np.float32) for m, n in sizes]
                means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
            inputs += sample_buffer(noise, inputs)
            gradients = compute_gradients(layers, inputs, states, self.smoothing, partial(sample_buffer, dropout_mask))
            learning_rate = self.compute_learning_rate(progress)
            step_size = learning_rate * np.sqrt(1 - ADAM_BETA2**step) / (1 - ADAM_BETA1**step)
            for arrays in zip(layers, gradients, means, squares, strict=True):
                _update_adamw(*(array.ravel() for array in arrays), step_size, 1 - learning_rate * self.weight_decay)
        for layer in layers[1:]:
            layer[:-1] *= 1 - self.dropout  # inference applies no dropout
        return {str(index): layer for index, layer in enumerate(layers)}

    def load_network(self, parameters: Arrays) -> Callable[[Floats], Floats]:
        """Load `parameters` as a function from frames (T, D) to state logits (T, S)."""
        layers = [parameters[str(index)] for index in range(len(self.hidden) + 1)]

        def compute_rows(frames: Floats, rows: Ints) -> Floats:
            blocks = np.array_split(rows, 1 + len(rows) // BLOCK_FRAMES)
            windows = (frames.take(block[:, None] + self._splice_offsets, axis=0, mode="clip") for block in blocks)
            return np.concatenate([compute_activations(layers, x.reshape(len(x), -1))[-1] for x in windows])

        return lambda frames: compute_with_stride(partial(compute_rows, frames), len(frames), self.stride)

    @property
    def _splice_offsets(self) -> Ints:
        return np.arange(-self.context, self.context + 1) * self.spacing

    def _generate_batches(
        self, examples: Iterator[TrainingExample], rng: np.random.Generator
    ) -> Iterator[tuple[Floats, Ints, float]]:
        """Yield spliced inputs (B, W * D), states (B,) and progress. A frame's weight is its sampling probability."""
        progress = 0.0
        for first_example in examples:
            buffer = [first_example, *islice(examples, SHUFFLE_BUFFER_FRAMES // len(first_example.states))]
            frames, states = np.concatenate([e.frames for e in buffer]), np.concatenate([e.states for e in buffer])
            lengths = [len(e.states) for e in buffer]
            ends = np.cumsum(lengths)
            min_rows, max_rows = np.repeat(ends - lengths, lengths), np.repeat(ends - 1, lengths)
            sampled_rows = np.flatnonzero(rng.random(len(states)) < np.concatenate([e.weights for e in buffer]))
            batches = np.array_split(rng.permutation(sampled_rows)[:, None], 1 + len(sampled_rows) // BATCH_SIZE)
            progress_values = np.linspace(progress, buffer[-1].progress, len(batches))
            for rows, progress in zip(batches, progress_values.tolist(), strict=True):
                warp_factors = rng.uniform(1 - self.retime, 1 + self.retime, rows.shape)
                offsets = np.rint(self._splice_offsets * warp_factors).astype(int)
                windows = frames.take((rows + offsets).clip(min_rows[rows], max_rows[rows]), axis=0)
                yield windows.reshape(len(rows), offsets.shape[1] * frames.shape[1]), states[rows[:, 0]], progress


@Kernel
def _update_adamw(
    weights: Floats, gradients: Floats, means: Floats, squares: Floats, step_size: float, decay_factor: float
) -> None:
    """Update the float32 `weights` (N,), and the moments `means` and `squares` of their `gradients`, in place."""
    for n in range(len(weights)):
        mean = means[n] + np.float32(1 - ADAM_BETA1) * (gradients[n] - means[n])
        # The threshold and the epsilon keep a dead unit's moments from becoming denormal, which is slow.
        means[n] = mean if abs(mean) > np.float32(1e-20) else np.float32(0)
        squares[n] += np.float32(1 - ADAM_BETA2) * (gradients[n] * gradients[n] + np.float32(1e-12) - squares[n])
        weights[n] = weights[n] * np.float32(decay_factor) - np.float32(step_size) * mean / np.sqrt(squares[n])


def compute_activations(layers: Layers, inputs: Floats, mask: Callable[[Floats], Floats] | None = None) -> list[Floats]:
    """Return `inputs` (B, D), each hidden layer's activations times their dropout `mask`, and the logits (B, S)."""
    values = [inputs]
    for layer in layers:
        output = values[-1] @ layer[:-1]
        output += layer[-1]
        if layer is not layers[-1]:
            np.maximum(output, 0, out=output)
            if mask:
                output *= mask(output)
        values.append(output)
    return values


def compute_gradients(
    layers: Layers, inputs: Floats, states: Ints, smoothing: float, mask: Callable[[Floats], Floats] | None
) -> Layers:
    """Compute the gradients for `layers` of the summed cross-entropy of `inputs` (B, D) against `states` (B,).

    `smoothing` is the label smoothing factor, and `mask` returns a hidden layer's dropout mask.
    """
    *activations, delta = compute_activations(layers, inputs, mask)
    delta -= delta.max(axis=1, keepdims=True)
    np.exp(delta, out=delta)
    delta /= delta.sum(axis=1, keepdims=True)
    delta -= smoothing / delta.shape[1]
    delta[np.arange(len(states)), states] -= 1 - smoothing
    gradients = []
    for layer, activation in zip(layers[::-1], activations[::-1], strict=True):
        gradients.append(np.empty_like(layer))
        np.matmul(activation.T, delta, out=gradients[-1][:-1])
        gradients[-1][-1] = delta.sum(axis=0)
        if activation is not inputs:
            delta = delta @ layer[:-1].T
            delta *= activation > 0
    return gradients[::-1]
