"""Kaldi's programs, run on an exported model."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT
from known_hmm import WORDS, make_known_hmm, sample_examples
from random_graphs import create_random_topology

from speechread.corpus.grammar import LoopGrammar, NgramGrammar, SlotGrammar
from speechread.export.kaldi import write_kaldi_decoder, write_kaldi_model
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.hmm.composed_graph import ComposedGraph
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.graph import Graph
from speechread.hmm.model import Hmm
from speechread.hmm.search import find_best_path
from speechread.systems.constant import ConstantRecognizer, ConstantSystem
from speechread.systems.gmm import GmmRecognizer, GmmSystem
from speechread.systems.store import load_recognizer, save_recognizer

DECODE = ("gmm-decode-faster", "--acoustic-scale=1", "--beam=1e5", "final.mdl", "HCLG.fst", "ark:../feats/feats.ark")


def make_recognizer(grammar, penalty=0.0):
    hmm = make_known_hmm(gaussian_count=3, mean_stddev=1.0)  # the states overlap, so every weight in the graph matters
    hmm.gmms.weights[2] = [0.25, 0, 0.75]
    return GmmRecognizer(GmmSystem(feature=("f",)), {}, [], hmm, {}, grammar.build_acceptor(WORDS), penalty)


def run_export(model, out):
    command = [sys.executable, "-m", "utils.export_kaldi", model, "--out", out]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def parse_int_table(stdout):
    return [[int(field) for field in line.split()[1:]] for line in stdout.splitlines()]


@pytest.mark.parametrize(
    ("grammar", "penalty"),
    [(LoopGrammar(), 0.0), (LoopGrammar(), 3.0), (SlotGrammar(slots=(WORDS, WORDS[:2], WORDS)), 0.0)],
)
def test_kaldi_decodes_the_same_words_and_state_sequence(kaldi, tmp_path, grammar, penalty):
    recognizer, directory = make_recognizer(grammar, penalty), tmp_path / "kaldi"
    hmm, graph = recognizer.hmm, recognizer.graph
    examples, _, spans = sample_examples(hmm, 60)
    streams = [Stream(example.frames, np.arange(len(example.valid)) / 100, example.valid) for example in examples]
    write_streams(tmp_path / "feats", ((f"u{n}", stream) for n, stream in enumerate(streams)))
    write_kaldi_model(directory, hmm, graph, penalty)

    symbols = (directory / "words.txt").read_text().split()[::2]
    kaldi_hypotheses = [
        [symbols[n] for n in row] for row in parse_int_table(kaldi(*DECODE, "ark,t:-", "ark:ali", cwd=directory))
    ]
    assert kaldi_hypotheses == [recognizer.transcribe_utterance({"f": stream}).words for stream in streams]
    assert kaldi_hypotheses != [[span.label for span in utterance_spans] for utterance_spans in spans]
    paths = [
        find_best_path(
            graph, hmm.compute_log_likelihoods(e.frames, e.valid, graph.pdf_ids), hmm.self_loop_probs, penalty
        )
        for e in examples
    ]
    states = parse_int_table(kaldi("ali-to-pdf", "final.mdl", "ark:ali", "ark,t:-", cwd=directory))
    assert states == [path.states.tolist() for path in paths]


def create_tied_recognizer(rng, grammar, sentence_count):
    # No pronunciation is a prefix of another, so no two sentences tie.
    lexicon = {word: (tuple(word),) for word in ("a", "ba", "bb", "bca", "bcbc", "ca", "cbc", "cc")}
    topology = replace(create_random_topology(rng, is_tied=True), lexicon=lexicon)
    shape = (topology.pdf_count, 1, 4)
    gmms = DiagGmmSet(np.ones(shape[:2]), rng.normal(0, 2, shape), rng.uniform(0.5, 1.5, shape))
    hmm = Hmm(topology, rng.uniform(0.3, 0.7, topology.state_count), gmms)
    acceptor = grammar.fit_acceptor([rng.choice(list(lexicon), 4).tolist() for _ in range(sentence_count)])
    return GmmRecognizer(GmmSystem(feature=("f",)), {}, [], hmm, {}, acceptor, -1.0, lm_weight=1.5)


@pytest.mark.parametrize(
    ("grammar", "sentence_count", "graph_type"),
    [(LoopGrammar(), 20, Graph), (NgramGrammar(), 20, Graph), (NgramGrammar(order=4), 500, ComposedGraph)],
)
def test_kaldi_decodes_the_same_words_with_a_stored_triphone_model(
    kaldi, tmp_path, grammar, sentence_count, graph_type
):
    rng = np.random.default_rng(0)
    original = create_tied_recognizer(rng, grammar, sentence_count)
    assert isinstance(original.graph, graph_type)
    save_recognizer(tmp_path / "model", original)
    recognizer = load_recognizer(tmp_path / "model")
    assert recognizer.topology == original.topology
    frames = rng.normal(0, 2, (30, 25, 4)).astype(np.float32)
    streams = [Stream(values, np.arange(25) / 100, np.ones(25, bool)) for values in frames]
    write_streams(tmp_path / "feats", ((f"u{n}", stream) for n, stream in enumerate(streams)))
    write_kaldi_decoder(directory := tmp_path / "kaldi", recognizer)

    symbols = (directory / "words.txt").read_text().split()[::2]
    rows = parse_int_table(kaldi(*DECODE, "ark,t:-", cwd=directory))
    expected = [original.transcribe_utterance({"f": stream}).words for stream in streams]
    assert [[symbols[n] for n in row] for row in rows] == expected and len(set(map(tuple, expected))) > 20


def test_exported_model_and_tree_work_with_kaldi_graph_tools(kaldi, tmp_path):
    save_recognizer(tmp_path / "model", make_recognizer(LoopGrammar()))
    result = run_export(tmp_path / "model", tmp_path / "kaldi")
    assert result.returncode == 0, result.stderr
    assert "number of gaussians 32" in kaldi("gmm-info", tmp_path / "kaldi" / "final.mdl")
    assert "num-pdfs 11" in kaldi("tree-info", tmp_path / "kaldi" / "tree")
    (tmp_path / "labels").write_text("3 [ ] [ 1 ] [ 11 ]\n")
    kaldi("make-h-transducer", "labels", "kaldi/tree", "kaldi/final.mdl", "H.fst", cwd=tmp_path)
    arcs = [line.split() for line in kaldi("fstprint", tmp_path / "H.fst").splitlines()]
    assert {int(arc[2]) for arc in arcs if len(arc) > 2} - {0} == {2, 22}  # the forward transitions of states 0 and 10


def test_model_export_rejects_a_non_hmm_system(tmp_path):
    save_recognizer(tmp_path / "model", ConstantRecognizer(ConstantSystem(), ["yes"]))
    result = run_export(tmp_path / "model", tmp_path / "kaldi")
    assert result.returncode == 1 and "is of kind guess" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("word", "symbol"),
    [("<eps>", "%3Ceps%3E"), ("</s>", "%3C%2Fs%3E"), ("#0", "%230"), ("%230", "%25230"), ("<unk>", "<unk>")],
)
def test_reserved_word_is_escaped_to_a_unique_symbol(tmp_path, word, symbol):
    recognizer = make_recognizer(LoopGrammar())
    graph = replace(
        recognizer.graph, labels=[word if label == WORDS[0] else label for label in recognizer.graph.labels]
    )
    write_kaldi_model(tmp_path, recognizer.hmm, graph, 0.0)
    symbols, word_ids = zip(*map(str.split, (tmp_path / "words.txt").read_text().splitlines()), strict=True)
    assert symbols[0] == "<eps>" and set(symbols[1:]) == {symbol, *WORDS[1:]}
    assert list(map(int, word_ids)) == list(range(len(WORDS) + 1))
