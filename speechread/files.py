"""I/O for the files that speechread generates: atomic writes, UTF-8 lines, TSV tables and arrays."""

import csv
import re
import shutil
import sys
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechread.arrays import Arrays
from speechread.errors import SpeechreadError

# A spreadsheet would evaluate such a cell as a formula. A leading apostrophe escapes it; numbers are exempt.
FORMULA_PATTERN = re.compile(r"'*([=@]|[+-](?![\d.]*(e[+-]?\d+)?$|inf$))")
TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{32}\.")  # the prefix that `write_atomically` adds


def read_lines(path: Path) -> list[str]:
    """Read the lines of `path`, a file that `write_lines` wrote."""
    return path.read_text("utf-8").split("\n")[:-1]


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a unique temporary path for a file or directory, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        yield temporary_path
        if temporary_path.is_dir() and path.is_dir():
            shutil.rmtree(path)
        temporary_path.replace(path)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Create and yield a temporary directory, and rename it to `path` on success."""
    with write_atomically(path) as directory:
        directory.mkdir()
        yield directory


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines` to `path` atomically, as UTF-8 with a newline after each."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_tsv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write `rows` to `path` atomically under the header `columns`, escaping spreadsheet formulas."""
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(map(_escape_formula, map(row.get, columns)) for row in rows)


@lru_cache(maxsize=4096, typed=True)  # most columns repeat a few values
def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA_PATTERN.match(cell) else cell


def read_tsv(path: Path) -> list[dict[str, str]]:
    """Read the rows of `path`, a table that `write_tsv` wrote."""
    return list(iter_tsv(path))


def iter_tsv(path: Path) -> Iterator[dict[str, str]]:
    """Yield the rows of `read_tsv` one at a time. Cells are interned, since most columns repeat a few values."""
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            yield {k: sys.intern(v[1:] if v[:1] == "'" and FORMULA_PATTERN.match(v) else v) for k, v in row.items()}


def write_arrays(path: Path, groups: Iterable[Mapping[str, NDArray[Any]]], is_compressed: bool = False) -> None:
    """Stream `groups` to the .npz file `path`, without pickles or timestamps, so equal arrays give equal bytes."""
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        for group in groups:
            for name, array in group.items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                if is_compressed:
                    entry.compress_type, entry.compress_level = zipfile.ZIP_DEFLATED, 1
                with archive.open(entry, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def read_arrays(path: Path) -> Arrays:
    """Read all arrays of the .npz file `path`."""
    with _report_damage(path), np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def read_user_array(path: Path) -> NDArray[Any]:
    """Read the numeric array in `path`, an .npy file that a user's program wrote."""
    try:
        array: NDArray[Any] = np.lib.format.open_memmap(path, "r")  # a wrong header cannot exhaust the memory
    except (ValueError, EOFError) as error:
        raise SpeechreadError(f"{path} is not a complete .npy file of numbers ({error})") from None
    if array.dtype.kind not in "biuf":
        raise SpeechreadError(f"{path} holds values of type {array.dtype}; expected real numbers")
    return np.array(array)


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise SpeechreadError(f"{path} is damaged ({error}); regenerate or copy it again") from error


class ArrayArchive(Mapping[str, NDArray[Any]]):
    """The arrays of the .npz file `path`. It is opened on first use, and each array is read on access."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _archive(self) -> Mapping[str, NDArray[Any]]:
        with _report_damage(self._path):
            archive: Mapping[str, NDArray[Any]] = np.load(self._path, allow_pickle=False)
        return archive

    def __getitem__(self, name: str) -> NDArray[Any]:
        with _report_damage(self._path):
            return self._archive[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._archive)

    def __len__(self) -> int:
        return len(self._archive)
