"""Results that a user computed outside the workflow, in a file or directory for each test condition."""

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import Field

from speechread.config.settings import Settings, UserPath

CLEAN, CLEAN_VIDEO = "clean", "untouched"  # the audio and video conditions that change nothing
PARTIAL_NOTE = "partial"  # in results.tsv: the system reads audio, and lacks the files of some audio conditions

Modality = Literal["audio", "video"]


def format_condition_name(noise: str = CLEAN, snr_db: float | None = None, video: str = CLEAN_VIDEO) -> str:
    """Name a condition in a user's files, as in `clean`, `babble.-6dB`, `dim` or `dim.babble.-6dB`."""
    audio_parts = [] if noise == CLEAN else [noise] if snr_db is None else [noise, f"{snr_db + 0:g}dB"]
    return ".".join([video] * (video != CLEAN_VIDEO) + audio_parts) or CLEAN


class ConditionFileSettings(Settings):
    suffixes: ClassVar[tuple[str, ...]] = ()  # of a file that holds a whole condition

    path: UserPath = Field(description="A file or directory; its entries are named by condition. See docs/swapping.md")

    @property
    @abstractmethod
    def modalities(self) -> tuple[Modality, ...]:
        """The media that the files were computed from. A condition of another modality cannot affect them."""

    def name_condition(self, noise: str = CLEAN, snr_db: float | None = None, video: str = CLEAN_VIDEO) -> str:
        """Name the entry of `path` that applies under `noise` at `snr_db`, and the condition `video`."""
        noise = noise if "audio" in self.modalities else CLEAN
        return format_condition_name(noise, snr_db, video if "video" in self.modalities else CLEAN_VIDEO)

    def find_condition_paths(self, condition: str) -> list[Path]:
        """Find the entries of `path` for the name `condition`. Without an entry `clean`, that is `path` itself."""
        names = {f"{condition}{suffix}".lower() for suffix in ("", *self.suffixes)}
        entries = sorted(self.path.iterdir()) if self.path.is_dir() else []
        return [entry for entry in entries if entry.name.lower() in names] or [self.path] * (condition == CLEAN)

    def list_referenced_files(self) -> set[Path]:
        """List the files that those under `path` refer to."""
        return set()
