"""Kaldi's files for speaker verification: `trials`, and the enrollment's `spk2utt`."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from speechread.errors import SpeechreadError, raise_errors
from speechread.text_files import read_numbered_lines

MAX_LISTED_ERRORS = 10
TARGET, NONTARGET = "target", "nontarget"


class ListedTrial(NamedTuple):
    source_location: str  # file:line
    model: str  # the id of an enrollment, a speaker or an utterance
    utterance: str
    is_target: bool


def read_trial_list(path: Path) -> list[ListedTrial]:
    """Read the lines `MODEL UTTERANCE target|nontarget` of `path`. A repeated trial counts once."""
    trials: dict[tuple[str, str], ListedTrial] = {}
    errors = []
    for location, fields in _read_fields(path):
        if len(fields) != 3 or fields[2].lower() not in (TARGET, NONTARGET):
            errors.append(f"{location}: expected MODEL UTTERANCE {TARGET}|{NONTARGET}, found {' '.join(fields)[:80]!r}")
            continue
        trial = ListedTrial(location, fields[0], fields[1], fields[2].lower() == TARGET)
        if (first := trials.setdefault((trial.model, trial.utterance), trial)).is_target != trial.is_target:
            errors.append(f"{location}: {first.source_location} has the same trial with the other label")
    raise_errors("the trial list has errors", errors, MAX_LISTED_ERRORS)
    if len({trial.is_target for trial in trials.values()}) < 2:
        raise SpeechreadError(f"{path} needs at least one {TARGET} and one {NONTARGET} trial")
    return list(trials.values())


def read_enrollment_list(path: Path) -> dict[str, tuple[str, list[str]]]:
    """Read the lines `MODEL UTTERANCE...` of `path`, as each model's source location and distinct utterances."""
    models: dict[str, tuple[str, list[str]]] = {}
    errors = []
    for location, (model, *utterances) in _read_fields(path):
        first_location, first = models.setdefault(model, (location, sorted(set(utterances))))
        if not utterances:
            errors.append(f"{location}: expected MODEL UTTERANCE..., found only {model[:80]!r}")
        elif first != sorted(set(utterances)):
            errors.append(f"{location}: {first_location} enrolls {model} too; list its utterances on one line")
    raise_errors("the enrollment list has errors", errors, MAX_LISTED_ERRORS)
    return models


def _read_fields(path: Path) -> Iterator[tuple[str, list[str]]]:
    if not path.is_file():
        raise SpeechreadError(f"there is no file {path}")
    return ((f"{path}:{number}", line.split()) for number, line in read_numbered_lines(path))
