import os
import shlex
import sys

import numpy as np
import pytest
import soundfile

from benchmarks import mix_noise, peers
from benchmarks.accuracy import compare_hypotheses
from benchmarks.bench import BenchmarkRunner
from benchmarks.kaldi_lang import compute_transition_ids, write_lang
from benchmarks.measure import JobFailedError, ResourceUsage, measure_stages
from benchmarks.report import BenchmarkResult, PeerPart, Timing, build_json_report, format_markdown_report
from benchmarks.tuning import PeerRun, Setting, search_setting
from speechread.corpus.grammar import LoopGrammar
from speechread.errors import SpeechreadError
from speechread.hmm.topology import Topology
from speechread.scoring.outcomes import Outcome


def make_outcome(utterance, snr_db, words):
    return Outcome(utterance, "s1", "test", "babble", snr_db, "sentence", ["bin", "blue"], words.split())


def test_stages_run_sequentially(tmp_path):
    measure_stages([["sleep 0.1; echo a >a", "echo b >b"], ["cat a b >both"]], tmp_path, os.environ)
    assert (tmp_path / "both").read_text() == "a\nb\n"


def test_pipeline_failure_raises_and_skips_later_stages(tmp_path):
    with pytest.raises(JobFailedError, match="no such model"):
        measure_stages([["(echo no such model >&2; false) | cat\ntrue"], ["touch later"]], tmp_path, os.environ)
    assert not (tmp_path / "later").exists()


def test_peak_memory_excludes_the_calling_process(tmp_path):
    parent_allocation = np.ones(150_000_000, np.uint8)
    allocating_command = shlex.join([sys.executable, "-c", "b'x' * 100_000_000"])
    small, large = (
        measure_stages([[f"{job} | cat"]], tmp_path, os.environ).peak_megabytes for job in ("true", allocating_command)
    )
    assert small < 100 < large < parent_allocation.nbytes / 1e6


def make_accuracy(error_count):
    hypotheses = {f"u{n}_babble_0": ["bin"] if n < error_count else ["bin", "blue"] for n in range(40)}
    return {"words": compare_hypotheses([make_outcome(f"u{n}", 0, "bin blue") for n in range(40)], hypotheses)}


@pytest.mark.parametrize(
    ("error_counts", "expected_beam"),
    [
        ({4: 0, 2: 0, 1: 0}, 1),
        ({4: 0, 2: 1, 1: 30}, 2),
        ({4: 0, 2: 30}, 4),
        ({4: 0, 2: None}, 4),
        ({4: 40, 8: 30, 16: 0}, 16),
        ({4: None, 8: 0}, 8),
        ({4: 30, 8: 30}, 4),
    ],
)
def test_search_selects_the_fastest_beam_that_is_not_significantly_worse(error_counts, expected_beam):
    tried_beams = []

    def run_peer(beam):
        tried_beams.append(beam)
        if error_counts[beam] is None:
            raise JobFailedError("no path")
        return PeerRun(beam, ResourceUsage(beam, 1, 1), make_accuracy(error_counts[beam]))

    selected, _ = search_setting(Setting("beam", (1, 2, 4, 8, 16, 32), 4), run_peer)
    assert (selected.value, tried_beams) == (expected_beam, list(error_counts))


def test_peer_is_repeated_at_the_selected_setting(tmp_path):
    accuracies = iter([make_accuracy(0), make_accuracy(30)])
    part = BenchmarkRunner(tmp_path, repeats=2).tune_peer(
        Setting("beam", (1, 2), 2), lambda beam: [[f"echo {beam} >>runs"]], lambda: next(accuracies)
    )
    assert ((tmp_path / "runs").read_text().split(), part.setting, len(part.usages)) == (["2", "1", "2"], "beam 2", 2)


def test_peer_parts_add_their_times_and_decoding_is_compared_with_ours():
    parts = [PeerPart([ResourceUsage(3, 2, 10)]), PeerPart([ResourceUsage(9, 5, 40)], setting="beam 4")]
    row = BenchmarkResult.from_parts("", [ResourceUsage(4, 2, 1)], parts, decoding=[ResourceUsage(2, 1, 1)])
    assert (row.timing.peer, row.decoding_multiple, row.peer_setting) == ([ResourceUsage(12, 7, 40)], 2, "beam 4")


