"""Reading a clip's face landmarks from a NumPy or CSV file."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speechread.arrays import Floats
from speechread.corpus.table import CsvRecord, read_records, sniff_delimiter
from speechread.errors import SpeechreadError
from speechread.files import read_user_array
from speechread.text_files import read_text

SUFFIXES = (".npy", ".csv")
MAX_MEGABYTES = 200
COORDINATE_COLUMN = re.compile(r"[xy]_?\d+")  # OpenFace's upper-case X_0 is in millimeters


@dataclass(frozen=True)
class Landmarks:
    points: Floats  # (T, N, 2) x and y; NaN in a frame without a face
    times: Floats | None = None  # (T,) seconds from the recording's start, if the file has them


def read_landmarks(path: Path) -> Landmarks:
    """Read `path`: an array (T, N, 2 or 3), or a table with a row for each frame. See docs/swapping.md."""
    if path.stat().st_size > MAX_MEGABYTES << 20:
        raise SpeechreadError(f"{path} is over {MAX_MEGABYTES} MB, too large for one clip's landmarks")
    if path.suffix == ".csv":
        return _read_table(path)
    points = read_user_array(path)
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        raise SpeechreadError(f"{path} has the shape {points.shape}; expected (frames, points, 2), or 3 with depth")
    return Landmarks(points[:, :, :2].astype(float))


def _read_table(path: Path) -> Landmarks:
    text = read_text(path)
    delimiter, header = sniff_delimiter(path, text, lambda cells: len(_find_coordinate_columns(cells)), ",;\t ")
    columns = _find_coordinate_columns(header.cells)
    names = [f"{axis}{index}" for index in range(max(1, math.ceil(len(columns) / 2))) for axis in "xy"]
    if missing := [name for name in names if name not in columns]:
        raise SpeechreadError(f"{path}:{header.line_number}: the header lacks {missing[0]}; it needs x0, y0, x1, ...")
    other_columns = {name.lower(): index for index, name in enumerate(header.cells)}
    columns |= {name: other_columns[name] for name in ("timestamp", "success") if name in other_columns}
    records = [record for record in read_records(path, text, delimiter) if record.line_number > header.line_number]
    rows = [_parse_row(path, record, columns, len(header.cells)) for record in records]
    values = dict(zip(columns, np.array(rows).reshape(len(rows), len(columns)).T, strict=True))
    points = np.column_stack([values[name] for name in names]).reshape(len(rows), len(names) // 2, 2)
    if "success" in values:
        points[values["success"] == 0] = np.nan
    if (times := values.get("timestamp")) is not None and len(indices := np.flatnonzero(~(np.diff(times) > 0))):
        raise SpeechreadError(
            f"{path}:{records[indices[0] + 1].line_number}: timestamp does not increase; keep one face's rows, in order"
        )
    return Landmarks(points, times)


def _find_coordinate_columns(cells: list[str]) -> dict[str, int]:
    """Map each of x0, y0, x1, ... in the header `cells` to its index."""
    names = cells if any(map(COORDINATE_COLUMN.fullmatch, cells)) else [cell.lower() for cell in cells]
    return {name.replace("_", ""): index for index, name in enumerate(names) if COORDINATE_COLUMN.fullmatch(name)}


def _parse_row(path: Path, record: CsvRecord, columns: dict[str, int], cell_count: int) -> list[float]:
    location = f"{path}:{record.line_number}"
    if len(record.cells) <= max(columns.values()) or any(record.cells[cell_count:]):
        raise SpeechreadError(f"{location}: this row has {len(record.cells)} cells, and the header has {cell_count}")
    values = []
    for name, index in columns.items():
        try:
            values.append(float(record.cells[index].replace(",", ".") or "nan"))
        except ValueError:
            raise SpeechreadError(f"{location}: {name} is {record.cells[index]!r}, which is not a number") from None
    return values
