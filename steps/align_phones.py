"""Write the reference phones of a fold's development and test utterances."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.corpus.data_dir import read_data_dir
from speechread.evaluation.phone_trials import align_reference_phones
from speechread.features.front_end import load_utterance_features
from speechread.files import write_lines
from speechread.runtime.command import run_main
from speechread.runtime.warning_records import log_warning
from speechread.systems.protocols import GmmProvider, require_capability
from speechread.systems.store import load_recognizer
from speechread.systems.system import UndecodableError


def main(
    models: Annotated[Path, Option(help="The output directory of train_system, for a system with phone units")],
    split: Annotated[Path, Option(help="The directory of a fold's data directories")],
    features: Annotated[list[Path], Option(help="A feature shard; repeatable")],
    out: Annotated[Path, Option(help="The output file, with each utterance's id and phones on one line")],
) -> None:
    recognizer = require_capability(load_recognizer(models / "tuned" / "model"), GmmProvider)
    samples = load_utterance_features(features, read_data_dir(split / "dev") + read_data_dir(split / "test"))
    lines = []
    for sample in samples:
        try:
            lines.append(" ".join([sample.utterance.id, *align_reference_phones(recognizer, sample)]))
        except UndecodableError as error:
            kind = "has no reference phones, so the task phones skips it"
            log_warning(kind, sample.utterance.id, f"{sample.utterance.id} {kind}: {error}")
    write_lines(out, lines)


if __name__ == "__main__":
    run_main(main, __doc__)
