"""The `speechread` command. Each subcommand imports only what it needs, since start-up is most of a short job."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from speechread.cli import commands, speaker_commands
from speechread.cli.clips import Clips, FaceModels, ModelDirectory, TrustCode, process_clips
from speechread.cli.progress import ProgressBar
from speechread.errors import SpeechreadError
from speechread.inference.progress import ProgressCallback
from speechread.inference.transcripts import TranscriptFormat, format_transcript, label_clips, resolve_output_paths
from speechread.runtime.command import create_app

app = create_app()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True}, add_help_option=False)
def run(context: typer.Context) -> None:
    """Run the workflow. It takes Snakemake's arguments, such as: -j8 --config recipe=grid corpus=DIR."""
    from speechread.plan.launch import build_snakemake_command

    command = build_snakemake_command(context.args)
    os.execv(command[0], command)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def reproduce(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(help="The `out` of a finished run")],
    out: Annotated[Path, typer.Option(help="The new output directory")],
    corpus: Annotated[Path | None, typer.Option(help="Your copy of the corpus")] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the recorded Snakefile and Python files")
    ] = False,
) -> None:
    """Repeat the runs behind a results.tsv, and compare the scores. Further arguments, such as -j8, go to `run`."""
    from speechread.plan.reproduction import reproduce_results

    for line in reproduce_results(source, out, corpus, context.args, trust_code):
        print(line, flush=True)


@app.command("list")
def list_recipe(
    settings: Annotated[list[str] | None, typer.Argument(metavar="KEY=VALUE...", help="Such as recipe=grid")] = None,
    configfile: Annotated[list[Path] | None, typer.Option(help="A YAML file of settings")] = None,
    resolved: Annotated[bool, typer.Option("--resolved", help="Print the whole config, as YAML")] = False,
    _: Annotated[bool, typer.Option("--config", hidden=True)] = False,  # so that the arguments of `run` can be pasted
) -> None:
    """List a recipe's experiments and systems, with the selected ones first."""
    from speechread.plan.listing import format_recipe

    print(format_recipe(settings or [], configfile or [], resolved))


@app.command()
def recognize(
    model: ModelDirectory,
    clips: Clips,
    format: Annotated[
        TranscriptFormat | None, typer.Option(help="By default from the suffix of --out, or else text")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A file such as take.srt, or a directory for one file per clip")
    ] = None,
    faces: Annotated[
        bool | None, typer.Option("--faces/--one-talker", help="One line per face; the default if several faces speak")
    ] = None,
    lm: Annotated[Path | None, typer.Option(help="Decode with this ARPA language model instead")] = None,
    grammar: Annotated[Path | None, typer.Option(help="Decode with this OpenFst text acceptor instead")] = None,
    lm_weight: Annotated[float | None, typer.Option(help="Replaces the model's tuned LM weight")] = None,
    insertion_penalty: Annotated[float | None, typer.Option(help="Replaces the tuned cost of a word, in nats")] = None,
    nbest: Annotated[
        int | None, typer.Option(metavar="N", help="List the N best word sequences of each utterance, as text or JSON")
    ] = None,
    reject: Annotated[
        bool, typer.Option(help="Give no words for non-speech, or for speech outside the grammar")
    ] = True,
    trust_code: TrustCode = False,
    face_models: FaceModels = None,
) -> None:
    """Print each clip's path, a tab, and its words. A long recording is segmented into utterances at silences."""
    from speechread.inference.model import Model
    from speechread.runtime.user_outputs import check_output_file

    output_format = format or TranscriptFormat.from_path(out) or TranscriptFormat.TEXT
    if nbest is not None and output_format not in (TranscriptFormat.TEXT, TranscriptFormat.JSON):
        raise SpeechreadError(f"--nbest needs --format text or json; {output_format} cannot hold alternatives")
    files = resolve_output_paths(clips, output_format, out)
    for file in filter(None, dict.fromkeys(files)):
        check_output_file(file)
    labels = label_clips(clips, output_format)
    recognizer = Model(
        model,
        face_models,
        trust_code,
        lm=lm,
        grammar=grammar,
        lm_weight=lm_weight,
        insertion_penalty=insertion_penalty,
        reject=reject,
        nbest=1 if nbest is None else nbest,
    )
    with ProgressBar(1) as bar:
        recognizer = recognizer.for_talker(clips, bar.start_clip(0, "adapting"))

    def process_clip(clip: str, progress: ProgressCallback) -> list[str]:
        if faces is False:
            speakers = {"": list(recognizer.utterances(clip, progress))}
        else:
            speakers = (recognizer.faces if faces else recognizer.talkers)(clip, progress)
        return format_transcript(output_format, labels[clip], speakers, has_alternatives=nbest is not None)

    process_clips(clips, files, process_clip)


