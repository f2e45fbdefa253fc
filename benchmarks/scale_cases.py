"""The cases of `scale`. Those on GRID share one finished run of the experiment `seen`."""

import csv
import json
import re
import shlex
import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from heapq import nlargest
from pathlib import Path
from statistics import median
from typing import Any

import av

from benchmarks import grid, scale_inputs
from benchmarks.bench import BenchmarkRunner, build_fresh_workflow, build_step_command, build_workflow_command
from benchmarks.large_vocabulary import write_large_vocabulary
from benchmarks.measure import CORES, ResourceUsage
from benchmarks.peers import find_data_directory
from speechread.corpus.data_dir import read_data_dir, write_data_dir
from speechread.files import read_lines, write_directory_atomically
from speechread.plan import paths
from speechread.scoring.errors import count_errors

PAPERS_AND_DEFAULTS = ["noise", "differences", "features", "baseline", "continuous", "confusion", "identify", "fusion"]
LONG_MINUTES = 30
MAX_MEGABYTES = 1000
MAX_LOMBARD_CPU_SECONDS = 500
MAX_LOMBARD_MEGABYTES = 1500
MAX_DECODING_MEGABYTES = 2000
COMMAND = (sys.executable, "-c", "from speechread.cli import main; main()")  # what the installed script runs


@dataclass(frozen=True)
class Measurement:
    measure: str
    value: float
    limit: float | None = None

    @property
    def cells(self) -> list[str]:
        value, limit = (f"{number:.{0 if number >= 100 else 2}f}" for number in (self.value, self.limit or 0))
        if self.limit is None:
            return [self.measure, value, "", ""]
        return [self.measure, value, limit, "yes" if self.value <= self.limit else "no"]


