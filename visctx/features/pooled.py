"""An object, a ring around it and its scene, from one pass of a pretrained network over the image.

This is the model of Marat & Itti (2012) with a network's patch features in the place of HMAX and
Gist. All objects of an image share the pass. An object's values depend on its image and its box
alone, and never on the other objects.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from visctx.features.backbone import Pretrained
from visctx.features.network import Encoding

#: The parts of a row, in order. Each has the network's width, and a length of 1.
PARTS = ("object", "close-up", "ring", "scene")

# An object's size is the root of its box's area, in patches of the view that it is in.
_CLOSE_UP_BELOW, _TILE_BELOW = 2.0, 0.5
_CLOSE_UP_PATCHES = 7  # a side; DINOv2 learned from crops of this size as well as from images
_CLOSE_UP_MARGIN = 1.3
_LEAST_TILE = 640  # pixels
_SPREAD = 0.25  # the deviation of the object's Gaussian weights, as a share of its box's side

_Region = tuple[int, ...]  # left, top, right and bottom, in the image's pixels


class View(NamedTuple):
    """A part of an image as the network sees it, and an object's box in it."""

    pixels: np.ndarray  # square
    box: np.ndarray  # xmin, ymin, xmax, ymax, from 0 to 1


class Views(NamedTuple):
    scene: View  # the image, or a tile of it
    close_up: View | None  # of a small object


class ImageViews:
    """Cuts the views of one image's objects. Those in one tile share its array."""

    def __init__(self, image: np.ndarray, *, side: int, stride: int) -> None:
        self._image, self._stride = image, stride
        self._patches = max(round(side / stride), 1)
        self._scenes: dict[_Region, np.ndarray] = {}

    def of(self, box: np.ndarray) -> Views:
        """Return the views of a box that lies within the image."""
        tile = self._tile(box)
        if tile not in self._scenes:
            self._scenes[tile] = self._stretched(tile, self._patches)
        scene = View(self._scenes[tile], _relative(box, tile))
        if self._size_in_patches(box, tile) >= _CLOSE_UP_BELOW:
            return Views(scene, None)
        crop = self._crop(box)
        return Views(scene, View(self._stretched(crop, _CLOSE_UP_PATCHES), _relative(box, crop)))

    def _tile(self, box: np.ndarray) -> _Region:
        """Return the whole image, or the largest tile of it in which the object is not lost.

        Tiles have a half, a quarter and so on of the image's longer side, and overlap by half.
        """
        size = np.array(self._image.shape[1::-1])
        tile, side, centre = (0, 0, *size.tolist()), size.max() / 2, (box[:2] + box[2:]) / 2
        least = max(_LEAST_TILE, 2 * (box[2:] - box[:2]).max())  # so that the box lies inside
        while side >= least and self._size_in_patches(box, tile) < _TILE_BELOW:
            corner = (np.round(centre / (side / 2)) - 1) * side / 2
            corner = np.clip(corner, 0, np.maximum(size - side, 0))
            tile, side = self._region(corner, corner + side), side / 2
        return tile

    def _crop(self, box: np.ndarray) -> _Region:
        """Return the close-up's region. Its shape lies halfway between the box's and a square."""
        sides, centre = np.maximum(box[2:] - box[:2], 1), (box[:2] + box[2:]) / 2
        reach = np.maximum(_CLOSE_UP_MARGIN * np.sqrt(sides * sides.max()) / 2, 4)
        return self._region(centre - reach, centre + reach)

    def _region(self, near: np.ndarray, far: np.ndarray) -> _Region:
        height, width = self._image.shape[:2]
        corners = np.clip([*np.floor(near), *np.ceil(far)], 0, [width, height, width, height])
        return tuple(corners.astype(int).tolist())

    def _size_in_patches(self, box: np.ndarray, region: _Region) -> float:
        xmin, ymin, xmax, ymax = _relative(box, region)
        return self._patches * math.sqrt((xmax - xmin) * (ymax - ymin))

    def _stretched(self, region: _Region, patches: int) -> np.ndarray:
        left, top, right, bottom = region
        side = patches * self._stride
        # Area averaging is the antialiased way down, but a blocky way up.
        small = min(right - left, side), min(bottom - top, side)
        part = cv2.resize(self._image[top:bottom, left:right], small, interpolation=cv2.INTER_AREA)
        return cv2.resize(part, (side, side), interpolation=cv2.INTER_CUBIC)


def _relative(box: np.ndarray, region: _Region) -> np.ndarray:
    left, top, right, bottom = region
    return (box - (left, top, left, top)) / np.tile([right - left, bottom - top], 2)


def object_weights(box: np.ndarray, patches: int) -> np.ndarray:
    """Return each patch's share of a Gaussian on the box, whose corners are mostly background."""
    from scipy.special import ndtr

    edges = np.linspace(0, 1, patches + 1)[:, None]
    deviation = np.maximum(_SPREAD * (box[2:] - box[:2]), 1e-6)
    across, down = np.diff(ndtr((edges - (box[:2] + box[2:]) / 2) / deviation), axis=0).T
    return np.outer(down, across)


def ring_weights(box: np.ndarray, patches: int) -> np.ndarray:
    """Return how much of each patch lies in a ring as wide as the box, and at least one patch.

    A box that fills the view has no ring, and then all patches count alike.
    """
    reach = np.maximum(box[2:] - box[:2], 1 / patches)
    outer = np.concatenate([box[:2] - reach, box[2:] + reach])
    return _covered(outer, patches) - _covered(box, patches) + 1e-6


def _covered(box: np.ndarray, patches: int) -> np.ndarray:
    edges = np.clip(np.linspace(0, 1, patches + 1)[:, None], box[:2], box[2:])
    across, down = patches * np.diff(edges, axis=0).T
    return np.outer(down, across)


class Pooled(Pretrained):
    """The feature ``pooled280``, for which the network sees each image at 280 x 280 pixels."""

    def transform(self, objects: Sequence[Views]) -> np.ndarray:
        """Return one float32 row of `PARTS` per object."""
        distinct = {id(view.pixels): view.pixels for views in objects for view in views if view}
        encodings = dict(zip(distinct, self.open().encode(list(distinct.values())), strict=True))
        return np.array([_row(views, encodings) for views in objects], np.float32)


def _row(views: Views, encodings: dict[int, Encoding]) -> np.ndarray:
    scene, nearest = views.scene, views.close_up or views.scene
    pooled = []
    for view, weights in (scene, object_weights), (nearest, object_weights), (scene, ring_weights):
        patches = encodings[id(view.pixels)].patches
        own = weights(view.box, len(patches)).astype(np.float32)
        pooled.append(np.einsum("ij,ijk->k", own, patches))
    parts = np.array([*pooled, encodings[id(scene.pixels)].summary])
    return (parts / np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1e-20)).ravel()
