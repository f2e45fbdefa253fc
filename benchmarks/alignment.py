"""Measure `speechread align` against GRID's word times, or against Lombard GRID's phone times."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from typer import Option

from local.lombard_grid.alignment import ALIGNMENT_FILE, SILENCE_PHONE
from speechread import Model
from speechread.arrays import Floats
from speechread.corpus.ctm import parse_ctm_entry
from speechread.corpus.utterance import TimedWord
from speechread.files import read_lines
from speechread.runtime.command import run_main
from speechread.scoring.recording_ids import assign_recording_ids

GRID_UNITS_PER_SECOND = 25_000
TUNING_CLIP_COUNT = 150  # the first of s1, on which the aligner's constants were chosen


def main(
    model: Annotated[Path, Option(help="A model directory")],
    data: Annotated[Path, Option(help="The directory that contains grid/ and lombard_grid/")],
    phones: Annotated[bool, Option("--phones", help="Measure on Lombard GRID's test speakers")] = False,
    lexicon: Annotated[Path | None, Option(help="As for speechread align")] = None,
    step: Annotated[int, Option(help="Use every clip of this many")] = 1,
) -> None:
    if phones:
        measure_phones(Model(model), data.resolve() / "lombard_grid", lexicon, step)
    else:
        measure_words(Model(model), data.resolve() / "grid", step)


def measure_words(model: Model, corpus: Path, step: int) -> None:
    """Print the errors of each word's start and end, for s1's clips after the tuning ones and for other speakers."""
    clips = sorted(corpus.glob("video/*/*"), key=lambda clip: hashlib.sha256(clip.stem.encode()).hexdigest())
    groups = {"s1": [clip for clip in clips if clip.parent.name == "s1"][TUNING_CLIP_COUNT::step]}
    groups["other speakers"] = [clip for clip in clips if clip.parent.name != "s1"][::step]
    for name, group in groups.items():
        references = [_read_grid_words(corpus / "align" / clip.parent.name / f"{clip.stem}.align") for clip in group]
        rows = [(clip, "", " ".join(w.word for w in words)) for clip, words in zip(group, references, strict=True)]
        pairs = zip(_align_rows(model, rows, None)["words"], references, strict=True)
        errors = np.array([_get_times(actual) - _get_times(expected) for actual, expected in pairs])
        errors = errors.reshape(len(group), -1)
        for label, columns in (("all", slice(None)), ("first start", slice(1)), ("the rest", slice(1, None))):
            _print_errors(f"{name}, {len(group)} clips, {label}", errors[:, columns])


def measure_phones(model: Model, corpus: Path, lexicon: Path | None, step: int) -> None:
    """Print the errors of phone starts, in the words that have as many phones as in the reference.

    The reference is on another clock, so each clip's median error of the word starts is subtracted.
    """
    with (corpus / "clips.csv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test" and "WRONG" not in row["file"]][::step]
    table = [(corpus / row["file"], str(corpus / row["audio"]), row["text"]) for row in rows]
    inner_errors, uniform_errors = [], []
    tiers = _align_rows(model, table, lexicon)
    for row, words, phones in zip(rows, tiers["words"], tiers["phones"], strict=True):
        reference = _read_lombard_phone_starts(corpus / "alignment" / f"{Path(row['file']).stem}.json")
        offset = np.median([word.start - starts[0] for word, starts in zip(words, reference, strict=True)])
        for word, expected in zip(words, reference, strict=True):
            starts = [phone.start for phone in phones if word.start < (phone.start + phone.end) / 2 < word.end]
            if len(starts) == len(expected):
                inner_errors += list(np.subtract(starts, expected)[1:] - offset)
                uniform_errors += list(
                    (np.linspace(word.start, word.end, len(starts) + 1)[:-1] - expected)[1:] - offset
                )
    _print_errors(f"{len(rows)} clips, phone boundaries within words", np.array(inner_errors))
    _print_errors("the same, if each word is divided equally", np.array(uniform_errors))


def _align_rows(
    model: Model, rows: list[tuple[Path, str, str]], lexicon: Path | None
) -> dict[str, list[list[TimedWord]]]:
    """Align `rows` of file, audio and text. Return each row's intervals, by the stem of the CTM file."""
    with TemporaryDirectory() as name:
        with (table := Path(name, "clips.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("file", "audio", "text"), *rows])
        model.align_table(table, Path(name, "out"), lexicon)
        recording_ids = assign_recording_ids([str(clip) for clip, *_ in rows]).values()
        return {path.stem: _read_intervals(path, recording_ids) for path in Path(name, "out").glob("*.ctm")}


def _read_intervals(path: Path, recording_ids: Iterable[str]) -> list[list[TimedWord]]:
    intervals = defaultdict(list)
    for key, value in (line.split(maxsplit=1) for line in read_lines(path)):
        label, start, duration = parse_ctm_entry(value)[:3]
        intervals[key].append(TimedWord(label, start, start + duration))
    return [intervals[key] for key in recording_ids]


def _read_grid_words(path: Path) -> list[TimedWord]:
    return [
        TimedWord(word, int(start) / GRID_UNITS_PER_SECOND, int(end) / GRID_UNITS_PER_SECOND)
        for start, end, word in map(str.split, read_lines(path))
        if word not in ("sil", "sp")
    ]


def _read_lombard_phone_starts(path: Path) -> list[list[float]]:
    words: list[list[float]] = []
    for phone in (phone for entry in ALIGNMENT_FILE.validate_json(path.read_bytes()).values() for phone in entry):
        if not phone.phone.startswith(SILENCE_PHONE):
            words += [[]] if phone.phone.endswith(("_B", "_S")) else []
            words[-1].append(phone.offset)
    return words


def _get_times(words: list[TimedWord]) -> Floats:
    return np.array([(word.start, word.end) for word in words])


def _print_errors(label: str, errors: Floats) -> None:
    within = ", ".join(f"{np.mean(np.abs(errors) <= limit / 1000):.1%} within {limit} ms" for limit in (20, 50))
    print(f"{label}: {within}, median error {1000 * np.median(errors):+.0f} ms, of {errors.size}")


if __name__ == "__main__":
    run_main(main, __doc__)
