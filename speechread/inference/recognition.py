"""From a clip's segments to its utterances: confidences, alternatives and rejection."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.inference.segmentation.clip_reader import Segment, decode_segment
from speechread.inference.transcripts import RecognizedUtterance
from speechread.runtime.warning_records import log_warning
from speechread.systems.confidence import NO_SPEECH
from speechread.systems.protocols import MultistreamScorer
from speechread.systems.system import Hypothesis, Recognizer

MAX_NBEST = 1000
REJECTION_KIND = "is rejected"
REMEDY = "--no-reject (in Python, reject=False) gives the nearest words"


@dataclass(frozen=True)
class RecognitionOptions:
    reject: bool = True
    nbest: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.nbest, int) or not 1 <= self.nbest <= MAX_NBEST:
            raise SpeechreadError(f"nbest must be an integer from 1 to {MAX_NBEST}, not {self.nbest!r}")


def recognize_segments(
    clip: object, segments: Iterable[Segment], recognizer: Recognizer, options: RecognitionOptions
) -> Iterator[RecognizedUtterance]:
    """Yield the utterances in `segments`. Warn of each rejected segment, and if the file `clip` has no speech."""
    has_output = False
    for segment in segments:
        if hypothesis := decode_segment(clip, segment, lambda s: transcribe_segment(s, recognizer, options)):
            has_output |= bool(hypothesis.rejection or hypothesis.timed_words)
            if hypothesis.rejection:
                span = "" if segment.is_whole_clip else f" from {segment.start:.1f} to {segment.end:.1f} s"
                log_warning(REJECTION_KIND, clip, f"{clip}: no words{span}: {hypothesis.rejection}; {REMEDY}")
            elif hypothesis.timed_words:
                yield build_utterance(hypothesis, options.nbest)
    if not has_output:
        log_warning(REJECTION_KIND, clip, f"{clip}: no words: {NO_SPEECH}")


def transcribe_segment(segment: Segment, recognizer: Recognizer, options: RecognitionOptions) -> Hypothesis:
    """Decode `segment`, or raise UndecodableError. The result has a `rejection` only if `options.reject`."""
    if not segment.is_steady:
        hypothesis = recognizer.transcribe_utterance(_mask_still_video(segment, recognizer))
        if not segment.is_whole_clip:
            hypothesis = replace(hypothesis, rejection=hypothesis.segment_rejection)
    elif options.reject:
        hypothesis = Hypothesis([], rejection=NO_SPEECH)
    else:
        hypothesis = recognizer.transcribe_utterance(segment.streams)
    return hypothesis if options.reject else replace(hypothesis, rejection="")


def build_utterance(hypothesis: Hypothesis, nbest: int) -> RecognizedUtterance:
    """Convert `hypothesis`, with up to `nbest` alternatives."""
    alternatives: Sequence[tuple[list[str], float]] = ()
    if nbest > 1 and hypothesis.find_alternatives:
        alternatives = hypothesis.find_alternatives(nbest)
    return RecognizedUtterance(hypothesis.timed_words, hypothesis.confidence, alternatives)


def _mask_still_video(segment: Segment, recognizer: Recognizer) -> Streams:
    """Invalidate a photograph's streams, so that a calibrated fusion judges the audio by the audio's own tests."""
    if not (recognizer.calibration and isinstance(recognizer, MultistreamScorer)):
        return segment.streams
    still = {name: segment.streams[name] for name in segment.still_features}
    if still.keys().isdisjoint(recognizer.first_scorer.collect_front_ends()):
        return segment.streams | {name: replace(s, valid=np.zeros_like(s.valid)) for name, s in still.items()}
    return segment.streams
