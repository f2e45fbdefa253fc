"""The typed config. docs/config.md is generated from these classes."""

import sys
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from speechread.config.condition_files import CLEAN_VIDEO
from speechread.config.layers import build_config
from speechread.config.settings import Name, Settings, TupleOf, UserPath, parse_settings
from speechread.config.variants import SystemVariant
from speechread.corpus.grammar import AnyGrammar
from speechread.corpus.pairing import PairMode
from speechread.corpus.reader import AnyReader, ReaderRequest
from speechread.corpus.splits import AnySplit
from speechread.corpus.words import Word
from speechread.errors import SpeechreadError
from speechread.evaluation.adaptation_protocol import AdaptationProtocol
from speechread.evaluation.verification_protocol import VerificationProtocol
from speechread.features.feature import AnyFeature
from speechread.media.conditions.video_conditions import AnyVideoCondition
from speechread.plan.places import WORKFLOW
from speechread.report.layout import TableLayout
from speechread.scoring.outcomes import Task
from speechread.systems.system import AnySystem
from speechread.tracking.tracker import AnyTracker

RECIPES = WORKFLOW / "recipes"


class Subset(Settings):
    """A selection of a split's utterances and video conditions."""

    tasks: TupleOf[Name] = Field((), description="The corpus' tasks to keep, such as still or moving; all if empty")
    video: TupleOf[Name] = Field(
        (CLEAN_VIDEO,), min_length=1, description="Entries of define.video. Training uses one copy per condition"
    )
    pairs: PairMode | None = Field(None, description="Test on composed two-speaker clips; see docs/recipes.md")


class TestSet(Settings):
    task: Task = Field("transcribe", description="The recognition task; see docs/recipes.md")
    train: Name = Field("all", description="The entry of define.subsets to train on")
    test: Name = Field("all", description="The entry of define.subsets for the dev and test sets")
    systems: TupleOf[Name] = Field((), description="Only these of the experiment's systems; all if empty")
    by_task: TupleOf[Name] = Field(
        (), description="Also score each of these tasks of the corpus separately, as a test set of that name"
    )
    phones_from: Name | None = Field(None, description="For the task phones: the system that aligns the references")
    adaptation: AdaptationProtocol | None = Field(
        None, description="Adapt to each dev and test speaker, and score that speaker's other sentences"
    )
    verification: VerificationProtocol | None = Field(None, description="For the task verify: enrollments and trials")


class Experiment(Settings):
    split: Name = Field(description="An entry of define.splits")
    systems: TupleOf[Name] = Field(min_length=1, description="Entries of define.systems")
    stand_ins: dict[Name, Name] = Field({}, description="Maps a system's name to the definition used here")
    test_sets: dict[Name, TestSet] = Field({"test": TestSet()}, min_length=1, description="Test sets, by name")
    noises: TupleOf[Name] = Field((), description="Files of noise_dir, or generated noises; `all` for every one")
    snrs: TupleOf[float] = Field((), description="SNRs in dB, for each noise. Clean audio is always tested too")
    effects: TupleOf[Name] = Field((), description="Entries of define.effects")
    table: TableLayout = Field(TableLayout(), description="The layout of the result table")


class Definitions(Settings):
    trackers: dict[Name, AnyTracker] = Field({}, description="Lip trackers, by name")
    features: dict[Name, AnyFeature] = Field({}, description="Audio and video features, by name")
    systems: dict[Name, AnySystem] = Field({}, description="Recognition systems, by name")
    splits: dict[Name, AnySplit] = Field({}, description="Splits of the corpus into train, dev and test, by name")
    subsets: dict[Name, Subset] = Field({}, description="Subsets of a split, by name")
    video: dict[Name, AnyVideoCondition] = Field({}, description="Video conditions, by name")
    effects: dict[Name, str] = Field({}, description="SoX effect chains in its command-line syntax, by name")
    experiments: dict[Name, Experiment] = Field({}, description="Experiments, by name")


