"""One of our topologies, with a grammar, as the text files from which Kaldi builds its models and graphs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from speechread.arrays import Ints
from speechread.corpus.grammar import Acceptor
from speechread.files import write_lines
from speechread.hmm.topology import Topology

SILENCE_COST = math.log(2)  # of silence between words, and of its absence: Kaldi's default probability is 0.5
LOOP_STATE, SILENCE_STATE = 1, 2  # states of the lexicon's transducer; 0 is its start


def build_symbol_table(names: Iterable[str]) -> dict[str, int]:
    """Assign consecutive ids from 1 to `names`."""
    return {name: symbol_id for symbol_id, name in enumerate(names, start=1)}  # 0 is OpenFst's epsilon


def write_lang(directory: Path, topology: Topology, grammar: Acceptor) -> None:
    """Write `topology` and `grammar` to `directory` as Kaldi's topo file and the text FSTs L and G."""
    words = build_symbol_table(topology.lexicon)
    disambig_ids = assign_disambig_ids(topology)
    arcs = [
        f"{source} {target} {words[w]} {words[w]} {-weight}" for source, target, w, weight in grammar.arcs if w in words
    ]
    write_lines(directory / "topo", format_topology(topology))
    write_lines(directory / "L.txt", format_lexicon_fst(topology, {}))
    write_lines(directory / "L_marked.txt", format_lexicon_fst(topology, disambig_ids))
    write_lines(directory / "marks.int", map(str, sorted(set(disambig_ids.values()))))
    write_lines(directory / "G.txt", [*arcs, *(f"{state} {-weight}" for state, weight in grammar.finals.items())])


def format_topology(topology: Topology) -> Iterator[str]:
    """Format `topology` as a Kaldi topo file: left-to-right HMMs with Kaldi's initial transition probabilities."""
    yield "<Topology>"
    for unit, symbol_id in build_symbol_table(topology.units).items():
        state_count = topology.units[unit]
        yield f"<TopologyEntry> <ForPhones> {symbol_id} </ForPhones>"
        for n in range(state_count):
            yield f"<State> {n} <PdfClass> {n} <Transition> {n} 0.75 <Transition> {n + 1} 0.25 </State>"
        yield f"<State> {state_count} </State> </TopologyEntry>"
    yield "</Topology>"


def compute_transition_ids(states: Ints) -> Ints:
    """Convert the alignment `states` (T,) to transition-ids: 2s + 1 for state s's self-loop, 2s + 2 for its exit."""
    ids: Ints = 2 * states + 1 + np.append(states[1:] != states[:-1], True)
    return ids


def assign_disambig_ids(topology: Topology) -> dict[tuple[str, tuple[str, ...]], int]:
    """Assign a disambiguation symbol to each pronunciation that is a prefix of another, for determinization."""
    entries = [(word, phones) for word, pronunciations in topology.lexicon.items() for phones in pronunciations]
    prefix_counts = Counter(phones[:length] for _, phones in entries for length in range(1, len(phones) + 1))
    symbol_counts: Counter[tuple[str, ...]] = Counter()
    disambig_ids = {}
    for word, phones in entries:
        if prefix_counts[phones] > 1:
            symbol_counts[phones] += 1
            disambig_ids[word, phones] = len(topology.units) + symbol_counts[phones]
    return disambig_ids


def format_lexicon_fst(topology: Topology, disambig_ids: dict[tuple[str, tuple[str, ...]], int]) -> Iterator[str]:
    """Format the lexicon of `topology` as the text FST L, with optional silence and the symbols `disambig_ids`."""
    units, words = build_symbol_table(topology.units), build_symbol_table(topology.lexicon)
    end_states = (LOOP_STATE, SILENCE_STATE)
    yield from (f"0 {end_state} 0 0 {SILENCE_COST}" for end_state in end_states)
    yield f"{SILENCE_STATE} {LOOP_STATE} {units[topology.silence_units[0]]} 0"
    last_state = SILENCE_STATE
    for word, pronunciations in topology.lexicon.items():
        for phones in pronunciations:
            disambig_labels = [disambig_ids[word, phones]] if (word, phones) in disambig_ids else []
            *inner_labels, last_label = [units[unit] for unit in phones] + disambig_labels
            source, output = LOOP_STATE, words[word]
            for label in inner_labels:
                last_state += 1
                yield f"{source} {last_state} {label} {output}"
                source, output = last_state, 0
            yield from (f"{source} {end_state} {last_label} {output} {SILENCE_COST}" for end_state in end_states)
    yield str(LOOP_STATE)
