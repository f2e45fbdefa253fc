"""Frame times and augmentation of user-defined features, and parameter sweeps."""

import struct

import av
import kaldi_native_io
import numpy as np
import pytest
import soundfile

from speechread.augmentation.pose_perturbation import PosePerturbation
from speechread.config.sweeps import expand_sweeps
from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.export.media_directory import ExportedClip, write_clips
from speechread.export.user_media import ClipSource
from speechread.features.user.exchange import iter_rule_streams
from speechread.features.user.python_audio import PythonAudioFeature
from speechread.features.user.rule_video import RuleVideoFeature
from speechread.media.audio import SAMPLE_RATE, Waveform
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.track import Region, Track

DURATIONS = {"a-1": 1.0, "a/2": 2.0, "a-3": 3.0}


def make_noise(seconds, start=5.0):
    return Waveform(np.random.default_rng(0).uniform(-0.5, 0.5, round(seconds * SAMPLE_RATE)).astype(np.float32), start)


def make_gradient_track(frame_count=10):
    """Build a track whose intensity increases with x, and twice as fast with y."""
    rows, columns = np.indices((200, 200))
    image = np.repeat(((columns + 2 * rows) / 2.5).astype(np.uint8)[..., None], 3, axis=2)
    encoder, centers = PatchEncoder(), np.full((frame_count, 2), 100.0)
    for center in centers:
        encoder.add_frame(image, center, 100)
    times, angles = 7 + np.arange(frame_count) / 25, np.zeros(frame_count)
    return Track(times, np.arange(frame_count) != 3, centers, angles, angles + 100, encoder.build_patches())


def write_media(directory, clips):
    directory.mkdir()
    write_clips(directory, clips, directory)


def read_user_features(*arguments):
    return list(iter_rule_streams(*arguments))


@pytest.fixture
def media_directory(tmp_path):
    waveforms = {key: make_noise(seconds) for key, seconds in DURATIONS.items()} | {
        "silent": Waveform(np.zeros(SAMPLE_RATE, np.float32))
    }
    write_media(tmp_path / "media", [ExportedClip(key, "a", waveform) for key, waveform in waveforms.items()])
    (tmp_path / "features").mkdir()
    return tmp_path / "media"


def write_rule_output(media_directory, output_format, count_rows):
    output_directory = media_directory.parent / "features"
    wav_paths = dict(line.split() for line in (media_directory / "wav.scp").read_text().splitlines())
    matrices = {
        key: np.arange(2 * count_rows(soundfile.info(path).duration), dtype=np.float32).reshape(-1, 2)
        for key, path in wav_paths.items()
    }
    if output_format == "htk":
        for key, matrix in matrices.items():
            name = wav_paths[key].rpartition("/")[2].replace(".wav", ".htk")
            (output_directory / name).write_bytes(
                struct.pack(">iihh", len(matrix), 200000, 8, 9) + matrix.astype(">f4").tobytes()
            )
    else:
        with kaldi_native_io.FloatMatrixWriter(output_format.format(output_directory)) as writer:
            for key, matrix in matrices.items():
                writer.write(key, matrix)
    return output_directory


@pytest.mark.parametrize(
    "output_format", ["ark:{0}/x.ark", "ark,t:{0}/x.ark", "ark,scp:{0}/x.bin,{0}/feats.scp", "htk"]
)
def test_rule_feature_frame_times_span_clip(media_directory, output_format):
    streams = dict(
        read_user_features(
            write_rule_output(media_directory, output_format, lambda seconds: round(50 * seconds)),
            media_directory,
            None,
        )
    )
    assert not len(streams.pop("silent"))
    for key, stream in streams.items():
        np.testing.assert_allclose(stream.times, 5.01 + np.arange(50 * DURATIONS[key]) / 50)
        np.testing.assert_array_equal(stream.values.ravel(), np.arange(stream.values.size))


def test_padded_features_require_matching_rate(media_directory):
    output_directory = write_rule_output(media_directory, "ark:{0}/x.ark", lambda seconds: 200)
    with pytest.raises(SpeechreadError, match="set it if the clips are padded"):
        read_user_features(output_directory, media_directory, None)
    assert len(dict(read_user_features(output_directory, media_directory, 50))["a/2"]) == 100
    with pytest.raises(SpeechreadError, match="not 100 per second"):
        read_user_features(output_directory, media_directory, 100)


