"""The streams of a costly feature's noisy and augmented clips: a file each, keyed by the clip's content.

Jobs share a cache concurrently. Each lists the entries that it used under `users/`, for garbage collection.
"""

import fcntl
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from speechread.errors import SpeechreadError
from speechread.features.feature import Feature
from speechread.features.shards import hash_clip
from speechread.features.stream import Stream
from speechread.files import read_arrays, write_arrays, write_lines

BATCH_SIZE = 16  # clips
USERS_DIRECTORY, LOCK_FILE = "users", ".lock"


class StreamCache:
    """The stored streams of one feature, in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.used_names: set[str] = set()

    def compute_batch(self, feature: Feature, clips: Sequence[Any]) -> list[Stream]:
        """Return the streams of `clips`, and compute and store those that are missing or damaged."""
        names = [f"{hash_clip(clip)}.npz" for clip in clips]
        self.used_names.update(names)
        streams = {name: stream for name in names if (stream := self._read_entry(name)) is not None}
        if missing := {name: clip for name, clip in zip(names, clips, strict=True) if name not in streams}:
            with self._lock_entries(missing):  # another job may be computing the same clips
                streams |= {name: stream for name in missing if (stream := self._read_entry(name)) is not None}
                if missing := {name: clip for name, clip in missing.items() if name not in streams}:
                    for name, stream in zip(missing, feature.compute_batch(missing.values()), strict=True):
                        streams[name] = stream.with_values(stream.values)
                        self._write_entry(name, streams[name])
        return [streams[name] for name in names]

    def _read_entry(self, name: str) -> Stream | None:
        try:
            arrays = read_arrays(self.directory / name)  # it verifies the CRCs
            return Stream(arrays["values"].astype(np.float32), arrays["times"], arrays["valid"])
        except SpeechreadError, OSError, KeyError, RuntimeError:
            return None

    def _write_entry(self, name: str, stream: Stream) -> None:
        with np.errstate(over="ignore"):
            half = stream.values.astype(np.float16)
        values = half if np.array_equal(half, stream.values) else stream.values
        write_arrays(self.directory / name, [{"values": values, "times": stream.times, "valid": stream.valid}])

    @contextmanager
    def _lock_entries(self, names: Iterable[str]) -> Iterator[None]:
        """Lock one byte of the lock file for each of `names`, in ascending order, which rules out a deadlock."""
        self.directory.mkdir(parents=True, exist_ok=True)
        with (self.directory / LOCK_FILE).open("ab") as file:
            for offset in sorted(int(name[:7], 16) for name in names):
                fcntl.lockf(file, fcntl.LOCK_EX, 1, offset)
            yield


_caches: dict[str, StreamCache] = {}  # by feature name


@contextmanager
def use_stream_caches(entries: Iterable[str], output: Path) -> Iterator[None]:
    """Make `compute_streams` use the caches `entries`, each FEATURE=DIRECTORY, in the job that writes `output`."""
    _caches.update((name, StreamCache(Path(path))) for name, path in (entry.split("=", 1) for entry in entries))
    try:
        yield
        for cache in _caches.values():
            shared = (other.used_names for other in _caches.values() if other.directory == cache.directory)
            write_lines(cache.directory / format_usage_path(str(output)), sorted(set().union(*shared)))
    finally:
        _caches.clear()


def format_usage_path(output: str) -> str:
    """Format the path, relative to a cache, of the list of entries that the job of `output` used."""
    return f"{USERS_DIRECTORY}/{output}.txt"


def compute_streams(name: str, feature: Feature, clips: Iterable[Any]) -> Iterator[Stream]:
    """Yield the stream of each of `clips` for the `feature` called `name`, through its cache if it has one."""
    if (cache := _caches.get(name)) is None:
        return feature.compute_batch(clips)
    batches = batched(clips, BATCH_SIZE, strict=False)
    return (stream for batch in batches for stream in cache.compute_batch(feature, batch))
