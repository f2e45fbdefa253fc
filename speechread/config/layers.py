"""Merging the layers of a config: the base, the recipe (and those it extends), then the user's settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from speechread.config.sweeps import expand_sweeps
from speechread.config.variant_base import split_single_stream_settings
from speechread.config.variants import SystemVariant
from speechread.errors import SpeechreadError, format_unknown
from speechread.text_files import read_text

ConfigTree = dict[str, Any]
DEFAULT_RECIPE = "demo"


def build_config(
    recipes_directory: Path, user_config: Mapping[str, Any], corpus_defaults: ConfigTree | None = None
) -> ConfigTree:
    """Merge the layers into plain data, with every `like` resolved and every sweep expanded.

    Args:
        recipes_directory: Contains base.yaml and one directory per recipe.
        user_config: The top layer. Its `recipe` selects the recipe.
        corpus_defaults: A reader's layer, between the recipe and `user_config`.

    Returns:
        The config. Its `variants` describe each system that is swept, or has a `like` in `user_config`.
    """
    recipe = str(user_config.get("recipe", DEFAULT_RECIPE)).lower()  # users write GRID and CUAVE
    config = merge_layers(_read_layer(recipes_directory / "base.yaml"), _read_recipe(recipes_directory, recipe))
    config = merge_layers(config, {"out": f"exp/{recipe}", **(corpus_defaults or {})})
    config = merge_layers(config, {**user_config, "recipe": recipe})
    user_parents = _collect_system_parents(user_config)
    if isinstance(define := config.get("define"), dict) and isinstance(define.get("systems"), dict):
        define["systems"] = merge_layers(*split_single_stream_settings(define["systems"]))
    parents = _collect_system_parents(config)
    if isinstance(define, dict):
        for section, entries in define.items():
            if isinstance(entries, dict):
                define[section] = {name: _resolve_like(section, entries, (name,)) for name in entries}
    config, variants = expand_sweeps(_remove_nulls(config))
    for name in user_parents:
        baselines = [user_parents[name]]
        while baselines[-1] in parents:  # `_resolve_like` has rejected cycles
            baselines.append(parents[baselines[-1]])
        swept = {key: variant for key, variant in variants.items() if variant.origin == name}
        for key, variant in (swept or {name: SystemVariant(origin=name)}).items():
            variants[key] = variant.model_copy(update={"baselines": tuple(baselines)})
    derived = {name: variant.model_dump(exclude_defaults=True) for name, variant in variants.items()}
    return merge_layers(config, {"variants": derived}) if derived else config


def merge_layers(lower: Mapping[str, Any], upper: Mapping[str, Any]) -> ConfigTree:
    """Merge `upper` over `lower`. A list, or an entry that changes `kind` or has `like`, is replaced whole."""
    if "like" in upper or ("kind" in lower and upper.get("kind", lower["kind"]) != lower["kind"]):
        lower = {}
    result = dict(lower)
    for key, value in upper.items():
        lower_value = lower.get(key)
        if isinstance(value, Mapping):
            result[key] = merge_layers(lower_value if isinstance(lower_value, Mapping) else {}, value)
        else:
            result[key] = value
    return result


def mark_complete(settings: Mapping[str, Any]) -> ConfigTree:
    """Add `like: null`, by which `settings` replace those of the lower layers and are not merged with them."""
    return {"like": None, **settings}


def format_yaml(config: ConfigTree) -> str:
    """Format `config` as YAML, preserving the order of its keys."""
    return yaml.safe_dump(config, allow_unicode=True, sort_keys=False, default_flow_style=None, width=110)


def _collect_system_parents(config: Mapping[str, Any]) -> dict[str, str]:
    """Map each system of `config`, which is not yet validated, to the one that it is `like`."""
    match config:
        case {"define": {"systems": {**systems}}}:
            entries = ((name, entry) for name, entry in systems.items() if isinstance(entry, Mapping))
            return {str(name): entry["like"] for name, entry in entries if entry.get("like")}
    return {}


def _remove_nulls(tree: ConfigTree) -> ConfigTree:
    """Remove null values, which reset a setting or delete an entry. This must run after `like` is resolved."""
    non_null = {key: value for key, value in tree.items() if value is not None}
    return {key: _remove_nulls(value) if isinstance(value, dict) else value for key, value in non_null.items()}


def _read_recipe(recipes_directory: Path, name: str) -> ConfigTree:
    recipe_names = [path.parent.name for path in recipes_directory.glob("*/config.yaml")]
    if name not in recipe_names:
        raise SpeechreadError(f"recipe: {format_unknown('recipe', name, recipe_names)}")
    layer = _read_layer(recipes_directory / name / "config.yaml")
    parent = layer.pop("extends", None)
    return merge_layers(_read_recipe(recipes_directory, parent), layer) if parent else layer


def read_yaml(path: Path) -> ConfigTree:
    """Read the YAML file at `path`, whose top level must be a mapping."""
    try:
        layer = yaml.load(read_text(path), yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise SpeechreadError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(layer, dict):
        raise SpeechreadError(f"{path} contains no settings; write each as `key: value`")
    return layer


def _read_layer(path: Path) -> ConfigTree:
    layer = read_yaml(path)
    # These paths are relative to the recipe, not to the working directory.
    for section, key in ((layer, "lexicon"), (layer.get("grammar", {}), "file")):
        if isinstance(section.get(key), str):
            section[key] = str(path.parent / section[key])
    return layer


def _resolve_like(section: str, entries: ConfigTree, chain: tuple[str, ...]) -> Any:
    entry = entries[chain[-1]]
    if not isinstance(entry, Mapping) or "like" not in entry:
        return entry
    parent_name, key = entry["like"], f"define.{section}.{chain[-1]}.like"
    overrides = {name: value for name, value in entry.items() if name != "like"}
    if parent_name is None:  # `merge_layers` has already discarded the lower layers
        return overrides
    if not isinstance(parent_name, str):
        raise SpeechreadError(f"{key}: was parsed as {parent_name!r}, which is not a string; put it in quotes")
    if parent_name in chain:
        raise SpeechreadError(f"{key}: circular reference: {' -> '.join([*chain, parent_name])}")
    if entries.get(parent_name) is None:
        raise SpeechreadError(f"{key}: {format_unknown('name', parent_name, map(str, _remove_nulls(entries)))}")
    parent = _resolve_like(section, entries, (*chain, parent_name))
    return merge_layers(parent if isinstance(parent, Mapping) else {}, overrides)
