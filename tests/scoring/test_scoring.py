import re
from dataclasses import replace

import numpy as np

from speechread.scoring.errors import GAP_SYMBOL, align_tokens, count_errors
from speechread.scoring.metrics import CONDITION_COLUMNS, build_confusion_rows, build_utterance_rows, pool_rows
from speechread.scoring.outcomes import Outcome, read_outcomes, write_outcomes


def make_random_pairs(count):
    rng = np.random.default_rng(0)
    return [[rng.choice(list("abc"), rng.integers(9)).tolist() for _ in range(2)] for _ in range(count)]


def make_outcome(utterance, reference, hypothesis, question="sentence", **fields):
    return Outcome(
        utterance,
        utterance[0],
        "test",
        "clean",
        None,
        question,
        reference.split(","),
        hypothesis.split(",") * bool(hypothesis),
        **fields,
    )


def compute_metrics(outcomes, keywords=()):
    return {
        row["metric"]: float(row["value"])
        for row in pool_rows(build_utterance_rows({"test": outcomes}, keywords), CONDITION_COLUMNS)
    }


def test_error_counts_match_kaldi_compute_wer(kaldi, tmp_path):
    pairs = make_random_pairs(3000)
    for batch in [*([pair] for pair in pairs[:40]), pairs]:
        for side, name in enumerate(("reference", "hypothesis")):
            (tmp_path / name).write_text("".join(f"u{n} {' '.join(pair[side])}\n" for n, pair in enumerate(batch)))
        output = kaldi("compute-wer", "--text", "ark:reference", "ark:hypothesis", cwd=tmp_path)
        expected = re.search(r"/ (\d+), (\d+) ins, (\d+) del, (\d+) sub", output).groups()
        actual = np.sum([list(vars(count_errors(*pair)).values()) for pair in batch], axis=0)
        assert actual.tolist() == [int(count) for count in expected]


def test_alignment_is_consistent_with_error_counts():
    for reference, hypothesis in make_random_pairs(3000):
        pairs, counts = align_tokens(reference, hypothesis), count_errors(reference, hypothesis)
        assert [a for a, _ in pairs if a != GAP_SYMBOL] == reference and [
            b for _, b in pairs if b != GAP_SYMBOL
        ] == hypothesis
        assert sum(a != b for a, b in pairs) == counts.errors
        assert sum(a == GAP_SYMBOL for a, _ in pairs) == counts.insertions
        assert sum(b == GAP_SYMBOL for _, b in pairs) == counts.deletions


def test_htk_correct_ignores_insertions_and_accuracy_does_not():
    outcomes = [make_outcome("a1", "a,b,c,d", "a,x,c,d,y,z"), make_outcome("b1", "a,b,c,d", "a,b,d")]
    assert compute_metrics(outcomes, keywords={"b"}) == {
        "wer": 50, "insertions": 25, "deletions": 12.5, "substitutions": 12.5,
        "correct": 75, "accuracy": 50, "cer": 50, "keyword_error": 50,
    }  # fmt: skip
    by_speaker = pool_rows(build_utterance_rows({"test": outcomes}, ()), ["speaker"])
    assert {row["speaker"]: row["value"] for row in by_speaker if row["metric"] == "wer"} == {"a": "75", "b": "25"}


def test_failed_utterance_counts_as_errors():
    scores = compute_metrics([make_outcome("a1", "a", "a"), make_outcome("a2", "a,b,c", "", failure="no face")])
    assert (scores["wer"], scores["deletions"]) == (75, 75)
    closed_set_outcomes = [
        make_outcome("a1", "a", "a", "word", candidates=10),
        make_outcome("a2", "a", "", "word", candidates=10),
    ]
    assert compute_metrics(closed_set_outcomes) == {"word_id": 50, "word_chance": 10}


def test_phones_and_speakers_are_scored_separately_and_jointly():
    outcomes = [make_outcome("a1", "a f,a ay,a v,a s", "a f,b ay,a z", "phones")]
    assert compute_metrics(outcomes) == {"phoneme_id": 50, "speaker_id": 50, "joint_id": 25}
    speakers = {(r["hypothesis"], r["count"]) for r in build_confusion_rows({"test": outcomes}) if r["of"] == "speaker"}
    assert speakers == {("a", "2"), ("b", "1"), (GAP_SYMBOL, "1")}


def test_development_and_noisy_trials_are_pooled_separately():
    correct = make_outcome("a1", "a", "a")
    outcomes = [correct, replace(correct, part="dev", hypothesis=[]), replace(correct, noise="pink", snr_db=0.0)]
    rows = [
        row
        for row in pool_rows(build_utterance_rows({"test": outcomes}, ()), CONDITION_COLUMNS)
        if row["metric"] == "wer"
    ]
    assert {(*(row[column] for column in CONDITION_COLUMNS), row["value"]) for row in rows} == {
        ("test", "clean", "", "0"), ("dev", "clean", "", "100"), ("test", "pink", "0", "0"),
    }  # fmt: skip


def test_outcomes_round_trip_through_a_file(tmp_path):
    outcomes = [make_outcome("a1", "zwölf", "x\u2028y", "word", scores={"zwölf": -1.5}, candidates=2, cues=[0.5])]
    write_outcomes(tmp_path / "outcomes.jsonl", outcomes)
    assert read_outcomes(tmp_path / "outcomes.jsonl") == outcomes
