"""A photograph taken apart into one object and its background, so that each can be changed."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from visctx.backend.recent import Recent
from visctx.datasets.drawn import DrawnImage
from visctx.datasets.painting import Region, blended, blurred_within, region_of, with_holes_filled
from visctx.datasets.samples import ImageSource, load_checked, load_mask
from visctx.datasets.stage import CENTRE
from visctx.datasets.windows import BLANK, BOX_SIDE
from visctx.formats.images import file_digest
from visctx.storage.digests import digest

_VERSION = 1  # part of the cache key: raise it when a stimulus gets other pixels
_DONOR_MARGIN = 2  # pixels around a removed object, where its edge may still show

Box = tuple[float, ...]  # xmin, ymin, xmax, ymax
_decoded = Recent(load_checked, 4)  # the stimuli of one photograph follow each other


@dataclass(frozen=True, eq=False)
class Item:
    """One object in its photograph."""

    photograph: ImageSource
    box: Box
    outline: Any  # as in `Boxes.masks`

    @cached_property
    def digest(self) -> str:
        is_file = self.outline and not isinstance(self.outline, list | tuple | dict)
        return digest(self.box, file_digest(self.outline) if is_file else self.outline)

    def shape(self) -> tuple[Region, np.ndarray]:
        """Return the box's region, and within it a mask of 0 and 255. Without one, it is full."""
        pixels = _decoded(self.photograph)
        region, mask = region_of(self.box, pixels), np.zeros(pixels.shape[:2], bool)
        if isinstance(drawn := self.photograph, DrawnImage) and drawn.item:
            mask[CENTRE] = drawn.sprite(drawn.item).alpha > 0
        elif self.outline:
            mask = load_mask(self.outline, self.photograph.name, pixels)
        return region, np.uint8(255) * (mask[region] | ~mask[region].any())


_shape = Recent(Item.shape, 16)


@dataclass(frozen=True)
class Donor:
    """A photograph that gives its background, once it has lost all objects of one class."""

    photograph: ImageSource
    label: str
    holes: tuple[Box, ...]

    def background(self, width: int, height: int) -> np.ndarray:
        pixels = load_checked(self.photograph)
        holes = [region_of(box, pixels, margin=_DONOR_MARGIN) for box in self.holes]
        is_far_larger = pixels.shape[1] > 2 * width or pixels.shape[0] > 2 * height
        method = cv2.INTER_AREA if is_far_larger else cv2.INTER_LINEAR
        return cv2.resize(with_holes_filled(pixels, holes), (width, height), interpolation=method)


class Own(Enum):
    BACKGROUND = "its own background"


@dataclass(frozen=True)
class Stimulus:
    """An image made from one object's photograph. The object keeps its place and its size.

    It has the `item`, `background` and `blur` of a `DrawnImage`, so the same perturbations serve.
    """

    photograph: ImageSource
    item: Item | None  # None fills the `holes`
    holes: tuple[Box, ...]  # the boxes of all objects and crowds of the item's class
    background: Own | Donor | None = Own.BACKGROUND  # None is grey
    blur: float = 0  # of the object, in pixels of an object that is `BOX_SIDE` long
    context_blur: float = 0  # in percent of the photograph's longer side
    extent: float = 0  # only this many times the box stays visible; 0 leaves all

    @cached_property
    def name(self) -> str:
        return f"{self.photograph.name} (stimulus {self.digest()[:12]})"

    def digest(self) -> str:
        background: Any = self.background
        if isinstance(background, Donor):
            background = background.photograph.digest(), background.holes
        shown = self.item.digest if self.item else self.holes
        changes = background, self.blur, self.context_blur, self.extent
        return digest(_VERSION, self.photograph.digest(), shown, *changes)

    def load(self) -> np.ndarray:
        pixels = _decoded(self.photograph)
        if self.item is None:
            image = pixels.copy()
            for box in self.holes:
                image[region_of(box, pixels)] = BLANK[0]
            return image
        region, mask = _shape(self.item)
        image, front = self._background(pixels, region, mask), pixels[region]
        if self.blur:
            front = blurred_within(front, mask, self.blur * max(mask.shape) / BOX_SIDE)
        if isinstance(self.background, Donor):
            image[region] = blended(front, image[region], mask)
        else:
            image[region] = cv2.copyTo(front, mask, image[region].copy())
        return image

    def _background(self, pixels: np.ndarray, region: Region, mask: np.ndarray) -> np.ndarray:
        if isinstance(self.background, Donor):
            return self.background.background(*pixels.shape[1::-1])
        if self.context_blur:
            outside = np.full(pixels.shape[:2], 255, np.uint8)
            outside[region] = ~mask
            return blurred_within(pixels, outside, self.context_blur / 100 * max(outside.shape))
        if self.background and not self.extent:
            return pixels.copy()
        image = np.full_like(pixels, BLANK[0])
        if self.extent:
            rows, columns = region
            near, far = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
            margin = (self.extent - 1) / 2 * (far - near)
            visible = region_of([*near - margin, *far + margin], pixels)
            image[visible] = pixels[visible]
        return image
