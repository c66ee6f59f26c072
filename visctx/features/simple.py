"""Small extractors that always run on the CPU: gradients (HOG), colour and size."""

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from visctx.backend import Array, Backend
from visctx.features.extractor import Extractor

_SIDE = 128  # pixels that HOG works on


class Hog(Extractor):
    """Histograms of oriented gradients (Dalal and Triggs 2005), by scikit-image.

    Each image is made grey and resized to 128 x 128, so any window gives the same number of
    values. Blocks are 2 x 2 cells, with L2-Hys normalisation.

    Parameters
    ----------
    cells : int
        Cells per side.
    orientations : int
    jobs : int, optional
        CPU cores to use; all by default.
    """

    least_side = 16
    device = "cpu"

    def __init__(self, *, cells: int = 8, orientations: int = 9, jobs: int | None = None) -> None:
        self.cells = cells
        self.orientations = orientations
        self.jobs = jobs

    @property
    def n_features(self) -> int:
        return 4 * self.orientations * (_SIDE // (_SIDE // self.cells) - 1) ** 2

    def _batch_function(self, backend: Backend) -> Callable[[Array], Array]:
        from skimage.feature import hog

        def describe(image: np.ndarray) -> np.ndarray:
            small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
            return hog(
                backend.luma(small) if small.ndim == 3 else small,
                orientations=self.orientations,
                pixels_per_cell=(_SIDE // self.cells,) * 2,
                cells_per_block=(2, 2),
            )

        return lambda batch: np.array([describe(image) for image in batch], np.float32)


class Colour(Extractor):
    """Colour in four rings around the centre, which Gist lacks, since it has only contrasts.

    For each ring: the mean and deviation of L*, a* and b*, and the deciles 1 and 9 of L*.
    """

    least_side = 16
    n_features = 32
    device = "cpu"

    def __init__(self, *, jobs: int | None = None) -> None:
        self.jobs = jobs

    def _batch_function(self, backend: Backend) -> Callable[[Array], Array]:
        rings = np.minimum(np.hypot(*np.mgrid[:64, :64] - 31.5) // 8, 3).ravel()

        def in_lab(image: np.ndarray) -> np.ndarray:
            small = cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA)
            return cv2.cvtColor(np.dstack([small] * 3)[..., :3], cv2.COLOR_RGB2Lab).reshape(-1, 3).T

        def describe(batch: np.ndarray) -> np.ndarray:
            pixels, parts = np.array([in_lab(image) for image in batch], float), []
            for ring in range(4):
                own = pixels.compress(rings == ring, axis=2)
                deciles = np.sort(own[:, 0])[:, [own.shape[2] // 10, -own.shape[2] // 10]]
                parts += [own.mean(axis=2), own.std(axis=2), deciles]
            return np.hstack(parts).astype(np.float32)

        return describe


class BoxSize(TransformerMixin, BaseEstimator):
    """The logarithms of the longer and the shorter side of each image, which is an object's box."""

    def fit(self, X: Any, y: Any = None) -> "BoxSize":
        return self

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        sides = [sorted(image.shape[:2], reverse=True) for image in X]
        return np.log(np.array(sides, np.float32))
