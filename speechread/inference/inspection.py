"""The intermediate results of recognizing one utterance, for a notebook."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from speechread.arrays import Floats, Ints, Pixels
from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError, format_unknown
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.search import find_best_path
from speechread.inference.segmentation.clip_reader import ClipReader
from speechread.inference.segmentation.sentence_segmenter import iter_decoders
from speechread.media.audio import Waveform
from speechread.systems.decoder import convert_spans_to_words
from speechread.systems.protocols import StateScorer
from speechread.systems.system import Recognizer, UndecodableError
from speechread.tracking.track import Region, Track

CROP_WIDTH = 64


@dataclass(frozen=True)
class Alignment:
    words: list[TimedWord]
    times: Floats  # (T,) of the decoded frames, in seconds
    states: Ints  # (T,) HMM state indices
    units: list[str]  # (T,) the word, phone or silence unit that each state belongs to


@dataclass(frozen=True)
class Inspection:
    features: dict[str, Stream]  # before the system's transforms
    alignment: Alignment
    sound: Waveform | None = None
    track: Track | None = None
    crops: Pixels | None = None  # (len(track.times), rows, 64, 3) uint8 RGB: the first video feature's region


def inspect_utterance(
    recognizer: Recognizer, clip: ClipReader, start: float, end: float, text: str | None
) -> Inspection:
    """Extract `clip`'s features from `start` to `end` seconds, and align them to `text` or else the hypothesis."""
    streams = clip.read_segment(start, end).streams
    waveform = clip.audio_source.load_audio(start, end) if clip.audio_source else None
    alignment = _align_utterance(recognizer, streams, text)
    if not clip.video_sources:
        return Inspection(streams, alignment, waveform)
    source = clip.video_sources[0]
    region = getattr(next(iter(source.features.values())), "region", Region())
    crops = source.track.cut(region, CROP_WIDTH, round(CROP_WIDTH * region.height / region.width), colour=True)
    return Inspection(streams, alignment, waveform, source.track, np.rint(crops).astype(np.uint8))


def _align_utterance(recognizer: Recognizer, streams: Streams, text: str | None) -> Alignment:
    words = recognizer.transcribe_utterance(streams).words if text is None else text.split()
    for decoder in iter_decoders(recognizer):
        with suppress(UndecodableError):
            return _force_align(decoder, decoder.compute_log_likelihoods(streams), words)
    raise UndecodableError(f"forced alignment failed: the clip has too few valid frames for {len(words)} words")


def _force_align(decoder: StateScorer, scores: Stream, words: list[str]) -> Alignment:
    topology = decoder.topology
    vocabulary = set(decoder.acceptor.words) & topology.lexicon.keys()
    if unknown := [word for word in words if word not in vocabulary]:
        raise SpeechreadError(format_unknown("word", unknown[0], vocabulary))
    graph = build_alignment_graph(topology, words)
    columns = np.searchsorted(decoder.graph.pdf_ids, graph.pdf_ids)
    path = find_best_path(graph, scores.values[:, columns], decoder.self_loop_probs)
    if path is None:
        raise UndecodableError(f"no path through the alignment graph: frame_count={len(scores)}")
    timed_words = convert_spans_to_words(path.spans, scores.times, scores.frame_shift)
    units = list(topology.units)
    return Alignment(
        timed_words, scores.times, path.states, [units[index] for index in topology.state_units[path.states]]
    )
