"""The whole workflow on 48 real clips, in a copy of the checkout, under paths that need shell quoting."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import pytest
from workflow import ROOT, copy_grid, read_score, read_table, run_snakemake, run_speechread, write_config

SYSTEMS = ["guess", "audio", "dct_mesh", "lips", "fused", "lips_net"]
SMALL = {
    "splits": {"seen": {"least_utterances": 20}},
    "experiments": {"seen": {"noises": ["babble"], "snrs": [0]}},
    "systems": {
        "audio_perceptron": {"hours": 0.4, "network": {"hidden": [128]}},
        "lips_convolution": {
            "network": {"size": 16, "stages": [[6, 0], [12, 0]], "hidden": 32, "layers": 1},
            "training": {"epochs": 1, "least_steps": 100, "threads": 1},
        },
    },
}
if not importlib.util.find_spec("torch"):
    SYSTEMS.remove("lips_net")


@dataclass
class FinishedRun:
    directory: Path
    corpus: Path
    out: Path
    stdout: str = ""

    def run(self, *arguments, config=(), check=True):
        # --configfile takes every word that follows it, so an option comes next.
        common_arguments = ["--configfile", "config.yaml", "--config", f"systems={','.join(SYSTEMS)}", *config]
        return run_snakemake(
            *arguments, *common_arguments, cwd=self.directory, root=self.directory / "checkout", check=check
        )

    def list_planned_outputs(self, config=()):
        """List the outputs of the jobs that a dry run schedules."""
        result = self.run("--dry-run", config=config)
        lines = (result.stdout + result.stderr).splitlines()
        return {line.split(": ")[1] for line in lines if line.strip().startswith("output: ")}


@pytest.fixture(scope="module")
def finished_run(real_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("workflow")
    for name in ("speechread", "steps", "local", "rules", "recipes", "profiles"):
        shutil.copytree(ROOT / name, directory / "checkout" / name)
    shutil.copy(ROOT / "Snakefile", directory / "checkout")
    run = FinishedRun(
        directory, copy_grid(real_data, directory / "my 'clips' {é}", {"s1": 48}), directory / "out $HOME {x}, 1"
    )
    settings = {"recipe": "grid", "experiments": "seen", "shards": 2, "define": SMALL}
    write_config(directory / "config.yaml", corpus=run.corpus.name, out=run.out.name, **settings)
    run.stdout = run.run("-j8").stdout
    return run


def test_results_table_is_printed_and_systems_beat_chance(finished_run):
    assert all(f"| {system} " in finished_run.stdout for system in SYSTEMS)
    columns = "experiment system test_set noise snr_db metric value ci_low ci_high count note"
    rows = read_table(finished_run.out / "results.tsv")
    assert list(rows[0]) == columns.split()
    assert len({tuple(row.values())[:6] for row in rows}) == len(rows)
    assert all(float(row["ci_low"]) <= float(row["value"]) <= float(row["ci_high"]) for row in rows)
    chance_wer = read_score(finished_run.out, system="guess")
    assert read_score(finished_run.out, system="audio") < chance_wer / 2
    assert read_score(finished_run.out, system="lips") < chance_wer


def test_wer_matches_kaldi_compute_wer(finished_run, kaldi, tmp_path):
    scores = finished_run.out / "scores" / "seen" / "dct_mesh"
    rows = [
        row for row in read_table(scores / "hypotheses.tsv") if (row["test_set"], row["noise"]) == ("test", "clean")
    ]
    (tmp_path / "hypotheses").write_text("".join(f"{row['utterance']} {row['hypothesis']}\n" for row in rows))
    shutil.copy(finished_run.out / "data/splits/seen/1/test/text", tmp_path / "references")
    kaldi_line = kaldi("compute-wer", "--text", "ark:references", "ark:hypotheses", cwd=tmp_path).splitlines()[0]
    assert f"{kaldi_line} test clean" in (scores / "wer.txt").read_text().splitlines()


def test_second_run_schedules_no_jobs(finished_run):
    assert "Nothing to be done" in finished_run.run("-j2").stderr


def test_editing_the_dct_module_reruns_only_its_dependents(finished_run):
    source = finished_run.directory / "checkout/speechread/features/dct.py"
    original = source.read_text()
    try:
        source.write_text(original + "\n# edited\n")
        outputs = finished_run.list_planned_outputs()
    finally:
        source.write_text(original)
    assert {"shared/features/dct_mesh/untouched/0", "scores/seen/dct_mesh", "results.tsv"} <= outputs
    unaffected = ("data/", "tracks/", "mfcc", "pixels", "/audio", "/guess")
    assert not [output for output in outputs if any(text in output for text in unaffected)]


def test_clip_edit_that_keeps_size_and_mtime_is_detected(finished_run):
    clip = next((finished_run.corpus / "video" / "s1").iterdir())
    status, content = clip.stat(), clip.read_bytes()
    try:
        clip.write_bytes(content[::-1])
        os.utime(clip, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert "scores/seen/lips" in finished_run.list_planned_outputs()
    finally:
        clip.write_bytes(content)


def test_results_are_independent_of_cores_shards_and_sigkill(finished_run):
    settings = ["--configfile", "config.yaml", "--config", f"systems={','.join(SYSTEMS)}", "out=resumed", "shards=3"]
    command = [sys.executable, "-m", "snakemake", "-s", "checkout/Snakefile", "-j1", *settings]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=finished_run.directory, start_new_session=True, **quiet)
    while process.poll() is None and not list((finished_run.directory / "resumed").glob("shared/tracks/*/*/.*")):
        time.sleep(0.01)
    concurrent_result = finished_run.run("-j1", config=["out=resumed", "shards=3"], check=False)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    assert "another run is using" in concurrent_result.stderr

    finished_run.run("-j1", config=["out=resumed", "shards=3"])
    assert (finished_run.directory / "resumed/results.tsv").read_bytes() == (
        finished_run.out / "results.tsv"
    ).read_bytes()


def test_earlier_scores_are_kept_until_stale(finished_run):
    out = finished_run.directory / "copy"
    settings = {
        "recipe": "grid",
        "experiments": "seen",
        "shards": 1,
        "corpus": str(finished_run.corpus),
        "out": str(out),
    }

    def list_scored_systems(selected, **systems):
        define = SMALL | {"systems": systems}
        config = write_config(finished_run.directory / "other.yaml", systems=selected, define=define, **settings)
        run_snakemake("--configfile", config, "-j2", cwd=finished_run.directory)
        return {row["system"] for row in read_table(out / "results.tsv")}

    assert list_scored_systems("custom", custom={"like": "mfcc"}) == {"custom"}
    assert list_scored_systems("guess") == {"custom", "guess"}
    assert list_scored_systems("guess", custom={"like": "mfcc", "rate": 50}) == {"guess"}


def test_unknown_key_is_refused_before_any_job(finished_run):
    result = finished_run.run("-j1", config=["out=never", "noise_dri=x"], check=False)
    assert result.returncode == 1
    assert "'noise_dri'; the nearest is 'noise_dir'" in result.stderr
    assert "Traceback" not in result.stderr
    assert not (finished_run.directory / "never").exists()


@pytest.mark.parametrize("system", SYSTEMS)
def test_moved_export_reproduces_the_workflow_hypotheses(finished_run, system, tmp_path):
    model = shutil.copytree(finished_run.out / "export" / "seen" / system, tmp_path / "moved model")
    rows = [
        row
        for row in read_table(finished_run.out / "scores/seen" / system / "hypotheses.tsv")
        if (row["test_set"], row["noise"]) == ("test", "clean")
    ]
    clips = []
    for index, row in enumerate(rows):  # under new names, since GRID's spell the sentence
        source = next((finished_run.corpus / "video/s1").glob(f"{row['utterance'][3:]}.*"))
        clips.append(shutil.copy(source, tmp_path / f"{index}{source.suffix}"))
    result = run_speechread("recognize", "--model", model, *clips)
    assert result.stdout.splitlines() == [f"{clip}\t{row['hypothesis']}" for clip, row in zip(clips, rows, strict=True)]


def test_clip_without_audio_is_refused_only_by_the_audio_system(finished_run, tmp_path):
    clip, silent = next((finished_run.corpus / "video/s1").glob("*.mp4")), tmp_path / "silent.mp4"
    with av.open(clip) as source, av.open(silent, "w") as destination:
        stream = destination.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = stream
                destination.mux(packet)
    lines = run_speechread(
        "recognize", "--model", finished_run.out / "export/seen/lips", clip, silent
    ).stdout.splitlines()
    assert lines[0].split("\t")[1] == lines[1].split("\t")[1]

    fused = run_speechread("recognize", "--model", finished_run.out / "export/seen/fused", silent)
    assert fused.stdout.split("\t")[1].startswith("bin blue")

    result = run_speechread("recognize", "--model", finished_run.out / "export/seen/audio", silent, clip)
    assert (result.returncode, result.stderr) == (1, f"error: {silent} has no audio\n")
    assert result.stdout.startswith(f"{clip}\tbin blue")


def test_a_clip_without_a_face_is_refused(finished_run, tmp_path):
    with av.open(tmp_path / "blank.mp4", "w") as file:
        stream = file.add_stream("mpeg4", 25, width=160, height=120)
        for _ in range(10):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((120, 160, 3), 128, np.uint8))))
        file.mux(stream.encode())
    result = run_speechread("recognize", "--model", finished_run.out / "export/seen/lips", "blank.mp4", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (1, "error: blank.mp4: no face was found in any frame\n")


def test_word_times_agree_with_the_labels(finished_run):
    clip = next((finished_run.corpus / "video/s1").glob("*.mp4"))
    transcript = json.loads(
        run_speechread("recognize", "--format=json", "--model", finished_run.out / "export/seen/audio", clip).stdout
    )
    labels = [line.split() for line in (finished_run.corpus / f"align/s1/{clip.stem}.align").read_text().splitlines()]
    midpoints = [(int(start) + int(end)) / 50000 for start, end, word in labels if word not in ("sil", "sp")]
    assert [(word["start"] + word["end"]) / 2 for word in transcript["words"]] == pytest.approx(midpoints, abs=0.12)


def test_a_model_of_a_newer_format_is_refused(finished_run, tmp_path):
    model = shutil.copytree(finished_run.out / "export/seen/guess", tmp_path / "model")
    description = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(description | {"format_version": description["format_version"] + 1}))
    assert "upgrade it" in run_speechread("recognize", "--model", model, "clip.mp4").stderr


def test_compare_systems_gives_the_difference_of_the_scores(finished_run):
    score_directories = [finished_run.out / "scores/seen" / system for system in ("guess", "audio")]
    table = subprocess.check_output([sys.executable, ROOT / "utils/compare_systems.py", *score_directories], text=True)
    cells = next(line for line in table.splitlines() if line.startswith("| test ")).split("|")
    expected = read_score(finished_run.out, system="audio") - read_score(finished_run.out, system="guess")
    assert float(cells[6]) == pytest.approx(expected, abs=0.02)


@pytest.mark.slow
def test_grid_seen_meets_its_targets(real_data, tmp_path):
    settings = ["recipe=grid", f"corpus={real_data / 'grid'}", "experiments=seen", "systems=audio,dct_mesh,lips"]
    run_snakemake("-j8", "--config", *settings, cwd=tmp_path)
    for system, max_wer in {"audio": 2.5, "dct_mesh": 16, "lips": 8}.items():
        assert read_score(tmp_path / "exp/grid", system=system) <= max_wer


def test_report_is_written_and_snakemake_report_does_not_overwrite_it(finished_run):
    page = finished_run.out / "report.html"
    before = page.read_text()
    assert finished_run.stdout.rstrip().endswith(str(page))
    assert 'alt="The mouth of s1"' in before
    assert "--report would overwrite" in finished_run.run("--report", check=False).stderr
    finished_run.run("--report", "workflow.html")
    assert "results.tsv" in (finished_run.out / "workflow.html").read_text()
    assert page.read_text() == before
