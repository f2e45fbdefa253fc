"""Each change to a finished run repeats only the work that it affects. The corpus is generated."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import soundfile
from media_files import write_video
from tone_language import WORDS, synthesize_speech
from workflow import ROOT, run_snakemake, write_config

from speechread.media.audio import SAMPLE_RATE
from speechread.tracking.store import TrackTable

SMALL_SYSTEM = {"units": {"states": 3}, "training": {"gaussians": 1, "passes": 2}}
DEFINITIONS = {
    "features": {"mouth": {"block": 3}},
    "systems": {
        "audio_gmm": SMALL_SYSTEM,
        "video_gmm": {
            "kind": "hmm",
            "feature": "mouth",
            "align_with": "audio_gmm",
            "training": SMALL_SYSTEM["training"],
        },
    },
    "splits": {"few": {"kind": "round_robin", "count": 2, "most_utterances": 6, "dev_every": 3}},
    "experiments": {"few": {"split": "few", "systems": ["guess"]}},
}
CLIP_COUNT = 32
COMPUTING_STEPS = ("tracks", "features", "models", "decode")


def write_clips(corpus, indices):
    """Write a clip of each of two speakers for each of `indices`, and return the table's rows."""
    rows = []
    for speaker_index, speaker in enumerate(("ann", "bob")):
        for index in indices:
            rng, name, word = np.random.default_rng([speaker_index, index]), f"{speaker}{index}", WORDS[index % 2]
            waveform, (timed_word,) = synthesize_speech([[word]], rng.uniform(0.1, 0.3, 2), rng)
            soundfile.write(corpus / f"{name}.wav", waveform.samples, SAMPLE_RATE)
            images = rng.integers(0, 120, (round(25 * waveform.end), 32, 32, 3), np.uint8)
            images[round(25 * timed_word.start) : round(25 * timed_word.end), 16 * (index % 2) :] += 100
            write_video(corpus / f"{name}.mp4", images)
            rows.append(f"{name}.mp4,{name}.wav,{speaker},{word},{'test' if index % 8 > 5 else 'train'}\n")
    return rows


class Project:
    def __init__(self, directory):
        self.directory, self.out, self.table = directory, directory / "out", directory / "corpus/clips.csv"

    def run(self, *settings, out="out"):
        """Run up to results.tsv, and return the text of each log that the run wrote, by its job's output."""
        logs = self.directory / out / "logs"
        previous = {path: path.stat().st_mtime_ns for path in logs.rglob("*.log")}
        arguments = ["results.tsv", "--configfile", "config.yaml", "-j1", "--config", f"out={out}", *settings]
        self.stderr = run_snakemake(*arguments, cwd=self.directory).stderr
        written = (path for path in logs.rglob("*.log") if previous.get(path) != path.stat().st_mtime_ns)
        return {str(path.relative_to(logs).with_suffix("")): path.read_text() for path in written}

    def assert_equal_to_fresh_run(self, *settings):
        self.run(*settings, out="fresh")
        assert (self.out / "results.tsv").read_bytes() == (self.directory / "fresh/results.tsv").read_bytes()

    def list_wav_times(self):
        """A WAV file that is reused keeps its mtime."""
        return {path.stat().st_mtime_ns for path in self.out.glob("data/audio/*.wav")}

    def add_ten_clips(self):
        with self.table.open("a") as file:
            file.writelines(write_clips(self.table.parent, range(16, 21)))


def list_steps(logs):
    return {step for step in COMPUTING_STEPS for output in logs if f"/{step}/" in output}


