"""The interface between a hybrid system and its neural network."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, SerializeAsAny

from speechread.arrays import Arrays, Floats, Ints
from speechread.config.settings import Kind, create_kind_validator

MISSING_TORCH_MESSAGE = "this needs PyTorch; install it by `SPEECHREAD_EXTRAS=net . ./path.sh`, or `pip install torch`"
WARMUP_FRACTION = 0.1  # of training; the learning rate rises linearly during it, and then decays linearly


@dataclass(frozen=True)
class TrainingExample:
    frames: Floats  # (T, D)
    states: Ints  # (T,)
    weights: Floats  # (T,) each frame's loss weight, from 0 to 1
    progress: float  # the fraction of training completed


class NetworkSettings(Kind):
    kind_table = "speechread.networks.kinds:KINDS"
    learning_rate: float = Field(0.003, gt=0, description="The peak learning rate, reached after warmup")
    weight_decay: float = Field(0.05, ge=0, description="AdamW's weight decay coefficient")
    dropout: float = Field(0.1, ge=0, lt=1, description="The dropout probability of hidden units")
    smoothing: float = Field(0.1, ge=0, lt=1, description="The label smoothing factor")

    @property
    def missing_dependency(self) -> str | None:
        """Installation instructions for a missing package, or None."""
        return None

    @abstractmethod
    def train_network(self, examples: Iterator[TrainingExample], pdf_count: int, rng: np.random.Generator) -> Arrays:
        """Train for one pass over `examples`, and return the parameters of a network with `pdf_count` outputs."""

    @abstractmethod
    def load_network(self, parameters: Arrays) -> Callable[[Floats], Floats]:
        """Load `parameters` as a function from frames (T, D) to state logits (T, S)."""

    def compute_learning_rate(self, progress: float) -> float:
        """Compute the learning rate at `progress`, from 0 to 1: linear warmup, then linear decay."""
        ramp = min(progress / WARMUP_FRACTION, (1 - progress) / (1 - WARMUP_FRACTION))
        return self.learning_rate * (0.01 + max(0.0, ramp))


AnyNetwork = Annotated[SerializeAsAny[NetworkSettings], create_kind_validator(NetworkSettings)]
