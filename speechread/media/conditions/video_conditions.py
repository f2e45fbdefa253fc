"""Test conditions that degrade the video before tracking."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, SerializeAsAny

from speechread.arrays import Floats, Pixels
from speechread.config.settings import Kind, UserPath, create_kind_validator
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.media.conditions.backgrounds import Bystander, FileBackground, GeneratedBackground
from speechread.media.conditions.chroma_key import compute_background_matte, replace_background
from speechread.media.conditions.hand_occlusion import draw_hand, sample_cheek_color
from speechread.media.video import Frame

BYSTANDER_PADDING = 0.8  # added image width, as a fraction of the image height
BYSTANDER_SCALE_RANGE = 0.7, 1.2  # relative to the speaker
HAND_UPDATE_SECONDS = 0.15  # between searches for the mouth that the hand follows
BLANK_FRAME_STD = 16  # gray levels; a frame with a lower standard deviation is blank


@dataclass(frozen=True)
class ConditionContext:
    """The inputs of a condition other than the frames. The tracker has no access to them."""

    utterance: Utterance
    corpus: Sequence[Utterance]  # from which a bystander is sampled
    find_mouths: Callable[[Pixels], list[tuple[Floats, Floats]]]  # per face: mouth center, horizontal face axis


class VideoCondition(Kind):
    @property
    def has_bystander(self) -> bool:
        """Whether the condition reads `ConditionContext.corpus`."""
        return False

    def describe_utterance(self, utterance: Utterance) -> object:
        """Return what a condition may read from `utterance`, other than its frames. It is part of a cache key."""
        return [utterance.id, utterance.speaker, [(word.start, word.end) for word in utterance.timed_words]]

    @abstractmethod
    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        """Transform the `frames` of the utterance in `context`. `rng` is seeded by the utterance id."""


AnyVideoCondition = Annotated[SerializeAsAny[VideoCondition], create_kind_validator(VideoCondition)]


class IdentityCondition(VideoCondition):
    kind: Literal["untouched"] = "untouched"

    def describe_utterance(self, utterance: Utterance) -> None:
        return None

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        return iter(frames)


class MotionCondition(VideoCondition):
    """Translation, roll and zoom about the image center, each a sinusoid of random phase and frequency."""

    kind: Literal["motion"] = "motion"
    shift: float = Field(0.05, ge=0, le=0.5, description="Maximum translation, as a fraction of the image height")
    roll: float = Field(20, ge=0, le=90, description="Maximum roll, in degrees")
    zoom: float = Field(0.2, ge=0, lt=1, description="Maximum change of scale, as a fraction")
    hertz: tuple[PositiveFloat, PositiveFloat] = Field(
        (0.15, 0.5), description="Frequency range of the sinusoids, in Hz"
    )

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext | None = None
    ) -> Iterator[Frame]:
        amplitudes = np.array([self.shift, self.shift, self.roll, self.zoom]) * rng.uniform(0.5, 1, 4)
        frequencies, phases = rng.uniform(min(self.hertz), max(self.hertz), 4), rng.uniform(0, 1, 4)
        for frame in frames:
            shift_x, shift_y, degrees, zoom = amplitudes * np.sin(2 * np.pi * (frequencies * frame.time + phases))
            height, width = frame.image.shape[:2]
            warp = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1 + zoom)
            warp[:, 2] += (shift_x * height, shift_y * height)
            yield Frame(frame.time, cv2.warpAffine(frame.image, warp, (width, height), borderMode=cv2.BORDER_REPLICATE))


class ResolutionCondition(VideoCondition):
    """Downscaled video."""

    kind: Literal["resolution"] = "resolution"
    share: float = Field(0.5, gt=0, le=1, description="Scale factor of the image width and height")

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        for frame in frames:
            size = [max(1, round(self.share * side)) for side in frame.image.shape[1::-1]]
            yield Frame(frame.time, cv2.resize(frame.image, size, interpolation=cv2.INTER_AREA))


class BrightnessCondition(VideoCondition):
    """Darker or brighter video."""

    kind: Literal["light"] = "light"
    gain: float = Field(1 / 3, gt=0, le=8, description="Linear gain on pixel values, which are then rounded")

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        return (Frame(frame.time, cv2.convertScaleAbs(frame.image, alpha=self.gain)) for frame in frames)


class BackgroundCondition(VideoCondition):
    """Replaces a plain green or blue background by chroma keying."""

    kind: Literal["backdrop"] = "backdrop"
    file: UserPath | None = Field(None, description="A PNG or JPEG image, or a video. If unset, moving shapes")
    bystander: bool = Field(False, description="Widen the image, and add a silent speaker from the corpus")

    @property
    def has_bystander(self) -> bool:
        return self.bystander

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        scene = FileBackground(self.file) if self.file else GeneratedBackground(rng)
        bystander = Bystander(context.utterance, context.corpus, rng) if self.bystander else None
        is_left, scale = rng.random() < 0.5, rng.uniform(*BYSTANDER_SCALE_RANGE)
        keyed_count = unkeyed_count = 0
        for frame in frames:
            image, seconds = frame.image, frame.time - context.utterance.start
            if (matte := compute_background_matte(image)) is None:
                matte = np.zeros(image.shape[:2], np.float32)
                unkeyed_count += bool(image.std() > BLANK_FRAME_STD)
            else:
                keyed_count += 1
            padding = round(BYSTANDER_PADDING * len(image)) if bystander else 0
            borders = (0, 0, padding, 0) if is_left else (0, 0, 0, padding)
            image = cv2.copyMakeBorder(image, *borders, cv2.BORDER_REPLICATE)
            matte = np.pad(matte, (borders[:2], borders[2:]), constant_values=1)
            height, width = matte.shape
            background = scene.render_frame(seconds, width, height)
            if bystander:
                center_x = padding / 2 if is_left else width - padding / 2
                background = bystander.composite_frame(background, seconds, center_x, scale)
            yield Frame(frame.time, replace_background(image, matte, background))
        if unkeyed_count and not keyed_count:
            raise SpeechreadError(
                f"{context.utterance.recording.video} has no plain green or blue background to replace; "
                "test this corpus without conditions of the kind backdrop"
            )


class OcclusionCondition(VideoCondition):
    """Occludes the mouth with a synthetic hand in the speaker's skin color, once per utterance, during speech."""

    kind: Literal["cover"] = "cover"
    seconds: PositiveFloat = Field(0.5, description="Duration of the occlusion, in seconds")

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        utterance, words = context.utterance, context.utterance.timed_words
        third = (utterance.end - utterance.start) / 3  # without word times, assume speech in the middle third
        first, last = (words[0].start, words[-1].end) if words else (utterance.start + third, utterance.end - third)
        start = first + rng.random() * max(last - first - self.seconds, 0)
        angle, side = rng.uniform(-0.3, 0.3), rng.choice([-1, 1])
        rotation = side * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        mouths: list[tuple[Floats, Floats]] = []
        search_time = -np.inf
        for frame in frames:
            if start <= frame.time < start + self.seconds:
                image = frame.image
                if not mouths or frame.time - search_time >= HAND_UPDATE_SECONDS:
                    mouths, search_time = context.find_mouths(image) or mouths, frame.time
                for center, axis in mouths:
                    image = draw_hand(image, center, rotation @ axis, sample_cheek_color(frame.image, center, axis))
                yield Frame(frame.time, image)
            else:
                yield frame


class ChainCondition(VideoCondition):
    """Several conditions, applied in sequence."""

    kind: Literal["chain"] = "chain"
    steps: tuple[AnyVideoCondition, ...] = Field(min_length=1, description="The conditions, in order of application")

    @property
    def has_bystander(self) -> bool:
        return any(step.has_bystander for step in self.steps)

    def transform_frames(
        self, frames: Iterable[Frame], rng: np.random.Generator, context: ConditionContext
    ) -> Iterator[Frame]:
        for step, step_rng in zip(self.steps, rng.spawn(len(self.steps)), strict=True):
            frames = step.transform_frames(frames, step_rng, context)
        return iter(frames)
