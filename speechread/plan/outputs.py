"""Staleness of job outputs, and the checks, backups and records around their replacement."""

import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from speechread.errors import SpeechreadError, format_names
from speechread.plan import paths
from speechread.plan.cache_directory import forget_stream_usage, move_to_cache
from speechread.plan.fingerprints import Fingerprints
from speechread.plan.job import Job
from speechread.plan.provenance import Provenance
from speechread.plan.records import JobRecordStore
from speechread.runtime.digests import hash_file
from speechread.runtime.warning_records import log_warning


class JobOutputs:
    def __init__(self, out: Path, records: JobRecordStore, provenance: Provenance, fingerprints: Fingerprints) -> None:
        self._out, self._records, self._provenance, self._fingerprints = out, records, provenance, fingerprints
        self.is_stale = cache(self._is_stale)

    def is_current(self, job: Job) -> bool:
        """Check whether the outputs of `job` are those that its inputs, as they are now, would give."""
        return self._records.is_current(job, self._fingerprints.compute_fingerprint(job))

    def check_replaceable(self, jobs: Iterable[Job]) -> None:
        """Refuse if running `jobs` would delete a file that no job wrote, or a file of the corpus."""
        foreign, outputs = [], []
        for job in jobs:
            foreign += self._records.compare_outputs(job.outputs).foreign
            outputs += job.outputs
        if foreign:
            raise SpeechreadError(
                f"out: {self._out} holds files that speechread did not write, at paths that this run would replace: "
                f"{format_names(sorted(foreign))}. Move them, or choose another out"
            )
        prefixes = tuple(f"{self._out}/{output}/" for output in outputs)
        if sources := [str(path) for path in self._provenance.corpus_digests if str(path).startswith(prefixes)]:
            raise SpeechreadError(
                f"corpus: this run would replace its files {format_names(sources)}; choose another out"
            )

    def start_job(self, job: Job, is_forced: bool) -> None:
        """Back up the modified output files of `job`, which is about to delete them, and record its start.

        Its clips remain available for reuse, unless the user has forced it to run.
        """
        differences = self._records.compare_outputs(job.outputs)
        if differences.foreign:
            self.check_replaceable([job])
        backups = []
        for path in (self._out / name for name in differences.modified):
            if path.is_file():
                backups.append(self._out / paths.BACKUPS / hash_file(path)[:8] / path.relative_to(self._out))
                backups[-1].parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, backups[-1])
        if backups:
            message = f"edited outputs are being rebuilt; their backups are {format_names(list(map(str, backups)))}"
            log_warning("was edited, and is being rebuilt", job.output, message)
        self._records.record_start(job)
        forget_stream_usage(self._out, job.output)
        if job.reusable_output and not is_forced:
            move_to_cache(self._out, job.reusable_output)

    def finish_job(self, job: Job, has_succeeded: bool) -> None:
        """Record the output files of `job`, with its fingerprint if `has_succeeded`."""
        fingerprint = self._fingerprints.compute_fingerprint(job) if has_succeeded else None
        settings = self._fingerprints.compute_shard_settings(job) if job.settings_key else {}
        self._records.record_completion(job, fingerprint, settings)

    def _is_stale(self, job: Job) -> bool:
        """Check whether `job` may have to run. If an input is stale, that is known only once the input is rebuilt."""
        upstream_jobs = (upstream for upstream in job.prerequisites if upstream not in job.shortcuts.values())
        return any(map(self.is_stale, upstream_jobs)) or not self.is_current(job)
