"""The equal error rate and the detection cost, against Kaldi and against their definitions."""

import numpy as np
import pytest

from speechread.scoring.detection import DetectionTrials


def draw_trials(seed, target_count, nontarget_count, decimals=6):
    is_target = np.arange(target_count + nontarget_count) < target_count
    scores = np.random.default_rng(seed).normal(1.5 * is_target).round(decimals)
    return DetectionTrials(scores, is_target)


@pytest.mark.parametrize("seed", range(3))
def test_equal_error_rate_matches_kaldi(kaldi, tmp_path, seed):
    trials = draw_trials(seed, 2000, 7000)
    labels = np.where(trials.is_target, "target", "nontarget")
    (tmp_path / "scores").write_text("".join(f"{s} {label}\n" for s, label in zip(trials.scores, labels, strict=True)))
    expected = float(kaldi("compute-eer", tmp_path / "scores"))
    # Kaldi does not interpolate, so it differs by up to one target trial.
    assert 100 * trials.compute_equal_error_costs().sum() == pytest.approx(expected, abs=100 / 2000)


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_min_dcf_matches_an_exhaustive_search(decimals):
    trials = draw_trials(0, 60, 900, decimals)
    targets, nontargets = trials.scores[trials.is_target], trials.scores[~trials.is_target]
    costs = [0.01 * np.mean(targets < t) + 0.99 * np.mean(nontargets >= t) for t in [*trials.scores, np.inf]]
    assert trials.compute_min_dcf_costs().sum() == pytest.approx(min(costs) / 0.01)


@pytest.mark.parametrize(
    ("targets", "nontargets", "expected"),
    [([2, 3], [0, 1], 0), ([0, 1], [2, 3], 1), ([1, 1], [1, 1, 1], 0.5), ([1, 3, 4, 5], [-1, 0, 0.5, 2], 0.25)],
)
def test_equal_error_rate_of_separated_reversed_and_tied_scores(targets, nontargets, expected):
    trials = DetectionTrials(np.array(targets + nontargets, float), np.arange(len(targets + nontargets)) < len(targets))
    assert trials.compute_equal_error_costs().sum() == pytest.approx(expected)
