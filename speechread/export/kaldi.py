"""An HMM and its search graph in Kaldi's formats, so that Kaldi's own programs can decode with it and adapt it.

Each HMM state becomes a Kaldi phone of one state: state s is phone s + 1. Its transition-ids are 2s + 1 for the
self-loop and 2s + 2 for the forward transition. The graph carries the transition probabilities, as Kaldi's HCLG does.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.corpus.grammar import EPSILON
from speechread.errors import SpeechreadError
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.files import write_lines
from speechread.hmm.decoding_graph import DecodingGraph
from speechread.hmm.model import Hmm
from speechread.hmm.topology import Topology
from speechread.systems.protocols import GmmProvider, StateScorer

# Kaldi's epsilon, sentence boundaries and disambiguation symbols; and any word that could be read as an escaped one
RESERVED_WORD = re.compile(rf"{EPSILON}|</?s>|#\d+|#nonterm.*|.*%[0-9A-F]{{2}}.*")


def escape_reserved_word(word: str) -> str:
    """Percent-encode `word` if Kaldi reserves it. Distinct words stay distinct."""
    return quote(word, safe="") if RESERVED_WORD.fullmatch(word) else word


def write_kaldi_model(directory: Path, hmm: Hmm, graph: DecodingGraph, insertion_penalty: float) -> None:
    """Write `hmm` and `graph` to `directory` as final.mdl, tree, HCLG.fst, words.txt and phones.txt.

    The graph includes `insertion_penalty`, in nats per word. With --acoustic-scale=1 and a wide beam, Kaldi's
    decoders find the same path as `find_best_path`.
    """
    _write_files(directory, hmm.topology, hmm.self_loop_probs, _format_gmms(hmm), graph, insertion_penalty, 1.0)


def write_kaldi_decoder(directory: Path, decoder: StateScorer) -> None:
    """Write `decoder` to `directory`. Without GMMs, final.mdl has only the transitions, for decode-faster-mapped."""
    gmm_lines = _format_gmms(decoder.hmm) if isinstance(decoder, GmmProvider) else ()
    _write_files(
        directory,
        decoder.topology,
        decoder.self_loop_probs,
        gmm_lines,
        decoder.graph,
        decoder.insertion_penalty,
        decoder.lm_weight,
    )


def compute_pdf_log_likelihoods(decoder: StateScorer, streams: Streams) -> Stream:
    """Score `streams` with `decoder`, as (T, pdf_count) in nats. Pdfs that the graph does not use score zero."""
    scores = decoder.compute_log_likelihoods(streams)
    values = np.zeros((len(scores), decoder.topology.pdf_count), np.float32)
    values[:, decoder.graph.pdf_ids] = scores.values
    return scores.with_values(values)


def _write_files(
    directory: Path,
    topology: Topology,
    self_loop_probs: Floats,
    gmm_lines: Iterable[str],
    graph: DecodingGraph,
    penalty: float,
    lm_weight: float,
) -> None:
    from speechread.hmm.fst import build_fst  # kaldifst is loaded only by an export that writes a graph

    words = _build_symbol_table(map(escape_reserved_word, graph.vocabulary))
    phones = _build_symbol_table(_list_state_names(topology))
    write_lines(
        directory / "final.mdl", [*_format_transition_model(self_loop_probs, topology.state_pdf_ids), *gmm_lines]
    )
    write_lines(directory / "tree", [_format_tree(topology.state_pdf_ids)])
    word_ids = {word: words[escape_reserved_word(word)] for word in graph.vocabulary}
    if not build_fst(graph, self_loop_probs, penalty, lm_weight, word_ids).write(bytes(path := directory / "HCLG.fst")):
        raise SpeechreadError(f"{path} could not be written; is the disk full?")
    for name, table in (("words.txt", words), ("phones.txt", phones)):
        write_lines(directory / name, (f"{symbol} {index}" for symbol, index in table.items()))


def _list_state_names(topology: Topology) -> list[str]:
    """Name each HMM state UNIT_POSITION, followed by _PDF in a tied `topology`."""
    names = [f"{unit}_{n + 1}" for unit, count in topology.units.items() for n in range(count)]
    pairs = zip(topology.base_states, topology.state_pdf_ids, strict=True)
    return [f"{names[base_state]}_{pdf_id}" for base_state, pdf_id in pairs] if topology.tying else names


def _build_symbol_table(symbols: Iterable[str]) -> dict[str, int]:
    return {symbol: index for index, symbol in enumerate([EPSILON, *symbols])}


def _format_transition_model(self_loop_probs: Floats, pdf_ids: Ints) -> Iterator[str]:
    phones = range(1, len(self_loop_probs) + 1)
    yield "<TransitionModel> <Topology> <TopologyEntry>"
    yield f"<ForPhones> {' '.join(map(str, phones))} </ForPhones>"
    yield "<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>"
    yield f"</TopologyEntry> </Topology> <Triples> {len(self_loop_probs)}"
    yield from (f"{phone} 0 {pdf_ids[phone - 1]}" for phone in phones)
    # Transition-ids start at 1.
    log_probs = np.append(0, np.log(np.column_stack([self_loop_probs, 1 - self_loop_probs])))
    yield f"</Triples> <LogProbs> {_format_array(log_probs)} </LogProbs> </TransitionModel>"


def _format_gmms(hmm: Hmm) -> Iterator[str]:
    mixtures = hmm.gmms
    yield f"<DIMENSION> {mixtures.means.shape[2]} <NUMPDFS> {len(mixtures.means)}"
    for weights, means, variances in zip(mixtures.weights, mixtures.means, mixtures.variances, strict=True):
        is_used = weights > 0
        yield f"<DiagGMM> <WEIGHTS> {_format_array(weights[is_used])}"
        yield f"<MEANS_INVVARS> {_format_array(means[is_used] / variances[is_used])}"
        yield f"<INV_VARS> {_format_array(1 / variances[is_used])} </DiagGMM>"


def _format_tree(pdf_ids: Ints) -> str:
    """Format a monophone tree, which maps each phone to its single pdf."""
    leaves = " ".join(f"CE {pdf_id}" for pdf_id in pdf_ids)
    return f"ContextDependency 1 0 ToPdf TE 0 {len(pdf_ids) + 1} ( NULL {leaves} ) EndContextDependency"


def _format_array(values: Floats) -> str:
    rows = (" ".join(f"{value:.9g}" for value in row) for row in np.atleast_2d(values))
    return "[ " + "\n".join(rows) + " ]"
