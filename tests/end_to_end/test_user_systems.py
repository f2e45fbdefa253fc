"""The examples of a user's hypotheses, features, model and fusion rule, and their reproduction, on a tone corpus."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import yaml
from conftest import skip_or_fail
from tone_language import WORDS, synthesize_speech
from workflow import ROOT, read_score, read_table, run_speechread, write_config

from speechread.corpus.aliases import get_opaque_id
from speechread.corpus.data_dir import read_data_dir
from speechread.media.audio import SAMPLE_RATE
from speechread.media.conditions.audio_conditions import AudioCondition

EXAMPLES = ("hypotheses", "precomputed", "fusion")  # those without a Snakefile, which share one run
SMALL_DEFINE = {
    "experiments": {"given": {"noises": ["white"], "snrs": [30, -20]}},
    "systems": {
        "audio_gmm": {"training": {"gaussians": 1, "passes": 4, "restarts": 1}},
        "audio_perceptron": {"hours": 0.02, "network": {"hidden": [32]}},
        "audio_lda": {"copies": 1},
        "mfcc": {"training": {"passes": 4, "restarts": 1}},
        "fused": {"streams": ["audio_gmm", "audio_lda"], "weights": [0.5], "rises": [1]},
    },
}
ROUND_TRIP_DEFINE = {
    "features": {"exported": {"kind": "precomputed", "path": "exported/fold1", "media": "audio"}},
    "systems": {
        "exported_features": {"like": "mfcc", "feature": "exported", "transforms": []},
        "exported_hypotheses": {"kind": "hypotheses", "path": "exported/hyp"},
        "partial": {"kind": "hypotheses", "path": "partial.txt"},
        "same_as_fused": {"like": "fused", "rule": {"file": "product.py"}},
    },
}


def run_command(directory, *arguments, check=True):
    result = run_speechread(*arguments, cwd=directory)
    assert (result.returncode == 0) == check, result.stdout + result.stderr
    return result.stdout + result.stderr


def run_workflow(project, systems, *configs, example="", check=True):
    snakefile = ["-s", "Snakefile"] if example else []
    arguments = ["--configfile", *configs, project / "small.yaml", "-j2", "--config", f"systems={systems}"]
    return run_command(project / example, "run", *snakefile, *arguments, check=check)


def read_rows(out, system):
    """Read the test rows of `system` in results.tsv, by noise, SNR and metric."""
    rows = (row for row in read_table(out / "results.tsv") if (row["system"], row["test_set"]) == (system, "test"))
    return {(r["noise"], r["snr_db"], r["metric"]): (r["value"], r["ci_low"], r["ci_high"], r["count"]) for r in rows}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A directory with the examples, a corpus whose file names spell the text, and `out` with built-in systems."""
    directory, rng = tmp_path_factory.mktemp("user_systems"), np.random.default_rng(0)
    (directory / "corpus").mkdir()
    rows = ["file,speaker,text,split"]
    for index, partition in enumerate(["train"] * 30 + ["dev"] * 5 + ["test"] * 6):
        words = rng.choice(WORDS[:3], 3).tolist()
        waveform, _ = synthesize_speech([words], rng.uniform(0.2, 0.5, 2), rng)
        soundfile.write(
            directory / "corpus" / (name := f"{index}_{'_'.join(words)}.wav"), waveform.samples, SAMPLE_RATE
        )
        rows.append(f"{name},speaker{partition[:2]},{' '.join(words)},{partition}")
    (directory / "corpus/clips.csv").write_text("\n".join(rows))
    for name in ("model", "words"):
        shutil.copytree(ROOT / "examples" / name, directory / name)
    for name in EXAMPLES:
        shutil.copytree(ROOT / "examples" / name, directory, dirs_exist_ok=True)
        (directory / "config.yaml").rename(directory / f"{name}.yaml")
    paths = {"corpus": str(directory / "corpus/clips.csv"), "out": str(directory / "out")}
    write_config(directory / "small.yaml", recipe="custom", experiments="given", define=SMALL_DEFINE, **paths)
    run_workflow(directory, "mfcc")
    run_command(directory, "export", "out/scores/given/mfcc", "--out", "exported")
    run_command(directory, "export", "out/scores/given/mfcc", "--media", "audio", "--out", "media")
    return directory


