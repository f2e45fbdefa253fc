"""Error rates of a detector, such as a speaker verifier. A trial is accepted if its score reaches the threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, Mask

TARGET_PRIOR = 0.01  # of the detection cost, with unit costs: Kaldi's default in sid/compute_min_dcf.py


class DetectionCurve(NamedTuple):
    """The error fractions at each distinct score, and then at a threshold that rejects every trial."""

    thresholds: Floats  # (K,) ascending
    miss_rates: Floats  # (K,) rising from 0 to 1
    false_alarm_rates: Floats  # (K,) falling from 1 to 0


@dataclass(frozen=True)
class DetectionTrials:
    """N scored trials, with at least one target and one non-target.

    A method that returns (N,) gives each trial's contribution, so that the sum is the metric as a fraction.
    """

    scores: Floats  # (N,)
    is_target: Mask  # (N,)

    def compute_curve(self) -> DetectionCurve:
        """Compute the detection error trade-off (DET). Tied scores share a point."""
        thresholds = np.append(np.unique(self.scores), np.inf)
        targets, nontargets = np.sort(self.scores[self.is_target]), np.sort(self.scores[~self.is_target])
        miss_rates = np.searchsorted(targets, thresholds) / len(targets)
        return DetectionCurve(thresholds, miss_rates, 1 - np.searchsorted(nontargets, thresholds) / len(nontargets))

    def compute_costs(self, threshold: float, miss_cost: float, false_alarm_cost: float) -> Floats:
        """Split `miss_cost` * miss rate + `false_alarm_cost` * false alarm rate at `threshold` into (N,)."""
        target_count, is_accepted = self.is_target.sum(), self.scores >= threshold
        costs = np.where(self.is_target, miss_cost / target_count, false_alarm_cost / (len(self.scores) - target_count))
        return np.asarray(costs * (is_accepted != self.is_target))

    def compute_equal_error_costs(self) -> Floats:
        """Split the equal error rate into (N,). It is interpolated linearly between the two nearest thresholds."""
        curve = self.compute_curve()
        gaps = curve.miss_rates - curve.false_alarm_rates
        upper = int(np.argmax(gaps >= 0))  # at least 1, since the first gap is -1
        fraction = float(gaps[upper] / (gaps[upper] - gaps[upper - 1]))
        lower_costs, upper_costs = (self.compute_costs(curve.thresholds[i], 0.5, 0.5) for i in (upper - 1, upper))
        return fraction * lower_costs + (1 - fraction) * upper_costs

    def compute_min_dcf_costs(self) -> Floats:
        """Split the minimum detection cost into (N,). It is normalized, so that rejecting every trial costs 1."""
        curve, false_alarm_cost = self.compute_curve(), (1 - TARGET_PRIOR) / TARGET_PRIOR
        best = np.argmin(curve.miss_rates + false_alarm_cost * curve.false_alarm_rates)
        return self.compute_costs(curve.thresholds[best], 1, false_alarm_cost)
