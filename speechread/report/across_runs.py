"""`speechread report`: one report on chosen systems of finished runs."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from speechread.config.settings import parse_settings
from speechread.errors import SpeechreadError, format_unknown
from speechread.report.compare import check_same_test_set
from speechread.report.layout import TableLayout
from speechread.report.tables import LAYOUTS_FILE
from speechread.report.views import write_page
from speechread.results.frames import load_results
from speechread.results.seed_averages import merge_seeds
from speechread.results.system_scores import SystemScores
from speechread.runtime.user_outputs import check_output_directory, stage_output_directory

RunScores = dict[str, list[SystemScores]]  # by the run's name


def report_runs(
    runs: Sequence[str],
    output_directory: Path,
    systems: Sequence[str] = (),
    experiments: Sequence[str] = (),
    baseline: str | None = None,
    title: str = "",
) -> Path:
    """Write report.html and tables/ to `output_directory`, and return the page's path.

    Args:
        runs: Each is `[NAME=]OUT`, a finished run's directory.
        systems: Each is `[NAME:]SYSTEM[=LABEL]`, in the order of the rows; all if empty.
        experiments: Their names; all if empty.
        baseline: The label of the system that all others are tested against, instead of those that they are `like`.
    """
    check_output_directory(output_directory)
    directories = _name_runs(runs)
    scores = {name: _load_run(directory) for name, directory in directories.items()}
    available = {system.experiment for run in scores.values() for system in run}
    for name in (name for name in experiments if name not in available):
        raise SpeechreadError(f"--experiment: {format_unknown('experiment', name, available)}")
    scores = {name: [s for s in run if s.experiment in (experiments or available)] for name, run in scores.items()}
    selected = _label_systems(scores, systems)
    if baseline and baseline not in (labels := {system.system for system in selected}):
        raise SpeechreadError(f"--baseline: {format_unknown('label', baseline, labels)}")
    _check_comparable(selected)
    layouts: dict[str, TableLayout] = {}
    for directory in reversed(directories.values()):
        if (path := directory / "tables" / LAYOUTS_FILE).is_file():
            layouts |= parse_settings(dict[str, TableLayout], path.read_text("utf-8"), str(path))
    if len(directories) > 1:  # a remark may describe one run's settings
        layouts = {name: layout.model_copy(update={"remark": ""}) for name, layout in layouts.items()}
    with stage_output_directory(output_directory) as staging:
        write_page(
            staging / "report.html",
            staging / "tables",
            selected,
            layouts,
            title or ", ".join(directories),
            baseline=baseline,
        )
    return output_directory / "report.html"


def _name_runs(runs: Sequence[str]) -> dict[str, Path]:
    """Name each run as given, else by its directory's name, else by the path that tells it from the others."""
    pairs = [("", run) if "=" not in run or Path(run).is_dir() else tuple(run.split("=", maxsplit=1)) for run in runs]
    paths = [Path(path).expanduser().resolve() for _, path in pairs]
    root, name_counts = os.path.commonpath(paths), Counter(path.name for path in paths)
    defaults = [path.name if name_counts[path.name] == 1 else str(path.relative_to(root)) for path in paths]
    names = [name or default for (name, _), default in zip(pairs, defaults, strict=True)]
    if len(set(names)) < len(names) or len(set(paths)) < len(paths):
        raise SpeechreadError("a run or its name is given twice; give each once, as OUT or NAME=OUT")
    return dict(zip(names, paths, strict=True))


def _load_run(directory: Path) -> list[SystemScores]:
    """Load the scores in results.tsv, which omits the stale ones."""
    results = load_results(directory)
    keys = dict.fromkeys(zip(results.experiment, results.system, strict=True))
    return merge_seeds([SystemScores(directory / "scores" / experiment / system) for experiment, system in keys])


def _label_systems(scores: RunScores, requests: Sequence[str]) -> list[SystemScores]:
    """Select and label the systems. A label that several runs would share is prefixed with the run's name."""
    entries = [(run, system) for run, systems in scores.items() for system in systems]
    selected = [] if requests else [(run, system, system.system) for run, system in entries]
    for request in requests:
        key, _, label = request.partition("=")
        requested_run, _, name = key.rpartition(":")
        if requested_run and requested_run not in scores:
            raise SpeechreadError(f"--system {request}: {format_unknown('run', requested_run, scores)}")
        candidates = [(run, system) for run, system in entries if requested_run in ("", run)]
        # The name before a sweep selects all of its variants.
        matches = [
            (run, system, (label or name) + system.system.removeprefix(name))
            for run, system in candidates
            if system.system in (name, name + system.variant.suffix)
        ]
        if not matches:
            raise SpeechreadError(
                f"--system {request}: {format_unknown('system', name, {s.system for _, s in candidates})}"
            )
        selected += matches
    run_counts = Counter(label for _, label in {(run, label) for run, _, label in selected})
    labeled = [
        system.with_label(f"{run}:{label}" if run_counts[label] > 1 else label) for run, system, label in selected
    ]
    for (_, label), count in Counter((system.experiment, system.system) for system in labeled).items():
        if count > 1:
            raise SpeechreadError(f"--system: {count} systems have the label '{label}'; give each its own")
    return labeled


def _check_comparable(systems: Sequence[SystemScores]) -> None:
    for first, second in combinations(systems, 2):
        if first.experiment == second.experiment and first.directory.parent != second.directory.parent:
            try:
                for test_set in first.references.keys() & second.references.keys():
                    check_same_test_set((first, test_set), (second, test_set))
            except SpeechreadError as error:
                raise SpeechreadError(f"{first.directory} and {second.directory}: {error}") from None
