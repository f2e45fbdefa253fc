"""Tying triphone states with a decision tree (Young, Odell and Woodland, 1994), whose questions come from the data.

Each state of each unit has its own root. A set of frames is scored by the likelihood of one diagonal Gaussian, which
needs only its moments: the sums of [x, x^2, 1], as a row of 2D + 1 values.
"""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from pydantic import Field, PositiveInt

from speechread.arrays import Floats, Ints, Mask, concatenate_blocks
from speechread.config.settings import Settings
from speechread.errors import SpeechreadError
from speechread.hmm.gmm_kernels import add_moments
from speechread.hmm.initial_alignment import UNALIGNED
from speechread.hmm.topology import StateTying, Topology
from speechread.hmm.training_set import BLOCK_FRAMES, TrainingSet, TrainingUtterance

MAX_TRIPHONE_STATES = 30_000_000  # the entries of `StateTying.pdf_ids`
VARIANCE_FLOOR = 0.01  # as a fraction of the global variance


class TreeSettings(Settings):
    states: PositiveInt = Field(4000, description="The maximum number of tied states (the tree's leaves)")
    frames_per_state: PositiveInt = Field(100, description="The minimum occupancy of a tied state, in frames")
    gain: float = Field(10, ge=0, description="The minimum log likelihood gain of a split, in nats per dimension")


@dataclass(frozen=True)
class TreeStatistics:
    """The moments of the R triphone states that occur in an alignment."""

    triphone_states: Ints  # (R, 3) the base state, the left context and the right context
    moments: Floats  # (R, 2D + 1)

    def compute_variance_floor(self) -> Floats:
        """Compute the floor (D,) for the variances of any subset of the frames."""
        variance = _compute_variances(self.moments.sum(axis=0))
        floor: Floats = VARIANCE_FLOOR * variance + 1e-8 * variance.mean() + 1e-12  # a feature may be constant
        return floor


def tie_states(
    topology: Topology, training_set: TrainingSet, settings: TreeSettings, utterance_count: int | None = None
) -> tuple[Topology, TrainingSet]:
    """Build a tree on the first `utterance_count` utterances of `training_set`, which is aligned in `topology`.

    Returns:
        `topology` with the new tying in place of any other, and the set with its alignments converted.
    """
    if (entry_count := sum(topology.units.values()) * len(topology.phones) ** 2) > MAX_TRIPHONE_STATES:
        raise SpeechreadError(
            f"tying: {len(topology.units)} units have {entry_count} triphone states, and the limit is "
            f"{MAX_TRIPHONE_STATES}; use phone units, or fewer phones"
        )
    utterances = (training_set[index] for index in range(utterance_count or len(training_set)))
    statistics = accumulate_tree_statistics(topology, utterances)
    tying = build_tree(topology, statistics, cluster_questions(topology, statistics), settings)
    tied = replace(topology, tying=tying)
    return tied, training_set.replace_alignments(convert_alignment(topology, tied, a) for a in training_set.alignments)


def find_triphone_states(topology: Topology, alignment: Ints) -> tuple[Ints, Ints, Ints]:
    """Find the base state, left context and right context (each (T,)) of a complete `alignment` (T,) in `topology`.

    The contexts are indices of `StateTying.pdf_ids`. The alignment may skip states, as a resampled one does.
    """
    base_states, units = topology.base_states[alignment], topology.state_units[alignment]
    is_start = np.append(True, (units[1:] != units[:-1]) | (base_states[1:] < base_states[:-1]))
    silence = [topology.phones.index(topology.silence_units[0])]
    contexts = np.concatenate([silence, topology.unit_phone_indices[units[is_start]], silence])
    positions = is_start.cumsum()
    return base_states, contexts[positions - 1], contexts[positions + 1]


def convert_alignment(source: Topology, target: Topology, alignment: Ints) -> Ints:
    """Convert `alignment` (T,) from the HMM states of `source` to those of `target`, which has the same units."""
    if alignment[0] == UNALIGNED or source is target:
        return alignment
    triphone_states = find_triphone_states(source, alignment)
    states: Ints = target.context_states[triphone_states] if target.tying else triphone_states[0]
    return states


def accumulate_tree_statistics(topology: Topology, utterances: Iterable[TrainingUtterance]) -> TreeStatistics:
    """Accumulate the moments of the valid frames of `utterances`, which are aligned in `topology`."""
    shape = sum(topology.units.values()), len(topology.phones), len(topology.phones)
    examples = (
        (u.frames[u.valid], np.ravel_multi_index(find_triphone_states(topology, u.alignment), shape)[u.valid])
        for u in utterances
        if u.alignment[0] != UNALIGNED
    )
    rows, keys, moments = np.full(np.prod(shape), -1, np.int32), np.zeros(0, int), np.zeros((0, 0))
    for frames, frame_keys in concatenate_blocks(examples, BLOCK_FRAMES):
        new_keys = np.unique(frame_keys[rows[frame_keys] < 0])
        rows[new_keys], keys = len(keys) + np.arange(len(new_keys)), np.append(keys, new_keys)
        moments = np.pad(moments, ((0, len(new_keys)), (0, 2 * frames.shape[1] + 1 - moments.shape[1])))
        add_moments(frames.astype(np.float32, copy=False), rows[frame_keys], moments)
    return TreeStatistics(np.column_stack(np.unravel_index(keys, shape)), moments)


