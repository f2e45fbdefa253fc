"""Decoding several faces that share one audio channel, without a reference diarization. See docs/systems.md."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.corpus.grammar import Acceptor
from speechread.corpus.pairing import SIDES
from speechread.corpus.utterance import TimedWord
from speechread.features import speech_activity
from speechread.features.front_end import Streams
from speechread.features.stream import Stream, find_nearest_indices
from speechread.fusion.stream_weights import StreamScores
from speechread.hmm.decoding_graph import build_decoding_graph
from speechread.hmm.graph import repeat_grammar
from speechread.hmm.path_statistics import FrameScores, compute_path_statistics
from speechread.hmm.search import ViterbiPath, find_best_path
from speechread.inference.multi_speaker.active_speaker import (
    INACTIVITY_COST,
    DecodedStream,
    compute_active_speaker_features,
    detect_active_speakers,
)
from speechread.inference.multi_speaker.overlap import OverlapScorer
from speechread.lm.acceptor import BackoffAcceptor
from speechread.systems.decoder import LATTICE_BEAM, attach_confidences, convert_spans_to_words
from speechread.systems.protocols import MultistreamScorer, StateScorer
from speechread.systems.system import Recognizer, UndecodableError

VOICED_TOLERANCE, MAX_VOICE_DISTANCE = 0.005, 0.3  # seconds to a voiced frame: for speech, and for any word
MAX_ONSET_LEAD = 0.08  # seconds by which a word may precede its first voiced frame
VIDEO_ONLY_INACTIVITY_COST = 20.0  # replaces `INACTIVITY_COST` in video-only decoding
MIN_SILENCE_SECONDS, MIN_SEGMENT_SECONDS, MAX_LEADING_SILENCE = 0.3, 2.0, 0.4  # seconds; see `_find_boundaries`
INACTIVE_SPEAKER_COST = 10.0  # nats per frame, for speech states of a face that is not an active speaker


def get_face_names(face_count: int) -> list[str]:
    """Return the names of `face_count` faces, ordered from left to right."""
    return list(SIDES) if face_count == len(SIDES) else [f"face{index + 1}" for index in range(face_count)]


def transcribe_faces(recognizer: Recognizer, faces: Sequence[Streams]) -> list[list[TimedWord]]:
    """Decode zero or more sentences for each of `faces`, whose streams all contain the same audio features."""
    if not isinstance(recognizer, StateScorer):
        return [recognizer.transcribe_utterance(streams).timed_words for streams in faces]
    search, inactivities = _ClosureSearch(recognizer), _compute_inactivities(recognizer, faces)
    if isinstance(recognizer, MultistreamScorer):
        audio_decoder, video_decoder = recognizer.first_scorer, recognizer.second_scorer
        if not _list_video_features(audio_decoder) and _list_video_features(video_decoder):
            with suppress(UndecodableError):  # without audio, fall back to video-only decoding
                return _decode_active_speakers(
                    search, recognizer, _get_first_scorer(audio_decoder), video_decoder, faces, inactivities
                )
            search = _ClosureSearch(video_decoder)
    return _decode_independently(search, faces, inactivities)


class _ClosureSearch:
    """Viterbi search over the Kleene closure of a decoder's grammar."""

    def __init__(self, decoder: StateScorer) -> None:
        self.decoder, self._graph = decoder, decoder.graph
        if isinstance(decoder.acceptor, Acceptor):  # a language model already accepts any words, by backing off
            arcs = repeat_grammar(decoder.acceptor.arcs, decoder.acceptor.finals)
            sources = {source for source, *_ in arcs}
            arcs = [arc for arc in arcs if arc[1] in sources]  # a path must end in state 0, so dead ends are pruned
            closure = BackoffAcceptor.from_arcs(arcs, {0: 0.0})
            self._graph = build_decoding_graph(decoder.topology, closure, decoder.graph.pdf_ids)
        self.is_speech = ~decoder.topology.is_silence_pdf[self._graph.pdf_ids]  # (U,)

    def decode_columns(self, scores: Floats, scorer: StateScorer) -> Ints:
        return self._find_path(scores, scorer).columns

    def decode_words(self, scores: Stream, scorer: StateScorer) -> list[TimedWord]:
        """Decode `scores` (T, U) with the weights of `scorer`, whose calibration, if any, gives the confidences."""
        frames = FrameScores.from_log_likelihoods(scores.values, scores.valid)
        path = self._find_path(scores.values, scorer, LATTICE_BEAM * frames.scale if scorer.calibration else 0)
        words = convert_spans_to_words(path.spans, scores.times, scores.frame_shift)
        if not (scorer.calibration and words):
            return words
        statistics = compute_path_statistics(path, frames, self.decoder.self_loop_probs, ~self.is_speech)
        return attach_confidences(words, scorer.calibration.compute_word_confidences(statistics))

    def penalize_speech(self, scores: Floats, costs: Floats) -> Floats:
        """Subtract `costs` (T,) from the speech columns of `scores` (T, U)."""
        return scores - costs.astype(np.float32)[:, None] * self.is_speech

    def _find_path(self, scores: Floats, scorer: StateScorer, lattice_beam: float = 0) -> ViterbiPath:
        """Search `scores` (T, U) with the weights that were tuned for `scorer`."""
        weights = scorer.insertion_penalty, scorer.lm_weight, lattice_beam
        if (path := find_best_path(self._graph, scores, self.decoder.self_loop_probs, *weights)) is None:
            raise UndecodableError(f"no path through the decoding graph: frame_count={len(scores)} is too few")
        return path


