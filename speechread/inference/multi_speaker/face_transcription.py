"""Per-face transcription of a multi-face clip of any length."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError
from speechread.features.front_end import FrontEnd
from speechread.inference.progress import ProgressCallback
from speechread.inference.recognition import RecognitionOptions, build_utterance, transcribe_segment
from speechread.inference.segmentation.active_segments import ACTIVITY_SHIFT
from speechread.inference.segmentation.clip_reader import MAX_UNSEGMENTED_SECONDS, WINDOW_SECONDS, ClipReader, Segment
from speechread.inference.transcripts import RecognizedUtterance, split_word_sequence
from speechread.media.container import MissingStreamError
from speechread.media.video import VideoReader
from speechread.systems.system import Recognizer, UndecodableError
from speechread.tracking.tracker import Tracker, TrackerContext

FACE_PROBE_SECONDS = 0.2  # faces are counted in this interval at a clip's start
MIN_SEGMENT_SECONDS, MAX_SEGMENT_SECONDS = 3.0, 12.0  # of a long recording, decoded at once
SMOOTHING_FRAMES = 11  # a boundary minimizes the activity summed over this many frames


def find_multi_face_tracker(front_ends: Mapping[str, FrontEnd]) -> Tracker | None:
    """Return the tracker of `front_ends` if there is exactly one and it tracks multiple faces, and otherwise None."""
    trackers = [*{front_end.settings.tracker for front_end in front_ends.values() if front_end.settings.tracker}]
    return trackers[0] if len(trackers) == 1 and trackers[0].is_multi_face else None


def has_multiple_faces_at_start(path: Path, tracker: Tracker, context: TrackerContext) -> bool:
    """Return whether `tracker` finds several faces in the first `FACE_PROBE_SECONDS` of the video at `path`."""
    with closing(VideoReader(path)) as video, suppress(MissingStreamError):
        return tracker.has_multiple_faces(video.read_first_frames(FACE_PROBE_SECONDS), context)
    return False


def transcribe_clip_by_face(
    recognizer: Recognizer, clip: ClipReader, options: RecognitionOptions, progress: ProgressCallback | None
) -> dict[str, list[RecognizedUtterance]]:
    """Map the name of each face in `clip`, from left to right, to its utterances, reporting to `progress`."""
    from speechread.inference.multi_speaker.face_decoding import get_face_names

    (source,) = clip.video_sources
    utterances: dict[int, list[RecognizedUtterance]] = {}
    start = 0.0
    while start < math.inf:
        end = _find_segment_end(clip, start)
        visible = [face_index for face_index, buffer in enumerate(source.faces) if buffer.is_visible(start, end)]
        if visible and clip.compute_activity(start, end).levels.max() >= 1:
            with suppress(UndecodableError):  # such as a final segment of a few frames
                segments = [clip.detect_steady_sources(clip.extract_segment(start, end, i), i) for i in visible]
                results = _transcribe_segments(recognizer, segments, options, clip.end <= MAX_UNSEGMENTED_SECONDS)
                for face_index, face_utterances in zip(visible, results, strict=True):
                    utterances.setdefault(face_index, []).extend(face_utterances)
        start = end
        clip.discard_frames(start, progress)
    if not source.faces:
        raise SpeechreadError(source.error_message)
    order = sorted(range(len(source.faces)), key=lambda face_index: source.faces[face_index].position[0])
    names = get_face_names(len(order))
    return {name: utterances.get(face_index, []) for name, face_index in zip(names, order, strict=True)}


def _transcribe_segments(
    recognizer: Recognizer, segments: Sequence[Segment], options: RecognitionOptions, is_short_clip: bool
) -> list[list[RecognizedUtterance]]:
    """Return the utterances of each face's entry of `segments`, which cover the same time."""
    from speechread.inference.multi_speaker.face_decoding import transcribe_faces

    hypotheses = transcribe_faces(recognizer, [segment.streams for segment in segments])
    if options.reject:
        hypotheses = [[] if s.still_features else words for words, s in zip(hypotheses, segments, strict=True)]
    results = []
    for words, segment in zip(hypotheses, segments, strict=True):
        if words and is_short_clip and sum(map(bool, hypotheses)) == 1:  # it must give the workflow's hypothesis
            hypothesis = transcribe_segment(replace(segment, is_whole_clip=True), recognizer, options)
            has_words = hypothesis.timed_words and not hypothesis.rejection
            results.append([build_utterance(hypothesis, options.nbest)] if has_words else [])
        else:
            results.append([_assess_words(recognizer, group) for group in split_word_sequence(words)])
    return results


def _assess_words(recognizer: Recognizer, words: list[TimedWord]) -> RecognizedUtterance:
    confidences = [word.confidence for word in words if word.confidence is not None]
    if not (recognizer.calibration and confidences):
        return RecognizedUtterance(words)
    return RecognizedUtterance(words, recognizer.calibration.compute_utterance_confidence(np.array(confidences)))


def _find_segment_end(clip: ClipReader, start: float) -> float:
    """Return the next boundary in seconds, at the activity minimum. A short clip is one segment, as in the workflow."""
    max_end = start + MAX_SEGMENT_SECONDS if start else WINDOW_SECONDS
    if clip.read_frames(WINDOW_SECONDS * math.ceil(max_end / WINDOW_SECONDS)) and clip.end <= max_end:
        return math.inf
    activity = clip.compute_activity(start + MIN_SEGMENT_SECONDS, start + MAX_SEGMENT_SECONDS)
    min_index = np.convolve(activity.levels, np.ones(SMOOTHING_FRAMES), "valid").argmin()
    return float(activity.times[min_index]) + SMOOTHING_FRAMES * ACTIVITY_SHIFT / 2
