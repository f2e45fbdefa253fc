"""The settings that select the media for a user's rule."""

from typing import Literal

from pydantic import Field

from speechread.config.settings import Settings
from speechread.tracking.patches import PATCH_SIZE
from speechread.tracking.track import Region


class MediaSettings(Settings):
    audio: bool = Field(True, description="Give the rule wav.scp. It then runs in each noise too")
    frames: Literal["none", "mouth", "full"] = Field(
        "none", description="The video in video.scp: the tracked mouth, or the full frames"
    )
    region: Region = Field(Region(width=0.7, height=0.7, lower=0.08), description="The mouth's region of interest")
    size: int = Field(PATCH_SIZE, ge=16, le=256, multiple_of=2, description="Side of the mouth's video, in pixels")

    def extract_media_settings(self) -> MediaSettings:
        """Return these settings without those of a subclass, which do not affect the media."""
        return MediaSettings(**{name: getattr(self, name) for name in MediaSettings.model_fields})
