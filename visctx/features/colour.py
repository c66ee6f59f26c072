"""Colour statistics in rings around the centre of an image."""

import cv2
import numpy as np

from visctx.backend import Backend
from visctx.features.extractor import Extractor, Layer

_SIDE = 64  # pixels, after resizing
# The ring of each pixel. Rings are 8 pixels wide, and the fourth includes the corners.
_RING = np.minimum(np.hypot(*np.mgrid[:_SIDE, :_SIDE] - (_SIDE - 1) / 2) // 8, 3).ravel()


def _lab_pixels(small: np.ndarray) -> np.ndarray:
    """Return L*, a* and b* of a resized image, (3, pixels)."""
    rgb = small if small.ndim == 3 else np.dstack([small] * 3)
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab).reshape(-1, 3).T


def ring_statistics(images: np.ndarray, backend: Backend) -> np.ndarray:
    """Return the features of `Colour` for a batch of resized images."""
    pixels, parts = np.array([_lab_pixels(image) for image in images], float), []
    for ring in range(4):
        lab = pixels.compress(ring == _RING, axis=2)
        deciles = np.sort(lab[:, 0])[:, [lab.shape[2] // 10, -lab.shape[2] // 10]]
        parts += [lab.mean(axis=2), lab.std(axis=2), deciles]
    return np.hstack(parts).astype(np.float32)


class Colour(Extractor):
    """Absolute colour in four rings around the centre, which Gist's contrasts leave out.

    Each image, at least 16 pixels on each side, is resized to 64 x 64. The rings are 8 pixels
    wide, and the outermost includes the corners.

    `transform` returns a float32 array of shape (n_images, 32). From the centre outward, each ring
    has the means of L, a and b, their standard deviations, and the 10th and 90th percentiles of L.
    The units are those of OpenCV's 8-bit CIELAB: L runs from 0 to 255, and grey has a = b = 128.

    Parameters
    ----------
    jobs : int, optional
        CPU cores to use; all by default.

    References
    ----------
    These features are visctx's own. They complement the Gist of Siagian and Itti (2007),
    doi:10.1109/TPAMI.2007.40.

    Examples
    --------
    >>> import numpy as np
    >>> import visctx
    >>> white = np.full((32, 32, 3), 255, np.uint8)
    >>> rings = visctx.Colour().transform([white]).reshape(4, 8)
    >>> rings[0].tolist()
    [255.0, 128.0, 128.0, 0.0, 0.0, 0.0, 255.0, 255.0]
    """

    least_side = 16
    n_features = 32

    def __init__(self, *, jobs: int | None = None) -> None:
        super().__init__(device="cpu", jobs=jobs)

    def _preprocess(self, image: np.ndarray) -> list[np.ndarray]:
        return [cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)]

    def _feature_layer(self) -> Layer:
        return ring_statistics
