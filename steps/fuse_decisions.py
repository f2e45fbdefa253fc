"""Fuse two systems' stored scores, over a sweep of weights."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.condition_files import format_condition_name
from speechread.config.settings import parse_settings
from speechread.evaluation.late_fusion import fuse_outcomes, pair_outcomes_by_trial
from speechread.files import write_directory_atomically, write_tsv
from speechread.results.score_directory import SWEEP_COLUMNS, build_sweep_rows
from speechread.runtime.command import run_main
from speechread.scoring.outcomes import read_outcomes, write_outcomes
from speechread.systems.late_fusion import LateFusionRecognizer, LateFusionSystem
from speechread.systems.stages import find_model
from speechread.systems.store import load_recognizer, save_recognizer


def main(
    system: Annotated[str, Option(help="The late fusion system's settings, as JSON")],
    first: Annotated[list[Path], Option(help="The first stream's output of decode; repeat for each noise")],
    second: Annotated[list[Path], Option(help="The second stream's output of decode; repeat for each noise")],
    models: Annotated[list[Path], Option(help="The output directory of tune_system; repeat for each stream")],
    out: Annotated[Path, Option(help="The output directory for outcomes.jsonl, sweep.tsv and the fused model")],
    cut_word: Annotated[list[str] | None, Option(help="A candidate word of the task cut_words; repeatable")] = None,
    condition: Annotated[
        list[str] | None, Option(help="Fuse only this condition, such as white.0dB; repeatable")
    ] = None,
) -> None:
    settings = parse_settings(LateFusionSystem, system)
    first_outcomes, second_outcomes = (
        [outcome for path in paths for outcome in read_outcomes(path)] for paths in (first, second)
    )
    pairs = pair_outcomes_by_trial(first_outcomes, second_outcomes)
    if condition:
        pairs = [pair for pair in pairs if format_condition_name(pair[0].noise, pair[0].snr_db) in condition]
    outcomes, is_correct, weights, weight_tables = fuse_outcomes(settings, pairs)
    subsystems = {name: load_recognizer(find_model(path)) for name, path in zip(settings.streams, models, strict=True)}
    with write_directory_atomically(out) as temporary_path:
        write_outcomes(temporary_path / "outcomes.jsonl", outcomes)
        write_tsv(temporary_path / "sweep.tsv", SWEEP_COLUMNS, build_sweep_rows(outcomes, is_correct, weights))
        save_recognizer(
            temporary_path / "final" / "model",
            LateFusionRecognizer(settings, subsystems, weight_tables, cut_word or []),
        )


if __name__ == "__main__":
    run_main(main, __doc__)
