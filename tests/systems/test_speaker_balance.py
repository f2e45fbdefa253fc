"""The limit on a dominant speaker's training utterances."""

from collections import Counter

from speechread.corpus.utterance import Recording, Utterance
from speechread.systems.speaker_balance import select_balanced_ids


def create_utterances(speaker, count, word="yes"):
    return [Utterance(f"{speaker}-{word}{n}", speaker, Recording("r", None, None), 0, 1, (word,)) for n in range(count)]


def test_dominant_speaker_is_limited_and_keeps_a_rare_word():
    rare = create_utterances("a", 3, "no")
    utterances = [*create_utterances("a", 500), *rare, *create_utterances("b", 10), *create_utterances("c", 8)]
    selected = select_balanced_ids(utterances, max_ratio=4)
    counts = Counter(key[0] for key in selected)
    assert 40 <= counts["a"] <= 43 and (counts["b"], counts["c"]) == (10, 8)
    assert selected >= {utterance.id for utterance in rare}
    assert selected == select_balanced_ids(utterances[::-1], max_ratio=4)


def test_single_speaker_keeps_every_utterance():
    assert len(select_balanced_ids(create_utterances("a", 500), max_ratio=4)) == 500
