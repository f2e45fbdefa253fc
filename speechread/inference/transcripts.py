"""Recognized words as text, JSON, CTM, RTTM or subtitles."""

import html
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import chain
from pathlib import Path

from speechread.corpus.ctm import format_ctm_lines
from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError
from speechread.scoring.recording_ids import assign_recording_ids

TimedWords = Sequence[TimedWord]
type UtterancesBySpeaker = Mapping[str, Sequence[RecognizedUtterance]]  # by face name; a single speaker's key is ""

MAX_SUBTITLE_CHARACTERS, MAX_SUBTITLE_SECONDS = 42, 7.0  # of one cue
MAX_SILENCE_SECONDS = 1.0  # between consecutive words of one group
WORD_JOINER = "\u2060"  # invisible


class RecognizedUtterance(list[TimedWord]):
    """An utterance's words, as a list that has two more attributes."""

    confidence: float | None  # the probability that it has no word error; None if the model is not calibrated
    alternatives: list[tuple[list[str], float]]  # best first: words, and a log score in nats relative to the first

    def __init__(
        self,
        words: Iterable[TimedWord],
        confidence: float | None = None,
        alternatives: Iterable[tuple[list[str], float]] = (),
    ) -> None:
        super().__init__(words)
        self.confidence, self.alternatives = confidence, list(alternatives) or [([word.word for word in self], 0.0)]


class TranscriptFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CTM = "ctm"
    RTTM = "rttm"
    SRT = "srt"
    VTT = "vtt"

    @property
    def suffix(self) -> str:
        return ".txt" if self == TranscriptFormat.TEXT else f".{self}"

    @classmethod
    def from_path(cls, path: Path | None) -> TranscriptFormat | None:
        """Return the format that `path`'s suffix names, or None."""
        return next((format for format in cls if path and path.suffix.lower() == format.suffix), None)


def label_clips(clips: Sequence[str], format: TranscriptFormat) -> dict[str, str]:
    """Map each clip to the text that identifies it in `format`: a recording id, or the path as given."""
    uses_recording_ids = format in (TranscriptFormat.CTM, TranscriptFormat.RTTM)
    return assign_recording_ids(clips) if uses_recording_ids else {clip: clip for clip in clips}


def format_transcript(
    format: TranscriptFormat, clip: str, speakers: UtterancesBySpeaker, has_alternatives: bool = False
) -> list[str]:
    """Format the `speakers`' utterances as lines in `format`. `clip` is the label from `label_clips`.

    If `has_alternatives`, text and JSON list each utterance's alternatives.
    """
    if format in (TranscriptFormat.SRT, TranscriptFormat.VTT):
        return _format_subtitles(format, speakers)
    by_face = {face: list(chain.from_iterable(utterances)) for face, utterances in speakers.items()}
    if format == TranscriptFormat.TEXT:
        lines = []
        for face, words in by_face.items():
            texts = _format_alternatives(speakers[face]) if has_alternatives and words else [_join_words(words)]
            lines += [(f"{clip}\t{face}\t" if face else f"{clip}\t") + text for text in texts]
        return lines
    if format == TranscriptFormat.CTM:
        channels = enumerate(by_face.values(), start=1)
        return [line for channel, face_words in channels for line in format_ctm_lines(clip, face_words, channel)]
    if format == TranscriptFormat.RTTM:
        from speechread.scoring.turns import format_rttm_lines, merge_words_into_turns

        turns = {face or "talker": merge_words_into_turns(words) for face, words in by_face.items()}
        return format_rttm_lines(clip, turns)
    rows = (
        {
            "path": clip,
            **({"face": face} if face else {}),
            "utterances": [_describe_utterance(utterance, has_alternatives) for utterance in speakers[face]],
            "words": [{"word": word.word, **_get_time_range([word]), "confidence": word.confidence} for word in words],
        }
        for face, words in by_face.items()
    )
    # JSON is UTF-8, so an undecodable byte of a path becomes an escape such as \udce9.
    return [json.dumps(row, ensure_ascii=False).encode("utf-8", "backslashreplace").decode() for row in rows]


