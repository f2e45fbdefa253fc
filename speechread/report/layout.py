"""The settings of an experiment's result tables."""

from typing import Literal

from pydantic import ConfigDict, Field

from speechread.config.settings import Name, Settings, TupleOf

Metric = Literal[
    "wer", "cer", "insertions", "deletions", "substitutions", "correct", "accuracy", "keyword_error",
    "word_id", "word_chance", "speaker_id", "speaker_chance", "phoneme_id", "joint_id",
    "eer", "min_dcf", "hter", "false_accepts", "false_rejects",
    "active_speaker", "diarisation_error",
]  # fmt: skip


class PublishedResult(Settings):
    """One row of published results, shown next to the corresponding scores."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    system: Name = Field(description="The system that the published values are shown next to")
    metric: Metric = Field(description="The metric of the values")
    test_set: Name = Field(default="test", description="The test set of values that are given by SNR")
    noise: str = Field("clean", description="A noise's name, or `mean` for the mean over noises")
    values: dict[str, float] = Field(description="Percentages by test set; for a noise, by `clean` or SNR in dB")


class TableLayout(Settings):
    title: str = Field(default="", description="Shown after the experiment's name")
    metrics: TupleOf[Metric] = Field(default=("wer",), description="The metrics to tabulate; the first is the headline")
    published: tuple[PublishedResult, ...] = Field(
        default=(), description="Published results to show next to the scores"
    )
    remark: str = Field(default="", description="Printed under the tables, such as caveats on the published results")
