"""A multi-stream HMM: its settings, its recognizer and the tuning of its weights."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from operator import is_
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from speechread.arrays import Floats, create_rng
from speechread.augmentation.augmenter import AugmentationSettings, Augmenter
from speechread.config.settings import Name, TupleOf
from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams, UtteranceFeatures
from speechread.features.stream import Stream
from speechread.fusion.stream_weights import StreamScores, compute_normalized_entropy
from speechread.hmm.adaptation import Adaptation
from speechread.hmm.model import mask_invalid_frames
from speechread.hmm.topology import Topology
from speechread.lm.ngram import NgramModel
from speechread.systems.confidence import Calibration
from speechread.systems.decoder import Decoder
from speechread.systems.protocols import SpeakerAdaptable, StateScorer, TranscribedStreams, require_capability
from speechread.systems.single_stream import DecoderSystem
from speechread.systems.synchronizer import StreamSynchronizer
from speechread.systems.system import (
    Capability,
    Hypothesis,
    Recognizer,
    SerializedModel,
    TrainingData,
    TrainingResult,
    UndecodableError,
)
from speechread.systems.tuning import tune_parameter, tune_search_weights
from speechread.systems.user.fusion_rule import FusionRuleSettings

MAX_NOISY_TRIALS = 600  # noise-augmented development utterances for tuning the stream weights


class MultistreamSystem(DecoderSystem):
    """A state-synchronous multi-stream HMM: one search over the weighted sum of two systems' log likelihoods.

    The systems must share their units, through `align_with`. The second stream's weight increases with the first
    stream's posterior entropy, frame by frame. Where one stream has no valid frame, the other is used alone.
    """

    capabilities = frozenset({Capability.STATE_SCORES, Capability.ADAPTABLE_GMMS})
    required_capabilities = frozenset({Capability.STATE_SCORES})

    kind: Literal["multistream"] = "multistream"
    streams: tuple[Name, Name] = Field(
        description="Two systems, usually audio then video. The first has stream weight 1 and defines the frame times"
    )
    weights: TupleOf[PositiveFloat] = Field(
        (0.025, 0.05, 0.1, 0.2),
        min_length=1,
        description="Candidates for the second stream's weight in frames where the first stream's normalized "
        "posterior entropy is 0; tuned on the development set",
    )
    rises: TupleOf[PositiveFloat] = Field(
        (1, 4, 16),
        min_length=1,
        description="Candidates for the entropy gain, which multiplies the second stream's weight in frames where "
        "the first stream's normalized entropy is 1 (uniform posteriors); tuned together with `weights`",
    )
    normalise: bool = Field(
        False, description="Divide the sum by 1 + the weight, so that its scale is that of one stream"
    )
    max_lag: float = Field(
        0,
        ge=0,
        le=2,
        description="The largest lag between the streams to correct in each utterance, in seconds. If it is positive, "
        "only the more speech-like of two unrelated streams is used",
    )
    variation: AugmentationSettings = Field(
        AugmentationSettings(),
        description="The noise augmentation of the development set for tuning `weights` and `rises`",
    )
    rule: FusionRuleSettings | None = Field(
        None, description="Your Python function in place of the weighted sum; see docs/swapping.md"
    )

    @property
    def subsystem_names(self) -> tuple[str, ...]:
        return self.streams

    @property
    def augmentation(self) -> AugmentationSettings:
        return self.variation

    def train_recognizer(self, data: TrainingData) -> TrainingResult:
        return TrainingResult(train_multistream_system(self, data))

    def restore_recognizer(self, serialized: SerializedModel) -> MultistreamRecognizer:
        metadata = {"lm_weight": 1.0} | serialized.metadata
        parameters = (metadata[key] for key in ("weight", "rise", "penalty", "lm_weight"))
        return MultistreamRecognizer(self, serialized.subsystems, *parameters)


@dataclass
class MultistreamRecognizer(Decoder):
    system: MultistreamSystem
    subsystems: dict[str, Recognizer]
    weight: float  # of the second stream, where the first stream's normalized entropy is 0
    entropy_gain: float  # multiplies `weight` where that entropy is 1
    insertion_penalty: float
    lm_weight: float = 1.0

    def __post_init__(self) -> None:
        self._last_result: tuple[list[object], Stream] | None = None  # the inputs and the result of the last sum
        scorers = (require_capability(self.subsystems[name], StateScorer) for name in self.system.streams)
        self.first_scorer, self.second_scorer = scorers
        if self.first_scorer.topology != self.second_scorer.topology:
            names = " and ".join(self.system.streams)
            raise SpeechreadError(f"{names} have different units; give them the same align_with")
        self.acceptor = self.first_scorer.acceptor
        self._synchronizer = StreamSynchronizer(self.first_scorer, self.second_scorer, self.system.max_lag)

    @property
    def topology(self) -> Topology:
        return self.first_scorer.topology

    @property
    def self_loop_probs(self) -> Floats:
        return self.first_scorer.self_loop_probs

    def estimate_search_weights(self, weight: float, entropy_gain: float) -> tuple[float, float]:
        """Estimate an insertion penalty in nats and an LM weight for use while `weight` and `entropy_gain` are tuned.

        Each is the sum of the subsystems' values, weighted approximately as their log likelihoods are.
        """
        first, second, factor = self.first_scorer, self.second_scorer, float(weight * np.sqrt(entropy_gain))
        lm_weight = first.lm_weight + factor * second.lm_weight
        scale = self._get_scale(weight)
        penalty = scale * (first.insertion_penalty + factor * second.insertion_penalty)
        return penalty, scale * lm_weight if isinstance(self.acceptor, NgramModel) else 1.0

    def transcribe_utterance(self, streams: Streams) -> Hypothesis:
        first, second = self._synchronizer.synchronize_scores(*self._score_subsystems(streams))
        calibration = self.calibration
        for scorer, scores, other in ((self.first_scorer, first, second), (self.second_scorer, second, first)):
            if scores is not None and other is None:
                calibration = self._select_fallback_calibration(scorer)
                if self.system.max_lag:  # with the search weights tuned for it
                    return scorer.transcribe_scores(scores, calibration)
        return self.transcribe_scores(self._sum_scores(first, second), calibration)

    def _select_fallback_calibration(self, scorer: StateScorer) -> Calibration | None:
        """Select the calibration for the scores of `scorer` alone, under this system's `calibrate` and `reject`."""
        if self.calibration is None:
            return None
        if scorer.calibration is None:  # the confidences' features are free of scale, unlike those of the tests
            return self.calibration._replace(tests=[])
        return scorer.calibration if self.system.reject else scorer.calibration._replace(tests=[])

    def compute_joint_log_likelihoods(self, streams: Streams) -> Stream:
        return self._sum_scores(*self._score_subsystems(streams))

    def compute_log_likelihoods(self, streams: Streams) -> Stream:
        """Score `streams`. The caller must not modify the result, which is reused while the subsystems reuse theirs."""
        return self._sum_scores(*self._synchronizer.synchronize_scores(*self._score_subsystems(streams)))

    def score_streams(self, streams: Streams) -> StreamScores:
        """Compute both subsystems' log likelihoods (T, U) of `streams` on common frame times, with no lag."""
        return self._align_scores(*self._score_subsystems(streams))

    def combine_scores(self, scores: StreamScores, weight: float, entropy_gain: float) -> Stream:
        """Compute the weighted sum (T, U) of `scores` for a candidate `weight` and `entropy_gain`."""
        combined = scores.combine_scores(weight, entropy_gain)
        return combined.with_values(combined.values * self._get_scale(weight)) if self.system.normalise else combined

    def _get_scale(self, weight: float) -> float:
        return 1 / (1 + weight) if self.system.normalise else 1

    def _score_subsystems(self, streams: Streams) -> list[Stream | None]:
        results: list[Stream | None] = [None, None]
        for index, scorer in enumerate((self.first_scorer, self.second_scorer)):
            with suppress(UndecodableError):
                results[index] = scorer.compute_log_likelihoods(streams)
        if not any(results):
            raise UndecodableError(f"no valid frame for {' or '.join(self.system.streams)}: no audio or no face")
        return results

    def _sum_scores(self, first: Stream | None, second: Stream | None) -> Stream:
        inputs: list[object] = [first, second, self.weight, self.entropy_gain]
        if not self._last_result or not all(map(is_, inputs, self._last_result[0], strict=True)):
            scores = self._align_scores(first, second)
            self._last_result = inputs, self.combine_scores(scores, self.weight, self.entropy_gain)
        return self._last_result[1]

    def _align_scores(self, first_scores: Stream | None, second_scores: Stream | None) -> StreamScores:
        present = [scores for scores in (first_scores, second_scores) if scores is not None]
        times, shift = present[0].times, present[0].frame_shift
        if len(times) > 1:  # extend the frame times if the second stream ends later
            times = np.append(times, np.arange(times[-1] + shift, present[-1].times[-1], shift))
        first, second = (self._resample_scores(times, scores) for scores in (first_scores, second_scores))
        if first_scores is not None:
            first.valid[len(first_scores) :] = False  # resampling repeats the last frame
        for scores in (first, second):
            mask_invalid_frames(scores.values, scores.valid, self.graph.pdf_ids, self.topology)
        is_speech_pdf = ~self.topology.is_silence_pdf[self.graph.pdf_ids]
        entropy = compute_normalized_entropy(first.values, is_speech_pdf)
        return StreamScores(first, second, entropy, self.system.rule.fuse_scores if self.system.rule else None)

    def _resample_scores(self, times: Floats, scores: Stream | None) -> Stream:
        if scores is None:
            values = np.zeros((len(times), len(self.graph.pdf_ids)), np.float32)
            return Stream(values, times, np.zeros(len(times), bool))
        return scores.resample(times)

    def adapt_gmms(self, adaptation: Adaptation, utterances: Sequence[TranscribedStreams]) -> MultistreamRecognizer:
        """Return a copy in which each adaptable subsystem has had `adaptation` applied on `utterances`."""
        adapted = {
            name: subsystem.adapt_gmms(adaptation, utterances)
            for name, subsystem in self.subsystems.items()
            if isinstance(subsystem, SpeakerAdaptable)
        }
        return replace(self, subsystems=self.subsystems | adapted)

    def serialize_model(self) -> SerializedModel:
        metadata = {"weight": self.weight, "rise": self.entropy_gain, "penalty": self.insertion_penalty}
        return SerializedModel(metadata | {"lm_weight": self.lm_weight}, subsystems=self.subsystems)


