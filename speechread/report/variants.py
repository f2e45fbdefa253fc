"""Each of the user's systems, tested against the system that it is `like`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from speechread.errors import format_names
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import (
    describe_sample,
    describe_test_condition,
    format_subject,
    iter_test_conditions,
    pool_conditions,
)
from speechread.report.formats import Cell, NumericCell, ReportTable
from speechread.report.significance import SIGNIFICANCE_LEGEND, build_difference_cell, format_verdict, mark_significance
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import SignificanceResult, correct_results, run_paired_test
from speechread.scoring.metrics import get_dev_set_name

Baselines = dict[str, str]  # by variant


@dataclass(frozen=True)
class VariantView:
    """The variants' results on one test set under one audio condition."""

    test_set: str
    table: ReportTable
    sentences: list[str]  # for the console: one for each baseline


def find_baselines(systems: Sequence[SystemScores]) -> Baselines:
    """Map each variant among one experiment's `systems` to the nearest of them that it is `like`.

    A swept baseline must agree in its swept values. Where seeds are averaged, so is the baseline if possible.
    """
    baselines = {}
    for system in systems:
        variant = system.variant
        candidates = [
            other
            for name in variant.baselines
            for other in sorted(systems, key=lambda other: (other.variant.seed is None) != (variant.seed is None))
            if other.variant.origin == name and other.variant.parameters.items() <= variant.parameters.items()
            if other.directory.parent == system.directory.parent  # in the same run
        ]
        if candidates:
            baselines[system.system] = candidates[0].system
    return baselines


def describe_missing_baselines(systems: Sequence[SystemScores], baselines: Baselines) -> list[str]:
    """Name the variants among `systems` that have no entry in `baselines`."""
    variants = defaultdict(list)
    for system in systems:
        if system.variant.baselines and system.system not in {*baselines, *baselines.values()}:
            variants[system.variant.baselines[0]].append(system.system)
    return [f"To judge {format_names(names)}, add {name} to the systems." for name, names in variants.items()]


def compare_variants(systems: Sequence[SystemScores], baselines: Baselines, metric: str) -> Iterator[VariantView]:
    """Test each variant in `baselines` in `metric`, with Holm's correction for the other variants."""
    video_only = {system.system for system in systems if system.metadata.deaf}
    for test_set, condition, test in iter_test_conditions(systems, metric) if baselines else ():
        # Between two video-only systems, noise would repeat the clean result.
        pairs = {
            name: baseline
            for name, baseline in baselines.items()
            if {name, baseline} <= test.keys() and (condition == CLEAN or not {name, baseline} <= video_only)
        }
        if not pairs:
            continue
        unit, sample = describe_sample(systems[0], next(iter(test.values())))
        results = correct_results({name: run_paired_test(test[pairs[name]], test[name], unit) for name in pairs})
        dev = pool_conditions(systems, metric, get_dev_set_name(test_set)).get(condition, {})
        rows: list[list[Cell]] = [
            [
                name,
                pairs[name],
                mark_significance(replace(build_difference_cell(result), format_spec="+.1f"), result),
                format_verdict(result),
                NumericCell(dev[name].value - dev[pairs[name]].value, "+.1f")
                if {name, pairs[name]} <= dev.keys()
                else "",
            ]
            for name, result in results.items()
        ]
        caption = (
            f"Each variant minus its baseline: {metric}, {describe_test_condition(test_set, condition)}, over {sample}"
        )
        headers = ["variant", "baseline", "difference", "verdict", "on dev"]
        table = ReportTable(
            f"{metric}.{test_set}.{condition}.variants", caption, headers, rows, legend=SIGNIFICANCE_LEGEND
        )
        sentences = [
            f"{format_subject(test_set, condition)}, against {baseline}: "
            + _describe_verdicts({name: result for name, result in results.items() if pairs[name] == baseline})
            for baseline in dict.fromkeys(pairs.values())
        ]
        yield VariantView(test_set, table, sentences)


def _describe_verdicts(results: dict[str, SignificanceResult]) -> str:
    groups = defaultdict(list)
    for name, result in sorted(results.items(), key=lambda item: item[1].candidate.cost):
        groups[format_verdict(result)].append(f"{name} ({NumericCell(result.difference.value, '+.1f')})")
    return "; ".join(f"{format_names(names, 8)} {verdict}" for verdict, names in groups.items()) + "."
