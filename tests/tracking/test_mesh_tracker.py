"""The mesh tracker on a real face with known transforms, dropouts and corruption."""

import cv2
import numpy as np
import pytest
from media_files import find_grid_clip, make_frames, read_grid_image, warp_image

from speechread.errors import SpeechreadError
from speechread.media.video import read_frames
from speechread.tracking import face_models
from speechread.tracking.landmarks import FaceLandmarker, FaceRoi, load_landmarker
from speechread.tracking.mesh.mesh_tracker import MeshTracker
from speechread.tracking.smoothing import bridge_gaps, smooth_values
from speechread.tracking.store import read_tracks, write_tracks
from speechread.tracking.track import Region, Track
from speechread.tracking.tracker import TrackerContext


def track_images(images, **settings):
    return MeshTracker(**settings).track_speaker(make_frames(images), TrackerContext())


def format_mask(valid):
    return "".join("#" if is_valid else "." for is_valid in valid)


@pytest.fixture(scope="module")
def face(real_data):
    return read_grid_image(real_data)


@pytest.fixture(scope="module")
def reference(face):
    return track_images([face], interval=0)


def assert_pose(track, row, reference, affine):
    zoom, roll = np.hypot(*affine[:, 0]), np.arctan2(affine[1, 0], affine[0, 0])
    assert track.valid[row]
    assert track.centre[row] == pytest.approx(affine @ [*reference.centre[0], 1], abs=0.02 * track.scale[row])
    assert np.degrees(track.angle[row] - reference.angle[0] - roll) == pytest.approx(0, abs=2)
    assert track.scale[row] / reference.scale[0] == pytest.approx(zoom, rel=0.04)


def test_lip_contour_encloses_reddest_pixels(face, reference):
    outer, inner = reference.points["outer_lips"][0], reference.points["inner_lips"][0]
    lips = cv2.fillPoly(np.zeros(face.shape[:2], np.uint8), [np.rint(outer).astype(np.int32)], 1)
    surround = cv2.dilate(lips, np.ones((15, 15), np.uint8)) > lips
    redness = face[..., 0] / np.maximum(face[..., 1], 1)
    assert np.median(redness[lips > 0]) > np.quantile(redness[surround], 0.9)
    assert all(cv2.pointPolygonTest(outer, point, True) > -1 for point in inner)
    assert reference.centre[0] == pytest.approx(outer.mean(axis=0), abs=0.01)


@pytest.mark.parametrize(
    ("shift", "degrees", "zoom"), [((40, -20), 0, 1), ((0, 0), 20, 1), ((-15, -10), -20, 1.2), ((10, 0), 8, 0.7)]
)
def test_transformed_face_gives_expected_pose_and_same_crop(face, reference, shift, degrees, zoom):
    image, affine = warp_image(face, shift, degrees, zoom)
    track = track_images([image])
    assert_pose(track, 0, reference, affine)
    crops = [t.cut(Region(), 24, 20).ravel() for t in (reference, track)]
    assert np.corrcoef(crops)[0, 1] > 0.95


def test_constant_motion_is_tracked_without_lag(face, reference):
    images, affines = zip(*(warp_image(face, (2 * n, -n), n, 1 + n / 200) for n in range(20)), strict=True)
    track = track_images(images)
    for row, affine in enumerate(affines):
        assert_pose(track, row, reference, affine)


def test_oscillation_is_followed_between_runs_of_the_mesh(face, reference, monkeypatch):
    phases = np.sin(np.arange(50) * 2 * np.pi / 49)
    images, affines = zip(*(warp_image(face, (15 * x, -8 * x), 10 * x, 1 + x / 10) for x in phases), strict=True)
    mesh_runs, predict_mesh = [], FaceLandmarker.predict_mesh
    monkeypatch.setattr(FaceLandmarker, "predict_mesh", lambda *args: mesh_runs.append(1) or predict_mesh(*args))
    track = track_images(images, smoothing=0)
    assert len(mesh_runs) == 2  # the first frame's coarse and refined runs
    for row, affine in enumerate(affines):
        assert_pose(track, row, reference, affine)
        assert track.centre[row] == pytest.approx(affine @ [*track.centre[0], 1], abs=0.5)


@pytest.mark.parametrize("factor", [0.5, 6])
def test_pose_is_invariant_to_frame_size(face, reference, factor):
    affine = np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2]])
    assert_pose(
        track_images([cv2.resize(face, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)]), 0, reference, affine
    )


def test_mesh_input_replicates_the_image_border(face):
    landmarker, padding = load_landmarker(), 100
    mesh = landmarker.find_largest_mesh(face)
    cropped = face[: round(mesh[:, 1].max())]
    padded = cv2.copyMakeBorder(cropped, 0, padding, 0, 0, cv2.BORDER_REPLICATE)
    roi = FaceRoi.from_mesh(mesh)
    assert landmarker.predict_mesh(cropped, roi) == pytest.approx(landmarker.predict_mesh(padded, roi), abs=0.05)


