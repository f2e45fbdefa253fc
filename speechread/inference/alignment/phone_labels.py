"""The phones of a model's HMM states, and the pronunciations that a user's lexicon adds to the model."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from speechread.corpus.lexicon import Lexicon
from speechread.corpus.words import split_graphemes
from speechread.hmm.phone_states import estimate_phone_starts
from speechread.hmm.topology import Topology
from speechread.systems.decoder import iter_nested_decoders
from speechread.systems.protocols import GmmProvider, StateScorer
from speechread.systems.system import Recognizer
from speechread.systems.units import pair_with_positions

UNKNOWN_PHONE = "spn"  # spoken noise, as in Kaldi: it spans a word whose phones are unknown


def has_word_units(topology: Topology) -> bool:
    """Check whether every word of `topology` is a unit of its own."""
    return all(pronunciations == ((word,),) for word, pronunciations in topology.lexicon.items())


def label_phone_starts(recognizer: Recognizer, decoder: StateScorer, lexicon: Lexicon) -> dict[int, str]:
    """Map each base state of `decoder` that starts a phone to that phone. It is empty if no phones are known.

    Whole-word units take each word's first pronunciation, from `lexicon` or else from the model.
    """
    topology = replace(decoder.topology, tying=None)
    first_states = {unit: states[0] for unit, states in topology.unit_states.items()}
    if not has_word_units(topology):
        return {state: topology.unit_phones.get(unit, unit) for unit, state in first_states.items()}
    candidates = topology.word_phones | {word: entry[0] for word, entry in lexicon.items()}
    pronunciations = {
        word: candidates[word] for word in topology.lexicon if 0 < len(candidates.get(word, ())) <= topology.units[word]
    }
    if not pronunciations:
        return {}
    # The first GMM of an audio-visual model is that of the audio.
    hmms = (model.hmm for model in iter_nested_decoders(recognizer) if isinstance(model, GmmProvider))
    gmms = next((hmm.gmms for hmm in hmms if hmm.topology == decoder.topology), None)
    starts = estimate_phone_starts(decoder.topology, decoder.self_loop_probs, gmms, pronunciations)
    return {first_states[word]: UNKNOWN_PHONE for word in topology.lexicon} | {
        first_states[word] + int(offset): phone
        for word, phones in pronunciations.items()
        for offset, phone in zip(starts[word], phones, strict=True)
    }


def convert_pronunciations(topology: Topology, lexicon: Lexicon) -> Lexicon:
    """Spell the pronunciations of `lexicon` in the subword units of `topology`; omit those with another phone."""
    units = {topology.unit_phones.get(unit, unit): unit for unit in topology.units}

    def convert_phones(phones: Sequence[str]) -> tuple[str, ...]:
        names = (f"{phone}_{position}" for phone, position in pair_with_positions(phones))
        return tuple(name if name in topology.unit_phones else units[p] for name, p in zip(names, phones, strict=True))

    converted = {
        word: tuple(convert_phones(phones) for phones in entry if all(phone in units for phone in phones))
        for word, entry in lexicon.items()
    }
    return {word: entry for word, entry in converted.items() if entry}


def spell_words(topology: Topology, words: Collection[str]) -> Lexicon:
    """Spell `words` in the units of `topology` if those are graphemes, and otherwise return no pronunciation."""
    has_grapheme_units = all(
        tuple(topology.unit_phones.get(unit, unit) for unit in entry[0]) == split_graphemes(word)
        for word, entry in topology.lexicon.items()
    )
    return convert_pronunciations(topology, {word: (split_graphemes(word),) for word in words if has_grapheme_units})
