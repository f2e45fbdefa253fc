"""Text normalization and tokenization for transcripts, lexicons and grammars."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Annotated

from pydantic import AfterValidator

# Pasted text may contain zero-width spaces, direction marks and soft hyphens. The joiners are kept, because Persian
# and Indic spelling uses them.
INVISIBLE_CHARACTERS = re.compile("[\x00\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
FULLWIDTH_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # from East Asian input methods
SPOKEN_SYMBOLS = "#%&*@"  # Unicode classifies these as punctuation, but they are pronounced
TYPOGRAPHIC_VARIANTS = str.maketrans("\u2018\u2019\u201b\u02bc\u2010\u2011", "''''--")
# Accents, primes and the okina are letters in some orthographies, but replace the apostrophe inside a word.
APOSTROPHE_SUBSTITUTES = re.compile(r"(?<=\w)[`\u00b4\u02b9\u02bb\u2032](?=\w)")
# Punctuation that does not separate words. All other punctuation does, with or without a space after it.
WORD_INTERNAL_PUNCTUATION = re.compile(
    r"""
    (?<=\d) [.,:/\u066b\u066c] (?=\d)                    # 1,5 and 10:30
    | (?<=\b\w) \. (?=\w\b)                              # a.m and u.s.a
    | (?<!-) - (?!-)                                     # a hyphen, but not a dash typed as two
    | (?<=[\u05d0-\u05ea]) " (?=[\u05d0-\u05ea])         # typed for the Hebrew gershayim
    | ['_\u00b7\u055a-\u055f\u058a\u05be\u05f3\u05f4\u0f0b]  # also Catalan, Armenian, Hebrew and Tibetan marks
    """,
    re.VERBOSE,
)
# A non-speech annotation, such as [noise], <unk>, (smiles) or *coughs*.
ANNOTATION = re.compile(
    r"\[+[^\[\]]*\]+ | \(+[^()]*\)+ | \{+[^{}]*\}+ | <[^<>\s][^<>]*> | \u3010[^\u3011]*\u3011"
    r"| (?<!\S) \*[^\W\d][\w ]*(?<=\w)\* (?!\w)"
    r"| [\u2600-\u27bf\U0001f300-\U0001faff] [\u200d\ufe0f\u2600-\u27bf\U0001f300-\U0001faff]*",  # notes and emoji
    re.VERBOSE,
)
HAN = "\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # for a character class
MIN_TURKIC_I_RATIO = 0.1  # of dotless i and dotted I, to i and I. Turkish has about 0.6; one Turkish name gives ~0

type Normalizer = Callable[[str], str]


def normalize_unicode(text: str) -> str:
    """Convert `text` to NFC, with fullwidth characters as ASCII, and strip whitespace and invisible characters."""
    return unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", text).translate(FULLWIDTH_TO_ASCII)).strip()


def normalize_typography(text: str) -> str:
    """Apply `normalize_unicode` to `text`, and replace typographic apostrophes and hyphens with the ASCII ones."""
    return normalize_unicode(text).translate(TYPOGRAPHIC_VARIANTS)


def normalize_word(word: str, is_turkic: bool = False) -> str:
    """Normalize and lowercase `word`. If `is_turkic`, the lowercase of I is the dotless U+0131."""
    word = APOSTROPHE_SUBSTITUTES.sub("'", normalize_typography(word))
    # str.lower() maps the dotted capital U+0130 to i and a combining dot.
    return normalize_unicode((word.replace("I", "\u0131") if is_turkic else word).lower().replace("i\u0307", "i"))


def create_normalizer(corpus_text: str, is_case_sensitive: bool = False) -> Normalizer:
    """Create a word normalizer. Unless `is_case_sensitive`, it lowercases by the rules that `corpus_text` suggests."""
    if is_case_sensitive:
        return normalize_typography
    text = normalize_unicode(corpus_text)
    turkic_count, ascii_count = (sum(map(text.count, letters)) for letters in ("\u0130\u0131", "Ii"))
    return partial(normalize_word, is_turkic=turkic_count > MIN_TURKIC_I_RATIO * ascii_count)


def create_word_matcher(vocabulary: Collection[str]) -> Normalizer:
    """Create a function that maps a word of a lexicon or grammar to its spelling in `vocabulary`.

    An exact match has priority over a case-insensitive one. A word with no match is lowercased.
    """
    spellings = {normalize_word(word): word for word in sorted(vocabulary)} | {word: word for word in vocabulary}

    def match_word(word: str) -> str:
        candidates = (normalize_typography(word), normalize_word(word), normalize_word(word, is_turkic=True))
        return next((spellings[candidate] for candidate in candidates if candidate in spellings), candidates[1])

    return match_word


def create_text_splitter(vocabulary: Collection[str]) -> Callable[[str], tuple[str, ...]]:
    """Create a function that splits a user's text into words, spelled as in `vocabulary` where it has them."""
    match_word = create_word_matcher(vocabulary)

    def rank_candidate(words: tuple[str, ...]) -> tuple[int, int]:
        unknown_count = sum(word not in vocabulary for word in words)
        return unknown_count, unknown_count - len(words)

    def split_text(text: str) -> tuple[str, ...]:
        tokens = tokenize_sentence(text, normalize_typography)
        # A model's words may contain punctuation, or be single Han characters.
        candidates = (tokens, text.split(), split_han_characters(tokens))
        return min((tuple(map(match_word, candidate)) for candidate in candidates), key=rank_candidate)

    return split_text


def tokenize_sentence(sentence: str, normalize: Normalizer = normalize_word) -> tuple[str, ...]:
    """Apply `normalize` to `sentence`, and split it into words without annotations and punctuation."""
    text = ANNOTATION.sub(" ", normalize(sentence))
    separated = "".join(" " if _is_separator(text, index) else character for index, character in enumerate(text))
    words = (token.strip("".join(filter(_is_punctuation, token))) for token in separated.split())
    return tuple(filter(None, words))


def split_han_characters(words: Iterable[str]) -> tuple[str, ...]:
    """Split `words` further, so that each Han character is a word."""
    return tokenize_sentence(" ".join(re.findall(f"[{HAN}]|[^{HAN}]+", " ".join(words))), normalize_unicode)


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P") and character not in SPOKEN_SYMBOLS


def _is_separator(text: str, index: int) -> bool:
    return text[index] < " " or (_is_punctuation(text[index]) and not WORD_INTERNAL_PUNCTUATION.match(text, index))


def split_graphemes(word: str) -> tuple[str, ...]:
    """Split `word` into letters, digits and vowel signs. Hangul syllables are decomposed; accented letters are not."""
    letters = (unicodedata.normalize("NFD", char) if "\uac00" <= char <= "\ud7a3" else char for char in word)
    return tuple(char for char in "".join(letters) if unicodedata.category(char)[0] in "LMN") or (word,)


Word = Annotated[str, AfterValidator(normalize_word)]
