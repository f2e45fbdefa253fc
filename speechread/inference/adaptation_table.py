"""The clips and transcripts that a user gives for adaptation, validated without opening a clip."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from speechread.corpus.clip_table import (
    COLUMN_ALIASES,
    COLUMN_BY_ALIAS,
    MISSING_VALUES,
    FileResolver,
    find_header_errors,
    parse_time_span,
)
from speechread.corpus.table import MAX_LISTED_ERRORS, read_table
from speechread.corpus.words import create_text_splitter
from speechread.errors import SpeechreadError, format_names, raise_errors
from speechread.runtime.warning_records import log_warning

UNSUPPORTED_COLUMNS = {
    "audio": "a model reads the audio of the clip itself",
    "face": "each clip must show one speaker",
    "split": "every row is adapted on, so keep only the rows that you will not test on",
}

type AdaptationClips = str | os.PathLike[str] | Mapping[str | os.PathLike[str], str | None]


@dataclass(frozen=True)
class AdaptationRow:
    source_location: str  # file:line in a table, and otherwise the clip's path
    path: Path
    words: tuple[str, ...] | None  # None if there is no transcript
    start: float = 0.0
    end: float = math.inf


def read_adaptation_rows(clips: AdaptationClips, vocabulary: Collection[str]) -> list[AdaptationRow]:
    """Read `clips`, a table's path or a mapping from file to text. Every word must be in `vocabulary`."""
    if isinstance(clips, Mapping):
        root, records = Path(), [(str(file), {"file": str(file), "text": text or ""}) for file, text in clips.items()]
    else:
        root, records = Path(clips).parent, _read_records(Path(clips))
    if not records:
        raise SpeechreadError("clips is empty; give at least one clip of the speaker")
    parse_words = partial(_parse_words, vocabulary=vocabulary, split_text=create_text_splitter(vocabulary))
    resolver, errors = FileResolver(root), []
    rows: dict[tuple[Path, float, float], AdaptationRow] = {}
    for location, cells in records:
        try:
            row = _parse_row(location, cells, resolver, parse_words)
            first = rows.setdefault((row.path, row.start, row.end), row)
            if first.words != row.words:
                raise ValueError(f"{first.source_location} has the same clip with another text; remove one row")
        except ValueError as error:
            errors.append(f"{location}: {error}")
    raise_errors("the clips for adaptation have errors", errors, MAX_LISTED_ERRORS)
    return list(rows.values())


def _read_records(path: Path) -> list[tuple[str, dict[str, str]]]:
    if not path.is_file():
        raise SpeechreadError(f"there is no file {path}; give a CSV table with the columns file and, optionally, text")
    table = read_table(path, ("file",), COLUMN_BY_ALIAS)
    errors = list(find_header_errors(table.columns))
    for column, reason in UNSUPPORTED_COLUMNS.items():
        if any(cells.get(column) for _, cells in table.rows):
            errors.append(f"remove the column {column}: {reason}")
    if len(speakers := sorted({cells.get("speaker", "") for _, cells in table.rows} - {""})) > 1:
        errors.append(f"the table has the speakers {format_names(speakers)}; keep one speaker's rows")
    raise_errors(f"{path} has errors", [f"{table.header_location}: {error}" for error in errors])
    unknown = [name for name in table.columns if name and name not in COLUMN_ALIASES]
    if unknown and "text" not in table.columns:
        message = f"{table.header_location}: no column is named text, and {format_names(unknown)} is ignored"
        log_warning("has no transcripts", path, message)
    return table.rows


def _parse_row(
    location: str, cells: dict[str, str], resolver: FileResolver, parse_words: Callable[[str], tuple[str, ...] | None]
) -> AdaptationRow:
    if not cells["file"]:
        raise ValueError("this row has no file; fill that in, or remove the row")
    start, end = parse_time_span({name: cell for name, cell in cells.items() if cell.lower() not in MISSING_VALUES})
    path, words = resolver.resolve_path(cells["file"]), parse_words(cells.get("text", ""))
    return AdaptationRow(location, path, words, start or 0.0, end or math.inf)


def _parse_words(
    text: str, vocabulary: Collection[str], split_text: Callable[[str], tuple[str, ...]]
) -> tuple[str, ...] | None:
    """Split `text` into words of `vocabulary`, or raise ValueError. Return None if it has no word."""
    words = split_text(text)
    if text.lower() in MISSING_VALUES and not (len(words) == 1 and words[0] in vocabulary):
        return None
    if unknown := [f"'{word}'" for word in dict.fromkeys(words) if word not in vocabulary]:
        raise ValueError(
            f"the model's vocabulary ({format_names(sorted(vocabulary))}) lacks {format_names(unknown)}; "
            "correct the text, or remove the row"
        )
    return words or None
