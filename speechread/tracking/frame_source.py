"""The frames of an utterance under a video condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from speechread.arrays import Floats, Pixels, create_rng
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.media.conditions.video_conditions import ConditionContext, VideoCondition
from speechread.media.video import Frame, VideoReader
from speechread.runtime.warning_records import log_warning


@dataclass
class FrameSource:
    condition: VideoCondition
    seed: int = 0  # of the condition's random numbers
    corpus: Sequence[Utterance] = ()  # from which the condition samples bystanders
    face_models: Path | None = None
    _video: VideoReader | None = field(default=None, init=False)  # of the previous utterance, to continue its decoding

    def read_frames(self, utterance: Utterance) -> Iterator[Frame]:
        """Yield the frames of `utterance` after `condition`. Unreadable video ends them, with a warning."""
        if (path := utterance.recording.video) != (self._video and self._video.path):
            self._video = VideoReader(path) if path else None
        setup = ConditionContext(utterance, self.corpus, partial(_find_mouths, self.face_models))
        rng = create_rng(self.seed, "video", utterance.id)
        return iter(self.condition.transform_frames(_read_frames_or_warn(self._video, utterance), rng, setup))


def _find_mouths(face_models: Path | None, image: Pixels) -> list[tuple[Floats, Floats]]:
    from speechread.tracking.landmarks import load_landmarker  # only some trackers and conditions need LiteRT

    return load_landmarker(face_models).find_mouths(image)


def _read_frames_or_warn(video: VideoReader | None, utterance: Utterance) -> Iterator[Frame]:
    try:
        if video is None:
            raise SpeechreadError("its recording has no video")
        yield from video.read_frames(utterance.start, utterance.end)
    except SpeechreadError as error:
        log_warning("has unreadable video", utterance.id, f"{utterance.id}: {error}")
