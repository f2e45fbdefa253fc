"""Write the corpus' extra columns, such as gender, for each utterance. Only scoring reads them."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.reader import AnyReader
from speechread.results.columns import write_columns
from speechread.runtime.command import run_main


def main(
    reader: Annotated[str, Option(help="The reader's settings, as JSON")],
    corpus: Annotated[Path, Option()],
    out: Annotated[Path, Option(help="The output file, with a row for each utterance and column")],
) -> None:
    write_columns(out, parse_settings(AnyReader, reader).read_columns(corpus.absolute()))


if __name__ == "__main__":
    run_main(main, __doc__)
