"""Train the acoustic model of a system on one fold."""

import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.grammar import AnyGrammar
from speechread.corpus.lexicon import read_lexicon
from speechread.features.front_end import load_front_ends, load_partition_features
from speechread.features.stream_cache import use_stream_caches
from speechread.files import write_directory_atomically
from speechread.runtime.command import run_main
from speechread.runtime.progress import CHECKPOINT_SUFFIX
from speechread.systems.store import load_training_result, save_training_result
from speechread.systems.system import AnySystem, TrainingData
from speechread.tracking.store import TrackTable


def main(
    system: Annotated[str, Option(help="The system's settings, as JSON")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    out: Annotated[Path, Option(help="The output directory for tuned/ and, with refitting, final/")],
    features: Annotated[list[Path] | None, Option(help="A feature shard; repeatable")] = None,
    tracks: Annotated[list[str] | None, Option(help="FEATURE=FILE: tracks for augmentation; repeatable")] = None,
    task: Annotated[list[str] | None, Option(help="Train only on this corpus task; repeatable")] = None,
    grammar: Annotated[str | None, Option(help="A grammar as JSON, to do the work of tune_system too")] = None,
    lexicon: Annotated[Path | None, Option(help="A pronunciation lexicon")] = None,
    other: Annotated[list[str] | None, Option(help="NAME=DIRECTORY of a trained dependency; repeatable")] = None,
    final: Annotated[Literal["tuned", "refit"], Option(help="refit retrains on train and dev")] = "tuned",
    seed: Annotated[int, Option(help="The random seed")] = 0,
    cache: Annotated[list[str] | None, Option(help="FEATURE=DIRECTORY: a costly feature's cache; repeatable")] = None,
) -> None:
    settings, shards = parse_settings(AnySystem, system), features or []
    train, dev = load_partition_features(
        shards, *(read_data_dir(split / name, task or ()) for name in ("train", "dev"))
    )
    directories = {name: Path(directory) for name, directory in (entry.split("=", maxsplit=1) for entry in other or [])}
    dependencies = {name: load_training_result(directory / "tuned") for name, directory in directories.items()}
    vocabulary = {word for sample in train + dev for word in sample.utterance.words}
    pronunciations = read_lexicon(lexicon, vocabulary) if lexicon else None
    front_ends, decoding_grammar = load_front_ends(shards), parse_settings(AnyGrammar, grammar or {"kind": "loop"})
    track_paths = defaultdict(list)
    for name, path in (entry.split("=", maxsplit=1) for entry in tracks or []):
        track_paths[name].append(Path(path))
    tuning_samples = dev if grammar else []
    data = TrainingData(train, tuning_samples, front_ends, decoding_grammar, pronunciations, dependencies, seed=seed)
    checkpoint_directory = out.with_name(out.name + CHECKPOINT_SUFFIX)
    with write_directory_atomically(out) as temporary_path, use_stream_caches(cache or (), out):
        # The system's temporary directory may be in memory (tmpfs).
        data = replace(data, scratch_directory=temporary_path.parent, checkpoint_directory=checkpoint_directory)
        data.tracks.update((name, TrackTable(paths)) for name, paths in track_paths.items())
        result = settings.train_recognizer(data)
        save_training_result(temporary_path / "tuned", result)
        if final == "refit":
            dependencies = {name: load_training_result(directory / "final") for name, directory in directories.items()}
            result = settings.train_recognizer(
                replace(data, train=train + dev, dev=[], dependencies=dependencies, tuned_recognizer=result.recognizer)
            )
            save_training_result(temporary_path / "final", result)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)


if __name__ == "__main__":
    run_main(main, __doc__)
