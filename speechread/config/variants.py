"""How a system derives from others, by `like` and by sweeps. Each score directory stores it for the report."""

from pydantic import Field

from speechread.config.settings import Settings

SEED = "seed"  # the swept parameter that the report averages over
SEED_LABEL = "seed"  # in a variant's name, before the value


class SystemVariant(Settings):
    origin: str = Field(description="The entry of define.systems, before its sweeps are expanded")
    suffix: str = Field(default="", description="What the sweeps add to the name, without the seed")
    parameters: dict[str, str] = Field(default={}, description="The value of each swept setting but the seed")
    seed: int | None = Field(default=None, description="The training seed, if it is swept")
    baselines: tuple[str, ...] = Field(
        default=(), description="For a system of the user's: the entries that it is `like`, the nearest first"
    )
