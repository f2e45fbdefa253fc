"""Files that are truncated, concatenated, corrupt, oversized or not media."""

import re
import struct
import subprocess
import sys
from contextlib import suppress
from itertools import islice

import av
import cv2
import numpy as np
import pytest
import soundfile
from media_files import find_onset, make_beep, make_solid_image, write_video
from timed_clips import (
    SUFFIXES,
    find_flash_time,
    make_flash_images,
    make_noise_images,
    read_frame_times,
)

from speechread.errors import SpeechreadError
from speechread.media.audio import SAMPLE_RATE, decode_audio
from speechread.media.container import measure_duration, open_media
from speechread.media.video import read_frames


@pytest.mark.parametrize("suffix", [".mkv", ".avi", ".mpg", ".flv"])
def test_truncated_file_decodes_with_original_timestamps(tmp_path, suffix):
    clip = write_video(tmp_path / f"clip{suffix}", make_noise_images(100), audio=make_beep(4, 0.3))
    intact_times, beep_time = read_frame_times(clip), find_onset(decode_audio(clip))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    truncated_times = read_frame_times(clip)
    assert 10 < len(truncated_times) < 70
    assert truncated_times == pytest.approx(intact_times[: len(truncated_times)])
    assert find_onset(decode_audio(clip)) == pytest.approx(beep_time)


@pytest.mark.parametrize("suffix", [".mkv", ".avi", ".flv", ".webm"])  # an .mpg file states no length
@pytest.mark.parametrize("read", [decode_audio, read_frame_times])
def test_only_truncated_files_emit_a_warning(tmp_path, capsys, suffix, read):
    clip = write_video(tmp_path / f"clip{suffix}", make_noise_images(100), audio=make_beep(2, 0.3))
    read(clip)
    assert not capsys.readouterr().err
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 3])
    read(clip)
    assert f"warning: {clip}" in capsys.readouterr().err


def test_concatenated_mpeg_files_stay_in_sync(tmp_path):
    segment = write_video(tmp_path / "part.mpg", make_flash_images(50, 40), audio=make_beep(1.7, 1.6))
    concatenated = tmp_path / "concatenated.mpg"
    concatenated.write_bytes(segment.read_bytes() * 4)
    flashes = [frame.time for frame in read_frames(concatenated) if frame.image.mean() > 128]
    assert flashes == pytest.approx([1.6, 3.6, 5.6, 7.6], abs=0.1)
    assert measure_duration(concatenated) == pytest.approx(8, abs=0.1)
    audio = decode_audio(concatenated)
    assert [find_onset(audio.slice_time(time - 1, time + 1)) for time in flashes] == pytest.approx(flashes, abs=0.005)


def test_concatenated_file_has_bounded_read_ahead(tmp_path):
    concatenated = tmp_path / "concatenated.mpg"
    concatenated.write_bytes(
        write_video(tmp_path / "part.mpg", make_noise_images(50), audio=make_beep(2, 1)).read_bytes() * 20
    )
    with open_media(concatenated) as container:
        next(islice(container.demux(), 400, None))
        concatenated.write_bytes(b"")  # any further packet was buffered
        assert sum(1 for _ in container.demux()) < 400


