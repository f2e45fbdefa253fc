"""Clips with known frame times, for the media tests."""

from fractions import Fraction

import numpy as np
from media_files import CODECS, make_solid_image

from speechread.media.video import read_frames

NTSC = Fraction(30000, 1001)
SUFFIXES = [suffix for suffix, (_, audio_codec) in CODECS.items() if audio_codec]


def make_flash_images(count, flash):
    return [make_solid_image(20)] * flash + [make_solid_image(235)] + [make_solid_image(20)] * (count - flash - 1)


def find_flash_time(path):
    (time,) = [frame.time for frame in read_frames(path) if frame.image.mean() > 128]
    return time


def read_frame_times(path):
    return np.array([frame.time for frame in read_frames(path)])


def enable_b_frames(stream):
    stream.cctx.max_b_frames = 2


def make_noise_images(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8))
