"""What every extractor shares: checking images, and running batches of them on a device."""

import math
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import groupby, islice
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from visctx.backend import Array, Backend, select
from visctx.backend.threads import core_count, ordered_map
from visctx.errors import InputError


def check_image(image: Any, least_side: int, needed_by: str, name: str = "The image") -> np.ndarray:
    """Return `image` as an array if it is uint8, grey or RGB, and large enough."""
    array = np.asarray(image)
    if array.ndim < 2 or array.shape[2:] not in ((), (3,)):
        raise InputError(
            f"{name} has shape {array.shape}. Give a sequence of (height, width) grey or "
            "(height, width, 3) RGB arrays; put a single image in a list."
        )
    if array.dtype != np.uint8:
        raise InputError(
            f"{name} has type {array.dtype}. Give uint8 levels from 0 to 255, for example "
            "through skimage.util.img_as_ubyte."
        )
    if min(array.shape[:2]) < least_side:
        raise InputError(
            f"{name} is {array.shape[1]} x {array.shape[0]} pixels, too small for {needed_by}, "
            f"which needs {least_side} on each side. Enlarge it. (Put a single image in a list.)"
        )
    return array


class Extractor(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from a sequence of uint8 images to one row of features each."""

    version: ClassVar[int] = 1  # part of the cache key: raise it when the values change
    device: Any
    jobs: int | None

    @property
    def least_side(self) -> int:
        raise NotImplementedError

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    def _batch_function(self, backend: Backend) -> Callable[[Array], Array]:
        """Return the function from a device batch of equal images to their features."""
        raise NotImplementedError

    def _prepare(self, image: np.ndarray) -> list[np.ndarray]:
        """What is uploaded for one image."""
        return [image]

    def fit(self, X: Any, y: Any = None) -> "Extractor":
        """Do nothing: there is nothing to learn."""
        return self

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Return the float32 features, (images, features), of RGB or grey images of any sizes."""
        backend = select(self.device)
        compute = self._batch_function(backend)

        def run(batch: list[np.ndarray]) -> np.ndarray:
            views = [view for image in batch for view in self._prepare(image)]
            with backend.lane():
                return backend.download(compute(backend.upload(views)))

        parts = ordered_map(run, self._batches(X, backend), self.jobs)
        return np.concatenate([np.empty((0, self.n_features), np.float32), *parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{k}" for k in range(self.n_features)], dtype=object)

    def _check(self, image: Any, name: str = "The image") -> np.ndarray:
        return check_image(image, self.least_side, type(self).__name__, name)

    def _batches(self, images: Iterable[Any], backend: Backend) -> Iterator[list[np.ndarray]]:
        checked = (self._check(image, f"Image {k}") for k, image in enumerate(images))
        share = -(-len(images) // core_count(self.jobs)) if isinstance(images, Sized) else math.inf
        for shape, run in groupby(checked, key=lambda image: image.shape):
            size = int(min(backend.batch_size(shape[0] * shape[1]), share))
            while batch := list(islice(run, size)):
                yield batch

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.requires_fit = False
        return tags
