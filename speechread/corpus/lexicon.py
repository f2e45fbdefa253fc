"""Pronunciations, in the format of Kaldi's lexicon.txt or lexiconp.txt, or of a Montreal Forced Aligner dictionary."""

import re
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path

from speechread.corpus.words import create_word_matcher, normalize_typography, normalize_unicode
from speechread.errors import SpeechreadError
from speechread.text_files import read_numbered_lines

Lexicon = dict[str, tuple[tuple[str, ...], ...]]  # each word's alternative sequences of units

NUMBER_PATTERN = re.compile(r"[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?")
MAX_LINE_COUNT = 300_000
MAX_NUMERIC_COLUMNS = 4  # the pronunciation's probability, and three that describe the adjacent silence


def read_lexicon(path: Path, vocabulary: Collection[str] = ()) -> Lexicon:
    """Read `path`, whose lines have a word, optional numeric columns, and phones. '#' starts a comment.

    A word has one line for each pronunciation; they are ordered by probability, then by line. Words take their
    spelling from `vocabulary`, where it has them.
    """
    if len(lines := read_numbered_lines(path)) > MAX_LINE_COUNT:
        raise SpeechreadError(
            f"{path} exceeds the limit of {MAX_LINE_COUNT:,} lines; keep only the words that you need"
        )
    entries = []
    for line_number, line in lines:
        if fields := normalize_unicode(re.split(r"(?:^|\s)#|^;;;", line)[0]).split():
            # CMUdict numbers a word's further pronunciations, as in ZERO(2).
            entries.append((line_number, re.sub(r"(?<=.)\(\d+\)$", "", normalize_typography(fields[0])), fields[1:]))
    if not entries:
        raise SpeechreadError(f"{path} contains no pronunciation")
    if all(re.search(r'^"|[,;]', word) for _, word, _ in entries):
        raise SpeechreadError(f"{path} is CSV; separate each word and its phones by spaces or tabs, without quotes")
    # Digits are also phones, as in X-SAMPA, so a leading 1 is a probability only in a file that has such columns.
    has_probabilities = all(fields[:1] == ["1"] for *_, fields in entries) or any(
        _count_numeric_columns(fields, is_one_probability=False) for *_, fields in entries
    )
    match_word = create_word_matcher(vocabulary)
    # In a case-sensitive vocabulary, a word with an exact entry takes no pronunciation from its case variants.
    is_case_sensitive = any(word != word.lower() for word in vocabulary)
    exact_words = {word for _, word, _ in entries} if is_case_sensitive else set()
    probabilities: dict[str, dict[tuple[str, ...], float]] = {}
    for line_number, word, fields in entries:
        column_count = _count_numeric_columns(fields, has_probabilities)
        if not (phones := tuple(fields[column_count:])):
            raise SpeechreadError(f"{path}:{line_number}: '{word}' has no phones; add them, separated by spaces")
        if decimals := [phone for phone in phones if NUMBER_PATTERN.fullmatch(phone) and not phone.isdecimal()]:
            raise SpeechreadError(
                f"{path}:{line_number}: {decimals[0]} is among the phones of '{word}'; "
                f"only up to {MAX_NUMERIC_COLUMNS} numbers are allowed between a word and its phones"
            )
        key = word if (match := match_word(word)) in exact_words else match
        probability = float(fields[0].replace(",", ".")) if column_count else 1.0
        probabilities.setdefault(key, {}).setdefault(phones, probability)
    return {
        word: tuple(sorted(pronunciations, key=pronunciations.__getitem__, reverse=True))
        for word, pronunciations in probabilities.items()
    }


def _count_numeric_columns(fields: list[str], is_one_probability: bool) -> int:
    """Count the leading `fields` that are not phones."""
    numbers = list(takewhile(NUMBER_PATTERN.fullmatch, fields[:MAX_NUMERIC_COLUMNS]))
    count = max((index for index, number in enumerate(numbers, start=1) if not number.isdecimal()), default=0)
    count = count or int(is_one_probability and numbers[:1] == ["1"])
    return MAX_NUMERIC_COLUMNS if count and len(numbers) == MAX_NUMERIC_COLUMNS else count
