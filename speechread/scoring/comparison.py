"""Paired significance tests between systems, over the same utterances."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from speechread.arrays import Floats
from speechread.errors import SpeechreadError, format_names
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.scoring.intervals import (
    SIGNIFICANCE_LEVEL,
    Estimate,
    PairedDifference,
    SamplingUnit,
    estimate_difference,
    estimate_rate,
    sum_by_unit,
)
from speechread.scoring.metrics import Row
from speechread.scoring.verification import VERIFICATION_METRICS

Condition = tuple[str, str]  # noise and SNR in dB
MEAN = "mean"  # the noise name of all noises and SNRs pooled


@dataclass(frozen=True)
class MetricCounts:
    """One metric's numerator and denominator for each of N utterances, under one condition."""

    metric: str
    utterances: tuple[str, ...]
    speakers: tuple[str, ...]
    amounts: Floats  # (N,)
    counts: Floats  # (N,)
    seed_amounts: Floats | None = None  # (S, N) for S training seeds, whose mean is `amounts`

    @property
    def value(self) -> float:
        """The metric in percent."""
        return 100 * float(self.amounts.sum()) / float(self.counts.sum())

    @property
    def cost(self) -> float:
        """`value`, with its sign chosen so that lower is better."""
        return self.value if is_lower_better(self.metric) else -self.value

    @property
    def seed_values(self) -> Floats:
        """(S,) the metric in percent for each training seed; S is 1 unless the seed is swept."""
        amounts = self.amounts[None] if self.seed_amounts is None else self.seed_amounts
        return np.asarray(100 * amounts.sum(axis=1) / self.counts.sum())

    @property
    def deviation(self) -> float | None:
        """The sample standard deviation of `seed_values`; None for one seed."""
        return float(self.seed_values.std(ddof=1)) if len(self.seed_values) > 1 else None

    def estimate_rate(self, unit: SamplingUnit) -> Estimate:
        """Estimate the metric with its 95% interval over `unit`."""
        return estimate_rate(*sum_by_unit(unit, self.speakers, self.amounts, self.counts))

    def select_utterances(self, utterance_ids: Collection[str]) -> MetricCounts | None:
        """Select the counts of `utterance_ids`; None if their denominator is 0."""
        indices = [index for index, key in enumerate(self.utterances) if key in utterance_ids]
        if not self.counts[indices].any():
            return None
        ids, speakers = (tuple(values[index] for index in indices) for values in (self.utterances, self.speakers))
        seed_amounts = None if self.seed_amounts is None else self.seed_amounts[:, indices]
        return MetricCounts(self.metric, ids, speakers, self.amounts[indices], self.counts[indices], seed_amounts)


@dataclass(frozen=True)
class SystemCounts:
    """One metric's counts for one system on one test set."""

    name: str
    by_condition: dict[Condition, MetricCounts]
    is_video_only: bool = False

    def get_counts(self, condition: Condition) -> MetricCounts | None:
        """Return the counts under `condition`, if tested. A video-only system's clean counts apply to every noise."""
        return self.by_condition.get((CLEAN, "") if self.is_video_only else condition)


@dataclass(frozen=True)
class SignificanceResult:
    """One paired test. `compare`, the report and the console all render this record."""

    baseline: MetricCounts
    candidate: MetricCounts
    difference: PairedDifference  # candidate minus baseline
    unit_count: int  # utterances or speakers
    corrected_p_value: float  # equals `difference.p_value` until `correct_results` is applied

    @property
    def direction(self) -> str:
        """`better` or `worse` if the candidate differs significantly before Holm's correction; otherwise empty."""
        if self.difference.p_value >= SIGNIFICANCE_LEVEL:
            return ""
        return "better" if self.candidate.cost < self.baseline.cost else "worse"

    @property
    def is_significant(self) -> bool:
        """Whether the difference is significant after Holm's correction."""
        return self.corrected_p_value < SIGNIFICANCE_LEVEL


def group_metric_counts(rows: Iterable[Row], metric: str) -> dict[str, dict[Condition, MetricCounts]]:
    """Group the `rows` of utterances.tsv that have `metric` by test set and condition."""
    groups = defaultdict(list)
    for row in rows:
        if row["metric"] == metric:
            entry = (row["utterance"], row["speaker"], float(row["amount"]), float(row["count"]))
            groups[row["test_set"], row["noise"], row["snr_db"]].append(entry)
    test_sets: dict[str, dict[Condition, MetricCounts]] = defaultdict(dict)
    for (test_set, noise, snr_db), entries in groups.items():
        ids, speakers, amounts, counts = zip(*sorted(entries), strict=True)
        if any(counts):
            test_sets[test_set][noise, snr_db] = MetricCounts(
                metric, ids, speakers, np.array(amounts), np.array(counts)
            )
    return dict(test_sets)


