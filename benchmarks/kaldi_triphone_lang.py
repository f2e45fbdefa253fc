"""A pronunciation lexicon as the files of a standard Kaldi lang directory, with word-position-dependent phones."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from benchmarks.kaldi_lang import LOOP_STATE, assign_disambig_ids, build_symbol_table, format_lexicon_fst
from speechread.corpus.lexicon import Lexicon
from speechread.files import write_lines
from speechread.hmm.topology import Topology

SILENCE, POSITIONS = "SIL", "BIES"  # begin, internal, end and singleton
# By emitting state, its successors. The three inner states of Kaldi's silence model are ergodic.
SILENCE_TRANSITIONS = ((0, 1, 2, 3), *[(1, 2, 3, 4)] * 3)


def write_triphone_lang(directory: Path, lexicon: Lexicon) -> dict[str, int]:
    """Write the topology, the tree's phone sets and the text FSTs L of `lexicon` to `directory`; return word ids."""
    phones = sorted({phone for pronunciations in lexicon.values() for sequence in pronunciations for phone in sequence})
    units = {SILENCE: 5} | {f"{phone}_{position}": 3 for phone in phones for position in POSITIONS}
    topology = Topology(units, (SILENCE,), {word: tuple(map(_mark_positions, lexicon[word])) for word in lexicon})
    phone_ids, word_ids = build_symbol_table(units), build_symbol_table([*lexicon, "#0", "<s>", "</s>"])

    def format_ids(names: Iterable[str]) -> str:
        return " ".join(str(phone_ids[name]) for name in names)

    sets = [format_ids([SILENCE]), *(format_ids(f"{phone}_{p}" for p in POSITIONS) for phone in phones)]
    disambig_ids = assign_disambig_ids(topology)
    backoff_id = max(disambig_ids.values(), default=len(units)) + 1
    backoff_loop = f"{LOOP_STATE} {LOOP_STATE} {backoff_id} {word_ids['#0']}"
    write_lines(directory / "topo", _format_topology(format_ids(list(units)[1:])))
    write_lines(directory / "sets.int", sets)
    write_lines(directory / "roots.int", (f"shared split {ids}" for ids in sets))
    write_lines(directory / "extra_questions.int", (format_ids(f"{phone}_{p}" for phone in phones) for p in POSITIONS))
    write_lines(directory / "L.txt", format_lexicon_fst(topology, {}))
    write_lines(directory / "L_marked.txt", [*format_lexicon_fst(topology, disambig_ids), backoff_loop])
    write_lines(directory / "marks.int", map(str, sorted({*disambig_ids.values(), backoff_id})))
    write_lines(directory / "words.txt", (f"{word} {index}" for word, index in ({"<eps>": 0} | word_ids).items()))
    return word_ids


def _mark_positions(phones: Sequence[str]) -> tuple[str, ...]:
    positions = "S" if len(phones) == 1 else "B" + "I" * (len(phones) - 2) + "E"
    return tuple(f"{phone}_{position}" for phone, position in zip(phones, positions, strict=True))


def _format_topology(speech_phone_ids: str) -> Iterator[str]:
    def format_state(state: int, probabilities: dict[int, float]) -> str:
        transitions = " ".join(f"<Transition> {target} {probability}" for target, probability in probabilities.items())
        return f"<State> {state} <PdfClass> {state} {transitions} </State>"

    yield f"<Topology> <TopologyEntry> <ForPhones> {speech_phone_ids} </ForPhones>"
    yield from (format_state(state, {state: 0.75, state + 1: 0.25}) for state in range(3))
    yield "<State> 3 </State> </TopologyEntry> <TopologyEntry> <ForPhones> 1 </ForPhones>"
    yield from (format_state(state, dict.fromkeys(targets, 0.25)) for state, targets in enumerate(SILENCE_TRANSITIONS))
    yield format_state(4, {4: 0.75, 5: 0.25})
    yield "<State> 5 </State> </TopologyEntry> </Topology>"
