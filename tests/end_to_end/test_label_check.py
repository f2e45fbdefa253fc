"""The workflow names swapped texts, on a corpus of chirps."""

import csv
import re

import numpy as np
import pytest
from tone_language import sample_sentences, synthesize_speech
from workflow import run_snakemake

from speechread.media.audio import write_wav

SENTENCES = sample_sentences(80, np.random.default_rng(0), word_count=5)
TRAIN_COUNT = 60


def run_with_texts(directory, sentences, *settings):
    rows = [
        f"{index}.wav,s{index // 20},{' '.join(words)},{'train' if index < TRAIN_COUNT else 'test'}".replace(
            "<low>", "low"
        )
        for index, words in enumerate(sentences)
    ]
    (directory / "corpus" / "clips.csv").write_text("\n".join(["file,speaker,text,split", *rows]))
    config = ["recipe=custom", "corpus=corpus/clips.csv", "out=out", "experiments=given", "systems=guess,audio_gmm"]
    return run_snakemake("-j1", "--config", *config, *settings, cwd=directory).stdout


def read_suspects(directory):
    with (directory / "out" / "tables" / "labels.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == len(SENTENCES)
    return {int(row["utterance"].rpartition("-")[2]) for row in rows if row["suspect"] == "yes"}


def rotate_texts(indices):
    sources = dict(zip(indices, np.roll(indices, 1), strict=True))
    return [SENTENCES[sources.get(index, index)] for index in range(len(SENTENCES))]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "corpus").mkdir()
    rng = np.random.default_rng(1)
    for index, words in enumerate(SENTENCES):
        write_wav(tmp_path / "corpus" / f"{index}.wav", synthesize_speech([words], rng.uniform(0.3, 0.6, 2), rng)[0])
    return tmp_path


def test_swapped_texts_are_named_and_a_test_label_reruns_no_training(project):
    swapped = [3, 11, 25, 32, 47, 58]
    output = run_with_texts(project, rotate_texts(swapped))
    assert read_suspects(project) == set(swapped)
    assert "the text may be wrong for 6 of 80 utterances" in output and "no better than" not in output
    page = (project / "out" / "report.html").read_text()
    assert "6 suspects" in page and re.search(r'\.wav#t=[^"]+">s2-47</a>', page)

    models = list(project.glob("out/folds/*/*/acoustic/*/*/*/model/arrays.npz"))
    modification_times = [path.stat().st_mtime_ns for path in models]
    sentences = rotate_texts(swapped)
    sentences[70] = SENTENCES[0]
    run_with_texts(project, sentences)
    assert read_suspects(project) == {*swapped, 70}
    assert models and [path.stat().st_mtime_ns for path in models] == modification_times


def test_shifted_rows_give_warnings_for_the_speakers_and_the_system(project):
    output = run_with_texts(project, rotate_texts(list(range(len(SENTENCES)))))
    assert "most texts of s0, s1, s2, s3 fit little better" in output
    assert "the WER of audio_gmm" in output and "no better than that of guess" in output
