"""Preparing and evaluating the trials of a test set under one audio condition."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import batched
from typing import Any

from pydantic import Field

from speechread.config.settings import Settings
from speechread.corpus.utterance import TimedWord, Utterance
from speechread.errors import SpeechreadError
from speechread.evaluation.adaptation_protocol import AdaptationProtocol
from speechread.evaluation.verification_protocol import VerificationProtocol
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.features.noise_profile import NoiseProfileFeature
from speechread.features.stream_cache import BATCH_SIZE, compute_streams
from speechread.media.conditions.audio_conditions import CLEAN, AudioCondition
from speechread.scoring.outcomes import EvaluationPartition, Outcome, Task, Trial, TrialKind
from speechread.systems.protocols import ClosedSetScorer, SpeakerScorer, require_capability
from speechread.systems.system import Recognizer, UndecodableError


class TrialSettings(Settings):
    task: Task = Field("transcribe", description="The evaluation task")
    corpus_tasks: tuple[str, ...] = Field(
        (), description="The corpus tasks whose utterances are evaluated; all if empty"
    )
    cut_words: tuple[str, ...] = Field((), description="The candidate words of the task cut_words; all if empty")
    condition: AudioCondition = Field(AudioCondition(), description="The noise and its SNRs")
    adaptation: AdaptationProtocol | None = Field(None, description="Adapt to each speaker first")
    verification: VerificationProtocol | None = Field(None, description="The trials of the task verify")


@dataclass(frozen=True)
class TrialInput:
    """One utterance's features at one SNR."""

    trial: Trial
    utterance: Utterance
    streams: Streams
    noise_features: list[float] = field(default_factory=list)

    def build_outcome(
        self, kind: TrialKind, reference: Sequence[str], hypothesis: Sequence[str], **fields: Any
    ) -> Outcome:
        """Build the outcome of `kind` from `reference` and `hypothesis` tokens and further Outcome `fields`."""
        return Outcome(**vars(self.trial), question=kind, reference=[*reference], hypothesis=[*hypothesis], **fields)

    def build_sentence_outcome(self, timed_words: Sequence[TimedWord], **fields: Any) -> Outcome:
        """Build the outcome of a transcription from the hypothesis `timed_words` and further Outcome `fields`."""
        hypothesis = [timed_word.word for timed_word in timed_words]
        times = [(round(timed_word.start, 3), round(timed_word.end, 3)) for timed_word in timed_words]
        fields["confidences"] = [word.confidence for word in timed_words if word.confidence is not None]
        return self.build_outcome("sentence", self.utterance.words, hypothesis, times=times, **fields)

    def build_closed_set_outcome(
        self, kind: TrialKind, reference: str, scores: dict[str, float], failure: str
    ) -> Outcome:
        """Build the outcome of `kind` whose hypothesis is the argmax of `scores`, against `reference`.

        `failure` is recorded if no score is finite.
        """
        finite_scores = {name: round(score, 3) for name, score in scores.items() if score > -math.inf}
        hypothesis = [max(finite_scores, key=finite_scores.__getitem__)] if finite_scores else []
        details = {"scores": finite_scores, "candidates": len(scores), "cues": self.noise_features}
        return self.build_outcome(kind, [reference], hypothesis, failure="" if hypothesis else failure, **details)


