"""Signs of wrong labels: utterances whose texts do not fit, and systems that are no better than `guess`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from speechread.errors import format_names
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.conditions import pool_conditions
from speechread.report.formats import Cell, NumericCell, ReportTable, format_count
from speechread.results.system_scores import SystemScores
from speechread.runtime.warning_records import WarningRecord
from speechread.scoring.comparison import run_paired_test
from speechread.scoring.label_ranking import LabelRow, read_label_rows
from speechread.scoring.metrics import is_dev

LABELS_FILE = "labels.csv"  # in tables/
MAX_PAGE_SUSPECTS = 500
BASELINE_SYSTEM = "guess"
MIN_BASELINE_RATIO = 0.5  # of the error rates; a system below it has learned, however few the test utterances
MAX_SPEAKER_MISFIT, MIN_SPEAKER_UTTERANCES = 0.6, 8  # for a speaker's median


@dataclass(frozen=True)
class LabelReview:
    rows: list[LabelRow]  # the worst first, with one for each utterance
    systems: list[str]  # whose features and alignments the check used

    @classmethod
    def from_files(cls, files: Sequence[tuple[str, Path]]) -> LabelReview:
        """Merge the (system, output of check_labels) pairs `files`. An utterance keeps its row in the first file."""
        rows = {row.utterance: row for _, path in reversed(files) for row in read_label_rows(path)}
        return cls(sorted(rows.values(), key=lambda row: row.rank_key), list(dict.fromkeys(name for name, _ in files)))

    @property
    def suspects(self) -> list[LabelRow]:
        return [row for row in self.rows if row.is_suspect]

    def build_table(self) -> ReportTable:
        """Tabulate every row, for `LABELS_FILE`."""
        headers = ["utterance", "speaker", "partition", "suspect", "misfit", "threshold", "worst_word", "text"]
        body: list[list[Cell]] = []
        for row in self.rows:
            numbers = NumericCell(row.misfit, ".3f"), NumericCell(row.threshold, ".3f")
            body.append([*row[:3], "yes" if row.is_suspect else "no", *numbers, row.worst_word, row.text])
        return ReportTable("labels", "", headers, body)

    def iter_warnings(self, table_path: str) -> Iterator[WarningRecord]:
        """Yield at most one warning for the suspects, and one for speakers; they refer to `table_path`."""
        if suspects := [row.utterance for row in self.suspects]:
            message = f"the text may be wrong for {len(suspects)} of {format_count(len(self.rows), 'utterance')}"
            yield WarningRecord("has suspect texts", "", f"{message}: {format_names(suspects, 3)}; see {table_path}")
        misfits = defaultdict(list)
        for row in self.rows:
            misfits[row.speaker].append(row.misfit)
        if speakers := sorted(
            speaker
            for speaker, values in misfits.items()
            if len(values) >= MIN_SPEAKER_UTTERANCES and median(values) > MAX_SPEAKER_MISFIT
        ):
            message = (
                f"most texts of {format_names(speakers)} fit little better than other clips' texts: either their rows "
                f"are shifted, or {' and '.join(self.systems)} cannot recognize them well enough to check"
            )
            yield WarningRecord("has speakers whose texts do not fit", "", message)


def iter_baseline_warnings(experiments: Mapping[str, Sequence[SystemScores]]) -> Iterator[WarningRecord]:
    """Yield a warning for each experiment with systems whose clean WER is not significantly below that of `guess`."""
    for experiment, systems in experiments.items():
        baseline = next((system for system in systems if system.stored_name == BASELINE_SYSTEM), None)
        test_sets = [name for name in baseline.load_counts("wer") if not is_dev(name)] if baseline else []
        if not baseline or not test_sets:
            continue
        counts = pool_conditions(systems, "wer", test_sets[0])[CLEAN]
        baseline_counts = counts.pop(baseline.system)
        if failed := [
            f"{name} ({candidate.value:.1f})"
            for name, candidate in counts.items()
            if candidate.value > MIN_BASELINE_RATIO * baseline_counts.value
            and candidate.utterances == baseline_counts.utterances
            and run_paired_test(baseline_counts, candidate, "utterance").direction != "better"
        ]:
            message = (
                f"in {experiment}, the WER of {format_names(failed)} is no better than that of {BASELINE_SYSTEM} "
                f"({baseline_counts.value:.1f}), a constant answer; check the texts and the tracking, or add data"
            )
            yield WarningRecord(f"is no better than {BASELINE_SYSTEM}", experiment, message)
