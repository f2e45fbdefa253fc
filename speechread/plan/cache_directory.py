"""`cache/` under `out`, and the removal of stored clips that no current result uses.

Snakemake deletes a job's outputs before it starts. Those that hold reusable clips are first moved to
`cache/previous/`, where jobs find them until a run completes.
"""

import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from speechread.features.stream_cache import format_usage_path
from speechread.plan import paths
from speechread.plan.provenance import Provenance
from speechread.plan.records import JobRecordStore

SHARD_RECORD_PATTERNS = ("*/tracks/*/*/*.json", "*/features/*/*/*.json")  # the first component is a scope


def list_reuse_patterns(*patterns: str) -> list[str]:
    """List the globs of the outputs that match `patterns`, then of their previous versions."""
    return [*patterns, *(f"{paths.PREVIOUS_OUTPUTS}/*/{pattern}" for pattern in patterns)]


def move_to_cache(out: Path, output: str) -> None:
    """Move `output`, if it exists, to a new directory under `cache/previous/`."""
    if (out / output).exists():
        destination = out / paths.PREVIOUS_OUTPUTS / uuid.uuid4().hex / output
        destination.parent.mkdir(parents=True)
        (out / output).move(destination)


def forget_stream_usage(out: Path, output: str) -> None:
    """Remove the lists of the cached streams that the job of `output` used."""
    for directory in (out / paths.STREAM_CACHES).glob("*"):
        (directory / format_usage_path(output)).unlink(missing_ok=True)


def remove_unused_clips(out: Path, records: JobRecordStore, provenance: Provenance, roots: Collection[str]) -> None:
    """Remove what the outputs `roots` do not depend on, once all of them are complete.

    An unused shard is kept while its code and settings are current, since an experiment may be selected again.
    """
    used = _collect_inputs(records, roots)
    shutil.rmtree(out / paths.PREVIOUS_OUTPUTS, ignore_errors=True)
    for directory in list((out / paths.STREAM_CACHES).glob("*/")):
        _remove_unused_streams(directory, used)
    planned_groups = set(map(_strip_shard_index, roots))
    for output in _list_shards(out):
        if output not in used and (record := records.load_record(output)) and record.settings:
            is_outdated = provenance.compute_digests(record.settings) != record.settings
            if is_outdated or _strip_shard_index(output) in planned_groups:  # the latter: `shards` was lowered
                records.remove_output(output)


def _remove_unused_streams(directory: Path, used_outputs: Iterable[str]) -> None:
    usage_paths = {path for output in used_outputs if (path := directory / format_usage_path(output)).is_file()}
    names = (name for path in usage_paths for name in path.read_text("ascii", "replace").split())
    kept = usage_paths.union(directory / name for name in names)
    for path in list(directory.rglob("*")):
        if path not in kept and not path.is_dir():
            path.unlink()
    if not kept:
        shutil.rmtree(directory)


def _collect_inputs(records: JobRecordStore, outputs: Iterable[str]) -> set[str]:
    """Collect `outputs` and their inputs at any depth, as recorded."""
    collected, pending = set(), list(outputs)
    while pending:
        if (output := pending.pop()) not in collected:
            collected.add(output)
            pending += record.inputs if (record := records.load_record(output)) else ()
    return collected


def _list_shards(out: Path) -> Iterator[str]:
    directory = out / paths.RECORDS
    for pattern in SHARD_RECORD_PATTERNS:
        for path in list(directory.glob(f"**/{pattern}")):
            yield str(path.relative_to(directory).with_suffix(""))


def _strip_shard_index(output: str) -> str:
    return re.sub(r"\d+(\.npz)?$", "", output)
