"""What each feature gets to see of a row: a window, or the views of a pretrained network."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from visctx.datasets.samples import Samples
from visctx.extraction.feature import Feature
from visctx.features.box_size import BoxSize
from visctx.features.pooled import ImageViews, Pooled, Views


class Cutter:
    """Cuts the inputs of some features from one decoded image.

    `strides` has the patch size of the network of each `Pooled` feature, by the feature's number.
    """

    def __init__(
        self,
        samples: Samples,
        pixels: np.ndarray,
        features: Sequence[Feature],
        strides: dict[int, int],
    ) -> None:
        self._samples, self._pixels = samples, pixels
        self._features, self._strides = features, strides
        self._views: dict[int, ImageViews] = {}

    def inputs(self, row: int, wanted: np.ndarray) -> dict[int, Any]:
        """Return the input of each of the `wanted` features. Those of one size share a window."""
        inputs: dict[int, Any] = {}
        windows: dict[int, np.ndarray] = {}
        for k in np.flatnonzero(wanted).tolist():
            extractor, size = self._features[k].extractor, self._features[k].window
            if isinstance(extractor, Pooled):
                inputs[k] = self._views_of(row, k)
                continue
            if size not in windows:
                windows[size] = self._samples.window(row, self._pixels, size)
            if isinstance(extractor, BoxSize):  # it reads only the shape
                inputs[k] = np.broadcast_to(np.uint8(0), windows[size].shape)
            else:  # a view would keep the whole image in memory
                own = np.require(windows[size], requirements=["C_CONTIGUOUS", "OWNDATA"])
                inputs[k] = windows[size] = own
        return inputs

    def _views_of(self, row: int, k: int) -> Views:
        scene, box = self._samples.scene(row, self._pixels)
        views = ImageViews(scene, side=self._features[k].window, stride=self._strides[k])
        # The objects of an image share its views, unless the framing cuts each one out.
        return (self._views.setdefault(k, views) if scene is self._pixels else views).of(box)
