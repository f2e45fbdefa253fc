"""The typed values that identify a job. `str` formats one for a path, and `parse_wildcard` is its inverse."""

from dataclasses import dataclass
from typing import NamedTuple

from speechread.config.condition_files import CLEAN_VIDEO
from speechread.features.front_end import VARIANT_SEPARATOR
from speechread.plan import paths

AUGMENTED_PREFIX, NOISY_PREFIX = "varied", "heard"  # part of the output paths


@dataclass(frozen=True)
class Scope:
    """The utterances that tracks or features cover: by default the corpus; else a fold, or its composed pairs."""

    split: str = ""
    fold: str = ""
    staging: str | None = None

    def __str__(self) -> str:
        template = paths.FOLD_PAIRS if self.staging else paths.FOLD if self.split else paths.SHARED
        return template.format_map(vars(self))


@dataclass(frozen=True)
class Shard:
    index: int = 0
    partition: str = ""  # empty for all utterances of the scope

    def __str__(self) -> str:
        return f"{self.partition}-{self.index}" if self.partition else str(self.index)


@dataclass(frozen=True)
class AugmentedVariant:
    """A rule-based feature of one augmented copy of a system's training data."""

    system: str
    label: str  # one of STORED_COPIES

    def __str__(self) -> str:
        return VARIANT_SEPARATOR.join([AUGMENTED_PREFIX, self.system, self.label])


@dataclass(frozen=True)
class NoisyVariant:
    """A rule-based feature of the dev and test audio in one noise."""

    experiment: str
    noise: str
    snr_db: float | None  # None for an effect chain
    video: str = CLEAN_VIDEO  # for a feature that also reads the video

    @property
    def label(self) -> str:
        return str(self.snr_db)

    def __str__(self) -> str:
        videos = [self.video] * (self.video != CLEAN_VIDEO)
        return VARIANT_SEPARATOR.join([NOISY_PREFIX, self.experiment, self.noise, self.label, *videos])


type Variant = AugmentedVariant | NoisyVariant


class RuleFold(NamedTuple):
    """One model of a user's system. The user's rules see it as their wildcard {fold}."""

    split: str
    fold: str
    subset: str
    stage: str  # `tuned`, or `refit` if it is trained on dev too

    def __str__(self) -> str:
        return VARIANT_SEPARATOR.join(self)


class RuleCondition(NamedTuple):
    """The utterances and the condition of the media that a user's system decodes."""

    subset: str
    video: str = CLEAN_VIDEO
    variant: Variant | None = None

    def __str__(self) -> str:
        return VARIANT_SEPARATOR.join(map(str, filter(None, self)))


class TrackKey(NamedTuple):
    scope: Scope
    tracker: str
    video: str
    shard: Shard


class ScoreKey(NamedTuple):
    experiment: str
    system: str

    @property
    def path(self) -> str:
        return paths.SCORES.format_map(self._asdict())


def parse_wildcard(name: str, value: str) -> str | Scope | Shard | Variant | RuleFold | RuleCondition:
    """Parse the `value` of the Snakemake wildcard `name`. A plain name is returned unchanged."""
    if name == "scope":
        components = value.split("/")
        return Scope(*components[1:3], *components[4:])  # folds/SPLIT/FOLD/pairs/STAGING
    if name == "shard":
        partition, _, index = value.rpartition("-")
        return Shard(int(index), partition)
    if name == "rule_fold":
        return RuleFold(*value.split(VARIANT_SEPARATOR))
    if name == "condition":
        subset, video, *variant = value.split(VARIANT_SEPARATOR, maxsplit=2)
        return RuleCondition(subset, video, _parse_variant(variant[0]) if variant else None)
    return _parse_variant(value) if name == "video" and VARIANT_SEPARATOR in value else value


def _parse_variant(value: str) -> Variant:
    prefix, *fields = value.split(VARIANT_SEPARATOR)
    if prefix == AUGMENTED_PREFIX:
        return AugmentedVariant(*fields)
    experiment, noise, snr_db, *video = fields
    return NoisyVariant(experiment, noise, None if snr_db == "None" else float(snr_db), *video)