@pytest.fixture(scope="module")
def console(project):
    """Run the systems that read files, and return the console's text."""
    scripts = (
        ["transcribe.py", "out/export/given/mfcc", "media", "transcripts"],
        ["extract.py", "out/data/all", "media", "cepstra"],
    )
    for arguments in scripts:
        subprocess.run([sys.executable, *arguments], cwd=project, check=True)
    shutil.rmtree(project / "cepstra/white.30dB")
    _, *lines = (project / "out/data/splits/given/1/test/text").read_text().splitlines()
    (project / "partial.txt").write_text("".join(f"{line.upper()}!\r\n" for line in lines), encoding="utf-16")
    (project / "product.py").write_text("def fuse(first, second, weights):\n    return first + weights * second\n")
    configs = [*(f"{name}.yaml" for name in EXAMPLES), write_config(project / "trip.yaml", define=ROUND_TRIP_DEFINE)]
    systems = ["mfcc", "outside", "cepstra", "fused", "mixture", *ROUND_TRIP_DEFINE["systems"]]
    return run_workflow(project, ",".join(systems), *configs)


def test_exported_media_name_no_word_and_have_the_noise_of_the_run(project, console):
    files = [path for path in (project / "media").rglob("*") if path.is_file()]
    assert {path.name for path in (project / "media").iterdir()} == {"clean", "white.30dB", "white.-20dB"}
    assert not any(b"down" in path.name.encode() + path.read_bytes() * (path.suffix != ".wav") for path in files)
    out = project / "out"
    condition, test = AudioCondition(name="white", snrs=(-20,)), read_data_dir(out / "data/splits/given/1/test")
    for utterance, _, waveform in condition.generate_waveforms(test, [], "second"):
        samples, _ = soundfile.read(project / f"media/white.-20dB/{get_opaque_id(utterance)}.wav")
        assert np.corrcoef(samples, waveform.samples)[0, 1] > 0.9999
    assert read_score(out, system="outside") == read_score(out, system="mfcc")
    assert read_score(out, system="outside", test_set="dev") == read_score(out, system="mfcc", test_set="dev")
    assert read_score(out, system="outside", noise="white", snr_db="-20") > read_score(out, system="outside") + 15


def test_exported_hypotheses_give_identical_scores_and_sclite_counts(project, console):
    assert read_rows(project / "out", "exported_hypotheses") == read_rows(project / "out", "mfcc")
    run_command(project, "export", "out/scores/given/exported_hypotheses", "--out", "again")
    if not (shutil.which("sclite") or shutil.which("sctk")):
        skip_or_fail("sclite is not installed: it is in Debian's sctk")
    command = ["sclite"] if shutil.which("sclite") else ["sctk", "sclite"]
    arguments = ["-r", "ref.trn", "trn", "-h", "hyp/white.-20dB.trn", "trn", "-i", "rm", "-o", "dtl", "stdout"]
    report = subprocess.run([*command, *arguments], cwd=project / "again", capture_output=True, text=True).stdout
    error_count = int(re.search(r"Percent Total Error\s+=.*\(\s*(\d+)\)", report)[1])
    wer = read_score(project / "out", system="exported_hypotheses", noise="white", snr_db="-20")
    assert error_count > 0 and wer == pytest.approx(100 * error_count / 18)


def test_missing_hypothesis_is_deleted_and_named(project, console):
    missing_id = (project / "out/data/splits/given/1/test/text").read_text().split()[0]
    assert read_score(project / "out", system="partial") == pytest.approx(100 / 6)
    assert read_score(project / "out", system="partial", metric="deletions") == pytest.approx(100 / 6)
    assert missing_id in (project / "out/scores/given/partial/faults.txt").read_text()


def test_precomputed_features_are_scored_only_in_their_own_conditions(project, console):
    clean_rows = {key: row for key, row in read_rows(project / "out", "mfcc").items() if key[0] == "clean"}
    assert read_rows(project / "out", "exported_features") == clean_rows
    assert "exported_features gets no score in white.30dB, white.-20dB" in console
    assert {key[:2] for key in read_rows(project / "out", "cepstra")} == {("clean", ""), ("white", "-20")}
    assert read_score(project / "out", system="cepstra", noise="white") > read_score(project / "out", system="cepstra")
    comparison = run_command(project, "compare", "out/scores/given/mfcc", "out/scores/given/exported_features")
    assert "clean" in comparison and "white" not in comparison
    assert "exported_features" in (project / "out/report.html").read_text()
    assert re.search(r"exported_features +\| clean +\| 0\.0 +\| +\| +\|", (project / "out/tables/given.md").read_text())
    headline = json.loads((project / "out/tables/given/headline.json").read_text())
    (in_noise,) = (score["by_system"] for score in headline["scores"] if score["audio_condition"] == "mean")
    assert "mfcc" in in_noise and not {"exported_features", "cepstra", "partial"} & in_noise.keys()


