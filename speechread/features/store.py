"""Shards of streams as Kaldi archives. This is the only module that imports kaldi-native-io, which reads users' files.

That library returns part of a truncated archive, can miss a full disk, and compresses with loss, so shards do without.
"""

import math
import os
import re
import struct
from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import kaldi_native_io
import numpy as np

from speechread.arrays import Floats
from speechread.errors import SpeechreadError
from speechread.features.stream import Stream
from speechread.files import write_directory_atomically, write_lines
from speechread.lazy_mapping import LazyMapping

ENTRY_HEADER = re.compile(rb"(\S+) \0B(?:([FD]M) \x04(.{4})\x04(.{4})|(CM[23]) (.{16}))", re.DOTALL)
MAX_HEADER_BYTES = 4096  # including the key
MATRIX_TYPES: dict[bytes, np.dtype[np.floating]] = {b"FM": np.dtype("<f4"), b"DM": np.dtype("<f8")}
# Kaldi's one-byte and two-byte compressed matrices: the minimum, the range, the row and column counts, then levels.
COMPRESSED_HEADER = struct.Struct("<ffII")
LEVEL_TYPES: dict[bytes, tuple[np.dtype[Any], int]] = {b"CM3": (np.dtype("u1"), 255), b"CM2": (np.dtype("<u2"), 65535)}


def write_streams(directory: Path, streams: Iterable[tuple[str, Stream]], has_scp: bool = True) -> None:
    """Write `streams` to `directory` as feats.ark, feats.scp and times.ark (columns: time in seconds, validity).

    Values that 8 or 16 bits represent exactly (see `Stream.round_values`) are compressed. Without `has_scp` there is no
    feats.scp, whose paths are absolute.
    """
    offsets = {}
    with write_directory_atomically(directory) as staging:
        with (staging / "feats.ark").open("wb") as features, (staging / "times.ark").open("wb") as clocks:
            for key, stream in streams:
                prefix, values = f"{key} ".encode(), np.asarray(stream.values, MATRIX_TYPES[b"FM"])
                offsets[key] = features.tell() + len(prefix)
                features.write(prefix + (_encode_compressed_matrix(values) or _encode_matrix(b"FM", values)))
                clocks.write(prefix + _encode_matrix(b"DM", np.column_stack([stream.times, stream.valid])))
        archive = directory.absolute() / "feats.ark"
        if has_scp:
            write_lines(staging / "feats.scp", (f"{key} {archive}:{offsets[key]}" for key in sorted(offsets)))


def _encode_matrix(token: bytes, matrix: Floats) -> bytes:
    rows, columns = matrix.shape if matrix.size else (0, 0)  # Kaldi's only empty matrix is 0 by 0
    header = struct.pack("<bibi", 4, rows, 4, columns)  # each integer follows its size in bytes
    return b"\0B%b %b%b" % (token, header, matrix.astype(MATRIX_TYPES[token], copy=False).tobytes())


def _encode_compressed_matrix(matrix: Floats) -> bytes | None:
    """Encode `matrix` as levels that are a power of two apart, or return None if that would change a value."""
    if not matrix.size or not 1e-9 < (span := float(matrix.max()) - float(minimum := matrix.min())) < 1e9:
        return None
    for token, (dtype, max_level) in LEVEL_TYPES.items():
        step = np.float32(2 ** math.ceil(math.log2(span / max_level)))
        levels = ((matrix - minimum) / step).astype(dtype)
        if (levels * step + minimum).tobytes() == matrix.tobytes():
            header = COMPRESSED_HEADER.pack(minimum, step * max_level, *matrix.shape)
            return b"\0B%b %b%b" % (token, header, levels.tobytes())
    return None


