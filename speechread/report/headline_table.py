"""The console's one table, in the most detailed of three layouts that fits."""

from collections.abc import Iterator, Sequence

from speechread.errors import format_names
from speechread.report.formats import ReportTable, format_count, format_markdown
from speechread.report.headline import Headline

MAX_ROWS = 28
MAX_WIDTH = 110  # characters
MAX_SIGNIFICANCE_LINES = 8
MAX_VARIANT_LINES = 6
MAX_FULL_EXPERIMENTS = 4  # with more, only the best systems are shown
TableRows = list[list[str]]  # the header row comes first


def format_headlines(headlines: Sequence[Headline]) -> list[str]:
    """Format `headlines`, one per experiment, as lines: a title, the table, and which system is best."""
    first, is_single = headlines[0], len(headlines) == 1
    title = ": ".join(filter(None, [first.experiment, *first.title.splitlines()[:1]]))
    title = title if is_single else format_count(len(headlines), "experiment")
    title += f" ({first.data_label})" if first.data_label else ""
    rows = first.table
    if not is_single or len(rows) > MAX_ROWS + 1 or len(_format_table(rows)[0]) > MAX_WIDTH:
        rows = _list_systems(headlines)
    if len(headlines) <= MAX_FULL_EXPERIMENTS and len(rows) <= MAX_ROWS + 1:
        statements = list(_format_verdicts(headlines))
    else:
        rows = _list_best_systems(headlines)
        statements = ["Significant: whether the best system is better than every other, at 5% after Holm's correction."]
        if len(rows) > MAX_ROWS + 1:
            statements.append(f"The report has {format_count(len(rows) - MAX_ROWS - 1, 'more experiment')}.")
    verdicts = [f"{h.experiment}, " * (not is_single) + text for h in headlines for text in h.variant_verdicts]
    notes = list(dict.fromkeys(note for headline in headlines for note in headline.notes))
    statements += [*verdicts, *notes][:MAX_VARIANT_LINES]
    return [title, *_format_table(rows[: MAX_ROWS + 1]), _describe_units(headlines), *statements]


def _list_systems(headlines: Sequence[Headline]) -> TableRows:
    """List a row for each experiment, test set and system."""
    rows = [["experiment", "metric", "test set", "system", "score", "in noise"]]
    for headline in headlines:
        in_noise = {score.test_set: score.by_system for score in headline.scores if score.audio_condition == "mean"}
        for score in (score for score in headline.scores if score.audio_condition != "mean"):
            noisy = in_noise.get(score.test_set, {}) if score.audio_condition == "clean" else {}
            rows += [
                [headline.experiment, f"{headline.metric} %", score.label, system, value, noisy.get(system, "")]
                for system, value in score.by_system.items()
            ]
    if len(headlines) == 1:
        return [[*rows[0][2:4], f"{headlines[0].metric} %", rows[0][5]], *(row[2:] for row in rows[1:])]
    return rows


def _list_best_systems(headlines: Sequence[Headline]) -> TableRows:
    """List each experiment's best system on its first test set: clean and, if `MAX_ROWS` allows, in noise."""
    rows = [["experiment", "metric", "test set", "best system", "score", "runner-up", "significant"]]
    conditions = ("clean", "mean") if 2 * len(headlines) <= MAX_ROWS else ("clean",)
    for headline in headlines:
        rankings = {(ranking.test_set, ranking.audio_condition): ranking for ranking in headline.rankings}
        for score in headline.scores:
            if score.test_set == headline.scores[0].test_set and score.audio_condition in conditions:
                if ranking := rankings.get((score.test_set, score.audio_condition)):
                    best, runner_up = ranking.systems[:2]
                    comparison = [runner_up, ranking.significance]
                else:
                    best, comparison = min(score.by_system, key=lambda label: "(oracle)" in label), ["", ""]
                value = score.by_system.get(best) or score.by_system[f"{best} (oracle)"]
                value = value.partition(" (paper")[0]
                rows.append([headline.experiment, f"{headline.metric} %", score.label, best, value, *comparison])
    return rows


def _format_verdicts(headlines: Sequence[Headline]) -> Iterator[str]:
    for headline in headlines:
        prefix = f"{headline.experiment}, " if len(headlines) > 1 else ""
        for ranking in headline.rankings[: MAX_SIGNIFICANCE_LINES // len(headlines)]:
            yield f"{prefix}{ranking.label}: {ranking.sentence}"


def _describe_units(headlines: Sequence[Headline]) -> str:
    speaker_counts, exceptions = set(), []
    for headline in headlines:
        counts = {score.test_set: score.new_speaker_count for score in headline.scores}
        speaker_counts |= set(counts.values()) - {0}
        by_utterance = [f"{headline.experiment}/{test_set}" for test_set, count in counts.items() if not count]
        exceptions += by_utterance if any(counts.values()) else [headline.experiment]
    if not speaker_counts:
        return "95% intervals and tests are over utterances, so they apply to the tested speakers only."
    count_range = " to ".join(map(str, sorted({min(speaker_counts), max(speaker_counts)})))
    exception = f" (over utterances for: {format_names(exceptions)})" if exceptions else ""
    return f"95% intervals and tests are over {count_range} new speakers{exception}."


def _format_table(rows: TableRows) -> list[str]:
    """Omit columns that are empty below the header."""
    headers, *body = zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)
    return format_markdown(ReportTable("", "", list(headers), [list(row) for row in body])).splitlines()
