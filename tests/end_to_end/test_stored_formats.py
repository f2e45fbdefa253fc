"""What release ab6302f stored must open unchanged. tests/fixtures/format_1/generate.py generated the archives."""

import json
import tarfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import skip_or_fail
from workflow import read_table, run_speechread

from speechread import Model
from speechread.corpus.data_dir import read_data_dir

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
EXPECTED = json.loads((FIXTURES / "answers.json").read_text())


def extract_archive(name, directory):
    with tarfile.open(FIXTURES / name) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return extract_archive("models.tar.xz", tmp_path_factory.mktemp("models"))


@pytest.fixture
def run_directory(tmp_path):
    return extract_archive("out.tar.xz", tmp_path)


@pytest.mark.parametrize("name", EXPECTED)
def test_stored_model_reproduces_the_hypotheses_of_the_release(models, name):
    if name.endswith("_net") and not find_spec("torch"):
        skip_or_fail("PyTorch is not installed")
    model, clips = Model(models / name, trust_code=True), sorted((models / "clips").iterdir())
    adapted = model.for_talker(clips)
    assert [" ".join(word.word for word in adapted.recognize(clip)) for clip in clips] == EXPECTED[name]["recognize"]
    if "identify" in EXPECTED[name]:
        assert [model.identify(clip, closed_set=True) for clip in clips] == EXPECTED[name]["identify"]


def test_stored_scores_open_in_compare_export_and_update_results(run_directory):
    def run_command(*arguments):
        result = run_speechread(*arguments, cwd=run_directory)
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert "fused against lips, in wer" in run_command("compare", "out/scores/seen/lips", "out/scores/seen/fused")
    run_command("export", "out/scores/seen/audio_gmm", "--out", "kaldi")
    assert list((run_directory / "kaldi").rglob("final.mdl"))
    (page := run_directory / "page.md").write_text("<!-- tables seen -->\n<!-- end -->\n")
    run_command("update-results", page, "--run", "out")
    assert "| audio_gmm " in page.read_text()


def test_stored_data_directory_has_every_row_of_its_table(run_directory):
    utterances = read_data_dir(run_directory / "out/data/all")
    rows = [line.split(",") for line in (run_directory / "corpus/clips.csv").read_text().splitlines()[1:]]
    assert sorted((u.speaker, " ".join(u.words)) for u in utterances) == sorted((row[1], row[2]) for row in rows)


def test_stored_out_is_accepted_by_a_new_run(run_directory):
    def read_keys():
        rows = read_table(run_directory / "out/results.tsv")
        return {(row["experiment"], row["system"], row["test_set"], row["noise"], row["metric"]) for row in rows}

    stored_keys = read_keys()
    result = run_speechread("run", "-j2", "--configfile", "out.yaml", cwd=run_directory)
    assert result.returncode == 0, result.stdout + result.stderr
    assert read_keys() >= stored_keys


def test_stored_speaker_model_enrolls_and_gives_no_speaker_for_noise(models, tmp_path):
    first, second = sorted((models / "clips").iterdir())
    Model(models / "models/speakers/voice_and_face").enroll("new", second, tmp_path / "model")
    model = Model(tmp_path / "model")
    assert model.speakers == ["s01", "s02", "s03", "new"]
    assert model.verify(second, "new") and not model.verify(first, "new")
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, 48000), 16000)
    assert model.identify(tmp_path / "hiss.wav") == "<unknown>"
    assert model.identify(first) == "s01"
