"""The test sets of the experiment `adapt`, through the workflow, on a generated corpus."""

from itertools import product

import numpy as np
from tone_language import WORDS, synthesize_speech
from workflow import read_table, run_snakemake, write_config

from speechread.media.audio import write_wav
from speechread.plan.recipe import load_recipe


def test_test_sets_score_the_same_clips_and_mark_the_adapted_ones(tmp_path):
    rng, rows = np.random.default_rng(0), ["file,speaker,text,split"]
    sentences = list(product(WORDS[:3], repeat=4))  # equal texts would be duplicate recordings
    for offset, partition in enumerate(["train", "dev", "test"]):
        for index, words in enumerate(sentences[offset::3][:23]):
            write_wav(
                tmp_path / f"{partition}{index}.wav", synthesize_speech([words], rng.uniform(0.2, 0.5, 2), rng)[0]
            )
            rows.append(f"{partition}{index}.wav,{partition},{' '.join(words)},{partition}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    test_sets = load_recipe({"recipe": "lombard_grid"}).define.experiments["adapt"].test_sets
    experiment = {
        "split": "given",
        "systems": ["audio_gmm"],
        "test_sets": {name: test_set.model_dump(mode="json") for name, test_set in test_sets.items()},
    }
    settings = {"corpus": "clips.csv", "experiments": "adapt", "shards": 1, "out": "out"}
    write_config(tmp_path / "config.yaml", recipe="custom", define={"experiments": {"adapt": experiment}}, **settings)
    run_snakemake("--configfile", "config.yaml", "-j1", cwd=tmp_path)

    scores = {row["test_set"]: row for row in read_table(tmp_path / "out/results.tsv") if row["metric"] == "wer"}
    expected = {"test": "adapted", "unsupervised": "adapted", "unadapted": ""}
    assert {name: scores[name]["note"] for name in expected} == expected
    assert {row["count"] for row in scores.values()} == {"12"}  # 3 of the 23 sentences
    hypotheses = read_table(tmp_path / "out/scores/adapt/audio_gmm/hypotheses.tsv")
    assert len({row["utterance"] for row in hypotheses if row["test_set"] in expected}) == 3