def prepare_trial_inputs(
    recognizer: Recognizer,
    samples: Sequence[UtteranceFeatures],
    partition: EvaluationPartition,
    settings: TrialSettings,
    babble_utterances: Sequence[Utterance],
    candidate_speakers: Collection[str],
) -> Iterator[TrialInput]:
    """Yield each of `samples` at each SNR of `settings.condition`. Noisy audio features are computed in memory.

    Args:
        recognizer: provides the front ends.
        partition: selects the half of a noise recording, so that dev and test noise are disjoint.
        babble_utterances: the speech for generated noises.
        candidate_speakers: the speakers to exclude from generated babble.
    """
    condition = settings.condition
    front_ends = recognizer.collect_front_ends()
    audio_features = {name: feature for name in front_ends if (feature := front_ends[name].audio_feature)}
    needs_profile = bool(audio_features) and settings.task in ("cut_words", "speakers")
    if condition.name == CLEAN and not needs_profile:
        for sample in samples:
            utterance = sample.utterance
            yield TrialInput(Trial(utterance.id, utterance.speaker, partition, CLEAN, None), utterance, sample.streams)
        return
    samples_by_id = {sample.utterance.id: sample for sample in samples}
    # All SNRs of an utterance share its stored `Stream` objects, so that its video is scored once.
    read_streams = lru_cache(maxsize=1)(lambda utterance_id: samples_by_id[utterance_id].streams)
    utterances = [sample.utterance for sample in samples]
    waveforms = condition.generate_waveforms(
        utterances, babble_utterances, "first" if partition == "dev" else "second", candidate_speakers
    )
    batch_size = BATCH_SIZE if any(feature.is_costly for feature in audio_features.values()) else 1
    for batch in batched(waveforms, batch_size, strict=False):
        noisy = {
            name: compute_streams(name, feature, [waveform for _, _, waveform in batch])
            for name, feature in audio_features.items()
            if condition.name != CLEAN
        }
        for utterance, snr_db, waveform in batch:
            streams = read_streams(utterance.id) | {name: next(computed) for name, computed in noisy.items()}
            trial = Trial(utterance.id, utterance.speaker, partition, condition.name, snr_db)
            profile = NoiseProfileFeature().compute_stream(waveform).values.ravel().tolist() if needs_profile else []
            yield TrialInput(trial, utterance, streams, [round(value, 2) for value in profile])


def evaluate_trial(recognizer: Recognizer, trial_input: TrialInput, settings: TrialSettings) -> list[Outcome]:
    """Run `recognizer` on `trial_input` for `settings.task`. Only the task cut_words gives several outcomes."""
    if settings.task == "transcribe":
        return [_evaluate_transcription(recognizer, trial_input)]
    if settings.task == "speakers":
        return [_evaluate_speaker_identification(require_capability(recognizer, SpeakerScorer), trial_input)]
    scorer = require_capability(recognizer, ClosedSetScorer)
    return list(_evaluate_cut_words(scorer, trial_input, settings.cut_words or scorer.acceptor.words))


def _evaluate_transcription(recognizer: Recognizer, trial_input: TrialInput) -> Outcome:
    try:
        hypothesis = recognizer.transcribe_utterance(trial_input.streams)
    except UndecodableError as error:
        return trial_input.build_outcome("sentence", trial_input.utterance.words, [], failure=str(error))
    words = [] if hypothesis.rejection else hypothesis.timed_words
    return trial_input.build_sentence_outcome(words, rejection=hypothesis.rejection)


def _evaluate_speaker_identification(recognizer: SpeakerScorer, trial_input: TrialInput) -> Outcome:
    speaker = _require_enrolled_speaker(recognizer, trial_input.utterance)
    try:
        scores, failure = recognizer.score_speakers(trial_input.streams), ""
    except UndecodableError as error:
        scores, failure = dict.fromkeys(recognizer.speaker_names, -math.inf), str(error)
    return trial_input.build_closed_set_outcome("speaker", speaker, scores, failure)


def _evaluate_cut_words(
    recognizer: ClosedSetScorer, trial_input: TrialInput, words: Sequence[str]
) -> Iterator[Outcome]:
    """Classify each word segment given its speaker, and its speaker given the word (Dean 4)."""
    utterance = trial_input.utterance
    speaker = _require_enrolled_speaker(recognizer, utterance) if recognizer.speaker_names else None
    try:
        features = recognizer.transform_features(trial_input.streams)
        failure = "the word segment has too few valid frames for every model"
    except UndecodableError as error:
        features, failure = None, str(error)

    for span in (span for span in utterance.timed_words if span.word in words):
        trials: dict[TrialKind, tuple[str, dict[str, tuple[str | None, str]]]] = {
            "word": (span.word, {word: (speaker, word) for word in words})
        }
        if len(recognizer.speaker_names) > 1:
            trials["speaker"] = (utterance.speaker, {name: (name, span.word) for name in recognizer.speaker_names})
        for kind, (reference, candidates) in trials.items():
            scores = [-math.inf] * len(candidates)
            if features is not None:
                scores = recognizer.score_words(features.slice_time(span.start, span.end), list(candidates.values()))
            yield trial_input.build_closed_set_outcome(
                kind, reference, dict(zip(candidates, scores, strict=True)), failure
            )


def _require_enrolled_speaker(recognizer: SpeakerScorer, utterance: Utterance) -> str:
    if utterance.speaker not in recognizer.speaker_names:
        raise SpeechreadError(
            f"speaker {utterance.speaker} has no training utterance, and so no model; "
            "this task needs a split that trains on every test speaker"
        )
    return utterance.speaker
