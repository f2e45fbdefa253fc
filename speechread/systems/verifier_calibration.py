"""Calibration of a verifier's similarities to log likelihood ratios, on development speakers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from speechread.arrays import Floats, create_rng
from speechread.corpus.utterance import Utterance
from speechread.errors import SpeechreadError
from speechread.systems.speaker_embedding import SpeakerEmbedder

MAX_ENROLLMENTS = 400  # in all
ENROLLMENTS_PER_SPEAKER = 8
MIN_DEVIATION = 0.1  # of the similarities of either class
# Above the non-target mean. Target scores have a long lower tail across speakers, which a few speakers do not show.
MAX_THRESHOLD_DEVIATIONS = 2.5
PRIOR_PAIR_COUNT = 2  # the weight, in pairs of speakers, of the prior that both classes have the same variance


class EmbeddedUtterances(NamedTuple):
    utterances: Sequence[Utterance]
    embeddings: Floats  # (N, E)

    def group_indices(self) -> dict[str, list[int]]:
        """Group the row indices by speaker."""
        indices = defaultdict(list)
        for index, utterance in enumerate(self.utterances):
            indices[utterance.speaker].append(index)
        return dict(sorted(indices.items()))


@dataclass(frozen=True)
class ScoreCalibration:
    """A score is `scale` * (similarity - `threshold`), in nats. The field names are stored."""

    threshold: float
    scale: float


def calibrate_scores(
    embedder: SpeakerEmbedder, train: EmbeddedUtterances, dev: EmbeddedUtterances, enrollment_size: int
) -> ScoreCalibration:
    """Fit Gaussians to the target and non-target similarities of `dev`, and put the threshold at their equal error.

    Error counts would not do, since a few speakers often give no error at all. A speaker is enrolled on
    `enrollment_size` utterances: those of `train` if it has that speaker.
    """
    speakers, tasks = (np.array([str(getattr(u, key)) for u in dev.utterances]) for key in ("speaker", "task"))
    train_indices, dev_indices = train.group_indices(), dev.group_indices()
    claimed = list(dev_indices if len(dev_indices) > 1 else train_indices | dev_indices)[:MAX_ENROLLMENTS]
    targets, nontargets = [np.zeros(0)], [np.zeros(0)]
    for speaker in claimed:
        source, rows = (train, train_indices[speaker]) if speaker in train_indices else (dev, dev_indices[speaker])
        size = enrollment_size if source is train else max(1, min(enrollment_size, len(rows) // 2))
        count = min(ENROLLMENTS_PER_SPEAKER, MAX_ENROLLMENTS // len(claimed))
        for task, enrolled in draw_enrollments(source.utterances, rows, size, count):
            model = source.embeddings[enrolled].mean(axis=0, keepdims=True)
            (similarities,) = embedder.compare_embeddings(model, dev.embeddings)
            is_target = speakers == speaker
            nontargets.append(similarities[~is_target])
            if source is dev:
                is_target[enrolled] = False
            # Another task, such as another speaking style, is the nearest that a corpus has to another session.
            is_mismatched = is_target & (tasks != task)
            targets.append(similarities[is_mismatched if is_mismatched.any() else is_target])
    target, nontarget = np.concatenate(targets), np.concatenate(nontargets)
    if not len(target) or not len(nontarget):
        raise SpeechreadError(
            "a verifier's threshold needs two speakers, and a development speaker with two usable utterances"
        )
    # Unseen speakers share the error of the training mean, so their similarity is at least this on average.
    nontarget_mean = max(float(nontarget.mean()), math.log1p(1 / len(train_indices)))
    pair_count, target_deviation = math.comb(len(claimed), 2), max(float(target.std()), MIN_DEVIATION)
    variance = np.average([nontarget.var(), target_deviation**2], weights=[pair_count, PRIOR_PAIR_COUNT])
    deviation, gap = max(math.sqrt(variance), MIN_DEVIATION), max(float(target.mean()) - nontarget_mean, 1e-3)
    threshold = nontarget_mean + deviation * min(gap / (deviation + target_deviation), MAX_THRESHOLD_DEVIATIONS)
    return ScoreCalibration(threshold, 2 * gap / (deviation**2 + target_deviation**2))


def draw_enrollments(
    utterances: Sequence[Utterance], rows: Sequence[int], size: int, count: int
) -> Iterator[tuple[str, list[int]]]:
    """Yield `count` times a corpus task, and up to `size` of one speaker's `rows` that have it."""
    rng = create_rng("calibration", utterances[rows[0]].speaker)
    tasks = sorted({str(utterances[row].task) for row in rows})
    for index in range(count):
        task = tasks[index % len(tasks)]
        yield task, rng.permutation([row for row in rows if str(utterances[row].task) == task])[:size].tolist()
