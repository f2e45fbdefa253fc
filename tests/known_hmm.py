"""A small HMM whose parameters are known, and utterances drawn from it."""

import numpy as np

from speechread.hmm.alignment import TranscribedUtterance
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.graph import build_alignment_graph
from speechread.hmm.model import Hmm
from speechread.hmm.search import LabelSpan
from speechread.hmm.topology import Topology
from speechread.hmm.training_set import TrainingSet, TrainingUtterance

WORDS = ("no", "stop", "yes")
TOPOLOGY = Topology({"sil": 1, "no": 3, "stop": 4, "yes": 3}, ("sil",), {word: ((word,),) for word in WORDS})


def make_known_hmm(gaussian_count=1, dimensions=4, mean_stddev=4.0):
    """Create an HMM over TOPOLOGY with seeded random parameters."""
    rng, shape = np.random.default_rng(1), (TOPOLOGY.state_count, gaussian_count, dimensions)
    weights = rng.dirichlet(np.full(gaussian_count, 8), shape[0])
    gmms = DiagGmmSet(weights, rng.normal(0, mean_stddev, shape), rng.uniform(0.5, 1.5, shape))
    return Hmm(TOPOLOGY, rng.uniform(0.6, 0.8, shape[0]), gmms)


def sample_frames(gmms, states, rng):
    """Sample one frame (T, D) from `gmms` for each of `states` (T,)."""
    components = (rng.random((len(states), 1)) > gmms.weights[states].cumsum(axis=1)).sum(axis=1)
    return rng.normal(gmms.means[states, components], np.sqrt(gmms.variances[states, components])).astype(np.float32)


def sample_examples(hmm, count, seed=0, margin=0):
    """Sample `count` three-word utterances, alignments and spans, padded by up to `margin` silent frames per side."""
    rng, utterances, alignments, spans = np.random.default_rng(seed), [], [], []
    for _ in range(count):
        words, states, word_spans = rng.choice(WORDS, 3).tolist(), [0] * rng.integers(margin // 2, margin + 1), []
        for unit in ("sil", words[0], words[1], "sil", words[2], "sil"):
            start = len(states)
            for state in TOPOLOGY.unit_states[unit]:
                states += [state] * rng.geometric(1 - hmm.self_loop_probs[state])
            word_spans += [LabelSpan(unit, start, len(states))] if unit in WORDS else []
        states = np.array(states + [0] * rng.integers(margin // 2, margin + 1))
        frames = sample_frames(hmm.gmms, states, rng)
        utterances.append(
            TranscribedUtterance(frames, np.ones(len(states), bool), build_alignment_graph(TOPOLOGY, words))
        )
        alignments.append(states)
        spans.append(word_spans)
    return utterances, alignments, spans


def build_training_set(utterances, alignments):
    """Combine `utterances` and `alignments` into a TrainingSet, with each transcript read from its graph."""
    return TrainingSet.from_utterances(
        TrainingUtterance(u.frames, u.valid, tuple(filter(None, u.graph.labels)), "speaker", alignment)
        for u, alignment in zip(utterances, alignments, strict=True)
    )
