"""Estimating an n-gram model with interpolated modified Kneser-Ney smoothing (Chen and Goodman, 1998)."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from speechread.lm.ngram import MARKERS, SENTENCE_END, SENTENCE_START, NgramModel, compute_keys

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # KenLM's, for a text whose counts of counts give no valid estimate

type Ngram = tuple[str, ...]


def estimate_ngram_model(sentences: Iterable[Sequence[str]], order: int, vocabulary: Collection[str]) -> NgramModel:
    """Estimate a model of at most `order` from `sentences`, at least one.

    The unigrams are interpolated with a uniform distribution, from which an unseen word of `vocabulary` gets its
    probability.
    """
    counts = _count_ngrams(sentences, order)
    symbols = sorted({*MARKERS, *vocabulary, *(word for (word,) in counts[0])})
    probs: dict[Ngram, float] = {(): 1 / (len(symbols) - 1)}  # the sentence start is never predicted
    backoffs: dict[Ngram, float] = {}
    for order_counts in counts:
        discounts = _estimate_discounts(order_counts.values())
        totals: Counter[Ngram] = Counter()
        discounted: dict[Ngram, float] = defaultdict(float)
        for ngram, count in order_counts.items():
            totals[ngram[:-1]] += count
            discounted[ngram[:-1]] += discounts[min(count, 3) - 1]
        backoffs |= {history: discounted[history] / total for history, total in totals.items()}
        for ngram, count in order_counts.items():
            own_prob = (count - discounts[min(count, 3) - 1]) / totals[ngram[:-1]]
            probs[ngram] = own_prob + backoffs[ngram[:-1]] * probs[ngram[1:]]
    unigrams: list[Ngram] = [(word,) for word in symbols]
    probs = dict.fromkeys(unigrams, backoffs.pop(()) * probs[()]) | probs

    word_ids = {word: index for index, word in enumerate(symbols)}
    entries: list[Ngram] = [()]
    keys = np.array([-1])
    for ngrams in filter(None, (unigrams, *map(sorted, counts[1:]))):  # sorting by words also sorts the keys
        rows = np.array([[word_ids[word] for word in ngram] for ngram in ngrams])
        keys = np.append(keys, compute_keys(keys, rows, len(symbols)))
        entries += ngrams
    log_probs, log_backoffs = np.log([(probs[ngram], backoffs.get(ngram, 1)) for ngram in entries]).T
    return NgramModel(symbols, keys, log_probs.astype(np.float32), log_backoffs.astype(np.float32))


def _count_ngrams(sentences: Iterable[Sequence[str]], order: int) -> list[Counter[Ngram]]:
    """Count by order. Below `order`, the count is that of distinct preceding words, except at a sentence's start."""
    counts: list[Counter[Ngram]] = [Counter() for _ in range(order)]
    for words in sentences:
        tokens = (SENTENCE_START, *words, SENTENCE_END)
        for end in range(2, len(tokens) + 1):
            counts[min(end, order) - 1][tokens[max(0, end - order) : end]] += 1
    for index in range(order - 1, 0, -1):
        counts[index - 1].update(ngram[1:] for ngram in counts[index])
    return counts


def _estimate_discounts(counts: Iterable[int]) -> tuple[float, ...]:
    """Estimate the discounts for the counts 1, 2, and 3 or more (equation 26 of Chen and Goodman)."""
    frequencies = Counter(counts)
    if not all(frequencies[count] for count in (1, 2, 3)):
        return FALLBACK_DISCOUNTS
    ratio = frequencies[1] / (frequencies[1] + 2 * frequencies[2])
    discounts = tuple(count - (count + 1) * ratio * frequencies[count + 1] / frequencies[count] for count in (1, 2, 3))
    return discounts if min(discounts) > 0 else FALLBACK_DISCOUNTS
