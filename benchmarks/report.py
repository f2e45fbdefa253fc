"""Benchmark results as medians and ratios, in JSON and in Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field
from statistics import median
from typing import Any

from tabulate import tabulate

from benchmarks.accuracy import Accuracy
from benchmarks.measure import ResourceUsage

COLUMNS = (
    "Work",
    "Input",
    "The peer's setting",
    "CPU s",
    "CPU ratio",
    "Wall s",
    "Peak MB",
    "WER",
    "WER difference (95%)",
)


def compute_median_usage(usages: Sequence[ResourceUsage]) -> ResourceUsage:
    """Compute the median of each figure over the repeats `usages`."""
    return ResourceUsage(*map(median, zip(*map(astuple, usages), strict=True)))


@dataclass(frozen=True)
class Timing:
    """Each side's resource usage in each repeat."""

    ours: Sequence[ResourceUsage]
    peer: Sequence[ResourceUsage]

    @property
    def medians(self) -> tuple[ResourceUsage, ResourceUsage]:
        return compute_median_usage(self.ours), compute_median_usage(self.peer)

    @property
    def ratios(self) -> ResourceUsage:
        """The peer's medians over ours."""
        ours, peer = map(astuple, self.medians)
        return ResourceUsage(*(peer_value / our_value for our_value, peer_value in zip(ours, peer, strict=True)))


@dataclass(frozen=True)
class PeerPart:
    """The peer's stages that one setting affects, or that none does."""

    usages: Sequence[ResourceUsage]  # of each repeat
    accuracy: Mapping[str, Accuracy] = field(default_factory=dict)  # by system
    setting: str = ""
    search: str = ""  # the time and WER of each value that was tried


@dataclass(frozen=True)
class BenchmarkResult:
    input: str
    timing: Timing
    accuracy: Mapping[str, Accuracy]  # by system
    remark: str = ""
    peer_setting: str = ""
    decoding: ResourceUsage | None = None  # of decoding the video alone

    @classmethod
    def from_parts(
        cls,
        description: str,
        ours: Sequence[ResourceUsage],
        parts: Sequence[PeerPart],
        remark: str = "",
        decoding: Sequence[ResourceUsage] = (),
    ) -> BenchmarkResult:
        """Compare the repeats `ours` with the peer's `parts`, which run in sequence."""
        peer = [_add_usages(usages) for usages in zip(*(part.usages for part in parts), strict=True)]
        accuracy = {system: value for part in parts for system, value in part.accuracy.items()}
        remark = "; ".join(filter(None, [*(part.search for part in parts), remark]))
        setting = "; ".join(part.setting for part in parts if part.setting)
        decoding_usage = compute_median_usage(decoding) if decoding else None
        return cls(description, Timing(ours, peer), accuracy, remark, setting, decoding_usage)

    @property
    def decoding_multiple(self) -> float | None:
        """Our CPU time over that of decoding alone."""
        return self.timing.medians[0].cpu_seconds / self.decoding.cpu_seconds if self.decoding else None


def _add_usages(usages: Sequence[ResourceUsage]) -> ResourceUsage:
    cpu_seconds, wall_seconds, peaks = zip(*map(astuple, usages), strict=True)
    return ResourceUsage(sum(cpu_seconds), sum(wall_seconds), max(peaks))


def build_json_report(results: Mapping[str, Sequence[BenchmarkResult]]) -> dict[str, Any]:
    """Summarize `results` by workload. A workload's `ratio` is its minimum CPU time ratio over its inputs."""
    summary = {}
    for workload, rows in results.items():
        serialized = [_serialize_result(row) for row in rows]
        summary[workload] = {
            "ratio": min(row["ratio"] for row in serialized),
            "wall_ratio": min(row["wall_ratio"] for row in serialized),
            "wer_significantly_worse": any(a.is_significantly_worse for row in rows for a in row.accuracy.values()),
            "rows": serialized,
        }
    return summary


def format_markdown_report(results: Mapping[str, Sequence[BenchmarkResult]]) -> str:
    """Format `results` as a Markdown table with a row per workload and input, then decoding alone, then the remarks."""
    labelled_rows = [(workload, row) for workload, rows in results.items() for row in rows]
    cells = [_format_cells(workload, row) for workload, row in labelled_rows]
    table = tabulate(cells, COLUMNS, "github", disable_numparse=True)
    remarks = [f"- `{workload}`, {row.input}: {row.remark}" for workload, row in labelled_rows if row.remark]
    decoding = [
        (row.input, row.decoding.cpu_seconds, row.decoding_multiple) for _, row in labelled_rows if row.decoding
    ]
    headers = ("`track`", "Decoding alone, CPU s", "Ours, as a multiple")
    sections = [table, decoding and tabulate(decoding, headers, "github", floatfmt=".1f"), "\n".join(remarks)]
    return "\n\n".join(section for section in sections if section)


def _serialize_result(row: BenchmarkResult) -> dict[str, Any]:
    (ours, peer), ratios = row.timing.medians, row.timing.ratios
    return {
        "input": row.input,
        "ratio": ratios.cpu_seconds,
        "wall_ratio": ratios.wall_seconds,
        "memory_ratio": ratios.peak_megabytes,
        "repeats": len(row.timing.ours),
        "ours": asdict(ours),
        "peer": asdict(peer),
        "wer": {system: asdict(accuracy) for system, accuracy in row.accuracy.items()},
        "peer_setting": row.peer_setting,
        "decoding": row.decoding and asdict(row.decoding),
        "decoding_multiple": row.decoding_multiple,
        "remark": row.remark,
    }


def _format_cells(workload: str, row: BenchmarkResult) -> list[str]:
    (ours, peer), ratios = row.timing.medians, row.timing.ratios
    differences = [accuracy.difference for accuracy in row.accuracy.values()]
    return [
        f"`{workload}`",
        row.input,
        row.peer_setting,
        f"{ours.cpu_seconds:.1f} / {peer.cpu_seconds:.1f}",
        f"{ratios.cpu_seconds:.2f}",
        f"{ours.wall_seconds:.1f} / {peer.wall_seconds:.1f}",
        f"{ours.peak_megabytes:.0f} / {peer.peak_megabytes:.0f}",
        "; ".join(f"{system} {a.our_wer:.1f} / {a.peer_wer:.1f}" for system, a in row.accuracy.items()),
        "; ".join(f"{d.value:+.1f} ({d.low:+.1f} to {d.high:+.1f})" for d in differences),
    ]
