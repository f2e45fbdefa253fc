"""Settings of a system that no experiment would use."""

from collections.abc import Collection, Iterator

from speechread.config.layers import build_config
from speechread.config.settings import parse_settings
from speechread.plan.recipe import RECIPES, Recipe
from speechread.scoring.outcomes import Task
from speechread.systems.system import AnySystem


def find_unused_settings(recipe: Recipe, name: str, tasks: Collection[Task]) -> Iterator[str]:
    """Yield an error for each setting of the system `name` that affects none of `tasks`, unless `recipe` ships it."""
    system, origin = recipe.define.systems[name], recipe.get_variant(name).origin
    for key, reason in system.find_unused_settings(tasks).items():
        default = build_config(RECIPES, {"recipe": recipe.recipe})["define"]["systems"].get(origin)
        if not default or (key, getattr(system, key)) not in dict(parse_settings(AnySystem, default)).items():
            yield f"define.systems.{name}.{key}: {reason}"
