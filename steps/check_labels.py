"""Rank a fold's utterances by how badly their texts fit."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.corpus.data_dir import read_data_dir
from speechread.evaluation.label_check import rank_labels
from speechread.features.front_end import load_utterance_features
from speechread.runtime.command import run_main
from speechread.scoring.label_ranking import write_label_rows
from speechread.systems.protocols import GmmProvider, require_capability
from speechread.systems.store import load_training_result


def main(
    models: Annotated[Path, Option(help="The output directory of train_system, for a system of kind hmm")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    features: Annotated[list[Path], Option(help="A feature shard; repeatable")],
    out: Annotated[Path, Option(help="The output TSV file, with the worst utterance first")],
    task: Annotated[list[str] | None, Option(help="Check only this corpus task; repeatable")] = None,
) -> None:
    result = load_training_result(models / "tuned")
    partitions = {
        name: load_utterance_features(features, read_data_dir(split / name, task or ()))
        for name in ("train", "dev", "test")
    }
    model = require_capability(result.recognizer, GmmProvider)
    write_label_rows(out, rank_labels(model, result.alignments, partitions))


if __name__ == "__main__":
    run_main(main, __doc__)
