"""The overlap of boxes.

Compiled loops take *packed* boxes: rows of left, top, right, bottom and area. An oriented box has
its own area there, and then the x and y of its four corners. Throughout, `pad` is the pixel that
the VOC rule adds to every width and height, or 0.
"""

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import spans
from visctx.annotations.oriented import polygon_areas
from visctx.backend.compiling import kernel

AREA = 4  # the column of a packed box that holds its area
FIRST_CORNER = 5  # where the corners of a packed oriented box start
SEPARATE_IOU = 0.1  # below this IoU, two boxes are taken to show different objects


def packed(boxes: Boxes, pad: float) -> np.ndarray:
    """Pack boxes, for a shape of (n, 5) or (n, 13). One without width or height has no area."""
    if boxes.oriented:
        corners = boxes.corners
        return np.column_stack([boxes.xyxy, polygon_areas(corners), corners.reshape(-1, 8)])
    width, height = boxes.extent.T
    area = (width + pad) * (height + pad) if pad else boxes.area
    return np.column_stack([boxes.xyxy, np.where((width > 0) & (height > 0), area, 0.0)])


def best_overlap(
    boxes: np.ndarray,
    keys: np.ndarray,
    others: Boxes,
    other_keys: np.ndarray,
    *,
    pad: float = 0.0,
    coverage: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each packed box's largest IoU with the `others` of its key, and that row or -1.

    With `coverage`, the share of the box's own area that is covered replaces the IoU.
    """
    value, found = np.zeros(len(boxes)), np.full(len(boxes), -1)
    if not len(others):
        return value, found
    order = np.argsort(other_keys, kind="stable")
    start, stop = spans(other_keys[order], keys)
    _best_overlap(
        boxes, packed(others, pad).take(order, axis=0), start, stop, pad, coverage, value, found
    )
    return value, np.append(order, -1)[found]


def all_overlaps(
    boxes: np.ndarray, keys: np.ndarray, others: Boxes, other_keys: np.ndarray, *, pad: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each packed box's overlaps above 0 with the `others` of its key, in their order.

    These are the offsets, columns and values of a sparse matrix. A crowd is measured by coverage.
    """
    order = np.argsort(other_keys, kind="stable")
    start, stop = spans(other_keys[order], keys)
    sorted_others = packed(others, pad).take(order, axis=0)
    offsets, found, values = _all_overlaps(
        boxes, sorted_others, others.crowd[order], start, stop, pad
    )
    return offsets, order[found], values


@kernel
def overlap(a: np.ndarray, i: int, b: np.ndarray, j: int, pad: float, coverage: bool) -> float:
    """Return the IoU of the packed boxes ``a[i]`` and ``b[j]``, or the share of ``a[i]`` covered.

    A box without area overlaps nothing. The plain form is ``pycocotools.mask.iou``.
    """
    width = min(a[i, 2], b[j, 2]) - max(a[i, 0], b[j, 0]) + pad
    height = min(a[i, 3], b[j, 3]) - max(a[i, 1], b[j, 1]) + pad
    if width <= 0 or height <= 0 or a[i, AREA] <= 0 or b[j, AREA] <= 0:
        return 0.0
    intersection = width * height
    if a.shape[1] > FIRST_CORNER and b.shape[1] > FIRST_CORNER:
        intersection = _shared_area(a, i, b, j)
    return intersection / (a[i, AREA] if coverage else a[i, AREA] + b[j, AREA] - intersection)


@kernel
def _shared_area(a: np.ndarray, i: int, b: np.ndarray, j: int) -> float:
    """Return the area that the packed oriented boxes ``a[i]`` and ``b[j]`` share.

    A polygon is the signed sum of the strips between its edges and a level line, so the shared
    area is the signed sum of what each pair of strips shares. Unlike clipping, this needs no
    memory and no special case for edges that coincide. The plain form is
    ``cv2.intersectConvexConvex``.
    """
    total, level = 0.0, min(a[i, 1], b[j, 1])
    for edge in range(4):
        p, q = FIRST_CORNER + 2 * edge, FIRST_CORNER + 2 * ((edge + 1) % 4)
        for other in range(4):
            r, s = FIRST_CORNER + 2 * other, FIRST_CORNER + 2 * ((other + 1) % 4)
            left = max(min(a[i, p], a[i, q]), min(b[j, r], b[j, s]))
            right = min(max(a[i, p], a[i, q]), max(b[j, r], b[j, s]))
            if right <= left:
                continue
            slope_a = (a[i, q + 1] - a[i, p + 1]) / (a[i, q] - a[i, p])
            slope_b = (b[j, s + 1] - b[j, r + 1]) / (b[j, s] - b[j, r])
            a_left = a[i, p + 1] - level + slope_a * (left - a[i, p])
            b_left = b[j, r + 1] - level + slope_b * (left - b[j, r])
            a_right, b_right = a_left + slope_a * (right - left), b_left + slope_b * (right - left)
            # The lower of two lines is their mean minus half of the gap between them.
            gap_left, gap_right = abs(a_left - b_left), abs(a_right - b_right)
            mean_gap = (gap_left + gap_right) / 2
            if (a_left - b_left) * (a_right - b_right) < 0:
                mean_gap -= gap_left * gap_right / (gap_left + gap_right)
            strip = (right - left) * ((a_left + a_right + b_left + b_right) / 4 - mean_gap / 2)
            total += strip if (a[i, q] > a[i, p]) == (b[j, s] > b[j, r]) else -strip
    return abs(total)


@kernel
def _best_overlap(
    boxes: np.ndarray,
    others: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    pad: float,
    coverage: bool,
    value: np.ndarray,
    found: np.ndarray,
) -> None:
    """Compare box `i` only with ``others[start[i]:stop[i]]``, and keep the first best one.

    The plain form is the maximum along each row of ``pycocotools.mask.iou``, per image.
    """
    for i in range(len(boxes)):
        for j in range(start[i], stop[i]):
            candidate = overlap(boxes, i, others, j, pad, coverage)
            if candidate > value[i]:
                value[i], found[i] = candidate, j


@kernel
def _all_overlaps(
    boxes: np.ndarray,
    others: np.ndarray,
    is_crowd: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    pad: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The plain form is the values above 0 of ``pycocotools.mask.iou``, per image and class."""
    offsets, used = np.zeros(len(boxes) + 1, np.int64), 0
    found, values = np.empty(len(boxes), np.int64), np.empty(len(boxes))
    for i in range(len(boxes)):
        while used + stop[i] - start[i] > len(found):
            found, values = np.concatenate((found, found)), np.concatenate((values, values))
        for j in range(start[i], stop[i]):
            found[used], values[used] = j, overlap(boxes, i, others, j, pad, is_crowd[j])
            used += values[used] > 0
        offsets[i + 1] = used
    return offsets, found[:used], values[:used]
