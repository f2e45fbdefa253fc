"""A generated lexicon and trigram that contain AN4's words, so that real speech searches a large graph."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from speechread.arrays import create_rng
from speechread.corpus.lexicon import Lexicon, read_lexicon
from speechread.corpus.words import tokenize_sentence
from speechread.files import read_lines, write_lines
from speechread.lm.estimation import estimate_ngram_model
from speechread.lm.ngram import NgramModel

WORD_COUNT = 20_000
SENTENCE_COUNT = 64_000  # gives just over a million n-grams
MAX_SENTENCE_LENGTH = 20


def write_large_vocabulary(an4: Path, lexicon_path: Path, arpa_path: Path, fraction: float) -> int:
    """Write a `fraction` of the full lexicon and trigram, and return the number of n-grams.

    The text is `an4`'s training text, and sentences of generated words with Zipf's distribution.
    """
    rng, real_lexicon = create_rng("large vocabulary"), read_lexicon(an4 / "etc" / "an4.dic")
    phones = [phone for pronunciations in real_lexicon.values() for phone in pronunciations[0]]
    ranks = np.arange(1, round(fraction * WORD_COUNT) - len(real_lexicon) + 1)
    lengths = 2 + rng.poisson(np.log10(ranks) + 0.5)  # frequent words are short; the mean is about 6 phones
    generated: Lexicon = {f"w{n}": (tuple(rng.choice(phones, size).tolist()),) for n, size in enumerate(lengths)}
    lexicon = real_lexicon | generated
    write_lines(lexicon_path, (" ".join([word, *units]) for word in lexicon for units in lexicon[word]))

    ends = np.cumsum(rng.integers(1, MAX_SENTENCE_LENGTH + 1, round(fraction * SENTENCE_COUNT)))
    words = rng.choice(list(generated), ends[-1], p=1 / ranks / (1 / ranks).sum())
    sentences: list[Sequence[str]] = [sentence.tolist() for sentence in np.split(words, ends[:-1])]
    sentences += [tokenize_sentence(line) for line in read_lines(an4 / "etc" / "an4_train.transcription")]
    model = estimate_ngram_model(sentences, 3, lexicon)
    write_lines(arpa_path, _format_arpa(model))
    return len(model.keys) - 1


def _format_arpa(model: NgramModel) -> Iterator[str]:
    ngrams: list[tuple[str, ...]] = [()]
    sections: list[list[str]] = [[] for _ in range(model.order)]
    log10_values = (np.column_stack([model.log_probs, model.backoffs])[1:] / math.log(10)).tolist()
    for key, (log_prob, backoff) in zip(model.keys[1:].tolist(), log10_values, strict=True):
        history, word_id = divmod(key, len(model.symbols))
        ngrams.append(ngram := (*ngrams[history], model.symbols[word_id]))
        sections[len(ngram) - 1].append(f"{log_prob:.5f}\t{' '.join(ngram)}" + f"\t{backoff:.5f}" * bool(backoff))
    yield "\\data\\"
    yield from (f"ngram {order}={len(lines)}" for order, lines in enumerate(sections, start=1))
    for order, lines in enumerate(sections, start=1):
        yield from ("", f"\\{order}-grams:", *lines)
    yield "\n\\end\\"
