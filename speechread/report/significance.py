"""The report's significance results: every pair of an experiment's systems, and every test set of one system."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from speechread.errors import format_names
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import (
    describe_sample,
    describe_test_condition,
    format_subject,
    iter_test_conditions,
    pool_conditions,
)
from speechread.report.formats import Cell, NumericCell, ReportTable, ScoreAnnotation, ScoreAnnotations
from speechread.report.headline import Ranking, Significance
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import (
    MetricCounts,
    SignificanceResult,
    correct_results,
    has_same_trials,
    run_paired_test,
)
from speechread.scoring.metrics import get_dev_set_name, is_dev

UNCORRECTED_QUALIFIER = "only before Holm's correction"
SIGNIFICANCE_LEGEND = "p < 0.05, paired, after Holm's correction"
PAIR_HEADERS = ("baseline", "difference", "p")


@dataclass(frozen=True)
class SignificanceView:
    """A family of `SignificanceResult` records, rendered for the report."""

    subject: str  # a test set and condition, or a system
    sentence: str
    matrix: ReportTable
    pairs: ReportTable  # the same results with intervals and p-values, for a paper
    ranking: Ranking | None = None  # of systems; a comparison of test sets has none


def compare_system_pairs(systems: Sequence[SystemScores], metric: str) -> Iterator[SignificanceView]:
    """Test every pair of `systems` in `metric`, for each test set and audio condition."""
    for test_set, condition, counts in iter_test_conditions(systems, metric):
        if len(counts) > 1:
            dev = pool_conditions(systems, metric, get_dev_set_name(test_set)).get(condition, {})
            yield _build_view(
                [system for system in systems if system.system in counts], test_set, condition, counts, dev
            )


def annotate_scores(systems: Sequence[SystemScores], metric: str, test_set: str) -> ScoreAnnotations:
    """Test the best of `systems`, oracles aside, against each other on `test_set`, by audio condition and by SNR."""
    oracles = {system.system for system in systems if system.has_note("oracle")}
    annotations = {}
    pooled = pool_conditions(systems, metric, test_set) | pool_conditions(systems, metric, test_set, is_by_snr=True)
    for condition, counts in ((condition, counts) for condition, counts in pooled.items() if counts):
        best = min(counts, key=lambda name: (name in oracles, counts[name].cost))
        unit, _ = describe_sample(systems[0], counts[best])
        results = correct_results(
            {name: run_paired_test(counts[name], counts[best], unit) for name in counts if name != best}
        )
        inferior = {name for name, result in results.items() if result.is_significant and result.direction == "better"}
        annotations[condition] = {name: ScoreAnnotation(name in inferior, counts[name].deviation) for name in counts}
    return annotations


def _build_view(
    systems: Sequence[SystemScores],
    test_set: str,
    condition: str,
    test: dict[str, MetricCounts],
    dev: dict[str, MetricCounts],
) -> SignificanceView:
    names = sorted(test, key=lambda name: test[name].cost)
    metric, (unit, sample) = test[names[0]].metric, describe_sample(systems[0], test[names[0]])
    results = {  # by candidate, then by baseline
        row: correct_results({name: run_paired_test(test[name], test[row], unit) for name in names if name != row})
        for row in names
    }
    oracles = {system.system for system in systems if system.has_note("oracle")}
    labels = {name: name + " (oracle)" * (name in oracles) for name in names}
    ranked = [name for name in names if name not in oracles] or names
    description, subject = describe_test_condition(test_set, condition), format_subject(test_set, condition)
    best_results = {name: results[ranked[0]][name] for name in ranked[1:]}
    ranking = (
        Ranking(test_set, condition, subject, ranked, *_describe_best(ranked[0], best_results))
        if best_results
        else None
    )
    # A claim against only some of the other systems needs a system that was selected without the test set.
    selected = min((name for name in test if name in ranked), key=lambda name: dev.get(name, test[name]).cost)
    claims = _describe_results({name: results[selected][name] for name in ranked if name != selected}, "than", "from")
    if ranking is None:
        sentence = f"{selected} is the only system that is not an oracle."
    elif selected == ranked[0] and ranking.significance != "tie":
        sentence = f"{selected} is best, on the development set too. It is {claims}."
    else:
        sentence = f"{ranking.sentence} The development set selects {selected}. On the test set it is {claims}."
    matrix: list[list[Cell]] = [
        [labels[row], NumericCell(test[row].value), *(_build_matrix_cell(results[row].get(name)) for name in names)]
        for row in names
    ]
    pairs = [_build_pair_row(labels[row], labels[name], results[row][name]) for row, name in combinations(names, 2)]
    stem, caption = f"{metric}.{test_set}.{condition}", f"{metric}, {description}, over {sample}"
    return SignificanceView(
        subject,
        sentence,
        ReportTable(
            f"{stem}.matrix",
            f"{caption}: row minus column",
            ["", f"{metric} %", *names],
            matrix,
            legend=SIGNIFICANCE_LEGEND,
        ),
        ReportTable(f"{stem}.pairs", caption, ["system", *PAIR_HEADERS], pairs, is_detail=True),
        ranking,
    )


def _describe_best(best: str, results: dict[str, SignificanceResult]) -> tuple[Significance, str]:
    """Require `best` to be significantly better than every baseline, so that its selection cannot bias the claim."""
    if tied := [name for name, result in results.items() if abs(result.difference.value) < 1e-9]:
        return "tie", f"{best} ties for best with {format_names(tied)}."
    if inconclusive := [name for name, result in results.items() if not result.direction]:
        return "no", f"{best} is best, but not significantly better than {format_names(inconclusive)}."
    if uncorrected := [name for name, result in results.items() if not result.is_significant]:
        return "before Holm", f"{best} is best, but better than {format_names(uncorrected)} {UNCORRECTED_QUALIFIER}."
    return "yes", f"{best} is best, and significantly better than {format_names(list(results))}."


def compare_test_sets(system: SystemScores, metric: str) -> SignificanceView | None:
    """Test `system` in `metric` on each test set against its first; None if no other has the same utterances."""
    clean = {name: t.by_condition[CLEAN, ""] for name, t in system.load_counts(metric).items() if not is_dev(name)}
    if not clean:
        return None
    (first, baseline), *remaining = clean.items()
    unit, sample = describe_sample(system, baseline)
    results = correct_results(
        {
            name: run_paired_test(baseline, counts, unit)
            for name, counts in remaining
            if has_same_trials(baseline, counts)
        }
    )
    if not results:
        return None
    stem, caption = f"{metric}.{system.system}.test_sets", f"{metric}, {system.system}, over {sample}"
    rows: list[list[Cell]] = [
        [name, NumericCell(clean[name].value), _build_matrix_cell(results.get(name))] for name in (first, *results)
    ]
    pairs = [_build_pair_row(name, first, result) for name, result in results.items()]
    return SignificanceView(
        system.system,
        f"Compared with {first}, it is {_describe_results(results, 'on', 'on')}.",
        ReportTable(
            f"{stem}.matrix", caption, ["test set", f"{metric} %", f"minus {first}"], rows, legend=SIGNIFICANCE_LEGEND
        ),
        ReportTable(f"{stem}.pairs", caption, ["test set", *PAIR_HEADERS], pairs, is_detail=True),
    )


def build_difference_cell(result: SignificanceResult) -> NumericCell:
    """Render the difference of `result` in percentage points, with its 95% interval."""
    return NumericCell(result.difference.value, "+.2f", (result.difference.low, result.difference.high))


def describe_difference(result: SignificanceResult) -> str:
    """Describe the difference of `result` in percentage points, its 95% interval and its uncorrected p-value."""
    p_value = result.difference.p_value
    return f"{build_difference_cell(result)}, {'p < 0.0001' if p_value < 0.0001 else f'p = {p_value:.4f}'}"


def describe_verdict(result: SignificanceResult) -> str:
    """Describe `result`: its verdict, both scores, the difference with its interval, and the p-value."""
    verdict = f"significantly {result.direction}" if result.direction else "not significantly different"
    verdict += f" {UNCORRECTED_QUALIFIER}" * bool(result.direction and not result.is_significant)
    scores = " against ".join(str(NumericCell(counts.value, ".2f")) for counts in (result.candidate, result.baseline))
    return f"{verdict}: {scores}, {describe_difference(result)}"


def format_verdict(result: SignificanceResult) -> str:
    """Format the verdict of `result` for a table's cell."""
    if not result.direction:
        return "not shown to differ"
    return result.direction if result.is_significant else f"{result.direction} before Holm"


