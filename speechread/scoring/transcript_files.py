"""Reading references and hypotheses from other toolkits: Kaldi text, NIST trn, and CTM. See docs/report.md."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from speechread.corpus.ctm import parse_ctm_entry
from speechread.corpus.data_dir import split_key
from speechread.corpus.table import raise_row_errors
from speechread.corpus.utterance import TimedWord
from speechread.corpus.words import HAN, create_normalizer, normalize_unicode, split_han_characters, tokenize_sentence
from speechread.errors import SpeechreadError, format_names
from speechread.runtime.warning_records import log_warning
from speechread.scoring.recording_ids import escape_recording_id
from speechread.text_files import read_numbered_lines

TranscriptFileFormat = Literal["text", "trn", "ctm"]
NumberedLines = Sequence[tuple[int, str]]
Tokenizer = Callable[[str], tuple[str, ...]]

MAX_MEGABYTES = 200
NULL_WORD = "@"  # sclite's
MARKUP_CHARACTERS = "%{}/()@;*<>\\"  # they mark sclite's alternatives, optional words, labels and comments
ESCAPED_MARKUP = re.compile("|".join(f"%{ord(character):02X}" for character in MARKUP_CHARACTERS))
TRN_LINE = re.compile(r"(?P<text>.*)\(\s*(?P<id>[^()\s]+)(\s+-?[\d.]+)?\s*\)")  # Sphinx puts a score after the id
TRN_ALTERNATIVES = re.compile(r"\{[^{}]*/[^{}]*\}")
# A time must have a decimal point, or a string of digits in Kaldi text would match.
CTM_LINE = re.compile(r"\S+\s+\S+\s+(?=(\S+\s+)?\d*[.,]\d)[\d.,]+\s+-?[\d.,]+\s+\S+(\s+\S+)?")
FORMAT_BY_SUFFIX: dict[str, TranscriptFileFormat] = {".trn": "trn", ".ctm": "ctm"}
UNSUPPORTED_SUFFIXES = (".stm", ".csv", ".json", ".jsonl", ".srt", ".vtt", ".mlf", ".textgrid", ".xlsx")


@dataclass(frozen=True)
class Transcript:
    """One utterance's text as the file has it, before normalization."""

    source_location: str  # file:line
    text: str
    timed_words: tuple[TimedWord, ...] = ()  # from a CTM file, in time order

    def shift_times(self, seconds: float) -> Transcript:
        """Return a copy with `seconds` added to each word's times."""
        words = tuple(TimedWord(word.word, word.start + seconds, word.end + seconds) for word in self.timed_words)
        return Transcript(self.source_location, self.text, words)


def escape_markup(text: str) -> str:
    """Percent-encode the `MARKUP_CHARACTERS` of `text`. `read_transcripts` decodes them."""
    return "".join(f"%{ord(character):02X}" if character in MARKUP_CHARACTERS else character for character in text)


def read_transcripts(path: Path, file_format: TranscriptFileFormat | None = None) -> dict[str, Transcript]:
    """Read the transcripts of `path` by id. Without `file_format`, its suffix decides, and else most of its lines."""
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES and not file_format:
        raise SpeechreadError(f"{path}: the format {path.suffix} is not supported; give Kaldi text, trn or CTM")
    if path.stat().st_size > MAX_MEGABYTES << 20:
        raise SpeechreadError(f"{path} is over {MAX_MEGABYTES} MB, too large for a file of transcripts")
    numbered = ((number, normalize_unicode(line)) for number, line in read_numbered_lines(path))
    if not (lines := [(number, line) for number, line in numbered if line and not line.startswith((";;", "# "))]):
        raise SpeechreadError(f"{path} contains no transcript")
    file_format = file_format or FORMAT_BY_SUFFIX.get(path.suffix.lower()) or _detect_format(lines)
    entries: dict[str, list[Transcript]] = defaultdict(list)
    errors = []
    for number, line in lines:
        try:
            key, entry = LINE_PARSERS[file_format](f"{path}:{number}", line)
            if key in entries and file_format != "ctm":
                raise ValueError(f"the id '{key}' is also at {entries[key][0].source_location}; keep one line for it")
            entries[key].append(entry)
        except ValueError as error:
            errors.append(f"{path}:{number}: {error}")
    raise_row_errors(path, errors)
    if file_format != "ctm":
        return {key: entry for key, (entry,) in entries.items()}
    return {
        key: _join_words(group[0].source_location, (word for entry in group for word in entry.timed_words))
        for key, group in entries.items()
    }


def create_tokenizer(references: Iterable[str], is_case_sensitive: bool = False) -> Tokenizer:
    """Create the function from a reference or hypothesis to its words, by the rules for a table of `references`."""
    corpus_text = " ".join(references)
    normalize = create_normalizer(corpus_text, is_case_sensitive)
    han_words = re.findall(f"[{HAN}]+", corpus_text)
    # As in a table, a few recurring phrases stay whole. References that are split already need split hypotheses.
    if han_words and (len(set(han_words)) > len(han_words) / 2 or max(map(len, han_words)) == 1):
        return lambda text: split_han_characters(tokenize_sentence(text, normalize))
    return lambda text: tokenize_sentence(text, normalize)


