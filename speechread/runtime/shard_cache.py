"""Reuse of the clips in existing shards. The shards are the cache, so that no track or feature is stored twice.

A shard has an index with each clip's key, the digest of its arrays and the warnings from computing it. A job copies
the clips that it finds in any other shard, which includes its own previous output (see `plan/cache_directory.py`).
"""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from speechread.errors import SpeechreadError
from speechread.runtime.digests import format_signature
from speechread.runtime.warning_records import WarningRecord, emit_warning


class IndexEntry(NamedTuple):
    clip_key: str  # the digest of the clip's input
    digest: str  # of the stored item
    warnings: list[str]  # `WarningRecord`s as JSON


@dataclass(frozen=True)
class ShardFormat[T]:
    read_index: Callable[[Path], str]
    open_shard: Callable[[Path], Mapping[str, T]]  # by utterance id
    hash_item: Callable[[T], str]


@dataclass(frozen=True)
class CachedItem[T]:
    item: T
    entry: IndexEntry


class ShardCache[T]:
    """Looks up items by clip key in existing shards, and collects the index of a new shard."""

    def __init__(self, shard_format: ShardFormat[T], settings_key: str = "", patterns: Sequence[str] = ()) -> None:
        """Search the shards that match the glob `patterns`, in order, and were computed with `settings_key`."""
        self._format, self._settings_key, self._patterns = shard_format, settings_key, patterns
        self._signatures: dict[Path, str] = {}
        self._sources: dict[str, list[tuple[Path, str, IndexEntry]]] = {}  # by clip key: shard, utterance id, entry
        self._shards: dict[Path, Mapping[str, T]] = {}
        self._index: dict[str, IndexEntry] = {}
        self._reused_count = 0
        self._scan_shards()

    @property
    def is_empty(self) -> bool:
        return not self._sources

    def find_item(self, utterance_id: str, clip_key: str) -> CachedItem[T] | None:
        """Load the item with `clip_key`, or return None if no shard has an intact one."""
        for path, stored_id, entry in self._sources.get(clip_key, ()):
            if entry.warnings and stored_id != utterance_id:  # warnings name their utterance
                continue
            with suppress(SpeechreadError, OSError, KeyError, ValueError):
                if path not in self._shards:
                    self._shards[path] = {}  # remains if the shard cannot be opened
                    self._shards[path] = self._format.open_shard(path)
                if self._format.hash_item(item := self._shards[path][stored_id]) == entry.digest:
                    return CachedItem(item, entry)
        # The run moves a shard when its job starts, which may be during this job.
        return self.find_item(utterance_id, clip_key) if clip_key in self._sources and self._scan_shards() else None

    def add_reused(self, utterance_id: str, cached: CachedItem[T], should_warn: bool) -> T:
        """Add `cached` to the new index and return its item. With `should_warn`, repeat its warnings."""
        for warning in cached.entry.warnings if should_warn else ():
            emit_warning(WarningRecord.from_json(warning))
        self._index[utterance_id] = cached.entry
        self._reused_count += 1
        return cached.item

    def add_computed(self, utterance_id: str, clip_key: str, item: T, warnings: Sequence[WarningRecord]) -> T:
        """Add `item` to the new index, with the `warnings` that computing it gave, and return it."""
        entry = IndexEntry(clip_key, self._format.hash_item(item), [warning.to_json() for warning in warnings])
        self._index[utterance_id] = entry
        return item

    def format_index(self) -> str:
        """Format the index of the items that were added, as JSON."""
        return json.dumps({"settings": self._settings_key, "clips": self._index})

    def format_counts(self) -> str:
        return f"{len(self._index) - self._reused_count} clips computed, {self._reused_count} reused"

    def _scan_shards(self) -> bool:
        """Read the index of each shard that is new or was replaced. Return whether there was any."""
        has_changed = False
        for path in (path for pattern in self._patterns for path in sorted(Path().glob(pattern))):
            with suppress(SpeechreadError, OSError, KeyError, ValueError, TypeError, AttributeError):
                if self._signatures.get(path) != (signature := format_signature(path.stat())):
                    self._signatures[path], has_changed = signature, True
                    self._shards.pop(path, None)
                    index = json.loads(self._format.read_index(path))
                    for utterance_id, fields in (
                        index["clips"].items() if index["settings"] == self._settings_key else ()
                    ):
                        entry = IndexEntry(*fields)
                        self._sources.setdefault(entry.clip_key, []).append((path, utterance_id, entry))
        return has_changed