class StreamTable(LazyMapping[tuple["_MatrixLocation", "_MatrixLocation"], Stream]):
    """The streams of the shards in `directories`, by utterance id. Each access reads from disk; nothing is cached."""

    def __init__(self, directories: Iterable[Path], has_scp: bool = True) -> None:
        self._locations = {}
        for directory in directories:
            values, clocks = (_index_archive(directory / name) for name in ("feats.ark", "times.ark"))
            lines = (directory / "feats.scp").read_text(encoding="utf-8").splitlines() if has_scp else values
            keys = {line.split()[0] for line in lines}
            for key in sorted({*keys, *values, *clocks}):
                if any(key not in table for table in (keys, values, clocks)) or values[key].rows != clocks[key].rows:
                    raise SpeechreadError(f"{directory} is damaged at '{key}'; delete the directory and run again")
                self._locations[key] = values[key], clocks[key]

    def __getitem__(self, key: str) -> Stream:
        values, clock = (location.read_matrix() for location in self._locations[key])
        clock = clock.reshape(len(clock), 2)
        return Stream(values, clock[:, 0], clock[:, 1] > 0)


class _MatrixLocation(NamedTuple):
    archive: str
    offset: int  # of the first element, in bytes
    rows: int
    columns: int
    dtype: np.dtype[Any]
    minimum: float = 0  # this and `step` map the levels of a compressed matrix to values
    step: float = 0

    def read_matrix(self) -> Floats:
        matrix = np.empty((self.rows, self.columns), self.dtype)
        with open(self.archive, "rb", buffering=0) as file:  # noqa: PTH123, as pathlib doubles the time
            file.seek(self.offset)
            if matrix.size and file.readinto(matrix.data) != matrix.nbytes:
                raise SpeechreadError(f"{self.archive} is damaged; delete its directory and run again")
        return matrix * np.float32(self.step) + np.float32(self.minimum) if self.step else matrix


def _index_archive(path: Path) -> dict[str, _MatrixLocation]:
    """Locate each matrix of the archive `path`, which `write_streams` wrote, from the headers alone."""
    locations, offset, size, archive = {}, 0, path.stat().st_size, str(path)
    with path.open("rb", buffering=0) as file:
        while offset < size and (header := ENTRY_HEADER.match(os.pread(file.fileno(), MAX_HEADER_BYTES, offset))):
            (key, token, *dimensions, compression, compressed), start = header.groups(), offset + header.end()
            if compressed:
                minimum, span, rows, columns = COMPRESSED_HEADER.unpack(compressed)
                dtype, max_level = LEVEL_TYPES[compression]
                location = _MatrixLocation(archive, start, rows, columns, dtype, minimum, span / max_level)
            else:
                rows, columns = (int.from_bytes(dimension, "little") for dimension in dimensions)
                location = _MatrixLocation(archive, start, rows, columns, MATRIX_TYPES[token])
            locations[key.decode(errors="replace")] = location
            offset = location.offset + rows * columns * location.dtype.itemsize
    if offset != size:
        raise SpeechreadError(f"{path} is damaged; delete its directory and run again")
    return locations


def read_streams(directories: Iterable[Path], keys: Container[str]) -> dict[str, Stream]:
    """Read the streams of the utterance ids `keys` from the shards in `directories`. Absent ids are omitted."""
    table = StreamTable(directories)
    return {key: table[key] for key in table if key in keys}


def read_matrices(archive: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the key and matrix of each entry in the Kaldi `archive`: text, binary or compressed."""
    try:
        reader = kaldi_native_io.SequentialFloatMatrixReader(_format_specifier(archive))
        while not reader.done:
            yield reader.key, np.array(reader.value)  # the reader reuses its buffer
            reader.next()
        if not reader._impl.close():  # only this reports a truncated matrix; the wrapper drops its result
            raise RuntimeError
    except RuntimeError:
        raise SpeechreadError(f"{archive} is damaged; delete its directory and run again") from None


def read_matrix_at(archive: Path, offset: int) -> Floats:
    """Read the matrix at byte `offset` of the Kaldi `archive`."""
    try:
        matrix: Floats = kaldi_native_io.FloatMatrix.read(f"{archive.absolute()}:{offset}").numpy().copy()
    except RuntimeError:
        raise SpeechreadError(f"{archive} has no matrix at byte {offset}; regenerate it and its scp file") from None
    return matrix


def _format_specifier(path: Path) -> str:
    # Kaldi executes a path that starts or ends with '|'. This one starts with '/' and ends with '.ark'.
    return f"ark:{path.absolute()}"
