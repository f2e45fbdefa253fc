"""Praat's TextGrid, in its long text format."""

from collections.abc import Iterator, Mapping, Sequence

from speechread.corpus.utterance import TimedWord

DECIMALS = 4  # of a time in seconds


def format_textgrid(tiers: Mapping[str, Sequence[TimedWord]], duration: float) -> Iterator[str]:
    """Yield the lines of a TextGrid from 0 to `duration` seconds, with an interval tier for each of `tiers`.

    The intervals of a tier must be in order and disjoint. Empty intervals fill the gaps, as Praat requires.
    """
    end = round(max([duration, *(intervals[-1].end for intervals in tiers.values() if intervals)]), DECIMALS)
    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {end}")
    yield from ("tiers? <exists>", f"size = {len(tiers)}", "item []:")
    for tier_number, (name, labelled) in enumerate(tiers.items(), start=1):
        intervals = list(_fill_gaps(labelled, end))
        yield f"    item [{tier_number}]:"
        for line in ('class = "IntervalTier"', f"name = {_quote_string(name)}", "xmin = 0", f"xmax = {end}"):
            yield f"        {line}"
        yield f"        intervals: size = {len(intervals)}"
        for number, interval in enumerate(intervals, start=1):
            yield f"        intervals [{number}]:"
            for line in (
                f"xmin = {interval.start}",
                f"xmax = {interval.end}",
                f"text = {_quote_string(interval.word)}",
            ):
                yield f"            {line}"


def _fill_gaps(intervals: Sequence[TimedWord], end: float) -> Iterator[TimedWord]:
    previous_end = 0.0
    for interval in intervals:
        if (start := max(round(interval.start, DECIMALS), previous_end)) > previous_end:
            yield TimedWord("", previous_end, start)
        yield TimedWord(interval.word, start, previous_end := round(interval.end, DECIMALS))
    if previous_end < end:
        yield TimedWord("", previous_end, end)


def _quote_string(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
