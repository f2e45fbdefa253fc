"""Swap some training texts of a finished run, train again on its stored features, and count the suspects."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.grammar import LoopGrammar
from speechread.corpus.lexicon import read_lexicon
from speechread.evaluation.label_check import rank_labels
from speechread.features.front_end import load_front_ends, load_utterance_features
from speechread.plan import paths
from speechread.runtime.command import run_main
from speechread.systems.protocols import GmmProvider, require_capability
from speechread.systems.store import load_training_result
from speechread.systems.system import TrainableSystem, TrainingData, TrainingResult


def main(
    run: Annotated[Path, Option(help="The `out` of a finished run")],
    system: Annotated[str, Option(help="A system of kind hmm that the run has trained")] = "audio_gmm",
    split: Annotated[str, Option(help="The split, whose fold 1 is used")] = "unseen",
    train: Annotated[str, Option(help="The partition to train on and to swap in")] = "train",
    fraction: Annotated[float, Option(help="Of the texts to swap; with 0, the run's own model is checked")] = 0.1,
    lexicon: Annotated[Path | None, Option(help="The recipe's lexicon")] = None,
) -> None:
    def load_result(name: str) -> TrainingResult:
        return load_training_result(
            run / paths.ACOUSTIC_MODELS.format(split=split, fold=1, system=name, subset="all") / "tuned"
        )

    def list_shards(result: TrainingResult) -> list[Path]:
        names = result.recognizer.system.feature_names
        return [path for name in names for path in sorted(run.glob(f"shared/features/{name}/untouched/*"))]

    def train_system(name: str) -> TrainingResult:
        settings, shards = (stored := load_result(name)).recognizer.system, list_shards(stored)
        assert isinstance(settings, TrainableSystem)
        samples, pronunciations = (
            load_utterance_features(shards, partitions["train"]),
            read_lexicon(lexicon) if lexicon else None,
        )
        dependencies = {key: train_system(key) for key in settings.dependency_names}
        data = TrainingData(samples, [], load_front_ends(shards), LoopGrammar(), pronunciations, dependencies)
        return settings.train_recognizer(data)

    directory = run / paths.SPLIT.format(split=split, fold=1)
    sources = {"train": train} | {name: name for name in ("dev", "test") if name != train}
    partitions = {name: read_data_dir(directory / source) for name, source in sources.items()}
    originals = partitions["train"]
    indices = np.random.default_rng(1).permutation(len(originals))[: round(fraction * len(originals))].tolist()
    texts = {index: originals[source].words for index, source in zip(indices, np.roll(indices, 1), strict=True)}
    wrong_ids = {originals[index].id for index, words in texts.items() if words != originals[index].words}
    # A table of clips has no word times.
    partitions["train"] = [replace(u, words=texts.get(i, u.words), timed_words=()) for i, u in enumerate(originals)]
    result = train_system(system) if fraction or train != "train" else load_result(system)
    start_time, shards = time.process_time(), list_shards(result)
    samples = {name: load_utterance_features(shards, utterances) for name, utterances in partitions.items()}
    rows = rank_labels(require_capability(result.recognizer, GmmProvider), result.alignments, samples)
    suspects = {row.utterance for row in rows if row.is_suspect}
    print(f"wrong texts named: {len(suspects & wrong_ids)} of {len(wrong_ids)}")
    print(f"right texts named: {len(suspects - wrong_ids)} of {sum(row.utterance not in wrong_ids for row in rows)}")
    print(f"the check took {time.process_time() - start_time:.1f} s of CPU;", *sorted(suspects - wrong_ids)[:10])


if __name__ == "__main__":
    run_main(main, __doc__)
