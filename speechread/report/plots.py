"""Plots of an experiment: scores against SNR, and Dean's Figures 1 and 2 for each fusion."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import rc_context

from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import CountsBySystem, describe_sample, list_test_sets, pool_conditions
from speechread.report.figures import STYLE, PlotContext, draw_estimates, get_line_style, label_axes
from speechread.report.formats import Plot
from speechread.report.tables import list_snr_columns
from speechread.results.frames import group_rows
from speechread.results.score_directory import SWEEP_COUNTS
from speechread.results.system_scores import SystemScores

PLOTTED_WEIGHTS = (0.25, 0.5, 0.75)
MAX_DODGE = 0.4  # of the distance between two SNRs; systems are shifted so that their intervals do not coincide
SNR_LABEL = "SNR (dB)"


@rc_context(STYLE)
def plot_snr_curves(context: PlotContext, systems: Sequence[SystemScores], metrics: Sequence[str]) -> Plot | None:
    """Plot each system's mean over the noises against SNR, with a panel per test set and metric; None if no noise."""
    panels = {
        (test_set, metric): curves
        for metric in metrics
        for test_set in list_test_sets(systems, metric)
        if len(curves := _pool_by_snr(systems, metric, test_set)) > 1
    }
    if not panels:
        return None
    figure = context.create_figure("scores against SNR", len(panels), [system.system for system in systems])
    offsets = (np.arange(len(systems)) - (len(systems) - 1) / 2) * min(0.05, MAX_DODGE / len(systems))
    for axes, ((test_set, metric), curves) in zip(figure.axes, panels.items(), strict=True):
        for index, system in enumerate(systems):
            points = {x: counts[system.system] for x, counts in enumerate(curves.values()) if system.system in counts}
            if points:
                estimates = [counts.estimate_rate(describe_sample(system, counts)[0]) for counts in points.values()]
                style = get_line_style(index) | {
                    "label": system.system,
                    "linestyle": "--" if system.metadata.deaf else "-",
                }
                draw_estimates(axes, [x + offsets[index] for x in points], estimates, **style)
        axes.set_xticks(range(len(curves)), list(curves))
        label_axes(axes, test_set, SNR_LABEL, f"{metric} %")
    for metric in metrics:  # a metric's panels share their scale
        group = [axes for axes, key in zip(figure.axes, panels, strict=True) if key[1] == metric]
        limits = [0, *(limit for axes in group for limit in axes.get_ylim())]
        for axes in group:
            axes.set_ylim(min(limits), max(limits))
    caption = "Scores against SNR, as the mean over the noises, with 95% intervals. Dashed systems use no audio"
    return context.save_figure(figure, "", caption)


def _pool_by_snr(systems: Sequence[SystemScores], metric: str, test_set: str) -> dict[str, CountsBySystem]:
    """Return the counts at each SNR in ascending order, then the clean ones."""
    tested = filter(None, (system.load_counts(metric).get(test_set) for system in systems))
    snrs = sorted({snr_db for counts in tested for _, snr_db in counts.by_condition if snr_db}, key=float)
    pooled = pool_conditions(systems, metric, test_set, is_by_snr=True)
    return {condition: pooled[condition] for condition in (*snrs, CLEAN)}


@rc_context(STYLE)
def plot_fusion(context: PlotContext, system: SystemScores) -> Plot:
    """Plot Dean's Figure 1 (errors at several weights) above Figure 2 (the best weight), per test set and trial kind.

    `system` is a late fusion, which has a sweep.tsv.
    """
    sweep = pd.DataFrame(system.read_table("sweep")).astype({"weight": float} | dict.fromkeys(SWEEP_COUNTS, int))
    panels = list(group_rows(sweep[sweep.part == "test"], ["test_set", "question"]))
    tuned_label = "oracle for each fold" if system.has_note("oracle") else "tuned on the development set"
    labels = [tuned_label] * (6 + len(PLOTTED_WEIGHTS))  # none is longer
    figure = context.create_figure(
        f"{system.system}, errors and weights against SNR", 2 * len(panels), labels, len(panels)
    )
    for index, ((test_set, question), rows) in enumerate(panels):
        columns = list_snr_columns(rows)[::-1]
        totals = rows.groupby([rows.snr_db.replace("", CLEAN), "weight"])[list(SWEEP_COUNTS)].sum()
        correct, count, used = (totals[name].unstack().loc[columns].to_numpy() for name in SWEEP_COUNTS)
        weights, errors = np.unique(rows.weight), 100 - 100 * correct / count
        by_snr = _pool_by_snr([system], f"{question}_id", test_set)
        tuned = [
            counts.estimate_rate(describe_sample(system, counts)[0])
            for snr in columns
            for counts in by_snr[snr].values()
        ]

        upper, lower = figure.axes[index], figure.axes[index + len(panels)]
        upper.plot(columns, errors[:, -1], "k-", label="first stream (alpha 1)")
        upper.plot(columns, errors[:, 0], "k--", label="second stream (alpha 0)")
        plotted = [np.abs(weights - weight).argmin() for weight in PLOTTED_WEIGHTS]
        lines = {f"alpha {weights[column]:g}": errors[:, column] for column in plotted}
        lines[tuned_label] = np.array([100 - estimate.value for estimate in tuned])
        for label, line in lines.items():
            upper.plot(columns, line, "o-", label=label, markersize=3, linewidth=2.5 if label == tuned_label else 1)
        upper.vlines(columns, [100 - e.high for e in tuned], [100 - e.low for e in tuned], color="C3", alpha=0.45)
        upper.plot(columns, errors.min(axis=1), "k:", label="best (oracle)")
        # Dean 4: fusion is catastrophic where it is worse than one of its streams alone.
        line_errors = np.array(list(lines.values()))
        catastrophic = np.nonzero(line_errors > np.minimum(errors[:, 0], errors[:, -1]) + 0.01)
        upper.scatter(
            catastrophic[1], line_errors[catastrophic], marker="x", color="red", zorder=3, label="catastrophic"
        )
        label_axes(upper, f"{question} identification ({test_set})", SNR_LABEL, "errors %")

        is_best = errors == errors.min(axis=1, keepdims=True)
        lowest, highest = weights[is_best.argmax(axis=1)], weights[::-1][is_best[:, ::-1].argmax(axis=1)]
        lower.fill_between(
            columns, lowest, highest, alpha=0.3, edgecolor="C0", linewidth=2, label="best weights (oracle)"
        )
        lower.plot(columns, used @ weights / used.sum(axis=1), "C3o-", label=tuned_label)
        lower.set_ylim(-0.03, 1.03)
        label_axes(lower, "", SNR_LABEL, "alpha, the first stream's weight")
    caption = f"{system.system}: errors at several weights, and the tuned weights, with 95% intervals"
    return context.save_figure(figure, system.system, caption)
