"""`speechread adapt` and `Model.adapt`, on a speaker whose chirps are higher than those of training."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from tone_language import WORDS, sample_sentences, save_tone_model, synthesize_speech
from typer.testing import CliRunner

from speechread import Model
from speechread.cli.app import app
from speechread.corpus.grammar import SlotGrammar
from speechread.errors import SpeechreadError
from speechread.features.mfcc import Mfcc
from speechread.files import read_arrays
from speechread.media.audio import Waveform, write_wav

SENTENCES = sample_sentences(8, np.random.default_rng(1))
ROWS = [f"{index}.wav,{' '.join(words)}" for index, words in enumerate(SENTENCES[:6])]


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("adapt"), np.random.default_rng(2)
    save_tone_model(directory / "model", SlotGrammar(slots=[WORDS] * 3), Mfcc())
    for index, words in enumerate(SENTENCES):
        samples = synthesize_speech([words], [0.5, 0.5], rng)[0].samples
        faster = np.interp(np.arange(0, len(samples), 1.1), np.arange(len(samples)), samples)
        write_wav(directory / f"{index}.wav", Waveform(faster.astype(np.float32)))
    write_wav(directory / "long.wav", synthesize_speech(SENTENCES[:3], [2] * 4, rng)[0])
    (directory / "damaged.wav").write_text("not audio")
    return directory


@pytest.fixture
def project(source_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(source_directory, tmp_path / "project"))


def adapt_table(*lines, out="adapted", model="model", encoding="utf-8"):
    Path("clips.csv").write_text("\n".join(lines), encoding)
    arguments = ["adapt", "--model", model, "--out", out, "clips.csv"]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def decode_clip(directory, clip):
    model = Model(directory)
    return model.recognizer.transcribe_utterance(model.compute_features(clip))


@pytest.mark.parametrize("labelled_count", [0, 3, 6])
def test_adapted_model_is_movable_and_fits_new_clips_better(project, labelled_count):
    original = read_files("model")
    output = adapt_table("file,text", *ROWS[:labelled_count], *(row.split(",")[0] for row in ROWS[labelled_count:]))
    assert f"{labelled_count} labelled and {6 - labelled_count} unlabelled" in output
    assert read_files("model") == original
    unadapted = decode_clip("model", "7.wav")
    shutil.rmtree("model")
    adapted = decode_clip(Path("adapted").rename("moved"), "7.wav")
    assert adapted.words == SENTENCES[7] and adapted.score > unadapted.score + 100


def test_spreadsheet_table_and_python_mapping_give_the_same_model(project):
    adapt_table("file,text", "0.wav,up down high", "1.wav,")
    adapt_table("Filename;Transcript;Speaker", "0.WAV;Up, down high.;a", "", "1.wav;NA;a", out="a", encoding="utf-16")
    assert Model("model").adapt({"0.wav": "up down high", Path("1.wav"): None}, "b") == (1, 1)
    assert read_files("adapted") == read_files("a") == read_files("b")


def test_long_clip_is_segmented_unless_it_has_times(project):
    assert "0 labelled and 3 unlabelled" in adapt_table("file", "long.wav")
    assert "1 labelled and 0" in adapt_table("file,start,end,text", f"long.wav,1.5,3.5,{' '.join(SENTENCES[0])}")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([""], "is empty"),
        (ROWS, "clips.csv:1: the header lacks file"),
        (["file,txt", *ROWS], "'txt' means 'text'"),
        (["file,text", ROWS[0], "1.wav,up sideways"], "clips.csv:3: .* lacks 'sideways'"),
        (["file,text", ROWS[0], "absent.wav,up"], "clips.csv:3: there is no file"),
        (["file,text", ROWS[0], "damaged.wav,up"], "clips.csv:3: .*damaged.wav"),
        (["file,text", ROWS[0], "0.wav,up"], "clips.csv:3: clips.csv:2 has the same clip"),
        (["file,text", ROWS[0], "1.wav," + "up " * 60], "clips.csv:3: .* too few for its 60 words"),
        (["file,start,end", "0.wav,50,60"], "clips.csv:2: "),
        (["file,speaker", "0.wav,ann", "1.wav,bob"], "speakers ann, bob"),
        (["file,split", "0.wav,train", "1.wav,test"], "remove the column split"),
    ],
)
def test_invalid_table_is_refused_and_the_earlier_output_is_kept(project, lines, message):
    adapt_table("file,text", ROWS[0])
    expected = read_files("adapted")
    with pytest.raises(SpeechreadError, match=message):
        adapt_table(*lines)
    assert read_files("adapted") == expected


@pytest.mark.parametrize("out", ["adapted", "link", "adapted/inner", ".", "model", "0.wav"])
def test_output_never_replaces_a_model_or_a_file_of_the_user(project, out):
    adapt_table("file,text", *ROWS)
    Path("link").symlink_to("adapted")
    expected = read_files(".")
    with pytest.raises(SpeechreadError, match="--out"):
        adapt_table("file,text", *ROWS, model="adapted", out=out)
    assert read_files(".") == expected


@pytest.fixture(scope="module")
def stored_models(tmp_path_factory):
    with tarfile.open(Path(__file__).parents[1] / "fixtures/format_1/models.tar.xz") as archive:
        archive.extractall(directory := tmp_path_factory.mktemp("stored"))
    return directory / "models"


@pytest.mark.parametrize("name", ["words/fused", "words/lips_pooled", "speakers/decision_fusion"])
def test_every_acoustic_model_of_format_1_is_adapted(stored_models, name, tmp_path):
    model, clip = Model(stored_models / name), min((stored_models.parent / "clips").iterdir())
    model.adapt({clip: None}, tmp_path / name)
    assert Model(tmp_path / name).recognize(clip)
    paths = [path for path in (tmp_path / name).rglob("arrays.npz") if not path.with_name("parts").exists()]
    assert paths
    for path in paths:
        adapted, original = read_arrays(path), read_arrays(stored_models / path.relative_to(tmp_path))
        assert any(not np.array_equal(adapted[key], original[key]) for key in original)


def test_model_without_an_acoustic_model_is_refused(stored_models, tmp_path):
    with pytest.raises(SpeechreadError, match="kind guess cannot be adapted"):
        Model(stored_models / "words/guess").adapt({"clip.wav": None}, tmp_path / "adapted")
