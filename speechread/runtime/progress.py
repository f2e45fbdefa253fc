"""The progress of a long job: a line in its log, and a file that the run's console shows."""

import time
from pathlib import Path

from speechread.files import write_lines

CHECKPOINT_SUFFIX = ".checkpoints"  # of a job's output: the directory of its checkpoints and its progress
PROGRESS_FILE = "progress.txt"


class ProgressReporter:
    """Reports on a job of `step_count` steps. `directory` receives PROGRESS_FILE, unless it is None."""

    def __init__(self, directory: Path | None, step_count: int) -> None:
        self._directory, self._step_count = directory, step_count
        self._first_report: tuple[int, float] | None = None  # the step and the time; a resumed job skips steps

    def report_step(self, step: int, status: str) -> None:
        """Report that `step` steps are complete, with the job's `status` and the remaining time."""
        line = f"step {step} of {self._step_count}, {status}"
        first_step, first_time = self._first_report = self._first_report or (step, time.monotonic())
        if first_step < step < self._step_count:
            seconds = (time.monotonic() - first_time) / (step - first_step) * (self._step_count - step)
            line += f", about {seconds / 60:.0f} min left"
        print(line, flush=True)
        if self._directory:
            write_lines(self._directory / PROGRESS_FILE, [line])
