"""A word acceptor as arrays, which is the search's view of a grammar or a language model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from speechread.arrays import Floats, Ints

WordArc = tuple[int, int, str | None, float]  # source, target, word (None for an epsilon arc) and log probability
NO_BACKOFF = -1


@dataclass(frozen=True, eq=False)
class BackoffAcceptor:
    """A word arcs between Q states, of which 0 is the start. Weights are natural-log probabilities.

    A state has at most one epsilon arc, its backoff. As in Kaldi's G.fst, a path may take it even where the next word
    has an arc of its own.
    """

    words: Sequence[str]
    sources: Ints  # (A,)
    targets: Ints  # (A,)
    word_ids: Ints  # (A,) indices into `words`
    weights: Floats  # (A,)
    final_weights: Floats  # (Q,)
    backoff_targets: Ints  # (Q,) or NO_BACKOFF
    backoff_weights: Floats  # (Q,)

    @classmethod
    def from_arcs(cls, arcs: Sequence[WordArc], finals: Mapping[int, float]) -> BackoffAcceptor:
        """Convert `arcs`, of which at most one per state is an epsilon arc, and the final weights `finals`."""
        state_count = 1 + max(state for states in (finals, *(arc[:2] for arc in arcs)) for state in states)
        final_weights = np.full(state_count, -np.inf)
        final_weights[list(finals)] = list(finals.values())
        backoff_targets, backoff_weights = np.full(state_count, NO_BACKOFF), np.zeros(state_count)
        word_ids: dict[str, int] = {}
        rows = []
        for source, target, word, weight in arcs:
            if word is None:
                backoff_targets[source], backoff_weights[source] = target, weight
            else:
                rows.append((source, target, word_ids.setdefault(word, len(word_ids)), weight))
        sources, targets, ids, weights = map(np.array, zip(*rows, strict=True))
        return cls(list(word_ids), sources, targets, ids, weights, final_weights, backoff_targets, backoff_weights)

    @property
    def has_backoff(self) -> bool:
        return bool((self.backoff_targets != NO_BACKOFF).any())

    @property
    def finals(self) -> dict[int, float]:
        return {state: weight for state, weight in enumerate(self.final_weights.tolist()) if weight > -np.inf}

    def list_arcs(self) -> list[WordArc]:
        """List the word arcs, then the epsilon arcs."""
        words = map(self.words.__getitem__, self.word_ids.tolist())
        backoffs = enumerate(zip(self.backoff_targets.tolist(), self.backoff_weights.tolist(), strict=True))
        return [
            *zip(self.sources.tolist(), self.targets.tolist(), words, self.weights.tolist(), strict=True),
            *((source, target, None, weight) for source, (target, weight) in backoffs if target != NO_BACKOFF),
        ]
