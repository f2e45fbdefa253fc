"""The recognizer of a system of the kind `lipreader`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from speechread.arrays import Floats
from speechread.features.stream import Stream
from speechread.features.video_rate import TARGET_RATE
from speechread.networks.lipreader.architecture import OUTPUTS_PER_FRAME
from speechread.networks.lipreader.inference import Lipreader
from speechread.systems.hybrid import HybridRecognizer
from speechread.systems.lipreader_settings import LipreaderSettings


@dataclass
class LipreaderRecognizer(HybridRecognizer):
    system: LipreaderSettings

    @cached_property
    def _lipreader(self) -> Lipreader:
        return Lipreader(self.system.network, self.network_parameters)

    def compute_logits(self, features: Stream) -> Stream:
        """Compute the logits (T', P) at `system.rate` from the images `features` (T, pixels)."""
        side = math.isqrt(features.values.shape[1])
        images = features.values.reshape(len(features), side, side)
        logits = self._lipreader.compute_logits(images, self.topology.pdf_count)
        times = subdivide_times(features, OUTPUTS_PER_FRAME)
        return Stream(logits, times, features.valid.repeat(OUTPUTS_PER_FRAME)).resample_to_rate(self.system.rate)


def subdivide_times(frames: Stream, count: int) -> Floats:
    """Return `count` evenly spaced times (count * T,) from each of `frames` toward the next."""
    edges = np.append(frames.times, frames.times[-1] + (frames.frame_shift or 1 / TARGET_RATE))
    return np.interp(np.arange(count * len(frames)) / count, np.arange(len(edges)), edges)
