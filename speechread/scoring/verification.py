"""The metrics and the Kaldi files of speaker verification, from outcomes of the kind `claims`."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from speechread.errors import SpeechreadError
from speechread.scoring.detection import DetectionTrials
from speechread.scoring.outcomes import Outcome
from speechread.scoring.trial_lists import NONTARGET, TARGET

FAILURE_SCORE = -1000.0  # of each claim on an undecodable utterance, which is thus rejected
TRIALS_DIRECTORY = "trials"  # in a score directory
VERIFICATION_METRICS = ("eer", "min_dcf", "hter", "false_accepts", "false_rejects")


def compute_claim_metrics(outcomes: Sequence[Outcome]) -> Iterator[list[tuple[str, float, int]]]:
    """Yield the (metric, numerator, denominator) of each of `outcomes`, which are all those of one condition.

    The thresholds of `eer` and `min_dcf` are found on all the trials. Each outcome gets its weighted errors at those
    thresholds, so these metrics are sums over utterances like any other, with the same intervals and paired tests.
    """
    scores = np.array([score for outcome in outcomes for score in outcome.scores.values()])
    is_target = np.array([model in outcome.reference for outcome in outcomes for model in outcome.scores])
    if is_target.all() or not is_target.any():
        raise SpeechreadError(
            f"a test set needs both {TARGET} and {NONTARGET} trials; check by_task and the trial list"
        )
    trials = DetectionTrials(scores, is_target)
    costs = {
        "eer": trials.compute_equal_error_costs(),
        "min_dcf": trials.compute_min_dcf_costs(),
        "hter": trials.compute_costs(0, 0.5, 0.5),
    }
    end = 0
    for outcome in outcomes:
        count, targets, accepted = len(outcome.scores), set(outcome.reference), set(outcome.hypothesis)
        start, end = end, end + count
        yield [
            *((metric, len(scores) * float(values[start:end].sum()), count) for metric, values in costs.items()),
            ("false_accepts", len(accepted - targets), count - len(targets)),
            ("false_rejects", len(targets - accepted), len(targets)),
        ]


def format_score_file_name(test_set: str, noise: str, snr_db: str) -> str:
    """Format the name of one condition's file of scores in TRIALS_DIRECTORY."""
    return ".".join(filter(None, [test_set, noise, snr_db and f"{snr_db}dB", "scores"]))


def build_trial_files(conditions: Mapping[tuple[str, str, str], Sequence[Outcome]]) -> dict[str, list[str]]:
    """Map file names to lines, for the outcomes of `conditions` by test set, noise and SNR.

    A test set has `trials` and `spk2utt`, and each condition `scores` in the order of `trials`.
    """
    files: dict[str, list[str]] = {}
    for key, outcomes in conditions.items():
        if claims := [(o, model) for o in outcomes if o.question == "claims" for model in o.scores]:
            claims.sort(key=lambda claim: (claim[1], claim[0].utterance))
            files[format_score_file_name(*key)] = [f"{model} {o.utterance} {o.scores[model]}" for o, model in claims]
            files[f"{key[0]}.trials"] = [
                f"{model} {o.utterance} {TARGET if model in o.reference else NONTARGET}" for o, model in claims
            ]
            enrollments = (entry for outcome in outcomes for entry in (outcome.enrollments or {}).items())
            files[f"{key[0]}.spk2utt"] = sorted(" ".join([model, *ids]) for model, ids in enrollments)
    return files
