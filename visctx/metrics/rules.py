"""The rules by which benchmarks match detections to objects and compute AP.

To add a rule, write its matching function and give it a row in `RULES`. A matching function takes
packed detections, most confident first within each class, their `class_keys`, the ground truth,
an IoU threshold and `pad`. It returns TP, FP or IGNORED for each detection.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import class_keys, spans
from visctx.annotations.overlap import best_overlap, overlap, packed
from visctx.backend.compiling import kernel

TP, FP, IGNORED = 1, 0, -1


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    """How one benchmark scores detections."""

    match: Callable[[np.ndarray, np.ndarray, Boxes, float, float], np.ndarray]
    added_pixel: float = 0.0  # added to every width and height in pixels
    ties_by_image_id: bool = False  # whether image ids order equal scores, before file order does
    exceed_threshold: bool = False  # whether an overlap equal to the threshold is too little
    max_detections: int | None = None  # later ones are ignored
    cap_per_image: bool = False  # whether that counts all classes together, and not each by itself
    cap_rises: bool = False  # whether it gives way if the ground truth does not fit under it
    federated: bool = False  # whether a class counts only in the images that were checked for it
    #: For a class, the similar one whose objects it may find without reward or penalty.
    neighbours: Mapping[str, str] = field(default_factory=dict)
    special_classes_of: str | None = None  # the format whose regions and dropped classes apply
    recall_points: np.ndarray | None = None  # where precision is sampled; None for every recall
    averaged_ious: tuple[float, ...] = ()  # the thresholds of `ap_50_95`, if the rule has one
    has_11_point_ap: bool = False


def _match_voc(
    boxes: np.ndarray, keys: np.ndarray, truth: Boxes, threshold: float, pad: float
) -> np.ndarray:
    """Give each detection the box that it overlaps most. Only the first to get a box is a TP."""
    objects, crowds = truth.select(~truth.crowd), truth.select(truth.crowd)
    iou, nearest = best_overlap(boxes, keys, objects, class_keys(objects), pad=pad)
    hits = np.flatnonzero(iou >= threshold)
    labels = np.full(len(boxes), FP, dtype=np.int8)
    labels[hits[np.unique(nearest[hits], return_index=True)[1]]] = TP
    labels[hits[objects.difficult[nearest[hits]]]] = IGNORED
    covered, _ = best_overlap(boxes, keys, crowds, class_keys(crowds), pad=pad, coverage=True)
    labels[(covered >= threshold) & (labels == FP)] = IGNORED
    return labels


def _match_coco(
    boxes: np.ndarray, keys: np.ndarray, truth: Boxes, threshold: float, pad: float
) -> np.ndarray:
    """Give each detection the free box that it overlaps most. This rule adds no pixel."""
    truth = truth.select(np.lexsort((truth.difficult | truth.crowd, class_keys(truth))))
    ignored, threshold = truth.difficult | truth.crowd, min(float(threshold), 1 - 1e-10)
    start, stop = spans(class_keys(truth), keys)
    match, taken = np.empty(len(boxes), dtype=np.int64), np.zeros(len(truth), dtype=bool)
    targets = packed(truth, 0.0)
    _match_greedily(boxes, targets, start, stop, ignored, truth.crowd, threshold, taken, match)
    # A match of -1 picks the FP at the end.
    return np.append(np.where(ignored, IGNORED, TP), FP).astype(np.int8)[match]


@kernel
def _match_greedily(
    boxes: np.ndarray,
    truth: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    ignored: np.ndarray,
    crowd: np.ndarray,
    threshold: float,
    taken: np.ndarray,
    match: np.ndarray,
) -> None:
    """Match all images and classes in one pass, by giving each detection a span of candidates.

    Box `i` takes the best free row of ``truth[start[i]:stop[i]]``, or -1. Ignored rows come last
    in a span, and are taken only if no other fits. A crowd is measured by coverage, and stays free.
    The plain form is ``COCOeval.evaluateImg`` of pycocotools.
    """
    for i in range(len(boxes)):
        best, choice = threshold, -1
        for j in range(start[i], stop[i]):
            if choice >= 0 and ignored[j] and not ignored[choice]:
                break
            if crowd[j] or not taken[j]:
                candidate = overlap(boxes, i, truth, j, 0.0, crowd[j])
                if candidate >= best:
                    best, choice = candidate, j
        match[i] = choice
        if choice >= 0:
            taken[choice] = True


_COCO = Rule(
    match=_match_coco,
    ties_by_image_id=True,
    max_detections=100,
    cap_rises=True,
    recall_points=np.linspace(0, 1, 101),
    averaged_ious=tuple(np.linspace(0.5, 0.95, 10)),
)

RULES = {
    "coco": _COCO,
    "voc": Rule(match=_match_voc, added_pixel=1.0, has_11_point_ap=True),
    # LVIS has images with more objects than its cap, and its published figures keep the cap.
    "lvis": replace(_COCO, max_detections=300, cap_per_image=True, cap_rises=False, federated=True),
    "kitti": Rule(
        match=_match_coco,
        exceed_threshold=True,
        neighbours={"car": "van", "pedestrian": "person_sitting"},
        special_classes_of="kitti",
    ),
}
