"""The corpus' extra columns, such as gender or session, by which scores are grouped."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from speechread.files import read_tsv, write_tsv

COLUMNS_FILE = "columns.tsv"  # in a score directory
Columns = dict[str, dict[str, str]]  # values by column, then by utterance id


def write_columns(path: Path, columns: Mapping[str, Mapping[str, str]]) -> None:
    """Write `columns`, which are values by column and utterance id, to the TSV file `path`."""
    rows = (
        {"column": name, "utterance": key, "value": values[key]}
        for name, values in columns.items()
        for key in sorted(values)
    )
    write_tsv(path, ("column", "utterance", "value"), rows)


def read_columns(path: Path) -> Columns:
    """Read the file `path` that `write_columns` wrote. Scores of release 0.1.0 have none, and so no columns."""
    columns: Columns = defaultdict(dict)
    for row in read_tsv(path) if path.is_file() else ():
        columns[row["column"]][row["utterance"]] = row["value"]
    return dict(columns)
