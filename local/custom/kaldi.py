"""A user's Kaldi data directory. It needs wav.scp (or video.scp), text and utt2spk, in any order of lines."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from local.custom.rows import CorpusRow, PipeCommand, RecordingSource
from speechread.corpus import validate
from speechread.corpus.ctm import parse_ctm_entry
from speechread.corpus.data_dir import parse_media_entry
from speechread.corpus.table import raise_row_errors
from speechread.corpus.utterance import TimedWord
from speechread.corpus.wav_archive import parse_wav_entry
from speechread.corpus.words import ANNOTATION, create_normalizer, normalize_typography
from speechread.errors import SpeechreadError

DATA_DIR_FILES = ("wav.scp", "video.scp", "segments", "text", "utt2spk", "utt2face", "utt2uniq", "words.ctm")
PROBED_ENTRIES = 20


def read_kaldi_rows(directory: Path, allow_commands: bool, is_case_sensitive: bool = False) -> list[CorpusRow]:
    """Read and validate the data `directory`, without opening a media file.

    Pipe commands in wav.scp are errors unless `allow_commands`. Words are lowercased unless `is_case_sensitive`.
    """
    paths = [directory / name for name in DATA_DIR_FILES]
    tables = {path.name: validate.read_rows(path, str(path)) for path in paths if path.is_file()}
    if not ({"text", "utt2spk"} <= tables.keys() and {"wav.scp", "video.scp"} & tables.keys()):
        raise SpeechreadError(
            f"{directory} is not a Kaldi data directory, which has wav.scp, text and utt2spk. Give one such as "
            "data/train, or a table with the columns file, speaker and text"
        )
    sources, errors = _resolve_sources(directory, tables, allow_commands)
    if "segments" not in tables:  # each recording is then an utterance
        recordings = {row.key: row for name in ("video.scp", "wav.scp") for row in tables.get(name, [])}
        tables["segments"] = [replace(row, value=f"{row.key} 0 -1") for row in recordings.values()]
    errors += [f"{directory / name} is empty" for name in ("text", "utt2spk") if not tables[name]]
    segments = {}
    for row in tables["segments"]:
        if (segment := validate.parse_segment(row.value)) is None:
            errors.append(f"{row.source_location}: expected {validate.SEGMENT_FORMAT}")
        elif segment.recording_id not in sources:
            errors.append(f"{row.source_location}: add recording '{segment.recording_id}' to wav.scp or video.scp")
        else:
            segments[row.key] = (row.source_location, segment)
    durations = {key: segment.end - segment.start for key, (_, segment) in segments.items() if segment.end}
    raise_row_errors(directory, errors + list(validate.find_label_errors(tables, durations)))

    texts, speakers, faces, original_names = (
        {row.key: row.value for row in tables.get(name, [])} for name in ("text", "utt2spk", "utt2face", "utt2uniq")
    )
    normalize = create_normalizer(" ".join(texts.values()), is_case_sensitive)
    timed_words = defaultdict(list)
    for row in tables.get("words.ctm", []):
        if _is_word((entry := parse_ctm_entry(row.value)).word):
            start = segments[row.key][1].start + entry.start
            timed_words[row.key].append(TimedWord(normalize(entry.word), start, start + entry.duration))
    rows = []
    for key, (location, segment) in segments.items():
        source, tokens, original_name = sources[segment.recording_id], texts[key].split(), original_names.get(key, key)
        rows.append(
            CorpusRow(
                location,
                source if segment.channel is None else replace(source, channel=segment.channel),
                speakers.get(original_name, speakers[key]),
                tuple(normalize(token) for token in tokens if _is_word(token)),
                segment.start,
                segment.end,
                face=faces.get(key),
                name=key,
                timed_words=tuple(timed_words[key]),
                annotations=tuple(filter(ANNOTATION.fullmatch, tokens)),
                original_name=None if original_name == key else original_name,
            )
        )
    return rows


def find_case_collision(directory: Path) -> list[str]:
    """Find one group of words in `directory`/text that differ only in case. Return an empty list if none do."""
    rows = validate.read_rows(directory / "text", "text") if (directory / "text").is_file() else []
    words = set(filter(_is_word, {normalize_typography(token) for row in rows for token in row.value.split()}))
    groups = defaultdict(list)
    for word in sorted(words):
        groups[word.lower()].append(word)
    return next((group for group in groups.values() if len(group) > 1), [])


def _is_word(token: str) -> bool:
    # Only a whole token is an annotation, since transliterations such as Buckwalter's use brackets as letters.
    return bool(normalize_typography(token)) and not ANNOTATION.fullmatch(token)


def find_command_inputs(command: str, directory: Path) -> list[Path]:
    """Find the arguments of the shell `command` that are existing files, relative to `directory`."""
    paths = (directory / argument.strip("'\"<|") for argument in command.split())
    return list(filter(os.path.isfile, paths))  # Path.is_file raises on too long a name


def _resolve_sources(
    directory: Path, tables: validate.KaldiTables, allow_commands: bool
) -> tuple[dict[str, RecordingSource], list[str]]:
    """Return the source of each recording id, and the errors."""
    audio_rows = [replace(row, value=parse_media_entry(row.value)) for row in tables.get("wav.scp", [])]
    video_rows = tables.get("video.scp", [])
    # Kaldi's paths are relative to the recipe directory, which is an ancestor of the data directory.
    sample = [parse_wav_entry(row.value)[0] for row in audio_rows[:PROBED_ENTRIES] + video_rows[:PROBED_ENTRIES]]
    root = max(
        [directory, *directory.parents],
        key=lambda root: sum(os.path.isfile(root / entry) + len(find_command_inputs(entry, root)) for entry in sample),  # noqa: PTH113
    )
    sources, errors = {row.key: RecordingSource(row.key, root / row.value) for row in video_rows}, []
    paths = [(row, row.value) for row in video_rows]
    for row in audio_rows:
        video_path = sources[row.key].file if row.key in sources else None
        path, offset = parse_wav_entry(row.value)
        # Kaldi's feature extraction reads channel 0 of a multichannel file.
        source = RecordingSource(row.key, video_path, archive_offset=offset, channel=0)
        if row.value.endswith("|"):
            sources[row.key] = replace(source, command=PipeCommand(row.value[:-1], root))
            if not allow_commands:
                errors.append(
                    f"{row.source_location}: this is a command. If you trust it, add reader='{{allow_commands: true}}'"
                )
        else:
            is_separate = video_path or offset is not None
            sources[row.key] = replace(source, audio=root / path) if is_separate else replace(source, file=root / path)
            paths.append((row, path))
    for row, path in paths:
        if not os.path.isfile(root / path):  # noqa: PTH113
            errors.append(f"{row.source_location}: there is no file {path}; give its absolute path")
    return sources, errors
