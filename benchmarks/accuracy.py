"""Paired WER comparison of both sides on the same trials."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from speechread.scoring.errors import count_errors
from speechread.scoring.intervals import Estimate, estimate_difference
from speechread.scoring.outcomes import Outcome


@dataclass(frozen=True)
class Accuracy:
    our_wer: float
    peer_wer: float
    words: int
    difference: Estimate  # ours minus the peer's, paired

    @property
    def is_significantly_worse(self) -> bool:
        return self.difference.low > 0

    @property
    def is_peer_significantly_worse(self) -> bool:
        return self.difference.high < 0


def format_trial_key(utterance: str, noise: str, snr_db: float | None) -> str:
    """Format the archive key of `utterance` in `noise` at `snr_db`; None means clean audio."""
    return utterance if snr_db is None else f"{utterance}_{noise}_{snr_db:g}"


def compare_hypotheses(ours: Iterable[Outcome], peer: Mapping[str, Sequence[str]]) -> Accuracy:
    """Compare the WER of the outcomes `ours` with that of the hypotheses `peer`, by trial key.

    A trial that is missing from `peer` counts as deletions. An utterance's trials under all conditions are one
    sampling unit, since their errors are not independent.
    """
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for outcome in ours:
        peer_hypothesis = peer.get(format_trial_key(outcome.utterance, outcome.noise, outcome.snr_db), [])
        counts = totals[outcome.utterance]
        counts[0] += count_errors(outcome.reference, outcome.hypothesis).errors
        counts[1] += count_errors(outcome.reference, peer_hypothesis).errors
        counts[2] += len(outcome.reference)
    our_errors, peer_errors, word_counts = np.array(list(totals.values())).T
    our_wer, peer_wer = (100 * float(errors.sum() / word_counts.sum()) for errors in (our_errors, peer_errors))
    difference = estimate_difference(our_errors - peer_errors, word_counts)
    return Accuracy(our_wer, peer_wer, int(word_counts.sum()), difference)