@dataclass
class Cases:
    runner: BenchmarkRunner
    fraction: float
    systems: list[str]  # of the default experiment; all if empty

    def measure_recognition(self) -> list[Measurement]:
        """Measure the median wall time of `speechread recognize` on one clip, for each model."""
        measurements = []
        for model in self._models:
            stages = [[shlex.join([*COMMAND, "recognize", "--model", str(model), str(self._clip)])]]
            seconds = median(self.runner.run_installed(stages.copy).wall_seconds for _ in range(5))
            limit = scale_inputs.CLIP_SECONDS / 2
            measurements.append(Measurement(f"wall s, `{model.name}` on a 3 s clip", seconds, limit))
        return measurements

    def measure_new_feature(self) -> list[Measurement]:
        """Measure the rerun after a DCT of another size is added to the finished run."""
        out, _ = self._baseline_run
        config = self._build_seen_config(self._sample, out.name)
        config["systems"] = ["wider_dct"]
        config["define"] |= {
            "features": {"wider_dct": {"like": "dct_mesh", "size": 24, "block": 7}},
            "systems": {"wider_dct": {"like": "dct_mesh", "feature": "wider_dct"}},
            "experiments": {"seen": {"systems": ["wider_dct"]}},
        }
        previous_jobs, usage = _read_jobs(out), self.runner.run_stages([[build_workflow_command(config)]])
        rerun_count = sum(rule in ("prepare_data", "track_lips") for rule, *_ in _read_jobs(out) - previous_jobs)
        return [Measurement("jobs that decode video again", rerun_count, 0), Measurement("wall s", usage.wall_seconds)]

    def measure_long_recording(self) -> list[Measurement]:
        """Measure each command's peak memory on a long recording, and on one of a tenth of its duration."""
        measurements = []
        original, model = read_data_dir(self._baseline_run[0] / paths.DATA)[0], self._models[-1]
        for minutes in (LONG_MINUTES * self.fraction / 10, LONG_MINUTES * self.fraction):
            directory = self.runner.directory / f"{minutes:g}_minutes"
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            video = scale_inputs.loop_clip(self._clip, directory / "long.mkv", 60 * minutes)
            recording, tracks = replace(original.recording, video=video), directory / "tracks.npz"
            write_data_dir(directory / "data", [replace(original, recording=recording, start=0, end=60 * minutes)])
            dct = {"name": "dct", "feature": {"kind": "dct"}, "tracker": {"kind": "mesh"}}
            commands = {
                f"`recognize` with `{model.name}`": shlex.join([*COMMAND, "recognize", f"--model={model}", str(video)]),
                "`track_lips`": build_step_command("track_lips", tracks, data=directory / "data"),
                "`make_features`": build_step_command("make_features", directory / "dct", front_end=dct, tracks=tracks),
            }
            for name, script in commands.items():
                usage = self.runner.run_installed([[script]].copy)
                measurements.append(Measurement(f"peak MB, {name}, {minutes:g} minutes", usage.peak_megabytes))
        return sorted(measurements, key=lambda measurement: measurement.measure.rpartition(",")[0])

    def measure_oversubscription(self) -> list[Measurement]:
        """Compare the wall time of 8 parallel jobs with that of one job per core."""
        config = self._build_seen_config(self._sample, "eight_jobs")
        baseline = self._baseline_run[1]
        usage = self.runner.run_installed(lambda: build_fresh_workflow(config, cores=8))
        return [
            Measurement(f"wall time at -j8 over that at -j{CORES}", usage.wall_seconds / baseline.wall_seconds, 1.1)
        ]

    def measure_tenfold_corpus(self) -> list[Measurement]:
        """Compare the default run on Lombard GRID, in one noise, with that on ten copies of it in every partition."""
        configs: list[dict[str, Any]] = []
        for name, copy_count in (("lombard_grid", 1), ("tenfold", 10)):
            directory = self.runner.directory
            if not (corpus := directory / f"{name}_corpus_{self.fraction:g}").exists():
                with write_directory_atomically(corpus) as staging:
                    scale_inputs.replicate_lombard_grid(staging, self.fraction, copy_count)
            config = {"recipe": "lombard_grid", "corpus": corpus, "out": directory / name}
            config |= {
                "noise_dir": find_data_directory() / "noise",
                "define": {"experiments": {"unseen": {"noises": ["babble"]}}},
                "reader": scale_inputs.build_lombard_reader(copy_count),
            }
            configs.append(config | ({"systems": self.systems} if self.systems else {}))
        baseline = self.runner.run_installed(lambda: build_fresh_workflow(configs[0]))
        planning = self.runner.run_stages([[build_workflow_command(configs[1], "--dry-run")]])
        usage = self.runner.run_stages(build_fresh_workflow(configs[1]))
        return [
            Measurement("CPU s, Lombard GRID", baseline.cpu_seconds, MAX_LOMBARD_CPU_SECONDS),
            Measurement("CPU time of ten times the clips over that", usage.cpu_seconds / baseline.cpu_seconds, 11),
            Measurement("wall s, Lombard GRID", baseline.wall_seconds),
            Measurement("wall time of ten times the clips over that", usage.wall_seconds / baseline.wall_seconds, 11),
            Measurement("peak MB, Lombard GRID", baseline.peak_megabytes, MAX_LOMBARD_MEGABYTES),
            Measurement("peak MB, ten times the clips", usage.peak_megabytes, MAX_LOMBARD_MEGABYTES),
            Measurement("planning s, ten times the clips", planning.wall_seconds),
            Measurement("clips reused from another copy", _count_reused_clips(configs[1]["out"]), 0),
            *_measure_slowest_rules(configs[1]["out"]),
        ]

    def measure_cuave(self) -> list[Measurement]:
        """Measure the CUAVE recipe on a generated corpus of CUAVE's size."""
        generator = scale_inputs.build_cuave_reader(self.fraction)
        if not (corpus := self.runner.directory / f"cuave_corpus_{self.fraction:g}").exists():
            self.runner.run_stages([[build_step_command("obtain_corpus", corpus, reader=generator, workers=CORES)]])
        config: dict[str, Any] = {"recipe": "cuave", "corpus": corpus, "out": self.runner.directory / "cuave"}
        splits = scale_inputs.build_cuave_splits(generator["talker_count"])
        config |= {"experiments": PAPERS_AND_DEFAULTS, "define": {"splits": splits}}
        usage = self.runner.run_stages(build_fresh_workflow(config))
        video_seconds = sum(map(_read_duration, corpus.glob("*.mpg")))
        return [
            Measurement(f"wall s, for {video_seconds:.0f} s of video", usage.wall_seconds, video_seconds / 5),
            Measurement("peak MB", usage.peak_megabytes, MAX_MEGABYTES),
            *_measure_slowest_rules(config["out"]),
        ]

    def measure_large_vocabulary(self) -> list[Measurement]:
        """Measure `speechread recognize --lm` on AN4's test set, with a generated lexicon and trigram."""
        an4, out = find_data_directory() / "an4", self.runner.directory / "large_vocabulary"
        lexicon, lm, system = out.with_suffix(".dic"), out.with_suffix(".arpa"), (*self.systems, "audio_gmm")[0]
        ngram_count = write_large_vocabulary(an4, lexicon, lm, self.fraction)
        config = {"recipe": "custom", "corpus": an4 / "clips.csv", "out": out, "lexicon": lexicon, "systems": [system]}
        config |= {"grammar": {"kind": "loop"}, "define": {"experiments": {"given": {"noises": [], "snrs": []}}}}
        self.runner.run_stages(build_fresh_workflow(config))
        tests = [row for row in csv.DictReader(read_lines(an4 / "clips.csv")) if row["split"] == "test"]
        clips, transcript = [an4 / row["file"] for row in tests], out.with_suffix(".txt")
        arguments = ["recognize", f"--model={out / 'export' / 'given' / system}", f"--lm={lm}", *map(str, clips)]
        usage = self.runner.run_installed([[f"{shlex.join([*COMMAND, *arguments])} > {transcript.name}"]].copy)
        references = [row["text"].lower().split() for row in tests]
        hypotheses = [line.partition("\t")[2].split() for line in read_lines(transcript)]
        error_count = sum(count_errors(*pair).errors for pair in zip(references, hypotheses, strict=True))
        return [
            Measurement("n-grams", ngram_count),
            Measurement("CPU s per s of audio", usage.cpu_seconds / sum(map(_read_duration, clips)), 0.2),
            Measurement("peak MB", usage.peak_megabytes, MAX_DECODING_MEGABYTES),
            Measurement("WER, with untuned weights", 100 * error_count / sum(map(len, references))),
        ]

    def _build_seen_config(self, corpus: Path, name: str) -> dict[str, Any]:
        min_utterances = round(self.fraction * grid.load_recipe()["define"]["splits"]["seen"]["least_utterances"])
        config = {"recipe": "grid", "corpus": corpus, "out": self.runner.directory / name, "experiments": ["seen"]}
        system_selection = {"systems": self.systems} if self.systems else {}
        return config | system_selection | {"define": {"splits": {"seen": {"least_utterances": min_utterances}}}}

    @cached_property
    def _sample(self) -> Path:
        return scale_inputs.sample_grid(self.runner.directory / f"sample_{self.fraction:g}", self.fraction)

    @cached_property
    def _baseline_run(self) -> tuple[Path, ResourceUsage]:
        config = self._build_seen_config(self._sample, "seen")
        return config["out"], self.runner.run_installed(lambda: build_fresh_workflow(config))

    @cached_property
    def _models(self) -> list[Path]:
        directory = self._baseline_run[0] / "export" / "seen"
        return [directory / name for name in self.systems or ("audio", "lips", "fused")]

    @property
    def _clip(self) -> Path:
        return min((self._sample / grid.SPEAKER).glob("*.mp4"))


def _read_jobs(out: Path) -> set[tuple[str, float, float]]:
    """Read each finished job's rule, start time and end time from Snakemake's metadata."""
    records = (json.loads(path.read_bytes()) for path in (out / ".snakemake" / "metadata").rglob("*") if path.is_file())
    return {(record["rule"], record["starttime"], record["endtime"]) for record in records}


def _count_reused_clips(out: Path) -> int:
    """Sum the reused clips that the tracking and feature jobs under `out` report in their logs."""
    logs = "".join(path.read_text("utf-8") for path in (out / "logs" / paths.SHARED).rglob("*.log"))
    counts = re.findall(r"clips computed, (\d+) reused", logs)
    assert counts, "no log has the output of `ShardCache.format_counts`"
    return sum(map(int, counts))


def _measure_slowest_rules(out: Path) -> list[Measurement]:
    totals: dict[str, float] = defaultdict(float)
    for rule, start, end in _read_jobs(out):
        totals[rule] += end - start
    return [Measurement(f"s in jobs of `{rule}`", totals[rule]) for rule in nlargest(5, totals, key=totals.__getitem__)]


def _read_duration(path: Path) -> float:
    with av.open(path) as container:
        return (container.duration or 0) / av.time_base
