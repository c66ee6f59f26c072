"""Oriented boxes: recognising them among polygons, and their area."""

from collections.abc import Sequence
from typing import Any

import numpy as np

# How far rounding may move a corner: a share of the box's diagonal, plus a share of the image.
_BOX_TOLERANCE, _IMAGE_TOLERANCE = 0.02, 0.002


def four_corners(masks: Sequence[Any] | None) -> np.ndarray | None:
    """Return an array of shape (n, 4, 2) if every shape is one polygon with four corners."""
    if not masks or not all(isinstance(mask, list) and len(mask) == 1 for mask in masks):
        return None
    try:
        corners = np.array(masks, dtype=np.float64).reshape(len(masks), 4, 2)
    except (TypeError, ValueError, OverflowError):
        return None
    return corners if np.isfinite(corners).all() else None


def are_rectangles(corners: np.ndarray) -> bool:
    """Whether all these quadrilaterals, given in shares of their images, can be rectangles.

    Dividing by an image's unequal sides turns a rectangle into a parallelogram. Its sides were
    perpendicular for some shape of the image unless both slope the same way.
    """
    a, b, c, d = corners.transpose(1, 0, 2)
    tolerance = _BOX_TOLERANCE * np.linalg.norm(c - a, axis=1) + _IMAGE_TOLERANCE
    parallel = np.linalg.norm(a + c - b - d, axis=1) <= tolerance
    sides = np.stack([b - a, c - b], axis=1)
    # Each side's slope is 1 or -1, or 0 if it is level or upright within the tolerance.
    slopes = (np.sign(sides) * (np.abs(sides) > tolerance[:, None, None])).prod(axis=2)
    return bool((parallel & (slopes.prod(axis=1) <= 0)).all())


def polygon_areas(corners: np.ndarray) -> np.ndarray:
    """Return the area of each polygon in an array of shape (n, corners, 2)."""
    x, y = (corners - corners[:, :1]).transpose(2, 0, 1)
    return np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2


def enclosing_boxes(corners: np.ndarray) -> np.ndarray:
    """Return the left, top, right and bottom of each polygon."""
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])
