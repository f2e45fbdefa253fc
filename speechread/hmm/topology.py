"""The HMM topology: each unit's left-to-right states, their tying in context, and each word's pronunciations."""

from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate

import numpy as np

from speechread.arrays import Arrays, Ints, Mask


@dataclass(frozen=True, eq=False)
class StateTying:
    """The pdf of each unit state in each triphone context, as a decision tree assigns it.

    `pdf_ids[base_state, left, right]` is (B, N, N), for the B states of `Topology.units` and the N `Topology.phones`.
    The first silence unit is the context for every silence, and for both ends of an utterance.
    Silence itself must be context-independent. The pdf ids are 0 to P - 1, and any states may share one.
    """

    pdf_ids: Ints

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StateTying) and np.array_equal(self.pdf_ids, other.pdf_ids)


@dataclass(frozen=True)
class Topology:
    """A unit is a whole word, a phone or a silence. The units' states, numbered consecutively, are the base states.

    Without `tying`, base states, HMM states and pdfs are the same. With it, an HMM state is a distinct pair of a base
    state and a pdf, like Kaldi's transition-state. Alignments and self-loop probabilities are by HMM state.
    """

    units: dict[str, int]  # each unit's state count
    silence_units: tuple[str, ...]  # the units that may come between words; the first also fills unlabelled time
    lexicon: dict[str, tuple[tuple[str, ...], ...]]  # each word's pronunciations, as sequences of units
    tying: StateTying | None = None
    unit_phones: dict[str, str] = field(default_factory=dict)  # the phone of each word-position-dependent unit
    # For whole-word units, each word's first pronunciation. Only forced alignment reads it.
    word_phones: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if self.tying is None:
            return
        pdf_ids, shape = self.tying.pdf_ids, (sum(self.units.values()), len(self.phones), len(self.phones))
        if pdf_ids.shape != shape or not self.silence_units:
            raise ValueError(f"tying needs a silence unit and the shape {shape}, and has the shape {pdf_ids.shape}")
        if pdf_ids.min() < 0 or not np.bincount(pdf_ids.ravel()).all():
            raise ValueError(f"tying must use every pdf id from 0 to {pdf_ids.max()}, and no other")
        for unit in self.silence_units:
            if np.ptp(pdf_ids[self._base_state_slices[unit]], axis=(1, 2)).any():
                raise ValueError(f"tying makes the silence unit '{unit}' context-dependent")

    def with_lexicon(self, lexicon: dict[str, tuple[tuple[str, ...], ...]]) -> Topology:
        """Return a copy with `lexicon`. It shares the state tables, which are costly to compute with `tying`."""
        topology = copy(self)
        vars(topology).update(lexicon=lexicon, _state_tables=self._state_tables, _chain_cache=self._chain_cache)
        vars(topology).pop("word_states", None)
        return topology

    @cached_property
    def phones(self) -> list[str]:
        """The distinct units, in order, once their word positions are removed."""
        return list(dict.fromkeys(self.unit_phones.get(unit, unit) for unit in self.units))

    @cached_property
    def unit_phone_indices(self) -> Ints:
        """(len(units),) each unit's index in `phones`; every silence unit has the index of the first."""
        names = self.unit_phones | dict.fromkeys(self.silence_units, self.silence_units[0])
        indices = {phone: index for index, phone in enumerate(self.phones)}
        return np.array([indices[names.get(unit, unit)] for unit in self.units])

    @property
    def state_count(self) -> int:
        return len(self.state_pdf_ids)

    @property
    def state_pdf_ids(self) -> Ints:
        """(S,) the pdf id of each HMM state."""
        return self._state_tables[1]

    @property
    def base_states(self) -> Ints:
        """(S,) the base state of each HMM state."""
        return self._state_tables[0]

    @property
    def context_states(self) -> Ints:
        """The HMM state of each entry of `tying.pdf_ids` (B, N, N); (B, 1, 1) without `tying`."""
        return self._state_tables[2]

    @cached_property
    def state_units(self) -> Ints:
        """(S,) the index in `units` of each HMM state's unit."""
        return np.repeat(np.arange(len(self.units)), list(self.units.values()))[self.base_states]

    @property
    def pdf_count(self) -> int:
        return int(self.state_pdf_ids.max()) + 1

    @cached_property
    def is_silence_pdf(self) -> Mask:
        """(P,) true for the pdfs of silence states."""
        return np.isin(np.arange(self.pdf_count), self.state_pdf_ids[self.silence_states])

    def get_pdf_ids(self, alignment: Ints) -> Ints:
        """Map the HMM states in `alignment` (T,) to pdf ids. A negative entry, for an unaligned frame, is kept."""
        return np.where(alignment < 0, alignment, self.state_pdf_ids[alignment])

    @cached_property
    def unit_contexts(self) -> dict[str, int]:
        """Each unit's index on the last two axes of `context_states`."""
        indices = self.unit_phone_indices.tolist() if self.tying else [0] * len(self.units)
        return dict(zip(self.units, indices, strict=True))

    @cached_property
    def silence_context(self) -> int:
        return self.phones.index(self.silence_units[0]) if self.tying else 0

    def get_chain(self, left: int, unit: str, right: int) -> tuple[int, ...]:
        """Get the HMM states of `unit` between the contexts `left` and `right`, which are values of `unit_contexts`."""
        if (chain := self._chain_cache.get(key := (left, unit, right))) is None:
            chain = tuple(self.context_states[self._base_state_slices[unit], left, right].tolist())
            self._chain_cache[key] = chain
        return chain

    def list_chains(self, units: tuple[str, ...]) -> list[tuple[int, ...]]:
        """List the HMM states of each of `units`, a pronunciation, when silence precedes and follows it."""
        contexts = [self.silence_context, *map(self.unit_contexts.__getitem__, units), self.silence_context]
        return [self.get_chain(contexts[index], unit, contexts[index + 2]) for index, unit in enumerate(units)]

    @cached_property
    def unit_states(self) -> dict[str, tuple[int, ...]]:
        """Each unit's HMM states between silences."""
        return {unit: self.list_chains((unit,))[0] for unit in self.units}

    @cached_property
    def word_states(self) -> dict[str, list[tuple[int, ...]]]:
        """Each word's HMM state sequences between silences, one per pronunciation."""
        return {
            word: [sum(self.list_chains(units), ()) for units in pronunciations]
            for word, pronunciations in self.lexicon.items()
        }

    @cached_property
    def silence_states(self) -> Ints:
        return np.array([state for unit in self.silence_units for state in self.unit_states[unit]], int)

    def check_row_counts(self, arrays: Arrays) -> None:
        """Raise ValueError unless `arrays["stay"]` has a row per HMM state, and every other array a row per pdf."""
        for name, array in arrays.items():
            row_count, noun = (self.state_count, "states") if name == "stay" else (self.pdf_count, "pdfs")
            if array.shape[:1] != (row_count,):
                raise ValueError(f"{name} has shape {array.shape}, and the topology has {row_count} {noun}")

    @cached_property
    def _base_state_slices(self) -> dict[str, slice]:
        ends = accumulate(self.units.values())
        return {unit: slice(end - size, end) for (unit, size), end in zip(self.units.items(), ends, strict=True)}

    @cached_property
    def _state_tables(self) -> tuple[Ints, Ints, Ints]:
        base_states = np.arange(sum(self.units.values()))[:, None, None]
        pdf_ids = self.tying.pdf_ids if self.tying else base_states
        pdf_count = int(pdf_ids.max()) + 1
        pairs, context_states = np.unique(base_states * pdf_count + pdf_ids, return_inverse=True)
        return pairs // pdf_count, pairs % pdf_count, context_states

    @cached_property
    def _chain_cache(self) -> dict[tuple[int, str, int], tuple[int, ...]]:
        return {}
