"""A run's console output: progress and errors, instead of Snakemake's paragraph per job.

Snakemake's --quiet would hide the errors too. Its log file is not filtered, and --verbose disables the filter.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType, TracebackType

from speechread.plan import paths
from speechread.runtime.progress import CHECKPOINT_SUFFIX, PROGRESS_FILE
from speechread.runtime.warning_records import parse_warning

SUPPRESSED_EVENTS = ("job_info", "job_started", "job_finished", "resources_info", "workflow_started", "run_info")
SUPPRESSED_PREFIXES = (
    "Select jobs to execute",
    "Removing output files",
    "Building DAG",
    "Using shell",
    "Assuming unrestricted",
    "Complete log",
    "Will exit after finishing",
)
VERBOSE_FLAGS = {"--verbose", "-p", "--printshellcmds", "-n", "--dry-run", "--dryrun", "-np"}
MAX_LOG_LINES = 40
PROGRESS_LINES = 5  # when stderr is not a terminal
POLL_SECONDS, TERMINAL_PROGRESS_SECONDS, LOG_PROGRESS_SECONDS = 10, 30, 300  # the last two between a job's lines
INTERRUPT_MESSAGE = "Interrupted. Run the same command to continue."
EMPTY_LOG_MESSAGE = "The log is empty. Either the disk is full, or the job was killed: if out of memory, lower -j."


def install_log_filter(on_idle: Callable[[], None]) -> None:
    """Filter Snakemake's console log, and call `on_idle` if no job needs to run: Snakemake has no hook for that."""
    if not VERBOSE_FLAGS & set(sys.argv):
        for handler in logging.getLogger("snakemake.logging").handlers:
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(_ConsoleFilter(on_idle, _install_interrupt_handler()))


def watch_training_progress(out: Path) -> None:
    """Print the progress of the long training jobs under `out`, from a background thread."""
    pattern = f"{paths.ACOUSTIC_MODELS.format_map(defaultdict(lambda: '*'))}{CHECKPOINT_SUFFIX}/{PROGRESS_FILE}"

    def print_updates() -> None:
        print_times: dict[Path, float] = {}
        start_time, interval = time.time(), TERMINAL_PROGRESS_SECONDS if sys.stderr.isatty() else LOG_PROGRESS_SECONDS
        while True:
            time.sleep(POLL_SECONDS)
            for path in out.glob(pattern):
                with suppress(OSError):  # the job has ended
                    if path.stat().st_mtime > print_times.get(path, start_time - interval) + interval:
                        print_times[path], job = time.time(), path.parent.parent.relative_to(out)
                        print(f"\r{job}: {path.read_text('utf-8')}", end="", file=sys.stderr)

    threading.Thread(target=print_updates, daemon=True).start()


def _install_interrupt_handler() -> threading.Event:
    """Report Ctrl-C in one line, without a traceback. The returned event is set when it arrives."""
    interrupted, previous_hook = threading.Event(), sys.excepthook

    def handle_interrupt(_signal_number: int, _frame: FrameType | None) -> None:
        if not interrupted.is_set():
            interrupted.set()
            os.write(sys.stderr.fileno(), f"\n{INTERRUPT_MESSAGE}\n".encode())  # print is not reentrant
        raise KeyboardInterrupt

    def handle_exception(
        error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        if not interrupted.is_set():
            previous_hook(error_type, error, traceback)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
        sys.excepthook = handle_exception
    return interrupted


class _ConsoleFilter(logging.Filter):
    def __init__(self, on_idle: Callable[[], None], interrupted: threading.Event) -> None:
        super().__init__()
        self._on_idle, self._interrupted = on_idle, interrupted
        self._reported_errors: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if self._interrupted.is_set():  # jobs fail because of the interrupt
            return False
        fields = vars(record)
        event = fields.get("event")
        if event == "progress":
            done_count, job_count = fields["done"], fields["total"]
            if sys.stderr.isatty():
                print(f"\r{done_count} of {job_count} jobs done", end="\n" * (done_count == job_count), file=sys.stderr)
            elif PROGRESS_LINES * done_count // job_count > PROGRESS_LINES * (done_count - 1) // job_count:
                print(f"{done_count} of {job_count} jobs done", file=sys.stderr)
        elif event == "job_error" and (logs := [Path(log) for log in fields["log"] if Path(log).is_file()]):
            lines = [line for line in logs[0].read_text("utf-8", "replace").splitlines() if not parse_warning(line)]
            # Parallel jobs often fail with the same message, and Snakemake reports every failure twice.
            if (text := "\n".join(lines[-MAX_LOG_LINES:]) or EMPTY_LOG_MESSAGE) not in self._reported_errors:
                self._reported_errors.add(text)
                print(f"\n{fields['rule_name']} failed; its log is {logs[0].absolute()}\n{text}\n", file=sys.stderr)
        elif str(record.msg).startswith("Nothing to be done"):
            print(record.msg, file=sys.stderr)
            self._on_idle()
        elif "CalledProcessError" not in str(record.msg):  # a job's failure is also logged as job_error
            return event not in SUPPRESSED_EVENTS and not str(record.msg).startswith(SUPPRESSED_PREFIXES)
        return False
