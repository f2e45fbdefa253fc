"""Finding, validating and identifying the files of a pretrained model."""

import json
import shutil

import numpy as np
import pytest
from pretrained_models import save_random_model, update_json
from tone_language import save_tone_model

from speechread import Model
from speechread.config.settings import parse_settings
from speechread.corpus.grammar import AnyGrammar
from speechread.errors import SpeechreadError
from speechread.features.pretrained.audio import PretrainedAudioFeature
from speechread.media.audio import Waveform
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.provenance import Provenance
from speechread.plan.recipe import load_recipe
from speechread.runtime.digests import DigestCache

WAVEFORM = Waveform(np.random.default_rng(0).uniform(-1, 1, 4000).astype(np.float32))


@pytest.fixture
def model_directory(tmp_path):
    save_random_model(tmp_path / "model", "wav2vec2")
    return tmp_path / "model"


def select_systems(systems="audio_pretrained", **settings):
    define = {"features": {"whisper": {"like": None, "kind": "pretrained_audio", **settings}}}
    return CheckedSelection(load_recipe({"experiments": "fusion", "systems": systems, "define": define}))


def compute_values(directory):
    return PretrainedAudioFeature(model=str(directory)).compute_stream(WAVEFORM).values


@pytest.mark.parametrize(
    ("settings", "damage", "message"),
    [
        ({"layer": 3}, None, "layer is 3, .* has layers 0 to 2"),
        ({"padding_seconds": 2}, None, "applies only to Whisper"),
        ({"kind": "pretrained_video"}, None, "has model_type 'wav2vec2', and pretrained_video supports dinov2"),
        ({}, shutil.rmtree, "there is no directory"),
        ({}, lambda path: (path / "model.safetensors").rename(path / "pytorch_model.bin"), "Pickled weights"),
        ({}, lambda path: (path / "model.safetensors").write_text("version 1\noid sha256:0"), "Git LFS pointer"),
        ({}, lambda path: (path / "config.json").write_text("{\n,}"), "config.json:2: "),
        ({}, lambda path: (path / "preprocessor_config.json").unlink(), "has no preprocessor_config.json"),
        ({}, lambda path: update_json(path / "preprocessor_config.json", sampling_rate=8000), "sampling_rate 8000"),
    ],
)
def test_planning_refuses_an_unusable_model(model_directory, settings, damage, message):
    if damage:
        damage(model_directory)
    with pytest.raises(SpeechreadError, match=f"define.features.whisper: .*{message}"):
        select_systems(model=str(model_directory), **settings)


def test_planning_refuses_a_missing_extra_only_if_a_selected_system_needs_it(monkeypatch):
    monkeypatch.setattr("speechread.features.pretrained.base.find_spec", lambda name: name != "transformers")
    select_systems("audio", model="openai/whisper-tiny")
    with pytest.raises(SpeechreadError, match=r"extra `pretrained` \(not installed: transformers\)"):
        select_systems("fused_pretrained", model="openai/whisper-tiny")


def test_planning_refuses_a_name_that_cannot_be_downloaded(model_directory, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(SpeechreadError, match="'owner/unknown' is not a directory, and its download"):
        select_systems(model="owner/unknown")


def test_only_the_files_of_the_model_change_the_provenance(model_directory, tmp_path, monkeypatch):
    def compute_digests():
        provenance = Provenance(select_systems(model="model"), DigestCache(tmp_path / "digests.json"))
        return provenance.compute_digests(provenance.list_step_keys("make_features", ["define.features.whisper"]))

    monkeypatch.chdir(tmp_path)
    original = compute_digests()
    (model_directory / "README.md").write_text("notes")
    assert compute_digests() == original
    save_random_model(model_directory, "wav2vec2", seed=1)
    assert [key for key, digest in compute_digests().items() if original[key] != digest] == ["weights:whisper"]


def test_a_stored_model_refuses_other_weights_and_finds_moved_ones(model_directory, tmp_path, monkeypatch):
    feature = PretrainedAudioFeature(model=str(model_directory)).pin_weights()
    stored = save_tone_model(tmp_path / "stored", parse_settings(AnyGrammar, {"kind": "loop"}), feature)
    Model(stored)
    moved = model_directory.rename(tmp_path / "moved")
    with pytest.raises(SpeechreadError, match="name its directory in SPEECHREAD_WEIGHTS"):
        Model(stored)
    save_random_model(model_directory, "wav2vec2", seed=1)
    with pytest.raises(SpeechreadError, match=f"has other weights: .* the recorded `weights` is {feature.weights}"):
        Model(stored)
    monkeypatch.setenv("SPEECHREAD_WEIGHTS", str(moved))
    Model(stored)
    assert feature.open_checkpoint().directory == moved


@pytest.mark.parametrize("config", [{"num_hidden_layers": 3}, {"intermediate_size": 64}])
def test_weights_that_would_be_random_are_refused(model_directory, config):
    update_json(model_directory / "config.json", **config)
    with pytest.raises(SpeechreadError, match=r"missing or disagree with config\.json: .*encoder\.layers"):
        compute_values(model_directory)


def test_shards_and_a_nested_processor_give_the_same_features(model_directory, tmp_path):
    sharded = tmp_path / "sharded"
    save_random_model(tmp_path / "unused", "wav2vec2").save_pretrained(sharded, max_shard_size="20KB")
    assert len(list(sharded.glob("*.safetensors"))) > 1
    (sharded / "processor_config.json").write_text(json.dumps({"feature_extractor": {"do_normalize": True}}))
    assert np.array_equal(compute_values(sharded), compute_values(model_directory))


def test_code_that_the_config_names_is_ignored(model_directory, tmp_path):
    directory = model_directory.copy(tmp_path / "with_code")
    (directory / "custom.py").write_text("raise AssertionError('custom.py was imported')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    update_json(directory / "config.json", auto_map=auto_map, attn_implementation="custom")
    assert np.array_equal(compute_values(directory), compute_values(model_directory))


@pytest.mark.parametrize("recipe", ["demo", "cuave", "grid", "lombard_grid"])
def test_ready_made_systems_are_selected_wherever_the_default_ones_are(recipe, monkeypatch):
    monkeypatch.setattr(CheckedSelection, "_find_path_errors", lambda self: [])
    monkeypatch.setattr(PretrainedAudioFeature, "check_requirements", lambda self: None)
    config = {"recipe": recipe, "experiments": "identify", "systems": "audio_pretrained,fused_pretrained"}
    selection = CheckedSelection(load_recipe(config))
    for name, experiment in selection.define.experiments.items():
        if "fused" in experiment.systems and experiment.stand_ins:
            for system in ("audio", "fused"):
                replacement = selection.resolve_system_name(name, f"{system}_pretrained")
                test_sets = selection.select_test_sets(name, f"{system}_pretrained")
                assert test_sets.keys() == selection.select_test_sets(name, system).keys()
                assert selection.list_features(replacement)[0] in ("whisper", "whisper_voice")
