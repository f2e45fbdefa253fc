"""`variant_base`: the stream of a combined system, such as `lips`, to which single-stream settings apply."""

from collections.abc import Mapping
from typing import Any

KEY = "variant_base"
SINGLE_STREAM_KEYS = frozenset(
    {"feature", "rate", "transforms", "align_with", "variation", "units", "start", "copies", "training", "adaptation"}
)


def split_single_stream_settings(systems: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Apply each `variant_base` among `systems`, whose `like` is not yet resolved.

    An entry that is `like` a combined system, and has a single-stream setting, becomes `like` that system's base.

    Returns:
        The entries, and a layer that gives each base the single-stream settings of its combined system's own entry.
    """
    entries = {name: entry for name, entry in systems.items() if isinstance(entry, Mapping)}
    bases = {name: entry[KEY] for name, entry in entries.items() if isinstance(entry.get(KEY), str)}
    result, layer = dict(systems), {}
    for name, entry in entries.items():
        moved = {key: value for key, value in entry.items() if key in SINGLE_STREAM_KEYS}
        if name in bases:
            result[name] = {key: value for key, value in entry.items() if key != KEY and key not in moved}
            layer[bases[name]] = moved
        elif moved and isinstance(parent := entry.get("like"), str) and parent in bases:
            result[name] = {**entry, "like": bases[parent]}
    return result, {name: moved for name, moved in layer.items() if moved}