def test_kaldi_reads_the_mixtures_of_one_process(kaldi, tmp_path):
    speech, noise = np.random.default_rng(0).integers(-1000, 1000, (2, 800), np.int16)
    for name, samples in (("speech", speech), ("noise", noise)):
        soundfile.write(tmp_path / f"{name}.wav", samples, 16000)
    lines = (f"{key}\t{tmp_path}/speech.wav\t2\t{tmp_path}/noise.wav\t{gain}\n" for key, gain in (("a", 1), ("b", 3)))
    (tmp_path / "list").write_text("".join(lines))
    (tmp_path / "out.scp").write_text("a a.wav\nb b.wav\n")
    kaldi("wav-copy", f"ark:{sys.executable} {mix_noise.__file__} list |", "scp:out.scp", cwd=tmp_path)
    np.testing.assert_array_equal(soundfile.read(tmp_path / "b.wav", dtype="int16")[0], 2 * speech + 3 * noise)


def test_workload_ratio_is_minimum_of_row_medians():
    with_outlier = Timing(
        [ResourceUsage(1, 1, 100), ResourceUsage(2, 1, 100), ResourceUsage(90, 1, 100)], [ResourceUsage(8, 3, 50)] * 3
    )
    results = {
        "track": [
            BenchmarkResult("large", Timing([ResourceUsage(1, 1, 1)], [ResourceUsage(9, 9, 1)]), {}),
            BenchmarkResult("small", with_outlier, {}),
        ]
    }
    track = build_json_report(results)["track"]
    assert (track["ratio"], track["wall_ratio"], track["rows"][1]["memory_ratio"]) == (4, 3, 0.5)
    cells = [cell.strip() for cell in format_markdown_report(results).splitlines()[3].split("|")]
    assert cells[1:8] == ["`track`", "small", "", "2.0 / 8.0", "4.00", "1.0 / 3.0", "100 / 50"]


def test_missing_peer_hypothesis_counts_as_deletions():
    accuracy = compare_hypotheses(
        [make_outcome("a", 6, "bin red"), make_outcome("a", -6, "bin blue")], {"a_babble_6": ["bin", "blue"]}
    )
    assert (accuracy.our_wer, accuracy.peer_wer, accuracy.difference.value) == (25, 50, -25)


@pytest.mark.parametrize(("error_count", "is_significant"), [(1, False), (10, True)])
def test_significance_treats_each_utterance_as_one_sampling_unit(error_count, is_significant):
    trials = [(n, snr_db) for n in range(20) for snr_db in range(25)]
    ours = [make_outcome(f"u{n}", snr_db, "bin red" if n < error_count else "bin blue") for n, snr_db in trials]
    accuracy = compare_hypotheses(ours, {f"u{n}_babble_{snr_db}": ["bin", "blue"] for n, snr_db in trials})
    row = BenchmarkResult("", Timing([ResourceUsage(1, 1, 1)], [ResourceUsage(1, 1, 1)]), {"words": accuracy})
    assert build_json_report({"sweep": [row]})["sweep"]["wer_significantly_worse"] == is_significant


@pytest.mark.parametrize(
    ("variable", "find_dependency"),
    [
        ("SPEECHREAD_TEST_DATA", peers.find_data_directory),
        ("SPEECHREAD_KALDI", peers.find_kaldi_directory),
        ("SPEECHREAD_MEDIAPIPE_PYTHON", peers.ensure_mediapipe_python),
    ],
)
def test_missing_dependency_error_names_environment_variable(variable, find_dependency, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(SpeechreadError, match=variable):
        find_dependency()


def test_transition_ids_map_to_the_same_pdfs_in_kaldi(kaldi, tmp_path):
    topology = Topology({"sil": 1, "no": 3, "yes": 2}, ("sil",), {"no": (("no",),), "yes": (("yes",),)})
    states = np.array([0, 0, 4, 5, 5, 1, 1, 2, 3, 0])
    write_lang(tmp_path, topology, LoopGrammar().build_acceptor(topology.lexicon))
    (tmp_path / "first").write_text(f"a {' '.join(map(str, compute_transition_ids(states)))}\n")
    kaldi("gmm-init-mono", "topo", 2, "0.mdl", "tree", cwd=tmp_path)
    assert kaldi("ali-to-pdf", "0.mdl", "ark:first", "ark,t:-", cwd=tmp_path).split() == ["a", *map(str, states)]
    assert kaldi("ali-to-phones", "0.mdl", "ark:first", "ark,t:-", cwd=tmp_path).split() == ["a", "1", "3", "2", "1"]
