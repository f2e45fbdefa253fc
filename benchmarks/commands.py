"""`commands`: the user's commands and the Python API, each on a small and a large input. They have no peer."""

import csv
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from tabulate import tabulate

from benchmarks import grid, peers
from benchmarks.bench import BenchmarkRunner, build_workflow_command
from benchmarks.corpus import DEFAULT_SYSTEM_CLIPS, EXPERIMENT, Corpus
from benchmarks.measure import ResourceUsage, Stages
from benchmarks.report import compute_median_usage
from benchmarks.scale_inputs import loop_clip
from speechread.arrays import create_rng
from speechread.corpus.utterance import Utterance
from speechread.files import write_lines
from speechread.plan import paths

SYSTEMS = ("audio", "lips", "fused")
LARGE_CLIP_COUNT, ENROLLMENT_CLIP_COUNT, LONG_RECORDING_SECONDS = 40, 5, 120
TRANSCRIPT_COUNTS, SUBSTITUTION_RATE = (100, 100_000), 0.1
COLUMNS = ("Command", "Input", "CPU s", "Wall s", "Peak MB", "Times real time")
API_PROGRAM = "import sys, speechread; list(map(speechread.Model(sys.argv[1]).recognize, sys.argv[2:]))"


@dataclass(frozen=True)
class CommandCase:
    name: str
    input: str
    arguments: Sequence[object]  # the program first
    media_seconds: float = 0
    out: Path | None = None  # passed as --out, and deleted before each repeat


@dataclass(frozen=True)
class CommandResult:
    command: str
    input: str
    usage: ResourceUsage
    real_time_multiple: float | None  # seconds of media per CPU second


def measure_commands(runner: BenchmarkRunner) -> list[CommandResult]:
    """Train the default systems on GRID, untimed, and measure each command as one process with `runner`."""
    corpus, results = grid.prepare_corpus(runner, DEFAULT_SYSTEM_CLIPS), []
    for case in [*_list_media_cases(runner, corpus), *_list_scoring_cases(corpus)]:
        usage = compute_median_usage(runner.measure_ours(partial(_build_stages, case)))
        results.append(CommandResult(case.name, case.input, usage, case.media_seconds / usage.cpu_seconds or None))
    return results


def format_command_table(results: Sequence[CommandResult]) -> str:
    """Format `results` as a Markdown table."""
    rows = [(r.command, r.input, *vars(r.usage).values(), r.real_time_multiple) for r in results]
    return tabulate(rows, COLUMNS, "github", floatfmt=("", "", ".2f", ".2f", ".0f", ".0f"))


def _build_stages(case: CommandCase) -> Stages:
    if case.out:
        shutil.rmtree(case.out, ignore_errors=True)
    return [[shlex.join(map(str, [*case.arguments, *(["--out", case.out] if case.out else [])]))]]


def _build_case(
    name: str, description: str, arguments: Sequence[object], seconds: float = 0, out: Path | None = None
) -> CommandCase:
    return CommandCase(
        f"`{name}`", description, [Path(sys.executable).with_name("speechread"), name, *arguments], seconds, out
    )


def _list_media_cases(runner: BenchmarkRunner, corpus: Corpus) -> Iterator[CommandCase]:
    model, speaker_model = corpus.ensure_exported_model(runner, *SYSTEMS), _train_speaker_model(runner)
    vocabulary = {word for utterance in corpus.read_utterances("train") for word in utterance.words}
    held_out = [u for u in corpus.read_utterances("test", "dev") if vocabulary.issuperset(u.words)][:LARGE_CLIP_COUNT]
    out = corpus.directory / "command_output"
    for utterances in (held_out[:1], held_out):
        clips, seconds = [u.recording.video for u in utterances], sum(u.end for u in utterances)
        description = f"{len(clips)} clip{'s' * (len(clips) > 1)}, {seconds:.0f} s"
        table = _write_clip_table(corpus.directory / f"clips_{len(clips)}.csv", utterances)
        yield _build_case("recognize", description, ["--model", model, *clips], seconds)
        yield CommandCase("`Model.recognize`", description, [sys.executable, "-c", API_PROGRAM, model, *clips], seconds)
        yield _build_case("align", description, ["--model", model, table], seconds, out)
        yield _build_case("adapt", description, ["--model", model, table], seconds, out)
        yield _build_case("identify", description, ["--model", speaker_model, *clips], seconds)
        yield _build_case("verify", description, ["--model", speaker_model, "--speaker", grid.SPEAKER, *clips], seconds)
    for utterances in (held_out[:ENROLLMENT_CLIP_COUNT], held_out):
        clips, seconds = [u.recording.video for u in utterances], sum(u.end for u in utterances)
        arguments = ["--model", speaker_model, "--speaker", "new", *clips]
        yield _build_case("enroll", f"{len(clips)} clips, {seconds:.0f} s", arguments, seconds, out)
    source = next(u.recording.video for u in held_out if u.recording.video and u.recording.video.suffix == ".mp4")
    recording = loop_clip(source, corpus.directory / "long.mp4", LONG_RECORDING_SECONDS)
    description = f"one clip looped for {LONG_RECORDING_SECONDS} s"
    yield _build_case("recognize", description, ["--model", model, recording], LONG_RECORDING_SECONDS)


def _list_scoring_cases(corpus: Corpus) -> Iterator[CommandCase]:
    for count in TRANSCRIPT_COUNTS:
        files = _write_transcripts(corpus.directory / f"transcripts_{count}", corpus.read_utterances("all"), count)
        yield _build_case("score", f"2 files of {count} sentences", files)
    runs = {EXPERIMENT: corpus.default_run, "identify": corpus.directory.with_name("speakers")}
    for experiment, run in runs.items():
        scores = [run / paths.SCORES.format(experiment=experiment, system=system) for system in SYSTEMS]
        trial_count = len((scores[-1] / "hypotheses.tsv").read_text(encoding="utf-8").splitlines()) - 1
        description = f"{len(SYSTEMS)} systems, {trial_count} trials"
        yield _build_case("compare", description, scores)
        yield _build_case("report", description, [run], out=corpus.directory / "command_output")


def _train_speaker_model(runner: BenchmarkRunner) -> Path:
    """Run GRID's experiment `identify` into `speakers`, and return its exported `fused`."""
    data, out = peers.find_data_directory(), runner.directory / "speakers"
    config = {"recipe": "grid", "corpus": data / "grid", "noise_dir": data / "noise", "out": out}
    runner.run_stages([[build_workflow_command(config | {"experiments": ["identify"], "systems": SYSTEMS})]])
    return out / paths.EXPORT.format(experiment="identify", system="fused")


def _write_clip_table(path: Path, utterances: Sequence[Utterance]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("file", "text"), *((u.recording.video, " ".join(u.words)) for u in utterances)])
    return path


def _write_transcripts(directory: Path, utterances: Sequence[Utterance], count: int) -> list[Path]:
    """Write `count` references as Kaldi text, and two copies with random substitutions."""
    files = [directory / name for name in ("reference", "first", "second")]
    for path, rate in zip(files, (0, SUBSTITUTION_RATE, SUBSTITUTION_RATE), strict=True):
        rng = create_rng(path.name)
        sentences = ([word if rng.random() >= rate else "wrong" for word in u.words] for u in cycle(utterances))
        write_lines(path, (" ".join([f"u{index}", *words]) for index, words in enumerate(islice(sentences, count))))
    return files
