"""The clips that a user's rule receives: unmodified, under a test condition, or augmented for training."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from speechread.augmentation.augmenter import Augmenter
from speechread.config.settings import Settings
from speechread.corpus.aliases import get_opaque_id
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.utterance import Utterance
from speechread.export.media_directory import ExportedClip
from speechread.features.user.media_settings import MediaSettings
from speechread.media.audio import Waveform, read_utterance_audio
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.media.conditions.video_conditions import AnyVideoCondition
from speechread.media.video import Frame
from speechread.tracking.frame_source import FrameSource
from speechread.tracking.store import TrackTable
from speechread.tracking.track import Track


class VideoSourceSettings(Settings):
    """The video of exported clips, under one video condition."""

    tracks: tuple[Path, ...] = Field(default=(), description="Shards of tracks, for the mouth")
    condition: AnyVideoCondition = Field(
        default={"kind": "untouched"}, validate_default=True, description="The video condition, for full frames"
    )
    seed: int = Field(default=0, description="The random seed of `condition`")
    face_models: Path | None = Field(default=None, description="A directory of face models, for `condition`")

    def create_clip_source(self, settings: MediaSettings, corpus: Sequence[Utterance]) -> ClipSource:
        """Create the source of the media that `settings` select. Bystanders come from `corpus`."""
        bystanders = corpus if self.condition.has_bystander else ()
        frames = FrameSource(self.condition, self.seed, bystanders, self.face_models)
        return ClipSource(settings, TrackTable(list(self.tracks)), frames)


@dataclass(frozen=True)
class ClipSource:
    settings: MediaSettings
    tracks: Mapping[str, Track] = field(default_factory=dict)
    frames: FrameSource | None = None

    def iter_clips(
        self,
        utterances: Sequence[Utterance],
        waveforms: Iterable[Waveform] | None = None,
        augmenter: Augmenter | None = None,
        *,
        has_opaque_ids: bool = False,
        has_speed_perturbation: bool = False,
    ) -> Iterator[ExportedClip]:
        """Yield the clip of each of `utterances`.

        Args:
            waveforms: One for each utterance, instead of its clean audio.
            augmenter: Adds noise, and perturbs the mouth's pose.
            has_opaque_ids: Key the clips by `get_opaque_id`.
            has_speed_perturbation: `augmenter` also changes the speed of the audio.
        """
        remaining_waveforms = None if waveforms is None else iter(waveforms)
        for utterance in utterances:
            clip = ExportedClip(get_opaque_id(utterance) if has_opaque_ids else utterance.id, utterance.speaker)
            if self.settings.audio and augmenter:
                speed = augmenter.sample_speed() if has_speed_perturbation else 1.0
                clip = replace(clip, waveform=augmenter.augment_audio(utterance, speed), speed=speed)
            elif self.settings.audio:
                waveform = next(remaining_waveforms) if remaining_waveforms else read_utterance_audio(utterance)
                clip = replace(clip, waveform=waveform)
            if self.settings.frames == "mouth":
                # A shared shard has only the utterances that the selected experiments need.
                track = self.tracks.get(utterance.id) or Track.create_empty()
                perturbed = augmenter.perturb_pose(track) if augmenter else track
                clip = replace(clip, frames=self._iter_mouth_frames(perturbed), has_face=track.valid)
            elif self.settings.frames == "full" and self.frames:
                clip = replace(clip, frames=self.frames.read_frames(utterance) if utterance.recording.video else ())
            yield clip

    def _iter_mouth_frames(self, track: Track) -> Iterator[Frame]:
        if len(track.times):
            images = track.cut(self.settings.region, self.settings.size, self.settings.size, colour=True)
            yield from map(Frame, track.times, np.rint(images).astype(np.uint8), strict=True)


@dataclass(frozen=True)
class FoldNoise:
    """Generates the noisy waveforms that built-in systems receive on one fold."""

    corpus: Sequence[Utterance]
    evaluation_ids: Collection[str]  # of the fold's dev and test utterances, which babble does not use
    candidate_speakers: Collection[str] = ()  # in identification; babble excludes their voices

    def iter_waveforms(
        self, condition: AudioCondition, utterances: Sequence[Utterance], partition: str
    ) -> Iterator[Waveform]:
        """Yield each of `utterances`, which are in `partition` (dev or test), under the single-SNR `condition`."""
        babble = [utterance for utterance in self.corpus if utterance.id not in self.evaluation_ids]
        half: Literal["first", "second"] = "first" if partition == "dev" else "second"
        generated = condition.generate_waveforms(utterances, babble, half, self.candidate_speakers)
        return (waveform for _, _, waveform in generated)

    @classmethod
    def from_split(cls, split: Path, corpus: Sequence[Utterance], is_identification: bool = False) -> FoldNoise:
        """Read the fold whose data directories are in `split`."""
        speakers = {utterance.speaker for utterance in read_data_dir(split / "all")} if is_identification else set()
        return cls(corpus, {utterance.id for utterance in read_data_dir(split / "tested")}, speakers)
