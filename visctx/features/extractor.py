"""What every extractor shares: checking images, and running batches of them on a device."""

import math
import threading
from collections.abc import Iterable, Iterator, Sized
from itertools import groupby, islice
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from visctx.backend import Backend, select
from visctx.backend.plain import Layer
from visctx.backend.threads import core_count, ordered_map
from visctx.errors import InputError
from visctx.features.parameters import WithParameters
from visctx.formats.images import read_image

# A PIL image decodes itself on first use, which two threads must not do at once.
_DECODING = threading.Lock()


def check_image(image: Any, least_side: int, needed_by: str, name: str = "The image") -> np.ndarray:
    """Return `image` as an array if it is uint8, grey or RGB, and large enough.

    A PIL image gives the pixels that `read_image` gives for its file.
    """
    if isinstance(image, Image.Image):
        with _DECODING:
            image = read_image(image)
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


def detached(images: Iterable[Any]) -> Iterator[Any]:
    """Yield images that can be kept, although a generator or a video reader reuses its buffer."""
    if isinstance(images, Image.Image):
        raise InputError("A sequence of images is needed. Put a single image in a list.")
    if isinstance(images, list | tuple | np.ndarray):
        yield from images
        return
    for image in images:
        yield read_image(image) if isinstance(image, Image.Image) else np.array(image)


def layer_maps(
    layer: Layer, image: np.ndarray, device: str, bytes_per_pixel: int | None = None
) -> list[np.ndarray]:
    """Run a layer that gives several arrays on one image, and return them without a batch axis."""
    return select(device).maps(layer, image, bytes_per_pixel=bytes_per_pixel)


class Extractor(WithParameters):
    """A transformer from a sequence of uint8 images to one row of features each.

    A subclass gives `least_side`, `n_features` and `_feature_layer`.
    """

    version: ClassVar[int] = 1  # part of the cache key: raise it when the values change

    def __init__(self, *, device: str = "auto", jobs: int | None = None) -> None:
        self.device = device
        self.jobs = jobs

    @property
    def least_side(self) -> int:
        """The least height and width of an image, in pixels."""
        raise NotImplementedError

    @property
    def n_features(self) -> int:
        """The number of features per image."""
        raise NotImplementedError

    def _feature_layer(self) -> Layer:
        """Return the function from a batch of images to their features, (n, n_features)."""
        raise NotImplementedError

    def _preprocess(self, image: np.ndarray) -> list[np.ndarray]:
        """Return the arrays that stand for one image in a batch. This runs on the host."""
        return [image]

    def fit(self, X: Any, y: Any = None) -> "Extractor":
        """Do nothing, since there is nothing to learn."""
        return self

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        """Compute the features of each image.

        Parameters
        ----------
        X : iterable of uint8 arrays of shape (height, width, 3) or (height, width)
            RGB or grey images, whose sizes may differ. A PIL image gives what its file gives.

        Returns
        -------
        float32 array of shape (n_images, n_features)
        """
        backend, layer = select(self.device), self._feature_layer()

        def run(batch: list[np.ndarray]) -> np.ndarray:
            return backend.run(layer, [self._preprocess(image) for image in batch])

        parts = ordered_map(run, self._batches(X, backend), self.jobs)
        return np.concatenate([np.empty((0, self.n_features), np.float32), *parts])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return one name per feature, such as ``gist0``, ``gist1`` and so on."""
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{k}" for k in range(self.n_features)], dtype=object)

    def _check(self, image: Any, name: str = "The image") -> np.ndarray:
        return check_image(image, self.least_side, needed_by=type(self).__name__, name=name)

    def _batch_size(self, backend: Backend, pixels: int) -> int:
        return backend.batch_size(pixels)

    def _batches(self, images: Iterable[Any], backend: Backend) -> Iterator[list[np.ndarray]]:
        """Group consecutive images of one shape, in batches small enough to occupy every core."""
        checked = (self._check(image, f"Image {k}") for k, image in enumerate(detached(images)))
        for shape, same_shape in groupby(checked, key=lambda image: image.shape):
            size = self._batch_size(backend, shape[0] * shape[1])
            if isinstance(images, Sized):  # every core gets as many batches, of one size
                per_core = len(images) / core_count(self.jobs)
                size = math.ceil(per_core / math.ceil(per_core / size))
            while batch := list(islice(same_shape, size)):
                yield batch
