"""The breakdown of an experiment's scores: its split, speakers and stream weights."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean

import pandas as pd

from speechread.errors import format_names
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.report.formats import Cell, NumericCell, ReportTable, format_count
from speechread.report.tables import build_rows
from speechread.results.frames import group_rows, pivot_in_order
from speechread.results.sorting import make_natural_sort_key
from speechread.results.sources import read_utt2spk
from speechread.results.system_scores import SystemScores
from speechread.scoring.comparison import is_lower_better
from speechread.scoring.metrics import Row, is_dev
from speechread.systems.store import read_stream_weights

PARTITIONS = ("train", "dev", "test")


def describe_split(system: SystemScores) -> str:
    """Describe the sizes of the partitions that `system` was trained and tested on; empty if it has no folds."""
    folds = {fold.name: fold for fold in system.sources.folds}.values()
    if not folds:
        return ""
    utt2spk = {key: speaker for fold in folds for key, speaker in fold.read_speakers("test").items()}
    speakers = format_count(len({*utt2spk.values()}), "new speaker" if system.metadata.new_speakers else "speaker")
    train, dev = (round(fmean(len(fold.read_speakers(name)) for fold in folds)) for name in ("train", "dev"))
    subject = f"Each of its {len(folds)} folds has about" if len(folds) > 1 else "It has"
    sizes = f"{train} for training and {dev} for development"
    return f"The split tests {len(utt2spk)} utterances by {speakers}. {subject} {sizes}."


def describe_unused_utterances(system: SystemScores) -> str:
    """Describe the corpus utterances that are in no partition of any fold of `system`; empty if there are none."""
    if system.sources.data is None:
        return ""
    folds = {fold.name: fold for fold in system.sources.folds}.values()
    used = {key for fold in folds for partition in PARTITIONS for key in fold.read_speakers(partition)}
    unused = Counter(speaker for key, speaker in read_utt2spk(system.sources.data).items() if key not in used)
    by_speaker = format_names([f"{count} by {speaker}" for speaker, count in unused.items()], max_count=12)
    return f"its split does not use {format_count(unused.total(), 'utterance')}: {by_speaker}" if unused else ""


def build_speaker_tables(systems: Sequence[SystemScores], metrics: Sequence[str]) -> Iterator[ReportTable]:
    """Tabulate the clean scores of `systems` by speaker, for each of `metrics` and each test set."""
    rows = [
        {**row, "system": system.system, "cell": _build_shaded_cell(row)}
        for system in systems
        for row in system.read_table("speakers")
        if row["metric"] in metrics and row["noise"] == CLEAN and not is_dev(row["test_set"])
    ]
    for (metric, test_set), group in group_rows(pd.DataFrame(rows), ["metric", "test_set"]) if rows else ():
        cells = pivot_in_order(group, "speaker", "system", "cell")
        counts = group.groupby("speaker")["count"].first().map(lambda count: NumericCell(int(count), "d"))
        cells.insert(0, "count", counts, allow_duplicates=True)
        body = sorted(build_rows(cells), key=lambda row: make_natural_sort_key(str(row[0])))
        caption = f"{metric} % for each speaker, {test_set}, clean"
        yield ReportTable(f"{metric}.{test_set}.speakers", caption, ["speaker", *cells.columns], body)


def _build_shaded_cell(row: Row) -> NumericCell:
    value = float(row["value"])
    return NumericCell(value, shade=-min(1, (value if is_lower_better(row["metric"]) else 100 - value) / 100))


def build_stream_weight_table(systems: Sequence[SystemScores]) -> ReportTable | None:
    """Tabulate the weights tuned on each fold's development set; None if none of `systems` is multi-stream."""
    body: list[list[Cell]] = []
    for system in systems:
        for fold in {fold.models: fold for fold in system.sources.folds}.values():
            if tuned := read_stream_weights(fold.model):
                cells = NumericCell(tuned.weight, "g"), NumericCell(tuned.weight * tuned.entropy_gain, "g")
                body.append([system.system, fold.name, tuned.first_stream, tuned.second_stream, *cells])
    caption = "The second stream's weight, at the lowest and highest normalized entropy of the first, whose weight is 1"
    headers = ["system", "fold", "first stream", "second stream", "entropy 0", "entropy 1"]
    return ReportTable("weights", caption, headers, body) if body else None