def test_fusion_rule_replaces_the_weighted_sum_and_needs_trust(project, console):
    def read_hypotheses(system):
        return read_table(project / f"out/scores/given/{system}/hypotheses.tsv")

    assert read_hypotheses("same_as_fused") == read_hypotheses("fused") != read_hypotheses("mixture")
    clip = next((project / "corpus").glob("40_*"))
    arguments = "recognize", "--model", "out/export/given/mixture", clip
    assert "--trust-code" in run_command(project, *arguments, check=False)
    assert run_command(project, *arguments, "--trust-code").split()[1:] == clip.stem.split("_")[1:]


def test_rule_that_looks_features_up_by_id_is_refused(project):
    shutil.copytree(ROOT / "examples/rule", project / "lookup")
    script = project / "lookup/bands.py"
    lookup = "soundfile.read(f\"../corpus/{utterance_id.partition('-')[2]}.wav\")"
    script.write_text(script.read_text().replace("soundfile.read(path)", lookup))
    message = run_workflow(project, "bands", "config.yaml", example="lookup", check=False)
    assert "has the same values as the clean condition for 11 of 11 utterances" in message


def test_rule_systems_are_scored_and_never_see_a_test_transcript(project):
    out = project / "out"
    run_workflow(project, "neighbor", "config.yaml", example="words")
    run_workflow(project, "audio,classifier,with_classifier", "config.yaml", example="model")
    for system in ("neighbor", "classifier", "with_classifier"):
        clean_wer = read_score(out, system=system)
        assert clean_wer < 30 and clean_wer < read_score(out, system=system, noise="white", snr_db="-20")
    assert "white" in run_command(project, "compare", "out/scores/given/audio", "out/scores/given/with_classifier")
    code = "".join((ROOT / "examples/model" / name).read_text() for name in ("Snakefile", "classifier.py"))
    assert len([line for line in code.splitlines() if line.strip()]) < 60

    def read_rule_files():
        files = {path: path.read_bytes() for path in (out / "media/classifier").rglob("*") if path.is_file()}
        return files | {path: path.stat().st_ino for path in (out / "own/classifier").rglob("*.npy")}

    before, table = read_rule_files(), project / "corpus/clips.csv"
    test_files = [path for path in before if "/test/" in str(path) and path.suffix not in (".wav", ".npy")]
    assert test_files and not any(b"down" in path.read_bytes() for path in test_files)
    weights_time, wer = (out / "own/classifier/given@1@all@tuned/model/weights.npy").stat().st_mtime_ns, clean_wer
    original = table.read_text()
    table.write_text(re.sub(r",[a-z ]+,test$", ",up up up,test", original))
    run_workflow(project, "audio,classifier,with_classifier", "config.yaml", example="model")
    assert read_score(out, system="with_classifier") > wer
    assert read_rule_files() == before
    assert (out / "own/classifier/given@1@all@tuned/model/weights.npy").stat().st_mtime_ns == weights_time
    table.write_text(original)


def test_results_are_reproduced_from_out_and_the_corpus_alone(project, tmp_path):
    original, out = tmp_path / "original", tmp_path / "received"
    shutil.copytree(project / "words", original)
    shutil.copytree(project / "corpus", original / "corpus")
    shutil.copytree(project / "exported/hyp", original / "hyp")
    define = yaml.safe_load((original / "config.yaml").read_text())["define"]
    define["systems"]["outside"] = {"kind": "hypotheses", "path": str(original / "hyp")}
    define["experiments"] = {"given": {"noises": [], "snrs": []}}
    write_config(
        original / "config.yaml", recipe="custom", corpus="corpus/clips.csv", experiments="given", define=define
    )
    for system in ("neighbor", "outside"):
        run_command(original, "run", "-s", "Snakefile", "--configfile", "config.yaml", "--config", f"systems={system}")
    (original / "exp/custom").move(out)
    (original / "corpus").move(tmp_path / "copy")
    shutil.rmtree(original)
    arguments = "reproduce", out, "--corpus", "copy/clips.csv", "--out", "new", "-j1"
    assert "--trust-code" in run_command(tmp_path, *arguments, check=False)
    console = run_command(tmp_path, *arguments, "--trust-code")
    assert "speechread run -s Snakefile --configfile config.yaml --config systems=outside" in console
    assert (tmp_path / "new/results.tsv").read_bytes() == (out / "results.tsv").read_bytes()
    assert all("numpy==" in path.read_text() for path in out.glob("runs/*/constraints.txt"))
