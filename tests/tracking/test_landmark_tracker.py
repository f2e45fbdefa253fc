"""The tracker that reads a user's landmarks."""

import numpy as np
import pytest

from speechread.corpus.utterance import Recording, Utterance
from speechread.errors import SpeechreadError
from speechread.media.video import read_frames
from speechread.media.video_writer import make_video_frame, open_video_writer
from speechread.tracking.track import Region
from speechread.tracking.tracker import TrackerContext
from speechread.tracking.user.landmark_tracker import LandmarkTracker

FRAME_COUNT, MOUTH, FRAME_SIZE = 10, np.array([100, 60]), np.array([160, 96])


@pytest.fixture
def utterance(tmp_path):
    """An utterance whose video has a white square at MOUTH."""
    image = np.zeros((*FRAME_SIZE[::-1], 3), np.uint8)
    image[52:69, 92:109] = 255
    with open_video_writer(tmp_path / "clip.mp4", 25, image.shape, {"crf": "1"}) as writer:
        writer.write_frames(make_video_frame(image) for _ in range(FRAME_COUNT))
    return Utterance("a-clip", "a", Recording("a-clip", None, tmp_path / "clip.mp4"), 0, 0.4, ())


def make_points():
    """Build (FRAME_COUNT, 68, 2) landmarks of a face that is 50 pixels wide."""
    points = np.tile(MOUTH.astype(float), (68, 1))
    points[[1, 15], 0] += [-25, 25]
    for start, count in ((48, 12), (60, 8)):
        angles = np.pi + 2 * np.pi * np.arange(count) / count
        points[start : start + count] += count * np.column_stack([np.cos(angles), np.sin(angles) / 2])
    return np.tile(points, (FRAME_COUNT, 1, 1))


def format_openface_lines(points):
    names = [f"{axis}_{index}" for axis in "xyXY" for index in range(68)]
    rows = [
        [index + 1, index / 25, int(index != 3), *frame.T.ravel(), *[0] * 136] for index, frame in enumerate(points)
    ]
    return [", ".join(map(str, row)) for row in [["frame", "timestamp", "success", *names], *rows]]


def track_utterance(utterance):
    video = utterance.recording.video
    return LandmarkTracker(path=str(video.parent)).track_speaker(
        read_frames(video), TrackerContext(utterance=utterance)
    )


@pytest.mark.parametrize("file_format", ["pixels", "fractions", "openface", "spreadsheet"])
def test_track_follows_the_landmarks(utterance, tmp_path, file_format):
    points = make_points()
    text = "\r\n".join(format_openface_lines(points))
    points[3] = np.nan
    if file_format == "openface":
        (tmp_path / "clip.csv").write_text(text)
    elif file_format == "spreadsheet":
        (tmp_path / "a-clip.csv").write_text(text.replace(",", ";").replace(".", ","), encoding="utf-16")
    else:
        np.save(tmp_path / "a-clip.npy", points / (FRAME_SIZE if file_format == "fractions" else 1))
    track = track_utterance(utterance)
    np.testing.assert_array_equal(track.valid, np.arange(FRAME_COUNT) != 3)
    np.testing.assert_allclose(track.scale[track.valid], 50)
    np.testing.assert_allclose(track.points["outer_lips"][0, [0, 10]] - MOUTH, [[-12, 0], [12, 0]], atol=1e-4)
    assert track.cut(Region(width=0.2, height=0.2), 4, 4)[0].min() > 230


@pytest.mark.parametrize(
    ("line_index", "edit", "message"),
    [
        (0, lambda line: line.replace("y_5,", "why,"), r"clip\.csv:1: the header lacks y5"),
        (2, lambda line: line.replace("100.0", "1OO", 1), r"clip\.csv:3: x0 is '1OO'"),
        (10, lambda line: line[:200], r"clip\.csv:11: this row has \d+ cells"),
        (2, lambda line: line.replace("0.04", "0.0", 1), r"clip\.csv:3: timestamp does not increase"),
    ],
)
def test_malformed_table_is_refused_with_its_line(utterance, tmp_path, line_index, edit, message):
    lines = format_openface_lines(make_points())
    lines[line_index] = edit(lines[line_index])
    (tmp_path / "clip.csv").write_text("\n".join(lines))
    with pytest.raises(SpeechreadError, match=message):
        track_utterance(utterance)


@pytest.mark.parametrize(
    ("index", "message"), [(np.s_[:5], "5 rows, and a-clip has 10"), (np.s_[:, :20], "20 points"), (0, "the shape")]
)
def test_array_of_another_shape_is_refused(utterance, tmp_path, index, message):
    np.save(tmp_path / "a-clip.npy", make_points()[index])
    with pytest.raises(SpeechreadError, match=rf"a-clip\.npy has {message}"):
        track_utterance(utterance)
