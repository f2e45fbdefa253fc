"""A shard of tracks as one .npz file, written and read one track at a time."""

import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from speechread.arrays import Arrays, add_prefix
from speechread.errors import SpeechreadError
from speechread.files import write_arrays
from speechread.lazy_mapping import LazyMapping
from speechread.tracking.track import Track

INDEX_ARRAY = "index"  # the UTF-8 bytes of a `ShardCache`'s index; every array of a track has a '/' in its name


def write_tracks(
    path: Path, tracks: Iterable[tuple[str, Track]], format_index: Callable[[], str] | None = None
) -> None:
    """Write `tracks`, pairs of utterance id and track, to the .npz file `path`; then the result of `format_index`."""

    def iter_groups() -> Iterator[Arrays]:
        yield from (add_prefix(quote(key, safe=""), track.to_arrays()) for key, track in tracks)
        if format_index:
            yield {INDEX_ARRAY: np.frombuffer(format_index().encode(), np.uint8)}

    write_arrays(path, iter_groups())


def read_track_index(path: Path) -> str:
    """Read the index that `write_tracks` wrote to `path`."""
    with _report_damage(path), zipfile.ZipFile(path) as archive:
        index: str = np.load(BytesIO(archive.read(f"{INDEX_ARRAY}.npy")), allow_pickle=False).tobytes().decode()
    return index


class TrackTable(LazyMapping[tuple[Path, int, list[tuple[str, int, int, int]]], Track]):
    """The tracks of the .npz files `paths`, by utterance id. Each access reads from disk; nothing is cached."""

    def __init__(self, paths: Iterable[Path]) -> None:
        # By utterance id: the file, the track's byte offset, and each array's name, start, end and CRC.
        # The members are uncompressed, so they are read without keeping a `ZipFile` open.
        self._locations = {}
        for path in paths:
            with _report_damage(path), zipfile.ZipFile(path) as archive:
                members = archive.infolist()
                ends = [member.header_offset for member in members[1:]] + [archive.start_dir]
            for member, end in zip(members, ends, strict=False):
                key, separator, name = member.filename.removesuffix(".npy").partition("/")
                if separator and self._locations.get(unquote(key), (path,))[0] == path:
                    _, start, spans = self._locations.setdefault(unquote(key), (path, member.header_offset, []))
                    spans.append((name, end - member.file_size - start, end - start, member.CRC))

    def __getitem__(self, key: str) -> Track:
        path, start, spans = self._locations[key]
        with _report_damage(path), path.open("rb") as file:
            file.seek(start)
            content, arrays = file.read(spans[-1][2]), {}
            for name, begin, end, checksum in spans:
                if zlib.crc32(member := content[begin:end]) != checksum:
                    raise ValueError(f"wrong CRC for {key}")
                arrays[name] = np.load(BytesIO(member), allow_pickle=False)
            return Track.from_arrays(arrays)


def read_tracks(path: Path) -> Iterator[tuple[str, Track]]:
    """Yield each utterance id and track in the .npz file `path`."""
    yield from TrackTable([path]).items()


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, KeyError, RuntimeError, zipfile.BadZipFile) as error:
        raise SpeechreadError(f"{path} is damaged ({error}); delete it and run again") from error
