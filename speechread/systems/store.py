"""Storing a recognizer as a relocatable directory of JSON and arrays, with a format version and checksums."""

import hashlib
import json
from collections.abc import Collection
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speechread.arrays import Arrays, Floats, add_prefix, select_by_prefix
from speechread.config.settings import parse_settings
from speechread.errors import SpeechreadError, format_names
from speechread.features.front_end import SETTINGS_FILE, TRACKER_FILE, FrontEnd
from speechread.features.user.user_code import UserCodeSettings
from speechread.files import ArrayArchive, read_arrays, write_arrays, write_directory_atomically, write_lines
from speechread.lm.ngram import NgramModel
from speechread.systems.confidence import Calibration
from speechread.systems.system import AnySystem, Recognizer, SerializedModel, TrainingResult, report_inconsistency

FORMAT_VERSION = 1
METADATA_PREFIX = "facts"  # of the arrays that belong to a nested key of the metadata


class StreamWeights(NamedTuple):
    first_stream: str
    second_stream: str
    weight: float  # of the second stream, where the first stream's normalized entropy is 0
    entropy_gain: float  # multiplies `weight` where that entropy is 1


class StoredLanguageModel(NamedTuple):
    model: NgramModel
    vocabulary: Collection[str]  # the words that the acoustic model can pronounce
    lm_weight: float
    insertion_penalty: float


def save_recognizer(directory: Path, recognizer: Recognizer) -> None:
    """Write `recognizer` and its subsystems to `directory`, which is replaced atomically."""
    serialized = recognizer.serialize_model()
    metadata, metadata_arrays = _split_arrays(serialized.metadata)
    manifest = {
        "format_version": FORMAT_VERSION,
        "system": recognizer.system.model_dump(mode="json"),
        "features": list(serialized.front_ends),
        "parts": list(serialized.subsystems),
        "facts": metadata,
    }
    if recognizer.calibration:
        manifest["calibration"] = recognizer.calibration.to_metadata()
    with write_directory_atomically(directory) as temporary_path:
        write_arrays(temporary_path / "arrays.npz", [serialized.arrays | add_prefix(METADATA_PREFIX, metadata_arrays)])
        for name, front_end in serialized.front_ends.items():
            front_end.write_files(temporary_path / "features" / name)
        for name, subsystem in serialized.subsystems.items():
            save_recognizer(temporary_path / "parts" / name, subsystem)
        manifest["checksums"] = _compute_checksums(temporary_path, manifest)
        write_lines(temporary_path / "model.json", [json.dumps(manifest, indent=1, ensure_ascii=False)])


def load_recognizer(directory: Path) -> Recognizer:
    """Load the recognizer in `directory`, and verify its format version, checksums and array names."""
    path = directory / "model.json"
    if not path.is_file():
        raise SpeechreadError(
            f"{directory} has no model.json; specify a model directory such as exp/grid/export/seen/lips"
        )
    with report_inconsistency(directory):
        manifest = json.loads(path.read_bytes())
        if (version := manifest["format_version"]) > FORMAT_VERSION:
            raise SpeechreadError(
                f"{path} has format version {version}, and this speechread reads up to {FORMAT_VERSION}; upgrade it"
            )
        if "checksums" in manifest:  # optional in format 1
            _verify_checksums(directory, manifest.pop("checksums"), manifest)
        arrays = read_arrays(directory / "arrays.npz")
        for key_path, array in select_by_prefix(METADATA_PREFIX, arrays).items():
            *parent_keys, key = key_path.split("/")
            reduce(getitem, parent_keys, manifest["facts"])[key] = array
            del arrays[f"{METADATA_PREFIX}/{key_path}"]
        serialized = SerializedModel(
            manifest["facts"],
            arrays,
            {name: FrontEnd.from_directory(directory / "features" / name) for name in manifest["features"]},
            {name: load_recognizer(directory / "parts" / name) for name in manifest["parts"]},
        )
        recognizer: Recognizer = parse_settings(AnySystem, manifest["system"], str(path)).restore_recognizer(serialized)
        if unused := sorted(serialized.arrays.keys() - recognizer.serialize_model().arrays.keys()):
            raise ValueError(f"no setting uses {format_names(unused)}")
        if "calibration" in manifest:
            recognizer.calibration = Calibration.from_metadata(manifest["calibration"])
    recognizer.directory = directory
    return recognizer


def _split_arrays(metadata: dict[str, Any]) -> tuple[dict[str, Any], Arrays]:
    """Split `metadata` into plain JSON, and the arrays in its nested dicts by key path."""
    plain: dict[str, Any] = {}
    arrays: Arrays = {}
    for key, value in metadata.items():
        if isinstance(value, np.ndarray):
            arrays[key] = value
        elif isinstance(value, dict):
            plain[key], nested_arrays = _split_arrays(value)
            arrays |= add_prefix(key, nested_arrays)
        else:
            plain[key] = value
    return plain, arrays


