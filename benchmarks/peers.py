"""Lookup of the benchmark data and the peer's programs."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from speechread.errors import SpeechreadError
from speechread.plan.places import WORKFLOW
from speechread.runtime.startup import get_cache_directory
from speechread.tracking.face_models import WHEEL

MEDIAPIPE_PYTHON_VERSIONS = ("3.12", "3.11", "3.10")


def find_data_directory() -> Path:
    """Return the data directory, from SPEECHREAD_TEST_DATA or the default location."""
    directory = Path(os.environ.get("SPEECHREAD_TEST_DATA", WORKFLOW.parent / "shared" / "data")).resolve()
    if not (directory / "grid").is_dir():
        raise SpeechreadError(f"{directory} has no subdirectory grid; set SPEECHREAD_TEST_DATA to the data directory")
    return directory


def find_kaldi_directory() -> Path:
    """Return the directory of Kaldi's programs, from SPEECHREAD_KALDI or PATH."""
    program = shutil.which("gmm-init-mono", path=os.environ.get("SPEECHREAD_KALDI"))
    if program is None:
        raise SpeechreadError(
            "Kaldi is missing. Install conda-forge's kaldi=5.5.1172=cpu*, and put its programs on PATH or set "
            "SPEECHREAD_KALDI to their directory"
        )
    return Path(program).absolute().parent


@cache
def ensure_mediapipe_python() -> str:
    """Return an interpreter with MediaPipe, installing it if needed. It pins NumPy 1, so it has a separate venv."""
    if configured_python := os.environ.get("SPEECHREAD_MEDIAPIPE_PYTHON"):
        python = shutil.which(configured_python)
        if python is None or not _has_mediapipe(python):
            raise SpeechreadError(
                f"SPEECHREAD_MEDIAPIPE_PYTHON is {configured_python}, which is not a Python interpreter with {WHEEL}"
            )
        return str(Path(python).absolute())
    directory = get_cache_directory().absolute() / "mediapipe_venv"
    python = str(directory / "bin" / "python")
    if not (Path(python).exists() and _has_mediapipe(python)):
        base_python = _find_mediapipe_base_python()
        print(f"Installing {WHEEL} (about 900 MB) into {directory}", file=sys.stderr)
        commands = [[base_python, "-m", "venv", "--clear", str(directory)], [python, "-m", "pip", "install", WHEEL]]
        failed = any(subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode for command in commands)
        if failed or not _has_mediapipe(python):
            raise SpeechreadError(
                f"{WHEEL} does not work in {directory}; on Linux it needs libGL. "
                "Set SPEECHREAD_MEDIAPIPE_PYTHON to an interpreter that has it"
            )
    return python


def _find_mediapipe_base_python() -> str:
    """Find an interpreter that MediaPipe has a wheel for, on PATH, in pyenv or in uv."""
    for version in MEDIAPIPE_PYTHON_VERSIONS:
        commands = (
            [f"python{version}", "-c", "import ensurepip, sys; print(sys.executable)"],
            ["uv", "python", "find", "--system", version],
        )
        for command in commands:
            with suppress(OSError, subprocess.CalledProcessError):
                environment = os.environ | {"PYENV_VERSION": version}
                return subprocess.check_output(command, env=environment, stderr=subprocess.DEVNULL, text=True).strip()
    raise SpeechreadError(
        f"{WHEEL} needs Python {' or '.join(MEDIAPIPE_PYTHON_VERSIONS)}, and none was found. Install one "
        "(uv python install 3.12), or set SPEECHREAD_MEDIAPIPE_PYTHON to an interpreter that has MediaPipe"
    )


def _has_mediapipe(python: str) -> bool:
    probe = [python, "-I", "-c", "import mediapipe; print(f'mediapipe=={mediapipe.__version__}')"]
    return subprocess.run(probe, capture_output=True, text=True, check=False).stdout.strip() == WHEEL
