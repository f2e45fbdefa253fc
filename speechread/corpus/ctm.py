"""NIST's time-marked conversation (CTM) format: `key channel start duration word [confidence]`."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from speechread.corpus.utterance import TimedWord


class CtmEntry(NamedTuple):
    word: str
    start: float  # seconds
    duration: float  # seconds


def format_ctm_lines(
    key: str, words: Iterable[TimedWord], channel: int = 1, origin: float = 0.0, decimals: int = 3
) -> list[str]:
    """Format one line for each of `words`, under the recording or utterance id `key` and `channel`.

    Times are in seconds from `origin`, with `decimals` digits after the point. A word's confidence, if any, follows it.
    """
    return [
        f"{key} {channel} {w.start - origin:.{decimals}f} {w.end - w.start:.{decimals}f} {w.word}"
        + ("" if w.confidence is None else f" {w.confidence:.4f}")
        for w in words
    ]


def parse_ctm_entry(value: str) -> CtmEntry:
    """Parse `value`, the part of a line after its key. Raise ValueError if it is malformed."""
    _, start, duration, word, *extra_fields = value.split()
    entry = CtmEntry(word, float(start), float(duration))
    if len(extra_fields) > 1 or not (math.isfinite(entry.start) and math.isfinite(entry.duration)):
        raise ValueError(f"malformed CTM entry: {value!r}")
    return entry
