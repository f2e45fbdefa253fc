"""Phone and viseme confusions, derived from word confusions through a lexicon."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product

from speechread.corpus.lexicon import Lexicon
from speechread.scoring.errors import GAP_SYMBOL, align_tokens, count_errors
from speechread.scoring.metrics import CONDITION_COLUMNS, CONFUSION_COLUMNS, Row

# The classes of Neti et al., "Audio-visual speech recognition" (JHU workshop report, 2000), in ARPAbet.
VISEME_CLASSES = (
    "p b m", "f v", "th dh", "t d n en", "s z", "sh zh ch jh", "l el r y", "k g ng w",
    "ao ah aa er oy aw hh", "uw uh ow", "ae eh ey ay", "ih iy ax",
)  # fmt: skip
VISEME_BY_PHONE = {phone: "/".join(phones.split()[:3]) for phones in VISEME_CLASSES for phone in phones.split()}
MIN_KNOWN_FRACTION = 0.9  # of the lexicon's phones; another phone set shares some symbols with ARPAbet, but not most


def build_phone_confusion_rows(confusions: Iterable[Row], lexicon: Lexicon) -> list[Row]:
    """Build further rows of confusions.tsv from its rows `confusions`.

    Each pair of aligned words gives the aligned phones of their closest pronunciations; a word that `lexicon` lacks
    gives none. Each pair of phones gives a pair of visemes, if `lexicon` is in ARPAbet.
    """
    phone_set = {_strip_stress(phone) for entries in lexicon.values() for phones in entries for phone in phones}
    has_visemes = len(phone_set & VISEME_BY_PHONE.keys()) >= MIN_KNOWN_FRACTION * len(phone_set)

    @cache
    def align_phones(reference: str, hypothesis: str) -> Sequence[tuple[str, str]]:
        sides = [((),) if word == GAP_SYMBOL else lexicon.get(word, ()) for word in (reference, hypothesis)]
        closest = min(product(*sides), key=lambda pair: count_errors(pair[0], pair[1]).errors, default=None)
        return align_tokens(*closest) if closest else []

    counts: Counter[tuple[str, ...]] = Counter()
    for row in (row for row in confusions if row["of"] in ("word", "phone")):
        condition, pair = [row[column] for column in CONDITION_COLUMNS], (row["reference"], row["hypothesis"])
        for phones in align_phones(*pair) if row["of"] == "word" else [pair]:
            if row["of"] == "word":
                counts[*condition, "phone", *phones] += int(row["count"])
            if has_visemes:
                visemes = (VISEME_BY_PHONE.get(_strip_stress(phone), phone) for phone in phones)
                counts[*condition, "viseme", *visemes] += int(row["count"])
    return [dict(zip(CONFUSION_COLUMNS, (*key, str(count)), strict=True)) for key, count in sorted(counts.items())]


def _strip_stress(phone: str) -> str:
    return phone.lower().rstrip("012")
