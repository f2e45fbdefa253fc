"""The working directory and environment of both sides, and the commands of our side."""

import compileall
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.measure import CORES, JOB_LAUNCHER, ResourceUsage, Stages, measure_stages
from benchmarks.report import PeerPart
from benchmarks.tuning import Accuracies, PeerRun, Setting, search_setting
from speechread.files import write_lines
from speechread.plan.job import Job
from speechread.plan.places import WORKFLOW
from speechread.plan.run import JOB_ENVIRONMENT
from speechread.runtime.kernels import get_kernel_directory


@dataclass
class BenchmarkRunner:
    directory: Path  # every job's working directory
    clips: int | None = None  # overrides each workload's clip count
    repeats: int = 1
    passes: int = 40  # of training
    program_directories: list[Path] = field(default_factory=list)  # prepended to PATH
    tuned_values: dict[Setting, float] = field(default_factory=dict)  # the first result of each search

    def run_stages(self, stages: Stages) -> ResourceUsage:
        """Run `stages` with the workflow's environment and one thread per job, and measure them."""
        path = os.pathsep.join([*map(str, self.program_directories), os.environ.get("PATH", os.defpath)])
        overrides = {"PATH": path, "PYTHONPATH": str(WORKFLOW), "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        return measure_stages(stages, self.directory, os.environ | JOB_ENVIRONMENT | overrides)

    def run_installed(self, build_stages: Callable[[], Stages]) -> ResourceUsage:
        """Measure `build_stages()`, excluding one-time compilation of bytecode and kernels, as for the peer."""
        for package in ("speechread", "steps", "local"):
            compileall.compile_dir(WORKFLOW / package, quiet=2)
        cached_kernels, usage = _list_cached_kernels(), self.run_stages(build_stages())
        return usage if _list_cached_kernels() == cached_kernels else self.run_stages(build_stages())

    def measure_ours(self, build_stages: Callable[[], Stages]) -> list[ResourceUsage]:
        """Measure each repeat of our side. It runs first, so that the peer's jobs can copy its model sizes."""
        return [self.run_installed(build_stages) for _ in range(self.repeats)]

    def measure_peer(self, build_stages: Callable[[], Stages]) -> PeerPart:
        """Measure each repeat of a part of the peer that has no setting."""
        return PeerPart([self.run_stages(build_stages()) for _ in range(self.repeats)])

    def tune_peer(
        self, setting: Setting, build_stages: Callable[[float], Stages], score: Callable[[], Accuracies]
    ) -> PeerPart:
        """Measure each repeat of `build_stages(value)`, at the value of `setting` that `search_setting` selects.

        `score` compares the output of the peer's latest run with ours.
        """
        run, search = search_setting(
            setting, lambda value: PeerRun(value, self.run_stages(build_stages(value)), score())
        )
        self.tuned_values.setdefault(setting, run.value)
        usages = [run.usage, *(self.run_stages(build_stages(run.value)) for _ in range(self.repeats - 1))]
        return PeerPart(usages, run.accuracy, f"{setting.name} {run.value:g}", search)


def build_step_command(name: str, out: object, **options: object) -> str:
    """Format the workflow's command for the step `name`, with the output path `out` and `options`."""
    return f"{JOB_LAUNCHER} steps.{name} " + shlex.join([*Job(name, str(out), options).arguments, f"--out={out}"])


def build_workflow_command(config: Mapping[str, Any], *options: str, cores: int = CORES) -> str:
    """Write `config` beside its `out`, and return the Snakemake command that runs it with `options` on `cores`."""
    path = Path(config["out"]).with_suffix(".json")
    write_lines(path, [json.dumps(config, default=str)])
    files = [f"--snakefile={WORKFLOW / 'Snakefile'}", f"--configfile={path}"]
    return shlex.join([sys.executable, "-m", "snakemake", f"--cores={cores}", *files, *options])


def build_fresh_workflow(config: Mapping[str, Any], cores: int = CORES) -> Stages:
    """Delete the `out` of `config`, so that a repeat reuses nothing, and return the workflow's stages on `cores`."""
    shutil.rmtree(config["out"], ignore_errors=True)
    return [[build_workflow_command(config, cores=cores)]]


def _list_cached_kernels() -> set[Path]:
    return set(get_kernel_directory().glob("*"))
