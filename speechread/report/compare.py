"""The output of `speechread compare`: significance results for stored scores, as a table and a conclusion."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from speechread.errors import SpeechreadError, format_unknown
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.formats import SYNTHETIC_LABEL, Cell, NumericCell, ReportTable, format_count, format_markdown
from speechread.report.groups import build_group_tables, group_utterances
from speechread.report.significance import build_difference_cell, describe_verdict, format_verdict
from speechread.report.utterances import build_difference_table
from speechread.results.encoder_speakers import ENCODER_CAVEAT, ENCODER_NOTE
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import (
    MEAN,
    Condition,
    SignificanceResult,
    SystemCounts,
    compare_systems,
    correct_results,
    reject_mismatches,
)
from speechread.scoring.intervals import SamplingUnit, select_unit
from speechread.scoring.metrics import CONDITION_COLUMNS, get_dev_set_name, is_dev

Operand = tuple[SystemScores, str]  # a system and one of its test sets; in a sequence, the candidate is last
ConditionResults = dict[Condition, SignificanceResult]
RESULT_HEADERS = ("difference", "95% interval", "p", "p (Holm)", "verdict", "on dev", "p on dev")
NOTE_CAVEATS = {
    "synthetic": f"This is {SYNTHETIC_LABEL}.",
    "oracle": "An oracle was tuned on the test set.",
    ENCODER_NOTE: f"Note that {ENCODER_CAVEAT}.",
}


@dataclass(frozen=True)
class ComparisonReport:
    table: ReportTable
    conclusion: str

    def __str__(self) -> str:
        return f"{format_markdown(self.table)}\n\n{self.conclusion}"


def compare_scores(
    systems: Sequence[SystemScores],
    test_sets: Sequence[str] = (),
    metric: str | None = None,
    unit: SamplingUnit | None = None,
    column: str | None = None,
    list_differences: bool = False,
) -> list[ComparisonReport]:
    """Test the last of `systems` against the best of the others.

    Args:
        systems: The baselines, then the candidate.
        test_sets: Empty for one report per common test set; one name; or several names, which are matched with
            `systems` in order, or all with a single system.
        metric: By default the first that all systems have.
        unit: By default `speaker` if the test speakers are new, and otherwise `utterance`.
        column: An extra column of the corpus, each of whose values is tested. One system's scores are only listed.
        list_differences: Follow each report with the trials on which the candidate differs from each baseline.
    """
    metric, names = _select_metric(systems, metric), _get_unique_names(systems)
    if column and len(systems) == 1 and not test_sets:
        return [ComparisonReport(table, table.caption) for table in build_group_tables(systems, metric, column)]
    if len(test_sets) > 1 and len(systems) == 1:
        names, systems = list(test_sets), [*systems] * len(test_sets)
    elif len(systems) == 1 or len(test_sets) not in (0, 1, len(systems)):
        raise SpeechreadError("give several systems, with one --test-set or one for each; or one system with several")
    elif len(test_sets) > 1:
        names = [f"{name} on {test_set}" for name, test_set in zip(names, test_sets, strict=True)]
    common = [name for name in systems[0].load_counts(metric) if all(name in s.load_counts(metric) for s in systems)]
    selected = [[name] * len(systems) for name in test_sets or common if test_sets or not is_dev(name)]
    if not selected:
        raise SpeechreadError(f"the systems have no test set in common with the metric {metric}")
    groups = [test_sets] if len(test_sets) > 1 else selected
    reports = []
    for group in groups:
        operands = list(zip(systems, group, strict=True))
        reports.append(_build_report(names, operands, metric, unit, column))
        if list_differences:
            *trials, last = ([r for r in s.read_table("hypotheses") if r["test_set"] == name] for s, name in operands)
            tables = (build_difference_table([n, names[-1]], t, last) for n, t in zip(names, trials, strict=False))
            reports += [ComparisonReport(table, f"{table.caption}.") for table in tables]
    return reports


def _select_metric(systems: Sequence[SystemScores], requested: str | None) -> str:
    first, *remaining = (dict.fromkeys(row["metric"] for row in system.summary) for system in systems)
    if not (common := [metric for metric in first if all(metric in metrics for metrics in remaining)]):
        raise SpeechreadError("the systems have no metric in common, since they were evaluated on different tasks")
    if requested and requested not in common:
        raise SpeechreadError(format_unknown("metric", requested, common))
    return requested or common[0]


def _get_unique_names(systems: Sequence[SystemScores]) -> list[str]:
    """Return the shortest distinct names: the system, else with its experiment, else its directory."""
    for names in ([s.system for s in systems], [f"{s.experiment}/{s.system}" for s in systems]):
        if len(set(names)) == len(names):
            return names
    return [str(system.directory) for system in systems]


def _build_report(
    names: Sequence[str], operands: Sequence[Operand], metric: str, unit: SamplingUnit | None, column: str | None
) -> ComparisonReport:
    groups = _run_tests(operands, metric, unit, column)
    if not groups:
        raise SpeechreadError("the systems were tested under no condition in common")
    try:
        dev_groups = _run_tests([(s, get_dev_set_name(name)) for s, name in operands], metric, unit, column)
    except SpeechreadError:  # two runs may have the same test set but different development sets
        dev_groups = {}
    baseline = names[0] if len(names) == 2 else f"the best of {' and '.join(names[:-1])}"
    rows, sentences = list[list[Cell]](), [f"{names[-1]} against {baseline}, in {metric}:"]
    for value, (results, group_unit) in groups.items():
        dev_results = dev_groups[value][0] if value in dev_groups else {}
        prefix = [*[value] * bool(column), operands[-1][1]]
        rows += [[*prefix, *key, *_build_cells(result, dev_results.get(key))] for key, result in results.items()]
        sentences += [f"\nWhere {column} is {value},"] * bool(column) + _summarize_results(results, group_unit)
    headers = [*filter(None, [column]), *CONDITION_COLUMNS, baseline, names[-1], *RESULT_HEADERS]
    sentences += [text for note, text in NOTE_CAVEATS.items() if any(system.has_note(note) for system, _ in operands)]
    return ComparisonReport(ReportTable("", "", headers, rows), " ".join(sentences).replace(" \n", "\n"))


def _run_tests(
    operands: Sequence[Operand], metric: str, requested_unit: SamplingUnit | None, column: str | None
) -> dict[str, tuple[ConditionResults, SamplingUnit]]:
    """Return the results and their unit for each value of `column`; without one, for the empty string."""
    for system, test_set in operands:
        if test_set not in (test_sets := system.load_counts(metric)):
            raise SpeechreadError(f"{system.directory}: {format_unknown('test set', test_set, test_sets)}")
    for operand in operands[:-1]:
        check_same_test_set(operand, operands[-1])
    systems, all_counts = [system for system, _ in operands], [s.load_counts(metric)[name] for s, name in operands]
    utterance_ids = next(iter(all_counts[-1].by_condition.values())).utterances
    groups = {}
    for value, ids in group_utterances(systems, column, utterance_ids).items() if column else [("", None)]:
        *baselines, candidate = (_select_utterances(counts, ids) if ids else counts for counts in all_counts)
        speakers = [speaker for counts in candidate.by_condition.values() for speaker in counts.speakers]
        unit = requested_unit or select_unit(all(system.metadata.new_speakers for system in systems), speakers)
        if results := compare_systems(baselines, candidate, unit):
            groups[value] = results, unit
    # Holm's correction covers the rows of every group.
    family = {(value, key): r for value in groups for key, r in groups[value][0].items() if key[0] != MEAN}
    for (value, key), result in correct_results(family).items():
        groups[value][0][key] = result
    return groups


def check_same_test_set(first: Operand, second: Operand) -> None:
    """Raise unless `first` and `second` agree in their utterances' words, and in what their conditions' names mean."""
    ours, theirs = (system.references.get(test_set, set()) for system, test_set in (first, second))
    unmatched = {utterance for utterance, _, _ in ours} ^ {utterance for utterance, _, _ in theirs}
    reject_mismatches(sorted(unmatched) or sorted({f"the words of {utterance}" for utterance, _, _ in ours ^ theirs}))
    digests, expected = first[0].metadata.conditions, second[0].metadata.conditions
    reject_mismatches([name for name, digest in digests.items() if digest != expected.get(name, digest)])


def _select_utterances(system: SystemCounts, utterance_ids: set[str]) -> SystemCounts:
    selected = {key: counts.select_utterances(utterance_ids) for key, counts in system.by_condition.items()}
    return replace(system, by_condition={key: counts for key, counts in selected.items() if counts})


def _build_cells(result: SignificanceResult, dev_result: SignificanceResult | None) -> list[Cell]:
    dev = dev_result.difference if dev_result else None
    return [
        *(NumericCell(counts.value, ".2f") for counts in (result.baseline, result.candidate)),
        NumericCell(result.difference.value, "+.2f"),
        build_difference_cell(result).interval_text,
        *(NumericCell(p_value, ".4f") for p_value in (result.difference.p_value, result.corrected_p_value)),
        format_verdict(result) if result.direction else "",
        *([NumericCell(dev.value, "+.2f"), NumericCell(dev.p_value, ".4f")] if dev else ["", ""]),
    ]


def _summarize_results(results: ConditionResults, unit: SamplingUnit) -> list[str]:
    unpooled = [result for (noise, _), result in results.items() if noise != MEAN]
    if len(unpooled) == 1:
        sentences = [f"{describe_verdict(unpooled[0])}."]
    else:
        corrected = Counter(result.direction for result in unpooled if result.is_significant)
        uncorrected = Counter(result.direction for result in unpooled)
        counts = [counter[key] or "none" for counter in (corrected, uncorrected) for key in ("better", "worse")]
        sentences = [
            f"significantly better in {counts[0]} of {len(unpooled)} conditions and worse in {counts[1]} after Holm's "
            f"correction; before it, in {counts[2]} and {counts[3]}."
        ]
        # The report and the console state these two results too.
        if clean := results.get((CLEAN, "")):
            sentences.append(f"On clean audio alone it is {_describe_result(clean)}")
        if noisy := [result for (noise, snr_db), result in results.items() if noise == MEAN or snr_db]:
            sentences.append(f"Over all the noisy conditions it is {_describe_result(noisy[-1])}")
    sample = format_count(unpooled[0].unit_count, unit)
    population = "new speakers" if unit == "speaker" else "these speakers only"
    return [*sentences, f"The test is paired over {sample}, so it applies to {population}."]


def _describe_result(result: SignificanceResult) -> str:
    """Describe `result` as one claim, without Holm's correction."""
    return f"{describe_verdict(replace(result, corrected_p_value=result.difference.p_value))}."
