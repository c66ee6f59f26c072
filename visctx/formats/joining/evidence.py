"""How the most confident detections lie on the ground truth, which shows if two files agree."""

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import class_keys
from visctx.annotations.overlap import best_overlap, packed

HIT_IOU = 0.5  # from this overlap on, a detection lies on an object
_MAX_SAMPLE = 5000


def confident_rows(detections: Boxes, truth: Boxes) -> np.ndarray:
    """Return the rows of the most confident detections, at most as many as there are objects."""
    scores, count = detections.scores, min(len(truth), _MAX_SAMPLE, len(detections))
    rows = np.flatnonzero(scores >= np.sort(scores)[::-1][:count].min(initial=np.inf))
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def overlaps(
    detections: Boxes, truth: Boxes, *, by_class: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each detection's largest IoU with a ground-truth box of its image, and that row."""
    keys, truth_keys = (class_keys(b) if by_class else b.image for b in (detections, truth))
    return best_overlap(packed(detections, 0.0), keys, truth, truth_keys)


def objects_under(detections: Boxes, truth: Boxes, *, by_class: bool = False) -> np.ndarray:
    """Return the ground-truth box on which each detection lies, or -1."""
    iou, found = overlaps(detections, truth, by_class=by_class)
    return np.where(iou >= HIT_IOU, found, -1)
