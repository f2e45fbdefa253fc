"""Estimating the state at which each phone starts within a whole-word HMM.

The states of a word are segmented into its phones, so that the states of one phone are similar in all words.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.topology import Topology

# Chosen on Lombard GRID's development speakers.
ITERATION_COUNT = 4
DURATION_WEIGHT = 10.0  # nats per squared log ratio of a phone's duration to the mean in its word
PRIOR_FRAMES = 3.0  # the weight of the global mean in a phone's mean


def estimate_phone_starts(
    topology: Topology, self_loop_probs: Floats, gmms: DiagGmmSet | None, pronunciations: Mapping[str, Sequence[str]]
) -> dict[str, Ints]:
    """Estimate the index, among its word's states, of each phone's first state.

    Args:
        topology: whose units are whole words.
        self_loop_probs: (S,) by HMM state.
        gmms: the states' pdfs; without them, the phones of a word get equal expected durations.
        pronunciations: the phones of each word; no word has more phones than states.
    """
    durations = 1 / (1 - self_loop_probs.astype(float))  # (S,) in frames
    means = np.zeros((topology.state_count, 1))
    if gmms:
        weights = gmms.weights[..., None]
        pdf_means = (weights * gmms.means).sum(axis=1)
        pdf_means -= pdf_means[~topology.is_silence_pdf].mean(axis=0)
        means = (pdf_means / np.sqrt((weights * gmms.variances).sum(axis=1).mean(axis=0)))[topology.state_pdf_ids]
    word_states = {word: np.array(topology.word_states[word][0]) for word in pronunciations}
    phone_means: dict[str, Floats] = defaultdict(lambda: np.zeros(means.shape[1]))
    starts = {}
    for _ in range(1 + ITERATION_COUNT):  # the first segmentation is by duration alone
        phone_states: dict[str, list[int]] = defaultdict(list)
        for word, phones in pronunciations.items():
            states = word_states[word]
            distances = np.square(means[states, None] - [phone_means[phone] for phone in phones]).sum(axis=2) / 2
            starts[word] = _segment_states(distances, durations[states])
            for phone, chunk in zip(phones, np.split(states, starts[word][1:]), strict=True):
                phone_states[phone] += chunk.tolist()
        phone_means = {
            phone: durations[members] @ means[members] / (durations[members].sum() + PRIOR_FRAMES)
            for phone, members in phone_states.items()
        }
    return starts


def _segment_states(frame_costs: Floats, durations: Floats) -> Ints:
    """Find the cheapest first states (K,) of K phones, from the `frame_costs` (N, K) and `durations` (N,) of states."""
    state_count, phone_count = frame_costs.shape
    times = np.append(0, durations.cumsum())
    cumulative_costs = np.vstack([np.zeros(phone_count), (frame_costs * durations[:, None]).cumsum(axis=0)])
    ratios = (times - times[:, None]) * phone_count / times[-1]  # by first state and end state
    duration_costs = DURATION_WEIGHT * np.log(ratios, out=np.full(ratios.shape, np.inf), where=ratios > 0) ** 2
    best_costs, backpointers = np.append(0, np.full(state_count, np.inf)), []
    for costs in cumulative_costs.T:
        totals = (best_costs - costs)[:, None] + costs + duration_costs
        backpointers.append(totals.argmin(axis=0))
        best_costs = totals.min(axis=0)
    boundaries = [state_count]
    for first_states in reversed(backpointers):
        boundaries.append(first_states[boundaries[-1]])
    return np.array(boundaries[:0:-1])
