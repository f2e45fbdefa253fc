"""Store the state scores that a user's rule computed, as a shard of streams."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.aliases import get_opaque_id
from speechread.corpus.data_dir import read_data_dir
from speechread.features.front_end import FrontEnd, FrontEndSettings
from speechread.features.user.exchange import import_rule_output
from speechread.files import read_lines
from speechread.runtime.command import run_main


def main(
    front_end: Annotated[str, Option(help="The stream's name, and a rule-based feature's settings, as JSON")],
    data: Annotated[Path, Option(help="The data directory of the utterances")],
    own: Annotated[Path, Option(help="The output directory of a user's rule")],
    media: Annotated[Path, Option(help="That rule's input directory, from write_test_media")],
    training: Annotated[Path, Option(help="The output of write_training_data")],
    out: Annotated[Path, Option(help="The output directory for feats.ark and feats.scp")],
    reference: Annotated[Path | None, Option(help="The clean shard, from which this one must differ")] = None,
) -> None:
    settings = parse_settings(FrontEndSettings, front_end)
    import_rule_output(
        out,
        own,
        media,
        [reference] if reference else [],
        rate=settings.feature.rate,
        utterance_ids={get_opaque_id(utterance): utterance.id for utterance in read_data_dir(data)},
        pdf_count=len(read_lines(training / "pdfs.txt")),
    )
    FrontEnd(settings).write_files(out)


if __name__ == "__main__":
    run_main(main, __doc__)
