"""`speechread score`, and its readers of Kaldi text, trn and CTM."""

import random
import re
import shutil
import subprocess

import pytest
from conftest import skip_or_fail
from scored_run import SPEAKERS, make_utterances, write_mock_scores
from workflow import run_speechread

from speechread.errors import SpeechreadError
from speechread.export.nist import write_transcripts
from speechread.files import write_lines
from speechread.report.score_files import score_files
from speechread.results.system_scores import SystemScores

REFERENCE = ["a-1 bin blue now", "a-2 lay red", "b-1 set green soon"]
HYPOTHESES = {
    "hyp.txt": ["a-1 Bin, BLUE [noise] now!", "a-2", "b-1 set white soon please"],
    "hyp.trn": ["bin blue now (a-1)", "(A-2)", "set white soon please (b-1 -1234)"],
    "hyp.ctm": [
        ";; a comment",
        *("a-1 1 0.5 0.1 blue 0.9", "a-1 1 0.1 0.1 bin", "a-1 1 1 0.1 now", "a-2 1 0 0.0 @"),
        *(f"b-1 A {index}.0 0.5 {word}" for index, word in enumerate(["set", "white", "soon", "please"])),
    ],
}


def score_lines(directory, reference, hypothesis, name="hyp", **options):
    write_lines(directory / "ref", reference)
    write_lines(directory / name, hypothesis)
    (line,) = score_files(directory / "ref", [directory / name], **options)
    return line.removesuffix(f" {directory / name}")


def make_random_pairs():
    rng = random.Random(0)
    sentences = (" ".join(rng.choices("abcd", k=rng.randint(1, 9))) for _ in range(600))
    return {f"s{index % 3}-{index}": pair for index, pair in enumerate(zip(sentences, sentences, strict=True))}


@pytest.mark.parametrize("has_suffix", [True, False])
@pytest.mark.parametrize("name", HYPOTHESES)
def test_every_format_gives_the_same_counts(tmp_path, capsys, name, has_suffix):
    line = score_lines(tmp_path, REFERENCE, HYPOTHESES[name], name if has_suffix else "hyp")
    assert line == "%WER 50.00 [ 4 / 8, 1 ins, 2 del, 1 sub ]"
    assert not capsys.readouterr().err


def test_digit_strings_and_trailing_annotations_are_kaldi_text(tmp_path):
    for text in ("1 2 3 4", "yes (laughs)"):
        lines = [f"u{index} {text}" for index in range(3)]
        assert score_lines(tmp_path, lines, [*lines[:2], "u2"]).startswith("%WER 33.33")


def test_missing_utterances_are_deletions_and_are_named(tmp_path, capsys):
    assert "[ 5 / 8, 0 ins, 5 del, 0 sub ]" in score_lines(tmp_path, REFERENCE, [REFERENCE[0], "c-9 yes"])
    warnings = capsys.readouterr().err
    assert "count as deletions: a-2, b-1" in warnings and f"c-9 ({tmp_path}/hyp:2)" in warnings


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("hyp.txt", "a-1 again", "is also at"),
        ("hyp.trn", "no id", "expected trn"),
        ("hyp.trn", "{ a / b } (c-1)", "alternatives"),
        ("hyp.ctm", "a-1 1 0.5 word", "expected CTM"),
        ("hyp.ctm", "a-1 1 0.5 0.1 two words", "expected CTM"),
        ("hyp.ctm", "a-1 1 0.5 -0.1 word", "negative"),
    ],
)
def test_malformed_line_is_rejected_with_its_location(tmp_path, name, line, cause):
    with pytest.raises(SpeechreadError, match=f"hyp:{len(HYPOTHESES[name]) + 1}: .*{cause}"):
        score_lines(tmp_path, REFERENCE, [*HYPOTHESES[name], line])


def test_file_without_any_reference_id_is_rejected(tmp_path):
    with pytest.raises(SpeechreadError, match="has no id of the reference"):
        score_lines(tmp_path, REFERENCE, ["bin blue now"])


def test_characters_are_counted_without_spaces_and_han_text_is_split(tmp_path):
    assert score_lines(tmp_path, ["u ab cd"], ["u abxd"], use_characters=True).startswith("%CER 25.00 [ 1 / 4")
    assert "[ 1 / 4" in score_lines(tmp_path, ["u 你 好 你 好"], ["u 你好你们"])


def test_recording_level_ctm_is_divided_by_the_data_directory_segments(tmp_path):
    write_lines(tmp_path / "data/text", ["u1 yes no", "u2 stop"])
    write_lines(tmp_path / "data/segments", ["u1 take 0 2", "u2 take 3 -1"])
    write_lines(tmp_path / "a.ctm", ["take 1 0.2 0.5 yes", "take 1 1.7 0.4 no", "take 1 3.1 0.5 stop"])
    assert "[ 0 / 3" in next(score_files(tmp_path / "data", [tmp_path / "a.ctm"]))


def test_counts_equal_kaldi(tmp_path, kaldi):
    sides = [[f"{key} {pair[side]}" for key, pair in make_random_pairs().items()] for side in (0, 1)]
    line = score_lines(tmp_path, *sides)
    assert line in kaldi("compute-wer", "--text", "ark:ref", "ark:hyp", cwd=tmp_path)


def test_counts_equal_sclite(tmp_path):
    command = ["sclite"] if shutil.which("sclite") else ["sctk", "sclite"]
    if not shutil.which(command[0]):
        skip_or_fail("SCTK is not installed: it is Debian's sctk")
    sides = [[f"{pair[side]} ({key})" for key, pair in make_random_pairs().items()] for side in (0, 1)]
    line = score_lines(tmp_path, *sides, use_sclite_costs=True)
    arguments = ["-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm", "-o", "rsum", "stdout"]
    output = subprocess.check_output([*command, *arguments], cwd=tmp_path, text=True)
    _, words, _, substitutions, deletions, insertions, errors, _ = re.findall(r"\d+", re.search("Sum .*", output)[0])
    assert f"[ {errors} / {words}, {insertions} ins, {deletions} del, {substitutions} sub ]" in line


def test_exported_hypotheses_score_as_in_the_run_and_are_compared(tmp_path):
    utterances = make_utterances(SPEAKERS, "ab", ("50%", "да", "yes"))
    scores = write_mock_scores(
        tmp_path, "audio", lambda u, snr_db: list(u.words[: 2 if snr_db is None else 0]), test=utterances
    )
    list(write_transcripts(tmp_path, SystemScores(scores), "test", {u.id: u for u in utterances}))
    result = run_speechread("score", "ref.trn", "hyp/clean.trn", "hyp/clean.ctm", "hyp/hum.0dB.ctm", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    *lines, same, worse = result.stdout.splitlines()
    for line, condition in zip(lines, ("test clean", "test clean", "test hum 0"), strict=True):
        assert f"{line.rpartition(' ')[0]} {condition}\n" in (scores / "wer.txt").read_text()
    assert "not significantly different" in same and "paired over 20 utterances: significantly worse" in worse
