"""`track`: from video files to stored mouth crops, scored by `lips`. Each core has one shard."""

import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import grid, lombard_grid, peers
from benchmarks.accuracy import compare_hypotheses
from benchmarks.bench import BenchmarkRunner, build_step_command
from benchmarks.corpus import DEFAULT_SYSTEM_CLIPS
from benchmarks.measure import CORES
from benchmarks.report import BenchmarkResult
from benchmarks.transcoding import add_head_motion, upscale_video
from benchmarks.tuning import Accuracies, Setting
from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.utterance import Utterance, select_shard
from speechread.files import write_lines
from speechread.media.conditions.audio_conditions import CLEAN
from speechread.scoring.outcomes import Outcome
from speechread.systems.store import load_recognizer
from speechread.tracking.face_models import read_models
from speechread.tracking.patches import PATCH_FACE_WIDTHS, PATCH_SIZE, Patches
from speechread.tracking.store import TrackTable
from speechread.tracking.track import Track

MESH_INTERVAL = Setting("mesh interval", (100, 50, 25, 12, 6, 3, 1), 100)  # frames; 100 is once in a clip
MOVING_MESH_INTERVAL = replace(MESH_INTERVAL, initial_value=6)


def check_dependencies(runner: BenchmarkRunner) -> None:
    """Install MediaPipe and fetch the face models, if they are missing."""
    lombard_grid.find_source_directory()
    peers.ensure_mediapipe_python()
    read_models(None)


def run_benchmark(runner: BenchmarkRunner) -> list[BenchmarkResult]:
    """Measure both trackers with `runner`, on each corpus' development and test clips and on variants of them."""
    results = []
    for name, module in (("GRID", grid), ("Lombard GRID", lombard_grid)):
        corpus = module.prepare_corpus(runner, DEFAULT_SYSTEM_CLIPS)
        model, clips = corpus.ensure_exported_model(runner, "lips"), corpus.read_utterances("dev", "test")
        variants = {"still": clips, "moving": [add_head_motion(u, corpus.directory / "moving") for u in clips]}
        if module is grid:
            variants["720x480"] = [upscale_video(utterance, corpus.directory / "720x480") for utterance in clips]
        for variant, utterances in variants.items():
            setting = MOVING_MESH_INTERVAL if variant == "moving" else MESH_INTERVAL
            result = _compare_trackers(runner, corpus.directory / variant, utterances, model, setting)
            results.append(replace(result, input=f"{name}, {len(utterances)} clips, {variant}"))
    return results


def build_peer_jobs(directory: Path, utterances: Sequence[Utterance], interval: float, *options: str) -> list[str]:
    """Build a MediaPipe command for each shard of `utterances`, with the mesh `interval` and further `options`."""
    command = [peers.ensure_mediapipe_python(), "-I", str(Path(__file__).with_name("mediapipe_crops.py"))]
    arguments = [str(directory), f"--interval={interval:g}", *options]
    return [shlex.join([*command, str(path), *arguments]) for path in _write_video_lists(directory, utterances)]


def _write_video_lists(directory: Path, utterances: Sequence[Utterance]) -> Iterator[Path]:
    for shard in range(CORES):
        lines = (f"{u.id} {u.end} {u.recording.video}" for u in select_shard(utterances, shard, CORES))
        write_lines(path := directory / f"{shard}.scp", lines)
        yield path


def _compare_trackers(
    runner: BenchmarkRunner, directory: Path, utterances: Sequence[Utterance], model: Path, setting: Setting
) -> BenchmarkResult:
    data, peer_directory = directory / "data", directory / "peer"
    write_data_dir(data, utterances)
    shards = [directory / f"{shard}.npz" for shard in range(CORES)]
    jobs = [build_step_command("track_lips", out, data=data, shard=n, shards=CORES) for n, out in enumerate(shards)]
    our_usages, tracks = runner.measure_ours(lambda: [jobs]), TrackTable(shards)
    hypotheses = _recognize_tracks(model, tracks)
    outcomes = [
        Outcome(u.id, u.speaker, "test", CLEAN, None, "sentence", list(u.words), hypotheses[u.id]) for u in utterances
    ]

    def score_peer() -> Accuracies:
        peer_tracks = {key: _read_peer_track(peer_directory, key, track) for key, track in tracks.items()}
        return {"lips": compare_hypotheses(outcomes, _recognize_tracks(model, peer_tracks))}

    peer = runner.tune_peer(setting, lambda value: [build_peer_jobs(peer_directory, utterances, value)], score_peer)
    decoder = [sys.executable, "-I", str(Path(__file__).with_name("decode_frames.py"))]
    decoding = [shlex.join([*decoder, str(path)]) for path in _write_video_lists(peer_directory, utterances)]
    return BenchmarkResult.from_parts("", our_usages, [peer], decoding=runner.measure_peer(lambda: [decoding]).usages)


def _read_peer_track(directory: Path, key: str, our_track: Track) -> Track:
    """Wrap the peer's upright crops of the clip `key` as a track, with the frame times of `our_track`."""
    valid = np.isfinite(np.load(directory / f"{key}.npy")[: len(our_track.times), 0])
    count, strip = len(valid), np.fromfile(directory / f"{key}.jpg", np.uint8)
    patches = Patches(np.tile([0, 0, PATCH_SIZE], (count, 1)), (strip,))
    centers, widths = np.full((count, 2), (PATCH_SIZE - 1) / 2), np.full(count, PATCH_SIZE / PATCH_FACE_WIDTHS)
    return Track(our_track.times[:count], valid, centers, np.zeros(count), widths, patches)


def _recognize_tracks(model: Path, tracks: Mapping[str, Track]) -> dict[str, list[str]]:
    recognizer, hypotheses = load_recognizer(model), {}
    features = {name: front_end.settings.feature for name, front_end in recognizer.collect_front_ends().items()}
    for key, track in tracks.items():
        streams = {name: feature.compute_stream(track) for name, feature in features.items()}
        timed_words = recognizer.transcribe_utterance(streams).timed_words if track.valid.any() else ()
        hypotheses[key] = [timed_word.word for timed_word in timed_words]
    return hypotheses
