"""A record for each job, kept with the outputs: the job's inputs, and the files that it wrote.

The records decide which outputs are current, and which files a run may delete.
"""

import json
import os
import re
import shutil
import stat
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from speechread.corpus.data_dir import parse_media_entry, split_key
from speechread.files import TEMPORARY_NAME, read_lines, write_lines
from speechread.plan import paths
from speechread.plan.job import Job
from speechread.plan.legacy_outputs import OUTPUT_FILE, is_unrecorded_output
from speechread.runtime.digests import DigestCache, format_signature, hash_file, hash_value

METADATA_FILES = {".snakemake_timestamp", ".DS_Store", "Thumbs.db"}  # other programs add these by themselves
KNOWN_FILE = re.compile(rf"{OUTPUT_FILE.pattern}|data/audio/(clips\.jsonl|\.reusable\.json)|.+/features/.+/clips\.json")
RECORDING_TABLE = re.compile(r"data/.*/(wav|video)\.scp")


@dataclass(frozen=True)
class JobRecord:
    fingerprint: str | None = None  # None unless the job succeeded
    inputs: list[str] = field(default_factory=list)  # the outputs that it read
    files: dict[str, list[str]] | None = None  # digest and signature by path relative to `out`; None while it runs
    recordings: dict[str, str] = field(default_factory=dict)  # by wav.scp or video.scp: the digest of the listed files
    settings: dict[str, str | None] = field(default_factory=dict)  # of a shard: the digests of its provenance keys

    def hash_content(self, ignored: re.Pattern[str]) -> str:
        """Hash the files and recordings whose names do not match `ignored`."""
        if ignored not in (digests := vars(self).setdefault("_digests", {})):
            content = [(name, digest) for name, (digest, _) in (self.files or {}).items()]
            content += [(f"{name}:content", digest) for name, digest in self.recordings.items()]
            digests[ignored] = hash_value([entry for entry in content if not ignored.search(entry[0])])
        return str(digests[ignored])


@dataclass(frozen=True)
class OutputDifferences:
    """How a job's outputs differ from its record. Paths are relative to `out`."""

    foreign: list[str] = field(default_factory=list)
    modified: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


class JobRecordStore:
    def __init__(self, out: Path, digest_cache: DigestCache) -> None:
        self._out, self._digest_cache = out, digest_cache
        self._records: dict[str, JobRecord | None] = {}
        self._recording_digests: dict[str, str | None] = {}  # by absolute path

    def load_record(self, output: str) -> JobRecord | None:
        """Load the record of the job that writes `output`, or return None if it is missing or invalid."""
        if output not in self._records:
            try:
                self._records[output] = JobRecord(**json.loads(self._get_path(output).read_bytes()))
            except FileNotFoundError, NotADirectoryError, ValueError, TypeError:
                self._records[output] = None
        return self._records[output]

    def is_intact(self, outputs: list[str]) -> bool:
        """Check that the job of `outputs` succeeded, and every file that it wrote is unchanged."""
        record = self.load_record(outputs[0])
        if not record or not record.fingerprint or not all((self._out / output).exists() for output in outputs):
            return False
        differences = self.compare_outputs(outputs)
        return not differences.modified and not differences.missing

    def is_current(self, job: Job, fingerprint: str) -> bool:
        """Check that the record of `job` has this `fingerprint`, and its files are intact."""
        record = self.load_record(job.output)
        return record is not None and record.fingerprint == fingerprint and self.is_intact(job.outputs)

    def compare_outputs(self, outputs: list[str]) -> OutputDifferences:
        """Compare the files at a job's `outputs` with its record."""
        record, present = self.load_record(outputs[0]), dict(self._list_files(outputs))
        if record is None:
            return OutputDifferences(
                foreign=[name for name in present if not is_unrecorded_output(self._out, outputs, name)]
            )
        if record.files is None:  # the job was killed after its outputs were cleared, so it wrote most of these files
            return OutputDifferences(modified=[name for name in present if not KNOWN_FILE.fullmatch(name)])
        recorded = record.files
        touched = [n for n, status in present.items() if n in recorded and recorded[n][1] != format_signature(status)]
        digests = self._digest_cache.hash_files(self._out / name for name in touched)
        return OutputDifferences(
            foreign=[name for name in present if name not in recorded],
            modified=[name for name in touched if digests.get(self._out / name, "") != recorded[name][0]],
            missing=[name for name in recorded if name not in present],
        )

    def record_start(self, job: Job) -> None:
        """Invalidate the record of `job` while it runs."""
        self._save_record(job, JobRecord())

    def record_completion(self, job: Job, fingerprint: str | None, settings: dict[str, str | None]) -> None:
        """Record the files now at the outputs of `job`. `fingerprint` is None if it failed."""
        files = {
            name: [hash_file(self._out / name) if (self._out / name).is_file() else "", format_signature(status)]
            for name, status in self._list_files(job.outputs)
        }
        self._recording_digests |= {f"{self._out}/{name}": digest for name, (digest, _) in files.items()}
        recordings = {name: self._hash_recordings(name) for name in files if RECORDING_TABLE.fullmatch(name)}
        inputs = [*(dependency.output for dependency in job.inputs), *job.earlier_inputs]
        self._save_record(job, JobRecord(fingerprint, inputs, files, recordings, settings))

    def remove_output(self, output: str) -> None:
        """Delete `output` and its record, unless it has a file that its job did not write."""
        differences = self.compare_outputs([output])
        if not differences.foreign and not differences.modified:
            path = self._out / output
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            self._get_path(output).unlink()
            self._records[output] = None

    def _save_record(self, job: Job, record: JobRecord) -> None:
        write_lines(self._get_path(job.output), [json.dumps(asdict(record))])
        self._records[job.output] = record

    def _get_path(self, output: str) -> Path:
        return self._out / paths.RECORDS / f"{output}.json"

    def _hash_recordings(self, table: str) -> str:
        """Hash the keys of `table`, a wav.scp or video.scp, and the content of the files that it lists."""
        entries = [(key, parse_media_entry(entry)) for key, entry in map(split_key, read_lines(self._out / table))]
        digests = self._recording_digests
        if any(path not in digests for _, path in entries):
            if data := self.load_record(paths.DATA):  # it has the digests of the audio files
                digests |= {f"{self._out}/{name}": digest for name, (digest, _) in (data.files or {}).items()}
            unknown = {path: Path(path) for _, path in entries if path not in digests}
            hashed = self._digest_cache.hash_files(unknown.values())
            digests |= {name: hashed.get(path) for name, path in unknown.items()}
        return hash_value([(key, digests[path]) for key, path in entries])

    def _list_files(self, names: list[str]) -> Iterator[tuple[str, os.stat_result]]:
        """List the files and symbolic links at or under `names`."""
        for name in names:
            try:
                status = os.lstat(f"{self._out}/{name}")
            except FileNotFoundError, NotADirectoryError:
                continue
            if stat.S_ISDIR(status.st_mode):
                children = sorted(os.listdir(f"{self._out}/{name}"))  # noqa: PTH208, as pathlib takes five times as long
                kept = (child for child in children if child not in METADATA_FILES and not TEMPORARY_NAME.match(child))
                yield from self._list_files([f"{name}/{child}" for child in kept])
            else:
                yield name, status
