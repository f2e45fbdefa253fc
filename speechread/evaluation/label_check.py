"""Finding utterances whose text is not what was said.

A trained GMM has memorized the wrong texts of its training set. The check therefore takes only its features and
alignments, and scores each utterance with context-independent Gaussians that leave that utterance out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from speechread.arrays import Floats, Ints, create_rng
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.features.front_end import UtteranceFeatures
from speechread.features.stream import Stream
from speechread.hmm.leave_one_out import LeaveOneOutGaussians
from speechread.hmm.text_fit import TextFit, TextFitScorer
from speechread.scoring.label_ranking import LabelRow
from speechread.systems.protocols import GmmProvider
from speechread.systems.training_set import look_up_states

# Chosen on some of Lombard GRID's training and development speakers, AN4 and FSDD, with a tenth of the texts swapped.
DECOY_COUNT, PRIOR_FRAMES = 7, 10
BASE_THRESHOLD, QUARTILE_FACTOR = 0.35, 2.5
MIN_SPEAKER_UTTERANCES = 8  # a speaker with fewer has the threshold of the partition
MIN_UNIT_UTTERANCES = 2  # other training utterances that have a unit; with fewer, its Gaussians are no evidence


def rank_labels(
    model: GmmProvider, alignments: Mapping[str, Floats], partitions: Mapping[str, Sequence[UtteranceFeatures]]
) -> list[LabelRow]:
    """Rank the utterances of `partitions` by how badly their texts fit, the worst first.

    `model` was trained on the partition `train`, and `alignments` are its stored ones. An utterance with no valid
    frame, or with a word that `model` lacks or has too little other data for, is omitted.
    """
    results = list(_measure_fits(model, alignments, partitions))
    if not results:
        return []
    deficits, decoy_deficits = np.array([fit[:2] for *_, fit in results]).T
    frame_counts, has_decoy = np.array([frame_count for _, _, frame_count, _ in results]), decoy_deficits > 0
    if not has_decoy.any():  # every utterance has the same text
        return []
    # One utterance's decoys may resemble its speech by chance, so their deficit is averaged with the typical one.
    typical_deficits = frame_counts * np.median((decoy_deficits / frame_counts)[has_decoy])
    misfits = np.maximum(deficits, 0) / np.where(has_decoy, (decoy_deficits + typical_deficits) / 2, typical_deficits)
    thresholds = _compute_thresholds(misfits, [(name, utterance.speaker) for name, utterance, *_ in results])
    rows = [
        LabelRow(u.id, u.speaker, name, float(misfit), float(threshold), fit.worst_word, " ".join(u.words))
        for (name, u, _, fit), misfit, threshold in zip(results, misfits, thresholds, strict=True)
    ]
    return sorted(rows, key=lambda row: row.rank_key)


def _compute_thresholds(misfits: Floats, groups: Sequence[tuple[str, str]]) -> Floats:
    """Compute a threshold (N,) for each of `misfits` (N,), from its partition and speaker in `groups`.

    The model fits some speakers poorly, whatever the text, so the threshold rises with a speaker's lower quartile.
    """
    members = defaultdict(list)
    for index, (partition, speaker) in enumerate(groups):
        for key in ((partition,), (partition, speaker)):
            members[key].append(index)
    quartiles = np.zeros(len(misfits))
    for _, indices in sorted(members.items()):  # a partition precedes its speakers
        if len(indices) >= MIN_SPEAKER_UTTERANCES:
            quartiles[indices] = np.quantile(np.minimum(misfits[indices], 1), 0.25)
    return BASE_THRESHOLD + QUARTILE_FACTOR * quartiles


def _measure_fits(
    model: GmmProvider, alignments: Mapping[str, Floats], partitions: Mapping[str, Sequence[UtteranceFeatures]]
) -> Iterator[tuple[str, Utterance, int, TextFit]]:
    """Yield each usable utterance with its partition, its count of valid frames and its fit."""
    topology, base_states = replace(model.topology, tying=None), model.topology.base_states

    def iter_aligned(samples: Sequence[UtteranceFeatures]) -> Iterator[tuple[Utterance, Stream, Ints]]:
        for sample in samples:
            with suppress(SpeechreadError):
                features, alignment = model.transform_features(sample.streams), alignments.get(sample.utterance.id)
                states = -1 if alignment is None else base_states[look_up_states(alignment, features.times)]
                yield sample.utterance, features, np.where(features.valid, states, -1)

    blocks = ((features.values, states) for _, features, states in iter_aligned(partitions["train"]))
    first_block = next(blocks)
    gaussians = LeaveOneOutGaussians(topology, chain([first_block], blocks), first_block[0].shape[1], PRIOR_FRAMES)
    self_loop_probs = np.bincount(base_states, model.self_loop_probs) / np.bincount(base_states)
    training_texts = {s.utterance.id: s.utterance.words for s in partitions["train"] if s.utterance.id in alignments}
    texts = sorted(set(training_texts.values()) - {()})
    decoys = [texts[index] for index in create_rng("decoys").permutation(len(texts))[:DECOY_COUNT]]
    scorer = TextFitScorer(topology, self_loop_probs, decoys)

    def collect_units(words: Sequence[str]) -> set[str]:
        return {unit for word in words for unit in topology.lexicon.get(word, [[""]])[0]}

    unit_counts = Counter(unit for words in training_texts.values() for unit in collect_units(words))
    for name, samples in partitions.items():
        for utterance, features, states in iter_aligned(samples):
            min_count = MIN_UNIT_UTTERANCES + (utterance.id in training_texts)
            if all(unit_counts[unit] >= min_count for unit in collect_units(utterance.words)):
                with suppress(SpeechreadError):  # the utterance is too long for the search
                    scores = gaussians.score_all_pdfs(features.values, features.valid, states)
                    if fit := scorer.measure_fit(scores, utterance.words):
                        yield name, utterance, int(features.valid.sum()), fit
