"""The demo, as a new user runs it. Its scores are synthetic: the thresholds only show that each system is trained."""

import subprocess
import sys

import pytest
from workflow import ROOT, read_score, read_table, run_snakemake, run_speechread

from speechread.corpus.data_dir import read_data_dir
from speechread.media.audio import read_utterance_audio, write_wav
from speechread.plan.recipe import load_recipe


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    process = run_snakemake("-j8", cwd=directory)
    (directory / "console.txt").write_text(process.stderr + process.stdout)
    return directory / "exp" / "demo"


def test_every_cuave_experiment_has_its_scores_marked_synthetic(demo):
    recipe = load_recipe({"recipe": "demo"})
    assert set(recipe.experiments) == set(load_recipe({"recipe": "cuave"}).define.experiments)
    expected = {(name, system) for name in recipe.experiments for system in recipe.define.experiments[name].systems}
    rows = read_table(demo / "results.tsv")
    assert {(row["experiment"], row["system"]) for row in rows} == expected
    assert all("synthetic" in row["note"].split() for row in rows)
    assert all((demo / "export" / name / system / "model.json").is_file() for name, system in expected)


def test_the_console_has_one_synthetic_table_of_every_experiment_within_80_lines(demo):
    lines = (demo.parent.parent / "console.txt").read_text().splitlines()
    assert len(lines) <= 80
    (rule_index,) = (index for index, line in enumerate(lines) if line.startswith("|--"))
    assert "synthetic" in lines[rule_index - 2]
    experiments = {line.split()[1] for line in lines[rule_index:] if line.startswith("| ")}
    assert experiments == set(load_recipe({"recipe": "demo"}).experiments)
    assert lines[-1].endswith("report.html")


def test_only_the_oracle_system_has_the_oracle_note(demo):
    assert {row["system"] for row in read_table(demo / "results.tsv") if "oracle" in row["note"]} == {
        "decision_fusion_best"
    }


@pytest.mark.parametrize("system", ["mfcc", "dct", "rc_dct", "smoothed_rc_dct", "bst", "audio", "lips", "fused"])
def test_baseline_wer_is_below_35_percent(demo, system):
    assert read_score(demo, experiment="baseline", system=system, test_set="still") < 35


def test_profile_view_wer_is_below_35_percent(demo):
    assert read_score(demo, experiment="profiles", system="lips", test_set="test") < 35


def test_noise_degrades_audio_and_fusion_recovers_accuracy(demo):
    def read_word_accuracy(system, **condition):
        return read_score(demo, experiment="noise", system=system, metric="word_id", **condition)

    noisy = {"noise": "white", "snr_db": "0"}
    assert read_word_accuracy("mfdwc", **noisy) < read_word_accuracy("mfdwc") - 20
    assert read_word_accuracy("fuzzy_and_estimated", **noisy) > read_word_accuracy("mfdwc", **noisy) + 20


def test_new_speakers_are_verified(demo):
    assert read_score(demo, experiment="verify", system="fused", metric="eer") < 20


def test_sweep_plots_and_confusion_matrices_are_written(demo):
    assert (demo / "tables/identify.decision_fusion.pdf").read_bytes().startswith(b"%PDF")
    assert "mfcc_phone, test, clean: phones" in (demo / "tables/confusion.confusions.md").read_text()


def test_exported_fusions_identify_and_transcribe_audio_only_clips(demo, tmp_path):
    utterances = [u for u in read_data_dir(demo / "data/splits/dean/1/test") if u.name == "still5"]
    clips = [tmp_path / f"{index}.wav" for index in range(len(utterances))]
    for clip, utterance in zip(clips, utterances, strict=True):
        write_wav(clip, read_utterance_audio(utterance))
    speaker_lines = run_speechread(
        "identify", "--closed-set", "--model", demo / "export/identify/fused", *clips
    ).stdout.splitlines()
    # Without video, the fusion must match the audio system's hypotheses in the workflow.
    rows = read_table(demo / "scores/identify/audio/hypotheses.tsv")
    audio_hypotheses = {row["utterance"]: row["hypothesis"] for row in rows if row["noise"] == "clean"}
    assert speaker_lines == [
        f"{clip}\t{audio_hypotheses[utterance.id]}" for clip, utterance in zip(clips, utterances, strict=True)
    ]
    assert sum(audio_hypotheses[utterance.id] == utterance.speaker for utterance in utterances) > len(utterances) / 2
    transcript = run_speechread("recognize", "--model", demo / "export/noise/fuzzy_and", clips[0]).stdout
    assert transcript == f"{clips[0]}\t{' '.join(utterances[0].words)}\n"
    assert (
        "has no enrolled speakers"
        in run_speechread("identify", "--model", demo / "export/baseline/audio", clips[0]).stderr
    )


def test_config_reference_is_up_to_date():
    generated = subprocess.check_output([sys.executable, ROOT / "utils/describe_config.py"], text=True)
    assert generated == (ROOT / "docs/config.md").read_text(), "run: python utils/describe_config.py > docs/config.md"
