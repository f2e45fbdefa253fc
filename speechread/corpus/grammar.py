"""Decoding grammars. Every kind compiles to a weighted acceptor over words, or to an n-gram language model."""

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

from speechread.config.settings import Kind, Settings, TupleOf, UserPath, create_kind_validator
from speechread.corpus.words import create_word_matcher, normalize_unicode
from speechread.errors import SpeechreadError
from speechread.lm.acceptor import BackoffAcceptor
from speechread.lm.arpa import read_arpa
from speechread.lm.estimation import estimate_ngram_model
from speechread.lm.ngram import NgramModel
from speechread.text_files import read_numbered_lines

EPSILON = "<eps>"


class Acceptor(Settings):
    """An epsilon-free weighted acceptor whose start state is 0. Weights are natural-log probabilities."""

    arcs: tuple[tuple[int, int, str, float], ...] = Field(description="Source, target, word and weight of each arc")
    finals: dict[int, float] = Field(description="The weight of each final state")

    @property
    def words(self) -> list[str]:
        return sorted({word for _, _, word, _ in self.arcs})

    @property
    def backoff_acceptor(self) -> BackoffAcceptor:
        return BackoffAcceptor.from_arcs(self.arcs, self.finals)

    @property
    def has_fixed_length(self) -> bool:
        """Whether all accepted sentences have the same number of words, so that an insertion penalty has no effect."""
        arcs, depths = [(source, target) for source, target, _, _ in self.arcs], {0: 0}
        while frontier := {end: depths[start] + 1 for start, end in arcs if start in depths and end not in depths}:
            depths |= frontier
        is_layered = all(depths[target] == depths[source] + 1 for source, target in arcs)
        return is_layered and len({depths[state] for state in self.finals}) == 1


type WordModel = Acceptor | NgramModel


class Grammar(Kind):
    @abstractmethod
    def build_acceptor(self, training_words: Collection[str]) -> WordModel:
        """Build the acceptor, with words spelled as in `training_words`."""

    def fit_acceptor(
        self, training_sentences: Collection[Sequence[str]], vocabulary: Collection[str] = ()
    ) -> WordModel:
        """Build the acceptor for `training_sentences`, and a recognizer that has models of the words `vocabulary`."""
        return self.build_acceptor({word for sentence in training_sentences for word in sentence})


class LoopGrammar(Grammar):
    """A word loop: any number of words, in any order, with uniform probabilities."""

    kind: Literal["loop"] = "loop"
    words: TupleOf[str] = Field((), description="The vocabulary; that of the training transcripts if empty")

    def build_acceptor(self, training_words: Collection[str]) -> Acceptor:
        words = sorted(set(map(create_word_matcher(training_words), self.words or training_words)))
        return Acceptor(arcs=tuple((0, 0, word, -math.log(len(words))) for word in words), finals={0: 0.0})


class SlotGrammar(Grammar):
    """One word from each slot in sequence. Probabilities are uniform within a slot, regardless of training counts."""

    kind: Literal["slots"] = "slots"
    slots: tuple[Annotated[TupleOf[str], Field(min_length=1)], ...] = Field(
        min_length=1, description="The alternative words at each sentence position"
    )

    def build_acceptor(self, training_words: Collection[str]) -> Acceptor:
        match_word = create_word_matcher(training_words)
        slots = [sorted(set(map(match_word, slot))) for slot in self.slots]
        arcs = ((index, index + 1, word, -math.log(len(slot))) for index, slot in enumerate(slots) for word in slot)
        return Acceptor(arcs=tuple(arcs), finals={len(slots): 0.0})


class PatternGrammar(Grammar):
    """A slot grammar if all training sentences have the same length, and a word loop otherwise.

    A slot contains the training words at its position, and at every position that has a word in common with it. Thus
    any digit is accepted anywhere in a digit string, however few strings there are.
    """

    kind: Literal["pattern"] = "pattern"

    def build_acceptor(self, training_words: Collection[str]) -> Acceptor:
        return LoopGrammar().build_acceptor(training_words)

    def fit_acceptor(
        self, training_sentences: Collection[Sequence[str]], vocabulary: Collection[str] = ()
    ) -> WordModel:
        if len({len(sentence) for sentence in training_sentences}) != 1:
            return super().fit_acceptor(training_sentences)
        slots = [set(words) for words in zip(*training_sentences, strict=True)]
        for index in range(len(slots)):
            merged = slots[index].union(*(slot for slot in slots if slot & slots[index]))
            slots = [merged if slot <= merged else slot for slot in slots]
        return SlotGrammar(slots=tuple(map(tuple, slots))).build_acceptor(set().union(*slots))


