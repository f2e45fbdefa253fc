"""Kaldi data directories, with video.scp, utt2task, utt2face and words.ctm added. See docs/formats.md."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from speechread.corpus.ctm import format_ctm_lines, parse_ctm_entry
from speechread.corpus.utterance import Recording, TimedWord, Utterance, group_by_speaker
from speechread.files import write_directory_atomically, write_lines

# The output of `format_audio_entry` for a FLAC file. The groups match only what `shlex.quote` can produce.
FLAC_COMMAND = re.compile(r"""sox (?:([\w@%+=:,./-]+\.flac)|('(?:[^']|'"'"')+\.flac')) -t wav - \|""")


def write_data_dir(directory: Path, utterances: Iterable[Utterance]) -> None:
    """Write `utterances` as the data directory `directory`, which is replaced atomically."""
    # Python sorts strings by code point, which for UTF-8 is the byte order that Kaldi requires.
    utterances = sorted(utterances, key=lambda u: u.id)
    recordings = sorted({u.recording for u in utterances}, key=lambda r: r.id)
    speaker_groups = group_by_speaker(utterances)
    # Kaldi keys word times by utterance, and measures them from its start.
    ctm_lines = (format_ctm_lines(u.id, u.timed_words, origin=u.start, decimals=4) for u in utterances)
    tables = {
        "wav.scp": [f"{r.id} {format_audio_entry(r.audio)}" for r in recordings if r.audio],
        "video.scp": [f"{r.id} {r.video}" for r in recordings if r.video],
        "segments": [f"{u.id} {u.recording.id} {u.start:.4f} {u.end:.4f}" for u in utterances],
        "text": [" ".join([u.id, *u.words]) for u in utterances],
        "utt2spk": [f"{u.id} {u.speaker}" for u in utterances],
        "spk2utt": [" ".join([speaker, *(u.id for u in group)]) for speaker, group in speaker_groups.items()],
        "utt2task": [f"{u.id} {u.task}" for u in utterances if u.task],
        "utt2face": [f"{u.id} {u.face}" for u in utterances if u.face],
        "words.ctm": [line for lines in ctm_lines for line in lines],
    }
    if any(u.original_id for u in utterances):
        tables["utt2uniq"] = [f"{u.id} {u.original_id or u.id}" for u in utterances]
    with write_directory_atomically(directory) as temporary_directory:
        for name, lines in tables.items():
            write_lines(temporary_directory / name, lines)


def read_data_dir(directory: Path, only_tasks: Collection[str] = ()) -> list[Utterance]:
    """Read a `directory` that `write_data_dir` wrote. A non-empty `only_tasks` selects the utterances by task."""
    optional_names = ("wav.scp", "video.scp", "utt2task", "utt2face", "utt2uniq")
    audio, video, tasks, faces, original_ids = (
        dict(_read_entries(directory / name, is_optional=True)) for name in optional_names
    )
    texts, speakers = dict(_read_entries(directory / "text")), dict(_read_entries(directory / "utt2spk"))
    word_spans = defaultdict(list)
    for key, value in _read_entries(directory / "words.ctm", is_optional=True):
        word, onset, duration = parse_ctm_entry(value)
        word_spans[key].append((word, onset, onset + duration))

    utterances = []
    for key, value in _read_entries(directory / "segments"):
        recording_id, *times = value.split()
        start, end = map(float, times)
        paths = (Path(parse_media_entry(scp[recording_id])) if recording_id in scp else None for scp in (audio, video))
        recording = Recording(recording_id, *paths)
        timed_words = tuple(TimedWord(word, start + onset, start + offset) for word, onset, offset in word_spans[key])
        words, task, face = tuple(texts[key].split()), tasks.get(key), faces.get(key)
        original_id = None if original_ids.get(key) == key else original_ids.get(key)
        utterances.append(
            Utterance(key, speakers[key], recording, start, end, words, timed_words, task, face, original_id)
        )
    return [utterance for utterance in utterances if not only_tasks or utterance.task in only_tasks]


def read_selected_ids(selections: Iterable[str], root: Path = Path()) -> set[str]:
    """Read the utterance ids of `selections`. Each is a data directory under `root`, and optionally `=TASK,TASK`."""
    utterance_ids: set[str] = set()
    for directory, _, tasks in (selection.partition("=") for selection in selections):
        entries = _read_entries(root / directory / ("utt2task" if tasks else "utt2spk"), is_optional=bool(tasks))
        utterance_ids.update(key for key, value in entries if not tasks or value in tasks.split(","))
    return utterance_ids


def format_audio_entry(path: Path) -> str:
    """Format `path` for wav.scp. Kaldi reads only WAV, so a FLAC file becomes a command that decodes it."""
    return f"sox {shlex.quote(str(path))} -t wav - |" if path.suffix == ".flac" else str(path)


def parse_media_entry(entry: str) -> str:
    """Return the path in a command from `format_audio_entry`, which is never run; any other `entry` is unchanged."""
    match = FLAC_COMMAND.fullmatch(entry)
    return entry if match is None else match[1] or shlex.split(match[2])[0]


def split_key(line: str) -> tuple[str, str]:
    """Split a `line` of a Kaldi table into its key and its value, which may be empty."""
    key, *value = line.split(maxsplit=1)
    return key, "".join(value)


def _read_entries(path: Path, is_optional: bool = False) -> list[tuple[str, str]]:
    if is_optional and not path.exists():
        return []
    return [split_key(line) for line in path.read_text("utf-8").splitlines() if line.strip()]
