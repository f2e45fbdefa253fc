"""The front end, which maps a clip to a feature stream. It is stored with the features, and in each model."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import Field

from speechread.arrays import Arrays
from speechread.config.settings import Settings, parse_settings
from speechread.corpus.utterance import Utterance
from speechread.features.feature import AnyFeature, AudioFeature, VideoFeature
from speechread.features.store import StreamTable
from speechread.features.stream import Stream
from speechread.files import read_arrays, write_arrays, write_lines
from speechread.tracking.tracker import AnyTracker

Streams = dict[str, Stream]  # of one utterance, by feature name
# A rule-based feature cannot be recomputed in memory, so its noisy and augmented variants are stored as NAME@VARIANT.
VARIANT_SEPARATOR = "@"
SETTINGS_FILE, TRACKER_FILE = "front_end.json", "tracker.npz"


class FrontEndSettings(Settings):
    name: str = Field(description="The feature's key in define.features")
    feature: AnyFeature = Field(description="The feature's settings")
    tracker: AnyTracker | None = Field(None, description="The tracker's settings, for a video feature")


@dataclass(frozen=True)
class FrontEnd:
    settings: FrontEndSettings
    tracker_parameters: Arrays = field(default_factory=dict)

    @property
    def audio_feature(self) -> AudioFeature | None:
        """The feature, if it can be computed from a waveform in memory."""
        feature = self.settings.feature
        return feature if isinstance(feature, AudioFeature) and not self.is_rule_based else None

    @property
    def video_feature(self) -> VideoFeature | None:
        """The feature, if it can be computed from a track in memory."""
        feature = self.settings.feature
        return feature if isinstance(feature, VideoFeature) and not self.is_rule_based else None

    @property
    def is_rule_based(self) -> bool:
        return self.settings.feature.is_rule_based

    def write_files(self, directory: Path) -> None:
        """Write the settings and the tracker's parameters to `directory`."""
        write_lines(directory / SETTINGS_FILE, [self.settings.model_dump_json(indent=1)])
        write_arrays(directory / TRACKER_FILE, [self.tracker_parameters])

    @classmethod
    def from_directory(cls, directory: Path) -> FrontEnd:
        """Read the front end that `write_files` wrote to `directory`."""
        path = directory / SETTINGS_FILE
        settings = parse_settings(FrontEndSettings, path.read_text("utf-8"), str(path))
        if settings.tracker and "patch_format" not in settings.tracker.model_fields_set:  # written by release 0.1.0
            tracker = settings.tracker.model_copy(update={"patch_format": "jpeg"})
            settings = settings.model_copy(update={"tracker": tracker})
        return cls(settings, read_arrays(directory / TRACKER_FILE))


@dataclass(frozen=True)
class UtteranceFeatures:
    utterance: Utterance
    source: Streams | Callable[[], Streams]  # the streams, or a function that reads them

    @property
    def streams(self) -> Streams:
        """The streams by feature name. Stored ones are read on each access, so that a corpus need not fit in memory."""
        return self.source() if callable(self.source) else self.source


def load_front_ends(shards: Iterable[Path]) -> dict[str, FrontEnd]:
    """Load the front ends of the shard directories `shards` by feature name, omitting variants."""
    front_ends = (FrontEnd.from_directory(shard) for shard in {shard.parent: shard for shard in shards}.values())
    return {name: front_end for front_end in front_ends if VARIANT_SEPARATOR not in (name := front_end.settings.name)}


def format_variant_name(name: str, variant: object) -> str:
    """Format the name under which `variant` of the feature `name` is stored."""
    return f"{name}{VARIANT_SEPARATOR}{variant}"


def select_variants(streams: Streams, variant: object) -> Streams:
    """Return `streams`, with each replaced by its stored `variant` if it has one."""
    return {name: streams.get(format_variant_name(name, variant), stream) for name, stream in streams.items()}


def load_utterance_features(shards: Sequence[Path], utterances: Sequence[Utterance]) -> list[UtteranceFeatures]:
    """Index the streams of `utterances` from `shards`, with one item per utterance and stored video condition.

    The shards of one feature and condition have the same parent directory.
    """
    conditions = defaultdict(list)
    for parent in dict.fromkeys(shard.parent for shard in shards):
        condition_shards = [shard for shard in shards if shard.parent == parent]
        name = FrontEnd.from_directory(condition_shards[0]).settings.name
        conditions[name].append(StreamTable(condition_shards))
    samples = []
    for index in range(max(map(len, conditions.values()), default=1)):
        tables = {name: streams[index % len(streams)] for name, streams in conditions.items()}
        samples += [UtteranceFeatures(u, partial(_read_streams, tables, u.id)) for u in utterances]
    return samples


def load_partition_features(
    shards: Sequence[Path], first: Sequence[Utterance], second: Sequence[Utterance]
) -> tuple[list[UtteranceFeatures], list[UtteranceFeatures]]:
    """Apply `load_utterance_features` to the partitions `first` and `second`, with one index of `shards`."""
    utterances = [*first, *second]
    partitions: tuple[list[UtteranceFeatures], list[UtteranceFeatures]] = [], []
    for index, sample in enumerate(load_utterance_features(shards, utterances)):
        partitions[index % len(utterances) >= len(first)].append(sample)
    return partitions


def _read_streams(tables: Mapping[str, StreamTable], utterance_id: str) -> Streams:
    return {name: table[utterance_id] for name, table in tables.items()}