@pytest.mark.parametrize("stream_id", [b"\xc0", b"\xe0"], ids=["audio", "video"])
@pytest.mark.parametrize(("byte_index", "bit"), [(2, 0x40), (1, 0x04), (0, 0x04)], ids=["12 s", "186 s", "6.6 h"])
def test_corrupt_timestamp_does_not_shift_later_packets(tmp_path, stream_id, byte_index, bit):
    images = make_noise_images(100)
    clip = write_video(
        tmp_path / "clip.mpg",
        [image // 2 for image in images[:90]] + [make_solid_image(235)] + [make_solid_image(20)] * 9,
        audio=make_beep(4, 3.6),
    )
    before = find_flash_time(clip), find_onset(decode_audio(clip))
    content = bytearray(clip.read_bytes())
    # A packet of ISO 11172-1: a start code, its stream, two bytes of length, then a timestamp with the prefix 001.
    headers = re.finditer(b"\0\0\1" + stream_id + b"..(?=[\x21\x31])", bytes(content), re.DOTALL)
    content[list(headers)[3].end() + byte_index] |= bit
    clip.write_bytes(content)
    with av.open(clip) as file:
        assert max(packet.pts * packet.time_base for packet in file.demux() if packet.pts) > 10
    assert (find_flash_time(clip), find_onset(decode_audio(clip))) == pytest.approx(before, abs=0.001)


def test_oversized_input_is_rejected_with_bounded_memory(tmp_path):
    """Each file is tiny, and would take gigabytes to read."""
    write_video(tmp_path / "long.mkv", [make_solid_image(90)] * 3, 1, ticks=[0, 1, 1000 * 3600])
    soundfile.write(tmp_path / "slow.wav", np.zeros(10_000), 1)
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 Ip C420jpeg\nFRAME\n" + bytes(1000))
    jpeg = bytearray(cv2.imencode(".jpg", make_solid_image(90))[1])
    size_offset = jpeg.index(b"\xff\xc0") + 5
    jpeg[size_offset : size_offset + 4] = struct.pack(">2H", 16000, 16000)
    (tmp_path / "huge.jpg").write_bytes(jpeg)
    script = """
import resource, sys
from pathlib import Path
from speechread.errors import SpeechreadError
from speechread.media.audio import decode_audio
from speechread.media.video import read_frames
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        decode_audio(path) if path.suffix == ".wav" else list(read_frames(path))
    except SpeechreadError as error:
        print(error)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before)
"""
    *messages, growth = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).splitlines()
    causes = ["at most 8192 pixels", "at most 8192 pixels", "lasts over 4 hours", "needs at least 4000"]
    assert [cause in message for cause, message in zip(causes, messages, strict=True)] == [True] * 4, messages
    assert float(growth) < 1.5


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_corrupt_file_yields_monotonic_times_or_speechread_error(tmp_path, suffix):
    clip = write_video(tmp_path / f"clip{suffix}", make_noise_images(8), audio=make_beep(0.3, 0.1))
    intact, rng = np.frombuffer(clip.read_bytes(), np.uint8), np.random.default_rng(0)
    frame_counts, durations = [], []
    for _ in range(15):
        content = intact.copy()
        indices = rng.integers(-1000, 1000, 10) if rng.integers(2) else rng.integers(len(intact), size=100)
        content[indices] = rng.integers(256, size=len(indices))
        clip.write_bytes(content.tobytes())
        with suppress(SpeechreadError):
            times = read_frame_times(clip)
            assert (np.diff(times) > 0).all()
            frame_counts.append(len(times))
        with suppress(SpeechreadError):
            audio = decode_audio(clip)
            assert np.isfinite(audio.samples).all()
            durations.append(audio.end)
    # Some still yield half of their content. For MP4 these are few, because most changes hit its index.
    assert sum(count >= 4 for count in frame_counts) >= 3
    assert sum(duration >= 0.15 for duration in durations) >= 3


def test_audio_after_damaged_packets_keeps_its_timestamps(tmp_path, capsys):
    clip = write_video(tmp_path / "clip.mp4", make_flash_images(50, 45), audio=make_beep(2, 1.8))
    content = bytearray(clip.read_bytes())
    with av.open(clip) as file:
        for packet in file.demux(audio=0):
            if packet.size and 0.5 < packet.pts * packet.time_base < 1:
                content[packet.pos : packet.pos + packet.size] = b"\x01" * packet.size
    clip.write_bytes(content)
    assert find_onset(decode_audio(clip)) == pytest.approx(1.8, abs=0.002)
    assert "damaged audio packets" in capsys.readouterr().err


@pytest.mark.parametrize("read", [decode_audio, read_frame_times])
def test_non_media_file_error_names_the_file(tmp_path, read):
    intact = write_video(tmp_path / "real.mp4", make_noise_images(10), audio=make_beep(0.4, 0.1)).read_bytes()
    contents = {
        "empty.mp4": b"",
        "half.mp4": intact[: len(intact) // 2],
        "text.wav": b"zero one two\n",
        "list.m3u8": b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n#EXT-X-ENDLIST\n",
        "list.mp4": b"ffconcat version 1.0\nfile real.mp4\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name in [*contents, "absent.mp4"]:
        with pytest.raises(SpeechreadError, match=name):
            read(tmp_path / name)


def test_missing_stream_error_names_the_stream_type(tmp_path):
    soundfile.write(tmp_path / "audio.wav", make_beep(0.2, 0), SAMPLE_RATE)
    with pytest.raises(SpeechreadError, match="has no video"):
        read_frame_times(tmp_path / "audio.wav")
    with pytest.raises(SpeechreadError, match="has no audio"):
        decode_audio(write_video(tmp_path / "silent.mp4", [make_solid_image(90)]))


@pytest.mark.parametrize("name", ['a b\'s "c"', "{x} $HOME", "Zoë 日本", "concat:a|b", "-i", "take%03d", "a?b#c"])
def test_special_characters_in_file_names_are_literal(tmp_path, monkeypatch, name):
    clip = write_video(tmp_path / f"{name}.mkv", make_flash_images(10, 5), audio=make_beep(0.4, 0.2)).relative_to(
        tmp_path
    )
    monkeypatch.chdir(tmp_path)
    assert (find_flash_time(clip), find_onset(decode_audio(clip))) == pytest.approx((0.2, 0.2), abs=0.001)
