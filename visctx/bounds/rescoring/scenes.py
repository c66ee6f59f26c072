"""Boxes sorted image by image, as the kernels that compare pairs of them take them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from visctx.backend.compiling import kernel

_MAX_NEIGHBOURS = 300  # only an image's most confident boxes count as neighbours

Box = tuple[float, float, float, float]  # left, top, right, bottom


class Scenes(NamedTuple):
    """Boxes by image, and within an image by falling score. The given order does not matter."""

    order: np.ndarray  # each box's row as it was given
    starts: np.ndarray  # the boxes of one image run from starts[k] up to starts[k + 1]
    xyxy: np.ndarray
    pixel: float  # the least width or height, which is 1 unless the boxes are relative
    extent: np.ndarray
    log_extent: np.ndarray
    label: np.ndarray
    logit: np.ndarray
    score: np.ndarray  # from 0 to 1
    # Among the boxes of its class and image: its rank from 0, their number, and the first one.
    rank_in_class: np.ndarray
    count_in_class: np.ndarray
    best_in_class: np.ndarray

    @classmethod
    def of(
        cls,
        xyxy: np.ndarray,
        *,
        image: np.ndarray,
        label: np.ndarray,
        logits: np.ndarray,
        relative: bool,
    ) -> "Scenes":
        order = np.lexsort((*xyxy.T, label, -logits, image))
        xyxy, label, logits = xyxy.take(order, axis=0), label[order], logits[order]
        pixel = 1e-3 if relative else 1.0
        extent = np.maximum(xyxy[:, 2:] - xyxy[:, :2], pixel)
        starts, *in_class = _count(image[order], label)
        sides = pixel, extent, np.log(extent)
        return cls(order, starts, xyxy, *sides, label, logits, expit(logits), *in_class)


@kernel
def _count(image: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return `starts`, and the three arrays about the boxes of one class and image."""
    rank, count, best = np.zeros((3, len(label)), np.int64)
    is_first = np.ones(len(label) + 1, np.bool_)
    last = np.full(label.max() + 1 if len(label) else 0, -1)  # each class's latest box
    for i in range(len(label)):
        is_first[i], before = i == 0 or image[i] != image[i - 1], last[label[i]]
        is_later = before >= 0 and image[before] == image[i]
        rank[i], best[i] = (rank[before] + 1, best[before]) if is_later else (0, i)
        count[best[i]] += 1
        last[label[i]] = i
    return np.flatnonzero(is_first), rank, count[best], best


@kernel
def neighbours(start: int, stop: int) -> range:
    """Return an image's rows that count as neighbours. The 0 spares checks for negative indices."""
    return range(max(start, 0), min(stop, start + _MAX_NEIGHBOURS))


@kernel
def box_at(xyxy: np.ndarray, row: int) -> Box:
    """Return a row as plain numbers, which a loop can keep in registers."""
    return xyxy[row, 0], xyxy[row, 1], xyxy[row, 2], xyxy[row, 3]


@kernel
def gaps(a: Box, b: Box) -> tuple[float, float]:
    """Return the distance between two boxes along x and y, which is negative where they overlap."""
    return max(a[0], b[0]) - min(a[2], b[2]), max(a[1], b[1]) - min(a[3], b[3])