class FstGrammar(Grammar):
    """An acceptor in OpenFst's text format, with words as its labels."""

    kind: Literal["fst"] = "fst"
    file: UserPath = Field(description="The text file, as for `fstcompile --acceptor`")

    def build_acceptor(self, training_words: Collection[str]) -> Acceptor:
        return read_acceptor(self.file, training_words)


class NgramGrammar(Grammar):
    """A Kneser-Ney n-gram model of the training text, as `lm=train` selects. It includes every word of the lexicon."""

    kind: Literal["ngram"] = "ngram"
    order: int = Field(3, ge=1, le=6, description="The length of the longest n-grams")

    def build_acceptor(self, training_words: Collection[str]) -> WordModel:
        return self.fit_acceptor([(word,) for word in training_words])

    def fit_acceptor(
        self, training_sentences: Collection[Sequence[str]], vocabulary: Collection[str] = ()
    ) -> WordModel:
        return estimate_ngram_model(training_sentences, self.order, vocabulary)


class ArpaGrammar(Grammar):
    """A backoff n-gram model in an ARPA file, as `lm=FILE` selects."""

    kind: Literal["arpa"] = "arpa"
    file: UserPath = Field(description="The ARPA file, plain or gzipped")

    def build_acceptor(self, training_words: Collection[str]) -> WordModel:
        return read_arpa(self.file).respell_words(create_word_matcher(training_words))


AnyGrammar = Annotated[SerializeAsAny[Grammar], create_kind_validator(Grammar)]


def read_acceptor(path: Path, vocabulary: Collection[str] = ()) -> Acceptor:
    """Read `path`, whose lines are `from to word [cost]` or `state [cost]`, and remove its <eps> arcs.

    The first line's state is the start state. Words take their spelling from `vocabulary`, where it has them.
    """
    import kaldifst

    # OpenFst aborts the process on a malformed line, so it receives only validated lines with integer labels.
    states: dict[int, int] = {}
    labels = {EPSILON: 0}
    lines, match_word = [], create_word_matcher(vocabulary)
    for line_number, line in read_numbered_lines(path):
        fields = normalize_unicode(line).split()
        is_arc = len(fields) > 2
        try:
            state_ids = [states.setdefault(int(field), len(states)) for field in fields[: 1 + is_arc]]
            (cost,) = [float(field) for field in fields[3 if is_arc else 1 :]] or [0.0]
            if not abs(cost) < 1e30:
                raise ValueError
        except ValueError:
            raise SpeechreadError(
                f"{path}:{line_number}: expected 'from to word [cost]' or 'state [cost]', as for fstcompile --acceptor"
            ) from None
        word = match_word(fields[2]) if is_arc else None
        if word == EPSILON and cost < 0:
            raise SpeechreadError(f"{path}:{line_number}: an {EPSILON} arc cannot have a cost below 0")
        label = [labels.setdefault(word, len(labels))] if word else []
        lines.append(" ".join(map(str, [*state_ids, *label, cost])))

    fst = kaldifst.compile("\n".join(lines) + "\n", acceptor=True)
    kaldifst.rmepsilon(fst)  # also removes the states that reach no final state
    words = list(labels)
    state_order = sorted(range(fst.num_states), key=lambda state: state != fst.start)
    indices = {state: index for index, state in enumerate(state_order)}
    arcs = [
        (indices[state], indices[arc.nextstate], words[arc.ilabel], -arc.weight.value)
        for state in state_order
        for arc in kaldifst.ArcIterator(fst, state)
    ]
    if not arcs:
        raise SpeechreadError(f"{path} accepts no sentence; a path of words must lead to a final state")
    finals = {indices[state]: -fst.final(state).value for state in state_order if fst.final(state).value < math.inf}
    return Acceptor(arcs=tuple(arcs), finals=finals)
