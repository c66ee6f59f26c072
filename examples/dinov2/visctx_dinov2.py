"""A plug-in that learns: the principal components of DINOv2's features, named ``dinopca256``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA

import visctx


class DinoComponents(TransformerMixin, BaseEstimator):
    def __init__(self, components: int = 32) -> None:
        self.components = components  # a parameter has a default, and is JSON or an array

    def fit(self, X: Sequence[np.ndarray], y: Any = None) -> "DinoComponents":
        """`X` holds the windows of the training rows, and of no others."""
        pca = PCA(min(self.components, len(X)), random_state=0).fit(visctx.Backbone().transform(X))
        # A model file holds the attributes that end in an underscore: arrays or JSON, no objects.
        self.mean_, self.axes_ = pca.mean_, pca.components_
        return self

    def transform(self, X: Sequence[np.ndarray]) -> np.ndarray:
        return (visctx.Backbone().transform(X) - self.mean_) @ self.axes_.T