def _describe_utterance(utterance: RecognizedUtterance, has_alternatives: bool) -> dict[str, object]:
    fields: dict[str, object] = {"text": _join_words(utterance), **_get_time_range(utterance)}
    fields["confidence"] = utterance.confidence
    if has_alternatives:
        alternatives = utterance.alternatives
        fields["alternatives"] = [{"text": " ".join(words), "score": round(score, 2)} for words, score in alternatives]
    return fields


def _format_alternatives(utterances: Sequence[RecognizedUtterance]) -> list[str]:
    return [
        f"{number}\t{rank}\t{score:z.2f}\t{' '.join(words)}"
        for number, utterance in enumerate(utterances, start=1)
        for rank, (words, score) in enumerate(utterance.alternatives, start=1)
    ]


def _format_subtitles(format: TranscriptFormat, speakers: UtterancesBySpeaker) -> list[str]:
    cues = [
        (face, cue)
        for face, utterances in speakers.items()
        for words in utterances
        for cue in split_word_sequence(words, MAX_SUBTITLE_CHARACTERS, MAX_SUBTITLE_SECONDS)
    ]
    lines = ["WEBVTT", ""] if format == TranscriptFormat.VTT else []
    for number, (face, cue) in enumerate(sorted(cues, key=lambda pair: pair[1][0].start), start=1):
        times = f"{format_timestamp(cue[0].start)} --> {format_timestamp(cue[-1].end)}"
        text = f"{face}: {_join_words(cue)}" if face else _join_words(cue)
        if format == TranscriptFormat.VTT:
            lines += [times, html.escape(text, quote=False), ""]
        else:
            # SubRip has no escapes. A joiner stops players from taking a word such as <unk> or {\an8} for markup.
            lines += [str(number), times.replace(".", ","), re.sub(r"(?<=[<{\\])|(?<=--)", WORD_JOINER, text), ""]
    return lines


def resolve_output_paths(clips: Sequence[str], format: TranscriptFormat, out: Path | None) -> list[Path | None]:
    """Return an output path for each of `clips`, or None for stdout. `out` is a file if its suffix names a format."""
    if out is None or TranscriptFormat.from_path(out):
        if len(clips) > 1 and format in (TranscriptFormat.SRT, TranscriptFormat.VTT):
            raise SpeechreadError("a subtitle file holds one clip; set --out to a directory, to get a file per clip")
        return [out] * len(clips)
    clips_by_stem: dict[str, str] = {}
    for clip in clips:
        if (previous := clips_by_stem.setdefault(Path(clip).stem.casefold(), clip)) != clip:
            raise SpeechreadError(f"{previous} and {clip} would share a file in {out}; use a separate --out for each")
    return [out / f"{Path(clip).stem}{format.suffix}" for clip in clips]


def format_timestamp(seconds: float) -> str:
    """Format `seconds` as HH:MM:SS.mmm."""
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def split_word_sequence(
    words: TimedWords, max_characters: float = math.inf, max_seconds: float = math.inf
) -> Iterator[list[TimedWord]]:
    """Split `words` at long silences, into groups of at most `max_characters` and `max_seconds`."""
    group: list[TimedWord] = []
    for word in words:
        if group and (
            len(_join_words([*group, word])) > max_characters
            or word.end - group[0].start > max_seconds
            or word.start - group[-1].end > MAX_SILENCE_SECONDS
        ):
            yield group
            group = []
        group.append(word)
    if group:
        yield group


def _join_words(words: TimedWords) -> str:
    return " ".join(word.word for word in words)


def _get_time_range(words: TimedWords) -> dict[str, float]:
    return {"start": round(words[0].start, 3), "end": round(words[-1].end, 3)}
