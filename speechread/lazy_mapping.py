"""The base class of mappings that keep an index in memory and read each value on access."""

from collections.abc import Iterator, Mapping


class LazyMapping[Location, Value](Mapping[str, Value]):
    """A subclass fills `_locations` and defines `__getitem__`. A membership test reads no value."""

    _locations: dict[str, Location]

    def __contains__(self, key: object) -> bool:
        return key in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)
