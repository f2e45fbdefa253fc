"""Evaluating a system on one fold."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import cast

from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError, check_failure_rate
from speechread.evaluation.adaptation_protocol import AdaptationProtocol
from speechread.evaluation.outcome_cache import OutcomeCache
from speechread.evaluation.pair_trials import evaluate_pairs
from speechread.evaluation.phone_trials import PhoneLoopDecoder
from speechread.evaluation.trials import TrialInput, TrialSettings, evaluate_trial, prepare_trial_inputs
from speechread.evaluation.verification_protocol import VerificationProtocol
from speechread.evaluation.verification_trials import evaluate_verifier
from speechread.features.front_end import UtteranceFeatures, select_variants
from speechread.runtime.warning_records import log_warning
from speechread.scoring.outcomes import EvaluationPartition, Outcome, read_first_stream_outcomes
from speechread.systems.model_adaptation import AdaptationUtterance, adapt_recognizer
from speechread.systems.protocols import MultistreamScorer, SpeakerGmmProvider, require_capability
from speechread.systems.system import Recognizer

PARTITIONS: tuple[EvaluationPartition, ...] = ("dev", "test")
MAX_FAILURE_RATE = 0.1  # of a partition's utterances; above it, a score reflects the data and not the system
MIN_FAILURE_LIMIT = 2  # the minimum limit on failed utterances, for small partitions


@dataclass(frozen=True)
class EvaluationInputs:
    settings: TrialSettings
    babble_utterances: Sequence[Utterance]  # speech for generated noises
    reference_phones: dict[str, list[str]]  # each utterance's reference, for the task phones
    candidate_speakers: Collection[str] = ()  # in identification; generated babble excludes their voices
    cache: OutcomeCache = field(default_factory=OutcomeCache)


def evaluate_system(
    inputs: EvaluationInputs,
    tuned: Recognizer,
    dev: Sequence[UtteranceFeatures],
    final: Recognizer,
    test: Sequence[UtteranceFeatures],
) -> Iterator[Outcome]:
    """Yield the outcomes of `tuned` on `dev`, then of `final` on `test`, for the task and condition in `inputs`.

    `tuned` was trained without `dev`; `final` may have been retrained with it.
    """
    settings = inputs.settings
    if not dev:
        raise SpeechreadError(f"the split has no development utterance of the task {', '.join(settings.corpus_tasks)}")
    penalty = None
    for partition, recognizer, samples in zip(PARTITIONS, (tuned, final), (dev, test), strict=True):
        if settings.task == "cut_words":
            samples = _select_timed_samples(samples, partition)
        elif settings.task == "phones":  # align_phones has warned of the others
            samples = [sample for sample in samples if sample.utterance.id in inputs.reference_phones]
            if not samples:
                raise SpeechreadError(f"no {partition} utterance has reference phones; see the log of align_phones")
        if (protocol := settings.adaptation) and protocol.mode == "none":
            scored_ids = protocol.split_utterances(sample.utterance for sample in samples).scored_ids
            samples, protocol = [sample for sample in samples if sample.utterance.id in scored_ids], None
        if is_adapted := bool(protocol or recognizer.system.adapts_to_speaker):
            samples = sorted(samples, key=lambda sample: sample.utterance.speaker)
        prepare_trials = partial(_prepare_trials, inputs, recognizer, partition)
        if settings.task == "phones":
            decoder = PhoneLoopDecoder(require_capability(recognizer, SpeakerGmmProvider), inputs.reference_phones)
            penalty = decoder.tune_penalty(samples) if penalty is None else penalty
            outcomes = list(decoder.evaluate_trials(prepare_trials(samples), penalty))
        elif settings.task == "verify":
            verification = settings.verification or VerificationProtocol()
            outcomes = list(evaluate_verifier(recognizer, samples, partition, verification, prepare_trials))
        elif settings.task == "transcribe" and any(sample.utterance.face for sample in samples):
            if protocol:
                raise SpeechreadError(f"adaptation needs clips of one speaker, and some {partition} clips have two")
            outcomes = list(evaluate_pairs(recognizer, prepare_trials(samples), settings))
        elif is_adapted:
            outcomes = list(_evaluate_adapted(recognizer, prepare_trials(samples), settings, protocol))
        else:
            evaluate = partial(_evaluate_independent_samples, inputs, recognizer, partition)
            outcomes = inputs.cache.evaluate_samples(samples, partition, evaluate)
        _check_failures(outcomes, partition)
        yield from outcomes


def reuse_first_stream_outcomes(path: Path) -> list[Outcome] | None:
    """Return what `evaluate_system` gives for the first subsystem of the system whose outcomes are in `path`.

    The result is None if that file lacks them.
    """
    if (outcomes := read_first_stream_outcomes(path)) is not None:
        for partition in PARTITIONS:
            _check_failures([outcome for outcome in outcomes if outcome.part == partition], partition)
    return outcomes


def _prepare_trials(
    inputs: EvaluationInputs,
    recognizer: Recognizer,
    partition: EvaluationPartition,
    samples: Sequence[UtteranceFeatures],
) -> Iterator[TrialInput]:
    trial_inputs = prepare_trial_inputs(
        recognizer, samples, partition, inputs.settings, inputs.babble_utterances, inputs.candidate_speakers
    )
    return map(_select_snr_variants, trial_inputs)


def _evaluate_independent_samples(
    inputs: EvaluationInputs,
    recognizer: Recognizer,
    partition: EvaluationPartition,
    samples: Sequence[UtteranceFeatures],
) -> Iterator[Outcome]:
    trials = _prepare_trials(inputs, recognizer, partition, samples)
    if inputs.settings.task == "transcribe" and isinstance(recognizer, MultistreamScorer):
        return (_evaluate_with_first_stream(recognizer, trial, inputs.settings) for trial in trials)
    return (outcome for trial in trials for outcome in evaluate_trial(recognizer, trial, inputs.settings))


def _evaluate_with_first_stream(recognizer: Recognizer, trial_input: TrialInput, settings: TrialSettings) -> Outcome:
    """Evaluate the multi-stream `recognizer`, then its first subsystem alone, which reuses its log likelihoods."""
    first_subsystem = cast(Recognizer, cast(MultistreamScorer, recognizer).first_scorer)
    (outcome,), (first,) = (evaluate_trial(model, trial_input, settings) for model in (recognizer, first_subsystem))
    differences = {name: value for name, value in vars(first).items() if value != getattr(outcome, name)}
    return replace(outcome, first_stream=differences)


def _select_timed_samples(
    samples: Sequence[UtteranceFeatures], partition: EvaluationPartition
) -> list[UtteranceFeatures]:
    """Drop the utterances without word times, which give no trial for any system; raise if they are too many."""
    untimed_ids = [sample.utterance.id for sample in samples if not sample.utterance.timed_words]
    failures = dict.fromkeys(untimed_ids, "it cannot be segmented into words")
    check_failure_rate(failures, len(samples), MAX_FAILURE_RATE, f"{partition} utterances have no word times")
    for utterance_id in failures:
        log_warning("has no word times, so the task cut_words skips it", utterance_id)
    return [sample for sample in samples if sample.utterance.timed_words]


def _select_snr_variants(trial_input: TrialInput) -> TrialInput:
    """Select the stored variant for the trial's SNR, since a rule-based feature cannot be computed in memory."""
    return replace(trial_input, streams=select_variants(trial_input.streams, trial_input.trial.snr_db))


