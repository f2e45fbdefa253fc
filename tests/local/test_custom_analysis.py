"""Extra columns, a swept seed and the papers' experiments, on a user's table."""

import csv
from itertools import product

import pytest
from workflow import read_score, read_table, run_snakemake, run_speechread, write_config

from local.custom.reader import CustomReader
from speechread.files import write_lines
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.recipe import load_recipe

WORDS = ("zero", "one", "two")


def write_digit_table(path, real_data, genders):
    rows = [
        f"{real_data}/fsdd/{digit}_{speaker}_{take}.wav,{speaker},{WORDS[digit]},{genders[speaker]}"
        for speaker, digit, take in product(genders, range(3), range(5))
    ]
    write_lines(path, ["file,speaker,text,Gender", *rows])
    return path


def test_extra_values_are_merged_across_case_and_spacing(real_data, tmp_path):
    table = write_digit_table(
        tmp_path / "clips.csv", real_data, {"jackson": "Male", "theo": " male", "lucas": "male", "george": ""}
    )
    ((name, values),) = CustomReader().read_columns(table).items()
    assert (name, len(values), {*values.values()}) == ("gender", 45, {"male"})


def test_edited_column_rescores_without_retraining(real_data, tmp_path):
    genders = {"jackson": "a", "theo": "a", "lucas": "b"}
    write_digit_table(tmp_path / "clips.csv", real_data, genders)
    define = {
        "experiments": {"seen": {"noises": [], "snrs": []}},
        "systems": {"mine": {"like": "audio_gmm", "training": {"gaussians": 1}}},
    }
    settings = {"experiments": "seen", "systems": "audio_gmm,mine", "folds": 1, "seed": {"sweep": [1, 2]}}
    config = write_config(
        tmp_path / "mine.yaml", recipe="custom", corpus="clips.csv", out="out", define=define, **settings
    )
    console = run_snakemake("-j2", "--configfile", config, cwd=tmp_path).stdout
    assert "clean, against audio_gmm: mine (" in console and "over 2 seeds" in console
    logs = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/logs/folds/**/*.log")}
    assert len(logs) >= 8  # training and decoding, of two systems with two seeds

    write_digit_table(tmp_path / "clips.csv", real_data, genders | {"theo": "c"})
    run_snakemake("-j2", "--configfile", config, cwd=tmp_path)
    assert {path: path.stat().st_mtime_ns for path in logs} == logs
    with (tmp_path / "out/tables/seen/wer.test.clean.by_gender.csv").open(encoding="utf-8-sig") as file:
        assert {"a", "b", "c"} <= set(next(csv.reader(file)))
    result = run_speechread("compare", "audio_gmm", "mine", "--by", "gender", cwd=tmp_path / "out/scores/seen")
    assert "Where gender is c, " in result.stdout


def test_confusion_force_aligns_a_table_without_word_times_or_lexicon(real_data, tmp_path):
    write_digit_table(tmp_path / "clips.csv", real_data, dict.fromkeys(["jackson", "theo", "lucas"], ""))
    settings = ["recipe=custom", "corpus=clips.csv", "out=out", "folds=1", "experiments=confusion"]
    run_snakemake("-j2", "--config", *settings, cwd=tmp_path)
    for row in read_table(tmp_path / "out/scores/confusion/mfcc_phone/hypotheses.tsv"):
        letters = [label.split()[1] for label in row["reference"].split(", ")]
        assert "".join(letter for letter in letters if letter != "sp") == WORDS[int(row["utterance"].split("-")[1][0])]
    assert read_score(tmp_path / "out", metric="phoneme_id") > 50


@pytest.mark.parametrize("reader", [{}, {"sound": False}, {"picture": "mouth"}])
def test_video_experiments_are_planned_for_each_kind_of_clip(real_data, tmp_path, reader):
    clips = [
        path for speaker in ("s3", "s6") for path in sorted(real_data.glob(f"lombard_grid/front/{speaker}_p_*"))[:6]
    ]
    rows = [f"{path},{path.parents[1]}/audio/{path.stem}.opus,{path.stem[:2]},{path.stem[-1]}" for path in clips]
    write_lines(tmp_path / "clips.csv", ["file,audio,speaker,text", *rows])
    config = {"recipe": "custom", "corpus": tmp_path / "clips.csv", "reader": reader, "out": tmp_path / "out"}
    selection = CheckedSelection(load_recipe(config | {"experiments": "features,video_conditions"}))
    assert selection.recipe.reader.picture == reader.get("picture", "face")  # these faces are tightly framed
    assert (("features", "bst_mesh") in selection.experiment_systems) == ("picture" not in reader)
    assert (("video_conditions", "fused") in selection.experiment_systems) == ("sound" not in reader)
    assert selection.define.systems["dct_mesh"].align_with == ("lips_start" if "sound" in reader else "audio_gmm")