def train_multistream_system(system: MultistreamSystem, data: TrainingData) -> MultistreamRecognizer:
    """Tune the stream weight, entropy gain and search weights of `system` on `data.dev`."""
    subsystems = {name: data.dependencies[name].recognizer for name in system.streams}
    if data.tuned_recognizer:
        serialized = data.tuned_recognizer.serialize_model()
        return system.restore_recognizer(replace(serialized, subsystems=subsystems))
    candidates = sorted(product(system.weights, system.rises), key=lambda pair: (pair[0] ** 2 * pair[1], pair))
    recognizer = MultistreamRecognizer(system, subsystems, *candidates[0], insertion_penalty=0.0)
    if len(candidates) == 1 and recognizer.acceptor.has_fixed_length:
        return recognizer

    def decode_words(scores: StreamScores, candidate: tuple[float, float]) -> list[str]:
        search_weights = recognizer.estimate_search_weights(*candidate)
        return recognizer.decode_words(recognizer.combine_scores(scores, *candidate), *search_weights).words

    trials = list(_iter_tuning_trials(system, data))
    if len(candidates) > 1:
        best_candidate = tune_parameter(
            candidates, trials, lambda trial: recognizer.score_streams(trial.streams), decode_words
        )
        recognizer.weight, recognizer.entropy_gain = best_candidate
    tune_search_weights(recognizer, replace(data, dev=trials))
    return recognizer


def _iter_tuning_trials(system: MultistreamSystem, data: TrainingData) -> Iterator[UtteranceFeatures]:
    """Yield the development utterances and, if a feature is audio, their noise-augmented copies."""
    yield from data.dev
    if data.dev and any(front_end.settings.feature.uses_audio for front_end in data.front_ends.values()):
        babble_utterances = [sample.utterance for sample in data.train]
        augmenter = Augmenter(system.variation, babble_utterances, data.front_ends, create_rng(data.seed, "weights"))
        trial_count = min(MAX_NOISY_TRIALS, 6 * len(data.dev))
        for index in range(trial_count):
            sample = data.dev[index * len(data.dev) // trial_count]  # evenly from every speaker
            yield UtteranceFeatures(sample.utterance, augmenter.augment_audio_features(sample, speed=1))
