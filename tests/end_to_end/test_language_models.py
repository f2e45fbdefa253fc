"""Language models through the workflow and `speechread recognize`, on a generated corpus with phone units."""

import numpy as np
import pytest
import soundfile
from tone_language import WORDS, synthesize_speech
from workflow import read_score, read_table, run_snakemake, run_speechread, write_config

from speechread import Model
from speechread.errors import SpeechreadError
from speechread.media.audio import SAMPLE_RATE

# Each word of the tone language serves as a phone. No training text has "unseen".
A, B, C = WORDS[:3]
LEXICON = {"one": (A, B), "two": (B, C), "three": (C, A), "unseen": (A, C, B), "won": (A, B)}
SMALL_SYSTEM = {"align_with": None, "training": {"gaussians": 1, "passes": 4, "restarts": 2, "realign_every": 2}}


def write_clip(path, sentences, rng, silence_seconds=0.3):
    phones = [[phone for word in words for phone in LEXICON[word]] for words in sentences]
    waveform, _ = synthesize_speech(phones, [silence_seconds] * (len(sentences) + 1), rng)
    soundfile.write(path, waveform.samples, SAMPLE_RATE)
    return path


def write_unigram_model(path, words):
    lines = ["\\data\\", f"ngram 1={len(words) + 2}", "\\1-grams:", "-99 <s>", "-0.6 </s>"]
    path.write_text("\n".join([*lines, *(f"-0.6 {word.upper()}" for word in words), "\\end\\"]))
    return path


def run_workflow(project, *config, flags=(), check=True):
    overrides = ["--config", *config] if config else []
    return run_snakemake("--configfile", "config.yaml", "-j1", *flags, *overrides, cwd=project, check=check)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("language_models"), np.random.default_rng(0)
    (directory / "corpus").mkdir()
    rows = ["file,speaker,text,split"]
    for index, partition in enumerate(["train"] * 40 + ["dev"] * 6 + ["test"] * 6):
        word_count = 4 if partition == "dev" else rng.integers(1, 4)  # equal texts would be duplicate recordings
        words = rng.choice(["one", "two", "three"], word_count).tolist() + ["unseen"] * (partition == "test")
        write_clip(directory / f"corpus/{index}.wav", [words], rng, rng.uniform(0.2, 0.5))
        rows.append(f"{index}.wav,{partition},{' '.join(words)},{partition}")
    (directory / "corpus/clips.csv").write_text("\n".join(rows))
    (directory / "lexicon.txt").write_text("".join(f"{word} {' '.join(units)}\n" for word, units in LEXICON.items()))
    define = {"systems": {"audio_gmm": SMALL_SYSTEM}, "experiments": {"given": {"noises": [], "snrs": []}}}
    settings = {"corpus": "corpus/clips.csv", "lexicon": "lexicon.txt", "systems": "audio_gmm", "define": define}
    write_config(directory / "config.yaml", recipe="custom", out="out", **settings)
    result = run_workflow(directory)
    assert "perplexity" in result.stdout + result.stderr
    (directory / "out/export/given/audio_gmm").copy(directory / "model")
    return directory


def test_default_model_recognizes_an_unseen_word_and_another_model_retrains_nothing(project):
    scores_path = project / "out/scores/given/audio_gmm/language_model.tsv"
    assert read_score(project / "out") == 0
    assert [row["oov_rate"] for row in read_table(scores_path)] == ["0.00", "0.00"]
    assert "insertion penalty" in (project / "out/report.html").read_text()

    write_unigram_model(project / "flat.arpa", ["one", "two", "three"])
    planned = run_workflow(project, "lm=flat.arpa", flags=["-n"])
    assert "rule tune_system" in planned.stdout + planned.stderr
    assert "rule train_system" not in planned.stdout + planned.stderr
    run_workflow(project, "lm=flat.arpa")
    _, test = read_table(scores_path)
    assert float(test["perplexity"]) == pytest.approx(10**0.6, abs=0.01)
    assert float(test["oov_rate"]) == pytest.approx(100 * 6 / int(test["count"]), abs=0.01)
    assert read_score(project / "out") >= float(test["oov_rate"]) - 0.01


@pytest.mark.parametrize(
    ("config", "message"),
    [(["lm=broken.arpa"], "broken.arpa:6: expected"), (["lm=train", "grammar={kind: loop}"], "give only one")],
)
def test_invalid_language_model_is_refused_while_planning(project, config, message):
    write_unigram_model(project / "broken.arpa", ["one two three"])
    result = run_workflow(project, *config, flags=["-n"], check=False)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_recognize_takes_another_language_model_or_grammar(project, tmp_path):
    clip = write_clip(tmp_path / "clip.wav", [["one", "unseen"]], np.random.default_rng(1))
    lm = write_unigram_model(tmp_path / "homophone.arpa", ["won", "unseen", "unpronounced"])
    (grammar := tmp_path / "grammar.txt").write_text("0 1 won\n1 2 two\n2\n")
    assert [word.word for word in Model(project / "model").recognize(clip)] == ["one", "unseen"]
    assert Model(project / "model", grammar=grammar).recognize(clip) == []  # the clip is outside that grammar
    nearest_words = Model(project / "model", grammar=grammar, reject=False).recognize(clip)
    assert [word.word for word in nearest_words] == ["won", "two"]
    assert Model(project / "model", insertion_penalty=1e5).recognize(clip) == []
    result = run_speechread("recognize", "--model", project / "model", "--lm", lm, clip)
    assert result.stdout == f"{clip}\twon unseen\n" and "unpronounced" in result.stderr
    for options in ({"lm": lm, "grammar": grammar}, {"lm": grammar}, {"grammar": "absent"}, {"lm_weight": 0}):
        with pytest.raises(SpeechreadError):
            Model(project / "model", **options)


def test_long_recording_is_segmented_with_a_language_model(project, tmp_path):
    sentences = [["one", "two"], ["three"], ["two", "unseen", "one"]] * 4
    clip = write_clip(tmp_path / "long.wav", sentences, np.random.default_rng(2), silence_seconds=2.5)
    assert [[word.word for word in words] for words in Model(project / "model").utterances(clip)] == sentences
