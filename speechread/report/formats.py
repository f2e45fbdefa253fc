"""Report tables, and their serialization as Markdown, CSV and LaTeX, with text escaped for each."""

import csv
import hashlib
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from tabulate import tabulate

SYNTHETIC_LABEL = "synthetic data; not a measure of accuracy"
MAX_STEM_LENGTH = 150
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*`'"}  # braces prevent ligatures and optional arguments
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "-": "-{}"}
)


@dataclass(frozen=True)
class NumericCell:
    value: float
    format_spec: str = ".1f"
    interval: tuple[float, float] | None = None
    published: float | None = None
    deviation: float | None = None  # the standard deviation over training seeds
    is_bold: bool = False  # in HTML and LaTeX
    is_starred: bool = False  # in LaTeX; the table's legend says what is significant
    # These apply to the HTML page only.
    shade: float = 0  # from -1 (worse) to 1 (better)
    tooltip: str = ""

    @property
    def value_text(self) -> str:
        return _format_number(self.value, self.format_spec)

    @property
    def deviation_text(self) -> str:
        return "" if self.deviation is None else f"± {_format_number(self.deviation, self.format_spec.lstrip('+'))}"

    @property
    def interval_text(self) -> str:
        if self.interval is None:
            return ""
        low, high = (_format_number(bound, self.format_spec.lstrip("+")) for bound in self.interval)
        return f"[{low}, {high}]" if all(map(math.isfinite, self.interval)) else "[unbounded]"

    @property
    def published_text(self) -> str:
        return "" if self.published is None else f"(paper {self.published:g})"

    def __str__(self) -> str:
        return " ".join(filter(None, [self.value_text, self.deviation_text, self.interval_text, self.published_text]))


class ScoreAnnotation(NamedTuple):
    """What a score's cell shows that results.tsv lacks."""

    is_inferior: bool  # significantly worse than the best system
    deviation: float | None


ScoreAnnotations = dict[str, dict[str, ScoreAnnotation]]  # by audio condition or SNR, then by system
Cell = str | NumericCell


@dataclass(frozen=True)
class ReportTable:
    name: str  # gives the stem of its CSV and LaTeX files
    caption: str
    headers: list[str]
    rows: list[list[Cell]]
    is_detail: bool = False  # collapsed by default
    legend: str = ""  # what a starred cell means
    max_page_rows: int | None = None  # the files have all rows

    @property
    def file_stem(self) -> str:
        return make_file_stem(self.name)

    @property
    def is_numeric_column(self) -> list[bool]:
        """For each column, whether it contains a number."""
        return [any(isinstance(row[index], NumericCell) for row in self.rows) for index in range(len(self.headers))]

    def transpose(self) -> ReportTable:
        """Swap rows and columns; the first column becomes the header."""
        first, *rest = zip(self.headers, *self.rows, strict=True)
        return replace(self, headers=list(map(str, first)), rows=list(map(list, rest)))


@dataclass(frozen=True)
class Plot:
    stem: str  # of its PDF and SVG files
    caption: str
    svg: str


def make_file_stem(name: str) -> str:
    """Return `name` if it is a portable file name. A user's label may not be; it is then escaped and hashed."""
    stem = re.sub(r"[^\w.-]+", "_", name, flags=re.ASCII)[:MAX_STEM_LENGTH]
    return name if stem == name else f"{stem}.{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _format_number(value: float, format_spec: str) -> str:
    """Discard floating-point error first, so that one ratio rounds the same way however it was computed."""
    return format(round(value, 7), format_spec)


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, which is pluralized with an s."""
    return f"{count} {noun}{'s' * (count != 1)}"


def format_markdown(table: ReportTable) -> str:
    """Format `table` as GitHub Markdown."""

    def format_cell(cell: Cell) -> str:
        return re.sub(r"[\\|<*`&$~]|(?<=\])\(|\b_|_\b", r"\\\g<0>", str(cell))

    body = [[format_cell(cell) for cell in row] for row in table.rows]
    return tabulate(body, list(map(format_cell, table.headers)), tablefmt="github", disable_numparse=True)


def format_csv(table: ReportTable) -> str:
    """Format `table` as CSV with one number per cell, and a byte-order mark so that spreadsheets detect UTF-8."""
    columns = [
        column
        for index, header in enumerate(table.headers)
        for column in _split_column(header, [row[index] for row in table.rows])
    ]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return "\ufeff" + text.getvalue().removesuffix("\n")


def _split_column(header: str, cells: list[Cell]) -> Iterator[list[str]]:
    yield [
        _escape_text(header),
        *(_escape_text(cell) if isinstance(cell, str) else _format_value(cell.value) for cell in cells),
    ]
    numbers = [cell if isinstance(cell, NumericCell) else NumericCell(0) for cell in cells]
    extras = {
        "low": [number.interval and number.interval[0] for number in numbers],
        "high": [number.interval and number.interval[1] for number in numbers],
        "deviation": [number.deviation for number in numbers],
        "paper": [number.published for number in numbers],
    }
    for name, values in extras.items():
        if any(value is not None for value in values):
            yield [_escape_text(f"{header} {name}"), *map(_format_value, values)]


def _format_value(value: float | None) -> str:
    return f"{round(value, 4) + 0.0:.10g}" if value is not None and math.isfinite(value) else ""


def _escape_text(text: str) -> str:
    """Prefix an apostrophe, so that a spreadsheet neither evaluates =1+1 nor converts 007 to a number."""
    return text if not text or text[0].isalpha() else f"'{text}"


def format_latex(table: ReportTable) -> str:
    """Format `table` as a LaTeX tabular that needs no package."""

    def format_cell(cell: Cell) -> str:
        if isinstance(cell, str):
            return cell.translate(LATEX_ESCAPES)
        value = rf"\textbf{{{cell.value_text}}}" if cell.is_bold else cell.value_text
        value += r"$^*$" * cell.is_starred
        return (value + str(cell).removeprefix(cell.value_text)).replace("-", "$-$").replace("±", r"$\pm$")

    head, *body = (" & ".join(map(format_cell, row)) + r" \\" for row in [list[Cell](table.headers), *table.rows])
    alignment = "".join("r" if is_numeric else "l" for is_numeric in table.is_numeric_column)
    opening = [f"% {' '.join(table.caption.split())}", rf"\begin{{tabular}}{{{alignment}}}"]
    is_starred = any(isinstance(cell, NumericCell) and cell.is_starred for row in table.rows for cell in row)
    legend = rf"\multicolumn{{{len(table.headers)}}}{{l}}{{\footnotesize $^*$ {format_cell(table.legend)}}} \\"
    return "\n".join([*opening, r"\hline", head, r"\hline", *body, r"\hline", *[legend] * is_starred, r"\end{tabular}"])
