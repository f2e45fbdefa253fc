"""The systems of a swept `seed` as one system, whose errors are their mean."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from statistics import fmean

from speechread.config.variants import SEED_LABEL
from speechread.files import read_tsv
from speechread.results.system_scores import SystemScores
from speechread.runtime.warning_records import WarningRecord
from speechread.scoring.comparison import SystemCounts, average_seeds
from speechread.scoring.confidence_metrics import CONFIDENCE_METRICS
from speechread.scoring.intervals import Estimate
from speechread.scoring.metrics import CONDITION_COLUMNS, SCORE_COLUMNS, Row, build_score_row, pool_rows


class SeedAverage(SystemScores):
    """Its scores and counts are means over `seeds`. Its hypotheses and confusions are those of the first."""

    def __init__(self, seeds: Sequence[SystemScores], label: str) -> None:
        super().__init__(seeds[0].directory, label)
        self.seeds = seeds

    @cached_property
    def summary(self) -> list[Row]:
        notes = {tuple(map(row.get, CONDITION_COLUMNS)): row["note"] for row in self.seeds[0].summary}
        names = {"experiment": self.experiment, "system": self.system}
        rows = pool_rows(self.read_table("utterances"), CONDITION_COLUMNS, self.metadata.new_speakers)
        rows += self._average_confidence_scores()
        return [names | row | {"note": notes[tuple(map(row.get, CONDITION_COLUMNS))]} for row in rows]

    def _average_confidence_scores(self) -> list[Row]:
        """Average the scores that are not sums over utterances, and the bounds of their intervals."""
        groups = defaultdict(list)
        for row in (row for seed in self.seeds for row in seed.summary if row["metric"] in CONFIDENCE_METRICS):
            groups[tuple(row[column] for column in (*CONDITION_COLUMNS, "metric"))].append(row)
        rows = []
        for key, group in groups.items():
            value, low, high, count = (fmean(float(row[column]) for row in group) for column in SCORE_COLUMNS[1:])
            rows.append(build_score_row(CONDITION_COLUMNS, key, Estimate(value, low, high), count))
        return rows

    def read_table(self, name: str) -> list[Row]:
        if name == "speakers":
            return pool_rows(self.read_table("utterances"), (*CONDITION_COLUMNS, "speaker"))
        if name != "utterances":
            return super().read_table(name)
        trials = defaultdict(list)
        for row in (row for seed in self.seeds for row in seed.read_table(name)):
            trials[tuple(map(row.get, (*CONDITION_COLUMNS, "utterance", "metric")))].append(row)
        return [rows[0] | {"amount": str(fmean(float(row["amount"]) for row in rows))} for rows in trials.values()]

    def _read_counts(self, metric: str) -> dict[str, SystemCounts]:
        by_seed = [seed.load_counts(metric) for seed in self.seeds]
        return {
            test_set: SystemCounts(
                self.system,
                {
                    key: average_seeds([seed[test_set].by_condition[key] for seed in by_seed])
                    for key in first.by_condition
                },
                first.is_video_only,
            )
            for test_set, first in by_seed[0].items()
        }

    @property
    def warnings(self) -> list[WarningRecord]:
        return [record for seed in self.seeds for record in seed.warnings]

    def with_label(self, label: str) -> SeedAverage:
        return SeedAverage(self.seeds, label)


def merge_seeds(systems: Sequence[SystemScores]) -> list[SystemScores]:
    """Replace NAME-seed0, NAME-seed1 and so on among one run's `systems` with their average NAME.

    It is called NAME-seeds if NAME exists too, from a run without the sweep.
    """
    groups = defaultdict(list)
    for system in systems:
        seed = system.variant.seed
        groups[system.experiment, system.system.removesuffix(f"-{SEED_LABEL}{seed}"), seed is not None].append(system)
    return [
        SeedAverage(group, f"{name}-seeds" if (experiment, name, False) in groups else name) if is_swept else group[0]
        for (experiment, name, is_swept), group in groups.items()
    ]


def load_scores(directory: Path) -> SystemScores:
    """Load the score `directory` or, if its run's results.tsv has only its seeds, their average."""
    results = (path := directory.resolve()).parent.parent.parent / "results.tsv"
    rows = read_tsv(results) if results.is_file() else []
    names = dict.fromkeys(row.get("system", "") for row in rows if row.get("experiment") == path.parent.name)
    pattern = rf"{re.escape(path.name.removesuffix('-seeds'))}-{SEED_LABEL}\d+"
    if path.name in names or not (seeds := [name for name in names if re.fullmatch(pattern, name)]):
        return SystemScores(directory)
    return SeedAverage([SystemScores(path.with_name(name)) for name in seeds], path.name)
