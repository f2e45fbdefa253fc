"""A hybrid system whose network reads mouth images."""

from typing import Literal

from speechread.networks.lipreader.bundled import load_encoder_file
from speechread.systems.lipreader_recognizer import LipreaderRecognizer
from speechread.systems.lipreader_settings import LipreaderSettings
from speechread.systems.system import Recognizer, SerializedModel, TrainingData, TrainingResult


class LipreaderSystem(LipreaderSettings):
    """A hybrid NN-HMM system on square grayscale mouth images, of which the network sees the center.

    Training needs the extra `net`, and augments the images itself. The trained model runs without PyTorch.
    """

    kind: Literal["lipreader"] = "lipreader"

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        from speechread.systems.lipreader_training_torch import train_lipreader_system

        system = self.model_copy(
            update={"network": load_encoder_file().architecture} if self.start == "encoder" else {}
        )
        return TrainingResult(train_lipreader_system(system, data))

    def restore_recognizer(self, serialized: SerializedModel) -> Recognizer:
        return LipreaderRecognizer.from_serialized(self, serialized)
