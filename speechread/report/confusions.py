"""Which words, phones, visemes and speakers a system confuses, and its errors by word and by grammar slot."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import describe_test_condition
from speechread.report.formats import Cell, NumericCell, ReportTable
from speechread.results.sorting import make_natural_sort_key
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import MEAN
from speechread.scoring.errors import GAP_SYMBOL, align_tokens
from speechread.scoring.metrics import Row, is_dev

MAX_MATRIX_LABELS = 45  # enough for a phone set
MAX_PAGE_ROWS = 12
MAX_SLOTS = 20

PairCounts = Counter[tuple[str, str]]  # of (reference, hypothesis)
Confusions = dict[tuple[str, str, str], PairCounts]  # by test set, audio condition and kind of label


def read_confusions(system: SystemScores) -> Confusions:
    """Read the confusions of `system` on its test sets, with all noises and SNRs pooled as `MEAN`."""
    confusions: Confusions = defaultdict(Counter)
    for row in system.read_table("confusions"):
        if not is_dev(row["test_set"]):
            confusions[*_get_condition(row), row["of"]][row["reference"], row["hypothesis"]] += int(row["count"])
    return dict(sorted(confusions.items(), key=lambda item: item[0][1] != CLEAN))


def build_confusion_tables(system: str, confusions: Confusions) -> Iterator[ReportTable]:
    """Tabulate the `confusions` of `system` as in Dean's Table 1: reference columns and hypothesis rows.

    With more than `MAX_MATRIX_LABELS` labels, list the errors by frequency instead.
    """
    for (test_set, condition, kind), counts in confusions.items():
        labels = sorted({label for pair in counts for label in pair} - {GAP_SYMBOL}, key=make_natural_sort_key)
        totals = _count_references(counts)
        name = f"{system}.{test_set}.{kind}s" + f".{condition}" * (condition != CLEAN)
        caption = f"{system}, {describe_test_condition(test_set, condition)}: {kind}s"
        body: list[list[Cell]]
        if len(axis := [GAP_SYMBOL, *labels]) <= MAX_MATRIX_LABELS:
            cells = {
                pair: NumericCell(
                    count, "d", shade=(1 if pair[0] == pair[1] else -1) * (count / totals[pair[0]]) ** 0.5
                )
                for pair, count in counts.items()
            }
            body = [[replace_gap(label, "(d)"), *(cells.get((column, label), "") for column in axis)] for label in axis]
            yield ReportTable(name, caption, ["hypothesis, reference", "(i)", *labels], body)
        elif errors := Counter({pair: count for pair, count in counts.items() if pair[0] != pair[1]}):
            body = [
                [
                    *map(replace_gap, pair, ("(inserted)", "(deleted)"), strict=True),
                    NumericCell(count, "d"),
                    NumericCell(totals[pair[0]], "d"),
                ]
                for pair, count in errors.most_common()
            ]
            headers = ["reference", "hypothesis", "count", "of"]
            yield ReportTable(name, f"{caption}, the most frequent errors", headers, body, max_page_rows=MAX_PAGE_ROWS)


def build_word_error_tables(confusions: Mapping[str, Confusions]) -> Iterator[ReportTable]:
    """Tabulate how often each system of `confusions` substitutes or deletes each word, with the most errors first."""
    groups: dict[tuple[str, str], dict[str, PairCounts]] = defaultdict(dict)
    for system, by_key in confusions.items():
        for (test_set, condition, kind), counts in by_key.items():
            if kind == "word":
                groups[test_set, condition][system] = counts
    for (test_set, condition), by_system in groups.items():
        totals = [_count_references(counts) for counts in by_system.values()]
        errors = [
            {word: total[word] - counts[word, word] for word in total if word != GAP_SYMBOL}
            for total, counts in zip(totals, by_system.values(), strict=True)
        ]
        words = sorted(errors[0], key=lambda word: (-sum(counts.get(word, 0) for counts in errors), word))
        rows: list[list[Cell]] = [
            [
                word,
                NumericCell(totals[0][word], "d"),
                *(_build_rate_cell(e.get(word, 0), t[word]) for e, t in zip(errors, totals, strict=True)),
            ]
            for word in words
        ]
        caption = f"% of each word substituted or deleted, {describe_test_condition(test_set, condition)}"
        headers = ["word", "count", *by_system]
        yield ReportTable(f"errors.{test_set}.{condition}.words", caption, headers, rows, max_page_rows=MAX_PAGE_ROWS)


def build_slot_error_tables(trials: Mapping[str, Sequence[Row]]) -> Iterator[ReportTable]:
    """Tabulate each system's errors at each position, for test sets whose sentences all have one length.

    `trials` has each system's test rows of hypotheses.tsv.
    """
    groups: dict[tuple[str, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for system, rows in trials.items():
        for row in (row for row in rows if row["question"] == "sentence"):
            groups[_get_condition(row)][system].append(row)
    for (test_set, condition), by_system in groups.items():
        references = [row["reference"].split() for row in next(iter(by_system.values()))]
        if len({*map(len, references)}) > 1 or not 1 < len(references[0]) <= MAX_SLOTS:
            continue
        slots = [_describe_slot(index, words) for index, words in enumerate(zip(*references, strict=True), start=1)]
        body: list[list[Cell]] = [
            [
                system,
                *(_build_rate_cell(sum(slot), len(rows)) for slot in zip(*map(_find_slot_errors, rows), strict=True)),
            ]
            for system, rows in by_system.items()
        ]
        caption = f"% of errors in each slot, {describe_test_condition(test_set, condition)}"
        yield ReportTable(f"errors.{test_set}.{condition}.slots", caption, ["system", *slots], body)


def replace_gap(label: str, replacement: str = "") -> str:
    """Return `replacement` if `label` is `GAP_SYMBOL`, and otherwise `label`."""
    return replacement if label == GAP_SYMBOL else label


def _describe_slot(position: int, words: Sequence[str]) -> str:
    distinct = sorted(set(words))
    return f"{position}: {', '.join(distinct[:2])}" + ", ..." * (len(distinct) > 2)


def _find_slot_errors(row: Row) -> list[bool]:
    """Compare by position if the lengths agree, as under a slot grammar, and otherwise by alignment."""
    reference, hypothesis = row["reference"].split(), row["hypothesis"].split()
    is_same_length = len(reference) == len(hypothesis)
    pairs = zip(reference, hypothesis, strict=True) if is_same_length else align_tokens(reference, hypothesis)
    return [expected != actual for expected, actual in pairs if expected != GAP_SYMBOL]


def _get_condition(row: Row) -> tuple[str, str]:
    return row["test_set"], MEAN if row["snr_db"] else row["noise"]


def _count_references(counts: PairCounts) -> Counter[str]:
    totals: Counter[str] = Counter()
    for (reference, _), count in counts.items():
        totals[reference] += count
    return totals


def _build_rate_cell(error_count: int, total_count: int) -> Cell:
    return NumericCell(100 * error_count / total_count, shade=-error_count / total_count) if total_count else ""
