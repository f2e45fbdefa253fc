"""The clips and texts that a user gives for alignment, validated without opening a clip."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from speechread.corpus.clip_table import (
    COLUMN_BY_ALIAS,
    MISSING_VALUES,
    FileResolver,
    find_header_errors,
    parse_time_span,
)
from speechread.corpus.table import raise_row_errors, read_table
from speechread.errors import SpeechreadError


@dataclass(frozen=True)
class AlignmentRow:
    source_location: str  # file:line
    words: tuple[str, ...]
    audio_path: Path | None  # None for the clip's own audio
    start: float
    end: float


type RowsBySpeaker = dict[str, list[AlignmentRow]]  # of one clip, each speaker's in order of time


def read_alignment_rows(path: Path, split_text: Callable[[str], tuple[str, ...]]) -> dict[Path, RowsBySpeaker]:
    """Read the table at `path`, by clip and speaker. `split_text` converts a cell to words."""
    if not path.is_file():
        raise SpeechreadError(f"there is no file {path}; give a CSV table with the columns file and text")
    table = read_table(path, ("file", "text"), COLUMN_BY_ALIAS)
    raise_row_errors(path, [f"{table.header_location}: {error}" for error in find_header_errors(table.columns)])
    resolver, errors = FileResolver(path.parent), []
    clips: dict[Path, RowsBySpeaker] = defaultdict(lambda: defaultdict(list))
    for location, cells in table.rows:
        optional = {name: cell for name, cell in cells.items() if cell and cell.lower() not in MISSING_VALUES}
        try:
            if not cells["file"]:
                raise ValueError("this row has no file; fill that in, or remove the row")
            if "face" in optional:
                raise ValueError("the column face is not supported; give a clip that shows one speaker")
            start, end = parse_time_span(optional)
            audio_path = resolver.resolve_path(optional["audio"]) if "audio" in optional else None
            row = AlignmentRow(location, split_text(cells["text"]), audio_path, start or 0.0, end or math.inf)
            clips[resolver.resolve_path(cells["file"])][optional.get("speaker", "")].append(row)
        except ValueError as error:
            errors.append(f"{location}: {error}")
    for rows in (rows for speakers in clips.values() for rows in speakers.values()):
        rows[:] = sorted({(r.words, r.start, r.end): r for r in rows}.values(), key=lambda row: row.start)
        errors += [
            f"{second.source_location}: this row overlaps {first.source_location} in the same clip; "
            "correct start and end, or give each row its speaker"
            for first, second in pairwise(rows)
            if second.start < first.end
        ]
    raise_row_errors(path, errors)
    return clips