def _decode_independently(
    search: _ClosureSearch, faces: Sequence[Streams], inactivities: Sequence[Stream]
) -> list[list[TimedWord]]:
    """Decode each face without active speaker detection. An audio-only system gives every face the same words."""
    hypotheses: list[list[TimedWord]] = []
    errors = []
    for streams, inactivity in zip(faces, inactivities, strict=True):
        try:
            scores = search.decoder.compute_log_likelihoods(streams)
            values = search.penalize_speech(
                scores.values, VIDEO_ONLY_INACTIVITY_COST * _resample_inactivity(scores.times, inactivity)
            )
            hypotheses.append(search.decode_words(scores.with_values(values), search.decoder))
        except UndecodableError as error:
            hypotheses.append([])
            errors.append(error)
    if len(errors) == len(faces):
        raise errors[0]
    return hypotheses


def _decode_active_speakers(
    search: _ClosureSearch,
    fused: MultistreamScorer,
    audio_decoder: StateScorer,
    video_decoder: StateScorer,
    faces: Sequence[Streams],
    inactivities: Sequence[Stream],
) -> list[list[TimedWord]]:
    """Detect the active speakers, then decode each face with a cost on speech in its inactive frames."""
    audio_only = audio_decoder.compute_log_likelihoods(faces[0])
    voiced_times = _find_voiced_times(audio_decoder, faces[0])
    audio_words = _trim_onsets(search.decode_words(audio_only, audio_decoder), voiced_times)
    boundaries = _find_boundaries(audio_words, audio_only.times)
    face_scores = _concatenate_scores(
        [[fused.score_streams(_slice_streams(face, *span)) for span in pairwise(boundaries)] for face in faces]
    )
    first, times = face_scores[0].first, face_scores[0].first.times
    audio_scores = _score_segments(audio_decoder, faces[0], boundaries, times) * first.valid[:, None]
    audio = DecodedStream(audio_scores, search.decode_columns(first.values, audio_decoder))
    inactivity = [_resample_inactivity(times, stream) for stream in inactivities]
    features = []
    for scores, face_inactivity in zip(face_scores, inactivity, strict=True):
        penalized = search.penalize_speech(scores.second.values, VIDEO_ONLY_INACTIVITY_COST * face_inactivity)
        video = DecodedStream(scores.second.values, search.decode_columns(penalized, video_decoder))
        features.append(compute_active_speaker_features(audio, video, face_inactivity))
    voice_distance = np.zeros(len(times))  # in seconds
    if voiced_times is not None:
        voice_distance = np.abs(voiced_times[find_nearest_indices(voiced_times, times)] - times)
    is_speech = search.is_speech[audio.path] & (voice_distance < VOICED_TOLERANCE)
    is_active = detect_active_speakers(features, is_speech, np.searchsorted(times, boundaries).tolist())
    is_active &= (voice_distance < MAX_VOICE_DISTANCE) | ~first.valid
    is_overlap, overlap_scorer = is_active.sum(axis=0) > 1, OverlapScorer(audio_scores)
    combined = [scores.combine_scores(fused.weight, fused.entropy_gain) for scores in face_scores]

    def score_face(index: int, interference: Floats) -> Floats:
        overlap_scores = overlap_scorer.fuse_video_scores(face_scores[index].second.values, interference)
        values = np.where(is_overlap[:, None], overlap_scores, combined[index].values)
        costs = np.where(is_active[index], INACTIVITY_COST * inactivity[index], INACTIVE_SPEAKER_COST)
        return search.penalize_speech(values * is_active[index][:, None], costs)

    # A first pass gives each face's audio posteriors, which are the interference for the other faces.
    posteriors = np.zeros(is_active.shape)
    for index in np.flatnonzero((is_active & is_overlap).any(axis=1)).tolist():
        path = search.decode_columns(score_face(index, np.zeros(len(times))), fused)
        posteriors[index] = overlap_scorer.get_path_posteriors(path)
    interference = (posteriors * is_active).sum(axis=0) - posteriors * is_active
    rescored = (stream.with_values(score_face(index, interference[index])) for index, stream in enumerate(combined))
    return [_trim_onsets(search.decode_words(stream, fused), voiced_times) for stream in rescored]


