"""One experiment's tables, plots and listings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report import confusions, details, groups, utterances
from speechread.report.confidence import build_confidence_tables
from speechread.report.formats import Plot, ReportTable
from speechread.report.headline import Ranking
from speechread.report.language_model import build_language_model_table
from speechread.report.layout import TableLayout
from speechread.report.significance import SignificanceView, annotate_scores, compare_system_pairs, compare_test_sets
from speechread.report.tables import ExperimentTables, has_many_test_sets
from speechread.report.variants import (
    Baselines,
    VariantView,
    compare_variants,
    describe_missing_baselines,
    find_baselines,
)
from speechread.results.seed_averages import SeedAverage
from speechread.results.system_scores import SystemScores
from speechread.scoring.metrics import Row

NOTE_DESCRIPTIONS = {
    "oracle": "tuned on the test set, so an upper bound",
    "matched": "this noise type was used in training or tuning",
    "adapted": "speaker adaptation to the test speakers",
}


@dataclass(frozen=True)
class ExperimentSection:
    """The page's content for one experiment."""

    name: str
    title: str
    split: str
    scores: ExperimentTables
    headline: ReportTable
    headline_comparisons: list[SignificanceView]
    headline_notes: list[str]
    rankings: list[Ranking]
    variants: list[VariantView]
    remarks: list[str]
    plots: list[Plot]
    comparisons: list[SignificanceView]
    language_model: ReportTable | None
    weights: ReportTable | None
    fusion_plots: list[Plot]
    breakdowns: dict[str, list[ReportTable]]  # by heading; another analysis needs only an entry
    confusions: dict[str, list[ReportTable]]  # by system
    differences: list[ReportTable]
    worst_utterances: dict[str, list[utterances.UtteranceErrors]]  # by system

    @property
    def headline_variants(self) -> list[VariantView]:
        """Those of `variants` that are on the first test set."""
        return [view for view in self.variants if view.test_set == self.variants[0].test_set]

    @property
    def tables(self) -> list[ReportTable]:
        compared = (table for view in self.comparisons for table in (view.matrix, view.pairs))
        grouped = (table for tables in (*self.breakdowns.values(), *self.confusions.values()) for table in tables)
        scores = [self.headline, *self.scores.score_tables, *(view.table for view in self.variants)]
        return [*scores, *compared, *filter(None, [self.language_model, self.weights]), *grouped, *self.differences]


def build_section(
    plot_directory: Path, systems: Sequence[SystemScores], layout: TableLayout, baseline: str | None = None
) -> ExperimentSection:
    """Analyze one experiment's `systems`, and write their plots to `plot_directory`.

    Each system is tested against the one named `baseline` if there is one, and else against the one that it is `like`.
    """
    names = [system.system for system in systems]
    rows = [row for system in systems for row in system.summary]
    tables = ExperimentTables(rows, layout, cache(partial(annotate_scores, systems)))
    metrics = tables.metrics
    baselines = find_baselines(systems)
    if baseline and baseline in names:
        baselines = {name: baseline for name in names if name != baseline}
    system_views = [list(compare_system_pairs(systems, metric)) for metric in metrics]
    test_set_views = [view for system in systems if (view := compare_test_sets(system, metrics[0]))]
    rankings = [view.ranking for view in system_views[0] if view.ranking]
    trials = {system.system: utterances.read_test_trials(system) for system in systems}
    confused = {system.system: confusions.read_confusions(system) for system in systems}
    breakdowns = {
        **{
            f"Scores by {column}": list(groups.build_group_tables(systems, metrics[0], column))
            for column in groups.list_group_columns(systems)
        },
        "Scores for each speaker": list(details.build_speaker_tables(systems, metrics)),
        "Confidence and rejection": list(build_confidence_tables(systems)),
        "Errors by grammar slot": list(confusions.build_slot_error_tables(trials)),
        "Errors by word": list(confusions.build_word_error_tables(confused)),
    }
    plots, fusion_plots = _draw_plots(plot_directory, systems, tables, baselines)
    return ExperimentSection(
        name=systems[0].experiment,
        title=layout.title,
        split=details.describe_split(systems[0]),
        scores=tables,
        headline=tables.build_headline_table(metrics[0]),
        headline_comparisons=test_set_views
        if test_set_views and has_many_test_sets(tables.results)
        else system_views[0],
        headline_notes=[*_describe_seeds(systems), *describe_missing_baselines(systems, baselines)],
        rankings=rankings,
        variants=list(compare_variants(systems, baselines, metrics[0])),
        remarks=[*tables.remarks, *_describe_notes(systems)],
        plots=plots,
        comparisons=[*test_set_views, *(view for views in system_views for view in views)],
        language_model=build_language_model_table(systems),
        weights=details.build_stream_weight_table(systems),
        fusion_plots=fusion_plots,
        breakdowns={heading: group for heading, group in breakdowns.items() if group},
        confusions={name: list(confusions.build_confusion_tables(name, confused[name])) for name in names},
        differences=list(_list_differences(trials, baselines or {r.systems[0]: r.systems[1] for r in rankings[:1]})),
        worst_utterances={name: worst for name in names if (worst := utterances.find_worst_utterances(trials[name]))},
    )


def _draw_plots(
    directory: Path, systems: Sequence[SystemScores], tables: ExperimentTables, baselines: Baselines
) -> tuple[list[Plot], list[Plot]]:
    """Return the plots against SNR and swept parameters, and those of late fusions."""
    has_noise = any(tables.results.snr_db)
    has_claims = "eer" in tables.metrics
    if not has_noise and not has_claims and not any(system.variant.parameters for system in systems):
        return [], []
    # Importing Matplotlib takes longer than a report without plots.
    from speechread.report import det_plots, figures, plots, sweep_plots

    context = figures.PlotContext(directory, systems[0].experiment, tables.is_synthetic)
    curves = plots.plot_snr_curves(context, systems, tables.metrics) if has_noise else None
    sweeps = sweep_plots.plot_sweeps(context, systems, baselines, tables.metrics[0])
    fusions = [system for system in systems if has_noise and (system.directory / "sweep.tsv").is_file()]
    detections = det_plots.plot_det_curves(context, systems) if has_claims else ()
    return [*sweeps, *detections, *filter(None, [curves])], [plots.plot_fusion(context, system) for system in fusions]


def _list_differences(trials: dict[str, list[Row]], baselines: Baselines) -> Iterator[ReportTable]:
    """List each pair's clean differences on the first test set that both have."""
    for name, baseline in baselines.items():
        sides = [[row for row in trials[key] if row["noise"] == CLEAN] for key in (baseline, name)]
        tested = {row["test_set"] for row in sides[0]}
        if test_set := next((row["test_set"] for row in sides[1] if row["test_set"] in tested), None):
            first, second = ([row for row in rows if row["test_set"] == test_set] for rows in sides)
            table = utterances.build_difference_table([baseline, name], first, second)
            yield replace(table, caption=f"{test_set}, {table.caption}")


def _describe_notes(systems: Sequence[SystemScores]) -> Iterator[str]:
    for note, description in NOTE_DESCRIPTIONS.items():
        if noted_systems := [system.system for system in systems if system.has_note(note)]:
            yield f"{', '.join(noted_systems)}: {description}."


def _describe_seeds(systems: Sequence[SystemScores]) -> Iterator[str]:
    counts = sorted({len(system.seeds) for system in systems if isinstance(system, SeedAverage)} - {1})
    if counts:
        yield f"Mean ± standard deviation over {' or '.join(map(str, counts))} seeds; tests include that variance."
