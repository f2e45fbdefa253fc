"""Evaluate a system on a fold's development and test utterances, under one audio condition at all its SNRs."""

import functools
from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.utterance import Utterance
from speechread.evaluation.evaluate import EvaluationInputs, evaluate_system, reuse_first_stream_outcomes
from speechread.evaluation.outcome_cache import OutcomeCache, hash_utterance_audio
from speechread.evaluation.trials import TrialSettings
from speechread.evaluation.verification_protocol import check_unseen_speakers
from speechread.features.front_end import load_partition_features
from speechread.features.stream_cache import use_stream_caches
from speechread.files import read_lines
from speechread.runtime.command import run_main
from speechread.runtime.digests import hash_file, hash_value
from speechread.scoring.outcomes import write_outcomes
from speechread.systems.stages import find_model
from speechread.systems.store import load_recognizer


def main(
    models: Annotated[Path, Option(help="The output directory of tune_system")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    out: Annotated[Path, Option(help="The output file, with one JSON line per trial")],
    features: Annotated[list[Path] | None, Option(help="A feature shard; repeatable")] = None,
    trials: Annotated[str, Option(help="The task and the audio condition, as JSON")] = "{}",
    talk: Annotated[Path | None, Option(help="A data directory of speech for generated noises")] = None,
    phones: Annotated[Path | None, Option(help="The output of align_phones, for the task phones")] = None,
    pairs: Annotated[Path | None, Option(help="The output of compose_pairs, evaluated instead of --split")] = None,
    reuse: Annotated[
        Path | None,
        Option(help="The outcomes, on the same trials, of a multi-stream system whose first stream this is"),
    ] = None,
    cache: Annotated[list[str] | None, Option(help="FEATURE=DIRECTORY: a costly feature's cache; repeatable")] = None,
    previous: Annotated[list[str] | None, Option(help="A glob of earlier outputs to copy from; repeatable")] = None,
    settings_key: Annotated[str, Option(help="Copy only outcomes that were written with this key")] = "",
) -> None:
    if reuse and (outcomes := reuse_first_stream_outcomes(reuse)) is not None:
        write_outcomes(out, outcomes)
        return
    settings = parse_settings(TrialSettings, trials)
    partitions = (read_data_dir((pairs or split) / partition, settings.corpus_tasks) for partition in ("dev", "test"))
    dev, test = load_partition_features(features or [], *partitions)
    if settings.task == "verify":
        check_unseen_speakers(read_data_dir(split / "train"), [sample.utterance for sample in test])
    directories = [find_model(models, stage) for stage in ("tuned", "final")]
    tuned, final = map(functools.cache(load_recognizer), directories)
    babble = _read_babble_utterances(talk, split) if talk else []
    rows = [line.split() for line in read_lines(phones)] if phones else []
    enrolled = read_data_dir(split / "all") if babble and settings.task != "transcribe" else []
    candidate_speakers = {utterance.speaker for utterance in enrolled}
    model_digests = [hash_file(directory / "model.json") for directory in directories]  # has checksums
    job_key = hash_value([settings_key, model_digests, hash_utterance_audio(babble), sorted(candidate_speakers)])
    outcome_cache = OutcomeCache(job_key, previous or ())
    inputs = EvaluationInputs(settings, babble, {row[0]: row[1:] for row in rows}, candidate_speakers, outcome_cache)
    with use_stream_caches(cache or (), out):
        write_outcomes(out, evaluate_system(inputs, tuned, dev, final, test))


def _read_babble_utterances(talk: Path, split: Path) -> list[Utterance]:
    excluded_ids = {utterance.id for partition in ("dev", "test") for utterance in read_data_dir(split / partition)}
    return [utterance for utterance in read_data_dir(talk) if utterance.id not in excluded_ids]


if __name__ == "__main__":
    run_main(main, __doc__)