def _get_first_scorer(decoder: StateScorer) -> StateScorer:
    """Return the first single-stream scorer: unlike a sum of streams, a network has high entropy on overlap."""
    while isinstance(decoder, MultistreamScorer):
        decoder = decoder.first_scorer
    return decoder


def _score_segments(decoder: StateScorer, streams: Streams, boundaries: Sequence[float], times: Floats) -> Floats:
    """Compute log-likelihoods (T, U) at `times`, normalizing each segment between `boundaries` separately."""
    values = np.zeros((len(times), len(decoder.graph.pdf_ids)), np.float32)
    for start, end in pairwise(boundaries):
        with suppress(UndecodableError):  # a segment without audio keeps uniform scores
            scores = decoder.compute_log_likelihoods(_slice_streams(streams, start, end))
            rows = (times >= start) & (times < end)
            values[rows] = scores.values[find_nearest_indices(scores.times, times[rows])]
    return values


def _find_boundaries(words: Sequence[TimedWord], times: Floats) -> list[float]:
    """Return boundaries in silences, in seconds, so that each segment is normalized as a training utterance is."""
    boundaries = [-math.inf]
    for previous, word in pairwise(words):
        boundary = max((previous.end + word.start) / 2, word.start - MAX_LEADING_SILENCE)
        is_in_range = max(boundaries[-1], times[0]) + MIN_SEGMENT_SECONDS < boundary < times[-1] - MIN_SEGMENT_SECONDS
        if is_in_range and word.start - previous.end > MIN_SILENCE_SECONDS:
            boundaries.append(boundary)
    return [*boundaries, math.inf]


def _slice_streams(streams: Streams, start: float, end: float) -> Streams:
    return {name: stream.slice_time(start, end) for name, stream in streams.items()}


def _concatenate_scores(faces: Sequence[Sequence[StreamScores]]) -> list[StreamScores]:
    """Join each face's segments on common frame times: an undetected face has no frames after the audio ends."""
    face_times = [np.concatenate([segment.first.times for segment in segments]) for segments in faces]
    times, joined = max(face_times, key=len), []
    for segments, frame_times in zip(faces, face_times, strict=True):
        rows = find_nearest_indices(frame_times, times)
        first, second = (
            Stream(np.vstack([s.values for s in streams])[rows], times, np.hstack([s.valid for s in streams])[rows])
            for streams in zip(*((segment.first, segment.second) for segment in segments), strict=True)
        )
        entropy = np.hstack([segment.normalized_entropy for segment in segments])[rows]
        joined.append(StreamScores(first, second, entropy, segments[0].rule))
    return joined


def _compute_inactivities(recognizer: StateScorer, faces: Sequence[Streams]) -> list[Stream]:
    """Compute the log ratio by which each face's lip activity is below that of speech."""
    # The models cannot detect this: they normalize each clip's motion, even a silent face's.
    if not (names := _list_video_features(recognizer)):
        return [Stream.create_empty() for _ in faces]
    return speech_activity.compute_inactivity_costs([streams[names[0]] for streams in faces])


def _find_voiced_times(audio_decoder: StateScorer, streams: Streams) -> Floats | None:
    """Return the times of voiced frames in seconds, or None if `audio_decoder` has no filterbank feature."""
    front_ends = audio_decoder.collect_front_ends().items()
    filterbanks = [streams[name] for name, front_end in front_ends if front_end.settings.feature.kind == "filterbank"]
    return filterbanks[0].times[speech_activity.detect_voiced_frames(filterbanks[0])] if filterbanks else None


def _trim_onsets(words: list[TimedWord], voiced_times: Floats | None) -> list[TimedWord]:
    """Move word starts up to the voice onset: a sentence-initial word's model absorbs the preceding breath."""
    if voiced_times is None:
        return words
    indices = np.searchsorted(voiced_times, [word.start for word in words])
    onsets = np.append(voiced_times, math.inf)[indices] - MAX_ONSET_LEAD
    return [
        replace(word, start=onset) if word.start < onset < word.end else word
        for word, onset in zip(words, onsets.tolist(), strict=True)
    ]


def _resample_inactivity(times: Floats, inactivity: Stream) -> Floats:
    """Return `inactivity` at `times` (T,), and zero where the face is undetected."""
    if not len(inactivity):
        return np.zeros(len(times), np.float32)
    resampled = inactivity.resample(times)
    return resampled.values[:, 0] * resampled.valid


def _list_video_features(recognizer: StateScorer) -> list[str]:
    front_ends = recognizer.collect_front_ends().items()
    return [name for name, front_end in front_ends if front_end.settings.feature.modality == "video"]
