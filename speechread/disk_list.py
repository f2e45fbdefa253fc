"""An append-only list that spills to a temporary file, for data that grows with the corpus."""

import pickle
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, overload

from speechread.lazy_mapping import LazyMapping

MEMORY_BYTES = 32 << 20  # of each list's pickles


class DiskList[T](Sequence[T]):
    """Holds copies of `items`: MEMORY_BYTES of them in memory, and the rest pickled in an unnamed file in `directory`.

    That is by default the system's temporary directory. The file is removed with the list, or when the process ends.
    The caller must not modify an item that it has read.
    """

    def __init__(self, items: Iterable[T] = (), directory: Path | None = None) -> None:
        self._file = TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, _discard_file, self._file)
        self._offsets = array("q", [0])  # in bytes: each item's start, then the end of the file
        self._resident_items: list[T] = []  # they precede those in the file
        self._resident_bytes = 0
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        content = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        if len(self._offsets) == 1 and self._resident_bytes + len(content) <= MEMORY_BYTES:
            self._resident_items.append(pickle.loads(content))  # a view would keep its whole base array alive
            self._resident_bytes += len(content)
        else:
            self._file.seek(self._offsets[-1])
            self._offsets.append(self._offsets[-1] + self._file.write(content))

    def __len__(self) -> int:
        return len(self._resident_items) + len(self._offsets) - 1

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self[item_index] for item_index in range(len(self))[index]]
        index = range(len(self))[index]  # resolves a negative index, and raises IndexError
        if index < len(self._resident_items):
            return self._resident_items[index]
        index -= len(self._resident_items)
        start = self._file.seek(self._offsets[index])
        return pickle.loads(self._file.read(self._offsets[index + 1] - start))

    def __iter__(self) -> Iterator[T]:
        return chain(self._resident_items, map(self.__getitem__, range(len(self._resident_items), len(self))))


class DiskMapping[T](LazyMapping[int, T]):
    """A mapping whose keys are in memory, and whose values are in a `DiskList` in `directory`."""

    def __init__(self, directory: Path | None = None) -> None:
        self._locations = {}
        self._values = DiskList[T]((), directory)

    def add_item(self, key: str, value: T) -> None:
        self._locations[key] = len(self._values)
        self._values.append(value)

    def __getitem__(self, key: str) -> T:
        return self._values[self._locations[key]]


def _discard_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing fails to write data that nothing will read
        file.close()
