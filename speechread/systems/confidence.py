"""A system's calibration: confidences and the decision to reject, from the statistics of a path."""

from typing import Any, NamedTuple, Self

import numpy as np

from speechread.arrays import Floats
from speechread.hmm.path_statistics import PathStatistics

NO_SPEECH = "no speech was found"
OUT_OF_GRAMMAR = "it is not speech that the model's grammar accepts"
MAX_LOGIT = 9.0  # so that a confidence stays between 0 and 1 at `CONFIDENCE_DECIMALS`
CONFIDENCE_DECIMALS = 4


class RejectionTest(NamedTuple):
    """A linear classifier on `UtteranceStatistics`, whose score is high for real utterances."""

    reason: str
    weights: dict[str, float]  # by field of `UtteranceStatistics`
    typical_score: float  # the median on development speech
    threshold: float
    segment_threshold: float  # no lower; for a span that a search selected from a long recording
    is_over_words: bool  # false if the evidence is in all frames
    typical_duration: float  # of `measure_duration`, on development speech

    def compute_score(self, statistics: PathStatistics) -> float:
        """Compute the score. That of a short utterance varies more, so it is shrunk toward `typical_score`."""
        score: float = sum(weight * getattr(statistics.utterance, name) for name, weight in self.weights.items())
        shrinkage: float = min(1.0, measure_duration(statistics, self.is_over_words) / self.typical_duration) ** 0.5
        return self.typical_score + shrinkage * (score - self.typical_score)


def measure_duration(statistics: PathStatistics, is_over_words: bool) -> float:
    """Return the clip's frames or, if `is_over_words`, those that its words should take. A bad fit takes fewer."""
    return float(statistics.expected_durations.sum() if is_over_words else statistics.frame_count)


class Calibration(NamedTuple):
    """Logistic regressions that were fitted on development data. The field names are stored."""

    word_weights: list[float]  # on `build_word_features`
    utterance_weights: list[float]  # on `build_utterance_features`
    tests: list[RejectionTest]

    def compute_word_confidences(self, statistics: PathStatistics) -> Floats:
        """Estimate (W,) the probability that each word is correct."""
        return compute_probabilities(build_word_features(statistics) @ self.word_weights)

    def compute_utterance_confidence(self, word_confidences: Floats) -> float:
        """Estimate the probability that an utterance with `word_confidences` (W,) has no word error."""
        logit = build_utterance_features(word_confidences) @ self.utterance_weights
        return round(float(compute_probabilities(logit)), CONFIDENCE_DECIMALS)

    def find_rejection(self, statistics: PathStatistics, is_segment: bool = False) -> str:
        """Return the reason of the first test that `statistics` fail, or an empty string.

        If `is_segment`, the test is stricter: the best-fitting spans of long noise fit better than a random clip does.
        """
        for test in self.tests:
            if test.compute_score(statistics) < (test.segment_threshold if is_segment else test.threshold):
                return test.reason
        return ""

    def to_metadata(self) -> dict[str, Any]:
        return self._asdict() | {"tests": [test._asdict() for test in self.tests]}

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self:
        tests = [RejectionTest(**test) for test in metadata["tests"]]
        return cls(metadata["word_weights"], metadata["utterance_weights"], tests)


def build_word_features(statistics: PathStatistics) -> Floats:
    """Build (W, 6) a constant, the margin, the word's and the utterance's fit, their product, and the word's length."""
    features, margins = np.ones((len(statistics.margins), 6)), np.sqrt(statistics.margins)
    features[:, 1], features[:, 2], features[:, 3] = margins, statistics.ranks, statistics.utterance.rank
    features[:, 4], features[:, 5] = margins * statistics.utterance.rank, np.log(statistics.expected_durations)
    return features


def build_utterance_features(word_confidences: Floats) -> Floats:
    """Build (2,) a constant, and the logit of the product of `word_confidences` (W,)."""
    log_product = np.log(word_confidences).sum()
    return np.array([1, log_product - np.log(-np.expm1(log_product))])


def compute_probabilities(logits: Floats) -> Floats:
    """Apply the logistic function to `logits`, which are limited to `MAX_LOGIT`."""
    probabilities: Floats = 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -MAX_LOGIT), MAX_LOGIT)))
    return probabilities
