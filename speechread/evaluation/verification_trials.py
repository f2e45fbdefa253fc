"""Evaluating a verifier on one partition."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched
from typing import cast

from speechread.errors import SpeechreadError
from speechread.evaluation.trials import TrialInput
from speechread.evaluation.verification_protocol import VerificationProtocol, VerificationTrials
from speechread.features.front_end import UtteranceFeatures
from speechread.scoring.outcomes import EvaluationPartition, Outcome
from speechread.scoring.verification import FAILURE_SCORE
from speechread.systems.system import Recognizer, UndecodableError
from speechread.systems.verifier import Verifier

ENROLLMENT_BATCH_SIZE = 100  # models whose features are in memory together


def evaluate_verifier(
    recognizer: Recognizer,
    samples: Sequence[UtteranceFeatures],
    partition: EvaluationPartition,
    protocol: VerificationProtocol,
    prepare_trials: Callable[[Sequence[UtteranceFeatures]], Iterable[TrialInput]],
) -> Iterator[Outcome]:
    """Enroll the models of `protocol` from `samples`, and yield an outcome for each test utterance and SNR.

    `prepare_trials` applies the audio condition. A development set of one speaker has no non-target, and no outcome.
    """
    by_id = {sample.utterance.id: sample for sample in samples}
    utterances = [sample.utterance for sample in by_id.values()]
    is_listed = protocol.trials and partition == "test"
    trials = protocol.resolve_listed_trials(utterances) if is_listed else protocol.draw_trials(utterances)
    speakers = {model: enrolled[0].speaker for model, enrolled in trials.enrollments.items()}
    labels = {speakers[m] == by_id[key].utterance.speaker for key, models in trials.claims.items() for m in models}
    if len(labels) < 2:
        if partition == "dev":
            return
        raise SpeechreadError(
            "the task verify needs two test speakers, and one with an utterance of enroll_tasks and one of test_tasks"
        )
    verifier = cast(Verifier, recognizer)
    for batch in batched(trials.enrollments.items(), ENROLLMENT_BATCH_SIZE, strict=False):
        streams = {model: [by_id[utterance.id].streams for utterance in enrolled] for model, enrolled in batch}
        verifier = cast(Verifier, verifier.enroll_speakers(streams))
    new_models = _find_first_claims(trials)
    for trial_input in prepare_trials([sample for key, sample in by_id.items() if key in trials.claims]):
        models = trials.claims[trial_input.utterance.id]
        try:
            all_scores, failure = verifier.score_claims(trial_input.streams), ""
        except UndecodableError as error:
            all_scores, failure = dict.fromkeys(models, FAILURE_SCORE), str(error)
        scores = {model: round(all_scores[model], 4) for model in models}
        yield trial_input.build_outcome(
            "claims",
            [model for model in models if speakers[model] == trial_input.utterance.speaker],
            [model for model in models if scores[model] >= 0],
            failure=failure,
            scores=scores,
            enrollments=new_models.get(trial_input.utterance.id),
        )


def _find_first_claims(trials: VerificationTrials) -> dict[str, dict[str, list[str]]]:
    """Map each test utterance to the enrollments, by model, that no earlier test utterance claims."""
    first_claims = {model: key for key, models in reversed(trials.claims.items()) for model in models}
    enrollments: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for model, key in first_claims.items():
        enrollments[key][model] = [utterance.id for utterance in trials.enrollments[model]]
    return enrollments
