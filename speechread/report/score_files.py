"""The output of `speechread score`: the errors of hypothesis files, and a paired test of each against the first."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from speechread.corpus.words import normalize_unicode
from speechread.errors import SpeechreadError, format_names
from speechread.report.formats import format_count
from speechread.report.significance import describe_verdict
from speechread.scoring.comparison import MetricCounts, correct_results, run_paired_test
from speechread.scoring.errors import (
    count_errors,
    count_sclite_errors,
    format_wer_line,
    list_characters,
    sum_error_counts,
)
from speechread.scoring.intervals import SamplingUnit
from speechread.scoring.transcript_files import (
    Transcript,
    TranscriptFileFormat,
    create_tokenizer,
    match_transcripts,
    read_transcripts,
    split_recordings,
)


def score_files(
    reference: Path,
    hypotheses: Sequence[Path],
    *,
    file_format: TranscriptFileFormat | None = None,
    unit: SamplingUnit = "utterance",
    use_characters: bool = False,
    use_sclite_costs: bool = False,
    is_case_sensitive: bool = False,
) -> Iterator[str]:
    """Yield a %WER line for each of `hypotheses`, then a sentence that compares each with the first.

    Args:
        reference: A file of transcripts, or a data directory, whose `segments` divide a CTM file's recordings.
        file_format: That of `hypotheses`; detected if None.
        unit: The sampling unit of the tests. `speaker` needs a utt2spk next to the reference.
        use_characters: Count characters instead of words.
        use_sclite_costs: Align with sclite's edit costs instead of Kaldi's.
    """
    directory = reference if reference.is_dir() else reference.parent
    references = read_transcripts(reference / "text", "text") if reference.is_dir() else read_transcripts(reference)
    segments = _read_segments(directory / "segments") if reference.is_dir() else {}
    ids = tuple(references)
    speakers = _read_speakers(directory / "utt2spk", ids) if unit == "speaker" else ids
    tokenize = create_tokenizer((entry.text for entry in references.values()), is_case_sensitive)
    metric = "cer" if use_characters else "wer"

    def list_tokens(transcript: Transcript | None) -> Sequence[str]:
        words = tokenize(transcript.text) if transcript else ()
        return list_characters(words) if use_characters else words

    reference_tokens = [list_tokens(references[key]) for key in ids]
    if not any(reference_tokens):
        raise SpeechreadError(f"{reference} has ids, but no words")
    # Every file is validated before the first line is printed.
    matched = [
        match_transcripts(path, split_recordings(read_transcripts(path, file_format), segments), ids)
        for path in hypotheses
    ]
    all_counts = []
    for path, transcripts in zip(hypotheses, matched, strict=True):
        pairs = zip(reference_tokens, (list_tokens(transcripts.get(key)) for key in ids), strict=True)
        errors = [(count_sclite_errors if use_sclite_costs else count_errors)(*pair) for pair in pairs]
        yield f"{format_wer_line(sum_error_counts(errors), metric)} {path}"
        amounts, counts = np.array([(entry.errors, entry.words) for entry in errors], float).T
        all_counts.append(MetricCounts(metric, ids, speakers, amounts, counts))
    results = {index: run_paired_test(all_counts[0], all_counts[index], unit) for index in range(1, len(all_counts))}
    for index, result in correct_results(results).items():
        sample = format_count(result.unit_count, unit)
        yield f"{hypotheses[index]} against {hypotheses[0]}, paired over {sample}: {describe_verdict(result)}."


def _read_speakers(path: Path, utterance_ids: Sequence[str]) -> tuple[str, ...]:
    if not path.is_file():
        raise SpeechreadError(f"--by speaker needs {path}, with an utterance id and its speaker on each line")
    utt2spk = read_transcripts(path, "text")
    if missing := [key for key in utterance_ids if key not in utt2spk or not utt2spk[key].text]:
        raise SpeechreadError(f"{path} lacks the speaker of {format_names(missing)}")
    return tuple(normalize_unicode(utt2spk[key].text) for key in utterance_ids)


def _read_segments(path: Path) -> dict[str, tuple[str, float, float]]:
    segments = {}
    for key, entry in read_transcripts(path, "text").items() if path.is_file() else ():
        try:
            recording_id, start, end = entry.text.split()[:3]
            segments[key] = recording_id, float(start), float(end) if float(end) >= 0 else np.inf  # Kaldi's -1
        except ValueError:
            raise SpeechreadError(f"{entry.source_location}: expected 'utterance recording start end'") from None
    return segments
