"""The options and the loop that the commands on clips share."""

import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from speechread.cli.progress import ProgressBar
from speechread.errors import SpeechreadError
from speechread.inference.progress import ProgressCallback

ModelDirectory = Annotated[Path, typer.Option("--model", help="A model directory under a run's export/")]
Clips = Annotated[list[str], typer.Argument(help="Video or audio files, short or long")]
FaceModels = Annotated[Path | None, typer.Option(help="A directory of face models, for offline use")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run the Python code stored in the model")]


def process_clips(
    clips: list[str], files: list[Path | None], process_clip: Callable[[str, ProgressCallback], list[str]]
) -> None:
    """Write each clip's lines to its file or stdout. A failed clip sets the exit status, but stops no other clip."""
    from speechread.runtime.user_outputs import stage_output_file

    has_failed, last_indices = False, {file: index for index, file in enumerate(files)}
    pending_lines: dict[Path, list[str]] = defaultdict(list)
    with ProgressBar(len(clips)) as bar:
        for index, (clip, file) in enumerate(zip(clips, files, strict=True)):
            try:
                lines = process_clip(clip, bar.start_clip(index, Path(clip).name))
                if file:
                    pending_lines[file] += lines
                else:
                    print("".join(f"{line}\n" for line in lines), end="", flush=True)
            except SpeechreadError as error:
                print(f"error: {error}", file=sys.stderr)
                has_failed = True
            if file in pending_lines and index == last_indices[file]:
                with stage_output_file(file) as staged:
                    text = "".join(f"{line}\n" for line in pending_lines.pop(file))
                    staged.write_text(text, encoding="utf-8", errors="backslashreplace")
    raise typer.Exit(int(has_failed))
