"""Aligning a table of clips, and writing the result as TextGrid and CTM files."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from speechread.corpus.ctm import format_ctm_lines
from speechread.corpus.table import MAX_LISTED_ERRORS
from speechread.corpus.textgrid import format_textgrid
from speechread.errors import SpeechreadError, raise_errors
from speechread.files import write_lines
from speechread.inference.alignment.clip_alignment import align_clip
from speechread.inference.alignment.table import AlignmentRow, RowsBySpeaker, read_alignment_rows
from speechread.inference.alignment.text_aligner import TextAligner, TextAlignment
from speechread.inference.progress import ProgressCallback
from speechread.inference.segmentation.clip_reader import ClipReader
from speechread.runtime.user_outputs import check_output_directory, stage_output_directory
from speechread.runtime.warning_records import log_warning
from speechread.scoring.recording_ids import assign_recording_ids

type ClipOpener = Callable[[Path, Path | None], ClipReader]  # from a clip and its separate audio file


class AlignmentSummary(NamedTuple):
    textgrids: dict[Path, Path]  # by clip
    errors: list[str]  # one for each clip that was not aligned


def align_table(
    aligner: TextAligner,
    table_path: Path,
    output_directory: Path,
    open_clip: ClipOpener,
    progress: ProgressCallback | None,
) -> AlignmentSummary:
    """Align the table at `table_path`, as `Model.align_table` describes. Raise if no clip can be aligned."""
    check_output_directory(output_directory)
    clips = read_alignment_rows(table_path, aligner.split_text)
    recording_ids, names = assign_recording_ids(list(map(str, clips))), _name_textgrids(clips)
    tier_names = ["words", "phones"] if aligner.has_phones else ["words"]
    if not aligner.has_phones:
        remedy = "give --lexicon to estimate them"
        log_warning("has no phones", table_path, f"no phone times: the model has whole words and no lexicon; {remedy}")
    summary, ctm_lines = AlignmentSummary({}, []), {name: list[str]() for name in tier_names}
    with stage_output_directory(output_directory) as staging_directory:
        for index, clip in enumerate(sorted(clips, key=lambda clip: recording_ids[str(clip)])):

            def report_progress(seconds: float, duration: float, index: int = index) -> None:
                if progress:
                    progress(index + (min(1, seconds / duration) if duration else 0), len(clips))

            report_progress(0, 0)
            try:
                alignments, duration = _align_speakers(aligner, clip, clips[clip], open_clip, report_progress)
            except SpeechreadError as error:
                summary.errors.append(str(error))
                continue
            tiers = {}
            for channel, (speaker, alignment) in enumerate(alignments.items(), start=1):
                for name, intervals in zip(tier_names, (alignment.words, alignment.phones), strict=False):
                    tiers[f"{speaker} - {name}" if speaker and len(alignments) > 1 else name] = intervals
                    ctm_lines[name] += format_ctm_lines(recording_ids[str(clip)], intervals, channel)
            write_lines(staging_directory / names[clip], format_textgrid(tiers, duration))
            summary.textgrids[clip] = output_directory / names[clip]
        if not summary.textgrids:
            raise_errors("no clip could be aligned", summary.errors, MAX_LISTED_ERRORS)
        for name, lines in ctm_lines.items():
            write_lines(staging_directory / f"{name}.ctm", lines)
    return summary


def _align_speakers(
    aligner: TextAligner, clip: Path, speakers: RowsBySpeaker, open_clip: ClipOpener, progress: ProgressCallback
) -> tuple[dict[str, TextAlignment], float]:
    """Return each speaker's alignment, and the duration of `clip` in seconds. An error names its row."""
    alignments, duration = {}, 0.0
    for speaker, speaker_rows in speakers.items():
        alignments[speaker] = alignment = TextAlignment([], [])
        for audio_path, group in groupby(speaker_rows, lambda row: row.audio_path):
            rows: Sequence[AlignmentRow] = list(group)
            row = rows[0]
            try:
                reader = open_clip(clip, audio_path)
                for row in rows:
                    result = align_clip(aligner, reader, row.words, row.start, row.end, progress, row.source_location)
                    alignment.words.extend(result.words)
                    alignment.phones.extend(result.phones)
                if alignment.words:
                    reader.check_sources()
            except SpeechreadError as error:
                raise SpeechreadError(f"{row.source_location}: {error}") from None
            duration = max(duration, reader.duration or reader.end)
    return alignments, duration


def _name_textgrids(clips: Collection[Path]) -> dict[Path, Path]:
    """Name each clip's TextGrid by its path below the clips' common directory; with its suffix, if the stem repeats."""
    root = os.path.commonpath(clip.parent for clip in clips)
    stems = {clip: clip.relative_to(root).with_suffix("") for clip in clips}
    counts = Counter(str(stem).casefold() for stem in stems.values())
    reserved = {str(clip.relative_to(root)).casefold() for clip in clips if clip.suffix}
    return {
        clip: Path(f"{stem}{clip.suffix if counts[key] > 1 or key in reserved else ''}.TextGrid")
        for clip, stem in stems.items()
        for key in [str(stem).casefold()]
    }
