"""Scalability of the workflow and the commands on large inputs, with no peer. docs/speed.md gives the method."""

import json
import os
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from tabulate import tabulate
from typer import Option

from benchmarks import peers
from benchmarks.bench import BenchmarkRunner
from benchmarks.measure import CORES, JobFailedError
from benchmarks.scale_cases import Cases, Measurement
from speechread.errors import SpeechreadError, format_unknown
from speechread.files import write_lines
from speechread.runtime import command

CASES = {
    "recognize": Cases.measure_recognition,
    "new_feature": Cases.measure_new_feature,
    "long_recording": Cases.measure_long_recording,
    "many_jobs": Cases.measure_oversubscription,
    "tenfold": Cases.measure_tenfold_corpus,
    "large_vocabulary": Cases.measure_large_vocabulary,
    "cuave": Cases.measure_cuave,
}


def main(
    case: Annotated[list[str] | None, Option(help=f"Run only this case, of {', '.join(CASES)}; repeatable")] = None,
    share: Annotated[float, Option(min=0.03, max=1, help="Use this fraction of each input's clips or length")] = 1,
    system: Annotated[list[str] | None, Option(help="Except on CUAVE, run only this system; repeatable")] = None,
    json_file: Annotated[Path | None, Option("--json", help="Also write the results to this JSON file")] = None,
    keep: Annotated[Path | None, Option(help="Keep the files here; a later run reuses the generated corpora")] = None,
) -> None:
    if unknown_names := [name for name in case or () if name not in CASES]:
        raise SpeechreadError(f"--case: {format_unknown('case', unknown_names[0], CASES)}")
    peers.find_data_directory()
    if sys.platform == "linux":  # so that oversubscription is the same on a machine with more cores
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    results: dict[str, list[Measurement]] = {}
    with tempfile.TemporaryDirectory(prefix="speechread-benchmarks-") as scratch:
        if keep:
            keep.mkdir(parents=True, exist_ok=True)
        cases = Cases(BenchmarkRunner((keep or Path(scratch)).resolve()), share, system or [])
        for name in (name for name in CASES if not case or name in case):
            print(f"Measuring {name}", file=sys.stderr)
            try:
                results[name] = CASES[name](cases)
            except JobFailedError as error:
                raise SpeechreadError(f"{name}: {error}") from None
            if json_file:  # after each case, so that a later failure loses nothing
                write_lines(json_file, [json.dumps(results, default=asdict, indent=1)])
    rows = [[f"`{name}`", *measurement.cells] for name, measurements in results.items() for measurement in measurements]
    print(tabulate(rows, ("Case", "Measure", "Value", "At most", "Met"), "github", disable_numparse=True))


if __name__ == "__main__":
    command.run_main(main, __doc__)
