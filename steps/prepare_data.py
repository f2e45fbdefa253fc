"""Read a corpus into a Kaldi data directory."""

from pathlib import Path
from typing import Annotated

from typer import Option

from speechread.config.settings import parse_settings
from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.reader import AnyReader
from speechread.corpus.validate import validate_data_dir
from speechread.errors import raise_errors
from speechread.files import write_atomically
from speechread.media.audio_cache import reuse_decoded_audio
from speechread.runtime.command import run_main


def main(
    reader: Annotated[str, Option(help="The reader's settings, as JSON")],
    corpus: Annotated[Path, Option()],
    audio: Annotated[Path, Option(help="The directory for the recordings' WAV files")],
    out: Annotated[Path, Option(help="The data directory")],
    reuse: Annotated[list[str] | None, Option(help="A glob of directories to copy WAV files from; repeatable")] = None,
    settings_key: Annotated[str, Option(help="Copy only the files that were written with this key")] = "",
    workers: int = 1,
) -> None:
    audio.mkdir(parents=True, exist_ok=True)
    with reuse_decoded_audio(audio, settings_key, reuse or ()):
        utterances = parse_settings(AnyReader, reader).read_corpus(corpus.absolute(), audio.absolute(), workers)
    with write_atomically(out) as temporary_path:
        write_data_dir(temporary_path, utterances)
        raise_errors(f"the data read from {corpus} is not valid", validate_data_dir(temporary_path))
    speaker_count, minutes = len({u.speaker for u in utterances}), sum(u.end - u.start for u in utterances) / 60
    print(f"{corpus.absolute()}: {len(utterances)} utterances by {speaker_count} speakers, {minutes:.1f} minutes")


if __name__ == "__main__":
    run_main(main, __doc__)
