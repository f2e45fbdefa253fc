"""The planner's interface to the Snakefile."""

import atexit
import inspect
import json
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechread.errors import SpeechreadError
from speechread.files import TEMPORARY_NAME
from speechread.plan import paths, places
from speechread.plan.cache_directory import remove_unused_clips
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.console import install_log_filter, watch_training_progress
from speechread.plan.corpus_identity import register_corpus
from speechread.plan.fingerprints import Fingerprints
from speechread.plan.front_end_jobs import USER_RULE
from speechread.plan.job import Job, collect_upstream_jobs
from speechread.plan.job_keys import ScoreKey, parse_wildcard
from speechread.plan.jobs import Jobs
from speechread.plan.launch import check_report_option
from speechread.plan.outputs import JobOutputs
from speechread.plan.provenance import Provenance, UserJobs
from speechread.plan.recipe import load_recipe
from speechread.plan.records import JobRecordStore
from speechread.plan.run_records import Invocation, remove_unused_run_records, write_run_record
from speechread.report.summary import format_run_summary
from speechread.runtime.digests import DigestCache
from speechread.runtime.fork_server import PYTHON_COMMAND, start_fork_server
from speechread.runtime.run_lock import RUN_VARIABLE, lock_output_directory
from speechread.runtime.warning_records import FORMAT_VARIABLE, log_warning
from speechread.tracking.face_models import read_models

# glibc would return temporary arrays' memory to the kernel after every use, which doubles the time of MFCC and of the
# convolutional network. Other systems ignore these settings.
MALLOC_MEGABYTES = {"MALLOC_TOP_PAD_": 64, "MALLOC_MMAP_THRESHOLD_": 32, "MALLOC_TRIM_THRESHOLD_": 256}
JOB_ENVIRONMENT = {name: str(megabytes << 20) for name, megabytes in MALLOC_MEGABYTES.items()}
JOB_ENVIRONMENT["OPENBLAS_NUM_THREADS"] = "1"  # overrides the thread count that Snakemake exports
JOB_ENVIRONMENT[FORMAT_VARIABLE] = "json"
START_DIRECTORY_VARIABLE = "SPEECHREAD_START_FOLDER"


@dataclass(frozen=True)
class Step:
    """The shell command of a step. It is not a `str`, so Snakemake reruns nothing when the interpreter has moved."""

    name: str
    python: list[str]  # shared with `Run`, which updates it once the fork server starts

    def __str__(self) -> str:
        settings = (f"{name}={value}" for name, value in build_job_environment().items())
        return shlex.join(["env", *settings, *self.python, f"steps.{self.name}"])


