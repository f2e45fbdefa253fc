"""The CPU time of each tracker, feature and decoding stage, without start-up, beside a library's lower bound."""

import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from tabulate import tabulate
from typer import Option

from benchmarks import grid, sweep, train
from benchmarks.bench import BenchmarkRunner
from benchmarks.corpus import Corpus
from benchmarks.transcoding import upscale_video
from speechread.config.settings import parse_settings
from speechread.corpus.utterance import Utterance
from speechread.features.feature import AnyFeature
from speechread.features.mfcc import Mfcc
from speechread.hmm.graph import Graph
from speechread.media.video import read_frames
from speechread.runtime import command
from speechread.tracking.track import Track
from speechread.tracking.tracker import AnyTracker, Tracker, TrackerContext

TIMED_CLIPS, REPEATS = 6, 5
TRACKERS = ("mesh", "mesh_outlines", "eyes", "colour")  # as recipes/base.yaml defines them; the features use the last
FEATURES = ("dct", "mouth", "pixels", "aifd", "contour", "bst", "geometry", "flow")


def main(clips: Annotated[int, Option(min=20, help="The word models are trained on these")] = grid.ALL_CLIPS) -> None:
    with tempfile.TemporaryDirectory(prefix="speechread-benchmarks-") as scratch:
        runner = BenchmarkRunner(Path(scratch))
        corpus = grid.prepare_corpus(runner, clips)
        small_clips = corpus.read_utterances("dev")[:TIMED_CLIPS]
        large_clips = [upscale_video(utterance, corpus.directory / "large") for utterance in small_clips]
        small_timings, large_timings = dict(_time_video_stages(small_clips)), dict(_time_video_stages(large_clips))
        rows = [(name, milliseconds, large_timings[name]) for name, milliseconds in small_timings.items()]
        print(tabulate(rows, ("CPU ms a frame", "360x288", "720x480"), "github", floatfmt=".2f"), end="\n\n")
        runner.run_stages(train.build_our_stages(runner, corpus, ["words"]))
        audio_timings = _time_audio_stages(corpus, small_clips)
        print(tabulate(audio_timings, ("One trial of `sweep`", "CPU ms"), "github", floatfmt=".2f"))


def _time_video_stages(utterances: list[Utterance]) -> Iterator[tuple[str, float]]:
    videos, definitions = [u.recording.video for u in utterances if u.recording.video], grid.load_recipe()["define"]
    frame_count = sum(1 for video in videos for _ in read_frames(video))
    decoding_ms = _measure_cpu_ms(lambda video: deque(read_frames(video), 0), videos)
    yield "Decoding: every tracker's floor", decoding_ms / frame_count
    for name in TRACKERS:
        tracker = parse_settings(AnyTracker, definitions["trackers"][name])
        parameters = tracker.fit_parameters(utterances, TrackerContext(None)) if tracker.is_trainable else {}
        track_video = partial(_track_video, tracker, TrackerContext(None, parameters))
        yield f"Tracker `{name}`, with decoding", _measure_cpu_ms(track_video, videos) / frame_count
    tracks = list(map(track_video, videos))
    decoding_ms = _measure_cpu_ms(lambda clip_track: deque(clip_track.patches.decode_images(color=False), 0), tracks)
    yield "Decoding grey patches: a video feature's floor", decoding_ms / frame_count
    for name in FEATURES:
        settings = definitions["features"][name] | ({"inner": False} if name == "contour" else {})
        feature = parse_settings(AnyFeature, settings)
        yield f"Feature `{name}`", _measure_cpu_ms(feature.compute_stream, tracks) / frame_count


def _track_video(tracker: Tracker, context: TrackerContext, video: Path) -> Track:
    return tracker.track_speaker(read_frames(video), context)


def _time_audio_stages(corpus: Corpus, utterances: list[Utterance]) -> list[tuple[str, float]]:
    recognizer = train.get_models(corpus, "words").our_recognizer
    assert isinstance(recognizer.graph, Graph)
    condition, hmm, pdf_ids = sweep.build_conditions()[0], recognizer.hmm, recognizer.graph.pdf_ids
    waveforms = [waveform for *_, waveform in condition.generate_waveforms(utterances, (), "first")]
    streams = [{"mfcc": Mfcc().compute_stream(waveform)} for waveform in waveforms]
    features = list(map(recognizer.transform_features, streams))
    scores = list(map(recognizer.compute_log_likelihoods, streams))
    frames = [np.ones((len(stream), 2 * stream.values.shape[1] + 1), np.float32) for stream in features]
    gaussians = np.ones((np.count_nonzero(hmm.gmms.weights[pdf_ids]), frames[0].shape[1]), np.float32)
    windows = [np.ones((len(s), 512), np.float32) for s in features[:: len(sweep.SNRS)]] * 2  # speech and noise
    timings = {
        "MFCC": _measure_cpu_ms(Mfcc().compute_stream, waveforms),
        "Its floor: the FFTs": _measure_cpu_ms(partial(cv2.dft, flags=cv2.DFT_ROWS), windows),
        "Mean removal and deltas": _measure_cpu_ms(recognizer.transform_features, streams),
        f"Scores of {len(gaussians)} Gaussians": _measure_cpu_ms(
            lambda stream: hmm.compute_log_likelihoods(stream.values, stream.valid, pdf_ids), features
        ),
        "Their floor: one matrix product": _measure_cpu_ms(lambda expanded: gaussians @ expanded.T, frames),
        f"Search of {recognizer.graph.node_count} states": _measure_cpu_ms(
            lambda stream: recognizer.decode_words(stream, 0.0), scores
        ),
    }
    return [(name, milliseconds / len(waveforms)) for name, milliseconds in timings.items()]


def _measure_cpu_ms(function: Callable[..., object], inputs: Sequence[object]) -> float:
    """Return the minimum CPU time, in ms, of `function` over all `inputs`. The first repeat warms the caches."""
    return min(_time_iteration(map(function, inputs)) for _ in range(REPEATS))


def _time_iteration(results: Iterable[object]) -> float:
    start = time.process_time()
    deque(results, 0)
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    command.run_main(main, __doc__)
