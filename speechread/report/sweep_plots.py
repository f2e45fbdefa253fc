"""Plots of a score against a swept parameter."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes

from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import describe_sample, describe_test_condition, iter_test_conditions, pool_conditions
from speechread.report.figures import STYLE, PlotContext, draw_estimates, get_line_style, label_axes
from speechread.report.formats import Plot
from speechread.results.system_scores import SystemScores
from speechread.scoring.metrics import get_dev_set_name

MIN_LOG_RATIO = 16  # of the largest value to the smallest, for a logarithmic axis
MAX_TICK_CHARACTERS = 60  # of all tick labels together


def plot_sweeps(
    context: PlotContext, systems: Sequence[SystemScores], baselines: Mapping[str, str], metric: str
) -> Iterator[Plot]:
    """Plot `metric` against each swept parameter of one experiment's `systems`, with their `baselines` by name."""
    families = defaultdict(list)
    for system in systems:
        families[system.directory.parent, system.variant.origin, system.variant.seed is None].append(system)
    titles = set()
    for family in families.values():
        first = family[0]
        name = first.system.replace(first.variant.suffix, "", 1)
        name = first.system if name in titles else name  # the same sweep in two runs
        titles.add(name)
        family_baselines = {baselines.get(system.system) for system in family}
        shown = [system for system in systems if {system.system} == family_baselines]
        for parameter in first.variant.parameters:
            swept = [system for system in family if parameter in system.variant.parameters]
            if len({system.variant.parameters[parameter] for system in swept}) > 1 and swept[0].load_counts(metric):
                yield _plot_sweep(context, name, parameter, swept, shown, metric)


def assign_positions(values: Sequence[str]) -> dict[str, float]:
    """Map `values` to x positions in ascending order: their numbers if all have one, and otherwise their indices."""
    try:
        numbers = {value: float(value) for value in values}
    except ValueError:
        numbers = {}
    if numbers and all(map(math.isfinite, numbers.values())):
        return dict(sorted(numbers.items(), key=lambda item: item[1]))
    return {value: index for index, value in enumerate(dict.fromkeys(values))}


@rc_context(STYLE)
def _plot_sweep(
    context: PlotContext,
    name: str,
    parameter: str,
    family: Sequence[SystemScores],
    baselines: Sequence[SystemScores],
    metric: str,
) -> Plot:
    positions = assign_positions([system.variant.parameters[parameter] for system in family])
    lines: dict[str, dict[str, float]] = defaultdict(dict)  # by the other parameters' values: each system's position
    for system in sorted(family, key=lambda system: positions[system.variant.parameters[parameter]]):
        others = [f"{key} {value}, " for key, value in system.variant.parameters.items() if key != parameter]
        lines["".join(others)][system.system] = positions[system.variant.parameters[parameter]]
    panels = [
        (test_set, condition, counts)
        for test_set, condition, counts in iter_test_conditions([*family, *baselines], metric)
        if family[0].system in counts and (condition == CLEAN or not family[0].metadata.deaf)
    ]
    labels = [f"{line}{partition}" for line in lines for partition in ("test", "dev")]
    labels += [f"{baseline.system}, test" for baseline in baselines]
    figure = context.create_figure(f"{name}, by its setting {parameter}", len(panels), labels)
    for axes, (test_set, condition, test) in zip(figure.axes, panels, strict=True):
        dev = pool_conditions(family, metric, get_dev_set_name(test_set)).get(condition, {})
        unit, sample = describe_sample(family[0], test[family[0].system])
        for index, (label, points) in enumerate(lines.items()):
            style = get_line_style(index)
            if tested := [key for key in points if key in test]:
                estimates = [test[key].estimate_rate(unit) for key in tested]
                draw_estimates(axes, [points[key] for key in tested], estimates, label=f"{label}test", **style)
            x, y = [points[key] for key in points if key in dev], [dev[key].value for key in points if key in dev]
            axes.plot(x, y, label=f"{label}dev", linestyle=":", markerfacecolor="white", **style)
        for baseline in (baseline for baseline in baselines if baseline.system in test):
            axes.axhline(test[baseline.system].value, color="0.35", linestyle="--", label=f"{baseline.system}, test")
        _set_ticks(axes, positions)
        label_axes(axes, describe_test_condition(test_set, condition), parameter, f"{metric} %")
    caption = f"{name}, by its setting {parameter}, with 95% intervals over {sample}. Choose on the dotted lines"
    return context.save_figure(figure, f"{name}.sweep.{parameter}", caption)


def _set_ticks(axes: Axes, positions: Mapping[str, float]) -> None:
    first, *_, last = positions.values()
    if first > 0 and last / first >= MIN_LOG_RATIO:
        axes.set_xscale("log")
        axes.minorticks_off()
    step = math.ceil(len(positions) / 10)
    shown = list(positions)[::step]
    width = max(MAX_TICK_CHARACTERS // len(shown), 6)
    labels = [value if len(value) <= width else textwrap.wrap(value, width - 1)[0] + "…" for value in shown]
    # Values such as lists of transforms may agree in their start; the systems' names number them too.
    if len(set(labels)) < len(labels):
        labels = [str(1 + step * index) for index in range(len(shown))]
    axes.set_xticks([positions[value] for value in shown], labels)
