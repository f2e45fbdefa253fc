"""An experiment's main results. The report step stores them as text, so the console repeats no computation."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from speechread.runtime.warning_records import WarningRecord

HEADLINE_FILE = "headline.json"  # in tables/<experiment>/
Significance = Literal["yes", "before Holm", "no", "tie"]


@dataclass(frozen=True)
class HeadlineScore:
    """The first metric on one test set under one audio condition."""

    test_set: str
    audio_condition: str  # `clean`, `mean` for the mean in noise, or an effect chain
    label: str
    new_speaker_count: int  # 0 where the sampling unit is the utterance
    by_system: dict[str, str]


@dataclass(frozen=True)
class Ranking:
    """Whether the best system on one test set, under one audio condition, is significantly better than every other."""

    test_set: str
    audio_condition: str
    label: str
    systems: list[str]  # best first, without oracles
    significance: Significance
    sentence: str


class Headline(BaseModel):
    experiment: str
    title: str
    metric: str
    data_label: str  # labels synthetic scores
    remark: str
    has_published_figures: bool
    table: list[list[str]]  # the report's headline table, header row first
    scores: list[HeadlineScore]
    rankings: list[Ranking]
    variant_verdicts: list[str] = []  # each of the user's systems against the one that it is `like`
    notes: list[str] = []
    warnings: list[WarningRecord]
