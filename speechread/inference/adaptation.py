"""Adapting a stored model to a user's clips, and storing the result."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from speechread.corpus.table import MAX_LISTED_ERRORS
from speechread.disk_list import DiskList
from speechread.errors import SpeechreadError, raise_errors
from speechread.inference.adaptation_table import AdaptationClips, AdaptationRow, read_adaptation_rows
from speechread.inference.progress import ProgressCallback
from speechread.inference.segmentation.clip_reader import ClipReader
from speechread.inference.segmentation.sentence_segmenter import SentenceSegmenter
from speechread.runtime.user_outputs import check_output_directory, stage_output_directory
from speechread.systems.model_adaptation import AdaptationUtterance, adapt_recognizer, find_adaptable_vocabulary
from speechread.systems.store import save_recognizer
from speechread.systems.system import Recognizer

ERROR_TITLE = "no model was written; correct or remove these clips"


class AdaptationSummary(NamedTuple):
    """The numbers of utterances that a model was adapted on. A long clip without text has several."""

    labelled_count: int
    unlabelled_count: int


def adapt_model(
    recognizer: Recognizer,
    model_directory: Path,
    clips: AdaptationClips,
    output_directory: Path,
    open_clip: Callable[[Path], ClipReader],
    progress: ProgressCallback | None,
) -> AdaptationSummary:
    """Adapt `recognizer`, which was loaded from the absolute `model_directory`, as `Model.adapt` describes.

    Nothing is written if a clip cannot be used.
    """
    resolved = output_directory.resolve()
    if resolved.is_relative_to(model_directory) or model_directory.is_relative_to(resolved):
        raise SpeechreadError(
            f"--out ({output_directory}) overlaps the model's directory ({model_directory}); "
            "give a new directory, so that the unadapted model is kept"
        )
    check_output_directory(output_directory)
    rows = read_adaptation_rows(clips, find_adaptable_vocabulary(recognizer))
    segmenter, utterances, errors = SentenceSegmenter(recognizer), DiskList[AdaptationUtterance](), []
    for row_count, row in enumerate(rows, start=1):
        try:
            for utterance in _read_utterances(row, open_clip(row.path), segmenter):
                utterances.append(utterance)
        except SpeechreadError as error:
            errors.append(f"{row.source_location}: {error}")
        if progress:
            progress(row_count, len(rows))
    raise_errors(ERROR_TITLE, errors, MAX_LISTED_ERRORS)
    result = adapt_recognizer(recognizer, utterances)
    raise_errors(ERROR_TITLE, [f"{name}: {reason}" for name, reason in result.failures.items()], MAX_LISTED_ERRORS)
    with stage_output_directory(output_directory) as staging_directory:
        save_recognizer(staging_directory, result.recognizer)
    labelled_count = sum(row.words is not None for row in rows)
    return AdaptationSummary(labelled_count, len(utterances) - labelled_count)


def _read_utterances(
    row: AdaptationRow, reader: ClipReader, segmenter: SentenceSegmenter
) -> Iterator[AdaptationUtterance]:
    """Yield `row` as one utterance, or segment it as recognition does if it has neither text nor times."""
    if row.words is None and row.end == math.inf:
        segments = reader.iter_segments(segmenter)
        if (first := next(segments, None)) is None:
            raise SpeechreadError(f"{row.path}: no speech was found")
        yield AdaptationUtterance(row.source_location, first.streams)
        yield from (AdaptationUtterance(row.source_location, segment.streams) for segment in segments)
    else:
        yield AdaptationUtterance(row.source_location, reader.read_segment(row.start, row.end).streams, row.words)