def _evaluate_adapted(
    model: Recognizer, trials: Iterable[TrialInput], settings: TrialSettings, protocol: AdaptationProtocol | None
) -> Iterator[Outcome]:
    """Evaluate `trials`, which are sorted by speaker, with `model` adapted to those of the same speaker and SNR.

    `protocol` is applied first, if there is one, and then the system's own unsupervised adaptation.
    """
    for _, speaker_trials in groupby(trials, key=lambda trial_input: trial_input.trial.speaker):
        groups = defaultdict(list)
        for trial_input in speaker_trials:
            groups[trial_input.trial.snr_db].append(trial_input)
        for group in groups.values():
            adapted, scored = _apply_protocol(model, group, protocol) if protocol else (model, group)
            adapted = adapted.adapt_to_speaker([trial_input.streams for trial_input in scored])
            for trial_input in scored:
                yield from evaluate_trial(adapted, trial_input, settings)


def _apply_protocol(
    model: Recognizer, trials: Sequence[TrialInput], protocol: AdaptationProtocol
) -> tuple[Recognizer, list[TrialInput]]:
    """Return `model` adapted to one speaker's `trials` by `protocol`, and the trials to score."""
    split = protocol.split_utterances(trial.utterance for trial in trials)
    if protocol.mode == "supervised":
        utterances = [
            AdaptationUtterance(trial.utterance.id, trial.streams, trial.utterance.words)
            for trial in trials
            if trial.utterance.id in split.labelled_ids
        ]
    else:
        utterances = [AdaptationUtterance(trial.utterance.id, trial.streams) for trial in trials]
    result = adapt_recognizer(model, utterances)
    for utterance_id, reason in result.failures.items():
        log_warning("is left out of adaptation", utterance_id, f"{utterance_id} is left out of adaptation: {reason}")
    return result.recognizer, [trial for trial in trials if trial.utterance.id in split.scored_ids]


def _check_failures(outcomes: Sequence[Outcome], partition: EvaluationPartition) -> None:
    decoded = {outcome.utterance for outcome in outcomes if not outcome.failure}
    failed = {outcome.utterance: outcome.failure for outcome in outcomes if outcome.utterance not in decoded}
    description = f"{partition} utterances cannot be decoded"
    check_failure_rate(failed, len(failed) + len(decoded), MAX_FAILURE_RATE, description, MIN_FAILURE_LIMIT)
