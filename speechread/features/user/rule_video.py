"""A video feature that a user's Snakemake rule computes."""

from typing import Literal

from pydantic import Field

from speechread.arrays import Floats
from speechread.features.feature import VideoFeature
from speechread.features.user.media_settings import MediaSettings
from speechread.features.user.user_rule import UserRuleSettings
from speechread.tracking.track import Track


class RuleVideoFeature(VideoFeature, UserRuleSettings, MediaSettings):
    """Your rule's input is a video per utterance and condition, and its audio if you ask. See docs/features.md."""

    kind: Literal["rule_video"] = "rule_video"
    is_rule_based = True
    audio: bool = Field(False, description="Also give the rule wav.scp. It then runs in each noise too")
    frames: Literal["mouth", "full"] = Field("mouth", description="The tracked mouth, or the full frames")

    @property
    def tracker_name(self) -> str | None:
        return self.tracker if self.frames == "mouth" else None

    @property
    def uses_audio(self) -> bool:
        return self.audio

    def compute_values(self, track: Track) -> Floats:
        raise self.build_unsupported_error()
