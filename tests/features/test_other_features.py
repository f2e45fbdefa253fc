"""Pixels, optical flow, lip contours and wavelet coefficients, on inputs with known ground truth."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import pywt

from speechread.config.settings import parse_settings
from speechread.errors import SpeechreadError
from speechread.features.feature import AnyFeature
from speechread.features.filterbank import Filterbank
from speechread.features.mfdwc import compute_wavelet_basis
from speechread.media.audio import SAMPLE_RATE, Waveform
from speechread.tracking.patches import PatchEncoder
from speechread.tracking.track import Track

ROWS, COLUMNS = np.indices((240, 320))


def create_feature(kind, **options):
    return parse_settings(AnyFeature, {"kind": kind, **options})


def render_track(render_color, times, center=(160, 120), degrees=0, scale=120):
    """Render a face track. `render_color(x, y, time)` takes face widths from the mouth's center, and seconds."""
    frame_count = len(times)
    centers = np.broadcast_to(center, (frame_count, 2)).astype(float)
    angles, scales = (np.broadcast_to(value, frame_count).astype(float) for value in (np.radians(degrees), scale))
    encoder = PatchEncoder()
    for time, (x, y), angle, width in zip(times, centers, angles, scales, strict=True):
        position = (COLUMNS - x + 1j * (ROWS - y)) / (width * np.exp(1j * angle))
        image = np.broadcast_to(np.atleast_3d(render_color(position.real, position.imag, time)), (*ROWS.shape, 3))
        encoder.add_frame(np.rint(image).clip(0, 255).astype(np.uint8), np.array([x, y]), width)
    return Track(np.array(times, float), np.ones(frame_count, bool), centers, angles, scales, encoder.build_patches())


def render_gradients(x, y, time):
    return np.dstack([128 + 200 * x, 128 + 200 * y, np.full_like(x, 60)])


def render_texture(x, y):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(256, 256)), None, 3)
    coordinates = ((128 + 120 * axis).astype(np.float32) for axis in (x, y))
    return 128 + 35 * cv2.remap(noise / noise.std(), *coordinates, cv2.INTER_CUBIC)


def render_moving_texture(x, y, time):
    return render_texture(x - 0.2 * time, y + 0.4 * time)


def test_pixels_are_invariant_to_head_pose():
    track = render_track(
        render_gradients, [0, 1, 2], [(160, 120), (140, 100), (181.5, 130.5)], [0, 15, -20], [120, 90, 160]
    )
    x, y = np.meshgrid((np.arange(24) - 11.5) * 0.6 / 24, (np.arange(16) - 7.5) * 0.4 / 16)
    expected = render_gradients(x, y, 0)
    assert np.abs(create_feature("pixels", colour=True).compute_stream(track).values - expected.ravel()).mean() < 1.5
    assert (
        np.abs(create_feature("pixels").compute_stream(track).values - (expected @ [0.299, 0.587, 0.114]).ravel()).max()
        < 3
    )


@pytest.mark.parametrize("times", [np.arange(4) / 15, np.arange(4) / 25, np.arange(4) / 60, [0, 0.02, 0.09, 0.12]])
def test_flow_velocity_is_independent_of_frame_rate(times):
    stream = create_feature("flow").compute_stream(render_track(render_moving_texture, times, degrees=15, scale=150))
    assert stream.valid.all()
    assert stream.values.reshape(4, 16, 2).mean(axis=1) == pytest.approx(np.tile([0.2, -0.4], (4, 1)), abs=0.05)


def test_flow_is_invariant_to_head_motion():
    track = render_track(lambda x, y, _: render_texture(x, y), [0, 0.04], [(160, 120), (166, 117)], [0, 5], [120, 128])
    assert np.abs(create_feature("flow").compute_stream(track).values).max() < 0.05


def test_flow_separates_upper_and_lower_lip_motion():
    track = render_track(lambda x, y, time: render_texture(x, y - 0.4 * time * np.sign(y)), [0, 0.04])
    y_velocities = create_feature("flow", columns=1).compute_stream(track).values[0, 1::2]
    assert y_velocities[[0, -1]] == pytest.approx([-0.4, 0.4], abs=0.05)


def test_flow_is_not_measured_across_invalid_frames():
    track = render_track(lambda x, y, time: render_texture(x - 0.05 * (time > 0.1), y), np.arange(7) / 25)
    stream = create_feature("flow").compute_stream(replace(track, valid=np.array([1, 1, 0, 1, 1, 0, 1], bool)))
    assert stream.valid.tolist() == [True, True, False, True, True, False, False]
    assert np.abs(stream.values).max() < 0.01


def test_contour_is_invariant_to_translation_rotation_and_scale():
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    outer = np.column_stack([-0.2 * np.cos(angles), -0.1 * np.sin(angles)])
    track = render_track(render_gradients, [0, 1, 2], [(160, 120), (90, 150), (0, 0)], [0, 30, 0], [120, 70, 0.1])
    matrices = [
        cv2.getRotationMatrix2D((0, 0), -degrees, scale)[:, :2] for degrees, scale in ((0, 120), (30, 70), (0, 0))
    ]
    lips = np.array([outer @ matrix.T for matrix in matrices])
    points = {"outer_lips": lips + track.centre[:, None], "inner_lips": lips / 2 + track.centre[:, None]}
    track = replace(track, points=points, valid=np.array([True, True, False]), scale=np.array([120.0, 70, 0]))

    contour_feature = create_feature("contour", inner=True)
    assert contour_feature.required_landmarks == {"outer_lips", "inner_lips"}
    assert contour_feature.compute_stream(track).values[:2] == pytest.approx(
        np.tile(np.append(outer, outer / 2), (2, 1)), abs=1e-6
    )
    assert create_feature("contour").compute_stream(track).values[1] == pytest.approx(outer.ravel(), abs=1e-6)
    assert contour_feature.compute_stream(track).valid.tolist() == [True, True, False]


def test_mfdwc_matches_pywavelets_on_log_mel_energies():
    waveform = Waveform(np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE // 4).astype(np.float32), start=1.0)
    mel = Filterbank(mel_bins=32).compute_stream(waveform)
    stream = create_feature("mfdwc", wavelet="haar").compute_stream(waveform)
    assert stream.values == pytest.approx(np.hstack(pywt.wavedec(mel.values, "haar"))[:, :16], abs=1e-3)
    assert np.array_equal(stream.times, mel.times)


def test_default_wavelet_basis_is_well_conditioned_and_localized():
    basis = compute_wavelet_basis(32, create_feature("mfdwc").wavelet)
    assert np.linalg.cond(basis) < 2
    assert np.ones(32) @ basis[:, 1:] == pytest.approx(0, abs=1e-6)  # gain changes only the first coefficient
    assert not basis[:4, 12:16].any()  # the finest wavelets of the upper half have no support in the lowest bands


@pytest.mark.parametrize(
    ("options", "message"),
    [({"mel_bins": 23}, "power of two"), ({"coefficients": 33}, "cannot exceed"), ({"wavelet": "har"}, "'haar'")],
)
def test_invalid_wavelet_settings_are_rejected(options, message):
    with pytest.raises(SpeechreadError, match=message):
        create_feature("mfdwc", **options)
