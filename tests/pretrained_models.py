"""Small Hugging Face models with random weights, saved as transformers saves real ones."""

import json
from importlib.util import find_spec

from conftest import skip_or_fail

TRANSFORMER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
WAVEFORM = TRANSFORMER | {"intermediate_size": 32, "conv_dim": [8] * 7, "num_conv_pos_embeddings": 16}
WHISPER = {"d_model": 48, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
IMAGE = TRANSFORMER | {"patch_size": 14}
IMAGE_PROCESSOR = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}


def import_transformers():
    if not (find_spec("torch") and find_spec("transformers")):
        skip_or_fail("the extra `pretrained` is not installed")
    import transformers

    return transformers


def save_random_model(directory, model_type, seed=0, **overrides):
    """Save a model of `model_type` to `directory`, and return it."""
    transformers = import_transformers()
    import torch

    torch.manual_seed(seed)
    is_image_model = model_type.startswith("dinov2")
    values = WHISPER if model_type == "whisper" else IMAGE if is_image_model else WAVEFORM
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(model_type, **values | overrides))
    model.save_pretrained(directory)
    preprocessor = IMAGE_PROCESSOR if is_image_model else {"do_normalize": True, "sampling_rate": 16000}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return model.eval().requires_grad_(False)


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))
