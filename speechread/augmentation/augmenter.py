"""Data augmentation: additive noise, speed perturbation and pose perturbation."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from speechread.arrays import create_rng
from speechread.augmentation.pose_perturbation import PosePerturbation
from speechread.config.settings import Settings, TupleOf, UserPath
from speechread.corpus.utterance import Utterance
from speechread.features.front_end import FrontEnd, Streams, UtteranceFeatures, select_variants
from speechread.features.stream import Stream
from speechread.features.stream_cache import BATCH_SIZE, compute_streams
from speechread.tracking.track import Track

if TYPE_CHECKING:  # the planner imports `AugmentationSettings`, and should not load FFmpeg
    from speechread.augmentation.noise_bank import NoiseBank
    from speechread.media.audio import Waveform

MAX_BABBLE_UTTERANCES = 80
STORED_COPIES = ("copy1", "copy2")  # the augmented variants that a user's rule computes


class AugmentationSettings(Settings):
    balance: float = Field(0.5, ge=0, le=1, description="0 samples utterances uniformly, and 1 speakers")
    speed: float = Field(0.1, ge=0, le=0.4, description="Speed perturbation: maximum absolute log of the factor")
    lone_speed: float = Field(0.1, ge=0, le=0.4, description="Replaces `speed` with one training speaker")
    pose: float = Field(1, ge=0, le=4, description="Scale factor on the mouth's random shift, rotation and zoom")
    mirror: bool = Field(True, description="Mirror the video with probability 0.5; disable for profile views")
    lone_pose: float = Field(0.3, ge=0, le=4, description="Replaces `pose` with one training speaker; no mirroring")
    noisy_share: float = Field(0.85, ge=0, le=1, description="Probability of adding noise to the audio")
    snrs: tuple[float, float] = Field((-8, 25), description="Range of the SNR of the added noise, in dB")
    noise_files: TupleOf[UserPath] = Field((), description="Noise recordings to add to the bank; never test noises")
    stored_copies: int = Field(
        4, ge=1, le=100, description="For a costly feature: the most distinct copies of an utterance; each is stored"
    )


class Augmenter:
    """Augments utterances according to `settings`. Babble is generated from `train_utterances`.

    `tracks` has, by feature name and utterance id, the tracks of the features that are `is_augmented_by_track`.
    If a feature `is_costly`, its modality is augmented as one of `stored_copies` fixed copies of each utterance.
    """

    def __init__(
        self,
        settings: AugmentationSettings,
        train_utterances: Sequence[Utterance],
        front_ends: Mapping[str, FrontEnd],
        rng: np.random.Generator,
        tracks: Mapping[str, Mapping[str, Track]] | None = None,
    ) -> None:
        self._settings, self._train_utterances, self._rng = settings, train_utterances, rng
        self._front_ends, self._tracks = front_ends, tracks or {}
        self._is_single_speaker = len({utterance.speaker for utterance in train_utterances}) == 1
        features = (front_end.settings.feature for front_end in front_ends.values())
        self._costly_modalities = {feature.modality for feature in features if feature.is_costly}
        self._copy_seed = int(rng.integers(2**31)) if self._costly_modalities else 0
        self._last_audio: tuple[Utterance, Waveform] | None = None

    def iter_augmented_utterances(
        self, samples: Sequence[UtteranceFeatures], copy_count: int = 1
    ) -> Iterator[tuple[int, Streams, float]]:
        """Yield indefinitely an index into `samples`, that sample's augmented streams, and their speed factor.

        With a `copy_count` above 1, an epoch is that many times as long, and a sample's copies are consecutive, so that
        its audio and streams are read once.
        """
        read_streams = lru_cache(maxsize=1)(lambda index: samples[index].streams)
        utterance_counts = Counter(sample.utterance.speaker for sample in samples)
        balance = self._settings.balance
        weights = np.array([utterance_counts[sample.utterance.speaker] ** -balance for sample in samples])
        cdf, epoch_size = np.cumsum(weights) / weights.sum(), copy_count * len(samples)
        while True:
            # Systematic sampling matches the weights in every epoch, and not only in expectation.
            quantiles = (np.arange(epoch_size) + self._rng.uniform(0, 0.999)) / epoch_size
            order = self._rng.permutation(np.searchsorted(cdf, quantiles).reshape(-1, copy_count)).ravel().tolist()
            for indices in batched(order, BATCH_SIZE if self._costly_modalities else 1, strict=False):
                batch = [UtteranceFeatures(samples[index].utterance, read_streams(index)) for index in indices]
                utterances = [sample.utterance for sample in batch]
                rngs = [self._select_rng("audio", utterance) for utterance in utterances]
                speeds = list(map(self.sample_speed, rngs))
                streams = self._augment_audio_batch(batch, speeds, rngs)
                self._augment_video_batch(streams, utterances, speeds)
                yield from zip(indices, streams, speeds, strict=True)

    def sample_speed(self, rng: np.random.Generator | None = None) -> float:
        """Sample a speed factor from a log-uniform distribution around 1."""
        max_log_speed = self._settings.lone_speed if self._is_single_speaker else self._settings.speed
        return float(np.exp((rng or self._rng).uniform(-max_log_speed, max_log_speed)))

    def augment_audio(self, utterance: Utterance, speed: float, rng: np.random.Generator | None = None) -> Waveform:
        """Load the audio of `utterance`, add noise with probability `noisy_share`, and apply the factor `speed`."""
        from speechread.media.audio import perturb_speed
        from speechread.media.conditions.noise import add_noise

        waveform, rng = self._read_audio(utterance), rng or self._rng
        if rng.uniform() < self._settings.noisy_share:
            snr_db = rng.uniform(*self._settings.snrs)
            noise = self._noise_bank.sample_segment(len(waveform.samples), rng)
            waveform = add_noise(waveform, utterance, noise, snr_db)
        return perturb_speed(waveform, speed)

    def perturb_pose(self, track: Track) -> Track:
        """Return `track` with a random pose perturbation."""
        return self._sample_pose(self._rng).warp_track(track)

    def augment_audio_features(self, sample: UtteranceFeatures, speed: float) -> Streams:
        """Recompute the audio streams of `sample` at the factor `speed`. Rule-based features use a stored variant."""
        return self._augment_audio_batch([sample], [speed], [self._rng])[0]

    def generate_noise_features(self, utterance: Utterance) -> Streams:
        """Compute the audio streams of noise alone, with the duration and the power of `utterance`."""
        speech = self._read_audio(utterance)
        noise = self._noise_bank.sample_segment(len(speech.samples), self._rng) * speech.samples.std()
        features = {name: f for name, front_end in self._front_ends.items() if (f := front_end.audio_feature)}
        return {name: feature.compute_stream(replace(speech, samples=noise)) for name, feature in features.items()}

    def _read_audio(self, utterance: Utterance) -> Waveform:
        from speechread.media.audio import read_utterance_audio

        if not self._last_audio or self._last_audio[0] is not utterance:
            self._last_audio = utterance, read_utterance_audio(utterance)
        return self._last_audio[1]

    def _augment_audio_batch(
        self, samples: Sequence[UtteranceFeatures], speeds: Sequence[float], rngs: Sequence[np.random.Generator]
    ) -> list[Streams]:
        batch, utterances = [dict(sample.streams) for sample in samples], [sample.utterance for sample in samples]
        if rule_names := [name for name, front_end in self._front_ends.items() if front_end.is_rule_based]:
            for streams, utterance, speed in zip(batch, utterances, speeds, strict=True):
                variants = select_variants(streams, self._rng.choice(STORED_COPIES))
                streams.update({name: scale_frame_times(variants[name], utterance, speed) for name in rule_names})
        if features := {name: f for name, front_end in self._front_ends.items() if (f := front_end.audio_feature)}:
            waveforms = list(map(self.augment_audio, utterances, speeds, rngs, strict=True))
            for name, feature in features.items():
                for streams, stream in zip(batch, compute_streams(name, feature, waveforms), strict=True):
                    streams[name] = stream
        return batch

    def _augment_video_batch(
        self, batch: Sequence[Streams], utterances: Sequence[Utterance], speeds: Sequence[float]
    ) -> None:
        """Replace the video streams of each item of `batch`."""
        for name, front_end in self._front_ends.items():
            if feature := front_end.video_feature:
                rngs = (self._select_rng("video", u) if feature.is_costly else self._rng for u in utterances)
                poses = list(map(self._sample_pose, rngs))
                if name in self._tracks:
                    tracks = (self._tracks[name][utterance.id] for utterance in utterances)
                    warped = [pose.warp_track(track) for pose, track in zip(poses, tracks, strict=True)]
                    augmented = compute_streams(name, feature, warped)
                else:
                    augmented = (
                        streams[name].with_values(feature.warp_values(streams[name].values, pose.warp_images))
                        for streams, pose in zip(batch, poses, strict=True)
                    )
                for streams, stream, utterance, speed in zip(batch, list(augmented), utterances, speeds, strict=True):
                    streams[name] = scale_frame_times(stream, utterance, speed)

    def _select_rng(self, modality: str, utterance: Utterance) -> np.random.Generator:
        """Return the generator of a random stored copy of `utterance` if `modality` is costly, else the shared one."""
        if modality not in self._costly_modalities:
            return self._rng
        return create_rng(self._copy_seed, modality, utterance.id, self._rng.integers(self._settings.stored_copies))

    def _sample_pose(self, rng: np.random.Generator) -> PosePerturbation:
        strength = self._settings.lone_pose if self._is_single_speaker else self._settings.pose
        mirror = self._settings.mirror and not self._is_single_speaker and rng.uniform() < 0.5
        return PosePerturbation.sample_perturbation(strength, mirror, rng)

    @cached_property
    def _noise_bank(self) -> NoiseBank:
        from speechread.augmentation.noise_bank import NoiseBank

        rng = create_rng(self._copy_seed, "noise bank") if "audio" in self._costly_modalities else self._rng
        indices = rng.permutation(len(self._train_utterances))[:MAX_BABBLE_UTTERANCES]
        return NoiseBank([self._train_utterances[index] for index in indices], self._settings.noise_files, rng)


def scale_frame_times(stream: Stream, utterance: Utterance, speed: float) -> Stream:
    """Divide the frame times of `stream`, relative to the start of `utterance`, by the factor `speed`."""
    return replace(stream, times=utterance.start + (stream.times - utterance.start) / speed)
