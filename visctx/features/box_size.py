"""The size of an object's box as a feature."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin


class BoxSize(TransformerMixin, BaseEstimator):
    """The natural logarithms of the longer and the shorter side of a box, in pixels.

    Each image is an object's box, cropped and not resized. `transform` returns (n_images, 2).
    """

    def fit(self, X: Any, y: Any = None) -> "BoxSize":
        return self

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        sides = [sorted(image.shape[:2], reverse=True) for image in X]
        return np.log(np.array(sides, np.float32))
