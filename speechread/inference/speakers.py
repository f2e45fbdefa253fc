"""Enrolling, verifying and identifying the speaker of a user's clips."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speechread.corpus.table import MAX_LISTED_ERRORS
from speechread.corpus.words import create_text_splitter
from speechread.disk_list import DiskList
from speechread.errors import SpeechreadError, format_names, format_unknown, raise_errors
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.inference.progress import ProgressCallback
from speechread.inference.segmentation.clip_reader import WINDOW_SECONDS, ClipReader, Segment, decode_segment
from speechread.inference.segmentation.sentence_segmenter import SentenceSegmenter, iter_decoders
from speechread.runtime.user_outputs import check_output_directory, stage_output_directory
from speechread.runtime.warning_records import log_warning
from speechread.systems.confidence import NO_SPEECH
from speechread.systems.hmm_verifier import NO_PROMPT_LIMITS, HmmVerifier
from speechread.systems.store import load_recognizer, save_recognizer
from speechread.systems.system import Recognizer, UndecodableError
from speechread.systems.verifier import Verifier

UNKNOWN_SPEAKER = "<unknown>"
MIN_ENROLLMENT_SECONDS = 5.0


class Verification(NamedTuple):
    """The decision on a claim. It is true only if the claim is accepted."""

    is_accepted: bool
    score: float  # a log likelihood ratio in nats; -inf if the clip lacks speech, or one of the model's modalities
    reason: str = ""  # of a rejection

    def __bool__(self) -> bool:
        return self.is_accepted


class SpeakerRecognizer:
    """The speaker operations of `Model`. `open_clip` opens a media file with the front ends of `recognizer`."""

    def __init__(
        self, recognizer: Recognizer, open_clip: Callable[[Path], ClipReader], segmenter: SentenceSegmenter
    ) -> None:
        self._verifier = _wrap_verifier(recognizer)
        self._open_clip, self._segmenter = open_clip, segmenter
        self._vocabulary = {
            word
            for decoder in iter_decoders(recognizer)
            for word in decoder.acceptor.words
            if word in decoder.topology.lexicon
        }

    @property
    def speaker_names(self) -> list[str]:
        return self._verifier.speaker_names

    def enroll_speaker(
        self,
        speaker: str,
        clips: Sequence[Path],
        model_directory: Path,
        output_directory: Path,
        progress: ProgressCallback | None,
    ) -> int:
        """Write the model of the absolute `model_directory`, with `speaker`, and return the number of utterances."""
        speaker, clips = _normalize_name(speaker), list({clip.resolve(): clip for clip in clips}.values())
        if not clips:
            raise SpeechreadError("clips is empty; give a few clips of the speaker")
        self._check_output(speaker, model_directory, output_directory)
        utterances, errors, duration = DiskList[Streams](), [], 0.0
        accepted_names = Counter[str]()
        for clip_count, clip in enumerate(clips, start=1):
            try:
                for segment, scores in self._score_segments(clip, self._score_claims, None):
                    accepted_names.update(name for name, score in scores.items() if score >= 0 and name != speaker)
                    utterances.append(segment.streams)
                    duration += segment.end - segment.start
            except SpeechreadError as error:
                errors.append(str(error))
            if progress:
                progress(clip_count, len(clips))
        raise_errors("no model was written; correct or remove these clips", errors, MAX_LISTED_ERRORS)
        enrolled = self._verifier.enroll_speakers({speaker: utterances})
        with stage_output_directory(output_directory) as staging_directory:
            save_recognizer(staging_directory, enrolled)
        if speaker in self.speaker_names:
            log_warning("was enrolled already", speaker, f"{speaker} was enrolled already; these clips replace that")
        if confused := [name for name, count in accepted_names.items() if count > len(utterances) / 2]:
            message = (
                f"most clips of {speaker} are also accepted as {format_names(confused)}; unless that is the same "
                "person, give `verify` a higher --threshold, or train on recordings like these"
            )
            log_warning("resembles an enrolled speaker", speaker, message)
        if duration < MIN_ENROLLMENT_SECONDS:
            message = f"{speaker} has only {duration:.1f} s of enrollment, and may often be rejected; give five clips"
            log_warning("has a short enrollment", speaker, message)
        return len(utterances)

    def parse_claim(self, speaker: str, text: str | None, threshold: float) -> tuple[str, tuple[str, ...]]:
        """Validate the arguments of `verify_claim`, and return the enrolled name and the words of `text`."""
        if (speaker := _normalize_name(speaker)) not in self.speaker_names:
            self._require_speakers()
            raise SpeechreadError(format_unknown("speaker", speaker, self.speaker_names))
        if not math.isfinite(threshold):
            raise SpeechreadError(f"threshold must be a finite number, not {threshold}")
        if text is None:
            return speaker, ()
        if isinstance(self._verifier, HmmVerifier):
            raise SpeechreadError(NO_PROMPT_LIMITS)
        if not (words := create_text_splitter(self._vocabulary)(text)):
            raise SpeechreadError("text has no word; give the prompt, or omit text")
        if unknown := [f"'{word}'" for word in dict.fromkeys(words) if word not in self._vocabulary]:
            vocabulary = format_names(sorted(self._vocabulary))
            raise SpeechreadError(f"text: the model's vocabulary ({vocabulary}) lacks {format_names(unknown)}")
        return speaker, words

    def verify_claim(
        self, clip: Path, speaker: str, text: str | None, threshold: float, progress: ProgressCallback | None
    ) -> Verification:
        """Decide whether `clip` is of `speaker`, and of `text` if that is given. A long clip gets its mean score."""
        speaker, words = self.parse_claim(speaker, text, threshold)
        mismatch = None
        try:
            if words:
                segment = self._read_prompted_clip(clip)
                score = self._score_claims(segment)[speaker]
                mismatch = self._verifier.find_prompt_mismatch(segment.streams, words)
            else:
                results = self._score_segments(clip, self._score_claims, progress)
                weighted = [(segment.end - segment.start, scores[speaker]) for segment, scores in results]
                score = sum(weight * value for weight, value in weighted) / sum(weight for weight, _ in weighted)
        except UndecodableError as error:
            score, mismatch = -math.inf, str(error).removeprefix(f"{clip}: ")
        if mismatch:
            log_warning("is rejected", clip, f"{clip}: rejected: {mismatch}")
        reason = mismatch or ("" if score >= threshold else f"the score is below the threshold {threshold:g}")
        return Verification(not reason, score, reason)

    def identify_speaker(self, clip: Path, is_closed_set: bool, progress: ProgressCallback | None) -> str:
        """Return the speaker who has the most seconds of `clip`; unless `is_closed_set`, possibly UNKNOWN_SPEAKER."""
        self._require_speakers()

        def identify_segment(segment: Segment) -> str:
            if is_closed_set:
                scores = self._verifier.score_speakers(segment.streams)
                return max(scores, key=scores.__getitem__)
            if segment.is_steady:
                raise UndecodableError(NO_SPEECH)
            steady = {name: _invalidate_frames(segment.streams[name]) for name in segment.steady_features}
            return self._verifier.identify_speaker(segment.streams | steady) or UNKNOWN_SPEAKER

        durations: dict[str, float] = defaultdict(float)
        try:
            for segment, name in self._score_segments(clip, identify_segment, progress):
                durations[name] += segment.end - segment.start
        except UndecodableError as error:
            if is_closed_set:
                raise
            log_warning("has no speaker", clip, str(error))
            return UNKNOWN_SPEAKER
        return max(durations, key=durations.__getitem__)

    def _score_segments[Result](
        self, clip: Path, score: Callable[[Segment], Result], progress: ProgressCallback | None
    ) -> Iterator[tuple[Segment, Result]]:
        """Yield each utterance of `clip` with its `score`, or raise UndecodableError if it has none."""
        has_speech = False
        for segment in self._open_clip(clip).iter_segments(self._segmenter, progress):
            if (result := decode_segment(clip, segment, score)) is not None:
                has_speech = True
                yield segment, result
        if not has_speech:
            raise UndecodableError(f"{clip}: {NO_SPEECH}")

    def _score_claims(self, segment: Segment) -> dict[str, float]:
        scores = self._verifier.score_claims(segment.streams)
        if segment.steady_features:
            cause = "the face does not move" if segment.still_features else "the audio is steady noise"
            raise UndecodableError(f"{NO_SPEECH}: {cause}")
        return scores

    def _read_prompted_clip(self, clip: Path) -> Segment:
        reader = self._open_clip(clip)
        if reader.duration > WINDOW_SECONDS or not reader.read_frames(WINDOW_SECONDS + 1):
            raise SpeechreadError(f"{clip}: with a text, a clip may last at most {WINDOW_SECONDS:g} s")
        return reader.detect_steady_sources(reader.read_segment())

    def _require_speakers(self) -> None:
        if not self.speaker_names:
            raise SpeechreadError("this model has no enrolled speakers; add them with `speechread enroll`")

    def _check_output(self, speaker: str, model_directory: Path, output_directory: Path) -> None:
        """Raise unless `output_directory` is new, or an earlier output whose speakers would all be kept."""
        resolved = output_directory.resolve()
        if model_directory in resolved.parents or resolved in model_directory.parents:
            raise SpeechreadError(f"--out ({output_directory}) overlaps the model's directory; give a new directory")
        check_output_directory(output_directory)
        stored_names = []
        with suppress(SpeechreadError):  # it is not a speaker model
            stored_names = _wrap_verifier(load_recognizer(output_directory)).speaker_names
        if lost := [name for name in stored_names if name not in (speaker, *self.speaker_names)]:
            raise SpeechreadError(
                f"{output_directory} has the enrollment of {format_names(lost)}, which would be lost; "
                f"to add {speaker} to it, give it as both --model and --out"
            )


def _wrap_verifier(recognizer: Recognizer) -> Verifier:
    return recognizer if isinstance(recognizer, Verifier) else HmmVerifier.from_recognizer(recognizer)


def _invalidate_frames(stream: Stream) -> Stream:
    return replace(stream, valid=np.zeros(len(stream), bool))


def _normalize_name(speaker: str) -> str:
    name = unicodedata.normalize("NFC", speaker.strip())
    if not name or name == UNKNOWN_SPEAKER or any(unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") for c in name):
        raise SpeechreadError(f"speaker must be a name on one line, without tabs; {speaker!a} is not allowed")
    return name
