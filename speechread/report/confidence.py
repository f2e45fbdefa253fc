"""The calibration of the systems' word confidences, and their rejection rates."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from speechread.report.formats import Cell, NumericCell, ReportTable
from speechread.results.system_scores import SystemScores
from speechread.scoring.confidence_metrics import CONFIDENCE_METRICS
from speechread.scoring.metrics import is_dev


def build_confidence_tables(systems: Sequence[SystemScores]) -> Iterator[ReportTable]:
    """Tabulate `CONFIDENCE_METRICS` of the calibrated `systems` by audio condition, for each test set."""
    cells: dict[str, dict[tuple[str, str, str], dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for system in systems:
        for row in system.summary:
            if row["metric"] in CONFIDENCE_METRICS and not is_dev(row["test_set"]):
                cell = NumericCell(float(row["value"]), interval=(float(row["ci_low"]), float(row["ci_high"])))
                cells[row["test_set"]][system.system, row["noise"], row["snr_db"]][row["metric"]] = cell
    headers = ["system", "noise", "SNR, dB", *(f"{metric} %" for metric in CONFIDENCE_METRICS)]
    for test_set, rows in cells.items():
        caption = (
            f"{test_set}: the word confidences' expected calibration error and area under the ROC curve, "
            "and the rejected utterances"
        )
        body: list[list[Cell]] = [[*key, *(row.get(m, "") for m in CONFIDENCE_METRICS)] for key, row in rows.items()]
        yield ReportTable(f"confidence.{test_set}", caption, headers, body)