def is_lower_better(metric: str) -> bool:
    """Test whether `metric` is an error rate."""
    error_rates = ("wer", "cer", "insertions", "deletions", "substitutions", *VERIFICATION_METRICS)
    return metric in error_rates or metric.endswith("_error")


def compare_systems(
    baselines: Sequence[SystemCounts], candidate: SystemCounts, unit: SamplingUnit
) -> dict[Condition, SignificanceResult]:
    """Test `candidate` against the best of `baselines` under each common condition, paired over `unit`.

    With several noisy conditions, a last test with the noise `MEAN` pools them. It is excluded from Holm's correction.
    """
    systems, results = [*baselines, candidate], {}
    for condition in dict.fromkeys(condition for system in systems for condition in system.by_condition):
        tested = [counts for system in systems if (counts := system.get_counts(condition))]
        if len(tested) == len(systems):
            _check_same_trials(tested)
            results[condition] = run_paired_test(min(tested[:-1], key=lambda counts: counts.cost), tested[-1], unit)
    results = correct_results(results)
    noisy = [(result.baseline, result.candidate) for (_, snr_db), result in results.items() if snr_db]
    if len(noisy) > 1:
        pooled_baseline, pooled_candidate = map(pool_counts, zip(*noisy, strict=True))
        results[MEAN, ""] = run_paired_test(pooled_baseline, pooled_candidate, unit)
    return results


def run_paired_test(baseline: MetricCounts, candidate: MetricCounts, unit: SamplingUnit) -> SignificanceResult:
    """Test `candidate` against `baseline`, paired over `unit`. Both must have the same trials."""
    _check_same_trials([baseline, candidate])
    differences, counts = sum_by_unit(unit, baseline.speakers, candidate.amounts - baseline.amounts, baseline.counts)
    difference = estimate_difference(differences, counts, [baseline.seed_values, candidate.seed_values])
    return SignificanceResult(baseline, candidate, difference, len(counts), difference.p_value)


def pool_counts(conditions: Sequence[MetricCounts]) -> MetricCounts:
    """Sum each utterance's counts over `conditions`, since its trials are correlated."""
    _check_same_trials(conditions)
    amounts = np.sum([counts.amounts for counts in conditions], axis=0)
    by_seed = [counts.seed_amounts for counts in conditions if counts.seed_amounts is not None]
    seed_amounts = np.sum(by_seed, axis=0) if by_seed else None
    return replace(
        conditions[0], amounts=amounts, counts=conditions[0].counts * len(conditions), seed_amounts=seed_amounts
    )


def average_seeds(seeds: Sequence[MetricCounts]) -> MetricCounts:
    """Average each utterance's counts over `seeds`, the same system trained with several seeds."""
    _check_same_trials(seeds)
    seed_amounts = np.array([counts.amounts for counts in seeds])
    return replace(seeds[0], amounts=seed_amounts.mean(axis=0), seed_amounts=seed_amounts)


def correct_results[Key](results: dict[Key, SignificanceResult]) -> dict[Key, SignificanceResult]:
    """Set `corrected_p_value` in `results`, which form one family of tests."""
    p_values = apply_holm_correction([result.difference.p_value for result in results.values()])
    return {key: replace(results[key], corrected_p_value=p) for key, p in zip(results, p_values, strict=True)}


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust `p_values` for multiple comparisons by Holm's step-down method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(value)) for value in corrected]


def has_same_trials(first: MetricCounts, second: MetricCounts) -> bool:
    """Test whether `first` and `second` have the same utterances, speakers and denominators."""
    has_same_utterances = (first.utterances, first.speakers) == (second.utterances, second.speakers)
    return has_same_utterances and np.array_equal(first.counts, second.counts)


def _check_same_trials(all_counts: Sequence[MetricCounts]) -> None:
    for pair in pairwise(all_counts):
        if not has_same_trials(*pair):
            first, second = (set(zip(side.utterances, side.speakers, side.counts, strict=True)) for side in pair)
            reject_mismatches(sorted({utterance for utterance, _, _ in first ^ second}))


def reject_mismatches(mismatches: Sequence[str]) -> None:
    """Raise `SpeechreadError` if there are `mismatches`, the utterances or conditions in which test sets differ."""
    if mismatches:
        raise SpeechreadError(
            f"the test sets differ, at {format_names(mismatches)}; "
            "run both systems with the same corpus, split and conditions"
        )