def test_missing_utterance_and_piped_command_are_rejected(media_directory):
    output_directory = write_rule_output(media_directory, "htk", lambda seconds: round(50 * seconds))
    (output_directory / "a-3.htk").unlink()
    with pytest.raises(SpeechreadError, match="no features for a-3"):
        read_user_features(output_directory, media_directory, None)
    (output_directory / "feats.scp").write_text(f"a-1 touch {output_directory}/ran |\n")
    with pytest.raises(SpeechreadError, match=r"feats\.scp:1"):
        read_user_features(output_directory, media_directory, None)
    assert not (output_directory / "ran").exists()


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(np.zeros((100, 3)), "3 columns, and pdfs.txt has 2"), (np.full((100, 2), 0.5), "logarithms")],
)
def test_invalid_state_scores_are_rejected(media_directory, tmp_path, matrix, message):
    np.save(tmp_path / "features/a-1.npy", matrix)
    with pytest.raises(SpeechreadError, match=rf"a-1\.npy: .*{message}"):
        read_user_features(tmp_path / "features", media_directory, None, 2)


def test_rule_video_feature_keeps_track_times_and_validity(tmp_path):
    track = make_gradient_track()
    utterance = Utterance("a", "a", Recording("a", None, None), 7, 8, ())
    write_media(tmp_path / "media", ClipSource(RuleVideoFeature(), {"a": track}).iter_clips([utterance]))
    with (
        av.open(tmp_path / "media/a.mp4") as video,
        kaldi_native_io.FloatMatrixWriter(f"ark:{tmp_path}/x.ark") as writer,
    ):
        assert video.streams.video[0].average_rate == 25
        writer.write("a", np.array([[frame.to_ndarray(format="rgb24").mean()] for frame in video.decode()], np.float32))
    ((_, stream),) = read_user_features(tmp_path, tmp_path / "media", None)
    np.testing.assert_allclose(stream.times, track.times)
    np.testing.assert_array_equal(stream.valid, track.valid)
    assert stream.values[0, 0] == pytest.approx((100 + 2 * 108) / 2.5, abs=3)


def test_python_audio_feature_frame_times_span_waveform(tmp_path):
    (tmp_path / "f.py").write_text("def feature(samples, step):\n    return samples.reshape(-1, step)\n")
    stream = PythonAudioFeature(file=str(tmp_path / "f.py"), options={"step": 320}).compute_stream(make_noise(1))
    np.testing.assert_allclose(stream.times, 5.01 + np.arange(50) / 50)


@pytest.mark.parametrize("mirror", [False, True])
def test_pose_perturbation_of_track_matches_image_warp(mirror):
    track, pose = make_gradient_track(), PosePerturbation.sample_perturbation(2, mirror, np.random.default_rng(1))
    images, interior = track.cut(Region(width=0.5, height=0.5), 32, 32), np.s_[0, 8:24, 8:24]
    perturbed = pose.warp_track(track).cut(Region(width=0.5, height=0.5), 32, 32)
    np.testing.assert_allclose(perturbed[interior], pose.warp_images(images)[interior], atol=1.5)
    assert np.abs(perturbed - images)[interior].max() > 2


def test_sweep_propagates_to_dependent_entries_with_consistent_values():
    systems = {
        "first": {"feature": "f"},
        "second": {"align_with": "first", "transforms": [{"dimensions": {"sweep": [10, 20]}}]},
        "both": {"streams": ["first", "second"]},
        "unswept": {"feature": "g"},
    }
    define = {
        "features": {"f": {"size": {"sweep": [1, 2]}}},
        "systems": systems,
        "experiments": {"e": {"systems": ["first"]}},
    }
    config, _ = expand_sweeps({"systems": "unswept,both", "define": define})
    assert config["systems"] == ["unswept", "both-1-10", "both-1-20", "both-2-10", "both-2-20"]
    assert config["define"]["experiments"]["e"]["systems"] == ["first-1", "first-2"]
    assert config["define"]["features"] == {"f-1": {"size": 1}, "f-2": {"size": 2}}
    expanded = config["define"]["systems"]
    assert expanded["both-2-10"] == {"streams": ["first-2", "second-10-2"]}
    assert expanded["second-10-2"] == {"align_with": "first-2", "transforms": [{"dimensions": 10}]}
