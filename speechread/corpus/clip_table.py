"""The columns, paths and times of a user's table of clips, for training and for adaptation."""

import difflib
import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from speechread.corpus.table import parse_seconds
from speechread.corpus.words import normalize_unicode

COLUMN_ALIASES = {
    "file": "file filename file_name filepath file_path path video clip",
    "speaker": "speaker speaker_id spk talker",
    "text": "text transcript transcription sentence words",
    "audio": "audio audio_file audio_path sound wav",
    "start": "start start_s start_sec start_seconds start_time begin onset",
    "end": "end end_s end_sec end_seconds end_time stop offset",
    "split": "split set subset partition",
    "face": "face",
}
COLUMN_BY_ALIAS = {alias: column for column, aliases in COLUMN_ALIASES.items() for alias in aliases.split()}
MISSING_VALUES = ("na", "n/a", "nan", "null", "none", "-")  # in an optional cell, as R, pandas or a user writes it


class FileResolver:
    """Resolves a table's paths against `root`, tolerating differences in case, Unicode form and path separator."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.resolve_path, self._get_index = cache(self._find_file), cache(self._index_directory)
        self._resolve_directory: Callable[[Path], Path] = cache(Path.resolve)

    def _find_file(self, cell: str) -> Path:
        path = literal_path = self._root / os.path.expanduser(cell)  # noqa: PTH111 (it never raises)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on too long a name)
            posix_path = Path(cell.replace("\\", "/"))
            path = Path(posix_path.anchor or self._root)
            for component in posix_path.parts[bool(posix_path.anchor) :]:
                matches = self._get_index(path).get(component.casefold(), [])
                path /= matches[0] if len(matches) == 1 else component
            if not os.path.isfile(path):  # noqa: PTH113
                raise ValueError(f"there is no file {literal_path}; paths are relative to the table's directory")
        if len(str(path).splitlines()) > 1:
            raise ValueError(f"{str(path)!r} has a line break in its name; rename it")
        return self._resolve_directory(path.parent) / path.name

    @staticmethod
    def _index_directory(directory: Path) -> dict[str, list[str]]:
        names_by_key: dict[str, list[str]] = {}
        for name in os.listdir(directory) if os.path.isdir(directory) else ():  # noqa: PTH112, PTH208
            names_by_key.setdefault(normalize_unicode(name).casefold(), []).append(name)
        return names_by_key


def find_header_errors(columns: list[str]) -> Iterator[str]:
    """Yield a message for each of `columns` that resembles an absent column, and for `start` or `end` alone."""
    # Unknown columns only group the scores, so a misspelled `start` or `end` would score whole files.
    absent = [column for column in COLUMN_ALIASES if column not in columns]
    for name in columns:
        matches = [column for column in absent if column in ("start", "end") and column in name.split("_")]
        matches = matches or difflib.get_close_matches(name, absent, n=1, cutoff=0.8)
        if name not in COLUMN_ALIASES and matches:
            unit_hint = " and give its times in seconds" * (matches[0] in ("start", "end"))
            yield f"if the column '{name}' means '{matches[0]}', rename it{unit_hint}; otherwise remove it"
    if ("start" in absent) != ("end" in absent):
        yield "the columns start and end are required together; add the missing one, in seconds"


def parse_time_span(cells: dict[str, str]) -> tuple[float | None, float | None]:
    """Parse a row's `start` and `end` in seconds, or raise ValueError. Both are None for the whole file."""
    start, end = (_parse_time(cells, column) for column in ("start", "end"))
    if (start is None) != (end is None):
        raise ValueError("this row has only one of start and end; give both, or neither for the whole file")
    if start is not None and end is not None and end <= start:
        raise ValueError(f"end ({cells['end']}) must be later than start ({cells['start']}); both are in seconds")
    return start, end


def _parse_time(cells: dict[str, str], column: str) -> float | None:
    if not (cell := cells.get(column)):
        return None
    if (seconds := parse_seconds(cell)) is None:
        raise ValueError(f"{column} is '{cell}'; write seconds, as in 61.5 or 1:01.5, or leave it empty")
    return seconds
