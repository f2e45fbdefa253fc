"""A user's table of clips: file, speaker, text, and optionally audio, start, end, split, face and extra columns."""

import re
from dataclasses import replace
from pathlib import Path

from local.custom.rows import CorpusRow, RecordingSource
from speechread.corpus.clip_table import (
    COLUMN_ALIASES,
    COLUMN_BY_ALIAS,
    MISSING_VALUES,
    FileResolver,
    find_header_errors,
    parse_time_span,
)
from speechread.corpus.table import raise_row_errors, read_table
from speechread.corpus.words import (
    ANNOTATION,
    HAN,
    Normalizer,
    create_normalizer,
    split_han_characters,
    tokenize_sentence,
)

REQUIRED_COLUMNS = ("file", "speaker", "text")
PARTITION_ALIASES = {
    "train": "train training",
    "dev": "dev devel development val valid validation",
    "test": "test testing eval evaluation",
}
PARTITION_BY_ALIAS = {alias: name for name, aliases in PARTITION_ALIASES.items() for alias in aliases.split()}


def read_table_rows(path: Path, is_case_sensitive: bool = False) -> list[CorpusRow]:
    """Read and validate the table `path`, without opening a clip. Words are lowercased unless `is_case_sensitive`."""
    table = read_table(path, REQUIRED_COLUMNS, COLUMN_BY_ALIAS)
    raise_row_errors(path, [f"{table.header_location}: {error}" for error in find_header_errors(table.columns)])
    has_split = any(cells.get("split") for _, cells in table.rows)
    normalize = create_normalizer(" ".join(cells["text"] for _, cells in table.rows), is_case_sensitive)
    resolver, rows, errors = FileResolver(path.parent), [], []
    for location, cells in table.rows:
        try:
            rows.append(_parse_row(location, cells, resolver, has_split, normalize))
        except ValueError as error:
            errors.append(f"{location}: {error}")
    raise_row_errors(path, errors)
    return _split_han_characters(rows)


def _parse_row(
    location: str, cells: dict[str, str], resolver: FileResolver, has_split: bool, normalize: Normalizer
) -> CorpusRow:
    extra_cells = tuple((name, cell) for name, cell in cells.items() if name and name not in COLUMN_ALIASES)
    cells = {
        name: cell for name, cell in cells.items() if name in REQUIRED_COLUMNS or cell.lower() not in MISSING_VALUES
    }
    words, annotations = tokenize_sentence(cells["text"], normalize), tuple(ANNOTATION.findall(cells["text"]))
    if empty := [name for name in REQUIRED_COLUMNS if not (words + annotations if name == "text" else cells[name])]:
        raise ValueError(f"this row has no {' and no '.join(empty)}; fill that in, or remove the row")
    start, end = parse_time_span(cells)
    split, face = cells.get("split", ""), cells.get("face", "").lower() or None
    if (partition := PARTITION_BY_ALIAS.get(split.lower())) is None and has_split:
        raise ValueError(f"split is '{split}'; write train, dev or test in every row, or remove the column")
    if face not in (None, "left", "right"):
        raise ValueError(f"face is '{cells['face']}'; write left or right if the video shows two speakers")
    path = resolver.resolve_path(cells["file"])
    audio_path = resolver.resolve_path(cells["audio"]) if cells.get("audio") else None
    source = RecordingSource(path.stem, path, None if audio_path == path else audio_path)
    row = CorpusRow(location, source, cells["speaker"], words, start or 0.0, end, partition, face)
    return replace(row, annotations=annotations, extra_cells=extra_cells)


def _split_han_characters(rows: list[CorpusRow]) -> list[CorpusRow]:
    """Make each Han character a word, since such text has no spaces, unless the corpus repeats a few phrases."""
    han_words = [word for row in rows for word in row.words if re.search(f"[{HAN}]", word)]
    if len(set(han_words)) <= len(han_words) / 2:
        return rows
    return [replace(row, words=split_han_characters(row.words)) for row in rows]
