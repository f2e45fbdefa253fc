"""The two stages of a trained system: `tuned` has not seen the development set, and `final` decodes the test set."""

from pathlib import Path


def find_model(directory: Path, stage: str = "final") -> Path:
    """Find the model of `stage` in the job output `directory`. Without refitting, `tuned` serves as both stages."""
    return directory / (stage if (directory / stage).is_dir() else "tuned") / "model"