def build_job_environment() -> dict[str, str]:
    """Build the environment variables that every job gets."""
    path = os.pathsep.join(dict.fromkeys([str(places.WORKFLOW), *filter(None, [os.environ.get("PYTHONPATH")])]))
    return JOB_ENVIRONMENT | {"PYTHONPATH": path}


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with a one-line message, instead of a traceback, on a `SpeechreadError` or `OSError`."""
    try:
        yield
    except (SpeechreadError, OSError) as error:
        sys.exit(f"error: {error}")


class Run:
    def __init__(self, config: Mapping[str, Any], is_imported: bool = False, is_spawned: bool = False) -> None:
        """Validate `config` and plan its jobs.

        Args:
            is_imported: The Snakefile is a module of the user's Snakefile, which may add rules.
            is_spawned: This process is one cluster job, which parses the Snakefile again.
        """
        install_log_filter(on_idle=lambda: print(self.format_summary()))
        with exit_on_error():
            # A cluster job may start inside `out`, but the user's paths are relative to the original directory.
            if is_spawned:
                os.chdir(os.environ.get(START_DIRECTORY_VARIABLE, "."))
                os.environ.pop(RUN_VARIABLE, None)  # a cluster's job outlives the run that submitted it
            os.environ[START_DIRECTORY_VARIABLE] = str(Path.cwd())
            self._selection = CheckedSelection(load_recipe(config))
            self.recipe = self._selection.recipe
            check_report_option(sys.argv[1:], self.recipe.out)
            self._digest_cache = DigestCache(self.recipe.out / paths.DIGEST_CACHE)
            self._provenance = Provenance(self._selection, self._digest_cache)
            self._jobs = Jobs(self._selection, self._provenance)
            # Plan every job here, where errors are reported without a traceback.
            if any(job.step == USER_RULE for job in self._list_jobs()) and not is_imported:
                raise SpeechreadError(
                    "a feature or system whose kind starts with rule_ needs your Snakefile; give it with -s"
                )
        for message in [] if is_spawned else self._selection.describe_unscored_conditions():
            log_warning("lacks the files of a condition", "", message)
        self.is_imported, self._is_spawned = is_imported, is_spawned
        self._user_config, self._start_directory = deepcopy(dict(config)), Path.cwd()
        self._records = JobRecordStore(self.recipe.out, self._digest_cache)
        fingerprints = Fingerprints(
            self.recipe.out, self._records, self._provenance, lambda job: self._jobs.list_job_keys(job)
        )
        self._outputs = JobOutputs(self.recipe.out, self._records, self._provenance, fingerprints)
        self._requests: set[tuple[str, tuple[object, ...]]] = set()  # the rules and keys that Snakemake requested
        self._jobs_by_output: dict[str, Job] = {}
        self._python = list(PYTHON_COMMAND)  # final in a cluster job, which never calls `prepare_execution`

    def bind_inputs(self, rule: str) -> Callable[[Any], list[str]]:
        """Return the Snakemake input function of `rule`."""
        return lambda wildcards: [job.output for job in self._plan_job(rule, wildcards).prerequisites]

    def bind_params(self, rule: str) -> dict[str, object]:
        """Return the Snakemake params of `rule`: the command `step`, and a function that gives its `options`."""
        return {
            "step": Step(rule, self._python),
            "options": lambda wildcards: (job := self._plan_job(rule, wildcards)).arguments + job.shortcut_arguments,
        }

    def get_training_threads(self, wildcards: Any) -> int:
        """Return the thread count of the train_system job with `wildcards`."""
        return self.recipe.define.systems[wildcards.system].thread_count

    def open_output_directory(
        self, is_dry_run: bool, user_rules: Mapping[str, object], user_jobs: UserJobs, source_files: Sequence[Path]
    ) -> None:
        """Lock `out` and complete the plan from its records, once Snakemake has built its DAG.

        Args:
            user_rules, user_jobs: as for `Provenance.add_user_rules`.
            source_files: The user's Snakefile, then the files that it includes.
        """
        out = self.recipe.out
        if not out.is_dir() or not out.samefile("."):
            raise SpeechreadError("--directory is not supported; name the output directory with --config out=DIR")
        if not is_dry_run:
            lock_output_directory(out)
            self._remove_temporary_files()
        register_corpus(self.recipe, self._provenance, self._digest_cache, is_dry_run)
        self._provenance.add_user_rules(user_rules, user_jobs)
        self._jobs = Jobs(self._selection, self._provenance, sorted(self._find_current_scores()))
        self._index_jobs()
        atexit.register(self._digest_cache.save)
        if not is_dry_run:
            sources = [self._start_directory / path for path in source_files]
            invocation = Invocation(self._user_config, self._start_directory, next(iter(sources), None))
            rule_files = [*sources, *(file for _, files in user_jobs.values() for file in files)]
            write_run_record(self.recipe, invocation, rule_files, self._jobs.collect_score_digests())

    def has_inputs(self, outputs: Iterable[str], inputs: Iterable[str]) -> bool:
        """Check whether all of `inputs` are planned inputs of the job that writes `outputs`."""
        return set(inputs) <= {upstream.output for job in self._find_jobs(outputs) for upstream in job.inputs}

    def is_stale(self, output: str) -> bool:
        """Check whether the job that writes `output` may have to run."""
        return any(map(self._outputs.is_stale, self._find_jobs([output])))

    def is_current(self, outputs: Iterable[str]) -> bool:
        """Check, once its inputs are complete, whether the job that writes `outputs` would change nothing."""
        return bool(jobs := self._find_jobs(outputs)) and all(map(self._outputs.is_current, jobs))

    def check_replaceable(self, outputs: Iterable[str]) -> None:
        """Raise if rebuilding `outputs` would delete a file that no job wrote."""
        self._outputs.check_replaceable(self._find_jobs(outputs))

    def start_job(self, outputs: Iterable[str], is_forced: bool) -> None:
        """Back up and record the job that is about to replace `outputs`."""
        if self._is_spawned:
            self._index_jobs()
        for job in self._find_jobs(outputs):
            self._outputs.start_job(job, is_forced)

    def finish_job(self, outputs: Iterable[str], has_succeeded: bool) -> None:
        """Record the files of the job that wrote `outputs`. Only the main process does so."""
        for job in [] if self._is_spawned else self._find_jobs(outputs):
            try:
                self._outputs.finish_job(job, has_succeeded)
            except OSError as error:
                kind = "could not be recorded, so the next run will rebuild it"
                log_warning(kind, job.output, f"{job.output} {kind}: {error}")

    def collect_garbage(self) -> None:
        """Remove the stored clips that no current result uses. Call it once results.tsv is complete."""
        if not self._is_spawned:
            try:
                remove_unused_clips(self.recipe.out, self._records, self._provenance, self._jobs_by_output.keys())
                remove_unused_run_records(self.recipe.out)
            except OSError as error:
                log_warning("could not be cleaned", self.recipe.out, f"unused clips could not be removed: {error}")

    def prepare_execution(self) -> None:
        """Start the fork server, and fetch the face models once, so that jobs do not race for them."""
        watch_training_progress(self.recipe.out)
        atexit.register((stack := ExitStack()).close)
        self._python[:] = stack.enter_context(start_fork_server(build_job_environment() | {RUN_VARIABLE: ""}))
        tracker_names = {job.track_key.tracker for job in self._list_jobs() if job.track_key}
        if any(self.recipe.define.trackers[name].is_face_model_required for name in tracker_names):
            with exit_on_error():
                read_models(self.recipe.face_models)

    def format_summary(self) -> str:
        """Format the corpus notes, warnings and scores that end a run."""
        logs = [self.recipe.out / paths.get_log_path(job.output) for job in self._list_jobs()]
        experiments = dict.fromkeys(experiment for experiment, _ in self._selection.experiment_systems)
        tables = [self.recipe.out / paths.TABLES / f"{experiment}.md" for experiment in experiments]
        return format_run_summary(self.recipe.out / paths.get_log_path(paths.DATA), logs, tables, self.recipe.out)

    def _remove_temporary_files(self) -> None:
        """Remove the temporary files that killed jobs left beside their outputs."""
        for directory in {(self.recipe.out / job.output).parent for job in self._list_jobs()}:
            for path in [path for path in directory.glob(".*") if TEMPORARY_NAME.match(path.name)]:
                if path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)

    def _list_jobs(self) -> list[Job]:
        return collect_upstream_jobs([self._jobs.write_report()])

    def _find_current_scores(self) -> Iterator[ScoreKey]:
        for path in self.recipe.out.glob(f"{ScoreKey('*', '*').path}/made_from.json"):
            key = ScoreKey(*path.parent.parts[-2:])
            if self._records.is_intact([key.path]) and self._provenance.is_current(json.loads(path.read_bytes())):
                yield key

    def _index_jobs(self) -> None:
        requested = [getattr(self._jobs, rule)(*values) for rule, values in self._requests]
        jobs = collect_upstream_jobs([self._jobs.write_report(), *requested])
        self._jobs_by_output = {output: job for job in jobs for output in job.outputs}

    def _find_jobs(self, outputs: Iterable[str]) -> list[Job]:
        """Find the jobs of `outputs`. An output that only the user's rules use has none."""
        return list(dict.fromkeys(filter(None, map(self._jobs_by_output.get, outputs))))

    def _plan_job(self, rule: str, wildcards: Any) -> Job:
        method = getattr(self._jobs, rule)
        values = tuple(parse_wildcard(name, wildcards[name]) for name in inspect.signature(method).parameters)
        job: Job = method(*values)
        self._requests.add((rule, values))
        return job