def cluster_questions(topology: Topology, statistics: TreeStatistics) -> Mask:
    """Cluster the N phones bottom-up by their first, middle and last states, and return every cluster as (Q, N)."""
    state_counts, floor = np.array(list(topology.units.values())), statistics.compute_variance_floor()
    state_moments = _sum_by_label(statistics.triphone_states[:, 0], statistics.moments, state_counts.sum())
    questions = list(np.eye(len(topology.phones), dtype=bool))
    for positions in (0, state_counts // 2, state_counts - 1):
        unit_moments = state_moments[state_counts.cumsum() - state_counts + positions]
        moments = _sum_by_label(topology.unit_phone_indices, unit_moments, len(topology.phones))
        members, scores = np.eye(len(moments), dtype=bool), score_moments(moments, floor)
        losses = np.array([scores + scores[i] - score_moments(moments + moments[i], floor) for i in range(len(scores))])
        np.fill_diagonal(losses, np.inf)
        for _ in range(len(moments) - 2):
            kept, removed = np.unravel_index(losses.argmin(), losses.shape)
            moments[kept] += moments[removed]
            members[kept] |= members[removed]
            questions.append(members[kept].copy())
            scores[kept], scores[removed] = score_moments(moments[kept], floor), np.inf
            losses[kept] = losses[:, kept] = scores + scores[kept] - score_moments(moments + moments[kept], floor)
            losses[removed] = losses[:, removed] = losses[kept, kept] = np.inf
    distinct = np.unique(questions, axis=0)
    # Among equal gains the first question wins, so an unseen context joins the smallest cluster that contains it.
    return np.asarray(distinct[distinct.sum(axis=1).argsort(kind="stable")])


def build_tree(topology: Topology, statistics: TreeStatistics, questions: Mask, settings: TreeSettings) -> StateTying:
    """Split the leaf with the highest gain by its best of `questions` (Q, N), until `settings` permit no split."""
    base_state_count, phone_count = sum(topology.units.values()), len(topology.phones)
    pdf_ids = np.tile(np.arange(base_state_count, dtype=np.int32)[:, None, None], (1, phone_count, phone_count))
    floor, question_weights = statistics.compute_variance_floor(), questions.astype(float)
    candidates: list[tuple[float, int, int, Mask, Ints]] = []  # a heap of each leaf's best split

    def add_candidate(pdf_id: int, rows: Ints) -> None:
        moments = statistics.moments[rows]
        total = moments.sum(axis=0)
        sides = [_sum_by_label(statistics.triphone_states[rows, side], moments, phone_count) for side in (1, 2)]
        yes_moments = np.concatenate([question_weights @ side for side in sides])
        occupancy = yes_moments[:, -1]
        # Questions with equal occupancy and equal moments select the same frames.
        indices = np.unique(occupancy + 1j * yes_moments[:, 0], return_index=True)[1]
        indices = indices[np.minimum(occupancy, total[-1] - occupancy)[indices] >= settings.frames_per_state]
        scores = score_moments(yes_moments[indices], floor) + score_moments(total - yes_moments[indices], floor)
        if len(indices) and (gain := scores.max() - score_moments(total, floor)) > settings.gain * len(floor):
            side, question_index = divmod(int(indices[scores.argmax()]), len(questions))
            heapq.heappush(candidates, (-float(gain), pdf_id, side + 1, questions[question_index], rows))

    for base_state in np.setdiff1d(np.arange(base_state_count), topology.base_states[topology.silence_states]):
        add_candidate(int(base_state), np.flatnonzero(statistics.triphone_states[:, 0] == base_state))
    for new_pdf_id in count(base_state_count):
        if not candidates or new_pdf_id >= settings.states:
            break
        _, pdf_id, side, question, rows = heapq.heappop(candidates)
        table = pdf_ids[statistics.triphone_states[rows[0], 0]]
        table[(table == pdf_id) & (question[:, None] if side == 1 else question)] = new_pdf_id
        is_yes = question[statistics.triphone_states[rows, side]]
        add_candidate(pdf_id, rows[~is_yes])
        add_candidate(new_pdf_id, rows[is_yes])
    return StateTying(pdf_ids)


def score_moments(moments: Floats, floor: Floats) -> Floats:
    """Compute the log likelihood (...) in nats, up to a constant per frame, of the frames in `moments` (..., 2D + 1).

    The model is their own diagonal Gaussian, with variances of at least `floor` (D,).
    """
    variances = _compute_variances(moments)
    floored = np.maximum(variances, floor)
    scores: Floats = -0.5 * moments[..., -1] * (np.log(floored) + variances / floored).sum(axis=-1)
    return scores


def _compute_variances(moments: Floats) -> Floats:
    means, mean_squares = np.split(moments[..., :-1] / np.maximum(moments[..., -1:], 1), 2, axis=-1)
    variances: Floats = mean_squares - means**2
    return variances


def _sum_by_label(labels: Ints, rows: Floats, label_count: int) -> Floats:
    sums: Floats = (labels == np.arange(label_count)[:, None]) @ rows
    return sums
