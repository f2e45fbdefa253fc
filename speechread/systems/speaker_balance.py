"""Limiting the training utterances of a dominant speaker, whose traits a speaker-independent model would learn."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from speechread.corpus.utterance import Utterance, group_by_speaker, hash_name

MIN_WORD_COUNT = 5  # of the selected utterances that contain a word, below which a further one is kept


def select_balanced_ids(utterances: Sequence[Utterance], max_ratio: float) -> set[str]:
    """Select at most `max_ratio` times the median speaker's number of `utterances` of each speaker, by id.

    An utterance beyond that limit is kept if one of its words would otherwise be rare.
    """
    groups = [sorted(group, key=lambda u: hash_name(u.id)) for group in group_by_speaker(set(utterances)).values()]
    limit = round(max_ratio * median(map(len, groups))) if groups else 0
    selected = [utterance for group in groups for utterance in group[:limit]]
    word_counts = Counter(word for utterance in selected for word in set(utterance.words))
    for utterance in (utterance for group in groups for utterance in group[limit:]):
        if any(word_counts[word] < MIN_WORD_COUNT for word in utterance.words):
            selected.append(utterance)
            word_counts.update(set(utterance.words))
    return {utterance.id for utterance in selected}
