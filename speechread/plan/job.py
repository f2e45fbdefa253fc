"""A job: one invocation of a step."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from speechread.plan import input_files
from speechread.plan.job_keys import TrackKey


@dataclass(frozen=True)
class NeededClips:
    """The utterances that a shard must have. They decide nothing about the entry of any one utterance."""

    splits: tuple[Job, ...]
    selections: tuple[str, ...]  # as for `read_selected_ids`


@dataclass(frozen=True, eq=False)
class Job:
    step: str
    output: str
    options: Mapping[str, object]  # the step's; a `Job` is passed as its output path, and a list repeats the option
    setting_keys: tuple[str, ...] = ()  # the config keys that it depends on; see `Provenance`
    extra_inputs: list[Job] = field(default_factory=list)  # inputs that no option names
    extra_outputs: tuple[str, ...] = ()
    earlier_inputs: tuple[str, ...] = ()  # outputs of earlier runs that it reads, and that this run does not build
    track_key: TrackKey | None = None  # of a track_lips job
    ignored_files: tuple[str, ...] = input_files.PATHS  # the files of its inputs that do not affect it
    stored_paths: tuple[Path | None, ...] = ()  # absolute paths in its outputs; it runs again if they move
    reusable_output: str | None = None  # the output from whose previous version it copies clips
    settings_key: str | None = None  # of a shard whose entries depend only on this, its input jobs and their own clips
    reads_whole_shards: bool = False  # it processes every entry of its input shards, rather than look up utterances
    needed: NeededClips | None = None
    # By option: a job from whose output this one can copy its result. It is no input, since the result is the same.
    shortcuts: Mapping[str, Job] = field(default_factory=dict)

    @property
    def outputs(self) -> list[str]:
        return [self.output, *self.extra_outputs]

    @property
    def inputs(self) -> list[Job]:
        option_jobs = (value for _, value in self.iter_options() if isinstance(value, Job))
        return list(dict.fromkeys([*option_jobs, *self.extra_inputs]))

    @property
    def prerequisites(self) -> list[Job]:
        """The jobs that must finish before this one starts."""
        return list(
            dict.fromkeys([*self.inputs, *(self.needed.splits if self.needed else ()), *self.shortcuts.values()])
        )

    @property
    def arguments(self) -> list[str]:
        return [f"--{name.replace('_', '-')}={_format_value(value)}" for name, value in self.iter_options()]

    @property
    def shortcut_arguments(self) -> list[str]:
        return [f"--{name}={job.output}" for name, job in self.shortcuts.items()]

    def iter_options(self) -> Iterator[tuple[str, object]]:
        """Yield the name and value of each option on the command line."""
        for name, option in self.options.items():
            values = option if isinstance(option, list) else [option]
            yield from ((name, value) for value in values if value is not None)


# Jobs compare by identity, so each must be constructed once. Pass arguments positionally: they are the cache key.
cache_job: Callable[[Callable[..., Job]], Callable[..., Job]] = cache


def collect_upstream_jobs(jobs: Iterable[Job]) -> list[Job]:
    """Collect `jobs` and their transitive dependencies."""
    visited: dict[Job, None] = {}
    pending = list(jobs)
    while pending:
        if (job := pending.pop()) not in visited:
            visited[job] = None
            pending.extend(job.inputs)
    return list(visited)


def _format_value(value: object) -> str:
    if isinstance(value, Job):
        return value.output
    return to_json(value).decode() if isinstance(value, BaseModel | dict) else str(value)
