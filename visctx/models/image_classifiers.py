"""Classifiers of whole images as predictors. Each is shown a window around the object."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from visctx.datasets.windows import BOX_SIDE, cut_window
from visctx.errors import InputError
from visctx.models.inputs import as_samples
from visctx.models.model import Model
from visctx.models.predictor import Predictor

DEFAULT_WINDOW = 2.0
WHOLE_IMAGE = "image"
_WINDOWS = (1, 16)


def check_window(window: float | str | None) -> float | str:
    """Return a window's side in units of the box's longer side, or `WHOLE_IMAGE`."""
    if str(window).lower() == WHOLE_IMAGE:
        return WHOLE_IMAGE
    try:
        side = DEFAULT_WINDOW if window is None else float(window)
    except ValueError:
        side = np.nan
    if not _WINDOWS[0] <= side <= _WINDOWS[1]:
        raise InputError(
            f"The window is {window!r}. Give its side in units of the object's, from "
            f"{_WINDOWS[0]} to {_WINDOWS[1]}, or '{WHOLE_IMAGE}' for the whole image."
        )
    return side


@dataclass(frozen=True, kw_only=True)
class ImageClassifier(Predictor):
    """A model that takes no boxes. A subclass gives `classify`."""

    classes: Sequence[Any]
    name: str
    window: float | str

    @abstractmethod
    def classify(self, images: list[np.ndarray]) -> ArrayLike:
        """Return one row of scores per uint8 RGB image."""

    def __call__(self, images: Sequence[np.ndarray], boxes: np.ndarray) -> ArrayLike:
        if isinstance(self.window, str):
            return self.classify(list(images))
        side = round(self.window * BOX_SIDE)
        pairs = zip(images, boxes, strict=True)
        return self.classify([cut_window(image, box, "box", side) for image, box in pairs])

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "classes": list(self.classes), "window": self.window}


@dataclass(frozen=True, kw_only=True)
class WholeImageModel(ImageClassifier):
    """A visctx model that has learned from whole images."""

    model: Model
    training: Any

    def classify(self, images: list[np.ndarray]) -> ArrayLike:
        return self.model.score_samples(as_samples(images, "whole"))

    def adapted(self, samples: Any) -> Any:
        return samples.with_intensity_range(self.model.intensity_range)


@dataclass(frozen=True, kw_only=True)
class ScikitLearnClassifier(ImageClassifier):
    """A fitted estimator whose samples are images, such as a pipeline that starts with `Gist`."""

    estimator: Any

    def classify(self, images: list[np.ndarray]) -> ArrayLike:
        batch = images if isinstance(self.window, str) else np.array(images)
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(batch)
        return np.asarray(self.estimator.predict(batch))[:, None] == self.estimator.classes_


@dataclass(frozen=True, kw_only=True)
class TorchClassifier(ImageClassifier):
    """A `torch.nn.Module`, and the transform that makes its input from a PIL image."""

    module: Any
    transform: Callable[[Image.Image], Any]

    def classify(self, images: list[np.ndarray]) -> ArrayLike:
        import torch

        batch = torch.stack([self.transform(Image.fromarray(image)) for image in images])
        weights = next(self.module.parameters(), batch)
        modes = [(part, part.training) for part in self.module.modules()]
        self.module.eval()  # or dropout and batch statistics would change the answers
        try:
            with torch.inference_mode():
                output = self.module(batch.to(weights.device, weights.dtype))
        finally:
            for part, was_training in modes:
                part.training = was_training
        return getattr(output, "logits", output).float().cpu().numpy()
