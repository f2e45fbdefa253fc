"""An experiment's scores as tables, with the published values next to them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from speechread.config.condition_files import CLEAN, PARTIAL_NOTE
from speechread.report.formats import SYNTHETIC_LABEL, Cell, NumericCell, ReportTable, ScoreAnnotations, format_markdown
from speechread.report.layout import TableLayout
from speechread.results.encoder_speakers import ENCODER_CAVEAT, ENCODER_NOTE
from speechread.results.frames import group_rows, pivot_in_order
from speechread.scoring.comparison import MEAN, is_lower_better
from speechread.scoring.metrics import Row, is_dev

LAYOUTS_FILE = "layouts.json"  # in tables/, so that `update-results` can format the tables again
DETAILS_OPENING_TAG = "<details><summary>More tables</summary>"
INFERIOR_LEGEND = "worse than the best (bold); p < 0.05, Holm"
MAX_TEST_SET_COLUMNS = 3  # with more, the test sets are the rows and the systems the columns


class ExperimentTables:
    """The tables of one experiment, from its `rows` of results.tsv and its `layout`.

    `annotate` takes a metric and a test set, and returns what needs the utterances' counts.

    Attributes:
        results: `rows`, with a numeric `value` and the added columns `label`, `cell` and `is_dev`.
        metrics: Those of the layout's metrics that occur in `rows`; if none does, the first that occurs.
    """

    def __init__(
        self, rows: Sequence[Row], layout: TableLayout, annotate: Callable[[str, str], ScoreAnnotations] = lambda *_: {}
    ) -> None:
        self.layout, self._annotate = layout, annotate
        self.results = pd.DataFrame([self._extend_row(row) for row in rows])
        present = list(self.results.metric.unique())
        self.metrics: list[str] = [metric for metric in layout.metrics if metric in present] or present[:1]
        self.is_synthetic = any("synthetic" in row["note"].split() for row in rows)
        self.synthetic_suffix = f" ({SYNTHETIC_LABEL})" if self.is_synthetic else ""
        self._labels = dict(zip(self.results.system, self.results.label, strict=True))
        self._partial_systems = {row["system"] for row in rows if PARTIAL_NOTE in row["note"].split()}
        tabulated = self.results[self.results.metric.isin(self.metrics) & (self.results.snr_db == "")]
        for key, group in group_rows(tabulated, ["metric", "test_set", "noise"]):
            marked = self._mark_cells(dict(zip(group.system, group.cell, strict=True)), *key)
            self.results.loc[group.index, "cell"] = pd.Series(list(marked.values()), group.index)

    def _mark_cells(
        self, cells: Mapping[str, NumericCell], metric: str, test_set: str, condition: str
    ) -> dict[str, NumericCell]:
        """Annotate `cells`, which are by system. The best score that is no oracle's is bold."""
        values = [round(cell.value, 7) for system, cell in cells.items() if self._labels[system] == system]
        best = (min if is_lower_better(metric) else max)(values, default=None)
        annotations, marked = self._annotate(metric, test_set).get(condition, {}), {}
        for system, cell in cells.items():
            is_inferior, deviation = annotations.get(system, (False, None))
            is_best = round(cell.value, 7) == best
            marked[system] = replace(cell, is_bold=is_best, is_starred=is_inferior, deviation=deviation)
        return marked

    def _extend_row(self, row: Row) -> dict[str, object]:
        entries = (
            p
            for p in self.layout.published
            if (p.system, p.metric, p.noise) == (row["system"], row["metric"], row["noise"])
        )
        published = next((entry.values[row["test_set"]] for entry in entries if row["test_set"] in entry.values), None)
        cell = NumericCell(
            float(row["value"]), interval=(float(row["ci_low"]), float(row["ci_high"])), published=published
        )
        label = row["system"] + " (oracle)" * ("oracle" in row["note"].split())
        return {**row, "value": cell.value, "cell": cell, "label": label, "is_dev": is_dev(row["test_set"])}

    def format_markdown(self, name: str) -> str:
        """Format the tables of the experiment `name` as Markdown, with the detail tables collapsed."""
        blocks = [f"### {': '.join(filter(None, [name, self.layout.title]))}{self.synthetic_suffix}"]
        blocks += [*(format_markdown(table) for table in self.score_tables if not table.is_detail), *self.remarks]
        if details := [format_markdown(table) for table in self.score_tables if table.is_detail]:
            blocks += [DETAILS_OPENING_TAG, *details, "</details>"]
        return "\n\n".join(blocks)

    @property
    def remarks(self) -> list[str]:
        """The chance levels, the lip encoder's caveat and the layout's remark."""
        chances = self.results[self.results.metric.str.endswith("_chance") & ~self.results.is_dev]
        levels = {
            f"{r['test_set']} {r['metric'].removesuffix('_chance')} {r['value']:.1f}%"
            for r in chances.to_dict("records")
        }
        chance_remark = f"Chance: {', '.join(sorted(levels))}." if levels else ""
        return list(filter(None, [chance_remark, self.encoder_remark, self.layout.remark]))

    @property
    def encoder_remark(self) -> str:
        """The caveat for the systems whose scores have ENCODER_NOTE; empty if there are none."""
        marked = self.results[self.results.note.str.contains(ENCODER_NOTE)].system.unique()
        return f"{', '.join(marked)}: {ENCODER_CAVEAT}." if len(marked) else ""

    @cached_property
    def score_tables(self) -> list[ReportTable]:
        """For each metric, its table by test set, then those by SNR."""
        tables = []
        for metric in self.metrics:
            results = self.results[self.results.metric == metric]
            by_test_set = _build_test_set_table(metric, results[results.snr_db == ""])
            by_snr = [
                table
                for test_set in results.test_set[results.snr_db != ""].unique()
                for table in self._build_snr_tables(metric, test_set, results[results.test_set == test_set])
            ]
            if has_many_test_sets(results):
                tables.append(
                    replace(self.build_headline_table(metric), name=f"{metric}.tests", caption=by_test_set.caption)
                )
                tables += [replace(table, is_detail=True) for table in (by_test_set.transpose(), *by_snr)]
            else:
                tables += [by_test_set, *by_snr]
        return tables

    def select_headline_scores(self, metric: str) -> dict[tuple[str, str], dict[str, NumericCell]]:
        """Select `metric` by test set and audio condition (`CLEAN`, `MEAN` or an effect chain), then by label."""
        scores = {}
        for test_set, results in group_rows(self._select_tests(metric), "test_set"):
            noisy = results[results.snr_db != ""].groupby("system").value
            means = noisy.mean()[noisy.size() == noisy.size().max()].to_dict()  # comparable only over the same noises
            for noise, rows in group_rows(results[results.snr_db == ""], "noise"):
                scores[test_set, noise] = dict(zip(rows.label, rows.cell, strict=True))
                if noise == CLEAN and means:  # a video-only system has its clean score in noise too
                    cells = {
                        r["system"]: NumericCell(means.get(r["system"], r["value"]))
                        for r in rows.to_dict("records")
                        if r["system"] in means or r["system"] not in self._partial_systems
                    }
                    marked = self._mark_cells(cells, metric, test_set, MEAN)
                    scores[test_set, MEAN] = {self._labels[system]: cell for system, cell in marked.items()}
        return scores

    def build_headline_table(self, metric: str) -> ReportTable:
        """Tabulate `metric` by system, test set and audio condition."""
        columns = {describe_condition(*key): cells for key, cells in self.select_headline_scores(metric).items()}
        results = self._select_tests(metric)
        body = build_rows(pd.DataFrame(columns, index=results.label.unique()))
        table = ReportTable("headline", "", [f"{metric} %", *columns], body, legend=INFERIOR_LEGEND)
        return table.transpose() if has_many_test_sets(results) else table

    def _select_tests(self, metric: str) -> pd.DataFrame:
        return self.results[(self.results.metric == metric) & ~self.results.is_dev]

    def _build_snr_tables(self, metric: str, test_set: str, results: pd.DataFrame) -> Iterator[ReportTable]:
        """Yield a table with a column per SNR and a row per system, then one with a row per system and noise."""
        means, noisy = compute_snr_curves(results), results[results.snr_db != ""]
        noises = {
            system: MEAN if len(names) > 1 else names[0]
            for system, names in noisy.groupby("system").noise.unique().items()
        }

        def build_row(system: Any, noise: str, values: Any) -> list[Cell]:
            key = system, metric, test_set, noise
            published = next(
                (p.values for p in self.layout.published if (p.system, p.metric, p.test_set, p.noise) == key), {}
            )
            is_video_only = noise == CLEAN and system not in self._partial_systems
            if is_video_only:  # a video-only system has its clean score at every SNR
                values = dict.fromkeys(values, values[CLEAN])
            cells = (NumericCell(v, published=published.get(snr)) if pd.notna(v) else "" for snr, v in values.items())
            return [self._labels[system], "any" if is_video_only else noise, *cells]

        name, caption = f"{metric}.{test_set}", f"{metric} against SNR, {test_set}"
        headers = [f"{metric} %, {test_set}", "noise", CLEAN, *(f"{snr} dB" for snr in means.columns[1:])]
        body = [
            build_row(system, noises.get(system, CLEAN), values) for system, values in means.to_dict("index").items()
        ]
        for index, condition in enumerate(means.columns, start=2):
            rows = dict(zip(means.index, body, strict=True))
            cells = {system: cell for system, row in rows.items() if isinstance(cell := row[index], NumericCell)}
            for system, cell in self._mark_cells(cells, metric, test_set, condition).items():
                rows[system][index] = cell
        yield ReportTable(f"{name}.snr", caption, headers, body, is_detail=is_dev(test_set), legend=INFERIOR_LEGEND)
        if MEAN in noises.values() and not is_dev(test_set):
            curves = pivot_in_order(noisy, ["system", "noise"], "snr_db", "value").join(means[CLEAN])
            by_noise: dict[Any, Any] = curves[means.columns].to_dict("index")
            body = [
                build_row(system, noise, values)
                for (system, noise), values in by_noise.items()
                if noises[system] == MEAN
            ]
            yield ReportTable(f"{name}.noises", f"{caption}, in each noise", headers, body, is_detail=True)


