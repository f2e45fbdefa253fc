"""How well a text fits an utterance, compared with a loop of all units and with other utterances' texts."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats
from speechread.hmm.graph import build_alignment_graph, build_word_graph
from speechread.hmm.search import find_best_path
from speechread.hmm.topology import Topology
from speechread.lm.acceptor import WordArc


class TextFit(NamedTuple):
    """A deficit is the log likelihood, in nats, by which a text's best path is worse than that of the unit loop."""

    deficit: float  # infinite if the text has more states than the utterance has frames
    decoy_deficit: float  # the median of the decoys that have a path; NaN if none has
    worst_word: str  # that with the largest deficit in its frames


class TextFitScorer:
    def __init__(self, topology: Topology, self_loop_probs: Floats, decoys: Sequence[tuple[str, ...]]) -> None:
        """Build the graphs for an untied `topology`, its `self_loop_probs` (S,), and the non-empty texts `decoys`."""
        self._topology, self._self_loop_probs, self._decoys = topology, self_loop_probs, decoys
        self._pdf_ids = np.arange(topology.pdf_count)
        units = [unit for unit in topology.units if unit not in topology.silence_units]
        unit_topology = topology.with_lexicon({unit: ((unit,),) for unit in units})
        # Each decoy is a chain of states from state 0.
        arcs: list[WordArc] = []
        self._decoy_ends = []
        for words in decoys:
            states = [0, *range(len(arcs) + 1, len(arcs) + len(words) + 1)]
            arcs += [(*pair, word, 0.0) for pair, word in zip(pairwise(states), words, strict=True)]
            self._decoy_ends.append(states[-1])
        loop_graph = build_word_graph(unit_topology, [(0, 0, u, 0.0) for u in units], {0: 0.0})
        decoy_graph = build_word_graph(topology, arcs, dict.fromkeys(self._decoy_ends, 0.0) or {0: 0.0})
        self._loop_graph, self._decoy_graph = (graph.with_pdf_ids(self._pdf_ids) for graph in (loop_graph, decoy_graph))

    def measure_fit(self, log_likelihoods: Floats, words: tuple[str, ...]) -> TextFit | None:
        """Measure the fit of `words` to `log_likelihoods` (T, P) of every pdf; None if not even a silence fits."""
        text_graph = build_alignment_graph(self._topology, words).with_pdf_ids(self._pdf_ids)
        loop_path, decoy_path, text_path = (
            find_best_path(graph, log_likelihoods, self._self_loop_probs)
            for graph in (self._loop_graph, self._decoy_graph, text_graph)
        )
        if loop_path is None:
            return None
        ends = [end for end, decoy in zip(self._decoy_ends, self._decoys, strict=True) if decoy != words]
        decoy_scores = [score for score in decoy_path.final_scores[ends] if score > -math.inf] if decoy_path else []
        decoy_deficit = loop_path.score - float(np.median(decoy_scores)) if decoy_scores else math.nan
        if text_path is None:
            return TextFit(math.inf, decoy_deficit, "")
        frames = np.arange(len(log_likelihoods))
        deficits = log_likelihoods[frames, loop_path.columns] - log_likelihoods[frames, text_path.columns]
        worst = max(text_path.spans, key=lambda span: deficits[span.start : span.end].sum(), default=None)
        return TextFit(loop_path.score - text_path.score, decoy_deficit, worst.label if worst else "")
