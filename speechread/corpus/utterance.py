"""The records of a corpus. Every time is in seconds from the start of the recording."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Recording:
    id: str
    audio: Path | None  # its first sample is at time 0
    video: Path | None


@dataclass(frozen=True)
class TimedWord:
    word: str
    start: float
    end: float
    confidence: float | None = field(default=None, compare=False)  # the probability that a recognized word is correct


@dataclass(frozen=True)
class Utterance:
    id: str  # the speaker, a hyphen, then a name: Kaldi requires utterances and speakers to sort in the same order
    speaker: str
    recording: Recording
    start: float
    end: float
    words: tuple[str, ...]
    timed_words: tuple[TimedWord, ...] = ()  # one for each word, or none
    task: str | None = None  # the corpus subset, such as "still" or "moving"
    face: str | None = None  # in a video of two speakers: this speaker's side of the frame, "left" or "right"
    original_id: str | None = None  # for an augmented copy, such as a speed-perturbed one: the source utterance

    @property
    def name(self) -> str:
        return self.id.removeprefix(f"{self.speaker}-")


def group_by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Group `utterances` by speaker, with the speakers in sorted order."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker].append(utterance)
    return dict(sorted(groups.items()))


def select_shard(utterances: Iterable[Utterance], shard_index: int, shard_count: int) -> list[Utterance]:
    """Select the `utterances` of shard `shard_index` of `shard_count`, sorted by recording and start time.

    A recording is in only one shard, so that it is decoded once.
    """
    selected = (u for u in utterances if int(hash_name(u.recording.id), 16) % shard_count == shard_index)
    return sorted(selected, key=lambda u: (u.recording.id, u.start, u.id))


def hash_name(name: str) -> str:
    """Return the SHA-256 of `name` in hexadecimal, a sort key that is stable across processes."""
    return hashlib.sha256(name.encode()).hexdigest()
