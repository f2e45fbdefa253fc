"""A system's hypothesis for each trial. Every score and table is computed from these records."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass, field
from dataclasses import fields as get_fields
from pathlib import Path
from sys import intern
from typing import Any, Literal, TypedDict

from speechread.files import write_lines

EvaluationPartition = Literal["dev", "test"]
Task = Literal["transcribe", "cut_words", "speakers", "phones", "verify"]
TrialKind = Literal["sentence", "word", "speaker", "phones", "claims"]


class DiarizationTurns(TypedDict):
    """The speaker turns of a two-speaker recording: (start, end) in seconds, by face. The keys are stored."""

    recording: str
    face: str  # the face that this outcome belongs to
    true: dict[str, list[tuple[float, float]]]  # reference; empty if the corpus has no word times
    found: dict[str, list[tuple[float, float]]]  # hypothesis


@dataclass(frozen=True)
class Trial:
    """One utterance under one audio condition. The field names here and in `Outcome` are stored."""

    utterance: str
    speaker: str
    part: EvaluationPartition
    noise: str
    snr_db: float | None


@dataclass(frozen=True)
class Outcome(Trial):
    question: TrialKind
    reference: list[str]  # for phones, each is "speaker phone"; for claims, the target models
    hypothesis: list[str]  # empty after a failure, which thus counts as errors
    failure: str = ""
    times: list[tuple[float, float]] = field(default_factory=list)  # (start, end) in seconds of each hypothesis word
    confidences: list[float] = field(default_factory=list)  # of each hypothesis word, if the system is calibrated
    rejection: str = ""  # why the system withheld its words, which thus count as errors
    scores: dict[str, float] = field(default_factory=dict)  # of each claim, or each candidate that has a path
    candidates: int = 0
    cues: list[float] = field(default_factory=list)  # noise features, estimated from the audio
    shared: DiarizationTurns | None = None
    enrollments: dict[str, list[str]] | None = None  # utterance ids of the models that are first claimed here
    # Of a multi-stream system: the fields in which the outcome of its first subsystem alone differs from this one.
    first_stream: dict[str, Any] | None = None
    digest: str = ""  # in an utterance's first outcome: that of its inputs and outcomes, for `OutcomeCache`


def write_outcomes(path: Path, outcomes: Iterable[Outcome]) -> None:
    """Write `outcomes` to `path` as JSON Lines, without the fields that have their default value."""
    defaults = {f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in get_fields(Outcome)}
    records = ({name: value for name, value in vars(o).items() if value != defaults[name]} for o in outcomes)
    write_lines(path, (json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in records))


def read_outcomes(path: Path) -> list[Outcome]:
    """Read the JSON Lines file `path` that `write_outcomes` wrote, without `first_stream`."""
    return [Outcome(**fields) for fields, _ in _iter_records(path)]


def iter_complete_outcomes(path: Path) -> Iterator[Outcome]:
    """Yield the outcomes of `read_outcomes`, with `first_stream`."""
    return (Outcome(**fields, first_stream=differences) for fields, differences in _iter_records(path))


def read_first_stream_outcomes(path: Path) -> list[Outcome] | None:
    """Read the first subsystem's outcomes from a multi-stream system's file `path`; None if a trial has none."""
    outcomes = []
    for fields, differences in _iter_records(path):
        if differences is None:
            return None
        fields["digest"] = ""
        outcomes.append(Outcome(**fields | differences))
    return outcomes


def _iter_records(path: Path) -> Iterator[tuple[dict[str, Any], dict[str, Any] | None]]:
    """Yield each line's fields, and its `first_stream`. Strings are interned, since trials repeat them."""
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            fields: dict[str, Any] = {
                name: intern(value) if isinstance(value, str) else value for name, value in json.loads(line).items()
            }
            fields |= {name: list(map(intern, fields[name])) for name in ("reference", "hypothesis")}
            yield fields, fields.pop("first_stream", None)
