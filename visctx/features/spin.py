"""Spin: Gist made indifferent to rotation, for objects that are seen from above."""

from collections.abc import Callable

import cv2
import numpy as np

from visctx.backend import Array, Backend
from visctx.features import early
from visctx.features.extractor import Extractor
from visctx.features.gist import MAP_NAMES, gist

_LARGEST_SIDE = 256
_RANKS = [0, 2, 5, 7]  # of the eight values in order
_HARMONICS = [0, 2, 4]
# A quarter turn exchanges the maps of 0 and 90 degrees, and those of 45 and 135.
_TURNED_MAPS = np.r_[8:16, 0:8, 16 : len(MAP_NAMES)]


class Spin(Extractor):
    """Statistics of each Gist value over eight rotations of the image, 45 degrees apart.

    Two rotations are computed, and the quarter turns of each come from exchanging Gist's cells
    and angles. For the square root of each value in one quadrant of the grid, the features are
    four of its eight values in order, and the roots of three harmonics' magnitudes.

    The image is first resized to a square of at most 256 pixels.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.
    """

    least_side = early.LEAST_SIDE
    n_features = 4 * len(MAP_NAMES) * (len(_RANKS) + len(_HARMONICS))

    def __init__(self, *, device: str = "auto", jobs: int | None = None) -> None:
        self.device = device
        self.jobs = jobs

    def _prepare(self, image: np.ndarray) -> list[np.ndarray]:
        side = min(*image.shape[:2], _LARGEST_SIDE)
        square = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
        turn = cv2.getRotationMatrix2D(((side - 1) / 2, (side - 1) / 2), 45, 1)
        turned = cv2.warpAffine(
            square, turn, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        return [square, turned]

    def _batch_function(self, backend: Backend) -> Callable[[Array], Array]:
        xp = backend.xp

        def describe(pairs: Array) -> Array:
            turns = [xp.sqrt(gist(pairs, backend)).reshape(len(pairs) // 2, 2, -1, 4, 4)]
            for _ in range(3):
                turns.append(
                    xp.rot90(xp.take(turns[-1], xp.asarray(_TURNED_MAPS), axis=2), 1, (3, 4))
                )
            orbit = xp.concatenate(turns, axis=1)[..., :2, :2]
            ordered = xp.take(xp.sort(orbit, axis=1), xp.asarray(_RANKS), axis=1)
            harmonics = xp.take(xp.fft.rfft(orbit, axis=1), xp.asarray(_HARMONICS), axis=1)
            values = xp.concatenate([ordered, xp.sqrt(xp.abs(harmonics))], axis=1)
            return values.reshape(len(orbit), -1).astype(np.float32)

        return describe
