"""Aligning a text with a clip of any duration, through a sliding window.

A first pass finds the words of each window. Each run of words between long pauses is then aligned again as a clip of
its own, because a model normalizes its features by utterance.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from speechread.corpus.utterance import TimedWord
from speechread.errors import format_names
from speechread.features.stream import Stream
from speechread.inference.alignment.text_aligner import TextAligner, TextAlignment
from speechread.inference.progress import ProgressCallback
from speechread.inference.segmentation.clip_reader import (
    LOOKAHEAD_SECONDS,
    MAX_UNSEGMENTED_SECONDS,
    WINDOW_SECONDS,
    ClipReader,
)
from speechread.runtime.warning_records import log_warning
from speechread.systems.system import UndecodableError

MAX_WINDOW_WORDS = 300
MIN_BOUNDARY_PAUSE, MARGIN_SECONDS = 0.7, 0.5  # between utterances, and on each side of one


def align_clip(
    aligner: TextAligner,
    reader: ClipReader,
    words: Sequence[str],
    start: float = 0,
    end: float = math.inf,
    progress: ProgressCallback | None = None,
    source_location: str = "",
) -> TextAlignment:
    """Align `words` with `reader` from `start` to `end` seconds, or raise UndecodableError.

    `reader` must not have discarded the frames from `start` on. Warnings name `source_location`, or else the clip.
    """
    subject = source_location or reader.path
    if not words:
        log_warning("has no text", subject, f"{subject}: the text has no word, so nothing is aligned")
    if unknown := aligner.find_unknown_words(words):
        message = f"the model has no HMM for {format_names([f"'{word}'" for word in unknown])}"
        if len(unknown) == len(set(words)):
            raise UndecodableError(f"{message}, so it knows no word of the text")
        remedy = "" if aligner.has_word_units else "; give --lexicon with their pronunciations"
        log_warning("has unknown words", subject, f"{subject}: {message}, so these times are approximate{remedy}")
    alignment, position, mismatch_times = TextAlignment([], []), start, []
    while remaining := words[len(alignment.words) :]:
        if position > 0:
            reader.discard_frames(position, progress)
        window_end = min(end, position + WINDOW_SECONDS)
        is_last = reader.read_frames(window_end) or window_end == end
        if is_last and reader.end <= start > 0:
            raise UndecodableError(f"start={start:g} is not before the end of the recording; give the times in seconds")
        if is_last and len(remaining) > MAX_WINDOW_WORDS:
            raise UndecodableError(f"the text is too long: {len(remaining)} words remain at {position:.1f} s")
        if is_last and min(end, reader.end) - position <= MAX_UNSEGMENTED_SECONDS:
            utterances = [(position, window_end, remaining)]
        else:
            timed_words = _align_window(aligner, reader, remaining, position, window_end, is_last)
            if not is_last:
                window_end = _find_cut_time(timed_words, position)
                timed_words = [word for word in timed_words if word.end <= window_end + 1e-6]
            utterances = list(_group_utterances(timed_words, position, window_end))
        for first, last, utterance_words in utterances:
            scores = aligner.score_frames(reader.extract_segment(first, last).streams)
            result = aligner.align_words(scores, utterance_words)
            if aligner.is_mismatch(scores, utterance_words):
                mismatch_times.append(result.words[0].start)
            alignment.words.extend(_clamp_times(result.words, first, min(last, reader.end)))
            alignment.phones.extend(_clamp_times(result.phones, first, min(last, reader.end)))
        position = window_end
    if mismatch_times:
        times = format_names([f"{time:.1f} s" for time in mismatch_times])
        message = f"{subject}: the text fits little better than random words at {times}; check that it is this clip's"
        log_warning("has a text that does not fit", subject, message)
    return alignment


def _align_window(
    aligner: TextAligner, reader: ClipReader, words: Sequence[str], start: float, end: float, is_last: bool
) -> list[TimedWord]:
    """Align the active segments from `start` to `end` seconds with `words`; with a prefix of them, unless `is_last`."""
    scores = Stream.create_empty()
    for span in reader.compute_activity(start, end).find_active_segments([]):
        with suppress(UndecodableError):
            scores = scores.append_stream(aligner.score_frames(reader.extract_segment(*span).streams))
    if not is_last:
        return aligner.align_words(scores, words[:MAX_WINDOW_WORDS], is_prefix=True).words if len(scores) > 1 else []
    with suppress(UndecodableError):
        if len(scores) > 1:
            return aligner.align_words(scores, words).words
    # The activity may be too weak to detect.
    return aligner.align_words(aligner.score_frames(reader.extract_segment(start, end).streams), words).words


def _find_cut_time(words: Sequence[TimedWord], start: float) -> float:
    """Find the middle of the longest pause in the second half of the window at `start`, before its lookahead."""
    earliest, latest = start + WINDOW_SECONDS / 2, start + WINDOW_SECONDS - LOOKAHEAD_SECONDS
    pauses = zip([start, *(word.end for word in words)], [*(word.start for word in words), math.inf], strict=True)
    first, last = max(
        ((max(first, earliest), min(last, latest)) for first, last in pauses), key=lambda pause: pause[1] - pause[0]
    )
    return (first + last) / 2


def _group_utterances(
    words: Sequence[TimedWord], start: float, end: float
) -> Iterator[tuple[float, float, Sequence[str]]]:
    """Split `words` at long pauses. Yield each group's start and end, within `start` and `end`, and its text."""
    cuts = [index for index, (a, b) in enumerate(pairwise(words), start=1) if b.start - a.end >= MIN_BOUNDARY_PAUSE]
    bounds = [start, *((words[index - 1].end + words[index].start) / 2 for index in cuts), end]
    for (first, last), (left, right) in zip(pairwise([0, *cuts, len(words)]), pairwise(bounds), strict=True):
        if group := words[first:last]:
            span = max(left, group[0].start - MARGIN_SECONDS), min(right, group[-1].end + MARGIN_SECONDS)
            yield *span, [word.word for word in group]


def _clamp_times(intervals: Sequence[TimedWord], start: float, end: float) -> list[TimedWord]:
    return [TimedWord(item.word, max(item.start, float(start)), min(item.end, float(end))) for item in intervals]
