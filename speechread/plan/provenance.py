"""What a job depends on, as digests of content: code, libraries, settings and source files."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from speechread.config.condition_files import ConditionFileSettings
from speechread.corpus.reader import list_corpus_files
from speechread.features.feature import Feature
from speechread.features.user.user_code import UserCodeSettings
from speechread.plan.code_keys import hash_module, list_code_keys
from speechread.plan.recipe import Definitions, Recipe
from speechread.plan.selection import Selection
from speechread.runtime.digests import DigestCache, hash_value
from speechread.runtime.libraries import get_version

UserJobs = Mapping[str, tuple[Collection[str], Collection[Path]]]  # by output: the rules and source files behind it


class Provenance:
    """A key is `code:MODULE`, `library:DISTRIBUTION`, `file:PATH`, `rule:NAME` for a user's rule, `noises:EXPERIMENT`,
    `weights:FEATURE`, `define.SECTION.NAME` or a top-level setting. A library's digest is its version, and that of
    `corpus` is of its content."""

    def __init__(self, selection: Selection, digest_cache: DigestCache) -> None:
        self._selection, self._digest_cache = selection, digest_cache
        self._user_rules: Mapping[str, object] = {}
        self._user_jobs: UserJobs = {}
        self.compute_digest = cache(self._compute_digest)
        self._list_setting_keys = cache(self._find_setting_keys)

    @cached_property
    def corpus_digests(self) -> dict[Path, str]:
        """The digest of each file that the reader depends on; none if the workflow obtains the corpus."""
        recipe = self._selection.recipe
        return self._digest_cache.hash_files(recipe.reader.list_source_files(recipe.corpus)) if recipe.corpus else {}

    def add_user_rules(self, rules: Mapping[str, object], jobs: UserJobs) -> None:
        """Register the user's `rules` (code and parameters, by rule name) and their `jobs`."""
        self._user_rules, self._user_jobs = rules, jobs

    def get_user_keys(self, output: str) -> set[str]:
        """Return the keys of the user's rules and source files that produce `output`."""
        rules, files = self._user_jobs.get(output, ((), ()))
        return {*(f"rule:{name}" for name in rules), *(f"file:{path.absolute()}" for path in files)}

    def list_step_keys(self, step: str, settings: Collection[str]) -> frozenset[str]:
        """List the keys that `step` depends on directly, given the keys of the `settings` that it receives."""
        return list_code_keys(f"steps.{step}").union(settings, *map(self._list_setting_keys, settings))

    def compute_digests(self, keys: Iterable[str]) -> dict[str, str | None]:
        """Compute the digest of each of `keys`; it is None where the config does not define the key."""
        return {key: self.compute_digest(key) for key in sorted(keys)}

    def dump_settings(self, keys: Iterable[str]) -> dict[str, object]:
        """Dump the settings among `keys` as JSON-compatible data."""
        prefixes = ("code:", "library:", "file:", "rule:", "weights:")
        return {key: self._dump_setting(key) for key in sorted(keys) if not key.startswith(prefixes)}

    def is_current(self, made_from: Mapping[str, str]) -> bool:
        """Check the stored digests `made_from`. A key that the config does not define, such as a system of an
        earlier run, counts as unchanged."""
        return all(self.compute_digest(key) in (digest, None) for key, digest in made_from.items())

    def strip_corpus_directory(self, text: str) -> str:
        """Remove the corpus' directory from the paths in the JSON `text`: a lexicon may move with its corpus."""
        return text.replace(self._corpus_prefix, "$CORPUS/") if self._corpus_prefix else text

    @cached_property
    def _corpus_prefix(self) -> str:
        corpus = self._selection.recipe.corpus
        return json.dumps(f"{corpus if corpus.is_dir() else corpus.parent}{os.sep}")[1:-1] if corpus else ""

    def _find_setting_keys(self, key: str) -> set[str]:
        """Find the files and code that the setting `key` refers to."""
        keys: set[str] = set()
        for node in walk_settings(self._get_setting(key)) if key != "corpus" else ():
            if isinstance(node, Path):
                keys.add(f"file:{node}")
            elif isinstance(node, BaseModel) and "kind" in type(node).model_fields:
                keys |= list_code_keys(type(node).__module__)  # kinds are loaded by name, not by import statements
            if isinstance(node, ConditionFileSettings):
                keys.update(f"file:{path}" for path in node.list_referenced_files())
            if isinstance(node, Feature) and node.list_weight_files():
                keys.add(f"weights:{key.removeprefix('define.features.')}")
            if isinstance(node, UserCodeSettings):
                modules = node.find_imports()
                keys.update(f"file:{path}" for path in (*modules.files.values(), *node.find_data_files()))
                keys.update(*map(list_code_keys, modules.external_names))
        return keys

    def _compute_digest(self, key: str) -> str | None:
        prefix, _, name = key.partition(":")
        if prefix == "code":
            return hash_module(name)
        if prefix == "library":
            return get_version(name) or "not installed"
        if prefix == "rule":
            return hash_value(self._user_rules[name]) if name in self._user_rules else None
        if prefix == "file":
            return self._hash_path(Path(name))
        if prefix == "weights":
            feature = self._selection.define.features.get(name)
            digests = self._digest_cache.hash_files(feature.list_weight_files() if feature else ())
            return hash_value([(path.name, digest) for path, digest in digests.items()]) if digests else None
        if key == "corpus" and (corpus := (recipe := self._selection.recipe).corpus):
            return hash_value(recipe.reader.describe_corpus(corpus, self.corpus_digests))
        if self._get_setting(key) is None and (prefix == "noises" or key.startswith("define.")):
            return None
        return hash_value(self.strip_corpus_directory(json.dumps(self._dump_setting(key))))

    def _hash_path(self, path: Path) -> str:
        """Hash the names, relative to `path`, and the content of its files."""
        digests = self._digest_cache.hash_files(list_corpus_files(path) if path.is_dir() else [path])
        prefix = f"{path if path.is_dir() else path.parent}{os.sep}"
        return hash_value([(str(file).removeprefix(prefix), digest) for file, digest in digests.items()])

    def _dump_setting(self, key: str) -> object:
        # Choosing an experiment's systems or laying out its table changes no score.
        excluded_fields = {"systems", "table"} if key.startswith("define.experiments.") else None
        return to_jsonable_python(self._get_setting(key), exclude=excluded_fields)

    def _get_setting(self, key: str) -> object:
        """Return None for an undefined `key`: stored keys may come from another config or release."""
        recipe = self._selection.recipe
        if key.startswith("define."):
            _, section, name = key.split(".", maxsplit=2)
            return getattr(recipe.define, section).get(name) if section in Definitions.model_fields else None
        if key.startswith("noises:"):
            # A run that neither has this experiment nor names a noise_dir does not define its noises.
            is_defined = key.removeprefix("noises:") in recipe.experiments or recipe.noise_dir
            return self._selection.noises if is_defined else None
        return getattr(recipe, key) if key in Recipe.model_fields else None


def walk_settings(value: object) -> Iterator[object]:
    """Yield `value`, and every value that it contains."""
    yield value
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, Mapping | tuple | list):
        for child in value.values() if isinstance(value, Mapping) else value:
            yield from walk_settings(child)
