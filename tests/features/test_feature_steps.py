"""The steps that compute features and export clips."""

from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.utterance import Recording, Utterance
from speechread.features.mfcc import Mfcc
from speechread.features.shards import STREAM_FORMAT, compute_shard
from speechread.media.audio import Waveform
from speechread.media.conditions.audio_conditions import AudioCondition
from speechread.plan.job import Job
from speechread.runtime.command import create_app
from speechread.runtime.shard_cache import ShardCache
from steps import write_media


def test_streams_keep_their_utterance_ids_when_computed_in_batches(monkeypatch):
    monkeypatch.setattr(Mfcc, "compute_batch", lambda self, clips: map(self.compute_stream, list(clips)))
    clips = {"a": Waveform(np.ones(560, np.float32)), "b": Waveform(np.ones(400, np.float32))}
    streams = compute_shard(Mfcc(), list(clips), clips.get, clips, ShardCache(STREAM_FORMAT))
    assert {key: len(stream) for key, stream in streams} == {"a": 2, "b": 1}


@pytest.mark.parametrize(("identify", "expected_speakers"), [(None, set()), (True, {"train", "dev", "test"})])
def test_identify_passes_fold_speakers_as_candidates(tmp_path, monkeypatch, identify, expected_speakers):
    utterances = [
        Utterance(f"{speaker}-a", speaker, Recording(f"{speaker}-a", Path("/a.wav"), None), 0, 1, ("one",))
        for speaker in ("train", "dev", "test", "unused")
    ]
    write_data_dir(tmp_path / "corpus", utterances)
    for utterance in utterances:
        write_data_dir(tmp_path / utterance.speaker, [utterance])
    write_data_dir(tmp_path / "tested", utterances[1:3])
    write_data_dir(tmp_path / "all", utterances[:3])
    calls = []

    def generate_waveforms(*arguments):
        calls.append(arguments)
        return [(None, 0, Waveform(np.zeros(0, np.float32)))]

    monkeypatch.setattr(AudioCondition, "generate_waveforms", generate_waveforms)
    options = {"condition": {"name": "babble", "snrs": [0]}, "identify": identify}
    options |= {"data": tmp_path / "corpus", "split": tmp_path, "out": tmp_path / "media"}
    app = create_app()
    app.command()(write_media.main)
    CliRunner().invoke(app, Job("write_media", "media", options).arguments, catch_exceptions=False)
    assert [arguments[-1] for arguments in calls] == [expected_speakers] * 2
