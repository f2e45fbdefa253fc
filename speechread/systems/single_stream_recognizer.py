"""The base class of recognizers with one feature stream."""

from abc import abstractmethod
from operator import is_

import numpy as np

from speechread.arrays import Arrays
from speechread.features.front_end import Streams
from speechread.features.stream import Stream
from speechread.systems.decoder import Decoder
from speechread.systems.single_stream import SingleStreamSystem
from speechread.systems.system import report_inconsistency


class SingleStreamRecognizer(Decoder):
    system: SingleStreamSystem
    transform_parameters: list[Arrays]  # one entry per transform
    _is_dimension_checked = False
    _last_scored: tuple[list[Stream], Stream] | None = None  # the inputs and the result of the last scoring

    @abstractmethod
    def score_frames(self, features: Stream) -> Stream:
        """Compute the log likelihoods (T, U) of the transformed `features` (T, D) for each of `graph.pdf_ids`."""

    def compute_log_likelihoods(self, streams: Streams) -> Stream:
        """Score `streams`. The caller must not modify the result.

        A call with the same `Stream` objects as the last one reuses its result, so a video is scored once for all SNRs.
        """
        inputs = [streams[name] for name in self.system.feature]
        if not self._last_scored or not all(map(is_, inputs, self._last_scored[0], strict=True)):
            self._last_scored = inputs, self.score_frames(self.transform_features(streams))
        return self._last_scored[1]

    def transform_features(self, streams: Streams) -> Stream:
        """Concatenate and transform `streams` into the acoustic model's input (T, D)."""
        if self.directory and not self._is_dimension_checked:
            with report_inconsistency(self.directory):
                self._score_zero_frames(self.system.concatenate_features(streams).values.shape[1])
            self._is_dimension_checked = True
        return self.system.apply_transforms(self.system.concatenate_features(streams), self.transform_parameters)

    def _score_zero_frames(self, dimension: int, frame_count: int = 16) -> None:
        """Check the stored arrays' shapes against the feature `dimension`, which is unknown at load time."""
        values, times = np.zeros((frame_count, dimension), np.float32), np.arange(frame_count) / self.system.rate
        self.score_frames(
            self.system.apply_transforms(Stream(values, times, np.ones(frame_count, bool)), self.transform_parameters)
        )
