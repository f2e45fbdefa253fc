"""Reading ARPA files as people save them, and refusing broken ones."""

import gzip
import math

import pytest

from speechread.corpus.grammar import ArpaGrammar
from speechread.corpus.lexicon import read_lexicon
from speechread.errors import SpeechreadError
from speechread.lm import arpa
from speechread.lm.arpa import read_arpa

TEXT = """Beginning of data mark: \\data\\
\\1-grams:

\\data\\
ngram 1=4
ngram  2 = 2
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-1.0\t</s>
-0.5\tOUI\t-0.25
-0.75 CAFÉ

\\2-grams:
-0.1\t<s> OUI\t-0.125
-0.2\tOUI CAFÉ

\\3-grams:
-0.3\t<s> OUI OUI
\\end\\
"""


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", " \r").encode("windows-1252").strip(),
    ],
    ids=["plain", "gzip", "utf-16", "windows-1252"],
)
def test_saved_variants_give_the_same_scores(tmp_path, content):
    (tmp_path / "lm").write_bytes(content)
    model = ArpaGrammar(file=tmp_path / "lm").build_acceptor(["oui"])
    log10_probs = [score / math.log(10) for score in model.score_sentence(["oui", "café", "oui"])]
    assert log10_probs == pytest.approx([-0.1, -0.125 - 0.2, -0.5, -0.25 - 1.0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n\\data\\", "\n", r"lm has no line \\data"),
        ("ngram 3=1", "ngram 4=1", "lm:7: expected 'ngram 3=COUNT'"),
        ("ngram 1=4", "ngram 1=5", "lm:5: the header declares 5 1-grams, but there are 4"),
        ("ngram 3=1", "ngram 3=9000000", "lm:7: the model exceeds the limit of 5,000,000 n-grams"),
        ("-1.0\t</s>", "-1.0\tend", "lm:15: the 1-grams lack </s>"),
        ("-1.0\t</s>", "-1.0\tOUI", "lm:12: this 1-gram duplicates line 11"),
        ("-0.75 CAFÉ", "-0,75 CAFÉ", "lm:13: expected a log10 probability"),
        ("-0.75 CAFÉ", "0.75 CAFÉ", "lm:13: expected a log10 probability of at most 0"),
        ("-0.75 CAFÉ", "nan CAFÉ", "lm:13: expected a log10 probability"),
        ("-0.75 CAFÉ", "-0.75 CAFÉ nan", "lm:13: expected a log10 probability"),
        ("OUI CAFÉ", "OUI", "lm:17: expected .* 2 word"),
        ("OUI CAFÉ", "OUI NON", "lm:17: the word 'NON' is not among the 1-grams"),
        ("OUI CAFÉ", "<s> OUI", "lm:17: this 2-gram duplicates line 16"),
        ("<s> OUI OUI", "OUI OUI OUI", "lm:20: this 3-gram's history is not among the 2-grams"),
        ("\\3-grams:", "\\4-grams:", r"lm:19: expected '\\3-grams:', found '\\4-grams:'"),
        ("-0.3\t<s> OUI OUI\n\\end\\", "", "lm:7: .* the file is truncated"),
        ("\\end\\", "", "lm:20: expected .* found the end of the file"),
    ],
)
def test_broken_file_is_refused_with_its_line(tmp_path, old, new, message):
    (tmp_path / "lm").write_text(TEXT.replace(old, new))
    with pytest.raises(SpeechreadError, match=message):
        read_arpa(tmp_path / "lm")


def test_unreadable_or_oversized_file_is_refused(tmp_path, monkeypatch):
    (tmp_path / "truncated.gz").write_bytes(gzip.compress(TEXT.encode())[:-20])
    for name in ("truncated.gz", "absent", "."):
        with pytest.raises(SpeechreadError, match="cannot be read"):
            read_arpa(tmp_path / name)
    (tmp_path / "large.gz").write_bytes(gzip.compress(b"\n" * 5000))
    monkeypatch.setattr(arpa, "MAX_FILE_BYTES", 1000)
    with pytest.raises(SpeechreadError, match="exceeds the limit"):
        read_arpa(tmp_path / "large.gz")


def test_oversized_lexicon_is_refused(tmp_path):
    (tmp_path / "lexicon").write_text("a b\n" * 300_001)
    with pytest.raises(SpeechreadError, match="limit of 300,000 lines"):
        read_lexicon(tmp_path / "lexicon")
