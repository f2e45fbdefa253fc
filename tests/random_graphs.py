"""Random topologies, tyings and word acceptors."""

import numpy as np

from speechread.hmm.topology import StateTying, Topology


def create_random_topology(rng, is_tied, word_count=4, max_phones=3):
    """Create three phones around a silence unit, and words of up to `max_phones` with up to two pronunciations."""
    units = {unit: int(rng.integers(1, 3)) for unit in ("a", "sil", "b", "c")}

    def create_pronunciation():
        return tuple(rng.choice(["a", "b", "c"], rng.integers(1, max_phones + 1)).tolist())

    lexicon = {
        f"w{index}": tuple(dict.fromkeys(create_pronunciation() for _ in range(count)))
        for index, count in enumerate(rng.integers(1, 3, word_count))
    }
    return Topology(units, ("sil",), lexicon, create_random_tying(rng, units) if is_tied else None)


def create_random_tying(rng, units):
    """Tie each state's contexts into three pdfs, of which one is shared with the next state."""
    is_silence = np.repeat([unit == "sil" for unit in units], list(units.values()))[:, None, None]
    base_states = np.arange(len(is_silence))[:, None, None]
    leaves = 2 * base_states + rng.integers(3, size=(len(is_silence), len(units), len(units)))
    return StateTying(np.unique(np.where(is_silence, -1 - base_states, leaves), return_inverse=True)[1])


def create_random_acceptor(rng, words):
    """Create arcs and final weights. A state has at most one epsilon arc, which leads to a higher state."""
    state_count = int(rng.integers(1, 4))
    arcs = [
        (*rng.integers(state_count, size=2).tolist(), str(rng.choice(list(words))), rng.normal())
        for _ in range(rng.integers(2, 7))
    ]
    arcs += [
        (state, int(rng.integers(state + 1, state_count)), None, rng.normal())
        for state in range(state_count - 1)
        if rng.random() < 0.7
    ]
    return arcs, {int(state): rng.normal() for state in rng.integers(state_count, size=2)}
