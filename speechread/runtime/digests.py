"""Content digests of values and files. A file's digest depends on its bytes only, never on its path or times."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from speechread.arrays import Arrays
from speechread.files import write_lines

DIGEST_LENGTH = 32  # hexadecimal digits of SHA-256
TIMESTAMP_RESOLUTION_NS = 2 * 10**9  # of the coarsest file systems


def hash_value(value: object) -> str:
    """Hash the JSON form of `value`. The order of a mapping's keys counts."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:DIGEST_LENGTH]


def hash_file(path: Path) -> str:
    """Hash the content of `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


def hash_readable_file(path: Path) -> str | None:
    """Hash the content of `path`, or return None if it cannot be read."""
    try:
        return hash_file(path)
    except OSError:
        return None


def hash_arrays(arrays: Arrays) -> str:
    """Hash the names, types, shapes and elements of `arrays`. All empty arrays are equal."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.size and (array.dtype.str, array.shape)}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:DIGEST_LENGTH]


def format_signature(status: os.stat_result) -> str:
    """Format the fields that any write changes. Unlike mtime, ctime cannot be set back."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


class DigestCache:
    """File digests, reused while a file's signature is unchanged. Losing `cache_path` costs only time."""

    def __init__(self, cache_path: Path) -> None:
        self._cache_path = cache_path
        self._stored: dict[str, list[str]] = {}  # by file path: signature and digest
        self._used: dict[str, list[str]] = {}
        with suppress(OSError, ValueError, TypeError):
            self._stored = dict(json.loads(cache_path.read_bytes()))

    def hash_files(self, paths: Iterable[Path]) -> dict[Path, str]:
        """Map each readable regular file among `paths` to its digest, in the order of `paths`."""
        digests: dict[Path, str | None] = {}
        misses: dict[Path, os.stat_result] = {}
        for path in paths:
            with suppress(OSError):
                if stat.S_ISREG((status := path.stat()).st_mode):
                    entry = self._used.get(str(path)) or self._stored.get(str(path))
                    if entry and entry[0] == format_signature(status):
                        self._used[str(path)], digests[path] = entry, entry[1]
                    else:
                        digests[path], misses[path] = None, status
        # A recently written file could be written again without a change of signature.
        cutoff_ns = time.time_ns() - TIMESTAMP_RESOLUTION_NS
        with ThreadPoolExecutor(min(8, os.process_cpu_count() or 1)) as pool:
            for (path, status), digest in zip(misses.items(), pool.map(hash_readable_file, misses), strict=True):
                digests[path] = digest
                if digest and status.st_ctime_ns < cutoff_ns:
                    self._used[str(path)] = [format_signature(status), digest]
        return {path: digest for path, digest in digests.items() if digest}

    def save(self) -> None:
        """Store the entries that this process used, and drop the others."""
        if self._used != self._stored:
            with suppress(OSError):
                write_lines(self._cache_path, [json.dumps(self._used)])
