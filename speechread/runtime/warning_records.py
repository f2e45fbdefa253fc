"""Warnings as structured records, and their transport from a job to the report: one line of the job's stderr each."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

PREFIX = "warning: "
FORMAT_VARIABLE = "SPEECHREAD_WARNING_FORMAT"  # `json` writes the whole record, and any other value its message


@dataclass(frozen=True, order=True)
class WarningRecord:
    """A problem that did not stop the run. An empty context field is unknown."""

    kind: str  # the same text for every instance of the problem, such as "is left out of training"
    subject: str  # the utterance, speaker or file
    message: str  # complete without the other fields
    experiment: str = ""
    system: str = ""
    condition: str = ""

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> WarningRecord:
        return cls(**json.loads(text))


_recorders: list[list[WarningRecord]] = []


@contextmanager
def record_warnings() -> Iterator[list[WarningRecord]]:
    """Yield a list that receives a copy of each warning that is emitted inside the context."""
    _recorders.append([])
    try:
        yield _recorders[-1]
    finally:
        _recorders.pop()


def emit_warning(record: WarningRecord) -> None:
    """Write `record` to stderr, in the format that `FORMAT_VARIABLE` selects."""
    for records in _recorders:
        records.append(record)
    is_json = os.environ.get(FORMAT_VARIABLE) == "json"
    print(PREFIX + (record.to_json() if is_json else record.message), file=sys.stderr)


def log_warning(kind: str, subject: object, message: str | None = None, condition: str = "") -> None:
    """Emit a warning with the fields of `WarningRecord`. `message` defaults to `subject` followed by `kind`."""
    emit_warning(WarningRecord(kind, str(subject), message or f"{subject} {kind}", condition=condition))


def parse_warning(line: str) -> WarningRecord | None:
    """Parse a log `line`, or return None if it is not a warning. A plain message has an empty kind and subject."""
    if not line.startswith(PREFIX):
        return None
    with suppress(ValueError, TypeError):
        return WarningRecord.from_json(line.removeprefix(PREFIX))
    return WarningRecord("", "", line.removeprefix(PREFIX))
