"""Tracking of several faces in one frame, and detection of occluded mouths."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from media_files import find_grid_clip, make_frames, read_grid_image, warp_image, write_video

from speechread.arrays import create_rng
from speechread.corpus.utterance import Recording, Utterance
from speechread.media.conditions.video_conditions import IdentityCondition
from speechread.media.video import read_frames
from speechread.tracking.landmarks import FaceLandmarker, load_landmarker
from speechread.tracking.mesh.mesh_tracker import MeshTracker
from speechread.tracking.mesh.mouth_visibility import compute_appearance, detect_visible_mouths
from speechread.tracking.patches import STRIP_LENGTH, PatchEncoder
from speechread.tracking.track import Region, Track
from speechread.tracking.tracker import Tracker, TrackerContext, track_utterances

WIDTH = 360


def format_mask(valid):
    return "".join("#" if is_valid else "." for is_valid in valid)


def stack_horizontally(left, right):
    return [np.hstack(pair) for pair in zip(left, right, strict=True)]


@pytest.fixture(scope="module")
def speaker_images(real_data):
    """1.5 seconds of frames with speech."""
    return [frame.image for frame in read_frames(find_grid_clip(real_data, "s1", "bbaf3s"))][18:54]


@pytest.fixture(scope="module")
def second_face(real_data):
    return read_grid_image(real_data)


@pytest.fixture(scope="module")
def bystander_images(second_face):
    """A larger, silent face that sways."""
    return [warp_image(second_face, (8 * np.sin(n / 5), -20), 6 * np.sin(n / 7), 1.25)[0] for n in range(36)]


def test_two_rolling_heads_are_tracked_in_every_frame(real_data):
    left, right = MeshTracker().track_faces(read_frames(real_data / "faces" / "two_heads.gif"), TrackerContext())
    assert left.valid.all() and right.valid.all()
    assert left.centre[:, 0].max() < 240 < right.centre[:, 0].min()
    assert np.degrees([left.angle[-1], right.angle[-1]]).max() < -20  # both end with a counterclockwise roll


def test_turning_head_gives_one_track(real_data):
    (track,) = MeshTracker().track_faces(read_frames(real_data / "faces" / "turning_head.gif"), TrackerContext())
    assert track.valid.all()


def test_each_cuave_still_gives_one_upright_track_on_the_lips(real_data):
    sheet = cv2.imread(str(real_data / "faces" / "cuave_36_talkers.png"), cv2.IMREAD_COLOR_RGB)
    for row, column in np.ndindex(6, 6):
        left, top = 12 + 143 * column, round(15 + 108.7 * row)
        tile = cv2.resize(sheet[top : top + 89, left : left + 135], (720, 480), interpolation=cv2.INTER_CUBIC)
        (track,) = MeshTracker().track_faces(make_frames([tile]), TrackerContext())
        red, green, _ = track.cut(Region(width=0.3, height=0.15), 1, 1, colour=True).ravel()
        assert track.valid[0] and red > 1.1 * green, (row, column)
        assert 100 < track.scale[0] < 300 and abs(np.degrees(track.angle[0])) < 20


@pytest.mark.parametrize("is_speaker_left", [True, False])
def test_active_speaker_is_selected_over_larger_earlier_bystander(speaker_images, bystander_images, is_speaker_left):
    delayed = [np.full_like(speaker_images[0], 128)] * 6 + speaker_images[6:]
    images = (
        stack_horizontally(delayed, bystander_images)
        if is_speaker_left
        else stack_horizontally(bystander_images, delayed)
    )
    track = MeshTracker().track_speaker(make_frames(images), TrackerContext())
    assert track.valid[13:].all() and not track.valid[:6].any()
    assert ((track.centre[track.valid, 0] < WIDTH) == is_speaker_left).all()


def test_lost_track_does_not_switch_to_another_face(speaker_images, second_face):
    gray = np.full_like(second_face, 128)
    left, right = (
        [speaker_images[0]] * 5 + [gray] * 8 + [speaker_images[0]] * 17,
        [second_face] * 10 + [gray] * 5 + [second_face] * 15,
    )
    tracks = MeshTracker().track_faces(make_frames(stack_horizontally(left, right)), TrackerContext())
    assert [format_mask(track.valid[:13]) for track in tracks] == ["#####........", "##########..."]
    for track, is_left in zip(tracks, (True, False), strict=True):
        assert track.valid[15:].all()
        assert ((track.centre[track.valid, 0] < WIDTH) == is_left).all()


def test_different_face_after_lost_face_starts_new_track(speaker_images, second_face):
    gray = np.full_like(second_face, 128)
    images = stack_horizontally([speaker_images[0]] * 10 + [gray] * 10, [gray] * 10 + [second_face] * 10)
    tracks = MeshTracker().track_faces(make_frames(images), TrackerContext())
    assert [format_mask(track.valid) for track in tracks] == ["#" * 10 + "." * 10, "." * 10 + "#" * 10]


def test_face_detector_runs_once_for_static_speaker(speaker_images, monkeypatch):
    calls, detect = [], FaceLandmarker.detect_faces
    monkeypatch.setattr(
        FaceLandmarker, "detect_faces", lambda landmarker, image: calls.append(image) or detect(landmarker, image)
    )
    assert MeshTracker().track_speaker(make_frames(speaker_images), TrackerContext()).valid.all()
    assert len(calls) == 1


def make_utterance_pair(path, spans=((0, 0.78), (0.38, 1.2))):
    recording = Recording("pair", None, path)
    sides = zip(("left", "right"), spans, strict=True)
    return [Utterance(f"{side}-a", side, recording, *span, ("one",), face=side) for side, span in sides]


def test_overlapping_utterances_are_tracked_in_one_pass(speaker_images, second_face, tmp_path, monkeypatch):
    path = write_video(tmp_path / "pair.mpg", stack_horizontally(speaker_images[:30], [second_face] * 30))
    calls, track_faces = [], MeshTracker.track_faces
    monkeypatch.setattr(MeshTracker, "track_faces", lambda *args: calls.append(args) or track_faces(*args))
    tracks = dict(
        track_utterances(MeshTracker(), make_utterance_pair(path), TrackerContext(), IdentityCondition(), seed=0)
    )
    assert len(calls) == 1
    for key, first, is_left in (("left-a", 0, True), ("right-a", 10, False)):
        assert tracks[key].times == pytest.approx(np.arange(first, first + 20) / 25)
        assert tracks[key].valid.all() and ((tracks[key].centre[:, 0] < WIDTH) == is_left).all()


def test_single_face_is_assigned_to_one_side_only(second_face):
    frames = make_frames(stack_horizontally([second_face] * 3, [np.full_like(second_face, 128)] * 3))
    left, right = (
        MeshTracker().track_speaker(frames, TrackerContext(utterance=utterance))
        for utterance in make_utterance_pair(None)
    )
    assert (format_mask(left.valid), format_mask(right.valid)) == ("###", "...")


def test_single_face_tracker_receives_half_frames(tmp_path):
    class BrightnessTracker(Tracker):
        def track_speaker(self, frames, context):
            levels = np.array([frame.image.mean() for frame in frames])
            return replace(Track.create_invalid(np.arange(len(levels))), scale=levels, valid=levels > 0)

    image = np.full((48, 64, 3), 50, np.uint8)
    path = write_video(tmp_path / "pair.mkv", stack_horizontally([image] * 30, [image + 150] * 30))
    tracks = dict(
        track_utterances(
            BrightnessTracker(kind="brightness"),
            make_utterance_pair(path),
            TrackerContext(),
            IdentityCondition(),
            seed=0,
        )
    )
    assert [tracks[key].scale.mean() for key in ("left-a", "right-a")] == pytest.approx([50, 200], abs=3)


def test_time_slice_keeps_matching_patches_across_strips():
    encoder, count = PatchEncoder(), 2 * STRIP_LENGTH + 9
    for index in range(count):
        encoder.add_frame(np.full((40, 40, 3), 7 * index % 256, np.uint8), np.array([20, 20]), 30)
    centers, ones = np.full((count, 2), 20.0), np.ones(count)
    track = Track(np.arange(count), ones > 0, centers, 0 * ones, 30 * ones, encoder.build_patches())
    segment = track.slice_time(STRIP_LENGTH + 5, 2 * STRIP_LENGTH + 3)
    assert len(segment.times) == STRIP_LENGTH - 2
    assert segment.cut(Region(), 1, 1).ravel() == pytest.approx(7 * segment.times % 256, abs=2)
    stored = Track.from_arrays(segment.slice_time(STRIP_LENGTH + 7, 2 * STRIP_LENGTH + 1).to_arrays())
    np.testing.assert_array_equal(stored.cut(Region(), 4, 4), track.cut(Region(), 4, 4)[stored.times.astype(int)])


def test_error_concealed_grid_frames_are_invalid(real_data):
    track = MeshTracker().track_speaker(read_frames(find_grid_clip(real_data, "s1", "pbio7a")), TrackerContext())
    assert format_mask(track.valid) == "." * 72 + "###"


@pytest.mark.parametrize("occluder", ["white", "black", "skin", "speckled"])
def test_occluded_mouth_frames_are_invalid(speaker_images, occluder):
    ((mouth, axis),) = load_landmarker(None).find_mouths(speaker_images[15])
    (left, top), (right, bottom) = np.rint(mouth + np.hypot(*axis) * np.array([[-0.3, -0.2], [0.3, 0.25]])).astype(int)
    colors = {"white": 240, "black": 15, "skin": speaker_images[15][top - 10, left + 5]}
    images = [image.copy() for image in speaker_images]
    for image in images[11:23]:
        image[top:bottom, left:right] = colors.get(
            occluder, create_rng(0).integers(0, 256, (bottom - top, right - left, 3))
        )
    assert (
        format_mask(MeshTracker().track_speaker(make_frames(images), TrackerContext()).valid)
        == "#" * 11 + "." * 12 + "#" * 13
    )


def test_teeth_on_dark_skin_are_not_classified_as_occlusion():
    corners = np.exp(2j * np.pi * np.arange(20) / 20)
    lips = np.column_stack([16 + 8 * corners.real, 16 + 4 * corners.imag])
    skin = np.full((32, 32, 3), (110, 70, 50), np.uint8)
    closed = cv2.ellipse(skin.copy(), (16, 16), (8, 4), 0, 0, 360, (115, 50, 55), cv2.FILLED)
    with_teeth = cv2.ellipse(closed.copy(), (16, 16), (6, 2), 0, 0, 360, (240, 235, 225), cv2.FILLED)
    occluded = (skin + create_rng(0).integers(0, 40, (32, 32, 1))).astype(np.uint8)
    appearances = np.array(
        [compute_appearance(image, lips) for image in (closed, closed, closed, with_teeth, occluded)]
    )
    assert format_mask(detect_visible_mouths(appearances)) == "####."
