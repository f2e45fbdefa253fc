"""Patches from YUV planes against those from RGB, and their compression."""

from fractions import Fraction

import cv2
import numpy as np
import pytest
from media_files import write_video

from speechread.media.video import read_frames
from speechread.media.yuv_image import YuvImage
from speechread.tracking.patches import PATCH_SIZE, PatchEncoder, Patches


def make_texture(height=240, width=320):
    coarse = np.random.default_rng(0).integers(60, 200, (height // 16, width // 16, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def encode_and_decode(image, center, face_width, color):
    encoder = PatchEncoder()
    encoder.add_frame(image, np.array(center), face_width)
    return next(encoder.build_patches().decode_images(color))


@pytest.mark.parametrize("pixel_aspect", [Fraction(1), Fraction(8, 9)])
@pytest.mark.parametrize(("center", "face_width"), [((151.0, 120.0), 90), ((10.0, 230.0), 121), ((140.0, 121.0), 250)])
def test_patch_from_planes_matches_patch_from_rgb(tmp_path, pixel_aspect, center, face_width):
    def set_aspect(stream):
        stream.cctx.sample_aspect_ratio = pixel_aspect

    frame = next(read_frames(write_video(tmp_path / "clip.avi", [make_texture()], configure_stream=set_aspect)))
    assert isinstance(frame.native_image, YuvImage) and frame.image.shape[1] == round(320 * pixel_aspect)
    for color, tolerance in ((False, 2), (True, 5)):
        actual, expected = (encode_and_decode(x, center, face_width, color) for x in (frame, frame.image))
        assert np.abs(actual - expected).mean() < tolerance


@pytest.mark.parametrize("tags", [{"colorspace": 1}, {"color_range": 2}])
def test_planes_are_not_used_with_another_matrix_or_range(tmp_path, tags):
    def set_tags(stream):
        for name, value in tags.items():
            setattr(stream.cctx, name, value)

    frame = next(read_frames(write_video(tmp_path / "clip.mkv", [make_texture()], configure_stream=set_tags)))
    assert frame.native_image is frame.image


def test_moving_patches_and_blank_patches_survive_compression():
    texture, encoder, expected = make_texture(), PatchEncoder(), []
    for index in range(40):
        if index % 9 == 4:
            encoder.add_blank_patch()
            expected.append(np.zeros((PATCH_SIZE, PATCH_SIZE)))
        else:
            encoder.add_frame(texture, np.array([47.5 + index, 47.5]), PATCH_SIZE / 0.9)
            expected.append(cv2.cvtColor(texture[:PATCH_SIZE, index : index + PATCH_SIZE], cv2.COLOR_RGB2GRAY))
    errors = np.array(list(encoder.build_patches().decode_images(color=False))) - expected
    assert errors.std(axis=(1, 2)).max() < 2 and np.abs(errors.mean(axis=(1, 2))).max() < 1


def test_format_1_jpeg_strip_is_decoded():
    images = make_texture(2 * PATCH_SIZE, PATCH_SIZE)
    strip = cv2.imencode(".jpg", cv2.cvtColor(images, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    (patch,) = Patches(np.zeros((2, 3), np.int32), (strip,)).slice_frames(1, 2).decode_images(color=True)
    assert np.abs(patch - images[PATCH_SIZE:]).mean() < 4
