"""Every speaker's model as one HMM, so that one search can choose among speakers, words or both (Dean 3 and 4)."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.hmm.graph import Arc, Graph
from speechread.hmm.model import Hmm
from speechread.hmm.search import find_best_path
from speechread.hmm.topology import Topology


class MultiSpeakerHmm:
    """The concatenated HMM states of `models`, which must share one topology. Each state has its own pdf."""

    def __init__(self, models: Mapping[str, Hmm]) -> None:
        self.speaker_names = list(models)
        self._speaker_topology = topology = next(iter(models.values())).topology
        self._offsets = {name: index * topology.state_count for index, name in enumerate(models)}
        arrays = [hmm.to_arrays() for hmm in models.values()]
        concatenated = {
            key: np.concatenate(
                [entry[key] if key == "stay" else entry[key][topology.state_pdf_ids] for entry in arrays]
            )
            for key in arrays[0]
        }
        self.hmm = Hmm.from_arrays(Topology(dict.fromkeys(models, topology.state_count), (), {}), concatenated)
        self._graphs: dict[tuple[tuple[str, str], ...], Graph | None] = {}

    def score_words(self, frames: Floats, valid: Mask, candidates: Sequence[tuple[str, str]]) -> list[float]:
        """Score one word's `frames` (T, D) as each (speaker, word) of `candidates`, in nats; -inf if it has no path."""
        if (key := tuple(candidates)) not in self._graphs:
            self._graphs[key] = self._build_isolated_word_graph(candidates)
        if valid.any() and (graph := self._graphs[key]):
            log_likelihoods = self.hmm.compute_log_likelihoods(frames, valid, graph.pdf_ids)
            if path := find_best_path(graph, log_likelihoods, self.hmm.self_loop_probs):
                return [float(score) for score in path.final_scores[1:]]
        return [-math.inf] * len(candidates)

    def score_alignment(self, frames: Floats, states: Ints) -> dict[str, float]:
        """Compute each speaker's mean log likelihood of `frames` (T, D) aligned to the shared `states` (T,)."""
        offsets, totals = np.array(list(self._offsets.values())), np.zeros(len(self.speaker_names))
        for state in np.unique(states):
            totals += self.hmm.gmms.compute_log_likelihoods(frames[states == state], offsets + state).sum(axis=0)
        return dict(zip(self.speaker_names, (totals / len(frames)).tolist(), strict=True))

    def build_unit_loop(self) -> Graph:
        """Build a free loop over all speakers' units, labelled "speaker unit", with uniform weights."""
        units = self._speaker_topology.unit_states
        weight = -math.log(len(self._offsets) * len(units))
        arcs = [
            Arc(0, 0, weight, [offset + state for state in states], f"{name} {unit}")
            for name, offset in self._offsets.items()
            for unit, states in units.items()
        ]
        return Graph.from_arcs(arcs, {0: 0.0})

    def _build_isolated_word_graph(self, candidates: Sequence[tuple[str, str]]) -> Graph | None:
        """Build a graph in which candidate i ends in state i + 1; None if no candidate has a model."""
        arcs = [
            Arc(0, target, 0.0, [self._offsets[speaker] + state for state in states], word)
            for target, (speaker, word) in enumerate(candidates, start=1)
            if speaker in self._offsets
            for states in self._speaker_topology.word_states.get(word, ())
        ]
        return Graph.from_arcs(arcs, dict.fromkeys(range(1, len(candidates) + 1), 0.0)) if arcs else None
