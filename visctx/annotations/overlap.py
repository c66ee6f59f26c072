"""Compiled loops over the pairs of boxes in one image.

Boxes come packed as rows of left, top, right, bottom and area. `pad` is the pixel that the VOC
rule adds to widths and heights. The loops share one file because Numba's cache misses edits to
a function that is called from another.
"""

import numpy as np
from numba import njit

from visctx.annotations.boxes import Boxes
from visctx.backend.compiling import announce_compiling

announce_compiling()

REACH = 3  # cells to each side of the detection's own
SIDE = 2 * REACH + 1
CELL_HEIGHTS = 1.3  # a cell's side, in heights of the detection
APART_IOU = 0.1  # below this, a box is another thing and not the detection's own object


def packed(boxes: Boxes, pad: float) -> np.ndarray:
    """Pack boxes. One without width or height gets area 0, and so overlaps nothing."""
    extent = boxes.extent
    area = (extent + pad).prod(axis=1) if pad else boxes.area
    return np.column_stack([boxes.xyxy, np.where((extent > 0).all(axis=1), area, 0.0)])


def class_keys(boxes: Boxes) -> np.ndarray:
    """One number per image and class."""
    return boxes.image * len(boxes.class_names) + boxes.label


def spans(sorted_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each of `keys` starts and stops in `sorted_keys`."""
    return np.searchsorted(sorted_keys, keys), np.searchsorted(sorted_keys, keys, side="right")


def best_overlap(
    boxes: np.ndarray,
    keys: np.ndarray,
    others: np.ndarray,
    other_keys: np.ndarray,
    pad: float,
    *,
    covered: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each box's largest IoU with the `others` of its key, and that box's row or -1.

    With `covered`, the share of the box's own area takes the place of the IoU.
    """
    order = np.argsort(other_keys, kind="stable")
    value, found = np.zeros(len(boxes)), np.full(len(boxes), -1)
    _best_overlap(boxes, others[order], *spans(other_keys[order], keys), pad, covered, value, found)
    return value, np.append(order, -1)[found]


@njit(cache=True, nogil=True, error_model="numpy")
def _overlap(a: np.ndarray, i: int, b: np.ndarray, j: int, pad: float, covered: bool) -> float:
    width = min(a[i, 2], b[j, 2]) - max(a[i, 0], b[j, 0]) + pad
    height = min(a[i, 3], b[j, 3]) - max(a[i, 1], b[j, 1]) + pad
    if width <= 0 or height <= 0 or a[i, 4] <= 0 or b[j, 4] <= 0:
        return 0.0
    shared = width * height
    return shared / (a[i, 4] if covered else a[i, 4] + b[j, 4] - shared)


@njit(cache=True, nogil=True)
def _best_overlap(
    boxes: np.ndarray,
    others: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    pad: float,
    covered: bool,
    value: np.ndarray,
    found: np.ndarray,
) -> None:
    for i in range(len(boxes)):
        for j in range(start[i], stop[i]):
            overlap = _overlap(boxes, i, others, j, pad, covered)
            if overlap > value[i]:
                value[i], found[i] = overlap, j


@njit(cache=True, nogil=True)
def match_greedily(
    boxes: np.ndarray,
    truth: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    ignored: np.ndarray,
    crowd: np.ndarray,
    threshold: float,
    taken: np.ndarray,
    found: np.ndarray,
) -> None:
    """Give each box in turn the best free true box of its span, in which ignored ones are last."""
    for i in range(len(boxes)):
        best, choice = threshold, -1
        for j in range(start[i], stop[i]):
            if choice >= 0 and ignored[j] and not ignored[choice]:
                break
            if crowd[j] or not taken[j]:
                overlap = _overlap(boxes, i, truth, j, 0.0, crowd[j])
                if overlap >= best:
                    best, choice = overlap, j
        found[i] = choice
        if choice >= 0:
            taken[choice] = True


@njit(cache=True, nogil=True, error_model="numpy")
def list_relations(
    boxes: np.ndarray,
    image: np.ndarray,
    objects: np.ndarray,
    label: np.ndarray,
    starts: np.ndarray,
    n_classes: int,
    pad: float,
    spatial: bool,
    last_seen: np.ndarray,
    offsets: np.ndarray,
    relations: np.ndarray,
) -> None:
    """List the relations that hold for box `i` in ``relations[offsets[i]:offsets[i + 1]]``.

    The objects of image `k` are rows ``starts[k]`` to ``starts[k + 1]``. `last_seen` starts as -1
    for every relation, and stays so for those that never hold.
    """
    used = 0
    for i in range(len(boxes)):
        x, y = (boxes[i, 0] + boxes[i, 2]) / 2, (boxes[i, 1] + boxes[i, 3]) / 2
        height = boxes[i, 3] - boxes[i, 1]
        for j in range(starts[image[i]], starts[image[i] + 1]):
            if _overlap(boxes, i, objects, j, pad, False) >= APART_IOU:
                continue
            relation = label[j]
            if last_seen[relation] != i:
                last_seen[relation], relations[used] = i, relation
                used += 1
            if not spatial or height <= 0:
                continue
            # CELL_HEIGHTS as 13 / 10 keeps a centre that lies on a border exact.
            column = 10 * ((objects[j, 0] + objects[j, 2]) / 2 - x) / (13 * height) + 0.5
            row = 10 * ((objects[j, 1] + objects[j, 3]) / 2 - y) / (13 * height) + 0.5
            if -REACH <= column < REACH + 1 and -REACH <= row < REACH + 1:
                cell = (int(np.floor(row)) + REACH) * SIDE + int(np.floor(column)) + REACH
                relation = n_classes + label[j] * SIDE * SIDE + cell
                if last_seen[relation] != i:
                    last_seen[relation], relations[used] = i, relation
                    used += 1
        offsets[i + 1] = used
