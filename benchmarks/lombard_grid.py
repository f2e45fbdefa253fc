"""A subset of Lombard GRID as the input of both sides, split by speaker in the proportions of GRID's `seen` split."""

import shutil
from pathlib import Path

from benchmarks.bench import BenchmarkRunner
from benchmarks.corpus import Corpus
from benchmarks.peers import find_data_directory
from local.lombard_grid.files import index_corpus
from speechread.corpus.utterance import hash_name
from speechread.errors import SpeechreadError

# The bundled lip encoder was trained on none of these speakers, which the published split also holds out.
HELD_OUT_SPEAKERS = {"dev": ["s2", "s10"], "test": ["s4", "s8", "s30"]}
TRAINING_SPEAKERS = [f"s{number}" for number in (3, 5, 6, 9, 11, 14, 15, 16, 17, 18, 19, 20, 21, 23, 25)]
SPLIT = {"kind": "listed", "refit": False, "lists": [HELD_OUT_SPEAKERS]}


def find_source_directory() -> Path:
    """Return the directory of the whole corpus."""
    if not (directory := find_data_directory() / "lombard_grid").is_dir():
        raise SpeechreadError(f"this work needs Lombard GRID in {directory}")
    return directory


def prepare_corpus(runner: BenchmarkRunner, clip_count: int) -> Corpus:
    """Prepare, untimed, about `clip_count` clips with word times, the same number of each speaker."""
    count = runner.clips or clip_count
    reader = {f"{partition}_speakers": speakers for partition, speakers in HELD_OUT_SPEAKERS.items()}
    corpus = Corpus(runner.directory / f"lombard_grid_{count}", "lombard_grid", reader, SPLIT)
    if not corpus.split.exists():
        source = find_source_directory()
        paths = [index_corpus(source).paths[content] for content in ("front", "audio", "alignment")]
        names = sorted(set.intersection(*map(set, paths)), key=lambda name: hash_name(name.stem))
        speakers = [*TRAINING_SPEAKERS, *HELD_OUT_SPEAKERS["dev"], *HELD_OUT_SPEAKERS["test"]]
        for speaker in speakers:
            for name in [name for name in names if name.speaker == speaker][: max(1, count // len(speakers))]:
                for path in (files[name] for files in paths):
                    (destination := corpus.clips / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(path, destination)
        corpus.prepare_data(runner, {"audio_format": "wav"})  # the peer is given WAV files
    return corpus
