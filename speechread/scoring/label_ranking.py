"""The ranking of utterances by how badly their texts fit, and its file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from speechread.files import iter_tsv, write_tsv


class LabelRow(NamedTuple):
    utterance: str
    speaker: str
    partition: str
    misfit: float  # 0 if no unit sequence fits better than the text; about 1 if another utterance's text fits as well
    threshold: float  # a higher `misfit` makes the utterance a suspect
    worst_word: str
    text: str

    @property
    def is_suspect(self) -> bool:
        return self.misfit > self.threshold

    @property
    def rank_key(self) -> tuple[float, str]:
        """A sort key that puts the largest excess over the threshold first."""
        return self.threshold - self.misfit, self.utterance


def write_label_rows(path: Path, rows: Iterable[LabelRow]) -> None:
    """Write `rows` to the TSV file `path`."""
    write_tsv(path, LabelRow._fields, (row._asdict() for row in rows))


def read_label_rows(path: Path) -> list[LabelRow]:
    """Read the rows that `write_label_rows` wrote to `path`."""
    cells = (row.values() for row in iter_tsv(path))
    return [
        LabelRow(utterance, speaker, partition, float(misfit), float(threshold), worst_word, text)
        for utterance, speaker, partition, misfit, threshold, worst_word, text in cells
    ]
