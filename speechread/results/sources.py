"""The paths of a system's inputs. They are stored with its scores, so the report and the export need no config."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import Field

from speechread.config.settings import Settings, parse_settings
from speechread.files import read_lines, write_lines
from speechread.systems.stages import find_model

SOURCES_FILE = "sources.json"


class FoldSources(Settings):
    """One test set's model and data in one fold."""

    test_set: str = Field(description="The test set's name")
    name: str = Field(description="The fold's name")
    split: Path = Field(description="The parent of the data directories train, dev and test")
    models: Path = Field(description="The output of tune_system or fuse_decisions")
    features: tuple[Path, ...] = Field(default=(), description="Feature shards of the development and test utterances")
    train_features: tuple[Path, ...] = Field(default=(), description="Feature shards of the training utterances")
    train_tasks: tuple[str, ...] = Field(default=(), description="The corpus tasks used in training; empty for all")
    test_tasks: tuple[str, ...] = Field(default=(), description="The corpus tasks that are tested; empty for all")

    @property
    def model(self) -> Path:
        return find_model(self.models)

    def read_speakers(self, partition: str) -> dict[str, str]:
        """Read the utt2spk of `partition`: train, dev or test."""
        return read_utt2spk(self.split / partition)


class ScoreSources(Settings):
    data: Path | None = Field(default=None, description="The whole corpus' data directory")
    folds: tuple[FoldSources, ...] = Field(default=(), description="An entry for each test set and fold")
    tracks: dict[str, tuple[Path, ...]] = Field(
        default={}, description="Track shards of the unmodified video, by tracker"
    )

    def save(self, directory: Path, staging_directory: Path) -> None:
        """Write sources.json in `staging_directory`, with paths relative to `directory`, so that `out` can move."""
        relative = self._map_paths(lambda path: path.resolve().relative_to(directory.resolve(), walk_up=True))
        write_lines(staging_directory / SOURCES_FILE, [relative.model_dump_json(indent=1)])

    @classmethod
    def load(cls, directory: Path) -> ScoreSources:
        """Read the sources.json of the score `directory`, with absolute paths."""
        file = directory / SOURCES_FILE
        sources: ScoreSources = parse_settings(ScoreSources, file.read_text("utf-8"), str(file))
        return sources._map_paths(lambda path: (directory / path).resolve())

    def _map_paths(self, convert_path: Callable[[Path], Path]) -> Self:
        def convert_value(value: object) -> object:
            if isinstance(value, dict):
                return {key: convert_value(item) for key, item in value.items()}
            if isinstance(value, tuple):
                return [convert_value(item) for item in value]
            return convert_path(value) if isinstance(value, Path) else value

        return self.model_validate(convert_value(self.model_dump()))


def read_utt2spk(data_dir: Path) -> dict[str, str]:
    """Map each utterance id in `data_dir` to its speaker."""
    return {fields[0]: fields[1] for line in read_lines(data_dir / "utt2spk") if (fields := line.split())}
