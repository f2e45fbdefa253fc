"""Applying an exported system to new clips, with the workflow's front ends and decoders."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.inference.multi_speaker.face_transcription import (
    find_multi_face_tracker,
    has_multiple_faces_at_start,
    transcribe_clip_by_face,
)
from speechread.inference.progress import ProgressCallback
from speechread.inference.recognition import RecognitionOptions, recognize_segments
from speechread.inference.search_overrides import override_search
from speechread.inference.segmentation.clip_reader import ClipReader, Segment
from speechread.inference.segmentation.sentence_segmenter import SentenceSegmenter
from speechread.inference.transcripts import RecognizedUtterance
from speechread.systems.store import check_model_usable, load_recognizer
from speechread.tracking.tracker import TrackerContext

if TYPE_CHECKING:
    from speechread.inference.adaptation import AdaptationSummary
    from speechread.inference.alignment.outputs import AlignmentSummary
    from speechread.inference.alignment.text_aligner import TextAligner, TextAlignment
    from speechread.inference.inspection import Inspection
    from speechread.inference.speakers import SpeakerRecognizer, Verification

AnyPath = str | os.PathLike[str]


class Model:
    """An exported system: `Model("exp/grid/export/seen/lips").recognize("clip.mp4")`."""

    def __init__(
        self,
        folder: AnyPath,
        face_models: AnyPath | None = None,
        trust_code: bool = False,
        *,
        lm: AnyPath | None = None,
        grammar: AnyPath | None = None,
        lm_weight: float | None = None,
        insertion_penalty: float | None = None,
        reject: bool = True,
        nbest: int = 1,
    ) -> None:
        """Load the model directory `folder`. `face_models` holds face model files; `trust_code` allows stored code.

        The ARPA file `lm`, or the OpenFst text acceptor `grammar`, replaces the model's own. `lm_weight` and
        `insertion_penalty` (in nats) replace its tuned values. Unless `reject` is false, non-speech and speech outside
        the grammar give no words. Each utterance lists up to `nbest` alternatives.
        """
        self._options = RecognitionOptions(reject, nbest)
        self._directory = Path(folder).resolve()
        self.recognizer = load_recognizer(Path(folder))
        check_model_usable(Path(folder), self.recognizer, trust_code)
        override_search(self.recognizer, lm, grammar, lm_weight, insertion_penalty)
        self._front_ends = self.recognizer.collect_front_ends()
        self._context = TrackerContext(Path(face_models) if face_models else None)
        self._segmenter = SentenceSegmenter(self.recognizer)
        is_adaptive = self.recognizer.system.adapts_to_speaker
        self._multi_face_tracker = None if is_adaptive else find_multi_face_tracker(self._front_ends)
        self._segment_cache: dict[Path, list[Segment]] | None = None  # set by speaker adaptation
        self._aligner: TextAligner | None = None

    def recognize(self, clip: AnyPath) -> list[TimedWord]:
        """Return one speaker's words in the media file `clip`, with their times in seconds and confidences."""
        return [word for words in self.utterances(clip) for word in words]

    def utterances(self, clip: AnyPath, progress: ProgressCallback | None = None) -> Iterator[RecognizedUtterance]:
        """Yield each utterance's words as `clip` is read, reporting to `progress`. A short clip is one utterance."""
        model = self if self._segment_cache is not None else self.for_talker([clip], progress)
        return recognize_segments(clip, model._load_segments(clip, progress), model.recognizer, self._options)

    def faces(self, clip: AnyPath, progress: ProgressCallback | None = None) -> dict[str, list[RecognizedUtterance]]:
        """Map each face in `clip`, from left to right, to its utterances. A silent face has none."""
        if not self._multi_face_tracker:
            raise SpeechreadError("per-face transcription needs a system that uses the mesh tracker, such as fused")
        reader = ClipReader(Path(clip), self._front_ends, self._context, is_multi_face=True)
        return transcribe_clip_by_face(self.recognizer, reader, self._options, progress)

    def talkers(self, clip: AnyPath, progress: ProgressCallback | None = None) -> dict[str, list[RecognizedUtterance]]:
        """Return `faces(clip)` if several faces speak, and otherwise one speaker's utterances under the key ""."""
        if self._multi_face_tracker and has_multiple_faces_at_start(
            Path(clip), self._multi_face_tracker, self._context
        ):
            faces = self.faces(clip, progress)
            if transcripts := [utterances for utterances in faces.values() if utterances]:
                return faces if len(transcripts) > 1 else {"": transcripts[0]}
        return {"": list(self.utterances(clip, progress))}

    def for_talker(self, clips: Sequence[AnyPath], progress: ProgressCallback | None = None) -> Model:
        """Return a copy adapted to `clips`, all of one speaker, or `self` if the system is not speaker-adaptive."""
        if not self.recognizer.system.adapts_to_speaker:
            return self
        adapted, segments = copy(self), {}
        for clip_count, clip in enumerate(clips, start=1):
            with suppress(SpeechreadError):  # raised again when that clip is recognized
                segments[Path(clip)] = list(self._load_segments(clip, progress if len(clips) == 1 else None))
            if progress:
                progress(clip_count, len(clips))
        adapted._segment_cache = segments
        streams = [segment.streams for clip_segments in segments.values() for segment in clip_segments]
        adapted.recognizer = self.recognizer.adapt_to_speaker(streams)
        return adapted

    def adapt(
        self, clips: AnyPath | Mapping[AnyPath, str | None], out: AnyPath, progress: ProgressCallback | None = None
    ) -> AdaptationSummary:
        """Adapt to one speaker's `clips`, and write the adapted model to the directory `out`. `self` is unchanged.

        `clips` is the path of a table with the columns file and, optionally, text; or a mapping from each media file
        to its text, or to None if it has no transcript. `progress` receives the count of clips read, and their total.
        """
        from speechread.inference.adaptation import adapt_model

        return adapt_model(self.recognizer, self._directory, clips, Path(out), self._open_clip, progress)

    def align(self, clip: AnyPath, text: str, lexicon: AnyPath | None = None) -> TextAlignment:
        """Return the times of the words of `text` in `clip`, and of their phones. `lexicon` adds pronunciations."""
        from speechread.inference.alignment.clip_alignment import align_clip

        aligner, reader = self._get_aligner(lexicon), self._open_clip(clip)
        if (alignment := align_clip(aligner, reader, aligner.split_text(text))).words:
            reader.check_sources()
        return alignment

    def align_table(
        self, clips: AnyPath, out: AnyPath, lexicon: AnyPath | None = None, progress: ProgressCallback | None = None
    ) -> AlignmentSummary:
        """Align the table `clips`, whose columns are file and text, and write TextGrid and CTM files to `out`.

        A clip that cannot be aligned is left out, and named in the result's `errors`.
        """
        from speechread.inference.alignment.outputs import align_table

        return align_table(self._get_aligner(lexicon), Path(clips), Path(out), self._open_clip, progress)

    @property
    def speakers(self) -> list[str]:
        """The names of the enrolled speakers."""
        return self._speaker_recognizer.speaker_names

    def enroll(
        self, speaker: str, clips: AnyPath | Iterable[AnyPath], out: AnyPath, progress: ProgressCallback | None = None
    ) -> int:
        """Write to the directory `out` a copy of the model that also knows `speaker`. `self` is unchanged.

        Returns the number of utterances in `clips`. `progress` receives the count of clips read, and their total.
        """
        paths = [Path(clips)] if isinstance(clips, str | os.PathLike) else list(map(Path, clips))
        return self._speaker_recognizer.enroll_speaker(speaker, paths, self._directory, Path(out), progress)

    def verify(
        self,
        clip: AnyPath,
        speaker: str,
        text: str | None = None,
        threshold: float = 0.0,
        progress: ProgressCallback | None = None,
    ) -> Verification:
        """Accept `clip` if its score for `speaker` reaches `threshold` (in nats), and it is of `text`, if given."""
        return self._speaker_recognizer.verify_claim(Path(clip), speaker, text, threshold, progress)

    def check_claim(self, speaker: str, text: str | None = None, threshold: float = 0.0) -> None:
        """Raise the error that `verify` would give for these arguments, whatever the clip."""
        self._speaker_recognizer.parse_claim(speaker, text, threshold)

    def identify(self, clip: AnyPath, progress: ProgressCallback | None = None, *, closed_set: bool = False) -> str:
        """Return the enrolled speaker with the most seconds in `clip`; unless `closed_set`, possibly "<unknown>"."""
        return self._speaker_recognizer.identify_speaker(Path(clip), closed_set, progress)

    def inspect(self, clip: AnyPath, start: float = 0, end: float = math.inf, text: str | None = None) -> Inspection:
        """Return the audio, track, crops and features of `clip` from `start` to `end` seconds.

        The alignment is to `text`, or to the hypothesis if that is None.
        """
        from speechread.inference.inspection import inspect_utterance

        return inspect_utterance(self.recognizer, self._open_clip(clip), start, end, text)

    def compute_features(self, clip: AnyPath) -> Streams:
        """Compute each feature's stream for the whole of `clip`."""
        return self._open_clip(clip).read_segment().streams

    @cached_property
    def _speaker_recognizer(self) -> SpeakerRecognizer:
        from speechread.inference.speakers import SpeakerRecognizer

        return SpeakerRecognizer(self.recognizer, self._open_clip, self._segmenter)

    def _open_clip(self, clip: AnyPath, audio_path: Path | None = None) -> ClipReader:
        return ClipReader(Path(clip), self._front_ends, self._context, audio_path=audio_path)

    def _get_aligner(self, lexicon: AnyPath | None) -> TextAligner:
        """Return an aligner; the one without a lexicon is kept, for calls in a loop."""
        from speechread.inference.alignment.text_aligner import TextAligner

        if lexicon is not None:
            return TextAligner(self.recognizer, Path(lexicon))
        if not self._aligner or self._aligner.recognizer is not self.recognizer:
            self._aligner = TextAligner(self.recognizer)
        return self._aligner

    def _load_segments(self, clip: AnyPath, progress: ProgressCallback | None) -> Iterable[Segment]:
        if self._segment_cache and Path(clip) in self._segment_cache:
            return self._segment_cache[Path(clip)]
        return self._open_clip(clip).iter_segments(self._segmenter, progress)