def count_computed(logs, directory):
    matches = (re.search(r"(\d+) clips computed", log) for output, log in logs.items() if f"/{directory}/" in output)
    return sum(int(match[1]) for match in matches)


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("reruns") / "project")
    project.table.parent.mkdir(parents=True)
    rows = write_clips(project.table.parent, range(CLIP_COUNT // 2))
    project.table.write_text("".join(["file,audio,speaker,text,split\n", *rows]))
    write_config(
        project.directory / "config.yaml",
        recipe="custom",
        corpus="corpus/clips.csv",
        reader={"picture": "mouth", "sound": True},
        experiments="given",
        systems=["audio_gmm", "video_gmm"],
        shards=2,
        define=DEFINITIONS,
    )
    logs = project.run()
    assert count_computed(logs, "tracks") == count_computed(logs, "mouth") == CLIP_COUNT
    return project.directory.rename(project.directory.with_name("snapshot"))


@pytest.fixture
def project(snapshot):
    """A copy of the finished run, at its original path."""
    yield Project(shutil.copytree(snapshot, snapshot.with_name("project")))
    shutil.rmtree(snapshot.with_name("project"))


def test_saved_table_runs_no_job(project):
    header, *rows = project.table.read_text().replace(",", ";").splitlines()
    project.table.write_text("\r\n".join([header, *reversed(rows)]), encoding="utf-8-sig")
    assert project.run() == {}


def test_moved_corpus_computes_nothing_and_updates_the_paths(project):
    wav_times, expected = project.list_wav_times(), (project.out / "results.tsv").read_bytes()
    project.table.parent.rename(project.directory / "moved")
    assert list_steps(project.run("corpus=moved/clips.csv")) == set()
    assert project.list_wav_times() == wav_times
    assert (project.out / "results.tsv").read_bytes() == expected
    lines = [line for path in project.out.glob("data/**/*.scp") for line in path.read_text().splitlines()]
    assert len(lines) > 4 * CLIP_COUNT and all(os.path.isfile(line.split(maxsplit=1)[1]) for line in lines)  # noqa: PTH113
    assert project.run("corpus=moved/clips.csv") == {} and "Nothing to be done" in project.stderr


def test_changed_test_label_decodes_only_that_clip(project):
    previous = (project.out / "results.tsv").read_bytes()
    project.table.write_text(project.table.read_text().replace(f"ann6.wav,ann,{WORDS[0]}", f"ann6.wav,ann,{WORDS[1]}"))
    logs = project.run()
    assert list_steps(logs) == {"decode"}
    counts = [re.findall(r"(\d+) clips computed", log) for output, log in logs.items() if "/decode/" in output]
    assert counts and all(count == ["0", "1"] for count in counts)  # dev, then test
    assert (project.out / "results.tsv").read_bytes() != previous
    project.assert_equal_to_fresh_run()


def test_added_clips_and_other_folds_compute_only_the_new_clips(project, pytestconfig):
    wav_times = project.list_wav_times()
    project.add_ten_clips()
    logs = project.run("shards=1")
    assert [count_computed(logs, name) for name in ("tracks", "features")] == [10, 2 * 10]
    assert "models" in list_steps(logs) and len(project.list_wav_times() - wav_times) <= 10
    assert project.list_wav_times() > wav_times
    # Each clip is stored once: the second shard and the previous outputs are gone.
    assert [len(TrackTable([path])) for path in project.out.glob("**/tracks/**/*.npz")] == [CLIP_COUNT + 10]

    if pytestconfig.getoption("--full"):
        project.assert_equal_to_fresh_run()
        shutil.rmtree(project.directory / "fresh")

    settings = ("shards=1", "folds=1", "experiments=seen")
    assert list_steps(project.run(*settings)) == {"models", "decode"}
    project.assert_equal_to_fresh_run(*settings)


def test_experiment_tracks_only_its_clips_and_keeps_those_of_others(project):
    logs = project.run("experiments=few", out="few")
    assert count_computed(logs, "tracks") == count_computed(logs, "mouth") == 12
    logs = project.run("experiments=few,given", out="few")
    assert count_computed(logs, "tracks") == CLIP_COUNT - 12
    assert not [output for output in logs if output.startswith("folds/few/")]

    logs = project.run("experiments=few")
    assert count_computed(logs, "tracks") == 0
    assert len(TrackTable(project.out.glob("shared/tracks/*/*/*.npz"))) == CLIP_COUNT
    assert sorted((project.out / "results.tsv").read_text().splitlines()) == sorted(
        (project.directory / "few/results.tsv").read_text().splitlines()
    )


def test_only_damaged_entries_are_computed_again(project):
    paths = [
        project.out / "shared/tracks/mesh/untouched/0.npz",
        project.out / "shared/features/mouth/untouched/1/feats.ark",
        next(project.out.glob("data/audio/*.wav")),
    ]
    contents, wav_times = [path.read_bytes() for path in paths], project.list_wav_times()
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content[:300] + bytes([content[300] ^ 1]) + content[301:])
    logs = project.run()
    assert [count_computed(logs, name) for name in ("tracks", "features")] == [1, 1]
    assert len(project.list_wav_times() - wav_times) == 1
    assert list_steps(logs) == {"tracks", "features"}
    assert [path.read_bytes() for path in paths] == contents


def test_killed_run_loses_no_stored_clip(project, pytestconfig):
    project.add_ten_clips()
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--configfile", "config.yaml", "-j2"]
    process = subprocess.Popen(
        [*command, "--config", "out=out"], cwd=project.directory, stderr=subprocess.DEVNULL, start_new_session=True
    )
    while process.poll() is None and not any(project.out.glob("cache/previous/*/shared/tracks/*/*/*.npz")):
        time.sleep(0.005)
    os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    assert count_computed(project.run(), "tracks") <= 10
    assert not any(project.out.glob("cache/previous/*")) and not (project.out / "backups").exists()
    if pytestconfig.getoption("--full"):
        project.assert_equal_to_fresh_run()


def test_shards_of_outdated_settings_are_removed(project):
    project.run("systems=audio_gmm", "define={features: {mouth: {block: 4}}}")
    assert not any(project.out.glob("shared/features/mouth/*/*"))
    assert len(TrackTable(project.out.glob("shared/tracks/*/*/*.npz"))) == CLIP_COUNT  # unused, but still current
