"""Single utterances: a system's worst, and those on which two systems differ."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from speechread.corpus.utterance import Utterance
from speechread.files import iter_tsv
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.confusions import replace_gap
from speechread.report.formats import Cell, NumericCell, ReportTable
from speechread.results.system_scores import SystemScores
from speechread.scoring.errors import align_tokens, count_errors
from speechread.scoring.metrics import Row, is_dev

MAX_WORST_UTTERANCES = 5
MAX_PAGE_ROWS = 8
# Every system's trials are in memory at once, and their word times and confidences would double that.
TRIAL_FIELDS = ("test_set", "noise", "snr_db", "utterance", "question", "reference", "hypothesis", "failure")


@dataclass(frozen=True)
class UtteranceErrors:
    utterance: str
    test_set: str
    pairs: list[tuple[str, str]]  # (reference, hypothesis) words; one is empty at an insertion or a deletion
    failure: str

    @property
    def error_count(self) -> int:
        return sum(reference != hypothesis for reference, hypothesis in self.pairs)


def read_test_trials(system: SystemScores) -> list[Row]:
    """Read the rows of hypotheses.tsv of `system` that are not of a development set, with `TRIAL_FIELDS`."""
    rows = iter_tsv(system.directory / "hypotheses.tsv")
    return [{name: row[name] for name in TRIAL_FIELDS} for row in rows if not is_dev(row["test_set"])]


def find_worst_utterances(trials: Iterable[Row]) -> list[UtteranceErrors]:
    """Find the `MAX_WORST_UTTERANCES` clean sentences among `trials` that have the most word errors."""
    utterances = []
    for row in trials:
        if (row["noise"], row["question"]) == (CLEAN, "sentence") and row["reference"] != row["hypothesis"]:
            alignment = align_tokens(row["reference"].split(), row["hypothesis"].split())
            pairs = [(replace_gap(reference), replace_gap(hypothesis)) for reference, hypothesis in alignment]
            utterances.append(UtteranceErrors(row["utterance"], row["test_set"], pairs, row["failure"]))
    return sorted(utterances, key=lambda utterance: -utterance.error_count)[:MAX_WORST_UTTERANCES]


def format_recording_url(utterance: Utterance) -> str:
    """Format the file URL of the video or else the audio of `utterance`, with its times as a media fragment."""
    path = utterance.recording.video or utterance.recording.audio
    return f"{path.absolute().as_uri()}#t={utterance.start:.2f},{utterance.end:.2f}" if path else ""


def build_difference_table(names: Sequence[str], first: Sequence[Row], second: Sequence[Row]) -> ReportTable:
    """List the trials on which two systems' hypotheses differ, with the largest difference in errors first.

    Args:
        names: Of the two systems.
        first, second: Their rows of hypotheses.tsv, each for one test set. A video-only system's clean hypothesis
            applies to every noise.
    """
    sides = [dict(_key_trials(rows)) for rows in (first, second)]
    is_clean_only = [all(row["noise"] == CLEAN for row in rows) for rows in (first, second)]
    differences = []
    for (noise, snr_db, *trial), row in sides[is_clean_only[0]].items():
        keys = [(CLEAN, "", *trial) if is_clean else (noise, snr_db, *trial) for is_clean in is_clean_only]
        hypotheses = [side[key]["hypothesis"] for side, key in zip(sides, keys, strict=True) if key in side]
        if len({*hypotheses}) == 2:
            separator = ", " if row["question"] == "phones" else None
            reference, *outputs = (text.split(separator) if text else [] for text in (row["reference"], *hypotheses))
            change = count_errors(reference, outputs[1]).errors - count_errors(reference, outputs[0]).errors
            cells: list[Cell] = [row["utterance"], f"{noise} {snr_db} dB" if snr_db else noise, row["reference"]]
            cells += [*hypotheses, NumericCell(change, "+d", shade=-0.5 * ((change > 0) - (change < 0)))]
            differences.append((change, cells))
    changes = [change for change, _ in differences]
    caption = (
        f"{names[1]} against {names[0]}: {len(changes)} hypotheses differ; "
        f"it has fewer errors in {sum(c < 0 for c in changes)}, and more in {sum(c > 0 for c in changes)}"
    )
    rows = [cells for _, cells in sorted(differences, key=lambda difference: -abs(difference[0]))]
    headers = ["utterance", "condition", "reference", *names, "errors"]
    return ReportTable(f"{names[1]}.{names[0]}.differences", caption, headers, rows, max_page_rows=MAX_PAGE_ROWS)


def _key_trials(rows: Iterable[Row]) -> Iterator[tuple[tuple[str, ...], Row]]:
    """Number the trials of an utterance, since the task cut_words has several."""
    occurrences: Counter[tuple[str, ...]] = Counter()
    for row in rows:
        occurrences[key := (row["noise"], row["snr_db"], row["utterance"], row["question"])] += 1
        yield (*key, str(occurrences[key])), row
