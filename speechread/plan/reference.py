"""The reference page of the settings, generated from their types."""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from speechread.config.settings import Kind, Settings, list_kinds, load_kind
from speechread.plan.recipe import Recipe

INTRODUCTION = """# Settings

`python utils/describe_config.py > docs/config.md` makes this page. [recipes.md](recipes.md) says how the layers of a
config merge, with examples. Where a setting takes a list, names separated by commas do too."""


def format_config_reference() -> str:
    """Format docs/config.md, with a Markdown table for each settings class reachable from `Recipe`."""
    blocks = [INTRODUCTION]
    queue: list[type[Settings]] = [Recipe]
    for group in queue:  # breadth first: the loop appends nested classes
        blocks.append(f"## {group.__name__}")
        kinds: Mapping[str, type[Settings]] = (
            {name: load_kind(group, name) for name in list_kinds(group)} if issubclass(group, Kind) else {}
        )
        for name, model in sorted((kinds or {"": group}).items()):
            fields = {key: field for key, field in model.model_fields.items() if key != "kind"}
            blocks += [f"### {group.__name__} `kind: {name}`" if name else "", inspect.cleandoc(model.__doc__ or "")]
            if fields:
                rows = (_format_row(key, field) for key, field in fields.items())
                blocks.append("\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows]))
            types = (
                hint for field in fields.values() for hint in _walk_annotation(field.annotation) if _is_settings(hint)
            )
            queue += [hint for hint in dict.fromkeys(types) if hint not in queue]
    return "\n\n".join(filter(None, blocks))


def _format_row(key: str, field: FieldInfo) -> str:
    hints = list(_walk_annotation(field.annotation))
    links = [f"See [{hint.__name__}](#{hint.__name__.lower()})" for hint in hints if _is_settings(hint)]
    choices = [f"`{choice}`" for hint in hints if get_origin(hint) is Literal for choice in get_args(hint)]
    meaning = ". ".join(filter(None, [field.description, f"One of {', '.join(choices)}" * bool(choices), *links]))
    if field.is_required():
        return f"| `{key}` | required | {meaning} |"
    default = None if field.default_factory else to_jsonable_python(field.default)
    if isinstance(field.default, Settings):
        default = field.default.model_dump(mode="json", include={"kind", *field.default.model_fields_set})
    text = "" if default in (None, "", [], {}) or (links and isinstance(field.default, dict)) else json.dumps(default)
    return f"| `{key}` | {text and f'`{text}`'} | {meaning} |".replace('"', "")


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    yield annotation
    if get_origin(annotation) is not Literal:
        for argument in get_args(annotation):
            yield from _walk_annotation(argument)


def _is_settings(hint: object) -> bool:
    return get_origin(hint) is None and isinstance(hint, type) and issubclass(hint, Settings)
