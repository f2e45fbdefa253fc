"""The calibration error, the area under the ROC curve and the rejection rate."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from speechread.files import read_tsv
from speechread.report.confidence import build_confidence_tables
from speechread.results.score_directory import ScoringSettings, write_scores
from speechread.results.sources import ScoreSources
from speechread.results.system_scores import SystemScores
from speechread.scoring.confidence_metrics import estimate_auc, estimate_calibration_error
from speechread.scoring.errors import mark_correct_words
from speechread.scoring.outcomes import Outcome, write_outcomes


def sample_words(rng, word_count=400):
    confidences = rng.uniform(size=word_count).round(1)
    return confidences, rng.uniform(size=word_count) < confidences, np.arange(word_count) // 4


def test_auc_equals_the_mann_whitney_statistic_with_ties():
    confidences, is_correct, units = sample_words(np.random.default_rng(0))
    statistic = mannwhitneyu(confidences[is_correct], confidences[~is_correct]).statistic
    expected = 100 * statistic / is_correct.sum() / (~is_correct).sum()
    assert estimate_auc(confidences, is_correct, units).value == pytest.approx(expected)


def test_auc_interval_covers_the_population_value():
    rng = np.random.default_rng(1)
    population = estimate_auc(*sample_words(rng, 200_000)).value
    estimates = [estimate_auc(*sample_words(rng)) for _ in range(200)]
    assert 0.9 <= np.mean([estimate.low <= population <= estimate.high for estimate in estimates]) < 1


def test_calibration_error_weights_each_bin_by_its_words():
    confidences, is_correct = np.array([0.95, 0.95, 1.0, 0.9, 0.25]), np.array([True, True, False, False, True])
    estimate = estimate_calibration_error(confidences, is_correct, np.arange(5))
    assert estimate.value == pytest.approx(100 * (4 * (0.95 - 0.5) + (1 - 0.25)) / 5)


def test_inserted_and_substituted_words_are_wrong():
    assert mark_correct_words(list("abcde"), list("xabyd")) == [False, True, True, False, True]
    assert mark_correct_words([], ["a"]) == [False]


def test_rejected_utterance_counts_as_deletions_in_the_results_and_the_report(tmp_path):
    trials = [
        {"hypothesis": ["a", "b"], "confidences": [0.9, 0.8]},
        {"hypothesis": ["a", "x"], "confidences": [0.9, 0.3]},
        {"hypothesis": [], "rejection": "no speech was found"},
        {"hypothesis": [], "rejection": "no speech was found"},
    ]
    outcomes = [
        Outcome(f"s-{n}", "s", "test", "clean", None, "sentence", ["a", "b"], **t) for n, t in enumerate(trials)
    ]
    write_outcomes(tmp_path / "outcomes.jsonl", outcomes)
    settings = ScoringSettings(experiment="e", system="s", outcomes={"test": [tmp_path / "outcomes.jsonl"]})
    write_scores(directory := tmp_path / "scores/e/s", settings, ScoreSources())

    scores = {row["metric"]: float(row["value"]) for row in read_tsv(directory / "summary.tsv")}
    expected = {"wer": 62.5, "deletions": 50, "rejected": 50, "ece": 17.5, "confidence_auc": 100}
    assert {metric: scores[metric] for metric in expected} == pytest.approx(expected)
    rows = read_tsv(directory / "hypotheses.tsv")
    assert (rows[1]["confidences"], rows[2]["failure"]) == ("0.9 0.3", "rejected: no speech was found")
    (table,) = build_confidence_tables([SystemScores(directory)])
    assert [cell.value for cell in table.rows[0][3:]] == pytest.approx([17.5, 100, 50])
