"""Viterbi training: iterations of re-estimation, Gaussian splitting and realignment."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache, partial

import numpy as np
from pydantic import Field, PositiveInt

from speechread.arrays import Floats, Ints, compute_moments
from speechread.config.settings import Settings
from speechread.disk_list import DiskList
from speechread.hmm.alignment import TranscribedUtterance, align_utterance
from speechread.hmm.gaussians import DiagGmmSet
from speechread.hmm.graph import Graph, build_alignment_graph
from speechread.hmm.model import Hmm
from speechread.hmm.topology import Topology
from speechread.hmm.training_set import TrainingSet
from speechread.hmm.word_times import realign_leave_one_out

MAX_CACHED_GRAPHS = 4096
MIN_FRAMES_PER_PDF, MAX_STRIDE = 700, 4  # of `subsample`; adjacent frames are strongly correlated


class GmmTrainingSettings(Settings):
    gaussians: int = Field(1, ge=1, le=256, description="The maximum number of Gaussians per state")
    frames_per_gaussian: PositiveInt = Field(40, description="The minimum occupancy per Gaussian, in frames")
    passes: PositiveInt = Field(10, description="The number of EM iterations; the first two thirds split Gaussians")
    realign_every: int = Field(2, ge=0, description="Passes between realignments; 0 disables realignment")
    restarts: int = Field(8, ge=0, description="The number of leave-one-out realignments after a flat start")
    silence_boost: float = Field(0, ge=0, description="Silence's score boost in realignment, in nats per frame")
    subsample: bool = Field(False, description="Estimate the Gaussians of a large set on every second to fourth frame")
    variance_floor: float = Field(0.01, gt=0, description="The variance floor, as a fraction of the global variance")
    variance_prior: float = Field(0, ge=0, description="The prior weight of the pooled variance, in frames")


def train_hmm(
    topology: Topology,
    training_set: TrainingSet,
    settings: GmmTrainingSettings,
    flat_start_indices: Collection[int] = (),
) -> tuple[Hmm, TrainingSet]:
    """Train a GMM-HMM from the alignments of `training_set`; return it, and the set with the final alignments.

    The utterances at `flat_start_indices` have no word times, so theirs are estimated first.
    """
    build_graph = lru_cache(MAX_CACHED_GRAPHS)(partial(build_alignment_graph, topology))
    for _ in range(settings.restarts if flat_start_indices else 0):
        training_set = realign_leave_one_out(topology, training_set, build_graph, set(flat_start_indices))
    mean, variance = compute_moments(frames[valid] for frames, valid, _, _ in training_set.features)
    variance += 1e-6 * variance.mean() + 1e-12  # a feature may be constant
    gmms = DiagGmmSet.create_flat_start(topology.pdf_count, mean, variance)
    # Log likelihoods are float32, so a variance must not be negligible relative to its squared mean.
    floor = np.maximum(settings.variance_floor * variance, 1e-5 * gmms.means[0, 0] ** 2)
    split_passes = max(1, 2 * settings.passes // 3)
    self_loop_probs = estimate_self_loop_probs(training_set.alignments, topology.state_count)
    frame_count = sum(map(len, training_set.alignments)) if settings.subsample else 0
    stride = min(max(frame_count // (MIN_FRAMES_PER_PDF * topology.pdf_count), 1), MAX_STRIDE)

    def iter_blocks() -> Iterator[tuple[Floats, Ints]]:
        return ((frames, topology.get_pdf_ids(states)) for frames, states in training_set.iter_blocks(stride))

    fixed_blocks = None if settings.realign_every else DiskList(iter_blocks(), training_set.scratch_directory)
    for pass_number in range(1, settings.passes + 1):
        statistics = gmms.accumulate_blocks(fixed_blocks or iter_blocks()).scale_counts(stride)
        gmms = gmms.reestimate_parameters(statistics, floor, settings.variance_prior)
        hmm = Hmm(topology, self_loop_probs, gmms)
        if settings.realign_every and pass_number % settings.realign_every == 0 and pass_number < settings.passes:
            training_set = realign_training_set(hmm, training_set, build_graph, settings.silence_boost)
            self_loop_probs = estimate_self_loop_probs(training_set.alignments, topology.state_count)
        if pass_number <= split_passes:
            max_components = statistics.occupancy.sum(axis=1) // settings.frames_per_gaussian
            target_count = round(settings.gaussians ** (pass_number / split_passes))
            gmms = gmms.split_components(np.minimum(max_components, target_count).astype(int))
    return hmm, training_set


def realign_training_set(
    hmm: Hmm, training_set: TrainingSet, build_graph: Callable[[tuple[str, ...]], Graph], silence_boost: float = 0
) -> TrainingSet:
    """Return `training_set` force-aligned by `hmm`. `build_graph` maps a transcript to its alignment graph."""
    return training_set.replace_alignments(
        align_utterance(hmm, TranscribedUtterance(frames, valid, build_graph(words)), silence_boost)
        for frames, valid, words, _ in training_set.features
    )


def estimate_self_loop_probs(alignments: Iterable[Ints], state_count: int) -> Floats:
    """Estimate the self-loop probabilities (`state_count`,) from `alignments`, with add-one smoothing."""
    frame_counts, self_loop_counts = np.zeros((2, state_count + 1), int)  # index 0 counts UNALIGNED
    for states in alignments:
        frame_counts += np.bincount(states + 1, minlength=state_count + 1)
        self_loop_counts += np.bincount(states[1:][states[1:] == states[:-1]] + 1, minlength=state_count + 1)
    probabilities: Floats = (self_loop_counts[1:] + 1) / (frame_counts[1:] + 2)
    return probabilities
