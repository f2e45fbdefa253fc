"""The audio files of a data directory. A file is copied from an earlier one if its source has the same content."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import soundfile

from speechread.files import read_lines, write_lines
from speechread.media.audio import Waveform, decode_audio, write_wav
from speechread.runtime.digests import format_signature, hash_file, hash_readable_file, hash_value
from speechread.runtime.warning_records import WarningRecord, emit_warning, record_warnings

INDEX_FILE = "clips.jsonl"  # a line per audio file: settings key, clip key, file name, digest, warnings
SOURCES_FILE = ".reusable.json"  # passes the settings key and the reusable files to the reader's worker processes


@contextmanager
def reuse_decoded_audio(audio_directory: Path, settings_key: str, patterns: Iterable[str]) -> Iterator[None]:
    """Let `convert_to_wav` copy files to `audio_directory` from the directories that match the glob `patterns`.

    Only files that were written with the same `settings_key` are copied.
    """
    sources: dict[str, list[object]] = {}
    for index_path in (path for pattern in patterns for path in Path().glob(f"{pattern}/{INDEX_FILE}")):
        for line in index_path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a killed job may leave an incomplete line
                stored_key, clip_key, name, digest, warnings = json.loads(line)
                if stored_key == settings_key:
                    sources.setdefault(clip_key, []).append(
                        [str(index_path.absolute().parent / name), digest, warnings]
                    )
    index_path, sources_path = audio_directory / INDEX_FILE, audio_directory / SOURCES_FILE
    write_lines(index_path, [])
    write_lines(sources_path, [json.dumps([settings_key, sources])])
    try:
        yield
    finally:
        sources_path.unlink()
    write_lines(index_path, sorted(read_lines(index_path)))  # independent of the number of workers


def convert_to_wav(source: Path, wav_path: Path, channel: int | None = None) -> Waveform:
    """Write the audio of `source` to `wav_path` with `write_wav`. `channel` is as for `decode_audio`."""
    if not (sources_path := wav_path.with_name(SOURCES_FILE)).is_file():
        return write_wav(wav_path, decode_audio(source, channel=channel))
    settings_key, sources = _read_sources(sources_path, format_signature(sources_path.stat()))
    clip_key = hash_value([hash_readable_file(source), channel, wav_path.suffix])
    digest, warnings = _copy_intact_file(sources.get(clip_key, ()), wav_path)
    if digest is None:
        with record_warnings() as records:
            waveform = write_wav(wav_path, decode_audio(source, channel=channel))
        digest, warnings = hash_file(wav_path), [record.to_json() for record in records]
    else:
        waveform = Waveform(soundfile.read(wav_path, dtype="float32")[0])
    line = json.dumps([settings_key, clip_key, wav_path.name, digest, warnings])
    with wav_path.with_name(INDEX_FILE).open("ab", buffering=0) as file:  # one write, so workers do not interleave
        file.write(f"{line}\n".encode())
    return waveform


@lru_cache(maxsize=1)
def _read_sources(path: Path, _signature: str) -> tuple[str, dict[str, list[tuple[str, str, list[str]]]]]:
    settings_key, sources = json.loads(path.read_bytes())
    return settings_key, sources


def _copy_intact_file(candidates: Iterable[tuple[str, str, list[str]]], wav_path: Path) -> tuple[str | None, list[str]]:
    """Copy the first of `candidates` (path, digest, warnings) that has its digest. Return the digest and warnings."""
    for name, digest, warnings in candidates:
        if hash_readable_file(Path(name)) == digest:
            Path(name).copy(wav_path, preserve_metadata=True)
            for warning in warnings:
                emit_warning(WarningRecord.from_json(warning))
            return digest, warnings
    return None, []
