"""Boxes sorted image by image, as the kernels that compare pairs of them take them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from visctx.backend.compiling import kernel

MAX_NEIGHBOURS = 300  # only an image's most confident boxes count as neighbours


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


@kernel(inline=True)
def shared_area(xyxy: np.ndarray, i: int, j: int) -> float:
    width = min(xyxy[i, 2], xyxy[j, 2]) - max(xyxy[i, 0], xyxy[j, 0])
    height = min(xyxy[i, 3], xyxy[j, 3]) - max(xyxy[i, 1], xyxy[j, 1])
    return max(width, 0.0) * max(height, 0.0)
