"""Find real backgrounds for a class: untouched squares of its images that hold no object.

Nothing is painted out, mirrored or tiled, so there is no scar to recognise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from visctx.datasets.samples import Samples
from visctx.datasets.stage import WIDTH
from visctx.datasets.windows import BOX_SIDE, visible_box

MIN_SIDE = 192  # pixels of the source image, unless the class's own scale asks for fewer
_SHRINK = 0.85
_MARGIN = 0.2  # of an object's longer side, kept clear for its shadow and a loose box
_STEP = 4  # pixels between the squares tried
_COLOUR_UNIT = 20.0  # a centre this many grey levels off is as bad as lying a whole side away
_LIKENESS = 0.7  # correlation above which a square holds a look-alike of an annotated object
_TEMPLATE = 20  # pixels that an object is shrunk to for that comparison
_TEMPLATES = 4


@dataclass(frozen=True, eq=False)
class Background:
    image: int  # the source image's number in the samples
    box: tuple[int, int, int, int]
    pixels: np.ndarray  # square, and at most `WIDTH` across
    cost: float  # how far it is from the class's objects, and how unlike their surroundings


def sides_to_try(object_side: float) -> Iterator[int]:
    """Yield the side that fills a drawn image at the objects' scale, then ever smaller ones."""
    side = object_side * WIDTH / BOX_SIDE
    least = min(side, MIN_SIDE)
    while side > least:
        yield round(side)
        side *= _SHRINK
    yield max(round(least), 1)


class FreeSpace:
    """The parts of one image that no annotated object covers. It keeps no pixels."""

    def __init__(self, samples: Samples, image: int) -> None:
        objects = samples.take(np.flatnonzero(samples.boxes.image == image))
        self.image, self._source = image, objects.images[0]
        pixels = self._source.load()
        self.shape, self.labels = pixels.shape[:2], objects.boxes.labels
        self.boxes = np.array([visible_box(box, pixels) for box in objects.boxes.xyxy])
        self.sizes = (self.boxes[:, 2:] - self.boxes[:, :2]).max(axis=1)
        self._with_margins = self.boxes + np.outer(_MARGIN * self.sizes + 2, (-1, -1, 1, 1))

    def clear_corners(self, side: int) -> np.ndarray:
        """Return the top left (x, y) of every square that stays clear of all objects."""
        ys, xs = (np.arange(0, length - side + 1, _STEP) for length in self.shape)
        clear = np.ones((len(ys), len(xs)), bool)
        for left, top, right, bottom in self._with_margins:
            clear[np.ix_((ys + side > top) & (ys < bottom), (xs + side > left) & (xs < right))] = 0
        return np.argwhere(clear)[:, ::-1] * _STEP

    def best_background(self, label: str, side: int) -> Background | None:
        """Return the clear square that is nearest to, and most like, where the class stands."""
        corners = self.clear_corners(side)
        if not len(corners):
            return None
        image, own = self._source.load(), self.labels == label
        centres = corners + side // 2
        middles = (self.boxes[own, :2] + self.boxes[own, 2:]) / 2
        distance = np.min([np.hypot(*(centres - middle).T) for middle in middles], axis=0)

        # The object will stand on the square's central patch, whose colours should match those
        # around the class's real objects. The error is the patch's mean squared difference.
        patch = (max(side * BOX_SIDE // WIDTH, 1),) * 2
        values, at = image.astype(np.float32), (centres[:, 1], centres[:, 0])
        mean, square = cv2.blur(values, patch)[at], cv2.blur(values**2, patch)[at]
        error = (square - mean**2 + (mean - self._surroundings(image, own)) ** 2).mean(axis=1)
        cost = distance / side + np.sqrt(np.maximum(error, 0)) / _COLOUR_UNIT

        x, y = corners[cost.argmin()].tolist()
        pixels = image[y : y + side, x : x + side]
        if likeness(pixels, image, self.boxes[own]) > _LIKENESS:
            return None
        pixels = cv2.resize(pixels, (min(side, WIDTH),) * 2, interpolation=cv2.INTER_AREA)
        return Background(self.image, (x, y, x + side, y + side), pixels, float(cost.min()))

    def _surroundings(self, image: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the median colour just outside the chosen objects' boxes."""
        ring = np.zeros(self.shape, bool)
        for boxes, value in ((self._with_margins[chosen], True), (self.boxes, False)):
            for left, top, right, bottom in np.maximum(boxes, 0).astype(int):
                ring[top:bottom, left:right] = value
        return np.median(image[ring] if ring.any() else image.reshape(-1, 3), axis=0)


def likeness(square: np.ndarray, image: np.ndarray, boxes: Sequence[np.ndarray]) -> float:
    """Return the best correlation of a square with the largest boxes, turned every 15 degrees.

    This finds objects that the annotation missed, as long as they resemble their neighbours.
    """
    square, image = (cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) for pixels in (square, image))
    best, size = 0.0, round(1.2 * _TEMPLATE)
    for box in sorted(boxes, key=lambda b: -max(b[2:] - b[:2]))[:_TEMPLATES]:
        scale = _TEMPLATE / max(*(box[2:] - box[:2]), _TEMPLATE)
        if len(square) * scale < size:
            continue
        field, source = (
            cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            for pixels in (square, image)
        )
        middle = (box[:2] + box[2:]) / 2 * scale - 0.5
        for angle in range(0, 360, 15):
            matrix = cv2.getRotationMatrix2D(middle.tolist(), angle, 1)
            matrix[:, 2] += (size - 1) / 2 - middle
            template = cv2.warpAffine(source, matrix, (size, size), borderMode=cv2.BORDER_REPLICATE)
            if template.std() > 1:  # a blank template correlates with everything
                best = max(best, cv2.matchTemplate(field, template, cv2.TM_CCOEFF_NORMED).max())
    return float(best)
