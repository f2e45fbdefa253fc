"""Importing a user's matrices as streams, and checking that they were computed from the media of their condition."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechread.errors import SpeechreadError, format_names
from speechread.features.store import StreamTable, write_streams
from speechread.features.stream import Stream
from speechread.features.user.frame_times import assign_frame_times, get_frame_rate
from speechread.features.user.matrix_files import UserMatrix, iter_user_matrices
from speechread.files import write_lines

CLOCKS_DIRECTORY, DIGESTS_FILE = ".clocks", ".digests.json"  # in a media directory; the latter also in its shard
DURATION_TOLERANCE_SECONDS = 0.2  # windows and strides may lose this much of a clip
FRAME_RATE_TOLERANCE = 0.15  # relative deviation of a clip's feature rate from the median
MIN_SCORE = -1e4  # nats; it replaces log(0), which would make a frame invalid


def import_rule_output(
    shard: Path,
    directory: Path,
    media_directory: Path,
    references: Sequence[Path] = (),
    *,
    rate: float | None = None,
    utterance_ids: Mapping[str, str] | None = None,
    pdf_count: int | None = None,
) -> None:
    """Write the matrices that a user's rule made in `directory` from `media_directory` to the new `shard`.

    Args:
        references: The same rule's shards for the clean media, from which this output must differ.
        rate, pdf_count: As for `iter_rule_streams`.
        utterance_ids: The utterance id of each key in `media_directory`, if they differ.
    """
    digests: dict[str, str] = json.loads((media_directory / DIGESTS_FILE).read_bytes())
    ids = utterance_ids or {}
    digests = {ids.get(key, key): digest for key, digest in digests.items()}
    streams = ((ids.get(k, k), s) for k, s in iter_rule_streams(directory, media_directory, rate, pdf_count))
    clean = {key: value for path in references for key, value in json.loads((path / DIGESTS_FILE).read_bytes()).items()}
    unchanged_ids = {key for key, digest in digests.items() if clean.get(key) == digest}
    remedy = f"the rule must compute its output from the files in {media_directory}, and not look it up by id"
    write_streams(shard, refuse_clean_copies(streams, references, str(directory), remedy, unchanged_ids))
    write_lines(shard / DIGESTS_FILE, [json.dumps(digests)])


def iter_rule_streams(
    directory: Path, media_directory: Path, rate: float | None, pdf_count: int | None = None
) -> Iterator[tuple[str, Stream]]:
    """Yield the stream of each clip of `media_directory`, from a rule's matrices in `directory`.

    `rate` is as for `iter_timed_streams`. With `pdf_count`, each matrix must have that many columns of log scores.
    """
    clocks = dict(StreamTable([media_directory / CLOCKS_DIRECTORY], has_scp=False))
    pending = {key: key for key, clock in clocks.items() if clock.valid.any()}
    yield from ((key, Stream.create_empty()) for key in clocks if key not in pending)
    matrices = iter_user_matrices(directory, dict(pending))
    if pdf_count:
        matrices = (_validate_scores(matrix, pdf_count) for matrix in matrices)
    for key, stream in iter_timed_streams(matrices, clocks, rate):
        del pending[key]
        yield key, stream
    if pending:
        raise SpeechreadError(
            f"{directory} has no {'scores' if pdf_count else 'features'} for {format_names(sorted(pending))}; write "
            f"feats.scp, .ark files, or an .htk or .npy file named after each file in {media_directory}"
        )


def iter_timed_streams(
    matrices: Iterable[UserMatrix], clocks: Mapping[str, Stream], rate: float | None
) -> Iterator[tuple[str, Stream]]:
    """Yield the utterance id and stream of each of `matrices`, then raise if a length does not fit its clip.

    `rate` is in rows per second, and rows past a clip's end are dropped. If it is None, the rows span the clip.
    """
    lengths, dimensions = [], dict[int, str]()
    for matrix in matrices:
        clock = clocks[matrix.utterance_id]
        duration = len(clock) / get_frame_rate(clock)
        rows = matrix.values[: round(duration * rate)] if rate else matrix.values
        if len(rows) and dimensions.setdefault(rows.shape[1], matrix.location) and len(dimensions) > 1:
            dimension, location = next(iter(dimensions.items()))
            raise SpeechreadError(
                f"{matrix.location}: the dimension varies: it is {rows.shape[1]} here, and {dimension} in {location}; "
                "write a row per frame"
            )
        if matrix.exported is None and duration:
            lengths.append((matrix.location, len(rows), duration))
        yield matrix.utterance_id, assign_frame_times(clock, rows) if matrix.exported is None else matrix.exported
    expected_rate = rate or float(np.median([row_count / duration for _, row_count, duration in lengths] or [0]))
    for location, row_count, duration in lengths:
        tolerance_seconds = DURATION_TOLERANCE_SECONDS + (not rate) * FRAME_RATE_TOLERANCE * duration
        if abs(row_count - duration * expected_rate) > tolerance_seconds * expected_rate:
            raise SpeechreadError(
                f"{location}: the clip lasts {duration:.2f} s and has {row_count} rows, which is not "
                f"{expected_rate:.4g} per second; check the setting `rate`, and set it if the clips are padded"
            )


def refuse_clean_copies(
    streams: Iterable[tuple[str, Stream]],
    references: Sequence[Path],
    source: str,
    remedy: str,
    unchanged_ids: Iterable[str] = (),
) -> Iterator[tuple[str, Stream]]:
    """Yield `streams`, then raise if most of them equal the clean streams in the shards `references`.

    `source` and `remedy` are for the message. The utterances `unchanged_ids` have the clean media, and are exempt.
    """
    clean_streams, exempt_ids, is_copy = StreamTable(references), set(unchanged_ids), {}
    for key, stream in streams:
        if key in clean_streams and key not in exempt_ids and stream.valid.any():
            is_copy[key] = _has_equal_rows(stream, clean_streams[key])
        yield key, stream
    if 2 * len(copy_ids := sorted(filter(is_copy.get, is_copy))) > len(is_copy):
        raise SpeechreadError(
            f"{source} has the same values as the clean condition for {len(copy_ids)} of {len(is_copy)} utterances "
            f"({format_names(copy_ids, 2)}), so it would give clean scores under another name; {remedy}"
        )


def _has_equal_rows(first: Stream, second: Stream) -> bool:
    """Compare the rows that are valid in both streams: noise makes the frames of digital silence valid."""
    if first.values.shape != second.values.shape:
        return False
    rows = first.valid & second.valid
    return bool(rows.any()) and np.array_equal(first.values[rows], second.values[rows])


def _validate_scores(matrix: UserMatrix, pdf_count: int) -> UserMatrix:
    if len(matrix.values) and (column_count := matrix.values.shape[1]) != pdf_count:
        raise SpeechreadError(f"{matrix.location}: it has {column_count} columns, and pdfs.txt has {pdf_count} lines")
    if len(matrix.values) and matrix.values.min() >= 0 and np.allclose(matrix.values.sum(axis=1), 1, atol=0.01):
        raise SpeechreadError(f"{matrix.location}: its rows are probabilities; write their natural logarithms")
    return replace(matrix, values=np.maximum(matrix.values, np.float32(MIN_SCORE)))
