"""Edit distance and token alignment, as in Kaldi's compute-wer."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, dataclass

import kaldialign

GAP_SYMBOL = "<none>"  # in an aligned pair, the other side of an insertion or a deletion


@dataclass(frozen=True)
class ErrorCounts:
    words: int  # in the reference
    insertions: int
    deletions: int
    substitutions: int

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def hits(self) -> int:
        return self.words - self.deletions - self.substitutions


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    """Count the edits that turn the tokens of `reference` into those of `hypothesis`."""
    if not reference or reference == hypothesis:
        return ErrorCounts(len(reference), len(hypothesis) - len(reference), 0, 0)
    counts = kaldialign.edit_distance(reference, hypothesis)
    return ErrorCounts(len(reference), counts["ins"], counts["del"], counts["sub"])


def count_sclite_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    """Count edits as NIST's sclite does: a substitution costs 4, and an insertion or a deletion 3.

    At equal costs it prefers a substitution, then an insertion. kaldialign's `sclite_mode` has another order, and so
    gives other totals.
    """
    row = [
        (3 * index, index, 0, 0) for index in range(len(hypothesis) + 1)
    ]  # cost, insertions, deletions, substitutions
    for expected in reference:
        previous, row = row, [(row[0][0] + 3, 0, row[0][2] + 1, 0)]
        for index, actual in enumerate(hypothesis):
            edits = (
                (previous[index], (4, 0, 0, 1) if actual != expected else (0, 0, 0, 0)),
                (row[index], (3, 1, 0, 0)),
                (previous[index + 1], (3, 0, 1, 0)),
            )
            old, step = min(edits, key=lambda edit: edit[0][0] + edit[1][0])
            row.append((old[0] + step[0], old[1] + step[1], old[2] + step[2], old[3] + step[3]))
    return ErrorCounts(len(reference), *row[-1][1:])


def sum_error_counts(all_counts: Iterable[ErrorCounts]) -> ErrorCounts:
    """Sum `all_counts`, which must not be empty."""
    return ErrorCounts(*map(sum, zip(*map(astuple, all_counts), strict=True)))


def format_wer_line(counts: ErrorCounts, metric: str = "wer") -> str:
    """Format `counts` as Kaldi's compute-wer does, under the name `metric`."""
    return (
        f"%{metric.upper()} {100 * counts.errors / max(counts.words, 1):.2f} [ {counts.errors} / {counts.words}, "
        f"{counts.insertions} ins, {counts.deletions} del, {counts.substitutions} sub ]"
    )


def list_characters(words: Iterable[str]) -> list[str]:
    """List the code points of `words`, for the character error rate. As in Kaldi, spaces do not count."""
    return list("".join(words))


def count_keyword_errors(reference: Sequence[str], hypothesis: Sequence[str], keywords: Collection[str]) -> ErrorCounts:
    """Count the errors after removing all words but `keywords` from `reference` and `hypothesis`."""
    return count_errors([w for w in reference if w in keywords], [w for w in hypothesis if w in keywords])


def align_tokens(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """Align `reference` with `hypothesis` as pairs of tokens, with `GAP_SYMBOL` opposite an insertion or deletion."""
    if reference == hypothesis:
        return list(zip(reference, hypothesis, strict=True))
    pairs: list[tuple[str, str]] = kaldialign.align(reference, hypothesis, GAP_SYMBOL)
    return pairs


def mark_correct_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[bool]:
    """Return whether each word of `hypothesis` is aligned with the same word of `reference`."""
    return [expected == actual for expected, actual in align_tokens(reference, hypothesis) if actual != GAP_SYMBOL]
