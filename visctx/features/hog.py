"""Histograms of oriented gradients."""

from collections.abc import Callable

import cv2
import numpy as np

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