class Recipe(Settings):
    recipe: Name = Field(description="A subdirectory of recipes/; demo by default")
    corpus: UserPath | None = Field(
        None, description="The corpus' directory or table; downloaded or generated if unset"
    )
    test_corpus: UserPath | None = Field(None, description="For recipe=custom: test on this corpus instead")
    folds: Annotated[int, Field(ge=1, le=100)] | Literal["speakers"] | None = Field(
        None, description="For recipe=custom: the number of folds (1 for a single split), or one per speaker"
    )
    out: UserPath = Field(description="The output directory; exp/<recipe> by default")
    noise_dir: UserPath | None = Field(None, description="A directory of noise files; generated noise if unset")
    face_models: UserPath | None = Field(None, description="A directory of face models, instead of the cache")
    experiments: TupleOf[Name] = Field(min_length=1, description="Which experiments to run")
    systems: TupleOf[Name] = Field((), description="Run only these; one that no selected experiment lists runs in all")
    seed: int = Field(0, description="The random seed for noise, video conditions and training; it can be swept")
    shards: int = Field(8, ge=1, le=1000, description="The number of tracking and feature jobs, as Kaldi's --nj")
    reader: AnyReader = Field(description="The reader for the corpus' format")
    grammar: AnyGrammar = Field(description="The decoding grammar")
    lm: Literal["train"] | UserPath | None = Field(
        None, description="A language model as the grammar: an ARPA file, or `train` to estimate one from the text"
    )
    lexicon: UserPath | None = Field(None, description="A pronunciation lexicon, for phone models")
    keywords: TupleOf[Word] = Field((), description="The words that keyword_error counts")
    cut_words: TupleOf[Word] = Field((), description="The words of the task cut_words; all if empty")
    check_labels: bool = Field(True, description="Rank the utterances by how badly their texts fit, for the report")
    define: Definitions = Field(description="Named definitions that other settings refer to")
    variants: dict[Name, SystemVariant] = Field(
        {}, description="Each system's `like` and swept values. They are derived, so only a resolved config has them"
    )

    def get_variant(self, system: str) -> SystemVariant:
        """Return the `like` and the swept values of the entry `system` of define.systems."""
        return self.variants.get(system) or SystemVariant(origin=system)

    def get_training_seed(self, system: str) -> int:
        """Return the seed of the entry `system` of define.systems, which is `seed` unless that is swept."""
        return self.seed if (seed := self.get_variant(system).seed) is None else seed


def load_recipe(user_config: Mapping[str, Any]) -> Recipe:
    """Merge `user_config` (Snakemake's `config`) over its recipe and the base config, and validate the result."""
    if str(WORKFLOW) not in sys.path:  # it contains `local`, which an installed package does not put on the path
        sys.path.insert(0, str(WORKFLOW))
    # The user's definitions may extend the reader's suggested settings, so those are computed first.
    top_level: Recipe = parse_settings(Recipe, build_config(RECIPES, {**user_config, "define": None}) | {"define": {}})
    request = ReaderRequest(**{field.name: getattr(top_level, field.name) for field in fields(ReaderRequest)})
    if top_level.lm:
        user_config = {**user_config, "grammar": _build_lm_grammar(top_level.lm, user_config.get("grammar") or {})}
    recipe: Recipe = parse_settings(
        Recipe, build_config(RECIPES, user_config, top_level.reader.suggest_settings(request))
    )
    experiments = dict(recipe.define.experiments)
    for name, description in recipe.reader.review_recipe(recipe).items():
        table = experiments[name].table
        table = table.model_copy(update={"remark": f"{description} {table.remark}".strip()})
        experiments[name] = experiments[name].model_copy(update={"table": table})
    return recipe.model_copy(update={"define": recipe.define.model_copy(update={"experiments": experiments})})


def _build_lm_grammar(lm: Literal["train"] | Path, user_grammar: Mapping[str, Any]) -> dict[str, Any]:
    """Build the grammar's settings that `lm` stands for, with any further ones from `user_grammar`."""
    grammar = {"kind": "ngram"} if lm == "train" else {"kind": "arpa", "file": str(lm)}
    if "file" in user_grammar or user_grammar.get("kind", grammar["kind"]) != grammar["kind"]:
        raise SpeechreadError("lm and grammar both define the word sequences; give only one of them")
    return {**user_grammar, **grammar}
