"""Parameter sweeps: `{sweep: [a, b]}` expands its entry, and each entry that uses it, to one variant per value."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import prod
from typing import Any

from speechread.config.variants import SEED, SEED_LABEL, SystemVariant
from speechread.errors import SpeechreadError

EntryKey = tuple[str, str]  # a section of `define`, and a name in it
KeyPath = tuple[Any, ...]  # an entry, then the keys and indices that lead to a setting
SweepChoice = Mapping[KeyPath, int]  # the index of each sweep's value

# For each section that can be swept, the settings that name other entries
REFERENCES = {
    "trackers": {},
    "features": {"tracker": "trackers"},
    "systems": {
        "feature": "features",
        "align_with": "systems",
        "phones_from": "systems",
        "streams": "systems",
        "system": "systems",
    },
}
MAX_VARIANTS = 200
GLOBAL_SEED: KeyPath = (SEED,)


def expand_sweeps(config: dict[str, Any]) -> tuple[dict[str, Any], dict[str, SystemVariant]]:
    """Expand each swept entry NAME of `config` to NAME-a, NAME-b and so on, also in the lists of systems.

    A swept top-level `seed` gives every system a variant for each training seed. Its first value stays in the config,
    so that all are tested on the same noise and video.

    Returns:
        The expanded config, and the swept values of each system that has any.
    """
    seeds = _validate_sweeps(_find_sweeps({SEED: config.get(SEED)}, (), min_depth=1))
    for values in seeds.values():
        if not all(re.fullmatch("[0-9]+", str(value)) for value in values) or len({*map(int, values)}) < len(values):
            raise SpeechreadError(f"seed.sweep: must be distinct non-negative integers, not {values}")
        config = config | {SEED: values[0]}
    if not isinstance(define := config.get("define"), dict) or not (seeds or any(_find_sweeps(define, ()))):
        return config, {}
    for section in REFERENCES:
        if not isinstance(entries := define.get(section, {}), dict):
            raise SpeechreadError(f"define.{section}: must map names to entries, not {entries!r}")
        for name in (name for name in entries if not isinstance(name, str)):
            raise SpeechreadError(f"define.{section}.{name}: was parsed as {name!r}, not a string; put it in quotes")
    expander = _SweepExpander(
        {(s, name): entry for s in REFERENCES for name, entry in define.get(s, {}).items()}, seeds
    )
    expanded: dict[str, Any] = {section: {} for section in REFERENCES}
    variants = {}
    for entry, choice, name, settings in expander.iter_variants():
        if name in expanded[section := entry[0]]:
            raise SpeechreadError(f"define.{section}: a sweep generates the name '{name}', which already exists")
        expanded[section][name] = settings
        if section == "systems" and choice:
            variants[name] = expander.describe_variant(entry, choice)
    other_sections = {key: value for key, value in define.items() if key not in REFERENCES}
    result: dict[str, Any] = expander.expand_system_lists(config | {"define": other_sections}, {})
    return result | {"define": result["define"] | expanded}, variants


class _SweepExpander:
    def __init__(self, entries: dict[EntryKey, Any], seeds: dict[KeyPath, list[Any]]) -> None:
        self._entries = entries
        sweeps = (sweep for entry, settings in entries.items() for sweep in _find_sweeps(settings, entry))
        self._values = _validate_sweeps(sweeps) | seeds

    def iter_variants(self) -> Iterator[tuple[EntryKey, SweepChoice, str, Any]]:
        """Yield the original entry's key, and the choice, name and settings of each variant."""
        for entry, settings in self._entries.items():
            for choice in self._list_choices(entry):
                variant = self._substitute_values(settings, entry, choice)
                for key, section in REFERENCES[entry[0]].items() if isinstance(variant, dict) else ():
                    if key in variant:
                        names = [self._format_name((section, name), choice) for name in _parse_names(variant[key])]
                        variant[key] = names[0] if len(names) == 1 and isinstance(variant[key], str) else names
                yield entry, choice, self._format_name(entry, choice), variant

    def describe_variant(self, entry: EntryKey, choice: SweepChoice) -> SystemVariant:
        """Describe `choice` for the system `entry`. A parameter's name has its entry only if ambiguous."""
        values = {path: str(self._values[path][index]) for path, index in choice.items()}
        seed = int(values.pop(GLOBAL_SEED)) if GLOBAL_SEED in values else None
        repeated = {keys for keys, count in Counter(path[2:] for path in values).items() if count > 1}
        parameters = {".".join(map(str, path[1 if path[2:] in repeated else 2 :])): values[path] for path in values}
        suffix = "".join(f"-{self._format_label(path, choice)}" for path in values)
        return SystemVariant(origin=entry[1], suffix=suffix, parameters=parameters, seed=seed)

    def expand_system_lists(self, tree: Any, stand_ins: dict[str, Any]) -> Any:
        """Replace each system name in `tree` with the names of its variants, or of its stand-in's variants."""
        if not isinstance(tree, dict):
            return tree
        has_stand_ins = isinstance(tree.get("stand_ins"), dict)
        stand_ins = tree["stand_ins"] if has_stand_ins else stand_ins

        def list_names(name: Any) -> list[tuple[Any, Any]]:
            """List each variant's name in the experiment, and in define.systems."""
            key = "systems", stand_ins.get(name, name)
            if not isinstance(key[1], str):
                return [(name, key[1])]
            targets = (self._format_name(key, choice) for choice in self._list_choices(key))
            return [(name if target == key[1] else f"{name}{target[len(key[1]) :]}", target) for target in targets]

        result = {key: self.expand_system_lists(value, stand_ins) for key, value in tree.items()}
        if isinstance(tree.get("systems"), str | list):
            result["systems"] = [alias for name in _parse_names(tree["systems"]) for alias, _ in list_names(name)]
        if has_stand_ins:
            result["stand_ins"] = dict(pair for name in stand_ins for pair in list_names(name))
        if isinstance(tree.get("phones_from"), str):  # every variant must have the same references
            result["phones_from"] = list_names(tree["phones_from"])[0][1]
        return result

    def _collect_key_paths(self, entry: EntryKey, ancestors: tuple[EntryKey, ...] = ()) -> list[KeyPath]:
        """Collect the key paths of the sweeps in `entry` and in the entries that it references, with the seed last."""
        settings = self._entries.get(entry)
        if entry in ancestors or not isinstance(settings, dict):
            return []
        key_paths = [key_path for key_path in self._values if key_path[:2] == entry]
        for key, section in REFERENCES[entry[0]].items():
            for references in self._values.get((*entry, key), [settings.get(key)]):
                for name in _parse_names(references):
                    key_paths += self._collect_key_paths((section, name), (*ancestors, entry))
        if entry[0] == "systems" and GLOBAL_SEED in self._values:
            key_paths.append(GLOBAL_SEED)
        return sorted(dict.fromkeys(key_paths), key=lambda key_path: key_path == GLOBAL_SEED)

    def _list_choices(self, entry: EntryKey) -> list[SweepChoice]:
        sizes = {key_path: len(self._values[key_path]) for key_path in self._collect_key_paths(entry)}
        if prod(sizes.values()) > MAX_VARIANTS:
            raise SpeechreadError(f"define.{'.'.join(entry)}: its sweeps generate over {MAX_VARIANTS} variants")
        return [dict(zip(sizes, indices, strict=True)) for indices in product(*map(range, sizes.values()))]

    def _format_name(self, entry: EntryKey, choice: SweepChoice) -> Any:
        labels = [self._format_label(path, choice) for path in self._collect_key_paths(entry)]
        return "-".join([entry[1], *labels]) if labels else entry[1]

    def _format_label(self, key_path: KeyPath, choice: SweepChoice) -> str:
        """Return the chosen value if all of the sweep's values are valid in a name, and else its one-based index."""
        values, index = self._values[key_path], choice[key_path]
        is_name_safe = all(re.fullmatch(r"[\w.-]+", str(value), re.ASCII) for value in values)
        return SEED_LABEL * (key_path == GLOBAL_SEED) + str(values[index] if is_name_safe else index + 1)

    def _substitute_values(self, value: Any, key_path: KeyPath, choice: SweepChoice) -> Any:
        if key_path in self._values:
            return self._values[key_path][choice[key_path]]
        if isinstance(value, dict):
            return {key: self._substitute_values(child, (*key_path, key), choice) for key, child in value.items()}
        if isinstance(value, list):
            return [self._substitute_values(child, (*key_path, index), choice) for index, child in enumerate(value)]
        return value


def _find_sweeps(value: Any, key_path: KeyPath, min_depth: int = 3) -> Iterator[tuple[KeyPath, Any]]:
    if isinstance(value, dict) and "sweep" in value and len(key_path) >= min_depth:
        yield key_path, value["sweep"]
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _find_sweeps(child, (*key_path, key), min_depth)


def _parse_names(references: Any) -> list[Any]:
    if isinstance(references, str):
        return [name.strip() for name in references.split(",") if name.strip()]
    return [name for name in references if not isinstance(name, dict | list)] if isinstance(references, list) else []


def _validate_sweeps(sweeps: Iterable[tuple[KeyPath, Any]]) -> dict[KeyPath, list[Any]]:
    values_by_path = dict(sweeps)
    for key_path, values in values_by_path.items():
        if not isinstance(values, list) or not values:
            key = ".".join(map(str, key_path if key_path == GLOBAL_SEED else ("define", *key_path)))
            raise SpeechreadError(f"{key}.sweep: must be a non-empty list")
    return values_by_path
