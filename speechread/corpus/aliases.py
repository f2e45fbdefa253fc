"""The names by which a user's files may refer to an utterance."""

from collections import Counter
from collections.abc import Sequence

from speechread.corpus.utterance import Utterance, hash_name

OPAQUE_ID_DIGITS = 12


def get_opaque_id(utterance: Utterance) -> str:
    """Return the id of `utterance` in exported media. Its own id may spell the transcript, as in GRID."""
    return f"{utterance.speaker}-{hash_name(utterance.id)[:OPAQUE_ID_DIGITS]}"


def list_aliases(utterance: Utterance) -> list[str]:
    """List the names of `utterance`. Only the last, which lacks the speaker, can be ambiguous."""
    return [utterance.id, get_opaque_id(utterance), f"{utterance.speaker}/{utterance.name}", utterance.name]


def map_aliases(corpus: Sequence[Utterance]) -> dict[str, str]:
    """Map each name that refers to exactly one utterance of `corpus` to that utterance's id."""
    pairs = dict.fromkeys((alias, utterance.id) for utterance in corpus for alias in list_aliases(utterance))
    counts = Counter(alias for alias, _ in pairs)
    return {alias: utterance_id for alias, utterance_id in pairs if counts[alias] == 1 or alias == utterance_id}
