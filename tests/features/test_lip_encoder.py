"""The bundled lip encoder, on real clips that it was not trained on."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from speechread.corpus.data_dir import write_data_dir
from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.features.lip_encoder import LipEncoderFeature
from speechread.media.video import Frame, VideoReader
from speechread.networks.lipreader.bundled import ENCODER_PATH, load_encoder_file
from speechread.plan.recipe import load_recipe
from speechread.results.encoder_speakers import find_encoder_speakers
from speechread.tracking.mesh.mesh_tracker import MeshTracker
from speechread.tracking.track import Track
from speechread.tracking.tracker import TrackerContext


def track_frames(frames):
    return MeshTracker().track_speaker(frames, TrackerContext())


def correlate_streams(first, second):
    values = first.values, second.resample(first.times).values
    return np.corrcoef([(matrix - matrix.mean(axis=0)).ravel() for matrix in values])[0, 1]


def test_embeddings_follow_the_speech_and_not_the_frame_rate_or_mirroring(real_data):
    clips = sorted((real_data / "grid/video/s4").iterdir())
    frames, other_frames = (list(VideoReader(clip).read_frames()) for clip in (clips[1], clips[-1]))
    doubled = [Frame(frame.time + delay, frame.image) for frame in frames for delay in (0, 0.02)]
    mirrored = [Frame(frame.time, frame.image[:, ::-1].copy()) for frame in frames]
    original = LipEncoderFeature().compute_stream(track_frames(frames))
    assert original.values.shape == (len(frames), 160)
    for variant in (doubled, frames[::2], mirrored):
        stream = LipEncoderFeature().compute_stream(track_frames(variant))
        assert stream.frame_shift == pytest.approx(0.04)
        assert correlate_streams(original, stream) > 0.8
    assert correlate_streams(original, LipEncoderFeature().compute_stream(track_frames(other_frames))) < 0.6


def test_encoder_was_trained_on_no_development_or_test_speaker():
    reader = load_recipe({"recipe": "lombard_grid"}).reader
    speakers = {video.stem.partition("_")[0] for video in load_encoder_file().training_videos}
    assert len(speakers) == 36
    assert speakers.isdisjoint([*reader.dev_speakers, *reader.test_speakers])
    assert ENCODER_PATH.stat().st_size < 5e6


def test_training_speakers_are_found_by_name_or_content_only_if_the_encoder_is_used(real_data, tmp_path):
    def find_video(speaker):
        return min((real_data / "lombard_grid/front").glob(f"{speaker}_p_*"))

    videos = {"renamed": shutil.copy(find_video("s3"), tmp_path / "clip.mov"), "new": find_video("s4")}
    videos["recoded"] = tmp_path / find_video("s5").with_suffix(".mp4").name
    utterances = [Utterance(f"{name}-1", name, Recording(name, None, path), 0, 1, ()) for name, path in videos.items()]
    write_data_dir(tmp_path / "data", utterances)
    config = {"define.features.mine": LipEncoderFeature().model_dump(mode="json")}
    assert find_encoder_speakers(config, tmp_path / "data") == {"renamed", "recoded"}
    assert not find_encoder_speakers({"define.features.mine": {"kind": "dct"}}, tmp_path / "data")


def test_model_of_another_encoder_is_refused():
    with pytest.raises(SpeechreadError, match="installed encoder's digest"):
        LipEncoderFeature(weights="0" * 32).compute_stream(Track.create_empty())


def test_feature_does_not_import_pytorch():
    code = "import sys, speechread.features.lip_encoder, speechread.systems.lipreader; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
