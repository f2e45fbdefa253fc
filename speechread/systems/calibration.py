"""Fitting a `Calibration` on development utterances, their noisy copies, and generated non-speech."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from speechread.arrays import Floats, Mask, create_rng
from speechread.augmentation.augmenter import AugmentationSettings, Augmenter
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.features.stream import Stream
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.path_statistics import PathStatistics
from speechread.scoring.errors import mark_correct_words
from speechread.systems import confidence
from speechread.systems.confidence import Calibration, RejectionTest
from speechread.systems.decoder import Decoder
from speechread.systems.single_stream import DecoderSystem
from speechread.systems.speaker_adaptive import create_speaker_adapter
from speechread.systems.system import Recognizer, TrainingData, UndecodableError

# The constants were chosen on the development speakers of Lombard GRID.
MAX_UTTERANCES, MIN_UTTERANCES = 200, 5  # of the development set
MIN_NOISY_TRIALS, NEGATIVE_TRIALS = 100, 60
MAX_ACTIVE_TOKENS = 500  # of a beam search, which is slow in noise
NOISE = AugmentationSettings(noisy_share=1, snrs=(-8, 15))
# The means of Gaussian priors, which matter where the development set has few errors.
WORD_PRIOR, UTTERANCE_PRIOR = (0.0, 2.5, -0.3, -0.3, -0.5, 0.0), (0.0, 1.0)
PRIOR_PRECISION = 3.0
MIN_ACCURACY = 0.5  # a hypothesis with this fraction of correct words should not be rejected
MAX_FALSE_REJECTION_RATES = (0.01, 0.03)  # of such development trials, at `threshold` and at `segment_threshold`
SEGMENT_OFFSET = 1.7  # in nats, between those two thresholds, for a system with audio
MIN_TRUE_REJECTION_RATE = 0.2  # of the negatives; a weaker test would mostly reject real speech
SHORT_CLIP_QUANTILE = 0.1
CLEAN_MARGIN = 4.0  # the least distance of a threshold from the mean score of clean speech, in standard deviations
# The reversed outputs of a temporal encoder are much farther from speech than any real input. So a threshold lies
# within the larger of these distances from the positives: in their standard deviations, and toward the negatives.
MAX_DEVIATIONS, MAX_SEPARATION_FRACTION = 6.0, 0.4

type TrialKind = Literal["clean", "noisy", "noise", "reversed"]


class _TestSettings(NamedTuple):
    negative_kind: TrialKind
    reason: str
    statistics: tuple[str, ...]
    min_log_likelihood_ratio: float  # of real utterances to the negatives
    audio_only_offset: float = 0.0  # added to that; without the lips, music and bursts of noise pass more often


REJECTION_TESTS = (
    _TestSettings("noise", confidence.NO_SPEECH, ("overall_rank", "speech_ratio"), -3.0),
    _TestSettings(
        "reversed",
        confidence.OUT_OF_GRAMMAR,
        ("deficit", "rank", "silence_ratio", "spread", "duration_error"),
        -2.5,
        audio_only_offset=1.0,
    ),
)


class _Trial(NamedTuple):
    statistics: PathStatistics
    is_word_correct: Mask  # (W,) by hypothesis word
    is_correct: bool


def calibrate_recognizer(recognizer: Recognizer, data: TrainingData) -> None:
    """Give the tuned `recognizer` its calibration on `data.dev`, or that of `data.tuned_recognizer`, in place."""
    system = recognizer.system
    if not (isinstance(recognizer, Decoder) and isinstance(system, DecoderSystem) and system.calibrate):
        return
    if data.tuned_recognizer:
        recognizer.calibration = data.tuned_recognizer.calibration
    else:
        is_audio_only = all(f.settings.feature.modality == "audio" for f in recognizer.collect_front_ends().values())
        recognizer.calibration = fit_calibration(decode_trials(recognizer, data), system.reject, is_audio_only)


def decode_trials(decoder: Decoder, data: TrainingData) -> dict[TrialKind, list[_Trial]]:
    """Decode the trials that `data.dev` gives. One without words needs no confidence, and is omitted."""
    if isinstance(graph := decoder.graph, ComposedGraph):
        decoder = copy(decoder)
        decoder.graph = graph.with_max_active(MAX_ACTIVE_TOKENS)
    adapt_decoder, trials = create_speaker_adapter(decoder, data.dev), defaultdict[TrialKind, list[_Trial]](list)
    for kind, sample, streams in _iter_trial_streams(decoder, data):
        with suppress(UndecodableError):
            adapted = adapt_decoder(sample.utterance.speaker)
            path, statistics = adapted.measure_path(adapted.compute_joint_log_likelihoods(streams))
            if statistics:
                reference, words = sample.utterance.words, tuple(span.label for span in path.spans)
                trials[kind].append(
                    _Trial(statistics, np.array(mark_correct_words(reference, words)), words == reference)
                )
    return trials


def fit_calibration(
    trials: dict[TrialKind, list[_Trial]], has_rejection: bool, is_audio_only: bool = False
) -> Calibration:
    """Fit the confidences on the speech among `trials` and, if `has_rejection`, the rejection tests on all."""
    calibration, speech = Calibration(list(WORD_PRIOR), list(UTTERANCE_PRIOR), []), trials["clean"] + trials["noisy"]
    if not speech:
        return calibration
    features = np.vstack([confidence.build_word_features(trial.statistics) for trial in speech])
    labels = np.concatenate([trial.is_word_correct for trial in speech])
    calibration = calibration._replace(word_weights=fit_logistic_regression(features, labels, WORD_PRIOR).tolist())
    word_confidences = (calibration.compute_word_confidences(trial.statistics) for trial in speech)
    features = np.array([confidence.build_utterance_features(values) for values in word_confidences])
    weights = fit_logistic_regression(features, np.array([trial.is_correct for trial in speech]), UTTERANCE_PRIOR)
    tests = (_fit_rejection_test(settings, trials, is_audio_only) for settings in REJECTION_TESTS if has_rejection)
    return calibration._replace(utterance_weights=weights.tolist(), tests=[test for test in tests if test])


def fit_logistic_regression(features: Floats, labels: Mask, prior_means: Sequence[float]) -> Floats:
    """Find the MAP weights (F,) for `features` (N, F) and `labels` (N,). The first feature is the constant."""
    weights, precisions = np.array(prior_means, float), np.full(len(prior_means), PRIOR_PRECISION)
    precisions[0] /= 10

    def compute_loss(candidate: Floats) -> float:
        logits = features @ candidate
        return float(
            np.logaddexp(0, np.where(labels, -logits, logits)).sum() + precisions @ (candidate - prior_means) ** 2 / 2
        )

    for _ in range(50):  # Newton's method, with step halving
        probabilities = (1 + np.tanh(features @ weights / 2)) / 2
        gradient = features.T @ (probabilities - labels) + precisions * (weights - prior_means)
        step = np.linalg.solve(
            (features.T * (probabilities * (1 - probabilities))) @ features + np.diag(precisions), gradient
        )
        while compute_loss(weights - step) > compute_loss(weights):
            step /= 2
        weights -= step
        if np.abs(step).max() < 1e-8:
            break
    return weights


def _fit_rejection_test(
    settings: _TestSettings, trials: dict[TrialKind, list[_Trial]], is_audio_only: bool
) -> RejectionTest | None:
    """Fit the test of `settings`; None if `trials` has too few utterances or negatives, or if it is useless."""
    positives = [t for t in trials["clean"] + trials["noisy"] if t.is_word_correct.mean() >= MIN_ACCURACY]
    negatives = trials[settings.negative_kind]
    if min(len(positives), len(negatives), len(trials["clean"])) < MIN_UTTERANCES:
        return None
    values = np.array(
        [[getattr(t.statistics.utterance, name) for name in settings.statistics] for t in positives + negatives]
    )
    means, deviations = values.mean(axis=0), values.std(axis=0) + 1e-6
    features = np.column_stack([np.ones(len(values)), (values - means) / deviations])
    fitted = fit_logistic_regression(features, np.arange(len(values)) < len(positives), [0] * features.shape[1])
    weights = fitted[1:] / deviations
    offset = fitted[0] - weights @ means - np.log(len(positives) / len(negatives))  # score + offset is the log ratio
    is_over_words = settings.negative_kind != "noise"
    durations = [confidence.measure_duration(trial.statistics, is_over_words) for trial in positives]
    test = RejectionTest(
        settings.reason,
        dict(zip(settings.statistics, weights.tolist(), strict=True)),
        typical_score=float(np.median(values[: len(positives)] @ weights)),
        threshold=0.0,
        segment_threshold=0.0,
        is_over_words=is_over_words,
        # A clip's length says little about its words, so only the shortest clips are judged leniently.
        typical_duration=float(np.quantile(durations, 0.5 if is_over_words else SHORT_CLIP_QUANTILE)),
    )
    min_score = settings.min_log_likelihood_ratio + settings.audio_only_offset * is_audio_only - offset
    return _set_thresholds(test, min_score, positives, negatives, trials["clean"], has_noise=bool(trials["noise"]))


def _set_thresholds(
    test: RejectionTest, min_score: float, *groups: list[_Trial], has_noise: bool
) -> RejectionTest | None:
    """Set the thresholds of `test` near `min_score`. `groups` are the positive, the negative and the clean trials."""
    positives, negatives, clean = (np.array([test.compute_score(t.statistics) for t in group]) for group in groups)
    separation = test.typical_score - np.median(negatives)
    max_distance = max(MAX_DEVIATIONS * positives.std(), MAX_SEPARATION_FRACTION * separation)
    clean_limit = clean.mean() - CLEAN_MARGIN * (1 + MIN_UTTERANCES / len(clean)) * clean.std()  # wider if few
    limit, segment_limit = np.minimum(np.quantile(positives, MAX_FALSE_REJECTION_RATES, method="lower"), clean_limit)
    threshold = float(min(max(min_score, test.typical_score - max_distance), limit))
    if np.mean(negatives < threshold) < MIN_TRUE_REJECTION_RATE:
        return None
    segment_threshold = float(min(threshold + SEGMENT_OFFSET * has_noise, segment_limit))
    return test._replace(threshold=threshold, segment_threshold=segment_threshold)


def _iter_trial_streams(decoder: Decoder, data: TrainingData) -> Iterator[tuple[TrialKind, UtteranceFeatures, Streams]]:
    """Yield each trial's kind, source utterance and streams.

    Speech that is reversed in time stands for speech outside the grammar, whatever the language and the features.
    """
    if not (count := min(len(data.dev), MAX_UTTERANCES)):
        return
    front_ends, babble_utterances = decoder.collect_front_ends(), [sample.utterance for sample in data.train]
    audio_front_ends = {name: front_end for name, front_end in front_ends.items() if front_end.audio_feature}
    augmenter = Augmenter(NOISE, babble_utterances, audio_front_ends, create_rng(data.seed, "calibration"))
    trial_count = max(count, min(MIN_NOISY_TRIALS, 4 * count)) if audio_front_ends else count
    for index in range(trial_count):
        sample_index = index * len(data.dev) // trial_count  # evenly from every speaker
        sample = replace(data.dev[sample_index], source=data.dev[sample_index].streams)  # its video is scored once
        streams, has_audio = sample.streams, bool(audio_front_ends and sample.utterance.recording.audio)
        if sample_index != (index - 1) * len(data.dev) // trial_count:
            yield "clean", sample, streams
        if has_audio:
            yield "noisy", sample, (noisy := augmenter.augment_audio_features(sample, speed=1))
            streams = noisy if index % 2 else streams
        if index * NEGATIVE_TRIALS % trial_count < NEGATIVE_TRIALS:
            yield "reversed", sample, (reversed_streams := {name: _reverse_stream(s) for name, s in streams.items()})
            if has_audio:
                yield "noise", sample, reversed_streams | augmenter.generate_noise_features(sample.utterance)


def _reverse_stream(stream: Stream) -> Stream:
    return Stream(stream.values[::-1].copy(), stream.times, stream.valid[::-1].copy())
