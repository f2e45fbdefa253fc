"""The settings of the convolutional network in stored models. PyTorch is loaded only when it is used."""

import importlib.util
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from speechread.arrays import Arrays, Floats
from speechread.errors import SpeechreadError
from speechread.networks.network import MISSING_TORCH_MESSAGE, NetworkSettings, TrainingExample

RETIRED_MESSAGE = "`network: {kind: convolution}` can no longer be trained; use a system of `kind: lipreader`"


class ConvolutionSettings(NetworkSettings):
    """Only in stored models, which need the extra `net`. To train a network on images, use the system `lipreader`."""

    kind: Literal["convolution"] = "convolution"
    columns: PositiveInt = Field(32, description="The image width in pixels; it must match the feature's")
    stride: PositiveInt = Field(4, description="The input subsampling factor, in frames")
    channels: tuple[PositiveInt, ...] = Field((16, 32, 48), min_length=1, description="Channels per 2-D layer")
    hidden: PositiveInt = Field(160, description="The channel count of the temporal layers")
    layers: PositiveInt = Field(3, description="The number of temporal layers, each with a kernel of 5 images")
    batch: PositiveInt = Field(12, description="The batch size, in chunks")
    window: PositiveInt = Field(48, description="The length of a training chunk, in images")
    word_loss: float = Field(0.5, ge=0, description="The word-level loss's weight, relative to the frame-level loss")

    @property
    def missing_dependency(self) -> str:
        return RETIRED_MESSAGE

    def train_network(self, examples: Iterator[TrainingExample], pdf_count: int, rng: np.random.Generator) -> Arrays:
        raise SpeechreadError(RETIRED_MESSAGE)

    def load_network(self, parameters: Arrays) -> Callable[[Floats], Floats]:
        """Load `parameters` with PyTorch; see `NetworkSettings.load_network`."""
        if not importlib.util.find_spec("torch"):
            raise SpeechreadError(f"the model has a convolutional network, and {MISSING_TORCH_MESSAGE}")
        from speechread.networks.convolution_torch import load_network

        return load_network(self._build_network_factory(), parameters)

    def _build_network_factory(self) -> Callable[[int, int], Any]:
        from speechread.networks.convolution_torch import LipNetwork

        architecture = self.model_dump(include={"columns", "stride", "channels", "hidden", "layers", "dropout"})
        return partial(LipNetwork, **architecture)
