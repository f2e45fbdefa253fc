"""A backoff n-gram model, stored as a trie in sorted arrays."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from speechread.arrays import Floats, Ints
from speechread.lm.acceptor import NO_BACKOFF, BackoffAcceptor

SENTENCE_START, SENTENCE_END, UNKNOWN_WORD = "<s>", "</s>", "<unk>"
MARKERS = (SENTENCE_START, SENTENCE_END)
ROOT, MISSING = 0, -1  # entry indices: the empty history, and an n-gram that the model lacks


class TextScores(NamedTuple):
    perplexity: float  # over the in-vocabulary words and the sentence ends, as SRILM's `ppl`
    word_count: int
    oov_count: int


@dataclass(frozen=True, eq=False)
class NgramModel:
    """E entries: the root, each word's unigram in the order of `symbols`, then the higher orders.

    An entry's key is `history * len(symbols) + word id`, where `history` is the entry of its first n - 1 words. The
    root's key is -1, so the keys ascend and a binary search finds an n-gram.
    """

    symbols: Sequence[str]  # with both sentence markers
    keys: Ints  # (E,) int64
    log_probs: Floats  # (E,) float32, in nats
    backoffs: Floats  # (E,) float32, in nats

    has_fixed_length = False

    @cached_property
    def words(self) -> list[str]:
        return sorted(set(self.symbols).difference(MARKERS))

    @property
    def order(self) -> int:
        return len(self._order_slices)

    def respell_words(self, match_word: Callable[[str], str]) -> NgramModel:
        """Return a copy with `match_word` applied to each word. Words that become equal remain separate entries."""
        return replace(self, symbols=[word if word in MARKERS else match_word(word) for word in self.symbols])

    def score_sentence(self, words: Sequence[str]) -> list[float | None]:
        """Compute the log probability in nats of each of `words` and of the sentence's end.

        An out-of-vocabulary word gives None, and the next word has no history.
        """
        history = 1 + self._word_ids[SENTENCE_START]
        scores: list[float | None] = []
        for word in (*words, SENTENCE_END):
            if (word_id := self._word_ids.get(word)) is None:
                history = ROOT
                scores.append(None)
                continue
            score = 0.0
            while (entry := int(find_entries(self.keys, history * len(self.symbols) + word_id))) == MISSING:
                score, history = score + float(self.backoffs[history]), int(self._suffixes[history])
            scores.append(score + float(self.log_probs[entry]))
            history = entry
        return scores

    def score_text(self, sentences: Iterable[Sequence[str]], vocabulary: Collection[str]) -> TextScores:
        """Score `sentences`, at least one. A word is out of vocabulary unless the model and `vocabulary` have it."""
        log_probs, word_count, oov_count = [], 0, 0
        for words in sentences:
            scores = self.score_sentence([word if word in vocabulary else "" for word in words])
            log_probs += [score for score in scores if score is not None]
            word_count, oov_count = word_count + len(words), oov_count + scores.count(None)
        return TextScores(math.exp(-math.fsum(log_probs) / len(log_probs)), word_count, oov_count)

    @cached_property
    def backoff_acceptor(self) -> BackoffAcceptor:
        """The acceptor with a state for each history that some n-gram extends."""
        histories, word_ids = np.divmod(self.keys[1:], len(self.symbols))
        start, end = 1 + self._word_ids[SENTENCE_START], self._word_ids[SENTENCE_END]
        state_entries = np.unique(histories)
        state_entries = np.append(start, state_entries[state_entries != start])
        states = np.full(len(self.keys), MISSING, np.int32)
        states[state_entries] = np.arange(len(state_entries))
        # Any other entry has only its backoff, so an arc into it leads on to its suffix's state.
        skipped_weights = np.zeros(len(self.keys), np.float32)
        for entries in self._order_slices:
            suffixes, is_skipped = self._suffixes[entries], states[entries] == MISSING
            skipped_weights[entries] = is_skipped * (self.backoffs[entries] + skipped_weights[suffixes])
            states[entries] = np.where(is_skipped, states[suffixes], states[entries])
        suffixes = self._suffixes[state_entries]
        backoff_targets = np.where(state_entries == ROOT, NO_BACKOFF, states[suffixes])
        backoff_weights = self.backoffs[state_entries] + skipped_weights[suffixes]
        final_weights = np.full(len(state_entries), -np.inf)
        final_weights[states[histories[word_ids == end]]] = self.log_probs[1:][word_ids == end]
        is_word = (word_ids != end) & (word_ids != start - 1)
        return BackoffAcceptor(
            words=self.symbols,
            sources=states[histories[is_word]],
            targets=states[1:][is_word],
            word_ids=word_ids[is_word],
            weights=(self.log_probs + skipped_weights)[1:][is_word],
            final_weights=final_weights,
            backoff_targets=backoff_targets,
            backoff_weights=backoff_weights,
        )

    def to_metadata(self) -> dict[str, Any]:
        """Serialize the model under the keys of the model format."""
        return {"symbols": self.symbols, "keys": self.keys, "log_probs": self.log_probs, "backoffs": self.backoffs}

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> NgramModel:
        """Deserialize the `metadata` of `to_metadata`."""
        return cls(metadata["symbols"], metadata["keys"], metadata["log_probs"], metadata["backoffs"])

    @cached_property
    def _word_ids(self) -> dict[str, int]:
        """Each symbol's id; that of the most probable one, if several have the same spelling."""
        ascending_ids = np.argsort(self.log_probs[self._order_slices[0]], kind="stable").tolist()
        return {self.symbols[word_id]: word_id for word_id in ascending_ids}

    @cached_property
    def _order_slices(self) -> list[slice]:
        ends = [1]
        while ends[-1] < len(self.keys):
            ends.append(int(np.searchsorted(self.keys, ends[-1] * len(self.symbols))))
        return [slice(start, end) for start, end in pairwise(ends)]

    @cached_property
    def _suffixes(self) -> Ints:
        """(E,) the entry of each n-gram's longest proper suffix."""
        suffixes = np.full(len(self.keys), ROOT)
        for entries in self._order_slices[1:]:
            histories, word_ids = np.divmod(self.keys[entries], len(self.symbols))
            found, pending = suffixes[entries], np.arange(len(histories))
            while len(pending):
                histories[pending] = suffixes[histories[pending]]
                found[pending] = find_entries(self.keys, histories[pending] * len(self.symbols) + word_ids[pending])
                pending = pending[found[pending] == MISSING]
        return suffixes


def find_entries(keys: Ints, queries: Ints | int) -> Ints:
    """Find the index of each of `queries` in the ascending `keys`, or MISSING."""
    indices = np.minimum(np.searchsorted(keys, queries), len(keys) - 1)
    return np.where(keys[indices] == queries, indices, MISSING)


def compute_keys(lower_keys: Ints, ngrams: Ints, symbol_count: int) -> Ints:
    """Compute the keys (N,) of `ngrams` (N, n) of word ids. One whose history `lower_keys` lacks is negative."""
    keys = ngrams[:, 0].astype(np.int64)
    for word_ids in ngrams.T[1:]:
        keys = np.where(keys < 0, MISSING, find_entries(lower_keys, keys)) * symbol_count + word_ids
    return keys
