"""95% intervals and paired tests, from a jackknife over the sampling units (speakers or utterances) and Student's t.

A percentile bootstrap is too narrow with few speakers, and a permutation test on six cannot give a p-value below 0.03.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from speechread.arrays import Floats
from speechread.scoring.student_t import compute_critical_value, compute_two_sided_p

SamplingUnit = Literal["utterance", "speaker"]
SAMPLING_UNITS: tuple[SamplingUnit, ...] = ("utterance", "speaker")
SIGNIFICANCE_LEVEL = 0.05
MAX_DEGREES_OF_FREEDOM = 1000  # bounds the cost of the t series; the critical value is then within 0.2% of its limit


@dataclass(frozen=True)
class Estimate:
    """A percentage with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class PairedDifference(Estimate):
    """A difference in percentage points. Its interval excludes 0 exactly when `p_value` < `SIGNIFICANCE_LEVEL`."""

    p_value: float  # two-sided


def select_unit(has_new_speakers: bool, speakers: Sequence[str]) -> SamplingUnit:
    """Select `speaker` if `has_new_speakers` and `speakers` has two or more, as a between-speaker variance needs."""
    return "speaker" if has_new_speakers and len(set(speakers)) > 1 else "utterance"


def sum_by_unit(unit: SamplingUnit, speakers: Sequence[str], *columns: Floats) -> list[Floats]:
    """Sum each of `columns`, which like `speakers` have one entry per utterance, to one entry per sampling unit."""
    if unit == "utterance":
        return list(columns)
    _, speaker_indices = np.unique(speakers, return_inverse=True)
    return [np.bincount(speaker_indices, column).astype(float) for column in columns]


def estimate_rate(amounts: Floats, counts: Floats) -> Estimate:
    """Estimate 100 * sum(amounts) / sum(counts), with Wilson's interval at the effective sample size.

    Args:
        amounts: (G,) errors or correct answers of each of G sampling units.
        counts: (G,) words or trials of each.
    """
    total = float(counts.sum())
    value, rate = 100 * float(amounts.sum()) / total, float(amounts.sum()) / total
    # Insertions can take an error rate above 1, and an accuracy below 0.
    unit_rates = np.append(amounts[counts > 0] / counts[counts > 0], [0, rate, 1])
    minimum, maximum = float(unit_rates.min()), float(unit_rates.max())
    variance, degrees_of_freedom = _compute_jackknife_variance(amounts, counts)
    if math.isinf(variance):
        return Estimate(value, 100 * minimum, 100 * maximum)
    span = maximum - minimum
    fraction = (rate - minimum) / span
    bernoulli_variance = fraction * (1 - fraction)
    # A few units can agree by chance, so the variance is at least that of independent trials.
    variance = max(variance, rate * (1 - rate) / total) / span**2
    effective_size = bernoulli_variance / variance if bernoulli_variance > 1e-12 else total
    shrinkage = compute_critical_value(SIGNIFICANCE_LEVEL, degrees_of_freedom) ** 2 / effective_size
    radius = math.sqrt(shrinkage * bernoulli_variance + shrinkage**2 / 4)
    low, high = (minimum + span * (fraction + shrinkage / 2 + side * radius) / (1 + shrinkage) for side in (-1, 1))
    return Estimate(value, min(value, 100 * max(low, minimum)), max(value, 100 * min(high, maximum)))


def estimate_difference(differences: Floats, counts: Floats, seed_values: Sequence[Floats] = ()) -> PairedDifference:
    """Estimate 100 * sum(differences) / sum(counts), and test it against 0.

    Args:
        differences: (G,) one system's amount minus the other's, for each of G sampling units.
        counts: (G,) words or trials of each.
        seed_values: For each system, (S,) its score in percent with each of the seeds that its amounts average.
    """
    total = float(counts.sum())
    value = 100 * float(differences.sum()) / total
    variance, degrees_of_freedom = _compute_jackknife_variance(differences, counts)
    # The lower bound is McNemar's variance, with one pseudo-count in each direction so that it is never 0.
    standard_error = 100 * math.sqrt(max(variance, (float(np.abs(differences).sum()) + 2) / total**2))
    terms = [(float(values.var(ddof=1)) / len(values), len(values) - 1) for values in seed_values if len(values) > 1]
    if terms and math.isfinite(standard_error):
        # The variance of training adds to that of sampling, with the Welch-Satterthwaite degrees of freedom.
        terms.append((standard_error**2, degrees_of_freedom))
        standard_error = math.sqrt(sum(term for term, _ in terms))
        effective = round(standard_error**4 / sum(term**2 / freedom for term, freedom in terms))
        degrees_of_freedom = min(effective, MAX_DEGREES_OF_FREEDOM)
    radius = compute_critical_value(SIGNIFICANCE_LEVEL, degrees_of_freedom) * standard_error
    p_value = compute_two_sided_p(value / standard_error, degrees_of_freedom)
    return PairedDifference(value, value - radius, value + radius, p_value)


def _compute_jackknife_variance(amounts: Floats, counts: Floats) -> tuple[float, int]:
    """Return the leave-one-unit-out variance of the ratio, and its degrees of freedom, which unequal sizes reduce."""
    if np.count_nonzero(counts) < 2:
        return math.inf, 1
    total = counts.sum()
    deviations = (amounts - counts * amounts.sum() / total) / (total - counts)
    effective_unit_count = round(float(total**2 / (counts @ counts)))
    variance = float(deviations @ deviations) * (1 - 1 / len(counts))
    return variance, min(max(effective_unit_count - 1, 1), MAX_DEGREES_OF_FREEDOM)
