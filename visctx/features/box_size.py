"""The size of an object's box as a feature."""

from collections.abc import Iterable

import numpy as np

from visctx.features.extractor import Extractor
from visctx.features.parameters import WithParameters


class BoxSize(WithParameters):
    """The natural logarithms of the longer and the shorter side of a box, in pixels.

    Each image is an object's box, cropped and not resized. `transform` returns (n_images, 2).
    """

    fit = Extractor.fit  # there is nothing to learn

    def transform(self, X: Iterable[np.ndarray]) -> np.ndarray:
        sides = [sorted(image.shape[:2], reverse=True) for image in X]
        return np.log(np.array(sides, np.float32))