@app.command()
def adapt(
    model: ModelDirectory,
    clips: Annotated[Path, typer.Argument(help="A CSV table of one speaker's clips: file and, optionally, text")],
    out: Annotated[Path, typer.Option(help="A new or empty directory, for the adapted model")],
    trust_code: TrustCode = False,
    face_models: FaceModels = None,
) -> None:
    """Write a copy of a model that is adapted to one speaker. A clip without text is adapted on as it is recognized."""
    from speechread.inference.model import Model

    with ProgressBar(1) as bar:
        summary = Model(model, face_models, trust_code).adapt(clips, out, bar.start_clip(0, "adapting"))
    print(f"{out}: adapted on {summary.labelled_count} labelled and {summary.unlabelled_count} unlabelled utterances")


@app.command()
def align(
    model: ModelDirectory,
    clips: Annotated[Path, typer.Argument(help="A CSV table: file, text and, optionally, audio, speaker, start, end")],
    out: Annotated[Path, typer.Option(help="A new or empty directory, or an unmodified earlier output")],
    lexicon: Annotated[
        Path | None, typer.Option(help="Pronunciations, for words or phones that the model lacks")
    ] = None,
    trust_code: TrustCode = False,
    face_models: FaceModels = None,
) -> None:
    """Write the times of each clip's words and phones, as a Praat TextGrid, and in words.ctm and phones.ctm."""
    from speechread.inference.model import Model

    with ProgressBar(1) as bar:
        summary = Model(model, face_models, trust_code).align_table(clips, out, lexicon, bar.start_clip(0, "aligning"))
    for error in summary.errors:
        print(f"error: {error}", file=sys.stderr)
    print(f"{out}: aligned {len(summary.textgrids)} of {len(summary.textgrids) + len(summary.errors)} clips")
    raise typer.Exit(int(bool(summary.errors)))


@app.command()
def track(
    clip: Path,
    out: Annotated[Path, typer.Option(help="The video to write")],
    profile: Annotated[bool, typer.Option("--profile", help="Use the tracker for profile views")] = False,
    face_models: FaceModels = None,
) -> None:
    """Draw each tracked mouth on a clip."""
    import numpy as np

    from speechread.media.video import read_frames
    from speechread.tracking.mesh.mesh_tracker import MeshTracker
    from speechread.tracking.overlay import check_overlay_path, write_overlay
    from speechread.tracking.profile.profile_tracker import ProfileTracker
    from speechread.tracking.track import Track
    from speechread.tracking.tracker import TrackerContext

    check_overlay_path(clip, out)
    faces = (ProfileTracker() if profile else MeshTracker(interval=0)).track_faces(
        read_frames(clip), TrackerContext(face_models)
    )
    faces = faces or [Track.create_invalid(np.array([frame.time for frame in read_frames(clip)]))]
    write_overlay(clip, faces[0], out, faces[1:])
    for face in faces:
        print(f"{out}: a face in {face.valid.sum()} of {len(face.valid)} frames")


for speaker_command in (speaker_commands.enroll, speaker_commands.verify, speaker_commands.identify):
    app.command()(speaker_command)
for command in (commands.compare, commands.score, commands.report, commands.export, commands.update_results):
    app.command()(command)
