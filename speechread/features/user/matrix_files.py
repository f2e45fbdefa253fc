"""Reading a user's matrices by utterance: from Kaldi archives and scp files, or HTK and NumPy files."""

import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import numpy as np

from speechread.arrays import Floats
from speechread.corpus.data_dir import split_key
from speechread.errors import SpeechreadError
from speechread.features.store import StreamTable, read_matrices, read_matrix_at
from speechread.features.stream import Stream
from speechread.files import read_user_array
from speechread.text_files import read_numbered_lines

HTK_HEADER = struct.Struct(">iihH")  # frame count, frame shift, bytes per frame, parameter kind
HTK_COMPRESSED = 0o2000
MATRIX_SUFFIXES = (".htk", ".npy")  # of a file that holds one matrix
SCP_NAMES = ("feats.scp", "train/feats.scp", "dev/feats.scp", "test/feats.scp")
TIMES_FILE = "times.ark"  # next to an archive that `write_streams` wrote
BINARY_ARCHIVE = re.compile(rb"\s*\S+ \0B")


@dataclass(frozen=True)
class UserMatrix:
    utterance_id: str
    location: str  # the file, and its line or key
    values: Floats  # (T, D)
    exported: Stream | None = None  # the same with its frame times, if `speechread export` wrote it


def iter_user_matrices(path: Path, aliases: Mapping[str, str]) -> Iterator[UserMatrix]:
    """Yield the matrices of `path`, a file or directory, whose key `aliases` maps to an utterance id."""
    locations: dict[str, str] = {}
    for matrix in _iter_matrices(path, aliases):
        if matrix.utterance_id in locations:
            raise SpeechreadError(
                f"{matrix.location}: {matrix.utterance_id} is also in {locations[matrix.utterance_id]}; keep one"
            )
        if matrix.values.ndim != 2:
            raise SpeechreadError(f"{matrix.location}: the shape is {matrix.values.shape}; expected (frames, values)")
        locations[matrix.utterance_id] = matrix.location
        yield matrix


def list_scp_files(path: Path) -> list[Path]:
    """List the scp files that stand for `path`: itself, its feats.scp, or those of its Kaldi data directories."""
    paths = [path / name for name in SCP_NAMES] if path.is_dir() else [path] * (path.suffix.lower() == ".scp")
    return paths[:1] if paths and paths[0].is_file() else [scp for scp in paths if scp.is_file()]


def iter_scp_entries(scp: Path) -> Iterator[tuple[str, str, Path, int | None]]:
    """Yield the source location, key, file and byte offset of each line of `scp`.

    A relative path starts in the directory of `scp`, or else in the nearest ancestor where it exists.
    """
    files: dict[str, Path | None] = {}
    for line_number, line in read_numbered_lines(scp):
        (key, value), location = split_key(line), f"{scp}:{line_number}"
        if not (match := re.fullmatch(r"(.+):(\d+)|(.+\.(?:htk|npy))", value)):
            raise SpeechreadError(f"{location}: expected 'UTTERANCE_ID ARK_PATH:OFFSET', or an .htk or .npy path")
        if (name := match[1] or match[3]) not in files:
            # The second spelling finds an absolute path in the copies of `speechread reproduce`.
            candidates = (parent / text for text in (name, name.lstrip("/")) for parent in scp.absolute().parents)
            files[name] = next(filter(Path.is_file, candidates), None)
        if (file := files[name]) is None:
            raise SpeechreadError(f"{location}: there is no file {name}")
        yield location, key, file, int(match[2]) if match[2] else None


