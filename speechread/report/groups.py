"""Scores by the values of an extra column of the corpus, such as gender."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from speechread.errors import SpeechreadError, format_unknown
from speechread.report.conditions import describe_test_condition, iter_test_conditions
from speechread.report.formats import Cell, NumericCell, ReportTable
from speechread.results.sorting import make_natural_sort_key
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import MetricCounts
from speechread.scoring.intervals import select_unit

EMPTY_VALUE = "(empty)"
MAX_GROUPS = 50  # in the report; a column with more values is probably an id or a comment


def group_utterances(systems: Sequence[SystemScores], column: str, utterance_ids: Sequence[str]) -> dict[str, set[str]]:
    """Group `utterance_ids` by their value of `column`, which the last of `systems` that has it provides."""
    columns = {name: values for system in systems for name, values in system.columns.items()}
    if (name := "_".join(column.lower().replace("-", " ").split())) not in columns:
        remedy = "the scores must come from a table that has it, under recipe=custom"
        raise SpeechreadError(f"--by: {format_unknown('column', column, columns)}; {remedy}")
    groups = defaultdict(set)
    for utterance_id in utterance_ids:
        groups[columns[name].get(utterance_id, EMPTY_VALUE)].add(utterance_id)
    return {value: groups[value] for value in sorted(groups, key=make_natural_sort_key)}


def list_group_columns(systems: Sequence[SystemScores]) -> list[str]:
    """List the extra columns of `systems` that have from 1 to `MAX_GROUPS` distinct values."""
    columns = {name: values for system in systems for name, values in system.columns.items()}
    return [name for name, values in columns.items() if len({*values.values()}) <= MAX_GROUPS]


def build_group_tables(systems: Sequence[SystemScores], metric: str, column: str) -> Iterator[ReportTable]:
    """Tabulate `metric` of `systems` by the values of `column`, for each test set and audio condition."""
    has_new_speakers = systems[0].metadata.new_speakers

    def build_cell(counts: MetricCounts | None) -> Cell:
        if counts is None:
            return ""
        estimate = counts.estimate_rate(select_unit(has_new_speakers, counts.speakers))
        return NumericCell(estimate.value, interval=(estimate.low, estimate.high), deviation=counts.deviation)

    for test_set, condition, by_system in iter_test_conditions(systems, metric):
        first = next(iter(by_system.values()))
        groups, utt2spk = (
            group_utterances(systems, column, first.utterances),
            dict(zip(first.utterances, first.speakers, strict=True)),
        )
        rows: list[list[Cell]] = [
            ["utterances", *(NumericCell(len(ids), "d") for ids in groups.values())],
            ["speakers", *(NumericCell(len({utt2spk[key] for key in ids}), "d") for ids in groups.values())],
        ]
        for name, counts in by_system.items():
            rows.append([name, *(build_cell(counts.select_utterances(ids)) for ids in groups.values())])
        caption = f"{metric} % by {column}, {describe_test_condition(test_set, condition)}"
        if has_new_speakers and any(len({utt2spk[key] for key in ids}) == 1 for ids in groups.values()):
            caption += "; for one speaker, the interval is over utterances"
        table = ReportTable(f"{metric}.{test_set}.{condition}.by_{column}", caption, [column, *groups], rows)
        yield table.transpose() if len(groups) > len(rows) else table