def format_experiment_tables(name: str, rows: Sequence[Row], layout: TableLayout) -> str:
    """Format the `rows` of results.tsv of the experiment `name` as Markdown tables, following `layout`."""
    return ExperimentTables(rows, layout).format_markdown(name)


def has_many_test_sets(results: pd.DataFrame) -> bool:
    """Test whether `results` has more than `MAX_TEST_SET_COLUMNS` test sets, not counting development sets."""
    return results.test_set[~results.is_dev].nunique() > MAX_TEST_SET_COLUMNS


def describe_condition(test_set: str, audio_condition: str) -> str:
    """Return the column label for `test_set` under `audio_condition`: `CLEAN`, `MEAN` or an effect chain."""
    if audio_condition == CLEAN:
        return test_set
    if test_set == "test":
        return "in noise" if audio_condition == MEAN else audio_condition
    return f"{test_set} in noise" if audio_condition == MEAN else f"{test_set}, {audio_condition}"


def build_rows(cells: pd.DataFrame) -> list[list[Cell]]:
    """Convert `cells` to the rows of a `ReportTable`, each led by its index label. Missing cells become empty."""
    return [[label, *row] for label, row in zip(cells.index, cells.to_numpy(object, na_value=""), strict=True)]


def list_snr_columns(results: pd.DataFrame) -> list[str]:
    """List `CLEAN`, then the values of the column `snr_db` of `results` in descending order."""
    return [CLEAN, *sorted(set(results.snr_db) - {""}, key=float, reverse=True)]