def mark_significance(cell: NumericCell, result: SignificanceResult) -> NumericCell:
    """Shade `cell` by the direction of `result`, and star it if `result` is significant."""
    tooltip = f"{describe_difference(result)}, corrected {result.corrected_p_value:.4f}"
    is_significant, shade = result.is_significant, _compute_shade(result)
    return replace(cell, is_bold=is_significant, is_starred=is_significant, shade=shade, tooltip=tooltip)


def _compute_shade(result: SignificanceResult) -> float:
    """Return a strong shade if `result` is significant after Holm's correction, and a weak one if only before it."""
    return {"better": 1, "worse": -1, "": 0}[result.direction] * (0.8 if result.is_significant else 0.25)


def _build_matrix_cell(result: SignificanceResult | None) -> Cell:
    return mark_significance(NumericCell(result.difference.value, "+.1f"), result) if result else ""


def _build_pair_row(candidate: str, baseline: str, result: SignificanceResult) -> list[Cell]:
    return [candidate, baseline, build_difference_cell(result), NumericCell(result.difference.p_value, ".4f")]


def _describe_results(results: dict[str, SignificanceResult], preposition: str, null_preposition: str) -> str:
    """Group the names in `results` by verdict, strongest first; `null_preposition` follows `not shown to differ`."""
    groups = defaultdict(list)
    for name in sorted(results, key=lambda name: (-abs(shade := _compute_shade(results[name])), -shade)):
        direction, is_significant = results[name].direction, results[name].is_significant
        relation = f"{direction} {preposition}" if direction else f"not shown to differ {null_preposition}"
        groups[relation, f" {UNCORRECTED_QUALIFIER}" if direction and not is_significant else ""].append(name)
    return "; ".join(
        f"{relation} {'any other' if len(names) == len(results) > 2 else ', '.join(names)}{qualifier}"
        for (relation, qualifier), names in groups.items()
    )
