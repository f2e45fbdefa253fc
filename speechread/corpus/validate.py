"""Validating a Kaldi data directory, and reporting all of its errors in one pass."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise
from pathlib import Path

import soundfile

from speechread.corpus.ctm import parse_ctm_entry
from speechread.corpus.data_dir import parse_media_entry, split_key
from speechread.corpus.wav_archive import parse_wav_entry, read_archived_wav
from speechread.corpus.words import normalize_word
from speechread.errors import SpeechreadError
from speechread.text_files import read_numbered_lines

REQUIRED_FILES = ("segments", "text", "utt2spk", "spk2utt")
OPTIONAL_FILES = ("wav.scp", "video.scp", "utt2task", "utt2face", "utt2uniq", "words.ctm")
MAX_OVERRUN_SECONDS = 0.1  # the audio, video and labels of real clips end a few hundredths of a second apart
KALDI_OVERSHOOT_SECONDS = 0.5  # extract-segments truncates a segment that ends up to this far past its recording
ROUNDING_SECONDS = 0.001
SEGMENT_FORMAT = "an utterance, a recording, a start and a later end, in seconds, and optionally a channel from 0"
CTM_FORMAT = "an utterance, a channel, a start, a positive duration and a word"


@dataclass(frozen=True)
class KaldiRow:
    source_location: str  # file:line
    key: str
    value: str


@dataclass(frozen=True)
class SegmentEntry:
    recording_id: str
    start: float
    end: float | None  # None for the recording's end
    channel: int | None


KaldiTables = dict[str, list[KaldiRow]]  # by file name


def validate_data_dir(directory: Path, is_user_directory: bool = False) -> list[str]:
    """List the errors of `directory`, each as `file:line: message`. With none, speechread and Kaldi can both use it.

    A generated directory must be UTF-8, as `read_data_dir` requires. If `is_user_directory`, it may have any encoding
    that `text_files` detects, and may use Kaldi's archive offsets, channels, open ends and overshoot.
    """
    if not directory.is_dir():
        return [f"{directory}: no such directory"]
    errors = [f"{name}: the file is missing" for name in REQUIRED_FILES if not (directory / name).is_file()]
    tables: KaldiTables = {}
    for name in REQUIRED_FILES + OPTIONAL_FILES:
        try:
            if (directory / name).is_file():
                tables[name] = read_rows(directory / name, name, is_user_directory)
        except SpeechreadError as error:
            errors.append(str(error))
    durations: dict[str, float] = {}
    errors += [*_find_order_errors(tables), *_find_speaker_errors(tables)]
    errors += _find_time_errors(tables, durations, is_user_directory)
    return errors + list(find_label_errors(tables, durations))


def read_rows(path: Path, display_name: str, is_user_file: bool = True) -> list[KaldiRow]:
    """Read the Kaldi table `path`, which locations call `display_name`. It must be UTF-8 unless `is_user_file`."""
    if not is_user_file:
        try:
            lines = list(enumerate(path.read_text("utf-8").splitlines(), start=1))
        except UnicodeDecodeError as error:
            raise SpeechreadError(f"{display_name}: not valid UTF-8 at byte {error.start}") from None
    else:
        lines = read_numbered_lines(path)
        if path.suffix == ".ctm":  # ';;' starts a comment in NIST's formats
            lines = [(number, re.split(r"(?:^|\s);;", line)[0].strip()) for number, line in lines]
    return [KaldiRow(f"{display_name}:{number}", *split_key(line)) for number, line in lines if line.strip()]


def parse_segment(value: str) -> SegmentEntry | None:
    """Parse `value`, a line of `segments` after its utterance id. Return None if it is not in `SEGMENT_FORMAT`."""
    fields = value.split()
    if len(fields) not in (3, 4) or not all(re.fullmatch(r"[0-9]{1,3}", field) for field in fields[3:]):
        return None
    with suppress(ValueError):
        start, end = map(float, fields[1:3])
        if 0 <= start < math.inf and (start < end < math.inf or end == -1):  # -1 is the recording's end in Kaldi
            return SegmentEntry(fields[0], start, None if end == -1 else end, int(fields[3]) if fields[3:] else None)
    return None


def find_label_errors(tables: KaldiTables, durations: dict[str, float]) -> Iterator[str]:
    """Yield the errors of `tables` that sorting and renaming cannot fix.

    `durations` maps utterance ids to seconds, where they are known.
    """
    for name, rows in tables.items():
        keys = set()
        for row in rows if name != "words.ctm" else ():
            if row.key in keys:
                yield f"{row.source_location}: '{row.key}' is listed twice; remove one line"
            keys.add(row.key)
    yield from _find_key_errors(tables)
    for row in tables.get("utt2spk", []) + tables.get("utt2task", []) + tables.get("utt2uniq", []):
        if len(row.value.split()) != 1:
            yield f"{row.source_location}: expected an utterance and one name"
    for row in tables.get("utt2face", []):
        if row.value not in ("left", "right"):
            yield f"{row.source_location}: expected an utterance and 'left' or 'right'"
    yield from _find_ctm_errors(tables, durations)


def _find_order_errors(tables: KaldiTables) -> Iterator[str]:
    for name, rows in tables.items():
        row = next((current for previous, current in pairwise(rows) if current.key < previous.key), None)
        if row and name != "words.ctm":
            yield f"{row.source_location}: '{row.key}' is out of order; sort the file with LC_ALL=C sort"


def _find_key_errors(tables: KaldiTables) -> Iterator[str]:
    keys = {name: {row.key for row in tables[name]} for name in ("segments", "text", "utt2spk") if name in tables}
    first_locations: dict[str, str] = {}
    for name in ("segments", "text", "utt2spk", "utt2task", "utt2face", "words.ctm"):
        for row in tables.get(name, []):
            first_locations.setdefault(row.key, row.source_location)
    if keys and not first_locations:
        yield "segments: there is no utterance"
    for key, location in first_locations.items():
        if file_names := [name for name in keys if key not in keys[name]]:
            yield f"{location}: utterance '{key}' is missing from {' and '.join(file_names)}; add or remove it"


def _find_speaker_errors(tables: KaldiTables) -> Iterator[str]:
    if "utt2spk" not in tables:
        return
    rows = sorted(tables["utt2spk"], key=lambda row: row.key)
    if location := next((row.source_location for previous, row in pairwise(rows) if row.value < previous.value), None):
        yield f"{location}: utterances and speakers sort differently; start each id with its speaker and a hyphen"
    if "spk2utt" in tables:
        utt2spk = {(row.key, row.value): row.source_location for row in rows}
        spk2utt = {(key, row.key): row.source_location for row in tables["spk2utt"] for key in row.value.split()}
        for locations, inverse, name in ((utt2spk, spk2utt, "spk2utt"), (spk2utt, utt2spk, "utt2spk")):
            for key, speaker in sorted(locations.keys() - inverse.keys()):
                yield f"{locations[key, speaker]}: {name} does not assign '{key}' to speaker '{speaker}'"


def _find_time_errors(tables: KaldiTables, durations: dict[str, float], is_user_directory: bool) -> Iterator[str]:
    """Check the media files and `segments`, and store each utterance's seconds in `durations`."""
    recording_durations: dict[str, float] = {}
    for row in tables.get("video.scp", []) + tables.get("wav.scp", []):
        recording_durations[row.key] = math.inf
        is_audio = row.source_location.startswith("wav.scp")
        entry = parse_media_entry(row.value) if is_audio else row.value
        path, offset = parse_wav_entry(entry) if is_audio and is_user_directory else (entry, None)
        if entry.endswith("|"):
            yield f"{row.source_location}: this is a command, and commands are not run; give the path of a file"
        elif not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on too long a name)
            yield f"{row.source_location}: no such file: {path}"
        elif is_audio:
            try:
                file = path if offset is None else BytesIO(read_archived_wav(Path(path), offset))
                recording_durations[row.key] = soundfile.info(file).duration
            except soundfile.LibsndfileError, SpeechreadError:
                yield f"{row.source_location}: {row.value} cannot be read as audio"

    tolerance = KALDI_OVERSHOOT_SECONDS if is_user_directory else MAX_OVERRUN_SECONDS
    for row in tables.get("segments", []):
        segment = parse_segment(row.value)
        if segment is None or (not is_user_directory and (segment.end is None or segment.channel is not None)):
            yield f"{row.source_location}: expected {SEGMENT_FORMAT}"
            continue
        recording_duration = recording_durations.get(segment.recording_id, math.inf)
        end = segment.end or recording_duration
        durations[row.key] = end - segment.start
        if segment.recording_id not in recording_durations:
            yield f"{row.source_location}: recording '{segment.recording_id}' is in neither wav.scp nor video.scp"
        elif end > recording_duration + tolerance:
            yield f"{row.source_location}: ends at {end:g} s, but the recording lasts {recording_duration:.2f} s"


def _find_ctm_errors(tables: KaldiTables, durations: dict[str, float]) -> Iterator[str]:
    words = defaultdict(list)
    previous_ends: dict[str, float] = {}
    for row in tables.get("words.ctm", []):
        words[row.key].extend(row.value.split()[3:4])
        try:
            word, start, duration = parse_ctm_entry(row.value)
            if start < 0 or duration <= 0:
                raise ValueError
        except ValueError:
            yield f"{row.source_location}: expected {CTM_FORMAT}"
            continue
        if start < previous_ends.get(row.key, 0) - ROUNDING_SECONDS:
            yield f"{row.source_location}: '{word}' starts before the previous word ends"
        previous_ends[row.key] = end = start + duration
        if end > durations.get(row.key, math.inf) + MAX_OVERRUN_SECONDS:
            yield (
                f"{row.source_location}: '{word}' ends at {end:g} s, but '{row.key}' lasts "
                f"{durations[row.key]:.2f} s; times are in seconds from the utterance's start"
            )
    for row in tables.get("text", []):
        if row.key in words and normalize_word(" ".join(words[row.key])).split() != normalize_word(row.value).split():
            yield f"{row.source_location}: words.ctm has different words for '{row.key}': {' '.join(words[row.key])}"
