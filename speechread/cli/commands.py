"""The commands that work on a finished run. `speechread` and the scripts in utils/ both offer them.

Each imports only what it needs, since `speechread` loads this module for every subcommand.
"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from speechread.errors import SpeechreadError


def compare(
    scores: Annotated[list[Path], Argument(help="Directories such as exp/grid/scores/seen/lips, from any runs")],
    test_set: Annotated[
        list[str] | None, Option(help="Only this test set. To compare test sets, repeat it: per directory, or for one")
    ] = None,
    metric: Annotated[str | None, Option(help="By default the first common metric, such as wer")] = None,
    by: Annotated[
        list[str] | None,
        Option(
            help="An extra column of the corpus, such as gender, whose values are tested apart. Or the resampling "
            "unit, utterance or speaker; by default speaker, if the test speakers are unseen. Repeat it for both"
        ),
    ] = None,
    differences: Annotated[
        bool, Option("--differences", help="Also list the utterances whose hypotheses differ")
    ] = False,
) -> None:
    """Compare the last system with the best of the others: the difference, its confidence interval and a paired
    p-value, for each condition."""
    from speechread.report.compare import compare_scores
    from speechread.results.seed_averages import load_scores
    from speechread.scoring.intervals import SAMPLING_UNITS

    units = [unit for unit in SAMPLING_UNITS if unit in (by or ())]
    columns = [name for name in by or () if name not in SAMPLING_UNITS]
    if len(units) > 1 or len(columns) > 1:
        raise SpeechreadError("--by takes at most one column, and one of utterance and speaker")
    systems, unit, column = [load_scores(path) for path in scores], next(iter(units), None), next(iter(columns), None)
    print(*compare_scores(systems, test_set or [], metric, unit, column, differences), sep="\n\n")


def report(
    runs: Annotated[list[str], Argument(metavar="[NAME=]OUT...", help="The `out` of each finished run")],
    out: Annotated[Path, Option(help="A new or empty directory, or an unmodified earlier report")] = Path("report"),
    system: Annotated[
        list[str] | None, Option(metavar="[NAME:]SYSTEM[=LABEL]", help="Show this system; repeat it. By default all")
    ] = None,
    experiment: Annotated[list[str] | None, Option(help="Show this experiment; repeat it. By default all")] = None,
    baseline: Annotated[str | None, Option(help="The label of a system to test every other against")] = None,
    title: Annotated[str, Option(help="The page's title; by default the runs' names")] = "",
) -> None:
    """Write a page, tables and plots of chosen systems, from one run or several."""
    from speechread.report.across_runs import report_runs

    print(f"The report: {report_runs(runs, out, system or (), experiment or (), baseline, title)}")


def score(
    reference: Annotated[Path, Argument(help="Kaldi text, trn or CTM; or a Kaldi data directory")],
    hypotheses: Annotated[list[Path], Argument(help="Kaldi text, trn or CTM")],
    format: Annotated[
        Literal["text", "trn", "ctm"] | None, Option(help="That of the hypotheses; by default it is detected")
    ] = None,
    by: Annotated[
        Literal["utterance", "speaker"], Option(help="The resampling unit; speaker needs utt2spk next to the reference")
    ] = "utterance",
    cer: Annotated[bool, Option("--cer", help="Count characters instead of words")] = False,
    sclite: Annotated[bool, Option("--sclite", help="Align with sclite's edit costs instead of Kaldi's")] = False,
    case_sensitive: Annotated[bool, Option("--case-sensitive", help="Do not lowercase the words")] = False,
) -> None:
    """Print a %WER line for each hypothesis file, and test each against the first. It needs no run."""
    from speechread.report.score_files import score_files

    for line in score_files(
        reference,
        hypotheses,
        file_format=format,
        unit=by,
        use_characters=cer,
        use_sclite_costs=sclite,
        is_case_sensitive=case_sensitive,
    ):
        print(line)


def export(
    source: Annotated[Path, Argument(help="A directory such as exp/grid/scores/seen/lips, or a model directory")],
    out: Annotated[Path, Option(help="A new or empty directory, or an unmodified earlier export")],
    test_set: Annotated[str | None, Option(help="By default the first; for --media, all")] = None,
    htk: Annotated[bool, Option("--htk", help="Also write the features as HTK files")] = False,
    media: Annotated[
        Literal["audio", "video", "both"] | None,
        Option(help="Instead write the test clips of each condition, without text, for another program"),
    ] = None,
) -> None:
    """Write a system's data, features, model and graph for Kaldi, and its hypotheses for sclite."""
    from speechread.export.scored_system import export_model, export_scored_system
    from speechread.results.system_scores import SystemScores

    if media:
        from speechread.export.evaluation_media import export_media

        if htk:
            raise SpeechreadError("--media writes no features; give it without --htk")
        print(*export_media(SystemScores(source), out, test_set, ("audio", "video") if media == "both" else (media,)))
        return
    is_model = (source / "model.json").is_file()
    for line in (
        export_model(source, out) if is_model else export_scored_system(SystemScores(source), out, test_set, htk)
    ):
        print(line, flush=True)


def update_results(
    pages: Annotated[list[Path], Argument(help="Markdown files such as recipes/grid/RESULTS.md")],
    run: Annotated[Path, Option(help="The `out` of a finished run")],
) -> None:
    """Rewrite a page's marked tables and comparisons from a run. Blocks without scores in the run are unchanged."""
    from speechread.report.markdown_blocks import update_page

    for page in pages:
        print(*update_page(page, run), sep="\n")
