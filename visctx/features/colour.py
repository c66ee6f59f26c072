"""Colour statistics in rings around the centre of a window."""

from collections.abc import Callable

import cv2
import numpy as np

from visctx.backend import Array, Backend
from visctx.features.extractor import Extractor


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
