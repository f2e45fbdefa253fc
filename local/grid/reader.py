"""The GRID corpus (Cooke, Barker, Cunningham and Shao, 2006; CC BY 4.0)."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from local.grid.clip_names import CLIP_NAME, VIDEO_SUFFIXES, decode_sentence_code
from speechread.config.settings import Name, TupleOf
from speechread.corpus.loudness import detect_misalignment
from speechread.corpus.reader import Reader, list_corpus_files, map_in_parallel
from speechread.corpus.utterance import Recording, TimedWord, Utterance, group_by_speaker
from speechread.corpus.validate import MAX_OVERRUN_SECONDS
from speechread.errors import SpeechreadError, format_names, raise_errors
from speechread.runtime.warning_records import log_warning
from speechread.text_files import read_numbered_lines

TICKS_PER_SECOND = 25000
CLIP_SECONDS = 3.0
MAX_MISALIGNED_FRACTION = 0.01  # of a speaker's clips
SILENCE_LABELS = ("sil", "sp")

ClipPaths = dict[str, Path]  # by clip name


@dataclass(frozen=True)
class GridClip:
    speaker: str
    name: str
    video: Path
    alignment: Path | None
    wav: Path


class GridReader(Reader):
    kind: Literal["grid"] = "grid"
    talkers: TupleOf[Name] = Field((), description="Speakers to read; if empty, all in the corpus")
    download_talkers: TupleOf[Name] = Field((), description="Speakers to download, unless `corpus` or `talkers` is set")
    record_url: str = Field("https://zenodo.org/api/records/3625687", description="API URL of the Zenodo record")

    def obtain_corpus(self, output_directory: Path, worker_count: int) -> None:
        """Download the alignments and the selected speakers' videos, and extract them to `output_directory`."""
        from local.zenodo import download_archives

        speakers = self.talkers or self.download_talkers
        archives = ["alignments.zip", *(f"{speaker}.zip" for speaker in speakers)]
        download_archives(self.record_url, archives, output_directory.with_name("downloads"), output_directory)

    def read_corpus(self, corpus: Path, audio_directory: Path, worker_count: int) -> list[Utterance]:
        """Read the clips at any depth under `corpus`, and write their audio tracks to `audio_directory`."""
        videos, alignment_directories = _find_files(corpus)
        if not videos:
            raise SpeechreadError(f"{corpus} has no GRID clips; expected files such as s1/bbaf2n.mpg, at any depth")
        if missing := sorted(set(self.talkers) - videos.keys()):
            raise SpeechreadError(f"reader.talkers: {corpus} has no video of {', '.join(missing)}")
        clips = []
        for speaker in sorted(set(self.talkers) or videos):
            alignments = _match_alignments(speaker, videos, alignment_directories)
            if unaligned := sorted(videos[speaker].keys() - alignments.keys()):
                message = f"{speaker}: no .align file for {format_names(unaligned)}; words come from the file names"
                log_warning("has clips with no .align file", speaker, message)
            for name, video in videos[speaker].items():
                wav = audio_directory / f"{speaker}-{name}.wav"
                clips.append(GridClip(speaker, name, video, alignments.get(name), wav))
        results = map_in_parallel(_read_clip, clips, worker_count)
        raise_errors("GRID's alignments have errors", [result for result in results if isinstance(result, str)])
        valid_results = [result for result in results if not isinstance(result, str)]
        _check_misalignments(valid_results)
        return [utterance for utterance, _ in valid_results]


def _check_misalignments(results: list[tuple[Utterance, str | None]]) -> None:
    """A rare misalignment is an error of the corpus' aligner; frequent ones mean alignments of other recordings."""
    for speaker, utterances in group_by_speaker(utterance for utterance, _ in results).items():
        messages = {u.id: message for u, message in results if message and u.speaker == speaker}
        if len(messages) > MAX_MISALIGNED_FRACTION * len(utterances):
            title = f"{len(messages)} of {speaker}'s alignments seem to belong to other recordings"
            raise_errors(f"{title}; replace them, or delete them: they are optional", list(messages.values()), 10)
        for utterance_id, message in messages.items():
            log_warning("has unusable word times", utterance_id, f"{message}, so its word times are not used")


def read_alignment(path: Path) -> list[TimedWord]:
    """Read the words of the .align file `path`, with times in seconds and without silence."""
    words: list[TimedWord] = []
    if not (lines := read_numbered_lines(path)):
        raise SpeechreadError(f"{path} is empty; copy it again, or delete it: alignments are optional")
    for line_number, line in lines:
        if not (fields := re.fullmatch(r"(\d{1,12})\s+(\d{1,12})\s+(\S+)", line)):
            raise SpeechreadError(f"{path}:{line_number}: expected start and end in 1/25000 s, and a word: '{line}'")
        word = TimedWord(fields[3].lower(), int(fields[1]) / TICKS_PER_SECOND, int(fields[2]) / TICKS_PER_SECOND)
        if word.word not in SILENCE_LABELS:
            if word.end <= word.start or (words and word.start < words[-1].end):
                raise SpeechreadError(f"{path}:{line_number}: the times of '{word.word}' are not in ascending order")
            words.append(word)
    return words