def match_transcripts(
    path: Path, transcripts: Mapping[str, Transcript], utterance_ids: Collection[str]
) -> dict[str, Transcript]:
    """Key `transcripts`, which were read from `path`, by `utterance_ids`, and warn of missing and unknown ids.

    A missing utterance gets no entry; score it as an empty hypothesis.
    """
    matched, unknown = resolve_transcript_ids(path, transcripts, {key: key for key in utterance_ids})
    if unknown:
        kind = "has ids that are not in the reference, and are not scored"
        log_warning(kind, str(path), f"{path} {kind}: {format_names(unknown)}")
    if missing := [utterance_id for utterance_id in utterance_ids if utterance_id not in matched]:
        count = f"{len(missing)} of {len(utterance_ids)} utterances"
        message = f"{path} lacks {count}, whose words count as deletions: {', '.join(missing)}"
        log_warning("lacks utterances, whose words count as deletions", str(path), message)
    return matched


def resolve_transcript_ids(
    path: Path, transcripts: Mapping[str, Transcript], names: Mapping[str, str]
) -> tuple[dict[str, Transcript], list[str]]:
    """Key `transcripts` from `path` by utterance id, and list the unknown keys. `names` maps each name to its id.

    A name matches exactly, or else as escaped for a CTM file and regardless of case, as in sclite.
    """
    aliases = defaultdict(set)
    for name, utterance_id in names.items():
        for alias in (name.lower(), escape_recording_id(name).lower()):
            aliases[alias].add(utterance_id)
    matched, unknown = dict[str, Transcript](), []
    for key, transcript in transcripts.items():
        candidates = [names[key]] if key in names else list(aliases.get(key.lower(), ()))
        if len(candidates) != 1:
            unknown.append(f"{key} ({transcript.source_location})")
        elif (first := matched.setdefault(candidates[0], transcript)) is not transcript:
            raise SpeechreadError(
                f"{transcript.source_location}: '{key}' names the utterance {candidates[0]}, "
                f"as {first.source_location} does; keep one of them"
            )
    if not matched:
        raise SpeechreadError(
            f"{path} has no id of the reference: it has {format_names(unknown, 2)}, "
            f"and the reference has {format_names(list(dict.fromkeys(names.values())), 2)}"
        )
    return matched, unknown


def split_recordings(
    transcripts: Mapping[str, Transcript], segments: Mapping[str, tuple[str, float, float]]
) -> dict[str, Transcript]:
    """Divide those CTM `transcripts` whose id is a recording's among its utterances, as sclite does with an STM file.

    `segments` maps each utterance id to its recording id, start and end in seconds. A word belongs to the first
    utterance that ends after its midpoint, or else to the last.
    """
    ends = defaultdict(list)
    for utterance_id, (recording_id, _, end) in segments.items():
        ends[recording_id].append((end, utterance_id))
    result = {}
    for key, transcript in transcripts.items():
        if key in segments or key not in ends or not transcript.timed_words:
            result[key] = transcript
            continue
        times, utterance_ids = zip(*sorted(ends[key]), strict=True)
        words: dict[str, list[TimedWord]] = {utterance_id: [] for utterance_id in utterance_ids}
        for word in transcript.timed_words:
            words[utterance_ids[min(bisect_right(times, (word.start + word.end) / 2), len(times) - 1)]].append(word)
        result |= {name: _join_words(transcript.source_location, words[name]) for name in words}
    return result


def _detect_format(lines: NumberedLines) -> TranscriptFileFormat:
    """Go by the majority, so that a malformed line is reported, and does not change the format."""
    if 2 * sum(bool(CTM_LINE.fullmatch(line)) for _, line in lines) >= len(lines):
        return "ctm"
    # Distinct ids, since lines of Kaldi text may end in an annotation such as (laughs).
    trn_ids = [match["id"] for _, line in lines if (match := TRN_LINE.fullmatch(line))]
    return "trn" if 2 * len(trn_ids) > len(lines) and 2 * len(set(trn_ids)) > len(trn_ids) else "text"


def _parse_text_line(location: str, line: str) -> tuple[str, Transcript]:
    key, text = split_key(line)
    return key, Transcript(location, text)


def _parse_trn_line(location: str, line: str) -> tuple[str, Transcript]:
    if not (match := TRN_LINE.fullmatch(line)):
        raise ValueError("expected trn: the words, then the utterance id in parentheses, as in 'yes no (s1-a)'")
    if alternatives := TRN_ALTERNATIVES.search(line):
        raise ValueError(f"alternatives such as {alternatives[0]} are not supported; keep one of them")
    text = " ".join(word for word in match["text"].split() if word != NULL_WORD)
    return _unescape_markup(match["id"]), Transcript(location, _unescape_markup(text))


def _parse_ctm_line(location: str, line: str) -> tuple[str, Transcript]:
    key, value = split_key(line)
    try:
        word, start, duration = parse_ctm_entry(value)
        for confidence in {*value.split()[4:]} - {"NA"}:
            float(confidence)  # a second word would otherwise be dropped
    except ValueError:
        raise ValueError(
            "expected CTM: 'id channel start duration word [confidence]', as in 's1-a 1 0.5 0.25 yes'"
        ) from None
    if duration < 0:
        raise ValueError(f"the duration {duration:g} is negative")
    words = () if word == NULL_WORD else (TimedWord(_unescape_markup(word), start, start + duration),)
    return key, Transcript(location, "", words)


LINE_PARSERS = {"text": _parse_text_line, "trn": _parse_trn_line, "ctm": _parse_ctm_line}


def _join_words(location: str, words: Iterable[TimedWord]) -> Transcript:
    ordered = tuple(sorted(words, key=lambda word: word.start))
    return Transcript(location, " ".join(word.word for word in ordered), ordered)


def _unescape_markup(text: str) -> str:
    return ESCAPED_MARKUP.sub(lambda match: chr(int(match[0][1:], 16)), text)