def _iter_matrices(path: Path, aliases: Mapping[str, str]) -> Iterator[UserMatrix]:
    if scp_files := list_scp_files(path):
        for location, key, file, offset in (entry for scp in scp_files for entry in iter_scp_entries(scp)):
            if key in aliases:
                values = _read_matrix_file(file) if offset is None else _read_archive_entry(location, file, offset)
                yield UserMatrix(aliases[key], location, values, _open_exported_streams(file).get(key))
        return
    if path.is_file() and path.suffix.lower() != ".ark":
        raise SpeechreadError(f"{path} is not an .ark or .scp file; for HTK or NumPy files, give their directory")
    for archive in [path] if path.is_file() else sorted(path.glob("[!.]*.ark")):
        if archive.name != TIMES_FILE:
            yield from _iter_archive(archive, aliases)
    for alias, utterance_id in aliases.items() if path.is_dir() else ():
        for name in dict.fromkeys([quote(alias, safe=""), alias]):
            for file in filter(Path.is_file, (path / f"{name}{suffix}" for suffix in MATRIX_SUFFIXES)):
                yield UserMatrix(utterance_id, str(file), _read_matrix_file(file))


def _iter_archive(archive: Path, aliases: Mapping[str, str]) -> Iterator[UserMatrix]:
    with archive.open("rb") as file:
        is_binary = BINARY_ARCHIVE.match(file.read(4096))
    if not is_binary:
        entries = _iter_text_archive(archive)
        yield from (UserMatrix(aliases[key], location, values) for key, location, values in entries if key in aliases)
        return
    position = "in its first matrix"
    try:
        for key, values in read_matrices(archive):
            position = f"after the matrix of {key}"
            if key in aliases:
                yield UserMatrix(aliases[key], f"{archive}: {key}", values)
    except SpeechreadError:
        raise SpeechreadError(f"{archive} is truncated or malformed {position}") from None


def _iter_text_archive(archive: Path) -> Iterator[tuple[str, str, Floats]]:
    """Yield each key, source location and matrix. Unlike Kaldi's reader, this can name a malformed line."""
    key, start = "", ""
    rows: list[Floats] = []
    for line_number, line in read_numbered_lines(archive):
        location = f"{archive}:{line_number}"
        if not key:
            if not (match := re.fullmatch(r"(\S+)\s+\[(.*)", line)):
                raise SpeechreadError(f"{location}: expected 'UTTERANCE_ID [', which starts a matrix")
            key, line, start, rows = match[1], match[2], location, []
        try:
            rows += [np.array(cells, np.float32)] if (cells := line.removesuffix("]").split()) else []
        except ValueError:
            raise SpeechreadError(f"{location}: expected a row of numbers, and ']' after the last row") from None
        if rows and len(rows[-1]) != len(rows[0]):
            raise SpeechreadError(f"{location}: this row has {len(rows[-1])} values, and the first has {len(rows[0])}")
        if line.endswith("]"):
            yield key, start, np.array(rows) if rows else np.zeros((0, 0), np.float32)
            key = ""
    if key:
        raise SpeechreadError(f"{start}: the file ends before the ']' of this matrix")


def _read_archive_entry(location: str, archive: Path, offset: int) -> Floats:
    try:
        return read_matrix_at(archive, offset)
    except SpeechreadError as error:
        raise SpeechreadError(f"{location}: {error}") from None


@lru_cache(maxsize=4)
def _open_exported_streams(archive: Path) -> Mapping[str, Stream]:
    is_exported = archive.name == "feats.ark" and archive.with_name(TIMES_FILE).is_file()
    return StreamTable([archive.parent], has_scp=False) if is_exported else {}


def _read_matrix_file(path: Path) -> Floats:
    return read_user_array(path).astype(np.float32) if path.suffix == ".npy" else _read_htk(path)


def _read_htk(path: Path) -> Floats:
    content = path.read_bytes()
    rows, _, row_bytes, kind = HTK_HEADER.unpack_from(content.ljust(HTK_HEADER.size))
    trailing_bytes = len(content) - HTK_HEADER.size - rows * row_bytes  # 2 if there is a checksum
    if kind & HTK_COMPRESSED or row_bytes % 4 or min(rows, row_bytes) < 0 or trailing_bytes not in (0, 2):
        raise SpeechreadError(f"{path} is not a complete HTK file of uncompressed, big-endian floats")
    return np.frombuffer(content, ">f4", rows * row_bytes // 4, 12).reshape(rows, row_bytes // 4).astype(np.float32)