@pytest.mark.parametrize("pattern", ["...######", "####.####", "###........###", "######...", "#", "....", ""])
def test_gray_frames_are_kept_as_invalid(face, pattern):
    track = track_images([face if symbol == "#" else np.full_like(face, 128) for symbol in pattern])
    assert format_mask(track.valid) == pattern
    assert track.times == pytest.approx(np.arange(len(pattern)) / 25)
    assert format_mask(track.cut(Region(), 8, 8).any(axis=(1, 2))) == pattern


@pytest.mark.parametrize(("gap_length", "expected"), [(3, "#" * 12), (8, "##........##")])
def test_only_short_detection_gaps_are_bridged(face, reference, monkeypatch, gap_length, expected):
    images = [face.copy() for _ in range(12)]
    predict_mesh = FaceLandmarker.predict_mesh

    def predict_with_dropout(landmarker, image, roi):
        return (
            None
            if any(image is dropped for dropped in images[2 : 2 + gap_length])
            else predict_mesh(landmarker, image, roi)
        )

    monkeypatch.setattr(FaceLandmarker, "predict_mesh", predict_with_dropout)
    track = track_images(images, interval=0)
    assert format_mask(track.valid) == expected
    for row in np.flatnonzero(track.valid):
        assert_pose(track, row, reference, np.eye(2, 3))


@pytest.mark.parametrize("shift", [8, 20, 40])
def test_small_jump_does_not_displace_earlier_frames(face, reference, shift):
    images, affines = zip(*(warp_image(face, (shift * (n >= 20), 0), 0, 1) for n in range(25)), strict=True)
    track = track_images(images, smoothing=0)
    for row, affine in enumerate(affines):
        assert_pose(track, row, reference, affine)


def test_face_is_reacquired_after_jump(face, reference):
    (before, old), (after, new) = warp_image(face, (-80, 0)), warp_image(face, (90, -20))
    track = track_images([before] * 10 + [after] * 10)
    assert format_mask(track.valid) == "#" * 10 + "." + "#" * 9  # the frame at the cut is invalid
    for row in np.flatnonzero(track.valid):
        assert_pose(track, row, reference, old if row < 10 else new)


@pytest.mark.parametrize("name", ["bbizzn", "brwg8p", "sbbh4p"])
def test_corrupt_leading_grid_frames_are_invalid(real_data, name):
    track = MeshTracker().track_speaker(read_frames(find_grid_clip(real_data, "s1", name)), TrackerContext())
    assert format_mask(track.valid) == "." * 12 + "#" * 63


def test_smoothing_preserves_linear_motion_within_valid_runs():
    times = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.06, 40))
    valid = np.arange(40) != 20
    line = 3 * times + 100 * (np.arange(40) > 20)
    assert smooth_values(times, np.where(valid, line, 1e6), valid, 0.1)[valid] == pytest.approx(line[valid])
    noisy = line + np.resize([1, -1], 40)
    assert np.abs(smooth_values(times, noisy, valid, 0.1) - line)[valid].mean() < 0.2


def test_only_interior_gaps_are_bridged():
    detected = np.array([symbol == "#" for symbol in ".#..#......#.#."])
    assert format_mask(bridge_gaps(np.arange(15) / 25, detected, np.arange(15) != 12, 0.2)) == ".####......#.#."


def test_tracks_round_trip_through_archive(face, tmp_path):
    track = track_images([face, np.full_like(face, 128), face], interval=0)
    tracks = {"s1-a/b c%": track, "s1-empty": Track.create_empty(), "zoë": track_images([face])}
    write_tracks(tmp_path / "tracks.npz", tracks.items())
    loaded = dict(read_tracks(tmp_path / "tracks.npz"))
    assert list(loaded) == list(tracks)
    for key, expected in tracks.items():
        for field in ("times", "valid", "centre", "angle", "scale", "points"):
            np.testing.assert_equal(getattr(loaded[key], field), getattr(expected, field))
        assert np.array_equal(loaded[key].cut(Region(), 12, 10, True), expected.cut(Region(), 12, 10, True))


def test_corrupt_track_archive_raises(reference, tmp_path):
    path = tmp_path / "tracks.npz"
    write_tracks(path, [("a", reference)])
    original = path.read_bytes()
    for content in (b"", original[:-40], original[:900] + bytes(50) + original[950:]):
        path.write_bytes(content)
        with pytest.raises(SpeechreadError, match="damaged"):
            list(read_tracks(path))


def test_missing_face_model_or_checksum_mismatch_raises(tmp_path):
    with pytest.raises(SpeechreadError, match=r"short_range\.tflite is missing"):
        face_models.read_models(tmp_path)
    (tmp_path / "face_detection_short_range.tflite").write_bytes(b"another model")
    with pytest.raises(SpeechreadError, match=r"short_range\.tflite has the wrong checksum"):
        MeshTracker().track_speaker([], TrackerContext(face_models=tmp_path))
