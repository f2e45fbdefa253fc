"""Training from a set that is stored on disk."""

import tracemalloc

import numpy as np
import pytest
from known_hmm import TOPOLOGY, build_training_set, make_known_hmm, sample_examples

from speechread import disk_list
from speechread.disk_list import DiskList
from speechread.hmm import training_set
from speechread.hmm.training import GmmTrainingSettings, train_hmm


@pytest.mark.parametrize("memory_bytes", [0, 1500, 10**6])
def test_disk_list_supports_interleaved_reads_and_appends(tmp_path, monkeypatch, memory_bytes):
    monkeypatch.setattr(disk_list, "MEMORY_BYTES", memory_bytes)
    items, expected = DiskList((), tmp_path), []
    for index in range(20):
        expected.append((str(index), np.arange(index)))
        items.append(expected[-1])
        np.testing.assert_equal(items[index // 2], expected[index // 2])
    np.testing.assert_equal(
        list(zip(items, items[::-1], strict=True)), list(zip(expected, expected[::-1], strict=True))
    )
    assert not list(tmp_path.iterdir())


def test_model_is_independent_of_block_size(monkeypatch):
    utterances, alignments, _ = sample_examples(make_known_hmm(), 40)
    data, settings = build_training_set(utterances, alignments), GmmTrainingSettings(gaussians=2)
    expected = train_hmm(TOPOLOGY, data, settings)[0].to_arrays()
    monkeypatch.setattr(training_set, "BLOCK_FRAMES", 50)
    for name, array in train_hmm(TOPOLOGY, data, settings)[0].to_arrays().items():
        assert array == pytest.approx(expected[name])


def test_training_memory_is_independent_of_utterance_count(monkeypatch):
    monkeypatch.setattr(training_set, "BLOCK_FRAMES", 500)
    monkeypatch.setattr(disk_list, "MEMORY_BYTES", 100_000)
    utterances, alignments, _ = sample_examples(make_known_hmm(dimensions=100), 20, margin=40)

    def measure_peak_bytes(copy_count):
        tracemalloc.start()
        try:
            data = build_training_set(utterances * copy_count, alignments * copy_count)
            train_hmm(TOPOLOGY, data, GmmTrainingSettings(passes=3, restarts=1), [0])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measure_peak_bytes(1)  # loads the kernels
    assert measure_peak_bytes(10) < 1.5 * measure_peak_bytes(1)
