"""The rows of a user's table or data directory, and the Kaldi-compatible ids that are derived from them."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

from speechread.corpus.utterance import Recording, TimedWord, Utterance, hash_name
from speechread.corpus.words import create_normalizer, normalize_unicode
from speechread.errors import raise_errors

MAX_NAME_LENGTH = 40  # characters; at four bytes each, a file name stays within the 255-byte limit


@dataclass(frozen=True)
class PipeCommand:
    """An entry of wav.scp that writes a recording's audio to stdout."""

    line: str
    directory: Path  # its working directory


@dataclass(frozen=True)
class RecordingSource:
    """The input files or command of a recording."""

    name: str
    file: Path | None  # None if the only input is `command` or an archive entry
    audio: Path | None = None  # a separate audio file, which replaces the audio of `file`
    command: PipeCommand | None = None
    archive_offset: int | None = None  # in bytes, if `audio` is a Kaldi archive of WAV files
    channel: int | None = None  # zero-based; None mixes all channels


@dataclass(frozen=True)
class CorpusRow:
    source_location: str  # file:line
    source: RecordingSource
    speaker: str
    words: tuple[str, ...]
    start: float = 0.0
    end: float | None = None  # None for the recording's end
    partition: str | None = None  # train, dev or test
    face: str | None = None
    name: str | None = None  # its id in a Kaldi data directory
    timed_words: tuple[TimedWord, ...] = ()
    annotations: tuple[str, ...] = ()  # removed from its text, such as [noise]
    extra_cells: tuple[tuple[str, str], ...] = ()  # (column, value) of the table's other columns, such as gender
    original_name: str | None = None  # for an augmented copy: its original's id in utt2uniq
    original_index: int | None = None  # for an augmented copy: its original's index among the rows


def build_utterances(rows: list[CorpusRow]) -> list[Utterance]:
    """Build an utterance for each of `rows`, without opening a file. The ids are independent of the row order."""
    speaker_ids = _assign_speaker_ids([row.speaker for row in rows], is_case_sensitive=all(row.name for row in rows))
    recording_ids = _assign_recording_ids({row.source for row in rows})
    source_counts = Counter(row.source for row in rows)

    def format_id(row: CorpusRow, stem: str) -> str:
        speaker = speaker_ids[row.speaker]
        time_suffix = f"-{round(1000 * row.start):08d}" if source_counts[row.source] > 1 and not row.name else ""
        return f"{speaker}-{stem.removeprefix(f'{speaker}-')}{time_suffix}"

    short_ids = [format_id(row, _sanitize_id(row.name or row.source.name)) for row in rows]
    id_counts = Counter(short_ids)
    locations: dict[object, str] = {}
    utterances, errors = [], []
    for row, utterance_id in zip(rows, short_ids, strict=True):
        recording = Recording(recording_ids[row.source], None, row.source.file)
        if id_counts[utterance_id] > 1:
            utterance_id = format_id(row, f"{recording.id}-{row.name}" if row.name else recording.id)
        for key in (utterance_id, (recording.id, row.start, row.end, row.face)):
            if locations.setdefault(key, row.source_location) != row.source_location:
                errors.append(f"{row.source_location}: {locations[key]} already lists this clip at this time")
                break
        utterance = Utterance(utterance_id, speaker_ids[row.speaker], recording, row.start, row.end or inf, row.words)
        utterances.append(replace(utterance, timed_words=row.timed_words, task=row.partition, face=row.face))
    raise_errors("a clip is listed twice; remove one of its rows, or give them different times", errors, max_count=20)
    return [
        u if row.original_index is None else replace(u, original_id=utterances[row.original_index].id)
        for row, u in zip(rows, utterances, strict=True)
    ]


def collect_extra_columns(rows: list[CorpusRow]) -> dict[str, dict[str, str]]:
    """Collect the non-empty extra cells of `rows`, by column and utterance id.

    Values that differ only in case or spacing take their most frequent spelling.
    """
    columns: dict[str, dict[str, str]] = defaultdict(dict)
    for row, utterance in zip(rows, build_utterances(rows), strict=True):
        for name, cell in row.extra_cells:
            if value := " ".join(cell.split()):
                columns[name][utterance.id] = value
    for values in columns.values():
        counts = Counter(sorted(values.values()))
        spellings = {value.casefold(): value for value, _ in reversed(counts.most_common())}
        values.update({key: spellings[value.casefold()] for key, value in values.items()})
    return dict(columns)


def _sanitize_id(name: str) -> str:
    """Replace whitespace, which separates the fields of Kaldi's tables, and control characters."""
    return re.sub(r"[\s\x00-\x1f\x7f]+", "_", normalize_unicode(name))


def _assign_speaker_ids(names: list[str], is_case_sensitive: bool) -> dict[str, str]:
    """Map `names` that differ only in whitespace, or optionally in case, to their most frequent spelling."""
    normalize = create_normalizer(" ".join(set(names)))
    sanitized = {name: _sanitize_id(name) for name in set(names)}
    keys = {name: text if is_case_sensitive else normalize(text).casefold() for name, text in sanitized.items()}
    spelling_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in Counter(names).items():
        spelling_counts[keys[name]][sanitized[name]] += count
    spellings = {key: max(sorted(counts), key=counts.__getitem__) for key, counts in spelling_counts.items()}
    used_ids = set(spellings.values())

    def make_sortable(name: str) -> str:
        # Kaldi requires utterances and speakers to sort in the same order, but "Ann-Marie-1" precedes "Ann-z".
        while indices := [index for index, char in enumerate(name) if char <= "-" and name[:index] in used_ids]:
            name = f"{name[: indices[0]]}_{name[indices[0] + 1 :]}"
            while name in used_ids:
                name += "_"
            used_ids.add(name)
        return name

    sortable_ids = {name: make_sortable(name) for name in sorted(used_ids)}
    return {name: sortable_ids[spellings[key]] for name, key in keys.items()}


def _assign_recording_ids(sources: set[RecordingSource]) -> dict[RecordingSource, str]:
    """Assign ids that are valid file names. A digest of relative paths keeps them unique, and stable under a move."""
    root = os.path.commonpath(
        [path.parent for source in sources if (path := source.file or source.audio)] or [Path("/")]
    )
    recording_ids = {}
    for source in sources:
        relative_paths = [os.path.relpath(path, root) for path in (source.file, source.audio) if path]
        stem = re.sub(r"[^\w-]+", "_", normalize_unicode(source.name))[:MAX_NAME_LENGTH]
        identity: list[object] = [source.name, *relative_paths, source.command and source.command.line]
        if source.archive_offset or source.channel:
            identity += [source.archive_offset, source.channel]
        recording_ids[source] = f"{stem}-{hash_name(repr(identity))[:10]}"
    return recording_ids