def _compute_checksums(directory: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Compute SHA-256 by relative path. JSON whitespace is ignored, since a checkout or formatter may change it."""
    names = ["arrays.npz", *(f"parts/{name}/model.json" for name in manifest["parts"])]
    names += [f"features/{name}/{file}" for name in manifest["features"] for file in (SETTINGS_FILE, TRACKER_FILE)]
    contents = {"model.json": json.dumps(manifest).encode()}
    for name in names:
        content = (directory / name).read_bytes()
        contents[name] = json.dumps(json.loads(content)).encode() if name.endswith(".json") else content
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def _verify_checksums(directory: Path, expected: dict[str, str], manifest: dict[str, Any]) -> None:
    actual = _compute_checksums(directory, manifest)
    if changed := [name for name, checksum in actual.items() if name not in expected or expected[name] != checksum]:
        raise SpeechreadError(
            f"the model in {directory} was changed after training: the checksum of {format_names(changed)} differs. "
            "Export or copy it again; to change a setting, train again with it"
        )


def read_stream_weights(model_directory: Path) -> StreamWeights | None:
    """Read the tuned weights in `model_directory` without loading the model; None if it has no multi-stream model."""
    manifest = _read_manifest(model_directory)
    if not manifest or manifest["system"]["kind"] != "multistream":
        return None
    first_stream, second_stream = manifest["system"]["streams"]
    return StreamWeights(first_stream, second_stream, manifest["facts"]["weight"], manifest["facts"]["rise"])


def read_language_model(model_directory: Path) -> StoredLanguageModel | None:
    """Read the language model in `model_directory` without loading the model; None if it has none."""
    manifest = _read_manifest(model_directory)
    metadata = manifest.get("facts", {})
    if "lm" in metadata:
        arrays = select_by_prefix(f"{METADATA_PREFIX}/lm", read_arrays(model_directory / "arrays.npz"))
        model = NgramModel.from_metadata(metadata["lm"] | arrays)
        return StoredLanguageModel(model, metadata["topology"]["lexicon"], metadata["lm_weight"], metadata["penalty"])
    parts = manifest.get("parts")
    stored = read_language_model(model_directory / "parts" / parts[0]) if parts else None
    if stored and "lm_weight" in metadata:
        return stored._replace(lm_weight=metadata["lm_weight"], insertion_penalty=metadata["penalty"])
    return stored


def read_pixel_pca_components(model_directory: Path) -> Floats | None:
    """Read the principal components (N, rows, columns, channels) in `model_directory`; None without a PCA of pixels.

    The model is not loaded, since that would import its kinds, and perhaps a user's code.
    """
    settings = _read_manifest(model_directory).get("system", {})
    kinds = [transform["kind"] for transform in settings.get("transforms", ())]
    if "pca" not in kinds or set(kinds[: kinds.index("pca")]) - {"normalise"} or len(settings["feature"]) != 1:
        return None
    settings_path = model_directory / "features" / settings["feature"][0] / SETTINGS_FILE
    feature = json.loads(settings_path.read_bytes())["feature"]
    if feature["kind"] != "pixels":
        return None
    components = read_arrays(model_directory / "arrays.npz")[f"transforms/{kinds.index('pca')}/matrix"].T
    return components.reshape(len(components), feature["rows"], feature["columns"], -1)


def _read_manifest(model_directory: Path) -> dict[str, Any]:
    path = model_directory / "model.json"
    return json.loads(path.read_bytes()) if path.is_file() else {}


def save_training_result(directory: Path, result: TrainingResult) -> None:
    """Write the model and the training alignments of `result` to `directory`."""
    save_recognizer(directory / "model", result.recognizer)
    write_arrays(directory / "alignments.npz", [result.alignments], is_compressed=True)


def load_training_result(directory: Path) -> TrainingResult:
    """Load the result that `save_training_result` wrote to `directory`. Each alignment is read on access."""
    return TrainingResult(load_recognizer(directory / "model"), ArrayArchive(directory / "alignments.npz"))


def check_model_usable(directory: Path, recognizer: Recognizer, trust_code: bool) -> None:
    """Raise if a feature of `recognizer` is rule-based, or if it has user code while `trust_code` is false.

    `directory` names the model in the error message.
    """
    for name, front_end in recognizer.collect_front_ends().items():
        if front_end.is_rule_based:
            raise SpeechreadError(
                f"{directory}: {name}: this feature is precomputed or made by a Snakemake rule, so a model cannot "
                "store it; to use it on new clips, write it as a Python file (docs/features.md)"
            )
        if front_end.settings.feature.has_user_code and not trust_code:
            raise SpeechreadError(
                f"{directory} contains Python code for feature '{name}', which runs with your permissions. "
                f"Review `source` in {name}/front_end.json; to run it, pass --trust-code (in Python, trust_code=True)"
            )
        try:
            front_end.settings.feature.check_requirements()
        except SpeechreadError as error:
            raise SpeechreadError(f"{directory}: {name}: {error}") from None
    if has_fusion_code(recognizer) and not trust_code:
        raise SpeechreadError(
            f"{directory} contains Python code for a fusion rule, which runs with your permissions. "
            "Review `source` in its model.json files; to run it, pass --trust-code (in Python, trust_code=True)"
        )


def has_fusion_code(recognizer: Recognizer) -> bool:
    """Check whether the settings of `recognizer` or of a subsystem hold a user's Python function."""
    has_code = any(isinstance(value, UserCodeSettings) for _, value in recognizer.system)
    return has_code or any(map(has_fusion_code, recognizer.serialize_model().subsystems.values()))
