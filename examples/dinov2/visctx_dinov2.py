"""DINOv2 (Oquab et al. 2023) as a visctx extractor, named as in ``dinov2-256``."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

SIDE = 224
# The statistics of ImageNet, by which the network's inputs were scaled in training.
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


@cache
def load_network(name: str) -> Any:
    from transformers import Dinov2Model

    return Dinov2Model.from_pretrained(name, use_safetensors=True).eval()


class Dinov2(TransformerMixin, BaseEstimator):
    """The class token of each whole window. `network` is a Hugging Face name or a local folder."""

    def __init__(self, network: str = "facebook/dinov2-small") -> None:
        self.network = network

    def fit(self, X: Any, y: Any = None) -> "Dinov2":
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        import torch

        pixels = np.stack([Image.fromarray(image).resize((SIDE, SIDE)) for image in X])
        batch = torch.from_numpy((pixels / np.float32(255) - MEAN) / DEVIATION).permute(0, 3, 1, 2)
        with torch.inference_mode():
            return load_network(self.network)(batch).pooler_output.numpy()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
