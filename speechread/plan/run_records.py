"""The records under `out/runs/`: each run's command, config, user files and library versions."""

import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from speechread.config.condition_files import ConditionFileSettings
from speechread.config.layers import format_yaml
from speechread.corpus.reader import list_corpus_files
from speechread.features.user.user_code import UserCodeSettings
from speechread.files import write_directory_atomically, write_lines
from speechread.plan import paths
from speechread.plan.places import PACKAGE, WORKFLOW
from speechread.plan.provenance import walk_settings
from speechread.plan.recipe import Recipe
from speechread.runtime.digests import hash_value
from speechread.runtime.libraries import PYTHON, get_version

RECORD_FILE, CONFIG_FILE, FILES_DIRECTORY = "run.json", "config.yaml", "files"
RECORD_NAME = re.compile(r"[0-9a-f]{12}")
MAX_COPY_MEGABYTES = 50  # for each file or directory that the config names
BUNDLED_PATHS = (PACKAGE, *(WORKFLOW / name for name in ("Snakefile", "rules", "recipes")))

MadeFrom = Mapping[str, str | None]  # the digests of a score directory's provenance keys


@dataclass(frozen=True)
class Invocation:
    """How the user started a run."""

    config: Mapping[str, Any]  # their layer: the config files and the command line, merged
    directory: Path  # the working directory
    snakefile: Path | None  # their own, if any


@dataclass(frozen=True)
class RunRecord:
    """The content of run.json. Paths are those of the machine that ran it."""

    sequence: int  # increases with each run under the same `out`
    command: str
    directory: str
    snakefile: str | None
    python_path: list[str]
    has_user_code: bool
    corpus_directory: str | None
    uncopied_paths: list[str]  # too large for files/
    links: dict[str, str]  # from a path as the config spells it, to the path that it resolves to
    versions: dict[str, str]
    scores: dict[str, str]  # by score directory: the digest of its made_from.json


def write_run_record(
    recipe: Recipe, invocation: Invocation, rule_files: Iterable[Path], scores: Mapping[str, MadeFrom]
) -> None:
    """Record the run that computes `scores`, by directory. `rule_files` are the user's Snakefiles and rule inputs."""
    digests = {directory: hash_value(made_from) for directory, made_from in scores.items()}
    config_text = format_yaml(json.loads(json.dumps(invocation.config, default=str)))
    directory = recipe.out / paths.RUNS / hash_value([config_text, str(invocation.directory), digests])[:12]
    records = read_run_records(recipe.out)
    if records and next(reversed(records)) == directory:
        return
    nodes = list(walk_settings(recipe))
    user_paths = {*_list_setting_paths(nodes), *(Path(os.path.normpath(path.absolute())) for path in rule_files)}
    user_paths -= {recipe.out, recipe.corpus, recipe.test_corpus, recipe.face_models}
    user_paths = {path for path in user_paths if path.exists() and not any(map(path.is_relative_to, BUNDLED_PATHS))}
    keys = {key for made_from in scores.values() for key in made_from if key.startswith("library:")}
    libraries = sorted({PYTHON, "speechread", "snakemake", *(key.removeprefix("library:") for key in keys)})
    versions = {name: version for name in libraries if (version := get_version(name))}
    corpus, python_path = recipe.corpus, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    with write_directory_atomically(directory) as staging_directory:
        uncopied = [path for path in sorted(user_paths) if not _copy_path(path, staging_directory / FILES_DIRECTORY)]
        record = RunRecord(
            sequence=1 + max((record.sequence for record in records.values()), default=0),
            command=_format_command(sys.argv),
            directory=str(invocation.directory),
            snakefile=str(invocation.snakefile) if invocation.snakefile else None,
            python_path=[str((invocation.directory / entry).resolve()) for entry in python_path],
            has_user_code=bool(invocation.snakefile) or any(isinstance(node, UserCodeSettings) for node in nodes),
            corpus_directory=str(corpus if corpus.is_dir() else corpus.parent) if corpus else None,
            uncopied_paths=list(map(str, uncopied)),
            links=_find_links(invocation, user_paths),
            versions=versions,
            scores=digests,
        )
        write_lines(staging_directory / RECORD_FILE, [json.dumps(asdict(record), indent=1)])
        write_lines(staging_directory / CONFIG_FILE, [config_text.rstrip("\n")])
        pins = (f"{name}=={version}" for name, version in versions.items() if name not in (PYTHON, "speechread"))
        write_lines(staging_directory / "constraints.txt", pins)


