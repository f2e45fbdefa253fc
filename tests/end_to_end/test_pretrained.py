"""The ready-made pretrained systems: planned in every recipe, and run with openai/whisper-tiny on spoken digits."""

import json
import re

import pytest
from conftest import skip_or_fail
from pretrained_models import import_transformers
from workflow import read_score, run_snakemake, write_config

from speechread import Model
from speechread.errors import SpeechreadError
from speechread.features.pretrained.audio import PretrainedAudioFeature

DIGITS = ("zero", "one", "two", "three", "four")
SPEAKERS = {"george": "train", "jackson": "train", "lucas": "train", "nicolas": "dev", "theo": "test"}


@pytest.fixture(scope="module")
def whisper():
    import_transformers()
    try:
        return PretrainedAudioFeature(model="openai/whisper-tiny").pin_weights()
    except SpeechreadError as error:
        skip_or_fail(str(error))


def test_whisper_recognizes_and_identifies_in_noise_and_exports_its_identity(whisper, real_data, tmp_path):
    rows = ["file,speaker,text,split"]
    for speaker, partition in SPEAKERS.items():
        for digit, word in enumerate(DIGITS):
            paths = sorted((real_data / "fsdd").rglob(f"{digit}_{speaker}_*.wav"))[:4]
            rows += [f"{path},{speaker},{word},{partition}" for path in paths]
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    define = {
        "experiments": {"given": {"noises": ["white"], "snrs": [0]}, "identify": {"noises": [], "snrs": []}},
        "splits": {"identify": {"like": None, "kind": "shares", "train": 0.6, "dev": 0.15}},
    }
    settings = {"corpus": "clips.csv", "experiments": "given,identify", "systems": "audio_pretrained", "shards": 1}
    write_config(tmp_path / "config.yaml", recipe="custom", out="out", define=define, **settings)
    run_snakemake("--configfile", "config.yaml", "-j1", cwd=tmp_path)
    out = tmp_path / "out"
    assert read_score(out, experiment="given") <= 15  # chance is 80
    assert read_score(out, experiment="given") < read_score(out, experiment="given", noise="white") < 80
    assert read_score(out, experiment="identify", metric="speaker_id") >= 80  # chance is 20

    directory = out / "export/given/audio_pretrained"
    (path,) = directory.rglob("whisper/front_end.json")
    stored = json.loads(path.read_text())["feature"]
    assert stored["weights"] == whisper.weights and re.fullmatch("[0-9a-f]{40}", stored["revision"])
    clip, _, text, _ = rows[1].split(",")
    assert [word.word for word in Model(directory).recognize(clip)] == [text]
