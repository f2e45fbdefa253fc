"""Give a system its grammar or language model, then tune its weights and calibrate it on the development data."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.grammar import AnyGrammar
from speechread.features.front_end import load_front_ends, load_partition_features
from speechread.features.stream_cache import use_stream_caches
from speechread.files import write_directory_atomically
from speechread.runtime.command import run_main
from speechread.systems.calibration import calibrate_recognizer
from speechread.systems.store import load_training_result, save_recognizer
from speechread.systems.system import AnySystem, TrainingData, TrainingResult
from speechread.systems.tuning import fit_search


def main(
    system: Annotated[str, Option(help="The system's settings, as JSON")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    out: Annotated[Path, Option(help="The output directory for tuned/ and, with refitting, final/")],
    trained: Annotated[Path | None, Option(help="From train_system; omit it for a combination of --other")] = None,
    other: Annotated[list[str] | None, Option(help="NAME=DIRECTORY of a tuned subsystem; repeatable")] = None,
    features: Annotated[list[Path] | None, Option(help="A feature shard; repeatable")] = None,
    task: Annotated[list[str] | None, Option(help="Use only this corpus task; repeatable")] = None,
    grammar: Annotated[str, Option(help="The grammar's settings, as JSON")] = '{"kind": "loop"}',
    final: Annotated[Literal["tuned", "refit"], Option(help="refit adds dev to the grammar's text")] = "tuned",
    seed: Annotated[int, Option(help="The random seed")] = 0,
    cache: Annotated[list[str] | None, Option(help="FEATURE=DIRECTORY: a costly feature's cache; repeatable")] = None,
) -> None:
    settings, shards = parse_settings(AnySystem, system), features or []
    train, dev = load_partition_features(
        shards, *(read_data_dir(split / name, task or ()) for name in ("train", "dev"))
    )
    directories = {name: Path(directory) for name, directory in (entry.split("=", maxsplit=1) for entry in other or [])}

    def tune_stage(stage: str, data: TrainingData) -> TrainingResult:
        if trained:
            result = load_training_result(trained / stage)
            fit_search(result.recognizer, data)
        else:
            subsystems = {name: load_training_result(directory / stage) for name, directory in directories.items()}
            result = settings.train_recognizer(replace(data, dependencies=subsystems))
        calibrate_recognizer(result.recognizer, data)
        return result

    data = TrainingData(train, dev, load_front_ends(shards), parse_settings(AnyGrammar, grammar), seed=seed)
    with write_directory_atomically(out) as temporary_path, use_stream_caches(cache or (), out):
        result = tune_stage("tuned", data)
        save_recognizer(temporary_path / "tuned/model", result.recognizer)
        if final == "refit":
            result = tune_stage("final", replace(data, train=train + dev, dev=[], tuned_recognizer=result.recognizer))
            save_recognizer(temporary_path / "final/model", result.recognizer)


if __name__ == "__main__":
    run_main(main, __doc__)
