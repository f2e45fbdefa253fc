"""The reader of a score directory, which `write_scores` wrote."""

import json
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from speechread.config.settings import parse_settings
from speechread.config.variants import SystemVariant
from speechread.errors import SpeechreadError
from speechread.files import iter_tsv, read_tsv
from speechread.results.columns import COLUMNS_FILE, Columns, read_columns
from speechread.results.score_directory import VARIANT_FILE, EvaluationMetadata
from speechread.results.sources import ScoreSources
from speechread.results.warning_summary import read_stored_warnings
from speechread.runtime.warning_records import WarningRecord
from speechread.scoring.comparison import SystemCounts, group_metric_counts
from speechread.scoring.metrics import Row


class SystemScores:
    """One system's scores in one experiment. Files are read on demand. `label` replaces the system's name."""

    def __init__(self, directory: Path, label: str | None = None) -> None:
        if not (directory / "tested.json").is_file():
            raise SpeechreadError(
                f"{directory} contains no scores (no tested.json); give a directory such as exp/grid/scores/seen/lips"
            )
        self.directory = directory
        self.experiment, self.stored_name = directory.resolve().parts[-2:]
        self.system = label or self.stored_name
        self.metadata: EvaluationMetadata = parse_settings(
            EvaluationMetadata, (directory / "tested.json").read_text("utf-8"), str(directory)
        )
        self._counts: dict[str, dict[str, SystemCounts]] = {}

    @cached_property
    def summary(self) -> list[Row]:
        """Its rows of results.tsv."""
        return [row | {"system": self.system} for row in self.read_table("summary")]

    def with_label(self, label: str) -> SystemScores:
        """Return the same scores under the name `label`."""
        return SystemScores(self.directory, label)

    def read_table(self, name: str) -> list[Row]:
        """Read the rows of `name`.tsv."""
        return read_tsv(self.directory / f"{name}.tsv")

    def has_note(self, note: str) -> bool:
        """Test whether any score has `note`, such as `oracle`, in its column `note`."""
        return any(note in row["note"].split() for row in self.summary)

    def load_counts(self, metric: str) -> dict[str, SystemCounts]:
        """Load the per-utterance counts of `metric`, by test set. The result is cached."""
        if metric not in self._counts:
            self._counts[metric] = self._read_counts(metric)
        return self._counts[metric]

    def _read_counts(self, metric: str) -> dict[str, SystemCounts]:
        test_sets = group_metric_counts(iter_tsv(self.directory / "utterances.tsv"), metric)
        return {name: SystemCounts(self.system, counts, self.metadata.deaf) for name, counts in test_sets.items()}

    @cached_property
    def variant(self) -> SystemVariant:
        """Its `like` and swept values. Release 0.1.0 stored none."""
        if not (path := self.directory / VARIANT_FILE).is_file():
            return SystemVariant(origin=self.stored_name)
        variant: SystemVariant = parse_settings(SystemVariant, path.read_text("utf-8"), str(path))
        return variant

    @cached_property
    def columns(self) -> Columns:
        """The corpus' extra columns, for the development and test utterances."""
        return read_columns(self.directory / COLUMNS_FILE)

    @cached_property
    def references(self) -> dict[str, set[tuple[str, str, str]]]:
        """The (utterance, trial kind, reference) of each trial, by test set."""
        references = defaultdict(set)
        for row in iter_tsv(self.directory / "hypotheses.tsv"):
            references[row["test_set"]].add((row["utterance"], row["question"], row["reference"]))
        return dict(references)

    @cached_property
    def sources(self) -> ScoreSources:
        return ScoreSources.load(self.directory)

    @property
    def warnings(self) -> list[WarningRecord]:
        return read_stored_warnings(self.directory)

    @property
    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = json.loads((self.directory / "config.json").read_bytes())
        return config
