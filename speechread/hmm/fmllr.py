"""Feature-space MLLR (Gales, 1998): the affine transform under which a speaker's frames best fit a model's GMMs.

A transform is [A b], of shape (D, D + 1) as in Kaldi, and maps a frame x to A x + b.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.model import Hmm
from speechread.hmm.training_set import concatenate_aligned_frames
from speechread.row_updates import optimize_rows
from speechread.runtime.kernels import Kernel

SWEEP_COUNT = 40  # updates of each row, as in Kaldi
CHUNK_FRAMES = 256  # per matrix product, so that the outer products fit in the CPU cache


@dataclass(frozen=True)
class FmllrStatistics:
    """The terms of `optimize_rows`, over the extended frames [x, 1]."""

    frame_count: float
    linear: Floats  # (D, D + 1)
    quadratic: Floats  # (D, D + 1, D + 1)

    def add_statistics(self, other: FmllrStatistics) -> FmllrStatistics:
        """Return the statistics of these frames and those of `other`."""
        return FmllrStatistics(
            self.frame_count + other.frame_count, self.linear + other.linear, self.quadratic + other.quadratic
        )


class FmllrEstimator:
    """Estimates speakers' transforms for `hmm`, shrunk towards the identity with a weight of `prior_frames` frames."""

    def __init__(self, hmm: Hmm, prior_frames: float) -> None:
        self._hmm, self._prior = hmm, compute_fmllr_prior(hmm.gmms, prior_frames)

    def estimate_transform(
        self, utterances: Iterable[tuple[Floats, Mask, Ints]], transform: Floats | None = None
    ) -> Floats:
        """Estimate the transform (D, D + 1) from one speaker's frames (T, D), validity (T,) and HMM states (T,).

        Silence is skipped, since it says nothing of the speaker. `transform` is an earlier estimate, if there is one.
        """
        topology = self._hmm.topology
        pdf_ids = np.where(topology.is_silence_pdf[topology.state_pdf_ids], -1, topology.state_pdf_ids)
        blocks = (
            (frames, np.where(states < 0, -1, pdf_ids[states]))
            for frames, states in concatenate_aligned_frames(utterances)
        )
        statistics = accumulate_fmllr_statistics(self._hmm.gmms, blocks, transform)
        return estimate_fmllr(statistics.add_statistics(self._prior))


def apply_fmllr(transform: Floats, frames: Floats) -> Floats:
    """Apply `transform` (D, D + 1) to `frames` (T, D), in float32."""
    transform = transform.astype(np.float32, copy=False)
    adapted: Floats = frames @ transform[:, :-1].T + transform[:, -1]
    return adapted


def estimate_fmllr(statistics: FmllrStatistics) -> Floats:
    """Estimate the transform (D, D + 1) from `statistics`. With `compute_fmllr_prior` added, it always exists."""
    return optimize_rows(statistics.frame_count, statistics.linear, statistics.quadratic, SWEEP_COUNT)


def accumulate_fmllr_statistics(
    gmms: DiagGmmSet, blocks: Iterable[tuple[Floats, Ints]], transform: Floats | None = None
) -> FmllrStatistics:
    """Accumulate the statistics of `blocks` of unadapted frames (N, D) and their pdf ids (N,) in `gmms`.

    A negative pdf id skips its frame. The Gaussians' posteriors are those of the frames after `transform`, an earlier
    estimate; the new estimate replaces that one, and is not composed with it.
    """
    dimension = gmms.means.shape[2]
    rows, columns = np.tril_indices(dimension + 1)
    frame_count, linear, packed = 0, np.zeros((dimension, dimension + 1)), np.zeros((dimension, len(rows)))
    products = np.empty((CHUNK_FRAMES, len(rows)), np.float32)
    for frames, pdf_ids in blocks:
        frames, pdf_ids = frames[pdf_ids >= 0], pdf_ids[pdf_ids >= 0]
        adapted = frames if transform is None else apply_fmllr(transform, frames)
        scaled_means, precisions = gmms.compute_expected_parameters(adapted, pdf_ids)
        extended = np.hstack([frames, np.ones((len(frames), 1))], dtype=np.float32)
        frame_count += len(frames)
        for start in range(0, len(frames), CHUNK_FRAMES):
            chunk = extended[chunk_rows := slice(start, start + CHUNK_FRAMES)]
            _pack_outer_products(chunk, products)
            linear += scaled_means[chunk_rows].T @ chunk
            packed += precisions[chunk_rows].T @ products[: len(chunk)]
    quadratic = np.empty((dimension, dimension + 1, dimension + 1))
    quadratic[:, rows, columns] = quadratic[:, columns, rows] = packed
    return FmllrStatistics(float(frame_count), linear, quadratic)


@Kernel
def _pack_outer_products(frames: Floats, products: Floats) -> None:
    """Write the lower triangle of each of the outer products of `frames` (T, E) to a row of `products`."""
    for t in range(len(frames)):
        frame, offset = frames[t], 0
        for i in range(len(frame)):
            row, value = products[t, offset:], frame[i]
            for j in range(i + 1):
                row[j] = value * frame[j]
            offset += i + 1


def compute_fmllr_prior(gmms: DiagGmmSet, frame_count: float) -> FmllrStatistics:
    """Compute the expected statistics of `frame_count` frames drawn from `gmms`, with all pdfs equally likely.

    Their best transform is the identity, so adding them shrinks an estimate from few frames towards it.
    """
    is_active = gmms.weights > 0
    means, variances = gmms.means[is_active], gmms.variances[is_active]
    weighted_precisions = frame_count / len(gmms.weights) * gmms.weights[is_active][:, None] / variances
    extended = np.column_stack([means, np.ones(len(means))])
    quadratic = np.stack([(extended.T * weights) @ extended for weights in weighted_precisions.T])
    diagonal = np.arange(means.shape[1])
    quadratic[:, diagonal, diagonal] += weighted_precisions.T @ variances
    return FmllrStatistics(float(frame_count), (weighted_precisions * means).T @ extended, quadratic)
