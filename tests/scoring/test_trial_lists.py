"""Reading Kaldi's trial and enrollment lists."""

import pytest

from speechread.errors import SpeechreadError
from speechread.scoring.trial_lists import read_enrollment_list, read_trial_list


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_trial_list_is_read_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "trials").write_bytes(
        "zoë\tu1  Target\r\n\r\nzoë u2 nontarget\r\nzoë u1 target".encode(encoding)
    )
    assert [trial[1:] for trial in read_trial_list(path)] == [("zoë", "u1", True), ("zoë", "u2", False)]


@pytest.mark.parametrize(
    ("read_list", "text", "message"),
    [
        (read_trial_list, "a u1 target\na u2\n", "list:2: expected MODEL UTTERANCE"),
        (read_trial_list, "1 u1 u2\n", "list:1: expected MODEL UTTERANCE"),
        (read_trial_list, "a u1 target\na u1 nontarget\n", "list:2: .*list:1 has the same trial"),
        (read_trial_list, "a u1 target\n", "at least one target and one nontarget"),
        (read_enrollment_list, "a u1\nb\n", "list:2: expected MODEL UTTERANCE"),
        (read_enrollment_list, "a u1\na u2\n", "list:2: .*list:1 enrolls a too"),
    ],
)
def test_invalid_list_is_refused_with_its_line(tmp_path, read_list, text, message):
    (path := tmp_path / "list").write_text(text)
    with pytest.raises(SpeechreadError, match=message):
        read_list(path)
