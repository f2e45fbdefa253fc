"""The settings of a system of the kind `lipreader`."""

import importlib.util
from typing import Literal, Self

from pydantic import Field, model_validator

from speechread.augmentation.augmenter import AugmentationSettings
from speechread.config.settings import Name
from speechread.features.activity import mask_long_silences
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.features.video_rate import resample_images
from speechread.networks.lipreader.architecture import Architecture
from speechread.networks.lipreader.settings import LipreaderTraining
from speechread.networks.network import MISSING_TORCH_MESSAGE
from speechread.systems.single_stream import SingleStreamSystem
from speechread.systems.system import UndecodableError


class LipreaderSettings(SingleStreamSystem):
    align_with: Name = Field(description="The system that provides the units and the frame-level targets")
    phones_from: Name | None = Field(None, description="A system whose aligned phone states are auxiliary targets")
    predict_audio: bool = Field(False, description="Also train the network to predict the audio's MFCCs")
    start: Literal["random", "encoder"] = Field(
        "random", description="The initial parameters; `encoder` takes the bundled encoder's, and its architecture"
    )
    network: Architecture = Field(Architecture(), description="The architecture, unless `start` is `encoder`")
    training: LipreaderTraining = Field(LipreaderTraining(), description="The training schedule")

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        if len(self.feature) > 1 or self.transforms or self.variation != AugmentationSettings():
            raise ValueError("a lipreader takes one `feature`, and neither `transforms` nor `variation`")
        return self

    @property
    def dependency_names(self) -> tuple[str, ...]:
        return (self.align_with, *([self.phones_from] if self.phones_from else []))

    @property
    def thread_count(self) -> int:
        return self.training.threads

    @property
    def missing_dependency(self) -> str | None:
        return None if importlib.util.find_spec("torch") else MISSING_TORCH_MESSAGE

    def concatenate_features(self, streams: Streams) -> Stream:
        """Return the images (T, pixels) in `streams` at the network's frame rate; `rate` applies to its outputs."""
        images = resample_images(mask_long_silences(streams[self.feature[0]]))
        if not images.valid.any():
            raise UndecodableError(f"no valid frame of {self.feature[0]}: no face")
        return images
