"""A test set's references and hypotheses as NIST's sclite reads them: trn, STM and CTM."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from speechread.config.condition_files import format_condition_name
from speechread.corpus.ctm import format_ctm_lines
from speechread.corpus.utterance import TimedWord, Utterance
from speechread.errors import format_names
from speechread.files import write_lines
from speechread.results.system_scores import SystemScores
from speechread.scoring.errors import count_errors, count_sclite_errors
from speechread.scoring.metrics import Row
from speechread.scoring.recording_ids import escape_recording_id
from speechread.scoring.transcript_files import NULL_WORD, escape_markup


def write_transcripts(
    directory: Path, scores: SystemScores, test_set: str, utterances: Mapping[str, Utterance]
) -> Iterator[str]:
    """Write `test_set`'s ref.trn and ref.stm to `directory`, and a trn and a CTM file per condition to hyp/.

    `utterances` maps ids to their speakers and times. Yields status lines.
    """
    conditions = defaultdict(list)
    for row in sorted(scores.read_table("hypotheses"), key=_get_utterance_id):
        if row["test_set"] == test_set and row["question"] == "sentence":
            conditions[format_condition_name(row["noise"], float(row["snr_db"]) if row["snr_db"] else None)].append(row)
    if not conditions:
        return
    references = next(iter(conditions.values()))
    write_lines(directory / "ref.trn", (_format_trn(row, "reference") for row in references))
    segments = (_format_stm(row, utterances[row["utterance"]]) for row in sorted(references, key=_get_recording_id))
    write_lines(directory / "ref.stm", segments)
    for name, rows in conditions.items():
        write_lines(directory / "hyp" / f"{name}.trn", (_format_trn(row, "hypothesis") for row in rows))
        sorted_rows = sorted(rows, key=_get_recording_id)
        lines = (line for row in sorted_rows for line in _format_ctm(row, utterances[row["utterance"]]))
        write_lines(directory / "hyp" / f"{name}.ctm", lines)
    yield f"references, and hypotheses for {format_names(list(conditions))}"
    for name, rows in conditions.items():
        if extra := sum(_count_extra_errors(row["reference"].split(), row["hypothesis"].split()) for row in rows):
            yield f"{name}: sclite will count {extra} more errors, since its substitution cost is higher"


def _count_extra_errors(reference: list[str], hypothesis: list[str]) -> int:
    if reference == hypothesis:
        return 0
    return count_sclite_errors(reference, hypothesis).errors - count_errors(reference, hypothesis).errors


def _get_utterance_id(row: Row) -> str:
    return escape_markup(row["utterance"])


def _get_recording_id(row: Row) -> str:
    return escape_recording_id(row["utterance"])


def _format_trn(row: Row, column: str) -> str:
    return f"{escape_markup(row[column])} ({_get_utterance_id(row)})"


def _format_stm(row: Row, utterance: Utterance) -> str:
    """Format an STM line. Each utterance is a separate recording, as in words.ctm."""
    duration = utterance.end - utterance.start
    speaker, text = escape_markup(utterance.speaker), escape_markup(row["reference"])
    return f"{_get_recording_id(row)} 1 {speaker} 0 {duration:.3f} {text}"


def _format_ctm(row: Row, utterance: Utterance) -> list[str]:
    times = [max(0, float(time) - utterance.start) for time in row["times"].split()]
    texts = list(map(escape_markup, row["hypothesis"].split()))
    stored = row.get("confidences", "").split()  # 0.1.0 has no such column
    confidences = [float(stored[index]) if stored else None for index in range(len(texts))]
    words = list(map(TimedWord, texts, times[::2], times[1::2], confidences, strict=True))
    return format_ctm_lines(_get_recording_id(row), words or [TimedWord(NULL_WORD, 0, 0)])
