"""The network of a stored model of the kind `convolution`."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from speechread.arrays import Arrays, Floats
from speechread.errors import SpeechreadError

BLOCK_IMAGES = 1024  # images encoded at once
# The key prefix in stored models, by attribute of LipNetwork.
STORED_PREFIXES = {"encoder": "encoder", "temporal_layers": "over_time", "upsampler": "to_frames", "output": "output"}


class LipNetwork(nn.Module):  # type: ignore[misc]  # PyTorch is optional, so mypy does not read it
    def __init__(
        self,
        pixel_count: int,
        pdf_count: int,
        *,
        columns: int,
        stride: int,
        channels: Sequence[int],
        hidden: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        if pixel_count % columns:
            raise SpeechreadError(f"network.columns is {columns}, not a divisor of the feature dimension {pixel_count}")
        self.stride, self.image_shape = stride, (pixel_count // columns, columns)
        encoder, size = nn.Sequential(), np.array(self.image_shape)
        # The first layer's three channels are an image and its two neighbours in time.
        for in_channels, out_channels in pairwise([3, *channels]):
            encoder.extend(
                [nn.Conv2d(in_channels, out_channels, 3, 2, 1, bias=False), nn.BatchNorm2d(out_channels), nn.ReLU(True)]
            )
            size = (size + 1) // 2
        flattened_size = int(size.prod()) * channels[-1]
        self.encoder = encoder.extend([nn.Flatten(), nn.Dropout(dropout), nn.Linear(flattened_size, hidden)])
        self.temporal_layers = nn.ModuleList(
            nn.Sequential(
                nn.BatchNorm1d(hidden), nn.ReLU(), nn.Dropout(dropout), nn.Conv1d(hidden, hidden, 5, padding=2)
            )
            for _ in range(layers)
        )
        self.upsampler = nn.Sequential(
            nn.BatchNorm1d(hidden), nn.ReLU(), nn.Conv1d(hidden, hidden * self.stride, 1), nn.ReLU()
        )
        self.output = nn.Linear(hidden, pdf_count)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        """Map every `stride`-th frame's `pixels` (B, N, D) to all frames' logits (B, N * stride, S)."""
        batch_size, length = pixels.shape[:2]
        neighbor_indices = (torch.arange(length)[:, None] + torch.arange(-1, 2)).clamp(0, length - 1)
        images = pixels[:, neighbor_indices].reshape(batch_size * length, 3, *self.image_shape)
        images = images.contiguous(memory_format=torch.channels_last)
        values = torch.cat([self.encoder(block) for block in images.split(BLOCK_IMAGES)])
        values = values.reshape(batch_size, length, -1).transpose(1, 2)
        for layer in self.temporal_layers:
            values = values + layer(values)
        return self.output(self.upsampler(values).transpose(1, 2).reshape(batch_size, length * self.stride, -1))


NetworkFactory = Callable[[int, int], LipNetwork]  # from the pixel count and the pdf count


def load_network(create_network: NetworkFactory, parameters: Arrays) -> Callable[[Floats], Floats]:
    """Load `parameters` into a network from `create_network`, as a function from frames (T, D) to logits (T, S)."""
    network = create_network(int(parameters["pixels"]), len(parameters["output.bias"])).eval()
    names = {_get_stored_key(name): name for name in network.state_dict()}
    state_dict = {names[key]: torch.from_numpy(array) for key, array in parameters.items() if key != "pixels"}
    network.load_state_dict(state_dict)

    def compute_logits(frames: Floats) -> Floats:
        with torch.inference_mode():
            result: Floats = network(torch.from_numpy(frames[None, :: network.stride].copy()))[0].numpy()
        return result[: len(frames)].copy()

    return compute_logits


def _get_stored_key(parameter_name: str) -> str:
    attribute, suffix = parameter_name.split(".", maxsplit=1)
    return f"{STORED_PREFIXES[attribute]}.{suffix}"
