"""Which number on a line of text is the score, and whether it is a score at all."""

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, Layout, geometry

_MIN_PERCENT, _MAX_PERCENT = 50, 100  # where a detector's best score lies, as a percentage
# If this many detections should share their score with another of their image, some will.
_SURE_REPEATS = 7


def find_score_column(values: np.ndarray, layout: Layout | None) -> int:
    """Return 2 or 6 for lines that have five numbers after their class."""
    if not len(values):
        return 6
    large = np.abs(values) > MAX_RELATIVE
    if large.any() and not large[:, :4].any():
        return 6
    if large.any() and not large[:, 1:].any():
        return 2
    if large.any(axis=1).mean() > 0.5:
        first, last = (not (np.abs(values[:, column]) > 1).any() for column in (0, 4))
        if first or last or layout not in (None, "xyxy"):
            return 6 if last and not first else 2
        before, after = (_share_of_corners(boxes) for boxes in (values[:, :4], values[:, 1:]))
        return 6 if before == 1 and after < 0.8 and len(values) >= 3 else 2
    outside = _outside(values[:, :4])
    return 2 if outside >= max(3, len(values) / 10, 10 * _outside(values[:, 1:])) else 6


def _share_of_corners(boxes: np.ndarray) -> float:
    """Return the share of the rows that can be left, top, right and bottom."""
    return float((boxes[:, 2:] > boxes[:, :2]).all(axis=1).mean())


def _outside(boxes: np.ndarray) -> int:
    """Count the YOLO boxes that reach far past their image."""
    return int((np.abs(geometry(boxes, "cxcywh")["xyxy"] - 0.5) > 0.6).any(axis=1).sum())


def are_track_ids(
    values: np.ndarray, *, image: np.ndarray, boxes: np.ndarray, relative: bool, column: int
) -> bool:
    """Tell a tracker's ids from scores, which are whole numbers only as rounded percentages.

    An image has each id once, while rounded scores repeat. YOLO's own scores are never rounded so.
    """
    if not len(values) or not np.isfinite(values).all() or (values != values.round()).any():
        return False
    # A tracker that runs twice appends the same lines again.
    rows = np.unique(np.column_stack([image, values, boxes]), axis=0)
    repeats = len(np.unique(rows[:, :2], axis=0)) < len(rows)
    lowest, highest = values.min(), values.max()
    if highest <= 1:
        return bool(lowest < highest and len(rows) >= 10 and not repeats)
    percentages = _MIN_PERCENT <= highest <= _MAX_PERCENT
    if relative:
        return not (percentages and repeats)
    if repeats:
        return bool(highest < _MIN_PERCENT)
    if percentages:
        per_image = np.unique(rows[:, 0], return_counts=True)[1]
        expected_repeats = (per_image * (per_image - 1) / 2).sum() / (highest - lowest + 1)
        return bool(lowest <= 1 or expected_repeats >= _SURE_REPEATS)
    # Files of pixels have their score second by convention, and a few lines cannot refute that.
    return column != 2 or len(rows) >= 5
