"""The decision tree, against planted context effects, brute force and Kaldi's programs."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest

from benchmarks.kaldi_lang import compute_transition_ids, format_topology
from speechread.errors import SpeechreadError
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.hmm.topology import Topology
from speechread.hmm.training_set import TrainingSet, TrainingUtterance
from speechread.hmm.tree import (
    TreeSettings,
    accumulate_tree_statistics,
    build_tree,
    cluster_questions,
    convert_alignment,
    find_triphone_states,
    tie_states,
)

PHONE_MEANS = {"sil": (-9, -9), "a": (5, 0), "e": (6, 0), "p": (0, 5), "t": (0, 6), "k": (0, 7)}
TOPOLOGY = Topology(dict.fromkeys(PHONE_MEANS, 2), ("sil",), {})
VOWELS = [1, 2]


def generate_utterances(utterance_count=150, context_stddev=0.0):
    """A preceding vowel shifts the first state of a phone. Each triphone state is also shifted by `context_stddev`."""
    rng, means = np.random.default_rng(0), np.array(list(PHONE_MEANS.values()), float)
    shifts = rng.normal(0, context_stddev, (6, 6, 6, 2, 2))
    for _ in range(utterance_count):
        phones, frames, states = [0, 0, *rng.integers(1, 6, 8), 0, 0], [], []
        for (left, phone, right), position in product(zip(phones, phones[1:], phones[2:], strict=False), range(2)):
            mean = means[phone] + shifts[left, phone, right, position] + (phone > 0 == position and left in VOWELS)
            frames += list(rng.normal(mean, 1, (duration := rng.integers(1, 5), 2)))
            states += [2 * phone + position] * duration
        yield TrainingUtterance(np.array(frames, np.float32), np.ones(len(states), bool), (), "s", np.array(states))


def test_triphone_states_separate_repeated_phones_and_tolerate_skipped_states():
    base_states, lefts, rights = find_triphone_states(TOPOLOGY, np.array([2, 3, 2, 2, 3, 7, 0, 1, 8]))
    assert base_states.tolist() == [2, 3, 2, 2, 3, 7, 0, 1, 8]
    assert lefts.tolist() == [0, 0, 1, 1, 1, 1, 3, 3, 0]
    assert rights.tolist() == [1, 1, 3, 3, 3, 0, 4, 4, 0]


def test_tree_recovers_the_planted_contexts_and_converts_the_alignments():
    utterances = list(generate_utterances())
    tied, training_set = tie_states(TOPOLOGY, TrainingSet.from_utterances(utterances), TreeSettings(gain=10))
    assert tied.pdf_count == 12 + 5
    is_vowel = np.isin(np.arange(6), VOWELS)
    for table in tied.tying.pdf_ids[2::2]:
        assert (table == table[1, 0]).tolist() == np.tile(is_vowel[:, None], 6).tolist()
    for utterance, alignment in zip(utterances, training_set.alignments, strict=True):
        assert (convert_alignment(tied, TOPOLOGY, alignment) == utterance.alignment).all()
        assert (tied.get_pdf_ids(alignment) == tied.tying.pdf_ids[find_triphone_states(tied, alignment)]).all()


def test_questions_include_the_vowels_and_the_stops():
    questions = cluster_questions(TOPOLOGY, accumulate_tree_statistics(TOPOLOGY, generate_utterances()))
    phone_sets = [np.flatnonzero(question).tolist() for question in questions]
    assert VOWELS in phone_sets and [3, 4, 5] in phone_sets and [1, 3] not in phone_sets


def test_tree_respects_its_size_limits():
    training_set = TrainingSet.from_utterances(generate_utterances(context_stddev=2))
    assert tie_states(TOPOLOGY, training_set, TreeSettings(states=20, frames_per_state=1))[0].pdf_count == 20
    tied, training_set = tie_states(TOPOLOGY, training_set, TreeSettings(gain=0, frames_per_state=70))
    occupancy = np.bincount(tied.get_pdf_ids(np.concatenate(list(training_set.alignments))))
    assert tied.pdf_count > 40 and occupancy.min() >= 70


def test_tree_ignores_invalid_frames():
    utterances = [replace(u, valid=u.alignment != 4) for u in generate_utterances()]
    tied, _ = tie_states(TOPOLOGY, TrainingSet.from_utterances(utterances), TreeSettings())
    assert tied.pdf_count == 12 + 4 and np.ptp(tied.tying.pdf_ids[4]) == 0


def test_too_many_units_are_refused():
    topology = Topology({f"word{index}": 8 for index in range(500)}, ("word0",), {})
    with pytest.raises(SpeechreadError, match="500 units have 1000000000 triphone states"):
        tie_states(topology, TrainingSet.from_utterances([]), TreeSettings())


def test_kaldi_builds_the_same_tree_from_the_same_questions(kaldi, tmp_path):
    utterances = list(generate_utterances(context_stddev=1))
    phone_sets = [phone_set for size in (1, 2, 3) for phone_set in combinations(range(6), size)]
    questions = np.array([np.isin(np.arange(6), phone_set) for phone_set in phone_sets])
    settings = TreeSettings(states=40, frames_per_state=1, gain=0)
    tying = build_tree(TOPOLOGY, accumulate_tree_statistics(TOPOLOGY, utterances), questions, settings)

    streams = (Stream(u.frames, np.arange(len(u.frames)) / 100, u.valid) for u in utterances)
    write_streams(tmp_path / "feats", ((f"u{index}", stream) for index, stream in enumerate(streams)))
    files = {
        "topo": format_topology(TOPOLOGY),
        "ali": (f"u{n} {' '.join(map(str, compute_transition_ids(u.alignment)))}" for n, u in enumerate(utterances)),
        "sets": (" ".join(str(phone + 1) for phone in phone_set) for phone_set in phone_sets),
        "roots": (f"not-shared {'split' if phone else 'not-split'} {phone + 1}" for phone in range(6)),
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n")
    for command in (
        "gmm-init-mono topo 2 mono.mdl mono.tree",
        "acc-tree-stats --ci-phones=1 mono.mdl ark:feats/feats.ark ark:ali stats",
        "compile-questions topo sets questions",
        "build-tree --max-leaves=40 --thresh=0.001 --cluster-thresh=0 --round-num-leaves=false "
        "stats roots questions topo tree",
        "gmm-init-model tree stats topo tied.mdl",
        "convert-ali --reorder=false mono.mdl tied.mdl tree ark:ali ark:tied.ali",
    ):
        kaldi(*command.split(), cwd=tmp_path)
    rows = kaldi("ali-to-pdf", "tied.mdl", "ark:tied.ali", "ark,t:-", cwd=tmp_path).splitlines()
    kaldi_pdf_ids = [pdf_id for row in rows for pdf_id in row.split()[1:]]
    pdf_ids = np.concatenate([tying.pdf_ids[find_triphone_states(TOPOLOGY, u.alignment)] for u in utterances])
    assert len(set(zip(pdf_ids, kaldi_pdf_ids, strict=True))) == len(set(pdf_ids)) == len(set(kaldi_pdf_ids)) == 40
