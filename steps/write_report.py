"""Write report.html, and tables and plots for a paper."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.report.layout import TableLayout
from speechread.report.views import write_report
from speechread.runtime.command import run_main


def main(
    scores: Annotated[list[Path], Option(help="A score directory; repeat it")],
    tables: Annotated[Path, Option(help="The output directory for each experiment's tables and plots")],
    out: Annotated[Path, Option(help="The path of report.html")],
    layouts: Annotated[str, Option(help="Each experiment's layout, as JSON")] = "{}",
    title: Annotated[str, Option(help="The recipe's name")] = "results",
    reader_log: Annotated[Path | None, Option(help="The log of prepare_data, which describes the corpus")] = None,
    labels: Annotated[list[str] | None, Option(help="SYSTEM=FILE: an output of check_labels; repeatable")] = None,
) -> None:
    label_files = [(system, Path(file)) for system, file in (entry.split("=", maxsplit=1) for entry in labels or [])]
    write_report(out, tables, scores, parse_settings(dict[str, TableLayout], layouts), title, reader_log, label_files)


if __name__ == "__main__":
    run_main(main, __doc__)
