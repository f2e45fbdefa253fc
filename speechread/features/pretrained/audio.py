"""A hidden layer of a pretrained speech model."""

from functools import lru_cache
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from speechread.errors import SpeechreadError
from speechread.features.feature import AudioFeature
from speechread.features.pretrained.base import PretrainedFeature, round_to_half
from speechread.features.pretrained.checkpoint import Checkpoint
from speechread.features.stream import Stream

if TYPE_CHECKING:
    from speechread.features.pretrained.encoders_torch import AudioEncoder
    from speechread.media.audio import Waveform

SAMPLE_RATE = 16000  # of every supported model, and of a `Waveform`
CONTEXT_FRACTION = 0.1  # of a window; the frames this near to an interior edge come from the adjacent window


class PretrainedAudioFeature(PretrainedFeature, AudioFeature):
    """A layer of Whisper's encoder, wav2vec 2.0, HuBERT, WavLM or data2vec; see docs/pretrained.md."""

    model_types = ("whisper", "wav2vec2", "hubert", "wavlm", "data2vec-audio")

    kind: Literal["pretrained_audio"] = "pretrained_audio"
    padding_seconds: float = Field(
        0, ge=0, le=30, description="For Whisper: the silence appended to a clip; 30 gives the padding of its training"
    )

    def check_config(self, checkpoint: Checkpoint) -> None:
        super().check_config(checkpoint)
        if checkpoint.model_type != "whisper":
            if self.padding_seconds:
                raise SpeechreadError(f"padding_seconds applies only to Whisper, and not to '{self.model}'")
            if (rate := checkpoint.preprocessor_config.get("sampling_rate", SAMPLE_RATE)) != SAMPLE_RATE:
                raise SpeechreadError(f"model '{self.model}' has sampling_rate {rate}, and must have {SAMPLE_RATE}")

    def compute_stream(self, waveform: Waveform) -> Stream:
        """Compute the (T, D) hidden states of `waveform`. Frames of digital silence are invalid.

        Each window is a forward pass of its own, so no other clip affects its padding, normalization or rounding.
        """
        encoder, samples = _load_encoder(self), np.asarray(waveform.samples, np.float32)
        shift, frame_count = encoder.frame_shift, encoder.count_frames(len(samples))
        values = np.empty((frame_count, encoder.dimension), np.float32)
        for first, start, end in list_windows(frame_count, encoder.count_frames(encoder.max_length)):
            hidden = encoder.encode_window(samples[first * shift :][: encoder.max_length])
            values[start:end] = round_to_half(hidden[start - first : end - first])
        centers = encoder.first_center + shift * np.arange(frame_count)
        valid = np.array([np.ptp(samples[max(0, n - shift // 2) : n + shift // 2]) > 0 for n in centers.tolist()], bool)
        return Stream(values, waveform.start + centers / SAMPLE_RATE, valid)


def list_windows(frame_count: int, window_length: int) -> list[tuple[int, int, int]]:
    """Cover `frame_count` frames with overlapping windows of `window_length` frames, or with a single shorter one.

    Returns:
        For each window: its first frame, and the start and end of the frames that are taken from it.
    """
    context, last_first = int(CONTEXT_FRACTION * window_length), max(0, frame_count - window_length)
    windows, start = [], 0
    while start < frame_count:
        first = min(max(0, start - context), last_first)
        end = frame_count if first == last_first else first + window_length - context
        windows.append((first, start, end))
        start = end
    return windows


@lru_cache(maxsize=4)
def _load_encoder(feature: PretrainedAudioFeature) -> AudioEncoder:
    checkpoint = feature.open_checkpoint()
    from speechread.features.pretrained.encoders_torch import WaveformEncoder, WhisperEncoder

    if checkpoint.model_type == "whisper":
        return WhisperEncoder(checkpoint, feature.layer, round(feature.padding_seconds * SAMPLE_RATE))
    return WaveformEncoder(checkpoint, feature.layer)
