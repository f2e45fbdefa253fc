"""Records decide what is current and what may be replaced. The corpora are generated, and the systems tiny."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from dataclasses import asdict
from importlib import metadata

import numpy as np
import pytest
import soundfile
from tone_language import WORDS, synthesize_speech
from workflow import ROOT, read_table, run_snakemake, write_config

from speechread.media.audio import SAMPLE_RATE
from speechread.plan.records import JobRecord

SMALL_SYSTEM = {"units": {"states": 3}, "training": {"gaussians": 1, "passes": 2}}
SETTINGS = {"recipe": "custom", "corpus": "corpus/clips.csv", "out": "out", "folds": 1, "experiments": "seen"}


def write_corpus(directory, seed, speakers=("ann", "bob")):
    rng, lines = np.random.default_rng(seed), ["file,speaker,text"]
    directory.mkdir(parents=True)
    for speaker in speakers:
        for index, word in enumerate(WORDS[:2] * 8):
            waveform, _ = synthesize_speech([[word]], rng.uniform(0.1, 0.3, 2), rng)
            soundfile.write(directory / f"{speaker}{index}.wav", waveform.samples, SAMPLE_RATE)
            lines.append(f"{speaker}{index}.wav,{speaker},{word}")
    (directory / "clips.csv").write_text("\n".join(lines) + "\n")


def create_project(directory, **settings):
    write_corpus(directory / "corpus", seed=0)
    define = {"systems": {"audio_gmm": SMALL_SYSTEM}}
    write_config(directory / "config.yaml", **SETTINGS | {"systems": "guess", "define": define} | settings)
    return directory


def run_workflow(project, *flags, config=(), check=True):
    overrides = ["--config", *config] if config else []
    return run_snakemake("--configfile", "config.yaml", "-j1", *flags, *overrides, cwd=project, check=check)


def list_planned_rules(project, *flags, config=()):
    result = run_workflow(project, "-n", *flags, config=config)
    lines = (result.stdout + result.stderr).splitlines()
    return {line.split()[1].rstrip(":") for line in lines if line.startswith(("rule ", "localrule "))}


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def edit_preserving_stat(path, old, new):
    status = path.stat()
    assert path.write_bytes(path.read_bytes().replace(old, new)) == status.st_size
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    directory = tmp_path_factory.mktemp("records")
    run_workflow(create_project(directory / "project"))
    return (directory / "project").rename(directory / "snapshot")


@pytest.fixture
def project(snapshot):
    """A finished run at its original path, copied without its hidden files and mtimes."""
    ignore = shutil.ignore_patterns(".*")
    yield shutil.copytree(snapshot, snapshot.with_name("project"), ignore=ignore, copy_function=shutil.copy)
    shutil.rmtree(snapshot.with_name("project"))


def test_reruns_depend_on_content_and_not_on_mtime(project):
    os.utime(project / "out/data/all", (time.time() + 100,) * 2)
    (project / "corpus/notes.txt").write_text("not a source file")
    assert list_planned_rules(project) == set()
    assert {"train_system", "score"} <= list_planned_rules(project, config=["seed=1"])
    edit_preserving_stat(project / "corpus/clips.csv", b"ann0.wav,ann", b"ann0.wav,bob")
    assert {"prepare_data", "score"} <= list_planned_rules(project)


@pytest.mark.parametrize(("path", "rule"), [("tables", "write_report"), ("data/audio/*", "prepare_data")])
def test_deleted_output_is_rebuilt(project, path, rule):
    deleted = next((project / "out").glob(path))
    shutil.rmtree(deleted) if deleted.is_dir() else deleted.unlink()
    assert {rule, "write_report"} <= list_planned_rules(project)


def test_scores_record_library_versions_and_an_upgrade_invalidates_them(project, monkeypatch):
    versions = json.loads((project / "out/scores/seen/guess/versions.json").read_text())
    assert versions["numpy"] == metadata.version("numpy")
    assert versions["python"] == sys.version.split()[0]
    (distribution := project / "site/numpy-99.0.dist-info").mkdir(parents=True)
    (distribution / "METADATA").write_text("Name: numpy\nVersion: 99.0\n")
    monkeypatch.setenv("PYTHONPATH", str(project / "site"))
    assert {"train_system", "score"} <= list_planned_rules(project)


@pytest.mark.parametrize("name", ["tables/user.tex", "data/all/take.wav", "results.tsv", "report.html"])
def test_foreign_file_in_a_new_out_is_refused(tmp_path, name):
    (path := create_project(tmp_path) / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("the user's")
    result = run_workflow(tmp_path, "-F", config=["out=."], check=False)
    assert result.returncode == 1 and name in result.stderr and "Traceback" not in result.stderr
    assert path.read_text() == "the user's"


def test_added_file_blocks_only_the_replacement_of_its_directory(project):
    (notes := project / "out/export/seen/guess/notes.txt").write_text("the user's")
    assert "Nothing to be done" in run_workflow(project).stderr
    for flag in ("-F", "--delete-all-output"):
        assert "export/seen/guess/notes.txt" in run_workflow(project, flag, check=False).stderr
    assert notes.read_text() == "the user's"


def test_killed_job_is_rerun_and_files_added_since_are_backed_up(project):
    (project / "out/provenance/report.html.json").write_text(json.dumps(asdict(JobRecord())))
    shutil.rmtree(project / "out/tables")
    (project / "out/tables").mkdir()
    (project / "out/tables/user.tex").write_text("the user's")
    run_workflow(project)
    assert (project / "out/tables/seen.md").is_file()
    assert list(read_files(project / "out/backups").values()) == [b"the user's"]


def test_edited_output_is_backed_up_and_rebuilt(project):
    expected = (results := project / "out/results.tsv").read_text()
    results.write_text("edited")
    assert "backups" in run_workflow(project).stderr
    assert results.read_text() == expected
    assert list(read_files(project / "out/backups").values()) == [b"edited"]


@pytest.mark.parametrize("has_manifest", [True, False])
def test_unrelated_corpus_is_refused_and_a_moved_extended_one_is_not(project, has_manifest):
    if not has_manifest:
        (project / "out/provenance/corpus_manifest.json").unlink()
    write_corpus(project / "other", seed=1, speakers=("eve", "max"))
    scores = read_files(project / "out/scores")
    assert "another corpus" in run_workflow(project, config=["corpus=other/clips.csv"], check=False).stderr
    assert read_files(project / "out/scores") == scores

    moved = (project / "corpus").rename(project / "moved")
    with (moved / "clips.csv").open("a") as file:
        file.writelines(f"../other/{line}\n" for line in (project / "other/clips.csv").read_text().splitlines()[1:])
    assert "prepare_data" in list_planned_rules(project, config=["corpus=moved/clips.csv"])


def test_out_without_records_is_accepted_except_for_the_users_files(tmp_path):
    with tarfile.open(ROOT / "tests/fixtures/format_1/out.tar.xz") as archive:
        archive.extractall(tmp_path)
    (tmp_path / "out.yaml").rename(tmp_path / "config.yaml")
    assert {"prepare_data", "track_lips", "write_report"} <= list_planned_rules(tmp_path)
    shutil.rmtree(tmp_path / "out/logs")
    (tmp_path / "out/tables/user.md").write_text("the user's")
    assert "would replace: tables/user.md. Move" in run_workflow(tmp_path, check=False).stderr


def test_edited_rule_script_removes_the_unselected_score(tmp_path):
    systems = {"audio_gmm": SMALL_SYSTEM, "bands": {"like": "audio_gmm", "feature": "bands"}}
    features, experiments = {"bands": {"kind": "rule_audio"}}, {"seen": {"noises": [], "snrs": []}}
    create_project(tmp_path, define={"features": features, "systems": systems, "experiments": experiments})
    for name in ("Snakefile", "bands.py"):
        shutil.copy(ROOT / "examples/rule" / name, tmp_path)

    def list_scored_systems(selected):
        run_workflow(tmp_path, "--snakefile", "Snakefile", config=[f"systems={selected}"])
        return {row["system"] for row in read_table(tmp_path / "out/results.tsv")}

    assert list_scored_systems("bands") == {"bands"}
    assert list_scored_systems("guess") == {"bands", "guess"}
    edit_preserving_stat(tmp_path / "bands.py", b":13]", b":11]")
    assert {"bands", "score"} <= list_planned_rules(tmp_path, "--snakefile", "Snakefile", config=["systems=bands"])
    assert list_scored_systems("guess") == {"guess"}


@pytest.mark.parametrize("setting", ["lexicon=bad.txt", "grammar={kind: fst, file: bad.txt}"])
def test_malformed_file_is_refused_while_planning(tmp_path, setting):
    (create_project(tmp_path) / "bad.txt").write_text("word\n")
    result = run_workflow(tmp_path, "-n", config=["systems=audio_gmm", setting], check=False)
    assert result.returncode == 1 and "bad.txt:1" in result.stderr


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ({"systems": {"audio_gmm": {"adaptation": {"kind": "map"}}}}, "audio_gmm.adaptation: "),
        (
            {
                "systems": {"audio_gmm": {"adaptation": {"kind": "map"}, "units": {"kind": "phones"}}},
                "experiments": {"seen": {"test_sets": {"test": {"task": "cut_words"}}}},
            },
            "the task cut_words needs the times",
        ),
    ],
)
def test_unusable_setting_is_refused_while_planning(tmp_path, define, message):
    (tmp_path / "lexicon.txt").write_text("up A P\ndown D A N\n")
    create_project(tmp_path, systems="audio_gmm", lexicon="lexicon.txt", define=define)
    assert message in run_workflow(tmp_path, "-n", check=False).stderr


def test_sigint_prints_the_interrupt_message(tmp_path):
    create_project(tmp_path, systems="audio_gmm", define={"systems": {"audio_gmm": {"training": {"passes": 5000}}}})
    process = subprocess.Popen(
        [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--configfile", "config.yaml", "-j1"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not any(tmp_path.glob("out/logs/folds/**/acoustic/**/*.log")):
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGINT)
    stderr = process.communicate(timeout=60)[1]
    assert process.returncode != 0
    assert stderr.splitlines()[-1].startswith("Interrupted")
