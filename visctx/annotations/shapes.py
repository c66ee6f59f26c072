"""The shapes that annotation tools draw, and the box and outline of an object made of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from visctx.annotations.masks import outline_mask, run_lengths

_ELLIPSE_TOLERANCE = 0.05  # pixels between an ellipse and the polygon that stands for it
_ELLIPSE_CORNERS = (16, 512)  # the fewest and the most


@dataclass(frozen=True, kw_only=True, eq=False)
class Shape:
    """A polygon or a patch of pixels, in an image's pixels.

    Attributes
    ----------
    xyxy : array of shape (4,)
        The enclosing box.
    corners : array of shape (n, 2), or None for a patch
    patch : bool array that fills `xyxy`, or None for a polygon
    is_box : bool
        Whether it was drawn as a rectangle, which may be rotated.
    """

    xyxy: np.ndarray
    corners: np.ndarray | None = None
    patch: np.ndarray | None = None
    is_box: bool = False

    @property
    def is_plain_box(self) -> bool:
        """Whether it is a rectangle that is not rotated, so that `xyxy` says everything."""
        if not self.is_box or self.corners is None:
            return False
        return bool(((self.corners == self.xyxy[:2]) | (self.corners == self.xyxy[2:])).all())


def polygon(corners: np.ndarray, *, is_box: bool = False) -> Shape:
    xyxy = np.concatenate([corners.min(axis=0), corners.max(axis=0)])
    return Shape(xyxy=xyxy, corners=corners, is_box=is_box)


def rectangle(points: np.ndarray, degrees: float = 0.0) -> Shape:
    """Return the rectangle that encloses `points`, turned clockwise about its centre."""
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    if degrees % 360:
        centre = corners.mean(axis=0)
        corners = (centre + (corners - centre) @ _rotation(degrees)).round(6)
    return polygon(corners, is_box=True)


def ellipse(centre: np.ndarray, radii: np.ndarray, degrees: float = 0.0) -> Shape:
    """Return an ellipse that is turned clockwise, as a polygon with the ellipse's exact box."""
    axes = np.diag(radii) @ _rotation(degrees)
    # With n corners, a side lies at most r * (pi / n) ** 2 / 2 inside a circle of radius r.
    needed = np.pi * np.sqrt(np.abs(radii).max() / (2 * _ELLIPSE_TOLERANCE))
    angles = np.linspace(0, 2 * np.pi, int(np.clip(needed, *_ELLIPSE_CORNERS)), endpoint=False)
    corners = centre + np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    reach = np.linalg.norm(axes, axis=0)
    xyxy = np.concatenate([centre - reach, centre + reach])
    return Shape(xyxy=xyxy.round(6), corners=corners.round(2))


def _rotation(degrees: float) -> np.ndarray:
    """Return the matrix that turns rows of (x, y) clockwise on the screen, where y points down."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def pixels(patch: np.ndarray, left: int, top: int, size: tuple[int, int]) -> Shape | None:
    """Return the part of a mask that lies in an image of (width, height), unless it is empty."""
    width, height = size
    visible = patch[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    rows, columns = np.flatnonzero(visible.any(axis=1)), np.flatnonzero(visible.any(axis=0))
    if not len(rows):
        return None
    inner = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
    tight = visible[inner[1] : inner[3], inner[0] : inner[2]]
    return Shape(xyxy=inner + np.tile([max(left, 0), max(top, 0)], 2), patch=tight)


def enclosing_box(parts: Sequence[Shape]) -> np.ndarray:
    boxes = np.array([part.xyxy for part in parts])
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


def joint_outline(parts: Sequence[Shape], size: tuple[int, int]) -> Any:
    """Return the union of an object's parts as `Boxes.masks` holds it, or None for a plain box.

    A rectangle around the middle of an outlined part is that part's bounding box, and adds no
    pixels. `size`, the image's width and height, is used only if a part is a patch.
    """
    if len(parts) == 1 and parts[0].is_plain_box:
        return None
    middles = [(part.xyxy[:2] + part.xyxy[2:]) / 2 for part in parts if not part.is_box]
    filled = [part for part in parts if not (part.is_box and _holds_any(part.xyxy, middles))]
    rings = [part.corners for part in filled if part.corners is not None]
    if len(rings) == len(filled):
        return [ring.ravel().tolist() for ring in rings]
    box = np.clip(enclosing_box(filled), 0, np.tile(size, 2))
    start, stop = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    width, height = stop - start
    union = outline_mask([ring - start for ring in rings], height, width)
    for part in filled:
        if part.patch is not None:
            left, top, right, bottom = part.xyxy - np.tile(start, 2)
            union[top:bottom, left:right] |= part.patch
    return run_lengths(union, corner=(start[0], start[1]), size=size)


def _holds_any(box: np.ndarray, points: Sequence[np.ndarray]) -> bool:
    return any((box[:2] <= point).all() and (point <= box[2:]).all() for point in points)
