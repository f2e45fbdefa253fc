"""The layout and style that all plots share."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speechread.report.formats import SYNTHETIC_LABEL, Plot, make_file_stem
from speechread.scoring.intervals import Estimate

MAX_PANEL_COLUMNS = 3
PANEL_INCHES = 4.6, 3.6
LINE_INCHES = 0.2  # of a title or a legend
CHARACTER_INCHES = 0.068  # in a legend
# The lengths are coprime, so 84 systems differ, and any seven in a row differ in grayscale too.
COLORS = (*(f"C{index}" for index in range(10)), "black", "#1b3a8c")
MARKERS = "os^DvPX"
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10.5,
    "font.family": "serif",
    "font.serif": ["STIXGeneral", "Times New Roman"],  # suits a paper, and embeds 3 times as fast as the default
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.unicode_minus": False,
    "axes.titlesize": 10.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "speechread",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


@dataclass(frozen=True)
class PlotContext:
    """Where an experiment's plots go, and what their titles share."""

    directory: Path
    experiment: str
    is_synthetic: bool

    def create_figure(self, title: str, panel_count: int, labels: Sequence[str], column_count: int = 0) -> Figure:
        """Create a figure of `panel_count` panels, with room for `title` above and a legend of `labels` below.

        The margins are fixed in inches, since automatic layout would render the figure twice.
        """
        column_count = column_count or math.ceil(panel_count / math.ceil(panel_count / MAX_PANEL_COLUMNS))
        row_count = math.ceil(panel_count / column_count)
        width = max(PANEL_INCHES[0] * column_count + 0.8, _compute_entry_inches(labels))
        lines = textwrap.wrap(f"{self.experiment}: {title}", int(width / 0.085))
        lines += [f"({SYNTHETIC_LABEL})"] * self.is_synthetic
        top = 0.42 + LINE_INCHES * len(lines)
        bottom = 0.65 + LINE_INCHES * math.ceil(len(labels) / _count_legend_columns(labels, width))
        height = PANEL_INCHES[1] * row_count - 0.6 + top + bottom
        margins = {"left": 0.72 / width, "right": 1 - 0.15 / width, "bottom": bottom / height, "top": 1 - top / height}
        figure = Figure(figsize=(width, height))
        figure.subplots(row_count, column_count, gridspec_kw=margins | {"wspace": 0.22, "hspace": 0.3})
        for unused_axes in figure.axes[panel_count:]:
            unused_axes.remove()
        figure.suptitle("\n".join(lines), y=1 - 0.08 / height, fontsize=11, fontweight="bold")
        return figure

    def save_figure(self, figure: Figure, name: str, caption: str) -> Plot:
        """Add the legend to `figure`, and write it as EXPERIMENT.`name`.pdf and .svg, without timestamps."""
        # Not `get_legend_handles_labels`, which drops a label that starts with an underscore.
        artists = (artist for axes in figure.axes for artist in (*axes.lines, *axes.collections))
        entries = {label: artist for artist in artists if not (label := str(artist.get_label())).startswith("_child")}
        column_count = _count_legend_columns(list(entries), figure.get_figwidth())
        figure.legend(entries.values(), entries, loc="lower center", ncols=column_count, frameon=False, fontsize=9.5)
        stem = make_file_stem(".".join(filter(None, [self.experiment, name])))
        figure.savefig(self.directory / f"{stem}.pdf", metadata={"CreationDate": None})
        figure.savefig(self.directory / f"{stem}.svg", metadata={"Date": None})
        return Plot(stem, caption, (self.directory / f"{stem}.svg").read_text("utf-8"))


def get_line_style(index: int) -> dict[str, Any]:
    """Return the color and marker of the line `index`."""
    return {"color": COLORS[index % len(COLORS)], "marker": MARKERS[index % len(MARKERS)], "markersize": 4.5}


def draw_estimates(axes: Axes, positions: Sequence[float], estimates: Sequence[Estimate], **style: Any) -> None:
    """Draw a line through `estimates` at the x `positions`, with a bar for each interval."""
    values, lows, highs = np.array([(estimate.value, estimate.low, estimate.high) for estimate in estimates]).T
    axes.vlines(positions, lows, highs, color=style["color"], alpha=0.45, linewidth=0.9)
    axes.plot(positions, values, **{"linewidth": 1.3, **style})


def label_axes(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    """Set the texts of `axes`. Explicit positions stop Matplotlib from measuring every tick label."""
    axes.set_title(title, y=1)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_label_coords(0.5, -0.105)
    axes.yaxis.set_label_coords(-0.11, 0.5)
    axes.grid(alpha=0.25)


def _compute_entry_inches(labels: Sequence[str]) -> float:
    return 0.65 + CHARACTER_INCHES * max(map(len, labels))


def _count_legend_columns(labels: Sequence[str], width: float) -> int:
    """Return the most columns that fit in `width` inches. Matplotlib fills them in order, and sizes each by itself."""

    def measure_inches(count: int) -> float:
        return sum(_compute_entry_inches(column.tolist()) for column in np.array_split(labels, count))

    return max((count for count in range(1, len(labels) + 1) if measure_inches(count) <= width), default=1)
