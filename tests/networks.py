"""Networks for the tests. Those that need the extra `deep` are skipped without it."""

from importlib.util import find_spec

import pytest

HAS_DEEP = bool(find_spec("torch") and find_spec("transformers"))
needs_deep = pytest.mark.skipif(not HAS_DEEP, reason="the extra deep is not installed")

_TRANSFORMER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
_KINDS = {
    "vit": ("ViTForImageClassification", "ViTConfig", {**_TRANSFORMER, "intermediate_size": 32}),
    "registers": ("Dinov2WithRegistersModel", "Dinov2WithRegistersConfig", _TRANSFORMER),
    "resnet": (
        "ResNetForImageClassification",
        "ResNetConfig",
        {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4},
    ),
    "swin": ("SwinModel", "SwinConfig", {"embed_dim": 16, "depths": [1, 1], "num_heads": [2, 2]}),
    "masking": ("ViTMAEModel", "ViTMAEConfig", {**_TRANSFORMER, "intermediate_size": 32}),
    "detector": (
        "YolosForObjectDetection",
        "YolosConfig",
        {**_TRANSFORMER, "intermediate_size": 32},
    ),
    "text": ("BertModel", "BertConfig", {**_TRANSFORMER, "vocab_size": 10}),
}


def tiny_network(folder, kind="vit", seed=0):
    """Write a small network with random weights, as `save_pretrained` does."""
    import torch
    import transformers

    model, config, options = _KINDS[kind]
    torch.manual_seed(seed)
    getattr(transformers, model)(getattr(transformers, config)(**options)).save_pretrained(folder)
    return folder
