"""Run speechread and the tuned peer, and print their resource usage. docs/speed.md gives the method."""

import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Protocol

from typer import Option

from benchmarks import end_to_end, peers, speaker_loop, sweep, track, train, triphones
from benchmarks.bench import BenchmarkRunner
from benchmarks.commands import CommandResult, format_command_table, measure_commands
from benchmarks.measure import JobFailedError
from benchmarks.report import BenchmarkResult, build_json_report, format_markdown_report
from speechread.errors import SpeechreadError, format_unknown
from speechread.files import write_lines
from speechread.runtime import command


class Workload(Protocol):
    """A benchmark module of this package."""

    def check_dependencies(self, runner: BenchmarkRunner) -> None:
        """Locate the peer's programs and data for `runner`, or raise SpeechreadError."""

    def run_benchmark(self, runner: BenchmarkRunner) -> list[BenchmarkResult]: ...


WORKLOADS: dict[str, Workload] = {
    "track": track,
    "train": train,
    "triphones": triphones,
    "sweep": sweep,
    "speaker_loop": speaker_loop,
    "end_to_end": end_to_end,
}
COMMANDS = "commands"  # the work that has no peer
WORK_NAMES = (*WORKLOADS, COMMANDS)
DEFAULT_WORK_NAMES = [name for name in WORK_NAMES if name != "triphones"]  # each run of its peer takes minutes


def main(
    json_file: Annotated[Path | None, Option("--json", help="Also write the results to this JSON file")] = None,
    work: Annotated[list[str] | None, Option(help=f"Run only {' or '.join(WORK_NAMES)}; repeatable")] = None,
    clips: Annotated[int | None, Option(min=20, help="Override each workload's clip count")] = None,
    repeats: Annotated[int, Option(min=1, help="The number of runs per side; medians are reported")] = 1,
    passes: Annotated[int, Option(min=2, help="The number of training iterations, on both sides")] = 40,
    keep: Annotated[Path | None, Option(help="Keep both sides' files in this new directory")] = None,
) -> None:
    if unknown_names := [name for name in work or () if name not in WORK_NAMES]:
        raise SpeechreadError(f"--work: {format_unknown('work', unknown_names[0], WORK_NAMES)}")
    names = [name for name in WORK_NAMES if name in (work or DEFAULT_WORK_NAMES)]
    peers.find_data_directory()
    results: dict[str, list[BenchmarkResult]] = {}
    command_results: list[CommandResult] = []
    with tempfile.TemporaryDirectory(prefix="speechread-benchmarks-") as scratch:
        runner = BenchmarkRunner((keep or Path(scratch)).resolve(), clips, repeats, passes)
        for name in (name for name in names if name != COMMANDS):
            WORKLOADS[name].check_dependencies(runner)
        if keep:
            keep.mkdir(parents=True)
        for name in names:
            print(f"Measuring {name}", file=sys.stderr)
            try:
                if name == COMMANDS:
                    command_results = measure_commands(runner)
                else:
                    results[name] = WORKLOADS[name].run_benchmark(runner)
            except JobFailedError as error:
                raise SpeechreadError(f"{name}: {error}") from None
            if json_file:  # after each workload, so that a later failure loses no results
                rows = {COMMANDS: {"rows": list(map(asdict, command_results))}} if command_results else {}
                write_lines(json_file, [json.dumps(build_json_report(results) | rows, indent=1)])
    tables = [results and format_markdown_report(results), command_results and format_command_table(command_results)]
    print(*filter(None, tables), sep="\n\n")


if __name__ == "__main__":
    command.run_main(main, __doc__)
