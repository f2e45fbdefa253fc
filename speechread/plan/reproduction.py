"""`speechread reproduce`: repeating the recorded runs of an `out`, and comparing the scores."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from speechread.config.layers import format_yaml, read_yaml
from speechread.errors import SpeechreadError, format_names, raise_errors
from speechread.files import read_tsv, write_lines
from speechread.plan import paths
from speechread.plan.job_keys import ScoreKey
from speechread.plan.launch import build_snakemake_command
from speechread.plan.run_records import (
    CONFIG_FILE,
    FILES_DIRECTORY,
    RunRecord,
    assign_scores_to_runs,
    mirror_path,
    read_run_records,
)
from speechread.runtime.libraries import get_version
from speechread.runtime.warning_records import log_warning

KEY_COLUMNS = ("experiment", "system", "test_set", "noise", "snr_db", "metric")
MAX_LISTED_DIFFERENCES = 10
STAGING_MARKER = ".speechread-inputs"


def reproduce_results(
    source: Path, out: Path, corpus: Path | None, arguments: Sequence[str], trust_code: bool
) -> Iterator[str]:
    """Repeat in `out` the runs behind the results.tsv of `source`, and raise unless they give the same scores.

    `corpus` replaces the recorded one, and `arguments` are passed to Snakemake. Yields status lines.
    """
    source, out, corpus = source.resolve(), out.resolve(), corpus and corpus.resolve()
    if not (source / paths.RESULTS).is_file():
        raise SpeechreadError(f"{source} has no {paths.RESULTS}; give the `out` of a finished run")
    if out == source:
        raise SpeechreadError(f"--out is {source} itself; give another directory")
    expected, records = read_tsv(source / paths.RESULTS), read_run_records(source)
    assigned = assign_scores_to_runs(source, records)
    score_paths = list(dict.fromkeys(ScoreKey(row["experiment"], row["system"]).path for row in expected))
    if unrecorded := [path for path in score_paths if path not in assigned]:
        raise SpeechreadError(f"{source / paths.RUNS} has no record of {format_names(unrecorded)}; run those again")
    runs = {directory: record for directory, record in records.items() if directory in map(assigned.get, score_paths)}
    if not trust_code and any(record.has_user_code for record in runs.values()):
        raise SpeechreadError(
            f"these runs have a Snakefile or Python files of their own, which run with your permissions. "
            f"Review {source / paths.RUNS}/*/{FILES_DIRECTORY}; to run them, pass --trust-code"
        )
    root = out / paths.REPRODUCED_INPUTS
    if root.exists() and not (root / STAGING_MARKER).is_file():
        raise SpeechreadError(f"{root} exists, and is not an output of speechread; give another --out")
    write_lines(root / STAGING_MARKER, [])
    for index, (directory, record) in enumerate(runs.items(), start=1):
        yield f"Run {index} of {len(runs)}: {record.command}"
        _warn_of_other_versions(directory, record)
        _stage_files(directory, record, root, corpus)
        _repeat_run(directory, record, root, out, corpus, arguments)
    _compare_results(expected, out / paths.RESULTS)
    yield f"All {len(expected)} scores of {source / paths.RESULTS} are reproduced in {out / paths.RESULTS}"


def _warn_of_other_versions(directory: Path, record: RunRecord) -> None:
    versions = ((name, version, get_version(name) or "none") for name, version in record.versions.items())
    if changes := [
        f"{name} {version} (here {installed})" for name, version, installed in versions if installed != version
    ]:
        message = f"the run used {format_names(changes, 10)}; {directory}/constraints.txt has the versions for pip"
        log_warning("used other library versions", directory, message)


def _stage_files(directory: Path, record: RunRecord, root: Path, corpus: Path | None) -> None:
    """Recreate the user's files of the run in `directory` in the mirror at `root`, so that relative paths resolve."""
    mirror_path(record.directory, root).mkdir(parents=True, exist_ok=True)
    files = directory / FILES_DIRECTORY
    for file in filter(Path.is_file, files.rglob("*")):
        if (copy := root / file.relative_to(files)).parent.resolve().is_relative_to(root):  # never through a link
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)
            shutil.copy(file, copy)
    targets = {name: mirror_path(target, root) for name, target in record.links.items()}
    for path in map(Path, record.uncopied_paths):
        targets[str(path)] = path
        if corpus and record.corpus_directory and path.is_relative_to(record.corpus_directory):
            targets[str(path)] = (corpus if corpus.is_dir() else corpus.parent) / path.relative_to(
                record.corpus_directory
            )
        if not targets[str(path)].exists() and not mirror_path(path, root).exists():
            raise SpeechreadError(
                f"the run read {path}, which was too large to record; copy or link it to {mirror_path(path, root)}"
            )
    for name, target in targets.items():
        if not (link := mirror_path(name, root)).exists(follow_symlinks=False) and link.resolve().is_relative_to(root):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def _repeat_run(
    directory: Path, record: RunRecord, root: Path, out: Path, corpus: Path | None, arguments: Sequence[str]
) -> None:
    def relocate_paths(value: object) -> object:
        if isinstance(value, dict):
            return {key: relocate_paths(child) for key, child in value.items()}
        if isinstance(value, list):
            return list(map(relocate_paths, value))
        if isinstance(value, str) and value.startswith(("/", "~")):
            mirrored = mirror_path(Path(record.directory, value), root)
            return str(mirrored) if mirrored.exists() else value
        return value

    recorded = read_yaml(directory / CONFIG_FILE)
    config = {key: relocate_paths(value) for key, value in recorded.items()} | {"out": str(out)}
    for key in ("corpus", "test_corpus", "face_models"):  # these are not copied
        if recorded.get(key):
            config[key] = str(Path(record.directory) / Path(recorded[key]).expanduser())
    if not Path(str(config.get("face_models", ""))).exists():
        del config["face_models"]
    if corpus:
        config["corpus"] = str(corpus)
    elif "corpus" in config and not Path(str(config["corpus"])).exists():
        raise SpeechreadError(f"the run read the corpus {config['corpus']}; give your copy with --corpus")
    write_lines(config_path := root / f"{directory.name}.yaml", [format_yaml(config)])
    snakefile = ["--snakefile", str(mirror_path(record.snakefile, root))] if record.snakefile else []
    command = build_snakemake_command([*snakefile, "--configfile", str(config_path), *arguments])
    mirrored = [str(path) for entry in record.python_path if (path := mirror_path(entry, root)).is_dir()]
    python_path = os.pathsep.join(filter(None, [*mirrored, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": python_path}
    if subprocess.run(command, cwd=mirror_path(record.directory, root), env=environment, check=False).returncode:
        raise SpeechreadError(f"the run recorded in {directory} failed; see the messages above")


def _compare_results(expected: Sequence[dict[str, str]], path: Path) -> None:
    def format_key(row: dict[str, str]) -> str:
        return " ".join(filter(None, map(row.get, KEY_COLUMNS)))

    actual = {format_key(row): row for row in (read_tsv(path) if path.is_file() else ())}
    differences = [
        f"{key}: {actual[key]['value'] if key in actual else 'no score'}, recorded as {row['value']}"
        for row in expected
        if actual.get(key := format_key(row)) != row
    ]
    raise_errors(f"{len(differences)} of {len(expected)} scores differ in {path}", differences, MAX_LISTED_DIFFERENCES)
