"""The settings of a lipreader's training, which the planner reads without PyTorch."""

from pydantic import Field, PositiveInt

from speechread.config.settings import Settings


class LipreaderTraining(Settings):
    """The optimization and the losses. Matrices are trained by Muon, and the other parameters by AdamW."""

    epochs: float = Field(24, gt=0, description="Passes over the training set; training time is proportional to it")
    least_steps: PositiveInt = Field(2500, description="The minimum number of updates, for a small training set")
    batch: int = Field(8, ge=2, description="The batch size, in windows")
    window: int = Field(48, ge=8, le=64, description="The length of a training window, in video frames")
    learning_rate: float = Field(0.004, gt=0, description="The peak learning rate, which then decays linearly")
    weight_decay: float = Field(0.05, ge=0, description="The decoupled weight decay coefficient")
    dropout: float = Field(0, ge=0, lt=1, description="The dropout probability of hidden units")
    block_dropout: float = Field(0.05, ge=0, lt=1, description="The probability of skipping a temporal block")
    smoothing: float = Field(0.1, ge=0, lt=1, description="The label smoothing factor")
    word_loss: float = Field(0.5, ge=0, description="The weight of the loss on whole units, beside that on states")
    degraded_share: float = Field(
        0.12, ge=0, le=1, description="The probability of each of: a tight crop, blur, a low frame rate"
    )
    shuffled_share: float = Field(
        0.2, ge=0, le=1, description="The probability of shuffling a clip's units, so that no grammar is learned"
    )
    threads: PositiveInt = Field(2, description="The number of CPU threads, whatever -j is, since it affects rounding")
