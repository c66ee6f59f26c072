"""Histograms of oriented gradients."""

import cv2
import numpy as np

from visctx.backend import Backend
from visctx.features.extractor import Extractor, Layer

_SIDE = 128  # pixels, after resizing


class Hog(Extractor):
    """Histograms of oriented gradients (HOG), computed by scikit-image.

    Each image, at least 16 pixels on each side, is resized to 128 x 128 and made grey, so that all
    sizes give the same number of features. Blocks are 2 x 2 cells, with L2-Hys normalisation.

    `transform` returns a float32 array of shape (n_images, n_features), with values from 0 to 1.
    By default there are 1,764 features: 7 x 7 blocks of 4 cells with 9 orientations.

    Parameters
    ----------
    cells : int
        Cells along each side of the image.
    orientations : int
        Histogram bins between 0 and 180 degrees.
    jobs : int, optional
        CPU cores to use; all by default.

    References
    ----------
    Dalal and Triggs (2005). Histograms of oriented gradients for human detection. CVPR, 886-893.

    Examples
    --------
    With 4 cells per side there are 3 x 3 blocks, each of 36 values.

    >>> from skimage import data
    >>> import visctx
    >>> visctx.Hog(cells=4).transform([data.astronaut(), data.camera()]).shape
    (2, 324)
    """

    least_side = 16

    def __init__(self, *, cells: int = 8, orientations: int = 9, jobs: int | None = None) -> None:
        self.cells = cells
        self.orientations = orientations
        super().__init__(device="cpu", jobs=jobs)

    @property
    def n_features(self) -> int:
        blocks_per_side = _SIDE // (_SIDE // self.cells) - 1
        return 4 * self.orientations * blocks_per_side**2

    def _preprocess(self, image: np.ndarray) -> list[np.ndarray]:
        return [cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)]

    def _feature_layer(self) -> Layer:
        from skimage.feature import hog

        def describe(small: np.ndarray, backend: Backend) -> np.ndarray:
            return hog(
                backend.luma(small) if small.ndim == 3 else small,
                orientations=self.orientations,
                pixels_per_cell=(_SIDE // self.cells,) * 2,
                cells_per_block=(2, 2),
            )

        return lambda images, backend: np.array([describe(i, backend) for i in images], np.float32)