def compute_snr_curves(results: pd.DataFrame) -> pd.DataFrame:
    """Average `results`, of one metric and test set, over the noises.

    Returns:
        Percentages with a row per system and the columns of `list_snr_columns`; NaN where a system was not tested
        in every noise.
    """
    snrs = results.snr_db.mask(results.noise == CLEAN, CLEAN)
    groups = results.value.groupby([results.system, snrs])
    counts = groups.size().unstack()
    means = groups.mean().unstack().where(counts == counts.max())
    return means.reindex(index=results.system.unique(), columns=list_snr_columns(results))


def _build_test_set_table(metric: str, results: pd.DataFrame) -> ReportTable:
    """Tabulate a row per system and effect chain, and a column per test set and development set."""
    labels = results.label.where(results.noise == CLEAN, results.label + ", " + results.noise)
    cells = pivot_in_order(results.assign(label=labels), "label", "test_set", "cell")
    for name in filter(is_dev, cells.columns) if len(cells.columns) > 2 else ():  # to limit the table's width
        cells[name] = cells[name].map(lambda cell: replace(cell, interval=None), na_action="ignore")
    return ReportTable(
        metric,
        f"{metric}, in percent",
        [f"{metric} % [95% interval]", *cells.columns],
        build_rows(cells),
        legend=INFERIOR_LEGEND,
    )
