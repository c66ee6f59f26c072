"""A few statistics that tell one kind of image from another, whatever it shows."""

from itertools import pairwise

import cv2
import numpy as np

from visctx.backend import Backend
from visctx.features.extractor import Extractor, Layer

_LEVELS = 7
_SPARSE_LEVELS = (0, 2)
_CONTRAST_FLOOR = 0.5  # grey levels; fainter detail is rounding


def _statistics(image: np.ndarray) -> np.ndarray:
    rgb = image if image.ndim == 3 else np.dstack([image] * 3)
    pyramid = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)]
    for _ in range(_LEVELS - 1):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    bands = [
        np.abs(fine - cv2.pyrUp(coarse, dstsize=fine.shape[::-1]))
        for fine, coarse in pairwise(pyramid)
    ]
    rms = np.array([np.sqrt(np.mean(band**2)) for band in bands]) + _CONTRAST_FLOOR
    # Edges are rare and strong in a photograph, and everywhere alike in noise.
    sparsity = [rms[k] / (bands[k].mean() + _CONTRAST_FLOOR) for k in _SPARSE_LEVELS]
    mean, deviation = cv2.meanStdDev(cv2.cvtColor(cv2.pyrDown(rgb), cv2.COLOR_RGB2YCrCb))
    colourfulness = np.hypot(*deviation[1:, 0]) + 4
    return np.array(
        [
            *np.log(rms),
            *2 * np.diff(np.log(rms)),
            *3 * np.log(sparsity),
            np.log(colourfulness),
            *mean[:, 0] / 100,
        ]
    )


def image_statistics(images: np.ndarray, backend: Backend) -> np.ndarray:
    """Return the features of `Statistics` for a batch of images."""
    return np.array([_statistics(image) for image in images], np.float32)


class Statistics(Extractor):
    least_side = 64
    n_features = 2 * _LEVELS - 3 + len(_SPARSE_LEVELS) + 4

    def __init__(self, *, jobs: int | None = None) -> None:
        super().__init__(device="cpu", jobs=jobs)

    def _feature_layer(self) -> Layer:
        return image_statistics
