"""Marking detections true or false by the COCO or the VOC rule, and typing the false ones."""

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import (
    APART_IOU,
    best_overlap,
    class_keys,
    match_greedily,
    packed,
    spans,
)
from visctx.errors import InputError
from visctx.formats.joining.pairing import Pair

TRUE, FALSE, LEFT_OUT = 1, 0, -1
ERROR_TYPES = ("background", "other_class", "localisation")
COCO_MAX_DETECTIONS = 100  # per image and class
COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)


def check_iou(iou: float) -> float:
    if not 0 < iou <= 1:
        raise InputError(f"The IoU threshold is {iou}. Give a number above 0 and up to 1.")
    return float(iou)


class Matcher:
    """Ranks the detections once, and marks them at any IoU threshold.

    Equal scores keep file order. The COCO rule first orders them by image, as pycocotools does.

    Attributes
    ----------
    ranked : list of int arrays
        Per class, its rows of the detections, best first.
    """

    def __init__(self, pair: Pair, scores: np.ndarray | None = None) -> None:
        found = pair.detections
        scores = found.scores if scores is None else scores
        ties = [pair.tie_rank[found.image]] if pair.rule == "coco" else []
        self._pair, self._order = pair, np.lexsort((*ties, -scores, found.label))
        counts = np.bincount(found.label, minlength=len(found.class_names))
        self.ranked = np.split(self._order, np.cumsum(counts)[:-1])
        self._boxes = packed(found, pair.pad)[self._order]
        self._keys = class_keys(found)[self._order]
        self._image = found.image[self._order]

    def marks(self, iou: float) -> np.ndarray:
        """Return TRUE, FALSE or LEFT_OUT for each detection, in file order."""
        pair = self._pair
        marks = self._coco(iou) if pair.rule == "coco" else self._voc(iou)
        excused = self._covered(pair.regions, self._image, pair.regions.image) >= iou
        marks[excused & (marks == FALSE)] = LEFT_OUT
        in_file_order = np.empty_like(marks)
        in_file_order[self._order] = marks
        return in_file_order

    def _covered(self, regions: Boxes, keys: np.ndarray, region_keys: np.ndarray) -> np.ndarray:
        pad = self._pair.pad
        if not len(regions):
            return np.zeros(len(keys))
        areas = packed(regions, pad)
        return best_overlap(self._boxes, keys, areas, region_keys, pad, covered=True)[0]

    def _voc(self, threshold: float) -> np.ndarray:
        truth, pad = self._pair.truth, self._pair.pad
        single, crowds = truth.select(~truth.crowd), truth.select(truth.crowd)
        iou, found = best_overlap(
            self._boxes, self._keys, packed(single, pad), class_keys(single), pad
        )
        hit = np.flatnonzero(iou >= threshold)
        marks = np.full(len(iou), FALSE, dtype=np.int8)
        marks[hit[np.unique(found[hit], return_index=True)[1]]] = TRUE
        marks[hit[single.difficult[found[hit]]]] = LEFT_OUT
        in_crowd = self._covered(crowds, self._keys, class_keys(crowds)) >= threshold
        marks[in_crowd & (marks == FALSE)] = LEFT_OUT
        return marks

    def _coco(self, threshold: float) -> np.ndarray:
        truth = self._pair.truth
        truth = truth.select(np.lexsort((truth.difficult | truth.crowd, class_keys(truth))))
        ignored = truth.difficult | truth.crowd
        found, taken = np.empty(len(self._keys), dtype=np.int64), np.zeros(len(truth), dtype=bool)
        match_greedily(
            self._boxes,
            packed(truth, 0.0),
            *spans(class_keys(truth), self._keys),
            ignored,
            truth.crowd,
            min(float(threshold), 1 - 1e-10),
            taken,
            found,
        )
        marks = np.append(np.where(ignored, LEFT_OUT, TRUE), FALSE).astype(np.int8)[found]
        marks[earlier_equals(self._keys) >= COCO_MAX_DETECTIONS] = LEFT_OUT
        return marks


def earlier_equals(keys: np.ndarray) -> np.ndarray:
    """Count, for each key, the equal ones before it."""
    order = np.argsort(keys, kind="stable")
    count = np.empty(len(keys), dtype=np.int64)
    count[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return count


def error_types(pair: Pair) -> np.ndarray:
    """Return the index into ERROR_TYPES that each detection has if it is false."""
    found, truth = pair.detections, pair.truth.select(~pair.truth.crowd)
    iou, nearest = best_overlap(
        packed(found, pair.pad), found.image, packed(truth, pair.pad), truth.image, pair.pad
    )
    return np.where(iou <= APART_IOU, 0, np.where(truth.label[nearest] == found.label, 2, 1))
