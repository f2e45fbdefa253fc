"""Convert a user's hypothesis files to outcomes, for one fold under one audio condition at all its SNRs."""

from pathlib import Path
from typing import Annotated

from pydantic import Field
from typer import Option

from speechread.config.condition_files import CLEAN
from speechread.config.settings import Settings, parse_settings
from speechread.corpus.data_dir import read_data_dir
from speechread.evaluation.user_hypotheses import HypothesisReader
from speechread.runtime.command import run_main
from speechread.scoring.outcomes import EvaluationPartition, Outcome, write_outcomes


class HypothesisFiles(Settings):
    paths: list[Path] = Field(description="Files of hypotheses, or directories that hold them")
    partitions: list[EvaluationPartition] = Field(["dev", "test"], description="The partitions that they cover")
    snr_db: float | None = Field(None, description="The SNR in dB; null without additive noise")


def main(
    data: Annotated[Path, Option(help="The data directory of the whole corpus")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    hypotheses: Annotated[list[str], Option(help="JSON: paths, and optionally partitions and snr_db; repeatable")],
    out: Annotated[Path, Option(help="The output file, with one JSON line per trial")],
    noise: Annotated[str, Option(help="The audio condition's name")] = CLEAN,
    task: Annotated[list[str] | None, Option(help="Only this corpus task; repeatable")] = None,
) -> None:
    reader = HypothesisReader(read_data_dir(data))
    outcomes: list[Outcome] = []
    for files in (parse_settings(HypothesisFiles, entry) for entry in hypotheses):
        partitions = {name: read_data_dir(split / name, task or ()) for name in files.partitions}
        outcomes += reader.iter_outcomes(files.paths, partitions, noise, files.snr_db)
    write_outcomes(out, outcomes)


if __name__ == "__main__":
    run_main(main, __doc__)
