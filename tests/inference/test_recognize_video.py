"""A small video-only model on real clips: transcoded, concatenated, and side by side."""

import cv2
import numpy as np
import pytest
from altered_clips import LOSSLESS_VIDEO, LOSSY_VIDEO, compute_midpoints, read_images, write_video_file
from media_files import make_frames, make_solid_image
from tone_language import save_model

from speechread import Model
from speechread.corpus.grammar import SlotGrammar
from speechread.corpus.utterance import TimedWord
from speechread.errors import SpeechreadError
from speechread.features.dct import DctFeature
from speechread.inference.multi_speaker import face_transcription
from speechread.inference.segmentation import clip_reader
from speechread.inference.segmentation.sentence_segmenter import find_longest_run
from speechread.inference.transcripts import TranscriptFormat, format_transcript
from speechread.media.shot_detection import ShotDetector
from speechread.tracking.mesh.mesh_tracker import MeshTracker
from speechread.tracking.tracker import TrackerContext


@pytest.fixture(scope="module")
def clips(real_data):
    """The images and the words of four sentences that share few words."""
    examples = []
    for prefix in ("bbaf", "lgbm", "prwq", "swiu"):
        video = min((real_data / "grid/video/s1").glob(f"{prefix}*.mp4"))
        labels = map(str.split, (real_data / f"grid/align/s1/{video.stem}.align").read_text().splitlines())
        words = [
            TimedWord(word, int(start) / 25000, int(end) / 25000)
            for start, end, word in labels
            if word not in ("sil", "sp")
        ]
        examples.append((read_images(video), words))
    return examples


@pytest.fixture(scope="module")
def model(clips, tmp_path_factory):
    """A model trained on the test clips themselves, so that any error comes from media decoding."""
    streams = [
        (DctFeature().compute_stream(MeshTracker().track_speaker(make_frames(images), TrackerContext())), words)
        for images, words in clips
    ]
    grammar = SlotGrammar(slots=[[words[slot_index].word for _, words in clips] for slot_index in range(6)])
    return Model(save_model(tmp_path_factory.mktemp("model") / "lips", streams, grammar, DctFeature(), MeshTracker()))


def assert_words_match(hypothesis, words, offset=0):
    assert [w.word for w in hypothesis] == [w.word for w in words]
    # The first and last words absorb silence.
    assert compute_midpoints(hypothesis)[1:-1] == pytest.approx(compute_midpoints(words)[1:-1] + offset, abs=0.08)


@pytest.mark.parametrize("alteration", LOSSLESS_VIDEO | LOSSY_VIDEO)
def test_altered_video_preserves_words_and_times(model, clips, tmp_path, alteration):
    (write, offset), (images, words) = (LOSSLESS_VIDEO | LOSSY_VIDEO)[alteration], clips[1]
    assert_words_match(model.recognize(write(tmp_path / "clip", images)), words, offset)


def test_video_is_segmented_at_inactivity_shot_changes_and_missing_faces(model, clips, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(clip_reader, "WINDOW_SECONDS", 8)
    darker = [cv2.convertScaleAbs(image, alpha=0.8) for image in clips[3][0]]
    video = (
        clips[0][0]
        + clips[0][0][-1:] * 100
        + clips[1][0]
        + clips[2][0]
        + [make_solid_image(128, 288, 360)] * 50
        + darker
    )
    utterances = list(model.utterances(write_video_file(tmp_path / "video", video)))
    for hypothesis, (_, words), start in zip(utterances, clips, [0, 7, 10, 15], strict=True):
        assert_words_match(hypothesis, words, start)
    assert "no face was found in 50 of 450 frames" in capsys.readouterr().err


def test_word_span_excludes_frames_beyond_a_long_gap():
    assert find_longest_run(np.array([1.5, 1.6, 1.9, 6.8])) == (1.5, 1.9)
    assert find_longest_run(np.array([1.5, 6.8, 6.9])) == (6.8, 6.9)


def write_side_by_side(stem, left, right):
    return write_video_file(
        stem,
        [
            np.hstack([left_image[:, 60:300], right_image[:, 60:300]])
            for left_image, right_image in zip(left, right, strict=True)
        ],
    )


@pytest.mark.parametrize("window", [30, 6])
def test_two_speakers_are_transcribed_separately(model, clips, tmp_path, monkeypatch, window):
    monkeypatch.setattr(face_transcription, "WINDOW_SECONDS", window)
    monkeypatch.setattr(face_transcription, "MAX_SEGMENT_SECONDS", 5)
    (left, left_words), (right, right_words) = clips[:2]
    video = write_side_by_side(tmp_path / "two", left + left[-1:] * 110, right[:1] * 110 + right)
    transcripts = model.talkers(video)
    assert list(transcripts) == ["left", "right"]
    assert_words_match(*transcripts["left"], left_words)
    assert_words_match(*transcripts["right"], right_words, 4.4)
    lines = {format: format_transcript(format, "a", transcripts) for format in TranscriptFormat}
    assert lines[TranscriptFormat.TEXT][1] == f"a\tright\t{' '.join(w.word for w in right_words)}"
    speakers = [line.split()[7] for line in lines[TranscriptFormat.RTTM]]
    assert speakers == ["left", "right"] * 2  # SPKR-INFO, then SPEAKER
    assert [line.split()[1] for line in lines[TranscriptFormat.CTM]] == ["1"] * 6 + ["2"] * 6


def test_inactive_face_is_listed_only_on_request(model, clips, tmp_path):
    images, words = clips[2]
    video = write_side_by_side(tmp_path / "two", clips[0][0][:1] * 75, images)
    assert_words_match(*model.talkers(video)[""], words)
    assert model.faces(video)["left"] == []


def test_long_video_without_a_face_is_rejected(model, tmp_path):
    with pytest.raises(SpeechreadError, match="no face was found in any frame"):
        model.recognize(write_video_file(tmp_path / "wall", [make_solid_image(128)] * 70, rate=1))


def test_inspect_returns_a_crop_and_features_per_frame(model, clips, tmp_path):
    inspection = model.inspect(write_video_file(tmp_path / "two", clips[0][0] + clips[1][0]), start=3)
    assert_words_match(inspection.alignment.words, clips[1][1], 3)
    assert inspection.track.times == pytest.approx(3 + np.arange(75) / 25)
    assert (inspection.crops.shape, inspection.features["user_feature"].values.shape) == ((75, 53, 64, 3), (75, 35))
    red, _, blue = inspection.crops.mean(axis=(0, 1, 2))
    assert red > 1.3 * blue


def test_shot_detector_ignores_pans_and_flashes():
    scene = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 60, 3), np.uint8), (640, 48))
    pan = [scene[:, 4 * n : 4 * n + 64] for n in range(100)]
    shots = ShotDetector()
    for frame in make_frames(pan + pan[-1:] * 10 + [make_solid_image(255)] + [make_solid_image(0)] * 49 + pan[:1]):
        shots.assign_shot_index(frame)
    assert shots.cut_times == pytest.approx([109.5 / 25, 159.5 / 25])


@pytest.mark.parametrize("frame_count", [75, 200])
def test_photograph_gives_no_words(model, clips, tmp_path, capsys, frame_count):
    photograph = clips[0][0][30]
    assert model.recognize(write_video_file(tmp_path / "one", [photograph] * frame_count)) == []
    assert "no speech was found" in capsys.readouterr().err
    assert model.talkers(write_side_by_side(tmp_path / "two", [photograph] * 40, [photograph] * 40)) == {"": []}
