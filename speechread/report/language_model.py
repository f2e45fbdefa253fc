"""The perplexity, out-of-vocabulary rate and tuned weights of the systems' language model."""

from collections.abc import Sequence
from statistics import fmean

from speechread.report.formats import Cell, NumericCell, ReportTable
from speechread.results.system_scores import SystemScores
from speechread.scoring.metrics import Row

NUMBER_FORMATS = {"perplexity": ".1f", "oov_rate": ".2f", "lm_weight": "g", "insertion_penalty": "g"}


def build_language_model_table(systems: Sequence[SystemScores]) -> ReportTable | None:
    """Tabulate each fold's language model scores and search weights; None if none of `systems` has such a model."""
    body: list[list[Cell]] = []
    for system in systems:
        for row in _read_rows(system):
            numbers = (NumericCell(float(row[column]), spec) for column, spec in NUMBER_FORMATS.items())
            body.append([system.system, row["test_set"], row["fold"], row["partition"], *numbers])
    caption = "The perplexity of the in-vocabulary words, the out-of-vocabulary rate, and the weights tuned on dev"
    headers = ["system", "test set", "fold", "partition", "perplexity", "OOV %", "LM weight", "insertion penalty"]
    return ReportTable("language_model", caption, headers, body) if body else None


def describe_language_model(systems: Sequence[SystemScores]) -> str:
    """Describe the first language model among `systems` on its first test set, as means over the folds."""
    for system in systems:
        if rows := [row for row in _read_rows(system) if row["partition"] == "test"]:
            rows = [row for row in rows if row["test_set"] == rows[0]["test_set"]]
            perplexity, oov_rate = (fmean(float(row[key]) for row in rows) for key in ("perplexity", "oov_rate"))
            return f"The test text has a perplexity of {perplexity:.1f}; {oov_rate:.1f}% of it is out of vocabulary."
    return ""


def _read_rows(system: SystemScores) -> list[Row]:
    return system.read_table("language_model") if (system.directory / "language_model.tsv").is_file() else []
