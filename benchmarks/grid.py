"""GRID's speaker s1 as the input of both sides, and the plain GMM-HMMs that they train on it."""

import shutil
from functools import cache
from typing import Any

from benchmarks.bench import BenchmarkRunner
from benchmarks.corpus import Corpus
from benchmarks.peers import find_data_directory
from speechread.config.layers import ConfigTree, build_config
from speechread.corpus.utterance import hash_name
from speechread.plan.places import WORKFLOW

ALL_CLIPS = 800
SPEAKER = "s1"
WORDS = {"kind": "words", "seconds_per_state": 0.03}
PHONES = {"kind": "phones", "states": 3}


@cache
def load_recipe() -> ConfigTree:
    """Load the config of the `grid` recipe."""
    return build_config(WORKFLOW / "recipes", {"recipe": "grid"})


def get_seen_split() -> dict[str, Any]:
    """Return the settings of the `seen` split, without its minimum utterance count."""
    return {**load_recipe()["define"]["splits"]["seen"], "least_utterances": 1}


def build_audio_system(runner: BenchmarkRunner, units: dict[str, Any]) -> dict[str, Any]:
    """Configure an MFCC system on `units` as Kaldi's monophones are: no learned transform or variance prior."""
    return {
        "kind": "hmm",
        "feature": "mfcc",
        "transforms": [{"kind": "normalise"}, {"kind": "deltas"}],
        "units": units,
        "training": {"gaussians": 4, "passes": runner.passes, "realign_every": 2},
    }


def prepare_corpus(runner: BenchmarkRunner, clip_count: int) -> Corpus:
    """Prepare, untimed, the first `clip_count` clips in the order and proportions of the `seen` split."""
    count = runner.clips or clip_count
    corpus = Corpus(runner.directory / f"grid_{count}", "grid", {}, get_seen_split())
    if corpus.split.exists():
        return corpus
    source, speaker_directory = find_data_directory() / "grid", corpus.clips / SPEAKER
    speaker_directory.mkdir(parents=True)
    for video in sorted((source / "video" / SPEAKER).iterdir(), key=lambda path: hash_name(path.stem))[:count]:
        shutil.copy(video, speaker_directory)
        shutil.copy(source / "align" / SPEAKER / f"{video.stem}.align", speaker_directory)
    corpus.prepare_data(runner)
    return corpus
