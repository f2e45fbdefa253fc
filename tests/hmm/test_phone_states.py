import numpy as np

from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.phone_states import estimate_phone_starts
from speechread.hmm.topology import Topology


def test_phone_starts_follow_the_means_of_the_states_and_not_equal_durations():
    state_phones = {"ab": "aaaaaabb", "bca": "bbcccccaaa", "ca": "ccaaaaa", "b": "bbb"}
    topology = Topology(
        {"sil": 1} | {word: len(phones) for word, phones in state_phones.items()},
        ("sil",),
        {word: ((word,),) for word in state_phones},
    )
    means = 5 * np.eye(4)[["_abc".index(phone) for phone in "_" + "".join(state_phones.values())], None]
    gmms, self_loop_probs = DiagGmmSet(np.ones((len(means), 1)), means, np.ones_like(means)), np.full(len(means), 0.6)
    pronunciations = {word: tuple(word) for word in state_phones}
    starts = estimate_phone_starts(topology, self_loop_probs, gmms, pronunciations)
    assert {word: starts[word].tolist() for word in starts} == {"ab": [0, 6], "bca": [0, 2, 7], "ca": [0, 2], "b": [0]}
    assert estimate_phone_starts(topology, self_loop_probs, None, pronunciations)["ab"].tolist() == [0, 4]
