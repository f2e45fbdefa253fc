"""The settings common to features that a user's rule or program computes."""

from pydantic import Field, PositiveFloat

from speechread.config.settings import Settings
from speechread.errors import SpeechreadError


class UserRuleSettings(Settings):
    rate: PositiveFloat | None = Field(
        None, description="Frame rate in Hz; rows past the clip's end are dropped. If unset, rows span the clip"
    )

    def build_unsupported_error(self) -> SpeechreadError:
        """Build the error for an attempt to compute the feature outside the workflow."""
        return SpeechreadError(
            "this feature is precomputed, or computed by a Snakemake rule, which a model cannot store; "
            "to use it on new clips, write it as a Python file (docs/features.md)"
        )