def _find_files(corpus: Path) -> tuple[dict[str, ClipPaths], dict[Path, ClipPaths]]:
    """Return the videos by speaker and name, and the .align files by directory and name."""
    videos: dict[str, ClipPaths] = defaultdict(dict)
    alignment_directories: dict[Path, ClipPaths] = defaultdict(dict)
    errors = []
    for path in list_corpus_files(corpus):
        name, suffix = path.stem.lower(), path.suffix.lower()
        if suffix == ".align":
            alignment_directories[path.parent][name] = path
        elif suffix in VIDEO_SUFFIXES:
            speaker = _parse_speaker_id(path)
            if not speaker or not CLIP_NAME.fullmatch(name):
                log_warning("is left out", path, f"{path} is left out: a GRID clip's path has the form s1/bbaf2n.mpg")
            elif (first_path := videos[speaker].setdefault(name, path)) != path:
                errors.append(f"{first_path} and {path}")
    raise_errors("duplicate clips; keep one file per clip", errors)
    return dict(videos), dict(alignment_directories)


def _parse_speaker_id(path: Path) -> str | None:
    matches = (re.fullmatch(r"(s\d+)([._-].*)?", component.lower()) for component in reversed(path.parts))
    return next((match[1] for match in matches if match), None)


def _match_alignments(speaker: str, videos: dict[str, ClipPaths], directories: dict[Path, ClipPaths]) -> ClipPaths:
    """Match a directory to `speaker` by clip names, as Zenodo files many alignments under the wrong speaker id."""

    def compute_coverage(candidate: str, directory: Path) -> float:
        return len(videos[candidate].keys() & directories[directory].keys()) / len(videos[candidate])

    if not directories:
        return {}
    best = max(directories, key=lambda path: (compute_coverage(speaker, path), _parse_speaker_id(path) == speaker))
    # Speakers have a few sentences in common, so the directory's name counts only if no speaker matches it well.
    matches = [candidate for candidate in videos if compute_coverage(candidate, best) > 0.5]
    return directories[best] if speaker in matches or (not matches and speaker == _parse_speaker_id(best)) else {}


def _read_clip(clip: GridClip) -> tuple[Utterance, str | None] | str:
    """Return the utterance and any misalignment message, or an error message if the alignment is invalid."""
    from speechread.media.audio import SAMPLE_RATE  # the planner needs no FFmpeg
    from speechread.media.audio_cache import convert_to_wav

    utterance_id, audio, misalignment = f"{clip.speaker}-{clip.name}", None, None
    try:
        # Zenodo's separate wav files are trimmed, so the alignments' times do not apply to them.
        audio = convert_to_wav(clip.video, clip.wav)
        recording, duration = Recording(utterance_id, clip.wav, clip.video), audio.end
    except SpeechreadError as error:
        log_warning("has unreadable audio", utterance_id, f"{utterance_id}: {error}")
        recording, duration = Recording(utterance_id, None, clip.video), CLIP_SECONDS

    words = decode_sentence_code(clip.name)
    try:
        word_times = tuple(read_alignment(clip.alignment)) if clip.alignment else ()
    except SpeechreadError as error:
        return str(error)
    if clip.alignment:
        if (aligned_words := tuple(word.word for word in word_times)) != words:
            return f"{clip.alignment} has '{' '.join(aligned_words)}', but the clip's name encodes '{' '.join(words)}'"
        spans = [(word.start, word.end) for word in word_times]
        start, end = word_times[0].start, word_times[-1].end
        if end > CLIP_SECONDS + MAX_OVERRUN_SECONDS or end - start < 0.1 * CLIP_SECONDS:
            return f"{clip.alignment}: the words span {start:g} to {end:g} s; times must be in 1/25000 s"
        if end > duration + MAX_OVERRUN_SECONDS:
            message = f"{utterance_id}: {clip.video} is truncated at {duration:.2f} s, before its last word ends"
            log_warning("is truncated", utterance_id, message)
            word_times = ()
        elif audio and (reason := detect_misalignment(audio.samples, SAMPLE_RATE, spans)):
            word_times, misalignment = (), f"{clip.alignment} does not match {clip.video}: {reason}"
    return Utterance(utterance_id, clip.speaker, recording, 0.0, duration, words, word_times), misalignment
