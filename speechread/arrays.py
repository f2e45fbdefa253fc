"""Array type aliases, seeded random generators, and helpers for dicts of arrays."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Pixels = NDArray[Any]
Arrays = dict[str, NDArray[Any]]


def create_rng(*keys: object) -> np.random.Generator:
    """Create a generator seeded by `keys` only, so that neither job order nor sharding changes a result."""
    digest = hashlib.sha256("\0".join(map(str, keys)).encode()).digest()
    return np.random.default_rng(int.from_bytes(digest[:16]))


def add_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Prepend `prefix/` to the names of `arrays`, so that one archive can store several groups."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def select_by_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Select the `arrays` whose names start with `prefix/`, and remove it: the inverse of `add_prefix`."""
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}


def flatten_groups(prefix: str, groups: Iterable[Arrays]) -> Arrays:
    """Merge `groups` into one dict with the keys `prefix/index/name`."""
    return {f"{prefix}/{index}/{name}": array for index, group in enumerate(groups) for name, array in group.items()}


def unflatten_groups(prefix: str, arrays: Arrays, count: int) -> list[Arrays]:
    """Split `arrays` into the `count` groups under `prefix`: the inverse of `flatten_groups`."""
    return [select_by_prefix(f"{prefix}/{index}", arrays) for index in range(count)]


def concatenate_blocks(pairs: Iterable[tuple[Floats, Ints]], min_row_count: int) -> Iterator[tuple[Floats, Ints]]:
    """Concatenate `pairs` of frames (T, D) and labels (T,) into blocks; all but the last have `min_row_count` rows."""
    frames, labels, row_count = [], [], 0
    for pair in pairs:
        frames.append(pair[0])
        labels.append(pair[1])
        if (row_count := row_count + len(pair[1])) >= min_row_count:
            yield np.concatenate(frames), np.concatenate(labels)
            frames, labels, row_count = [], [], 0
    if frames:
        yield np.concatenate(frames), np.concatenate(labels)


def compute_moments(blocks: Iterable[Floats]) -> tuple[Floats, Floats]:
    """Compute the float64 mean and variance (D,) over the rows of all `blocks` (T, D), which have at least one row."""
    origin, row_count = None, 0
    for block in filter(len, blocks):
        if origin is None:
            origin, (sums, squares) = block[0].astype(float), np.zeros((2, block.shape[1]))
        centered = block - origin  # prevents cancellation in the variance
        sums += centered.sum(axis=0)
        squares += np.einsum("td,td->d", centered, centered)
        row_count += len(block)
    assert origin is not None, "blocks contain no rows"
    return origin + sums / row_count, np.maximum(squares / row_count - (sums / row_count) ** 2, 0)


def find_true_runs(mask: Mask) -> list[tuple[int, int]]:
    """Find the start index and exclusive end index of each run of true values in `mask` (N,)."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))
