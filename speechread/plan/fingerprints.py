"""A job's fingerprint: a digest of its command, code, settings and source files, and of the input files it reads."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from speechread.corpus.data_dir import read_selected_ids
from speechread.plan.job import Job, collect_upstream_jobs
from speechread.plan.provenance import Provenance
from speechread.plan.records import JobRecordStore
from speechread.runtime.digests import hash_value


class Fingerprints:
    def __init__(
        self, out: Path, records: JobRecordStore, provenance: Provenance, list_keys: Callable[[Job], Iterable[str]]
    ) -> None:
        """Fingerprint jobs under `out`. `list_keys` returns the provenance keys that a job depends on directly."""
        self._out, self._records, self._provenance, self._list_keys = out, records, provenance, list_keys
        self._hash_needed_ids = cache(self._compute_needed_digest)

    def compute_fingerprint(self, job: Job) -> str:
        """Compute the fingerprint of `job` from the records that its inputs have now."""
        arguments = [argument for argument in job.arguments if not argument.startswith("--needed=")]
        command = json.dumps([job.step, arguments, self._provenance.compute_digests(self._list_keys(job))])
        inputs = [self._hash_input(job, dependency) for dependency in job.inputs]
        inputs += [self._hash_files(job, output) for output in job.earlier_inputs]
        needed = None
        if job.needed:
            splits = tuple(self._hash_files(job, split.output) for split in job.needed.splits)
            needed = self._hash_needed_ids(job.needed.selections, splits) if all(splits) else splits
        return hash_value([self._provenance.strip_corpus_directory(command), job.stored_paths, inputs, needed])

    def compute_shard_settings(self, job: Job) -> dict[str, str | None]:
        """Compute the digests of the keys behind the shard `job`, other than those of reading the corpus."""
        jobs = collect_upstream_jobs([job])
        readers = set(collect_upstream_jobs(upstream for upstream in jobs if upstream.step == "prepare_data"))
        keys = {key for upstream in jobs if upstream not in readers for key in self._list_keys(upstream)}
        return self._provenance.compute_digests(keys)

    def _hash_input(self, job: Job, dependency: Job) -> str | None:
        if dependency.settings_key and not job.reads_whole_shards:
            return self._hash_shard_function(dependency)
        return self._hash_files(job, dependency.output)

    def _hash_shard_function(self, shard: Job) -> str:
        """Hash the function that maps a clip to its entry in `shard`, whichever clips the shard has.

        A job that looks up clips depends on this, and on the clips' content through its own data directories.
        """
        parameters = [
            self._hash_shard_function(job) if job.settings_key else self._hash_files(shard, job.output)
            for _, job in shard.iter_options()
            if isinstance(job, Job)
        ]
        return hash_value([shard.settings_key, parameters])

    def _hash_files(self, job: Job, output: str) -> str | None:
        """Hash the files under `output` that `job` depends on; None if `output` is not complete."""
        record = self._records.load_record(output)
        if not record or not record.fingerprint:
            return None
        return record.hash_content(re.compile("|".join(job.ignored_files)))

    def _compute_needed_digest(self, selections: tuple[str, ...], _split_digests: tuple[str | None, ...]) -> str:
        """Hash the needed ids and not `selections`, so that another split of the same utterances changes nothing."""
        return hash_value(sorted(read_selected_ids(selections, self._out)))
