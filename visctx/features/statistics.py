"""A few statistics that tell kinds of image apart: photographs, text, noise and blank frames."""

from itertools import pairwise

import cv2
import numpy as np

from visctx.backend import Backend
from visctx.features.extractor import Extractor, Layer

_OCTAVES = 6
_FILL = np.full(3, 128, np.uint8)  # what a window shows outside its image
_CONTRAST_FLOOR, _COLOUR_FLOOR = 0.5, 4.0  # grey levels; less than this is rounding or tint


def _without_margins(rgb: np.ndarray) -> np.ndarray:
    """Continue the picture by reflection over margins of `_FILL`, whose edges are not its own."""
    shown = cv2.inRange(rgb, _FILL, _FILL) == 0
    left, top, width, height = cv2.boundingRect(shown.view(np.uint8))
    if not width:
        return rgb
    margins = top, len(rgb) - top - height, left, rgb.shape[1] - left - width
    picture = rgb[top : top + height, left : left + width]
    return cv2.copyMakeBorder(picture, *margins, cv2.BORDER_REFLECT)


def _statistics(image: np.ndarray) -> np.ndarray:
    rgb = _without_margins(image if image.ndim == 3 else np.dstack([image] * 3))
    pyramid: list[np.ndarray] = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)]
    for _ in range(_OCTAVES):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    bands = [fine - cv2.pyrUp(low, dstsize=fine.shape[::-1]) for fine, low in pairwise(pyramid)]
    contrast = np.array([np.sqrt(np.mean(band * band)) for band in bands]) + _CONTRAST_FLOOR
    # A photograph's edges are rare and strong, whereas noise is the same everywhere.
    sparsity = [contrast[k] / (np.abs(bands[k]).mean() + _CONTRAST_FLOOR) for k in (0, 2)]
    # Print has thin strokes that are all darker, or all lighter, than the paper.
    strokes = (bands[1] + cv2.pyrUp(bands[2], dstsize=bands[1].shape[::-1])) / contrast[1:3].sum()
    mean, deviation = cv2.meanStdDev(cv2.cvtColor(cv2.pyrDown(rgb), cv2.COLOR_RGB2YCrCb))
    parts = (
        np.log(contrast),
        2 * np.diff(np.log(contrast)),
        3 * np.log(sparsity),
        [5 * (np.mean(strokes > 0.1) - np.mean(strokes < -0.1))],
        np.log([np.hypot(*deviation[1:, 0]) + _COLOUR_FLOOR]),
        mean[:, 0] / 100,
    )
    return np.concatenate(parts)


def image_statistics(images: np.ndarray, backend: Backend) -> np.ndarray:
    """Return the features of `Statistics` for a batch of images."""
    return np.array([_statistics(image) for image in images], np.float32)


class Statistics(Extractor):
    """Contrast per octave, its slope and sparsity, the polarity of strokes, and colour.

    Each value is scaled so that a difference of 1 is plain to see. `visctx.predict` marks input
    whose statistics are far from those of every training row.
    """

    least_side = 2**_OCTAVES
    n_features = 2 * _OCTAVES + 6

    def __init__(self, *, jobs: int | None = None) -> None:
        super().__init__(device="cpu", jobs=jobs)

    def _feature_layer(self) -> Layer:
        return image_statistics
