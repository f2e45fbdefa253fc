"""Jobs rarely run the garbage collector, and a decoder holds about a megabyte that it does not see."""

import gc
import weakref

from media_files import make_solid_image, write_video

from speechread.media.video import VideoReader


def test_partly_read_video_is_freed_without_garbage_collection(tmp_path):
    write_video(tmp_path / "clip.mp4", [make_solid_image(100)] * 10)
    gc.disable()
    try:
        reader = VideoReader(tmp_path / "clip.mp4")
        assert len(list(reader.read_frames(end=0.1))) == 3
        reference = weakref.ref(reader)
        del reader
        assert reference() is None
    finally:
        gc.enable()
