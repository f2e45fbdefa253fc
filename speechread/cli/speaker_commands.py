"""The commands that enroll, verify and identify speakers."""

from pathlib import Path
from typing import Annotated

import typer

from speechread.cli.clips import Clips, FaceModels, ModelDirectory, TrustCode, process_clips
from speechread.cli.progress import ProgressBar
from speechread.inference.progress import ProgressCallback


def enroll(
    model: ModelDirectory,
    clips: Clips,
    speaker: Annotated[str, typer.Option(help="The name of the speaker in the clips")],
    out: Annotated[Path, typer.Option(help="A new or empty directory; or --model, if `enroll` wrote that")],
    trust_code: TrustCode = False,
    face_models: FaceModels = None,
) -> None:
    """Write a copy of a model that also knows one more speaker, from about five clips. Nothing is retrained."""
    from speechread.inference.model import Model

    with ProgressBar(1) as bar:
        count = Model(model, face_models, trust_code).enroll(speaker, clips, out, bar.start_clip(0, "enrolling"))
    print(f"{out}: enrolled {speaker} from {count} utterance{'s' * (count != 1)}")


def verify(
    model: ModelDirectory,
    clips: Clips,
    speaker: Annotated[str, typer.Option(help="The enrolled speaker whom the clips are claimed to be of")],
    text: Annotated[
        str | None, typer.Option(help="Also require that this prompt is spoken, and that lips and audio agree")
    ] = None,
    threshold: Annotated[float, typer.Option(help="The lowest accepted score; 0 was set on development speakers")] = 0,
    trust_code: TrustCode = False,
    face_models: FaceModels = None,
) -> None:
    """Print each clip's path, a tab, accept or reject, a tab, and its score. A rejection is not an error."""
    from speechread.inference.model import Model

    verifier = Model(model, face_models, trust_code)
    verifier.check_claim(speaker, text, threshold)

    def process_clip(clip: str, progress: ProgressCallback) -> list[str]:
        result = verifier.verify(clip, speaker, text, threshold, progress)
        return [f"{clip}\t{'accept' if result.is_accepted else 'reject'}\t{result.score:.2f}"]

    process_clips(clips, [None] * len(clips), process_clip)


def identify(
    model: ModelDirectory,
    clips: Clips,
    closed_set: Annotated[bool, typer.Option("--closed-set", help="Always name the nearest speaker")] = False,
    trust_code: TrustCode = False,
    face_models: FaceModels = None,
) -> None:
    """Print each clip's path, a tab, and its speaker; or <unknown> for a stranger, or for a clip without speech."""
    from speechread.inference.model import Model

    recognizer = Model(model, face_models, trust_code)

    def process_clip(clip: str, progress: ProgressCallback) -> list[str]:
        return [f"{clip}\t{recognizer.identify(clip, progress, closed_set=closed_set)}"]

    process_clips(clips, [None] * len(clips), process_clip)
