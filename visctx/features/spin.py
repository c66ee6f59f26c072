"""Spin: Gist made nearly invariant to rotation, for objects that are seen from above."""

import cv2
import numpy as np

from visctx.backend import Array, Backend
from visctx.features import early
from visctx.features.extractor import Extractor, Layer
from visctx.features.gist import MAP_NAMES, gist

_LARGEST_SIDE = 256  # pixels
_RANKS = np.array([0, 2, 5, 7])  # the order statistics that are kept, of the eight rotations
_HARMONICS = np.array([0, 2, 4])  # the Fourier coefficients that are kept, in cycles per full turn
# A quarter turn exchanges the maps of 0 and 90 degrees, and those of 45 and 135.
_QUARTER_TURN_MAPS = np.r_[8:16, 0:8, 16 : len(MAP_NAMES)]


def spin(pairs: Array, backend: Backend) -> Array:
    """Return the features of a batch in which each image is followed by its 45 degree rotation."""
    xp, n = backend.xp, len(pairs) // 2
    grids = [xp.sqrt(gist(pairs, backend)).reshape(n, 2, len(MAP_NAMES), 4, 4)]
    # The other six rotations need no new Gist: a quarter turn only permutes its maps and cells.
    for _ in range(3):
        permuted = xp.take(grids[-1], backend.constant(_QUARTER_TURN_MAPS), axis=2)
        grids.append(xp.rot90(permuted, axes=(3, 4)))
    # One quadrant is enough, since the rotations bring each of the other three to it.
    rotations = xp.concatenate(grids, axis=1)[..., :2, :2]
    ranked = xp.take(xp.sort(rotations, axis=1), backend.constant(_RANKS), axis=1)
    harmonics = xp.take(xp.fft.rfft(rotations, axis=1), backend.constant(_HARMONICS), axis=1)
    values = xp.concatenate([ranked, xp.sqrt(xp.abs(harmonics))], axis=1)
    return values.reshape(n, -1).astype(np.float32)


class Spin(Extractor):
    """Gist made nearly invariant to rotation, by pooling over eight rotations 45 degrees apart.

    Each image, at least 64 pixels on each side, is resized to a square of at most 256 pixels. The
    square root of each Gist value in one quadrant of the grid is followed through the rotations.
    Its eight values are summarised by seven statistics: the 1st, 3rd, 6th and 8th in ascending
    order, and the square roots of the magnitudes of the Fourier harmonics 0, 2 and 4.

    `transform` returns a float32 array of shape (n_images, 952): 7 statistics of 34 maps in 2 x 2
    cells.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        Where to compute. "auto" uses a GPU if there is one.
    jobs : int, optional
        CPU cores to use; all by default.

    References
    ----------
    The pooling over rotations is visctx's own. Gist is from Siagian and Itti (2007),
    doi:10.1109/TPAMI.2007.40.

    Examples
    --------
    A quarter turn changes the features far less than another image does.

    >>> import numpy as np
    >>> from skimage import data
    >>> import visctx
    >>> image = data.astronaut()
    >>> upright, turned, other = visctx.Spin().transform([image, np.rot90(image), data.coffee()])
    >>> upright.shape
    (952,)
    >>> bool(abs(upright - turned).mean() < abs(upright - other).mean() / 4)
    True
    """

    least_side = early.LEAST_SIDE
    n_features = 4 * len(MAP_NAMES) * (len(_RANKS) + len(_HARMONICS))

    def _preprocess(self, image: np.ndarray) -> list[np.ndarray]:
        side = min(*image.shape[:2], _LARGEST_SIDE)
        square = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        rotation = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), angle=45, scale=1)
        rotated = cv2.warpAffine(
            square, rotation, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        return [square, rotated]

    def _feature_layer(self) -> Layer:
        return spin
