"""The training set of an acoustic model: re-iterable, and stored on disk so that memory use is bounded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speechread.arrays import Floats, Ints, Mask, concatenate_blocks
from speechread.disk_list import DiskList
from speechread.hmm.initial_alignment import UNALIGNED

BLOCK_FRAMES = 4000  # so that a block is still in the CPU cache when it is used


@dataclass(frozen=True)
class TrainingUtterance:
    frames: Floats  # (T, D)
    valid: Mask  # (T,)
    words: tuple[str, ...]
    speaker: str
    alignment: Ints  # (T,) HMM states; all UNALIGNED if the transcript has no path


@dataclass(frozen=True)
class TrainingSet:
    """An immutable sequence of `TrainingUtterance`. Each iteration reads one utterance at a time.

    To change the frames, as a feature-space transform does, pass a generator over this set to `from_utterances`.
    """

    features: Sequence[tuple[Floats, Mask, tuple[str, ...], str]]  # the fields of each utterance but its alignment
    alignments: Sequence[Ints]
    scratch_directory: Path | None = None

    @classmethod
    def from_utterances(
        cls, utterances: Iterable[TrainingUtterance], scratch_directory: Path | None = None
    ) -> TrainingSet:
        """Consume `utterances` into temporary files in `scratch_directory`."""
        features = DiskList[tuple[Floats, Mask, tuple[str, ...], str]]((), scratch_directory)
        alignments = DiskList[Ints]((), scratch_directory)
        for utterance in utterances:
            features.append((utterance.frames, utterance.valid, utterance.words, utterance.speaker))
            alignments.append(utterance.alignment)
        return cls(features, alignments, scratch_directory)

    def replace_alignments(self, alignments: Iterable[Ints]) -> TrainingSet:
        """Return a set that shares these frames, with one of `alignments` (T,) for each utterance."""
        return TrainingSet(self.features, DiskList(alignments, self.scratch_directory), self.scratch_directory)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: int) -> TrainingUtterance:
        return TrainingUtterance(*self.features[index], self.alignments[index])

    def __iter__(self) -> Iterator[TrainingUtterance]:
        return (
            TrainingUtterance(*fields, states) for fields, states in zip(self.features, self.alignments, strict=True)
        )

    def iter_blocks(self, stride: int = 1) -> Iterator[tuple[Floats, Ints]]:
        """Yield the blocks of `concatenate_aligned_frames` for one of every `stride` frames of the whole set."""
        slices = ((u, slice(index % stride, None, stride)) for index, u in enumerate(self))
        return concatenate_aligned_frames((u.frames[rows], u.valid[rows], u.alignment[rows]) for u, rows in slices)


def concatenate_aligned_frames(utterances: Iterable[tuple[Floats, Mask, Ints]]) -> Iterator[tuple[Floats, Ints]]:
    """Concatenate the frames, validity and alignment of `utterances` into blocks of about BLOCK_FRAMES frames.

    Yields:
        Frames (N, D) and their HMM states (N,), which are UNALIGNED where a frame is invalid.
    """
    masked = ((frames, np.where(valid, alignment, UNALIGNED)) for frames, valid, alignment in utterances)
    return concatenate_blocks(masked, BLOCK_FRAMES)
