"""Precomputed features: their formats and names, and the refusal of malformed files."""

import struct

import kaldi_native_io
import numpy as np
import pytest

from speechread.corpus.aliases import get_opaque_id
from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.features.store import write_streams
from speechread.features.user.precomputed import PrecomputedFeature

UTTERANCES = [Utterance(f"a-{name}", "a", Recording(name, None, None), 2, 3, ("yes",)) for name in ("one", "two")]
MATRIX = np.arange(50, dtype=np.float32).reshape(25, 2)


def read_features(path, condition="clean", references=()):
    feature = PrecomputedFeature(path=str(path), media="audio")
    return dict(feature.iter_streams(condition, UTTERANCES, UTTERANCES, references))


def write_archive(specifier):
    with kaldi_native_io.FloatMatrixWriter(specifier) as writer:
        for utterance in UTTERANCES:
            writer.write(utterance.id, MATRIX)


@pytest.mark.parametrize("file_format", ["binary", "text", "relative scp", "npy", "htk"])
def test_each_format_gives_rows_that_span_the_utterance(tmp_path, monkeypatch, file_format):
    monkeypatch.chdir(tmp_path)
    if file_format == "npy":
        (tmp_path / "a").mkdir()
        np.save("a/one.npy", MATRIX.astype(float))
        np.save(f"{get_opaque_id(UTTERANCES[1])}.npy", MATRIX)
    elif file_format == "htk":
        for name in ("one", "a-two"):
            header = struct.pack(">iihh", 25, 400000, 8, 9)
            (tmp_path / f"{name}.htk").write_bytes(header + MATRIX.astype(">f4").tobytes())
    else:
        write_archive({"binary": "ark:x.ark", "text": "ark,t:x.ark"}.get(file_format, "ark,scp:x.bin,feats.scp"))
    monkeypatch.chdir(tmp_path.parent)
    streams = read_features(tmp_path)
    for utterance in UTTERANCES:
        np.testing.assert_array_equal(streams[utterance.id].values, MATRIX)
        np.testing.assert_allclose(streams[utterance.id].times, 2.02 + np.arange(25) / 25)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.ark", "a-one [\n1 2\n3 x ]\n", r"x\.ark:3: expected a row of numbers"),
        ("x.ark", "a-one [\n1 2\n3 ]\n", r"x\.ark:3: this row has 1 values"),
        ("x.ark", "\na-one [\n1 2\n", r"x\.ark:2: the file ends"),
        ("x.ark", "a-one [ 1 ]\na-one [ 2 ]\n", r"x\.ark:2: a-one is also in .*x\.ark:1"),
        ("x.ark", "a-one [ 1 ]\na-two [ 1 2 ]\n", r"x\.ark:2: the dimension varies"),
        ("x.ark", "b-one [ 1 ]\n", "features for none of 2"),
        ("feats.scp", "\na-one absent.ark:6\n", r"feats\.scp:2: there is no file absent\.ark"),
        ("feats.scp", "a-one feats.scp:3\n", r"feats\.scp:1: .*no matrix at byte 3"),
        ("a-one.npy", "1 2 3", r"a-one\.npy is not a complete"),
        ("a-one.htk", "1 2 3", r"a-one\.htk is not a complete"),
    ],
)
def test_malformed_file_is_refused_with_its_name_and_line(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(SpeechreadError, match=message):
        read_features(tmp_path)


@pytest.mark.parametrize("lost_byte_count", [1, 190, 205])
def test_truncated_archive_is_refused(tmp_path, lost_byte_count):
    write_archive(f"ark:{tmp_path}/x.ark")
    (tmp_path / "x.ark").write_bytes((tmp_path / "x.ark").read_bytes()[:-lost_byte_count])
    with pytest.raises(SpeechreadError, match=r"x\.ark is truncated or malformed after the matrix of a-one"):
        read_features(tmp_path)


def test_missing_utterance_is_named_and_kept(tmp_path, capsys):
    np.save(tmp_path / "a-one.npy", MATRIX)
    assert len(read_features(tmp_path)["a-two"]) == 0
    assert "a-two has no features" in capsys.readouterr().err


def test_copy_of_the_clean_features_is_refused_as_a_noisy_condition(tmp_path):
    for name in ("clean", "white.0dB"):
        write_archive(f"ark:{tmp_path}/{name}.ark")
    write_streams(tmp_path / "shard", read_features(tmp_path).items())
    with pytest.raises(SpeechreadError, match="same values as the clean condition for 2 of 2"):
        read_features(tmp_path, "white.0dB", [tmp_path / "shard"])
