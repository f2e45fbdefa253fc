"""N-gram scores, acceptors and estimates, against Kaldi's programs and the definitions."""

import math
from itertools import product

import numpy as np
import pytest

from speechread.hmm.graph import build_word_graph
from speechread.hmm.search import find_best_path
from speechread.hmm.topology import Topology
from speechread.lm.arpa import read_arpa
from speechread.lm.estimation import estimate_ngram_model

WORDS = list("abcde")
SYMBOL_IDS = {symbol: index for index, symbol in enumerate(["<eps>", *WORDS, "<s>", "</s>", "#0"])}


def write_random_arpa(path, rng, order, has_childless_backoffs):
    """Write unsorted n-grams with random values. As after pruning, many lack their suffix or a backoff weight."""
    sections = [[(word,) for word in ("<s>", "</s>", *WORDS)]]
    for _ in range(order - 1):
        extended = [(*history, word) for history in sections[-1] if history[-1] != "</s>" for word in (*WORDS, "</s>")]
        sections.append([extended[index] for index in rng.permutation(len(extended))[: len(extended) * 2 // 5]])
    lines = ["\\data\\", *(f"ngram {n}={len(ngrams)}" for n, ngrams in enumerate(sections, start=1))]
    histories = {ngram[:-1] for ngrams in sections for ngram in ngrams}
    for n, ngrams in enumerate(sections, start=1):
        lines += ["", f"\\{n}-grams:"]
        for ngram in ngrams:
            has_backoff = n < order and ngram[-1] != "</s>" and rng.random() < 0.8
            has_backoff &= has_childless_backoffs or ngram in histories
            lines.append(f"{-rng.uniform(0.1, 3):.4f}\t{' '.join(ngram)}" + f"\t{rng.normal(-0.5):.4f}" * has_backoff)
    path.write_text("\n".join([*lines, "", "\\end\\", ""]))


def write_kaldi_inputs(tmp_path, order, has_childless_backoffs):
    """Write a random model, its symbols and a linear lattice for each random sentence; return model and sentences."""
    rng = np.random.default_rng(order)
    write_random_arpa(tmp_path / "lm.arpa", rng, order, has_childless_backoffs)
    (tmp_path / "words.txt").write_text("".join(f"{symbol} {index}\n" for symbol, index in SYMBOL_IDS.items()))
    sentences = [rng.choice(WORDS, rng.integers(1, 8)).tolist() for _ in range(100)]
    lattices = (
        f"u{index}\n"
        + "".join(f"{n} {n + 1} {SYMBOL_IDS[w]} 0,0,1\n" for n, w in enumerate(words))
        + f"{len(words)}\n\n"
        for index, words in enumerate(sentences)
    )
    (tmp_path / "lattices").write_text("".join(lattices))
    return read_arpa(tmp_path / "lm.arpa"), sentences


def read_kaldi_log_probs(kaldi, directory):
    kaldi("lattice-1best", "ark:rescored", "ark:best", cwd=directory)
    costs = kaldi("nbest-to-linear", "ark:best", "ark:alignments", "ark:transcripts", "ark,t:-", cwd=directory)
    return [-float(line.split()[1]) for line in costs.splitlines()]


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_sentence_scores_equal_those_of_kaldi_const_arpa(kaldi, tmp_path, order):
    # This program, unlike arpa2fst, ignores the backoff weight of an n-gram that no longer one extends.
    model, sentences = write_kaldi_inputs(tmp_path, order, has_childless_backoffs=False)
    lines = (tmp_path / "lm.arpa").read_text().splitlines()
    numbered = (" ".join(str(SYMBOL_IDS.get(field, field)) for field in line.split()) + "\n" for line in lines)
    (tmp_path / "numbered.arpa").write_text("".join(numbered))
    markers = f"--bos-symbol={SYMBOL_IDS['<s>']}", f"--eos-symbol={SYMBOL_IDS['</s>']}"
    kaldi("arpa-to-const-arpa", *markers, "numbered.arpa", "G.carpa", cwd=tmp_path)
    kaldi("lattice-lmrescore-const-arpa", "ark:lattices", "G.carpa", "ark:rescored", cwd=tmp_path)
    actual = [sum(model.score_sentence(words)) for words in sentences]
    assert actual == pytest.approx(read_kaldi_log_probs(kaldi, tmp_path), abs=1e-3)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_search_weights_equal_those_of_kaldi_arpa2fst(kaldi, tmp_path, order):
    model, sentences = write_kaldi_inputs(tmp_path, order, has_childless_backoffs=True)
    kaldi("arpa2fst", "--disambig-symbol=#0", "--read-symbol-table=words.txt", "lm.arpa", "G.fst", cwd=tmp_path)
    kaldi("fstproject", "--project_type=output", "G.fst", "acceptor.fst", cwd=tmp_path)
    kaldi("lattice-lmrescore", "ark:lattices", "acceptor.fst", "ark:rescored", cwd=tmp_path)
    topology = Topology(dict.fromkeys(WORDS, 1), (), {word: ((word,),) for word in WORDS})
    graph = build_word_graph(topology, model.backoff_acceptor.list_arcs(), model.backoff_acceptor.finals)
    actual = []
    for words in sentences:  # one frame per word, with self-loops that cost more than any word
        scores = np.where(np.array(words)[:, None] == WORDS, 0, -1e4)
        actual.append(find_best_path(graph, scores, np.full(len(WORDS), 1e-40)).score)
    assert actual == pytest.approx(read_kaldi_log_probs(kaldi, tmp_path), abs=1e-3)


@pytest.mark.parametrize(("order", "sentence_count"), [(1, 30), (2, 1), (3, 40), (4, 300)])
def test_estimated_probabilities_sum_to_one_after_every_history(order, sentence_count):
    rng = np.random.default_rng(0)
    sentences = [rng.choice(WORDS[:-1], rng.integers(5), p=[0.6, 0.25, 0.1, 0.05]) for _ in range(sentence_count)]
    model = estimate_ngram_model([words.tolist() for words in sentences], order, WORDS)
    for history in (history for length in range(4) for history in product(WORDS, repeat=length)):
        log_probs = [model.score_sentence([*history, word])[-2] for word in WORDS] + model.score_sentence(history)[-1:]
        assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-5)


def test_kneser_ney_prefers_the_word_with_more_distinct_histories():
    sentences = [("san", "francisco")] * 20 + [(word, "glasses") for word in ("my", "your", "her", "his")]
    model = estimate_ngram_model(sentences, 2, ["reading"])
    assert model.score_sentence(["reading", "glasses"])[1] > model.score_sentence(["reading", "francisco"])[1]


def test_perplexity_excludes_out_of_vocabulary_words():
    model = estimate_ngram_model([("a", "b", "c")], 1, ())  # three words and the sentence end are equally likely
    scores = model.score_text([("a", "z", "b"), ("c",)], vocabulary={"a", "b", "z"})
    assert math.isclose(scores.perplexity, 4, rel_tol=1e-6) and (scores.word_count, scores.oov_count) == (4, 2)