def read_run_records(out: Path) -> dict[Path, RunRecord]:
    """Read the valid records under `out` by directory, in the order of their runs."""
    records = {}
    for path in (out / paths.RUNS).glob(f"*/{RECORD_FILE}"):
        try:
            if RECORD_NAME.fullmatch(path.parent.name):
                records[path.parent] = RunRecord(**json.loads(path.read_bytes()))
        except ValueError, TypeError:
            continue
    return dict(sorted(records.items(), key=lambda item: item[1].sequence))


def assign_scores_to_runs(out: Path, records: Mapping[Path, RunRecord]) -> dict[str, Path]:
    """Map each score directory under `out` to the last of `records` that gives its present content, if any does."""
    assigned = {}
    for directory, record in records.items():
        for scores, digest in record.scores.items():
            if (path := out / scores / "made_from.json").is_file() and hash_value(
                json.loads(path.read_bytes())
            ) == digest:
                assigned[scores] = directory
    return assigned


def remove_unused_run_records(out: Path) -> None:
    """Remove the records that no score under `out` comes from."""
    records = read_run_records(out)
    for directory in records.keys() - assign_scores_to_runs(out, records).values():
        shutil.rmtree(directory)


def mirror_path(path: str | Path, root: Path) -> Path:
    """Return the location of the absolute `path` in the mirror of the file system at `root`."""
    return root / os.path.normpath(Path("/", path)).lstrip("/")


def _list_setting_paths(nodes: Iterable[object]) -> set[Path]:
    found: set[Path] = set()
    for node in nodes:
        if isinstance(node, Path):
            found.add(node)
        elif isinstance(node, UserCodeSettings):
            found |= {*node.find_imports().files.values(), *node.find_data_files()}
        elif isinstance(node, ConditionFileSettings):
            found |= node.list_referenced_files()
    return found


def _copy_path(path: Path, root: Path) -> bool:
    """Copy the file or directory `path` into the mirror at `root`, unless it exceeds MAX_COPY_MEGABYTES."""
    files, byte_count = [], 0
    for file in filter(Path.is_file, list_corpus_files(path) if path.is_dir() else [path]):
        files.append(file)
        if (byte_count := byte_count + file.stat().st_size) > MAX_COPY_MEGABYTES << 20:
            return False
    for file in files:
        (copy := mirror_path(file, root)).parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # an earlier copy may be read-only
        shutil.copy(file, copy)
    return True


def _find_links(invocation: Invocation, user_paths: set[Path]) -> dict[str, str]:
    """Find the config's paths that reach one of `user_paths` through a symbolic link or `~`."""
    links = {}
    for text in (node for node in walk_settings(invocation.config) if isinstance(node, str) and "\0" not in node):
        spelled = os.path.normpath(invocation.directory / text)
        resolved = Path(os.path.realpath(invocation.directory / os.path.expanduser(text)))  # noqa: PTH111, never raises
        if resolved in user_paths and str(resolved) != spelled:
            links[spelled] = str(resolved)
    return links


def _format_command(argv: list[str]) -> str:
    """Format Snakemake's `argv`, without the arguments that `speechread run` adds."""
    is_launched = argv[1:5:2] == ["--snakefile", "--workflow-profile"]
    return shlex.join(["speechread", "run", *argv[5:]] if is_launched else ["snakemake", *argv[1:]])
