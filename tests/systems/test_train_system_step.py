import json

import numpy as np

from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.utterance import Recording, Utterance
from speechread.features.front_end import FrontEnd, FrontEndSettings
from speechread.features.mfcc import Mfcc
from speechread.features.store import write_streams
from speechread.features.stream import Stream
from speechread.systems.store import load_recognizer
from steps import train_system


def test_case_sensitive_corpus_trains_with_a_lexicon(tmp_path):
    words = ("Polish", "polish", "Oslo")
    recording = Recording("r", tmp_path / "r.wav", None)
    utterances = [Utterance(f"s-{index}", "s", recording, index, index + 1, (words[index % 3],)) for index in range(9)]
    write_data_dir(tmp_path / "split/train", utterances[:6])
    write_data_dir(tmp_path / "split/dev", utterances[6:])
    shard, rng = tmp_path / "features/0", np.random.default_rng(0)
    frames = rng.standard_normal((len(utterances), 100, 2), np.float32)
    streams = [Stream(values, np.arange(100) / 100, np.ones(100, bool)) for values in frames]
    write_streams(shard, zip((utterance.id for utterance in utterances), streams, strict=True))
    FrontEnd(FrontEndSettings(name="mfcc", feature=Mfcc())).write_files(shard)
    lexicon_path = tmp_path / "lexicon.txt"
    lexicon_path.write_text("Polish p ow l\npolish p aa l\nOSLO aa z l ow\n")
    system = {"kind": "hmm", "feature": "mfcc", "units": {"kind": "phones"}, "training": {"passes": 1}}

    train_system.main(json.dumps(system), tmp_path / "split", tmp_path / "out", [shard], lexicon=lexicon_path)

    assert load_recognizer(tmp_path / "out/tuned/model").topology.lexicon == {
        "Polish": (("p", "ow", "l"),),
        "polish": (("p", "aa", "l"),),
        "Oslo": (("aa", "z", "l", "ow"),),
    }
