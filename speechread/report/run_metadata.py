"""The provenance of a report's scores: the settings, the versions and the commit."""

import json
import platform
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from speechread.config.layers import ConfigTree, format_yaml, mark_complete
from speechread.errors import format_names
from speechread.results.seed_averages import SeedAverage
from speechread.results.system_scores import SystemScores

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]


def format_run_configs(systems: Sequence[SystemScores]) -> dict[str, str]:
    """Apply `format_config` to the `systems` of each run, with each seed apart, by the run's directory."""
    runs: dict[str, list[SystemScores]] = defaultdict(list)
    for system in systems:
        runs[str(system.directory.resolve().parents[2])] += (
            system.seeds if isinstance(system, SeedAverage) else [system]
        )
    return {run: format_config(group) for run, group in runs.items()}


def format_config(systems: Sequence[SystemScores]) -> str:
    """Format every setting that the scores of `systems` depend on, with defaults, as YAML for --configfile."""
    stored = {key: value for system in systems for key, value in system.config.items()}
    if variants := {name: value for system in systems for name, value in system.config.get("variants", {}).items()}:
        stored["variants"] = variants
    system_names = defaultdict(list)
    for system in systems:
        system_names[system.experiment].append(system.stored_name)
    # Each recipe has the name of its reader's kind.
    config: ConfigTree = {"recipe": stored.get("reader", {}).get("kind"), "experiments": list(system_names)}
    define: dict[str, ConfigTree] = defaultdict(dict)
    for key, value in sorted(stored.items()):
        if key.startswith("define."):
            _, section, name = key.split(".", maxsplit=2)
            if section == "experiments":
                # Scores do not record the experiment's `table`, so the recipe's is left in effect.
                value = {k: mark_complete(v) if isinstance(v, dict) else v for k, v in value.items()}
                define[section][name] = value | {"systems": system_names[name]}
            else:
                define[section][name] = mark_complete(value) if isinstance(value, dict) else value
        elif key.startswith("noises:"):
            for file in filter(None, (value or {}).values()):
                config["noise_dir"] = str(Path(file).parent)
        elif ":" not in key:
            config[key] = value
    return format_yaml(config | {"define": dict(define)})


def collect_versions(systems: Sequence[SystemScores] = ()) -> dict[str, str]:
    """Collect the versions stored with `systems`, by library. Differing versions are followed by their systems."""
    labels_by_version: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    unrecorded = []
    for system in systems:
        label, path = f"{system.experiment}/{system.system}", system.directory / "versions.json"
        if not path.is_file():
            unrecorded.append(label)
            continue
        for name, version in json.loads(path.read_bytes()).items():
            labels_by_version[name][version].append(label)
    versions = {
        name: ", ".join(
            f"{version} ({format_names(labels)})" if len(by_version) > 1 else version
            for version, labels in by_version.items()
        )
        for name, by_version in labels_by_version.items()
    }
    if unrecorded:
        versions["library versions"] = f"unknown for {format_names(unrecorded)}"
    return {"report written by": f"commit {_get_commit()} on {platform.platform()}"} | versions


def _get_commit() -> str:
    # Only speechread's checkout counts: an installed package may lie inside the user's repository.
    if (REPOSITORY_ROOT / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--abbrev=12", "--exclude=*", "--dirty= with changes"]
        return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True).stdout.strip() or "unknown"
    with suppress(metadata.PackageNotFoundError, KeyError):  # pip records it for an install from git (PEP 610)
        origin = json.loads(metadata.distribution("speechread").read_text("direct_url.json") or "{}")
        return str(origin["vcs_info"]["commit_id"])[:12]
    return "unknown: not installed from git"
