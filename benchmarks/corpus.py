"""The directory layout of a benchmark corpus and its outputs."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.bench import BenchmarkRunner, build_step_command, build_workflow_command
from benchmarks.measure import CORES
from speechread.corpus.data_dir import read_data_dir
from speechread.corpus.utterance import Utterance
from speechread.plan import paths

MFCC = {"name": "mfcc", "feature": {"kind": "mfcc"}}
EXPERIMENT = "benchmark"  # also the name of its split
DEFAULT_SYSTEM_CLIPS = 400  # of a corpus, of which a quarter are for development and test


@dataclass(frozen=True)
class Corpus:
    """Clips with their data directories and split. Outputs go in the same directory."""

    directory: Path
    recipe: str = "custom"  # also the kind of its reader
    reader: dict[str, Any] = field(default_factory=dict)  # the reader's settings
    split_settings: dict[str, Any] = field(default_factory=dict)

    @property
    def clips(self) -> Path:
        return self.directory / "clips"

    @property
    def split(self) -> Path:
        return self.directory / "split"

    @property
    def mfcc_shards(self) -> list[Path]:
        return [self.directory / "mfcc" / str(shard) for shard in range(CORES)]

    def read_utterances(self, *partitions: str) -> list[Utterance]:
        """Read the utterances of the split's `partitions`."""
        return [utterance for partition in partitions for utterance in read_data_dir(self.split / partition)]

    def prepare_data(self, runner: BenchmarkRunner, reader_overrides: dict[str, Any] | None = None) -> None:
        """Read `clips`, split them and compute their MFCCs, untimed."""
        data, reader = self.directory / "data", {"kind": self.recipe, **self.reader, **(reader_overrides or {})}
        options = {"reader": reader, "corpus": self.clips, "audio": self.directory / "audio", "workers": CORES}
        split_command = build_step_command("split_data", self.split, data=data, split=self.split_settings)
        runner.run_stages([[build_step_command("prepare_data", data, **options)]])
        runner.run_stages([[*self.build_mfcc_jobs(data), split_command]])

    def build_config(self, out: Path, experiment: dict[str, Any], **definitions: object) -> dict[str, Any]:
        """Configure a run into `out` of `experiment` on this corpus' split, with further `definitions`."""
        define = {
            "splits": {EXPERIMENT: self.split_settings},
            "experiments": {EXPERIMENT: {"split": EXPERIMENT, **experiment}},
            **definitions,
        }
        config = {"recipe": self.recipe, "reader": self.reader, "corpus": str(self.clips), "out": str(out)}
        return config | {"experiments": [EXPERIMENT], "define": define}

    @property
    def default_run(self) -> Path:
        """The `out` of `ensure_exported_model`."""
        return self.directory / "default_systems"

    def ensure_exported_model(self, runner: BenchmarkRunner, *systems: str) -> Path:
        """Train the recipe's `systems`, untimed, and return the exported model of the last."""
        config = self.build_config(self.default_run, {"systems": systems})
        runner.run_stages([[build_workflow_command(config)]])
        return self.default_run / paths.EXPORT.format(experiment=EXPERIMENT, system=systems[-1])

    def build_mfcc_jobs(self, data: Path) -> list[str]:
        """Build one feature extraction command per shard of the data directory `data`."""
        build_command = partial(build_step_command, "make_features", front_end=MFCC, data=data, shards=CORES)
        return [build_command(out, shard=shard) for shard, out in enumerate(self.mfcc_shards)]
