"""Hugging Face encoders as functions on arrays. This module needs the extra `pretrained`."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from speechread.arrays import Floats
from speechread.errors import SpeechreadError, format_names
from speechread.features.pretrained.checkpoint import Checkpoint


def load_model(checkpoint: Checkpoint, **overrides: object) -> Any:
    """Build the base model of `checkpoint` in float32 and evaluation mode, with `overrides` of its config."""
    torch.set_num_threads(1)  # as in every job; the rounding of a sum depends on the thread count
    transformers.logging.set_verbosity_error()  # it would list the weights of the unused decoder or head
    transformers.logging.disable_progress_bar()
    # Only hyperparameters are kept: other keys of config.json can name code or kernels to download.
    known_keys = transformers.AutoConfig.for_model(checkpoint.model_type).to_dict().keys() - {"model_type"}
    values = {key: value for key, value in checkpoint.config.items() if key in known_keys and key[0] != "_"}
    config = transformers.AutoConfig.for_model(checkpoint.model_type, **values | overrides)
    tensors = {name: tensor for path in checkpoint.list_weight_files() for name, tensor in load_file(path).items()}
    model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
        None,
        config=config,
        state_dict=tensors,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    # transformers initializes these at random.
    names = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if names := sorted(name for name in names if not name.startswith("decoder.")):
        raise SpeechreadError(
            f"{checkpoint.directory}: these weights are missing or disagree with config.json: {format_names(names)}"
        )
    return model.eval().requires_grad_(False)


def remove_later_layers(layers: Any, layer: int | None, owner: Any, final_norm: str | None) -> None:
    """Remove those of `layers` that follow `layer`, and with them the attribute `final_norm` of `owner`."""
    if layer is not None and layer < len(layers):
        del layers[layer:]
        if final_norm:
            setattr(owner, final_norm, torch.nn.Identity())


class AudioEncoder(ABC):
    """All lengths are in samples at 16 kHz."""

    frame_shift: int
    first_center: int  # of frame 0
    min_length: int  # of an input that gives one frame
    max_length: int
    dimension: int

    @abstractmethod
    def encode_window(self, samples: Floats) -> Floats:
        """Encode `samples` (N,), from `min_length` to `max_length` of them, as (T, dimension)."""

    def count_frames(self, sample_count: int) -> int:
        """Count the frames that `encode_window` gives for `sample_count` samples."""
        return max(0, 1 + (sample_count - self.min_length) // self.frame_shift)


class WhisperEncoder(AudioEncoder):
    """Whisper's encoder on a window followed by `padding` samples of silence, and not padded to 30 s."""

    frame_shift, first_center, min_length = 320, 0, 320

    def __init__(self, checkpoint: Checkpoint, layer: int | None, padding: int) -> None:
        self._encoder, self._padding = load_model(checkpoint, decoder_layers=0).encoder, padding
        remove_later_layers(self._encoder.layers, layer, self._encoder, "layer_norm")
        config = self._encoder.config
        self._extractor = transformers.WhisperFeatureExtractor(feature_size=config.num_mel_bins)
        self.max_length, self.dimension = config.max_source_positions * self.frame_shift, config.d_model

    def encode_window(self, samples: Floats) -> Floats:
        encoder, gelu = self._encoder, torch.nn.functional.gelu
        length = min(-(-(len(samples) + self._padding) // self.frame_shift) * self.frame_shift, self.max_length)
        mel = self._extractor(samples, sampling_rate=16000, max_length=length, return_tensors="pt").input_features
        # The encoder's own `forward` accepts only the full length.
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).transpose(1, 2).contiguous()
        hidden += encoder.embed_positions.weight[: hidden.shape[1]]
        for layer in encoder.layers:
            hidden = layer(hidden, None)
        values: Floats = encoder.layer_norm(hidden)[0, : self.count_frames(len(samples))].numpy()
        return values


class WaveformEncoder(AudioEncoder):
    """wav2vec 2.0, or a model with the same interface."""

    max_length = 160_000  # the first convolution's activations take about 20 MB per second

    def __init__(self, checkpoint: Checkpoint, layer: int | None) -> None:
        # Without masking there is no mask embedding, which some checkpoints lack.
        self._model = load_model(checkpoint, mask_time_prob=0.0, mask_feature_prob=0.0, add_adapter=False)
        config, encoder = self._model.config, self._model.encoder
        has_final_norm = getattr(config, "do_stable_layer_norm", False)
        remove_later_layers(encoder.layers, layer, encoder, "layer_norm" if has_final_norm else None)
        self._is_normalized = checkpoint.preprocessor_config.get("do_normalize", True)
        strides = np.cumprod([1, *config.conv_stride])
        self.frame_shift, self.dimension = int(strides[-1]), config.hidden_size
        self.min_length = 1 + int((np.array(config.conv_kernel) - 1) @ strides[:-1])
        self.first_center = self.min_length // 2

    def encode_window(self, samples: Floats) -> Floats:
        if self._is_normalized:
            samples = (samples - samples.mean()) / np.sqrt(samples.var() + np.float32(1e-7))
        values: Floats = self._model(torch.tensor(samples)[None]).last_hidden_state[0].numpy()
        return values


class ImageEncoder:
    """DINOv2, with or without register tokens."""

    def __init__(self, checkpoint: Checkpoint, layer: int | None) -> None:
        self._model = load_model(checkpoint)
        remove_later_layers(self._model.encoder.layer, layer, self._model, "layernorm")
        self._mean, self._deviation = (
            torch.tensor(checkpoint.preprocessor_config[key]) for key in ("image_mean", "image_std")
        )

    def encode_images(self, images: Floats) -> tuple[Floats, Floats]:
        """Encode square RGB `images` (B, size, size, 3), from 0 to 255, as class (B, D) and patch (B, P, D) tokens."""
        pixels = ((torch.tensor(images) / 255 - self._mean) / self._deviation).permute(0, 3, 1, 2)
        tokens = self._model(pixels.contiguous()).last_hidden_state.numpy()
        patch_count = (images.shape[1] // self._model.config.patch_size) ** 2
        return tokens[:, 0], tokens[:, -patch_count:]
