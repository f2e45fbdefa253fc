"""Decoding video: times, geometry and pixel formats."""

from fractions import Fraction

import numpy as np
import pytest
from altered_clips import write_rotated_video
from media_files import find_onset, make_beep, make_solid_image, write_video
from timed_clips import NTSC, SUFFIXES, enable_b_frames, find_flash_time, make_flash_images, read_frame_times

from speechread.errors import SpeechreadError
from speechread.media.audio import decode_audio
from speechread.media.container import MAX_FRAME_SIDE
from speechread.media.video import VideoReader, read_frames


@pytest.mark.parametrize(
    ("suffix", "seconds"),
    [(suffix, 4) for suffix in SUFFIXES] + [pytest.param(e, 600, marks=pytest.mark.slow) for e in (".mp4", ".mpg")],
)
def test_audio_and_video_do_not_drift_at_29_97_fps(tmp_path, suffix, seconds):
    count = int(seconds * NTSC)
    event_time = float((count - 9) / NTSC)
    configure_stream = enable_b_frames if suffix in (".mp4", ".mpg") else None
    clip = tmp_path / f"clip{suffix}"
    write_video(
        clip,
        make_flash_images(count, count - 9),
        NTSC,
        audio=make_beep(seconds, event_time),
        configure_stream=configure_stream,
    )
    assert find_flash_time(clip) == pytest.approx(event_time, abs=1 / 30)
    assert find_flash_time(clip) == pytest.approx(find_onset(decode_audio(clip)), abs=0.008)
    assert np.diff(read_frame_times(clip)) == pytest.approx(np.full(count - 1, 1001 / 30000), abs=0.001)


@pytest.mark.parametrize("rate", [15, 25, 60])
def test_times_follow_the_frame_rate(tmp_path, rate):
    assert read_frame_times(write_video(tmp_path / "clip.mp4", [make_solid_image(90)] * 20, rate)) == pytest.approx(
        np.arange(20) / rate
    )


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm", ".avi", ".flv"])
def test_variable_frame_rate_preserves_timestamps(tmp_path, suffix):
    ticks = [0, 3, 4, 10, 11, 12, 50, 54, 90]
    clip = write_video(tmp_path / f"clip{suffix}", make_flash_images(9, 6), 100, ticks=ticks)
    assert read_frame_times(clip) == pytest.approx(np.divide(ticks, 100), abs=0.001)
    assert find_flash_time(clip) == pytest.approx(0.5)


@pytest.mark.parametrize("suffix", [".mov", ".mkv", ".mpg", ".flv"])
@pytest.mark.parametrize(("video_start", "audio_start"), [(8, 8), (0, 0.4), (0.4, 0)])
def test_time_origin_is_the_start_of_the_earliest_stream(tmp_path, suffix, video_start, audio_start):
    origin = min(video_start, audio_start)
    first = round(25 * video_start)
    clip = write_video(
        tmp_path / f"clip{suffix}",
        make_flash_images(40, round(25 * (origin + 1)) - first),
        ticks=range(first, first + 40),
        audio=make_beep(1.5, origin + 1 - audio_start),
        audio_start=audio_start,
    )
    assert find_flash_time(clip) == pytest.approx(1, abs=0.03)  # encoder delay counts as audio
    assert find_onset(decode_audio(clip)) == pytest.approx(find_flash_time(clip), abs=0.005)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotation_metadata_is_applied(tmp_path, quarter_turns):
    upright = make_solid_image(20)
    upright[:16, :32] = 235
    clip = write_rotated_video(tmp_path / "clip", [upright] * 3, quarter_turns)
    assert [np.abs(frame.image - upright.astype(int)).mean() < 3 for frame in read_frames(clip)] == [True] * 3


def test_interlaced_video_is_deinterlaced(tmp_path):
    def enable_interlacing(stream):
        stream.cctx.options = {"x264-params": "tff=1", "crf": "5"}

    interlaced_image = make_solid_image(20, 64, 64)
    interlaced_image[0::2, 16:32] = interlaced_image[1::2, 24:40] = 220  # a bar that moves between the two fields
    frames = list(
        read_frames(write_video(tmp_path / "clip.mp4", [interlaced_image] * 5, configure_stream=enable_interlacing))
    )
    assert [frame.time for frame in frames] == pytest.approx(np.arange(5) / 25)
    for frame in frames:
        assert frame.image.shape == interlaced_image.shape
        assert np.abs(np.diff(frame.image.astype(int), axis=0)).max() < 20
        assert frame.image[:, 26:30].min() > 200


@pytest.mark.parametrize("suffix", [".mp4", ".avi"])
def test_anamorphic_video_is_scaled_to_square_pixels(tmp_path, suffix):
    def set_pixel_aspect(stream):
        stream.cctx.sample_aspect_ratio = Fraction(3, 2)

    image = make_solid_image(20)
    image[12:36, 24:40] = 235
    bright = (
        next(
            read_frames(write_video(tmp_path / f"clip{suffix}", [image] * 3, configure_stream=set_pixel_aspect))
        ).image[..., 0]
        > 128
    )
    assert bright.shape == (48, 96)
    assert bright.any(axis=0).sum() == bright.any(axis=1).sum() == 24


@pytest.mark.parametrize("pixels", ["gray", "gray16le", "yuv420p", "yuv420p10le", "yuv444p12le", "bgr0"])
def test_any_pixel_format_converts_to_8_bit_rgb(tmp_path, pixels):
    color = (90, 90, 90) if pixels.startswith("gray") else (200, 120, 60)
    (frame,) = read_frames(write_video(tmp_path / "clip.mkv", [make_solid_image(color)], pixel_format=pixels))
    assert frame.image.dtype == np.uint8
    assert np.abs(frame.image - np.array(color)).max() <= 3


def test_4k_is_downscaled_and_oversized_frames_are_rejected(tmp_path):
    (frame,) = read_frames(
        write_video(
            tmp_path / "4k.mkv", [np.vstack([make_solid_image(90, 540, 3840), make_solid_image(0, 1620, 3840)])]
        )
    )
    assert frame.image.shape == (1080, 1920, 3)
    assert (frame.image[:, 0, 0] > 45).sum() == 270
    with pytest.raises(SpeechreadError, match=f"at most {MAX_FRAME_SIDE}"):
        next(read_frames(write_video(tmp_path / "wide.mkv", [make_solid_image(90, 16, MAX_FRAME_SIDE + 16)])))


def test_time_ranges_can_be_read_in_any_order(tmp_path):
    video = VideoReader(
        write_video(tmp_path / "clip.mkv", [make_solid_image(10 * n) for n in range(20)], 10, pixel_format="gray")
    )
    for first, last in [(2, 5), (5, 8), (7, 10), (0, 3), (15, 20), (19, 20), (4, 4)]:
        levels = [frame.image[0, 0, 0] for frame in video.read_frames(first / 10, last / 10)]
        assert levels == pytest.approx(list(range(10 * first, 10 * last, 10)), abs=1)
