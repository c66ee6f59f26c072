"""Operations on the pixels of photographs, from which stimuli are made."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from visctx.datasets.windows import touched_pixels

Region = tuple[slice, slice]  # rows and columns

_FILL_SIDE = 128  # pixels; holes are filled at about this resolution


def region_of(box: Sequence[float], image: np.ndarray, *, margin: int = 0) -> Region:
    """Return the pixels that an (xmin, ymin, xmax, ymax) box touches in an image: at least one."""
    xmin, ymin, xmax, ymax = box
    rows = touched_pixels(ymin - margin, ymax + margin, image.shape[0])
    return rows, touched_pixels(xmin - margin, xmax + margin, image.shape[1])


def with_holes_filled(image: np.ndarray, holes: Iterable[Region]) -> np.ndarray:
    """Return a copy in which the holes have colours that flow in smoothly from the rest.

    Nothing of what was in the holes remains. This is pull-push interpolation (Gortler et al. 1996).
    """
    holes, known = list(holes), np.ones(image.shape[:2], np.uint8)
    for hole in holes:
        known[hole] = 0
    step = max(1, max(image.shape[:2]) // _FILL_SIDE)
    weights = known[::step, ::step, None].astype(np.float32)
    colours = _spread(np.concatenate([image[::step, ::step] * weights, weights], axis=2))
    filling, filled = cv2.resize(cv2.convertScaleAbs(colours), image.shape[1::-1]), image.copy()
    for hole in holes:
        filled[hole] = filling[hole]
    return filled


def _spread(weighted: np.ndarray) -> np.ndarray:
    """Return colours everywhere, from RGB times a weight, with that weight as a fourth plane."""
    colours, weights = weighted[..., :3], weighted[..., 3:]
    if max(weighted.shape[:2]) == 1:
        return colours / np.maximum(weights, 1e-20)
    coarse = cv2.resize(_spread(cv2.pyrDown(weighted)), weighted.shape[1::-1])
    return colours + (1 - weights) * coarse


def blurred_within(image: np.ndarray, mask: np.ndarray, deviation: float) -> np.ndarray:
    """Blur with a Gaussian that takes in only the pixels of a uint8 mask of 0 and 255.

    The result means nothing far from the mask. A wide blur is done at a lower resolution.
    """
    size, shrink = image.shape[1::-1], max(1, int(deviation / 1.5))
    small = max(size[0] // shrink, 1), max(size[1] // shrink, 1)
    colours, weights = (
        cv2.GaussianBlur(
            cv2.resize(layer, small, interpolation=cv2.INTER_AREA).astype(np.float32),
            (0, 0),
            deviation / shrink,
        )
        for layer in (cv2.copyTo(image, mask), mask)
    )
    means = colours * (255 / np.maximum(weights, 1e-3))[..., None]
    return cv2.resize(cv2.convertScaleAbs(means), size)


def blended(front: np.ndarray, back: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Lay `front` over `back` within a mask of 0 and 255. The mask's outermost pixels are mixed.

    The edge is softened inwards only, so nothing of the object's old background comes along.
    """
    alpha = np.maximum(cv2.blur(mask, (3, 3)), 128) * (mask * np.float32(1 / 255**2))
    return cv2.blendLinear(front, back, alpha, 1 - alpha)
