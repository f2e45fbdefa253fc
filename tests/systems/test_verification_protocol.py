"""The enrollments and trials of the task verify, and the metrics of its outcomes."""

from dataclasses import replace

import numpy as np
import pytest

from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.evaluation.verification_protocol import VerificationProtocol, check_unseen_speakers
from speechread.plan.recipe import load_recipe
from speechread.scoring.metrics import CONDITION_COLUMNS, build_utterance_rows, pool_rows
from speechread.scoring.outcomes import Outcome

UTTERANCES = [
    Utterance(f"{speaker}-{task}{index}", speaker, Recording("r", None, None), 0, 1, (f"w{index}",), task=task)
    for speaker in "abc"
    for task in ("plain", "lombard")
    for index in range(30)
]
BY_ID = {utterance.id: utterance for utterance in UTTERANCES}


def resolve_lists(directory, trials, spk2utt=None):
    texts = {name: text for name, text in {"trials": trials, "spk2utt": spk2utt}.items() if text}
    for name, text in texts.items():
        (directory / name).write_text(text)
    return VerificationProtocol(**{name: directory / name for name in texts}).resolve_listed_trials(UTTERANCES)


def test_lombard_grid_enrolls_on_five_plain_sentences_and_tests_on_other_lombard_ones():
    protocol = load_recipe({"recipe": "lombard_grid"}).define.experiments["verify"].test_sets["test"].verification
    trials = protocol.draw_trials(UTTERANCES)
    assert trials.enrollments == protocol.draw_trials(UTTERANCES[::-1]).enrollments
    assert len({u.id for enrolled in trials.enrollments.values() for u in enrolled}) == 3 * 5 * protocol.enrollments
    for model, enrolled in trials.enrollments.items():
        tested = [BY_ID[key] for key, models in trials.claims.items() if model in models]
        assert [u.task for u in enrolled] == ["plain"] * 5 and [u.task for u in tested] == ["lombard"] * 3 * 25
        assert {u.words for u in enrolled}.isdisjoint(u.words for u in tested)


def test_passphrase_corpus_tests_on_the_remaining_utterances():
    utterances = [replace(u, words=("open",)) for u in UTTERANCES if u.words < ("w10",)]  # four for each speaker
    trials = VerificationProtocol().draw_trials(utterances)
    tested = {key for key, models in trials.claims.items() if "a" in models}
    assert len(tested) == 10 and {u.id for u in utterances} - tested == {u.id for u in trials.enrollments["a"]}


def test_listed_model_is_an_enrollment_an_utterance_or_a_speaker(tmp_path):
    lines = "first a-lombard1 target\nb-plain0 a-lombard1 nontarget\nc b-plain3 nontarget\n"
    trials = resolve_lists(tmp_path, lines, "first a-plain0 a-plain1\n")
    assert trials.claims == {"a-lombard1": ["first", "b-plain0"], "b-plain3": ["c"]}
    assert {model: [u.speaker for u in enrolled] for model, enrolled in trials.enrollments.items()} == {
        "first": ["a"] * 2,
        "b-plain0": ["b"],
        "c": ["c"] * 5,
    }


@pytest.mark.parametrize(
    ("line", "spk2utt", "message"),
    [
        ("z a-plain1 target", None, "trials:2: z is neither"),
        ("a a-missing target", None, "trials:2: a-missing is not an utterance"),
        ("a-plain0 b-plain1 target", None, "trials:2: the label contradicts"),
        ("m a-plain1 target", "m a-plain1", "trials:2: a-plain1 also enrolls m"),
        ("m a-plain1 target", "m a-plain2 b-plain2", "spk2utt:1: .* several speakers"),
    ],
)
def test_list_that_contradicts_the_split_is_refused(tmp_path, line, spk2utt, message):
    with pytest.raises(SpeechreadError, match=message):
        resolve_lists(tmp_path, f"a b-plain0 nontarget\n{line}\n", spk2utt)


def test_test_speaker_in_training_is_refused():
    with pytest.raises(SpeechreadError, match="split by speaker, and b is"):
        check_unseen_speakers(UTTERANCES[:70], UTTERANCES[70:])


def test_utterance_rows_sum_to_the_pooled_metrics():
    scores = {"a-1": (3, -2), "a-2": (-1, -3), "b-1": (1, 4), "b-2": (-4, 2)}  # of the models a and b
    outcomes = [
        Outcome(
            key, key[0], "test", "clean", None, "claims", [key[0]], list(np.compress(np.array(row) >= 0, ["a", "b"]))
        )
        for key, row in scores.items()
    ]
    outcomes = [replace(o, scores=dict(zip("ab", scores[o.utterance], strict=True))) for o in outcomes]
    rows = pool_rows(build_utterance_rows({"test": outcomes}, ()), CONDITION_COLUMNS)
    assert {row["metric"]: (float(row["value"]), int(row["count"])) for row in rows} == {
        "eer": (25, 8),
        "min_dcf": (25, 8),
        "hter": (25, 8),
        "false_accepts": (25, 4),
        "false_rejects": (25, 4),
    }
