"""A stricter threshold for a speaker who is enrolled through an unfamiliar microphone or camera.

Speakers who share such a channel seem alike, so the development speakers' threshold would accept impostors. The channel
shows as a part of the embedding that no combination of training speakers explains.
"""

from dataclasses import dataclass, replace

import numpy as np

from speechread.arrays import Floats
from speechread.systems.speaker_embedding import SpeakerEmbedder
from speechread.systems.verifier_calibration import (
    ENROLLMENTS_PER_SPEAKER,
    MAX_ENROLLMENTS,
    EmbeddedUtterances,
    draw_enrollments,
)

# Chosen on Lombard GRID's development speakers, and on GRID, AN4 and FSDD as unfamiliar channels.
MISMATCH_DEVIATIONS = (1.2, 2.1)  # of the residual; between them, the threshold moves to the strict one
STRICT_FRACTION = 0.65  # of the similarity of an enrollment's own utterances
MAX_BASIS_FRACTION = 0.25  # of the embedding's dimension


@dataclass(frozen=True)
class MismatchDetector:
    """The field names are stored."""

    basis: Floats  # (K, E) orthonormal rows that span the training speakers' mean embeddings
    means: Floats  # (2,) of `_measure_residual` over the development speakers' enrollments
    deviations: Floats  # (2,)
    typical_similarity: Floats  # () of those enrollments' own utterances

    @classmethod
    def from_speakers(
        cls, embedder: SpeakerEmbedder, train: EmbeddedUtterances, dev: EmbeddedUtterances, enrollment_size: int
    ) -> MismatchDetector:
        """Estimate the basis on `train`, and its residuals on enrollments of `enrollment_size` utterances of `dev`."""
        basis = _estimate_basis(train)
        groups = list(dev.group_indices().values())[: MAX_ENROLLMENTS // ENROLLMENTS_PER_SPEAKER]
        draws = (draw_enrollments(dev.utterances, rows, enrollment_size, ENROLLMENTS_PER_SPEAKER) for rows in groups)
        enrollments = [dev.embeddings[rows] for speaker_draws in draws for _, rows in speaker_draws]
        residuals = np.array([_measure_residual(basis, embeddings) for embeddings in enrollments])
        inflation = np.sqrt((len(groups) + 1) / max(len(groups) - 1, 1))  # few speakers underestimate the spread
        similarities = [_measure_consistency(embedder, e) for e in enrollments if len(e) > 1]
        deviations = inflation * residuals.std(axis=0) + 1e-6
        return cls(basis, residuals.mean(axis=0), deviations, np.array(np.median(similarities or [0])))

    def replace_basis(self, train: EmbeddedUtterances) -> MismatchDetector:
        """Return the detector for an embedder that was trained again, on `train`, with no development set."""
        return replace(self, basis=_estimate_basis(train))

    def compute_offset(self, embedder: SpeakerEmbedder, embeddings: Floats, threshold: float) -> float:
        """Compute how far the similarity `threshold` rises for the speaker who is enrolled on `embeddings` (N, E)."""
        deviation = ((_measure_residual(self.basis, embeddings) - self.means) / self.deviations).max()
        similarity = _measure_consistency(embedder, embeddings) if len(embeddings) > 1 else self.typical_similarity
        mismatch = np.interp(deviation, MISMATCH_DEVIATIONS, (0, 1))
        return float(mismatch * max(STRICT_FRACTION * float(similarity) - threshold, 0))


def _estimate_basis(train: EmbeddedUtterances) -> Floats:
    speaker_means = np.array([train.embeddings[rows].mean(axis=0) for rows in train.group_indices().values()])
    rank = min(len(speaker_means) - 1, int(MAX_BASIS_FRACTION * speaker_means.shape[1]))
    return np.linalg.svd(speaker_means, full_matrices=False).Vh[:rank]


def _measure_residual(basis: Floats, embeddings: Floats) -> Floats:
    """Return the squared norm of the mean embedding's part outside `basis`, and that as a fraction of the whole."""
    mean = embeddings.mean(axis=0)
    residual = np.square(mean - (basis @ mean) @ basis).sum()
    return np.array([residual, residual / (mean @ mean + 1e-12)])


def _measure_consistency(embedder: SpeakerEmbedder, embeddings: Floats) -> float:
    """Return the median similarity of one of `embeddings` (N, E) to the mean of the others."""
    others = (embeddings.sum(axis=0) - embeddings) / (len(embeddings) - 1)
    return float(
        np.median(
            [embedder.compare_embeddings(*pair) for pair in zip(others[:, None], embeddings[:, None], strict=True)]
        )
    )
