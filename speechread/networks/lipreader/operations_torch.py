"""The lipreader's layers in PyTorch, for training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from speechread.arrays import Arrays

STATISTICS_MOMENTUM = 0.02


class TorchOperations:
    """Implements `Operations`. A layer takes its parameters from `initial_parameters`, or creates them on first use."""

    def __init__(
        self, device: torch.device, initial_parameters: Arrays, dropout: float = 0, branch_dropout: float = 0
    ) -> None:
        self.parameters: dict[str, torch.Tensor] = {}
        self.is_training = False
        self._device, self._initial_parameters = device, initial_parameters
        self._dropout, self._branch_dropout = dropout, branch_dropout

    def export_parameters(self) -> Arrays:
        """Return the parameters for `NumpyOperations`, with the matrices in half precision."""
        return {
            name: tensor.numpy(force=True).astype(np.float16 if name.endswith("/matrix") else np.float32)
            for name, tensor in self.parameters.items()
        }

    def concatenate(self, tensors: Sequence[torch.Tensor], axis: int) -> torch.Tensor:
        return torch.cat(list(tensors), axis)

    def rectify(self, values: torch.Tensor) -> torch.Tensor:
        return values.relu()

    def convolve_images(self, name: str, images: torch.Tensor, channel_count: int, stride: int) -> torch.Tensor:
        fan_in, shape = 9 * images.shape[-1], (channel_count,)
        kernel = self._get_parameter(f"{name}/matrix", (channel_count, fan_in), std=fan_in**-0.5)
        # Both permutations give PyTorch's channels-last layout, without a copy.
        inputs, kernel = (x.permute(0, 3, 1, 2) for x in (images.flatten(0, 1), kernel.view(channel_count, 3, 3, -1)))
        outputs = functional.batch_norm(
            functional.conv2d(inputs, kernel, stride=stride, padding=1),
            self._get_parameter(f"{name}/mean", shape, is_trained=False),
            self._get_parameter(f"{name}/variance", shape, mean=1, is_trained=False),
            self._get_parameter(f"{name}/scale", shape, mean=1),
            self._get_parameter(f"{name}/bias", shape),
            self.is_training,
            STATISTICS_MOMENTUM,
        )
        return outputs.permute(0, 2, 3, 1).unflatten(0, images.shape[:2])

    def convolve_time(self, name: str, values: torch.Tensor, width: int) -> torch.Tensor:
        taps = self._get_parameter(f"{name}/taps", (values.shape[-1], 1, width), std=width**-0.5)
        return functional.conv1d(values.mT, taps, padding=width // 2, groups=len(taps)).mT

    def project(self, name: str, values: torch.Tensor, dimension: int) -> torch.Tensor:
        matrix = self._get_parameter(f"{name}/matrix", (dimension, values.shape[-1]), std=0.5 / values.shape[-1] ** 0.5)
        return functional.linear(values, matrix, self._get_parameter(f"{name}/bias", (dimension,)))

    def normalize(self, values: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(values, values.shape[-1:])

    def drop_units(self, values: torch.Tensor) -> torch.Tensor:
        return functional.dropout(values, self._dropout, self.is_training)

    def drop_branch(self, values: torch.Tensor) -> torch.Tensor:
        return values * functional.dropout(torch.ones_like(values[:, :1, :1]), self._branch_dropout, self.is_training)

    def _get_parameter(
        self, name: str, shape: tuple[int, ...], mean: float = 0, std: float = 0, is_trained: bool = True
    ) -> torch.Tensor:
        if name not in self.parameters:
            initial = self._initial_parameters.get(name)
            tensor = torch.randn(shape) * std + mean if initial is None else torch.tensor(initial).float()
            self.parameters[name] = tensor.to(self._device).requires_grad_(is_trained)
        return self.parameters[name]
