"""Detection error trade-off (DET) curves of the task `verify`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes

from speechread.arrays import Floats
from speechread.files import read_lines
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import list_test_sets
from speechread.report.figures import STYLE, PlotContext, get_line_style, label_axes
from speechread.report.formats import Plot
from speechread.results.system_scores import SystemScores
from speechread.scoring.detection import DetectionTrials
from speechread.scoring.trial_lists import TARGET
from speechread.scoring.verification import TRIALS_DIRECTORY, format_score_file_name

TICK_PERCENTS = (0.1, 0.5, 2, 5, 10, 20, 40, 60, 80)
RATE_LIMITS = 0.0005, 0.9  # a rate outside them, such as 0, is drawn on the limit
MARGIN = 0.15  # beyond those limits, in standard deviations


def plot_det_curves(context: PlotContext, systems: Sequence[SystemScores]) -> Iterator[Plot]:
    """Yield a plot for each test set, with a panel for each SNR and a curve for each of `systems`."""
    for test_set in list_test_sets(systems, "eer"):
        panels: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        for counts in filter(None, (system.load_counts("eer").get(test_set) for system in systems)):
            for noise, snr_db in counts.by_condition:
                panels[f"{snr_db} dB" if snr_db else noise][noise, snr_db] = None
        with rc_context(STYLE):
            labels = [system.system for system in systems]
            figure = context.create_figure(f"DET curves, {test_set}", len(panels), labels)
            for axes, (title, conditions) in zip(figure.axes, panels.items(), strict=True):
                for index, system in enumerate(systems):
                    tested = [(CLEAN, "")] if system.metadata.deaf else list(conditions)
                    if trials := _read_trials(system, test_set, tested):
                        _draw_curve(axes, trials, index, system)
                _format_axes(axes, title)
            caption = (
                f"DET curves, {test_set}, with the noises pooled. A marker is at the default threshold. "
                f"A rate below {100 * RATE_LIMITS[0]:g}% is drawn on the edge. Dashed systems use no audio"
            )
            plot = context.save_figure(figure, f"{test_set}.det", caption)
        yield plot


def _read_trials(system: SystemScores, test_set: str, conditions: Sequence[tuple[str, str]]) -> DetectionTrials | None:
    """Pool the trials of `conditions`, pairs of noise and SNR; None if `system` lacks one."""
    directory = system.directory / TRIALS_DIRECTORY
    paths = [directory / format_score_file_name(test_set, *condition) for condition in conditions]
    if not all(path.is_file() for path in paths):
        return None
    is_target = [line.split()[2] == TARGET for line in read_lines(directory / f"{test_set}.trials")]
    scores = [float(line.split()[2]) for path in paths for line in read_lines(path)]
    return DetectionTrials(np.array(scores), np.tile(is_target, len(paths)))


def _draw_curve(axes: Axes, trials: DetectionTrials, index: int, system: SystemScores) -> None:
    curve = trials.compute_curve()
    x, y = _compute_deviates(curve.false_alarm_rates), _compute_deviates(curve.miss_rates)
    default_index = int(np.searchsorted(curve.thresholds, 0))
    style: dict[str, Any] = get_line_style(index) | {
        "markersize": 6,
        "linestyle": "--" if system.metadata.deaf else "-",
    }
    axes.plot(x, y, markevery=[default_index], label=system.system, linewidth=1.3, **style)


def _format_axes(axes: Axes, title: str) -> None:
    ticks, labels = _compute_deviates(np.array(TICK_PERCENTS) / 100), [f"{value:g}" for value in TICK_PERCENTS]
    low, high = _compute_deviates(np.array(RATE_LIMITS)) + np.array([-MARGIN, MARGIN])
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.plot([low, high], [low, high], color="gray", linewidth=0.5)
    axes.set(xlim=(low, high), ylim=(low, high))
    label_axes(axes, title, "false accepts %", "false rejects %")


def _compute_deviates(rates: Floats) -> Floats:
    """Map `rates` (N,), which are fractions, to standard normal deviates."""
    return np.array(list(map(NormalDist().inv_cdf, rates.clip(*RATE_LIMITS).tolist())))
