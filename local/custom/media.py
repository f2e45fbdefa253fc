"""Decoding one recording of a user's corpus, and validating its rows against it."""

import math
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from local.custom.rows import CorpusRow, PipeCommand, RecordingSource
from speechread.corpus.loudness import detect_misalignment, detect_silent_spans
from speechread.corpus.utterance import Recording, TimedWord, Utterance
from speechread.corpus.validate import KALDI_OVERSHOOT_SECONDS, MAX_OVERRUN_SECONDS
from speechread.corpus.wav_archive import read_archived_wav
from speechread.errors import SpeechreadError
from speechread.media.audio import SAMPLE_RATE, Waveform
from speechread.media.audio_cache import convert_to_wav
from speechread.media.container import describe_streams
from speechread.media.video import measure_video_duration

MIN_SECONDS_PER_WORD = 0.05
MAX_DURATION_MISMATCH = 0.5  # seconds, between a video and its separate audio file
NOMINAL_SECONDS = 1.0  # of a clip that cannot be opened


@dataclass(frozen=True)
class CheckedUtterance:
    source_location: str  # file:line
    utterance: Utterance
    media_error: str  # not fatal: the utterance is kept, and scored as errors
    label_error: str  # fatal


def read_recording(
    audio_directory: Path, use_audio: bool, use_video: bool, entries: list[tuple[CorpusRow, Utterance]]
) -> list[CheckedUtterance]:
    """Decode one recording, and validate and complete its utterances.

    Args:
        audio_directory: receives the recording's WAV file.
        use_audio: whether to decode the audio.
        use_video: whether to measure the video.
        entries: the recording's rows, each with its utterance from `build_utterances`.
    """
    source, recording_id = entries[0][0].source, entries[0][1].recording.id
    waveform, wav_path, video_duration, media_errors = None, None, 0.0, []
    try:
        if use_audio:
            waveform = _convert_audio(source, audio_directory / f"{recording_id}.wav")
            wav_path = audio_directory / f"{recording_id}.wav"
    except SpeechreadError as error:
        media_errors.append(str(error))
    try:
        if use_video and source.file:
            video_duration = measure_video_duration(source.file)
        elif use_video:
            media_errors.append("video.scp does not list its recording")
    except SpeechreadError as error:
        media_errors.append(str(error))
    media_error = "; ".join(dict.fromkeys(media_errors))
    # Without a WAV file, the unreadable source keeps the recording in the data directory.
    video_path = source.file if video_duration or not wav_path else None
    if not (wav_path or video_path):
        (video_path := audio_directory / f"{recording_id}.failed").touch()
    recording, duration = Recording(recording_id, wav_path, video_path), waveform.end if waveform else video_duration

    spans = [(row.start, min(row.end or math.inf, duration)) for row, _ in entries]
    silence_flags = [False] * len(entries)
    if waveform and any(row.end for row, _ in entries):
        silence_flags = detect_silent_spans(waveform.samples, SAMPLE_RATE, spans)
    results = []
    for (row, utterance), (_, end), is_silent in zip(entries, spans, silence_flags, strict=True):
        label_error = _find_time_error(row, duration) if duration else ""
        if waveform and not label_error:
            label_error = _find_alignment_error(row, waveform.slice_time(row.start, end), is_silent)
        if waveform and video_duration and (source.audio or source.command) and not row.end:
            label_error = label_error or _find_duration_mismatch(waveform.end, video_duration)
        timed_words = tuple(_truncate_word(word, duration) for word in utterance.timed_words) if duration else ()
        final_end = end or row.end or row.start + NOMINAL_SECONDS
        completed = replace(utterance, recording=recording, end=final_end, timed_words=timed_words)
        results.append(CheckedUtterance(row.source_location, completed, media_error, label_error))
    return results


def _convert_audio(source: RecordingSource, wav_path: Path) -> Waveform:
    with open_audio_file(source, wav_path.parent) as path:
        waveform = convert_to_wav(path, wav_path, source.channel)
        if not waveform.samples.any():
            wav_path.unlink()
            subject = "its audio" if source.channel is None else f"its channel {source.channel}"
            name = source.audio or source.file or source.name
            raise SpeechreadError(f"{name}: {subject} is silent{describe_streams(path, 'audio')}")
    return waveform


@contextmanager
def open_audio_file(source: RecordingSource, temporary_directory: Path | None = None) -> Iterator[Path]:
    """Yield the path of a file with the audio of `source`.

    The output of a command, or an archive entry, is written to a temporary file in `temporary_directory`.
    """
    path = source.audio or source.file
    if path and not source.command and source.archive_offset is None:
        yield path
        return
    with tempfile.NamedTemporaryFile(dir=temporary_directory, prefix=".") as output:
        if source.command:
            _run_command(source.command, output)
        else:
            assert path and source.archive_offset is not None
            output.write(read_archived_wav(path, source.archive_offset))
            output.flush()
        yield Path(output.name)


def _run_command(command: PipeCommand, output: IO[bytes]) -> None:
    process = subprocess.run(
        command.line,
        shell=True,
        cwd=command.directory,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.PIPE,
        check=False,
    )
    if process.returncode or not Path(output.name).stat().st_size:
        stderr = " ".join(process.stderr.decode(errors="replace").split())[-200:]
        raise SpeechreadError(f"the command '{command.line.strip()}' produced no audio: {stderr}")


def _truncate_word(word: TimedWord, recording_duration: float) -> TimedWord:
    return replace(word, end=recording_duration) if word.end > recording_duration + MAX_OVERRUN_SECONDS else word


def _find_time_error(row: CorpusRow, recording_duration: float) -> str:
    last_end = max([row.end or 0, *(word.end for word in row.timed_words)])
    tolerance = KALDI_OVERSHOOT_SECONDS if row.name else MAX_OVERRUN_SECONDS
    has_empty_word = any(word.start >= _truncate_word(word, recording_duration).end for word in row.timed_words)
    if last_end > recording_duration + tolerance or row.start >= recording_duration or has_empty_word:
        return (
            f"its times reach {max(last_end, row.start):g} s, but {row.source.name} lasts {recording_duration:.2f} s; "
            "times are in seconds, not milliseconds or frames, and must refer to the row's recording"
        )
    spans = [(row.start, row.end)] if row.end else []
    spans += [(row.timed_words[0].start, row.timed_words[-1].end)] if row.timed_words else []
    for start, end in spans:
        if end - start < MIN_SECONDS_PER_WORD * len(row.words):
            return f"{start:g} to {end:g} s is too short for '{' '.join(row.words)}'; give the times in seconds"
    return ""


def _find_alignment_error(row: CorpusRow, waveform: Waveform, is_silent: bool) -> str:
    remedy = "these times may belong to another recording; correct them"
    if is_silent and row.words:
        return f"{row.source.name} has only silence from {row.start:g} to {waveform.end:g} s; {remedy}"
    spans = [(word.start - row.start, word.end - row.start) for word in row.timed_words]
    misalignment = detect_misalignment(waveform.samples, SAMPLE_RATE, spans) if spans and not row.face else None
    return f"{misalignment} in words.ctm; {remedy}" if misalignment else ""


def _find_duration_mismatch(audio_duration: float, video_duration: float) -> str:
    if abs(audio_duration - video_duration) <= MAX_DURATION_MISMATCH:
        return ""
    return (
        f"its audio lasts {audio_duration:.2f} s and its video {video_duration:.2f} s, so they may not be "
        "synchronized; trim both to the same segment or, if they are synchronized, give the row a start and an end"
    )
