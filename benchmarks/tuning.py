"""The search for the peer's fastest setting whose WER is not significantly worse than ours."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from benchmarks.accuracy import Accuracy
from benchmarks.measure import JobFailedError, ResourceUsage

type Accuracies = Mapping[str, Accuracy]  # by system


@dataclass(frozen=True)
class Setting:
    """One of the peer's settings."""

    name: str
    values: tuple[float, ...]  # from the fastest to the most accurate
    initial_value: float  # the search starts here; a good guess only saves time


@dataclass(frozen=True)
class PeerRun:
    value: float
    usage: ResourceUsage
    accuracy: Accuracies

    @property
    def wers(self) -> list[float]:
        return [accuracy.peer_wer for accuracy in self.accuracy.values()]

    @property
    def is_acceptable(self) -> bool:
        return not any(accuracy.is_peer_significantly_worse for accuracy in self.accuracy.values())


def search_setting(setting: Setting, run_peer: Callable[[float], PeerRun]) -> tuple[PeerRun, str]:
    """Step `setting` toward faster values until one is not acceptable, or toward more accurate ones until one is.

    Returns:
        The fastest acceptable run, or the fastest run if none is acceptable; and a description of all runs.
    """
    start = setting.values.index(setting.initial_value)
    try:
        runs = [run_peer(setting.initial_value)]
    except JobFailedError:  # Kaldi fails if a beam leaves no path in any utterance
        if not (slower_values := setting.values[start + 1 :]):
            raise
        return search_setting(Setting(setting.name, slower_values, slower_values[0]), run_peer)
    if runs[0].is_acceptable:
        with suppress(JobFailedError):
            for value in reversed(setting.values[:start]):
                runs.insert(0, run_peer(value))
                if not runs[0].is_acceptable:
                    break
    else:
        for value in setting.values[start + 1 :]:
            runs.append(run_peer(value))
            if runs[-1].is_acceptable or runs[-1].wers == runs[-2].wers:  # equal WERs: the setting is not the cause
                break
    selected = min(runs, key=lambda run: (not run.is_acceptable, run.usage.cpu_seconds))
    return selected, f"{setting.name} " + ", ".join(map(_describe_run, runs))


def _describe_run(run: PeerRun) -> str:
    wers = ", ".join(f"{wer:.1f}" for wer in run.wers)
    return f"{run.value:g} ({run.usage.cpu_seconds:.1f} s, WER {wers}{'' if run.is_acceptable else ', worse'})"
