"""Test speakers on whom the bundled lip encoder was trained. Their scores must not pass for those of new speakers."""

from collections.abc import Mapping
from pathlib import Path

from speechread.corpus.data_dir import read_data_dir
from speechread.networks.lipreader.bundled import load_encoder_file

ENCODER_NOTE = "encoder_speakers"
ENCODER_CAVEAT = "the bundled lip encoder was trained on some of these speakers, so they are not new to it"


def find_encoder_speakers(config: Mapping[str, object], data_dir: Path | None) -> set[str]:
    """Find the speakers of `data_dir` who have a video in the encoder's training set; none unless `config` uses it.

    `config` has every setting that a system's scores depend on, by key.
    """
    by_key = {key: entry for key, entry in config.items() if isinstance(entry, dict)}
    # A verifier's speaker scores come from its own feature, and not from its speech recognizer's.
    verifier_features = [
        by_key[f"define.features.{e['feature']}"] for e in by_key.values() if e.get("kind") == "verifier"
    ]
    entries = verifier_features or by_key.values()
    if not data_dir or not any(e.get("kind") == "lip_encoder" or e.get("start") == "encoder" for e in entries):
        return set()
    encoder, speakers = load_encoder_file(), set()
    for utterance in read_data_dir(data_dir):
        video = utterance.recording.video
        if video and utterance.speaker not in speakers and encoder.is_trained_on(video):
            speakers.add(utterance.speaker)
    return speakers
