"""How well word confidences predict which hypothesis words are correct, and how often a system rejects."""

from collections.abc import Iterator, Sequence

import numpy as np

from speechread.arrays import Floats, Ints, Mask
from speechread.scoring.errors import mark_correct_words
from speechread.scoring.intervals import Estimate, estimate_rate, select_unit
from speechread.scoring.outcomes import Outcome

CONFIDENCE_METRICS = ("ece", "confidence_auc", "rejected")
BIN_COUNT = 10  # of equal width


def estimate_confidence_metrics(
    outcomes: Sequence[Outcome], has_new_speakers: bool
) -> Iterator[tuple[str, Estimate, int]]:
    """Yield each metric that `outcomes` define, with its estimate and its number of words or utterances.

    The intervals are over speakers if `has_new_speakers`, and otherwise over utterances.
    """
    if not any(outcome.confidences or outcome.rejection for outcome in outcomes):
        return
    unit = select_unit(has_new_speakers, [outcome.speaker for outcome in outcomes])
    _, unit_indices = np.unique([getattr(outcome, unit) for outcome in outcomes], return_inverse=True)
    yield (
        "rejected",
        _estimate_mean(np.array([float(bool(o.rejection)) for o in outcomes]), unit_indices),
        len(outcomes),
    )
    units = np.repeat(unit_indices, [len(outcome.confidences) for outcome in outcomes])
    if not (outcomes := [outcome for outcome in outcomes if outcome.confidences]):
        return
    confidences = np.array([value for outcome in outcomes for value in outcome.confidences])
    is_correct = np.array([mark for o in outcomes for mark in mark_correct_words(o.reference, o.hypothesis)])
    yield "ece", estimate_calibration_error(confidences, is_correct, units), len(confidences)
    if is_correct.any() and not is_correct.all():
        yield "confidence_auc", estimate_auc(confidences, is_correct, units), len(confidences)


def estimate_calibration_error(confidences: Floats, is_correct: Mask, units: Ints) -> Estimate:
    """Estimate the mean, over N words, of the absolute difference between their bin's confidence and accuracy.

    All arguments are (N,); `units` indexes each word's sampling unit. The interval takes each bin's sign as known.
    """
    bins, residuals = np.minimum((confidences * BIN_COUNT).astype(int), BIN_COUNT - 1), confidences - is_correct
    terms = np.sign(np.bincount(bins, residuals))[bins] * residuals
    return _estimate_mean(terms, units)


def estimate_auc(confidences: Floats, is_correct: Mask, units: Ints) -> Estimate:
    """Estimate the probability that a correct word has a higher confidence than a wrong one; a tie counts half.

    The arguments are those of `estimate_calibration_error`. The interval is from DeLong's placement values.
    """
    placements = np.empty(len(confidences))
    for is_member in (is_correct, ~is_correct):
        others = np.sort(confidences[~is_member])
        below, not_above = (np.searchsorted(others, confidences[is_member], side) for side in ("left", "right"))
        placements[is_member] = (below + not_above) / (2 * len(others))
    placements[~is_correct] = 1 - placements[~is_correct]
    auc, class_fractions = placements[is_correct].mean(), np.where(is_correct, is_correct.mean(), 1 - is_correct.mean())
    return _estimate_mean(auc + (placements - auc) / class_fractions, units)


def _estimate_mean(terms: Floats, units: Ints) -> Estimate:
    estimate = estimate_rate(np.bincount(units, terms).astype(float), np.bincount(units).astype(float))
    return Estimate(*(min(max(value, 0.0), 100.0) for value in (estimate.value, estimate.low, estimate.high)))
