"""Copy a trained system to a model directory for `speechread recognize --model`."""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.files import write_atomically
from speechread.runtime.command import run_main
from speechread.systems.stages import find_model


def main(models: Annotated[Path, Option(help="From tune_system")], out: Annotated[Path, Option()]) -> None:
    with write_atomically(out) as temporary_path:
        shutil.copytree(find_model(models), temporary_path)


if __name__ == "__main__":
    run_main(main, __doc__)
