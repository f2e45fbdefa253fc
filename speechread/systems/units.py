"""The modeling units of an HMM system (words, phones or graphemes), and their state counts."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from statistics import fmean
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, SerializeAsAny

from speechread.config.settings import Kind, Name, create_kind_validator
from speechread.corpus.lexicon import Lexicon
from speechread.corpus.utterance import Utterance
from speechread.corpus.words import split_graphemes
from speechread.errors import SpeechreadError, format_names
from speechread.hmm.topology import Topology

SECONDS_PER_PHONE = 0.08
MIN_POSITION_TOKENS = 10  # occurrences in the training text; a rarer word position gets no unit of its own


class UnitSettings(Kind):
    pause: Name = Field("sil", description="The name of the optional silence unit between words")
    pause_states: PositiveInt = Field(3, description="The number of HMM states of the silence unit")

    @abstractmethod
    def build_topology(self, utterances: Sequence[Utterance], lexicon: Lexicon | None) -> Topology:
        """Build the topology that covers the words of the training `utterances`, given the `lexicon`, if any."""

    def _build_with_silence(self, units: dict[str, int], lexicon: Lexicon) -> Topology:
        if self.pause in units:
            raise SpeechreadError(f"'{self.pause}' is both the silence unit and a word or phone; change units.pause")
        return Topology({self.pause: self.pause_states, **units}, (self.pause,), lexicon)


class WordUnits(UnitSettings):
    """One HMM for each word."""

    kind: Literal["words"] = "words"
    states: PositiveInt = Field(
        8, description="The number of HMM states per word, unless `seconds_per_state` determines it"
    )
    seconds_per_state: float | None = Field(
        None,
        gt=0,
        description="Set a word's state count to its mean duration in seconds divided by this value. "
        "Without word times, the duration is estimated from its phone count in the lexicon",
    )
    least_states: PositiveInt = Field(3, description="The minimum state count that `seconds_per_state` can give")

    def build_topology(self, utterances: Sequence[Utterance], lexicon: Lexicon | None) -> Topology:
        durations = defaultdict(list)
        for utterance in utterances:
            for timed_word in utterance.timed_words:
                durations[timed_word.word].append(timed_word.end - timed_word.start)
        words = sorted({word for utterance in utterances for word in utterance.words})
        state_counts = {word: self._count_states(durations[word], (lexicon or {}).get(word, ())) for word in words}
        topology = self._build_with_silence(state_counts, {word: ((word,),) for word in state_counts})
        return replace(topology, word_phones={word: lexicon[word][0] for word in words if lexicon and word in lexicon})

    def _count_states(self, durations: Sequence[float], pronunciations: Sequence[Sequence[str]]) -> int:
        durations = durations or [SECONDS_PER_PHONE * len(phones) for phones in pronunciations]
        if not (self.seconds_per_state and durations):
            return self.states
        return max(self.least_states, round(fmean(durations) / self.seconds_per_state))


class SubwordUnits(UnitSettings):
    word_positions: bool = Field(
        False, description="Separate units for a word's beginning (_B), interior (_I), end (_E) and whole (_S)"
    )

    def _build_subwords(self, utterances: Sequence[Utterance], lexicon: Lexicon, state_count: int) -> Topology:
        phones = sorted({phone for sequences in lexicon.values() for sequence in sequences for phone in sequence})
        topology = self._build_with_silence(dict.fromkeys(phones, state_count), lexicon)
        return add_word_positions(topology, utterances) if self.word_positions else topology


class PhoneUnits(SubwordUnits):
    """One HMM for each phone of the lexicon (monophones)."""

    kind: Literal["phones"] = "phones"
    states: PositiveInt = Field(3, description="The number of HMM states per phone")

    def build_topology(self, utterances: Sequence[Utterance], lexicon: Lexicon | None) -> Topology:
        assert lexicon is not None, "the planner rejects phone units without a lexicon"
        words = {word for utterance in utterances for word in utterance.words}
        if missing := sorted(words - lexicon.keys()):
            raise SpeechreadError(f"the lexicon lacks {format_names(missing)}; add a line for each")
        # Training starts from each word's first pronunciation, so only those phones are guaranteed frames.
        phones = {phone for word in words for phone in lexicon[word][0]}
        covered = {
            word: tuple(sequence for sequence in sequences if phones.issuperset(sequence))
            for word, sequences in lexicon.items()
        }
        return self._build_subwords(utterances, {word: entry for word, entry in covered.items() if entry}, self.states)


class GraphemeUnits(SubwordUnits):
    """One HMM for each grapheme. It suits a vocabulary that is too large for word units and has no lexicon."""

    kind: Literal["letters"] = "letters"
    states: PositiveInt = Field(3, description="The number of HMM states per grapheme")

    def build_topology(self, utterances: Sequence[Utterance], lexicon: Lexicon | None) -> Topology:
        words = {word for utterance in utterances for word in utterance.words}
        spellings: Lexicon = {word: (split_graphemes(word),) for word in sorted(words)}
        return self._build_subwords(utterances, spellings, self.states)


def pair_with_positions(phones: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each of a word's `phones` with its position: B, I, E or S."""
    return list(zip(phones, "S" if len(phones) == 1 else "B" + "I" * (len(phones) - 2) + "E", strict=True))


def add_word_positions(topology: Topology, utterances: Sequence[Utterance]) -> Topology:
    """Split each phone of `topology` by word position, as Kaldi does.

    A position that is rare in the training `utterances`, or absent, uses the unit of the phone's most frequent one.
    """
    counts = Counter(
        pair for u in utterances for word in u.words for pair in pair_with_positions(topology.lexicon[word][0])
    )
    most_frequent = dict(sorted(counts, key=lambda pair: (counts[pair], pair)))

    def format_unit(phone: str, position: str) -> str:
        return f"{phone}_{position if counts[phone, position] >= MIN_POSITION_TOKENS else most_frequent[phone]}"

    unit_phones = {format_unit(phone, position): phone for phone, position in sorted(counts)}
    lexicon = {
        word: tuple(tuple(starmap(format_unit, pair_with_positions(phones))) for phones in pronunciations)
        for word, pronunciations in topology.lexicon.items()
    }
    units = {unit: topology.units[unit_phones.get(unit, unit)] for unit in (*topology.silence_units, *unit_phones)}
    return replace(topology, units=units, lexicon=lexicon, unit_phones=unit_phones)


AnyUnits = Annotated[SerializeAsAny[UnitSettings], create_kind_validator(UnitSettings)]
