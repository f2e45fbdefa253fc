"""The files of a Hugging Face model: their download, their validation and their digest."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from speechread.errors import SpeechreadError
from speechread.runtime.digests import format_signature, hash_file, hash_value
from speechread.text_files import read_text

CONFIG_FILE, PREPROCESSOR_FILE, PROCESSOR_FILE = "config.json", "preprocessor_config.json", "processor_config.json"
CONFIG_FILES = (CONFIG_FILE, PREPROCESSOR_FILE, PROCESSOR_FILE)
WEIGHT_PATTERNS = ("model.safetensors", "model-*-of-*.safetensors")  # one file, or shards


@dataclass(frozen=True)
class Checkpoint:
    """A model in `directory`. Only JSON and safetensors files are read, so loading it executes none of its content."""

    directory: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return self._read_json(CONFIG_FILE)

    @cached_property
    def preprocessor_config(self) -> dict[str, Any]:
        """The input normalization. A processor that transformers 5 saves nests it in PROCESSOR_FILE."""
        processor = self._read_json(PROCESSOR_FILE) if (self.directory / PROCESSOR_FILE).is_file() else {}
        nested = processor.get("feature_extractor") or processor.get("image_processor")
        return nested or self._read_json(PREPROCESSOR_FILE)

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type"))

    @property
    def layer_count(self) -> int:
        """The number of the encoder's transformer layers."""
        if not isinstance(count := self.config.get("encoder_layers", self.config.get("num_hidden_layers")), int):
            raise SpeechreadError(f"{self.directory / CONFIG_FILE} has neither encoder_layers nor num_hidden_layers")
        return count

    def list_weight_files(self) -> list[Path]:
        """List the safetensors files: the single one if it exists, or else the shards."""
        return next(filter(None, (sorted(self.directory.glob(pattern)) for pattern in WEIGHT_PATTERNS)), [])

    def list_files(self) -> list[Path]:
        """List every file that determines the model's output."""
        return [path for name in CONFIG_FILES if (path := self.directory / name).is_file()] + self.list_weight_files()

    def compute_digest(self) -> str:
        """Hash the names and the content of `list_files`."""
        return hash_value([(p.name, _hash_file_once(p, format_signature(p.stat()))) for p in self.list_files()])

    def check_weight_files(self) -> None:
        """Raise unless there are safetensors files whose headers agree with their sizes."""
        from safetensors import SafetensorError, safe_open

        if not (paths := self.list_weight_files()):
            raise SpeechreadError(
                f"{self.directory} has no {WEIGHT_PATTERNS[0]}. Pickled weights can execute code, and are not loaded; "
                "if you trust them, convert them with save_pretrained of transformers"
            )
        for path in paths:
            try:
                safe_open(path, "numpy")
            except SafetensorError as error:
                raise SpeechreadError(f"{path} is truncated or a Git LFS pointer ({error}); fetch it again") from None

    def _read_json(self, name: str) -> dict[str, Any]:
        if not (path := self.directory / name).is_file():
            raise SpeechreadError(f"{self.directory} has no {name}; save the model and its processor there")
        try:
            content = json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise SpeechreadError(f"{path}:{error.lineno}: {error.msg}") from None
        if not isinstance(content, dict):
            raise SpeechreadError(f"{path} must contain a JSON object")
        return content


@cache
def _hash_file_once(path: Path, signature: str) -> str:
    return hash_file(path)


def find_cached_checkpoint(name: str, revision: str | None) -> Checkpoint | None:
    """Find `revision` of the Hub model `name` in Hugging Face's local cache, with no network access."""
    from huggingface_hub import snapshot_download

    patterns = [*CONFIG_FILES, *WEIGHT_PATTERNS]
    try:
        directory = snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=True)
    except OSError, ValueError:
        return None
    checkpoint = Checkpoint(Path(directory))
    return checkpoint if checkpoint.list_weight_files() else None


def download_checkpoint(name: str, revision: str | None, patterns: Sequence[str]) -> Checkpoint:
    """Download the files that match `patterns` from `revision` of the Hub model `name` to the local cache."""
    from huggingface_hub import snapshot_download

    try:
        return Checkpoint(Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns))))
    except Exception as error:  # the client also passes on the exceptions of its HTTP library
        reason = " ".join(str(error).split())
        raise SpeechreadError(
            f"model '{name}' is not a directory, and its download from the Hugging Face Hub failed; check the name "
            f"(such as openai/whisper-tiny), the revision and the connection. {type(error).__name__}: {reason}"
        ) from None
