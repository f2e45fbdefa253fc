"""The examples of replacing a feature or the tracker, run on 30 real clips."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from workflow import ROOT, copy_grid, read_score, read_table, run_speechread, write_config

from speechread.media.video import read_frames

SMALL_DEFINE = {
    "splits": {"seen": {"least_utterances": 20, "train": 0.7}},
    "experiments": {"seen": {"noises": ["white"], "snrs": [30, -20]}},
    "systems": {"audio_perceptron": {"hours": 0.1, "network": {"hidden": [64]}}},
}


@pytest.fixture(scope="module")
def workspace(real_data, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("examples")
    shutil.copytree(ROOT / "examples", workspace, dirs_exist_ok=True)
    corpus = copy_grid(real_data, workspace / "clips", {"s1": 30})
    write_config(
        workspace / "small.yaml", corpus=str(corpus), out=str(workspace / "out"), shards=1, define=SMALL_DEFINE
    )
    return workspace


def run_example(workspace, example, *arguments, check=True):
    result = run_speechread(
        "run", "--configfile", "config.yaml", workspace / "small.yaml", "-j2", *arguments, cwd=workspace / example
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def test_config_sweep_creates_one_system_per_value(workspace):
    run_example(workspace, "config")
    for block in (6, 8, 12):
        assert f'"block": {block}' in (workspace / f"out/scores/seen/resized-{block}/config.json").read_text()
        assert read_score(workspace / "out", system=f"resized-{block}") < 50


def test_python_feature_trains_and_its_model_requires_trust_code(workspace):
    run_example(workspace, "config")
    tracks_path = workspace / "out/shared/tracks/mesh/untouched/0.npz"
    original_mtime_ns = tracks_path.stat().st_mtime_ns
    run_example(workspace, "file")
    assert tracks_path.stat().st_mtime_ns == original_mtime_ns
    assert {"resized-6", "edges", "fused_edges"} <= {row["system"] for row in read_table(workspace / "out/results.tsv")}
    assert read_score(workspace / "out", system="edges") < 50

    row = next(
        row for row in read_table(workspace / "out/scores/seen/edges/hypotheses.tsv") if row["test_set"] == "test"
    )
    clip = next((workspace / "clips/video/s1").glob(f"{row['utterance'][3:]}.*"))
    source_path = workspace / "file/edges.py"
    code = source_path.read_text()
    source_path.unlink()  # the model stores the source
    for system in ("edges", "fused_edges"):
        untrusted = run_speechread("recognize", "--model", workspace / "out/export/seen" / system, clip)
        assert (untrusted.returncode, untrusted.stdout) == (1, "")
        assert "--trust-code" in untrusted.stderr
    trusted = run_speechread("recognize", "--trust-code", "--model", workspace / "out/export/seen/edges", clip)
    assert trusted.stdout == f"{clip}\t{row['hypothesis']}\n"

    source_path.write_text(code.replace("4 * cells", "4 * cell"))
    assert "edges.py:10: NameError: name 'cell'" in run_example(workspace, "file", check=False).stderr


def test_rule_feature_is_evaluated_in_same_noise_as_built_in_feature(workspace):
    assert "needs your Snakefile" in run_example(workspace, "rule", check=False).stderr
    assert "| bands " in run_example(workspace, "rule", "-s", "Snakefile").stdout
    for system in ("mfcc", "bands"):
        high_snr_wer, low_snr_wer = (
            read_score(workspace / "out", system=system, noise="white", snr_db=snr) for snr in ("30", "-20")
        )
        assert high_snr_wer + 15 < low_snr_wer
    assert (
        "Snakemake rule"
        in run_speechread("recognize", "--model", workspace / "out/export/seen/bands", "clip.wav").stderr
    )


def test_rule_gets_full_frames_with_the_audio_of_each_condition(workspace):
    run_example(workspace, "frames", "-s", "Snakefile")
    high_snr_wer, low_snr_wer = (
        read_score(workspace / "out", system="joint", noise="white", snr_db=snr) for snr in ("30", "-20")
    )
    assert high_snr_wer + 15 < low_snr_wer
    exported = next((workspace / "out/media/joint/shared/untouched/0").glob("*.mp4"))
    original = next((workspace / "clips/video/s1").glob(f"{exported.stem[3:]}.*"))
    first, second = (np.array([frame.image for frame in read_frames(path)], float) for path in (exported, original))
    assert np.abs(first - second[: len(first)]).mean() < 3


def test_landmark_files_replace_the_tracker(workspace):
    run_example(workspace, "config")
    arguments = ["detect.py", workspace / "out/data/all/video.scp", "points"]
    subprocess.run([sys.executable, *arguments], cwd=workspace / "landmarks", check=True)
    run_example(workspace, "landmarks")
    assert read_score(workspace / "out", system="own_points") < read_score(workspace / "out", system="lips_gmm") + 15
