"""The rules by which benchmarks match detections to objects and compute AP.

To add a rule, write its matching kernel and give it a row in `RULES`. A kernel takes the
detections' `order`, most confident first within each class, and their `Candidates`. It fills
`match`, (thresholds, detections in that order), with the ground-truth row that each takes, or -1.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from visctx.backend.compiling import kernel

TP, FP, IGNORED = 1, 0, -1


class Candidates(NamedTuple):
    """The ground-truth boxes of its own class that each detection overlaps, as a sparse matrix."""

    offsets: np.ndarray  # detection `i` has the entries from offsets[i] up to offsets[i + 1]
    rows: np.ndarray  # each entry's row of the ground truth
    overlaps: np.ndarray  # each entry's IoU, or for a crowd the share of the detection covered
    ignored: np.ndarray  # per row, whether a detection that takes it is neither true nor false
    crowd: np.ndarray  # per row


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    """How one benchmark scores detections."""

    match: Callable[[np.ndarray, Candidates, np.ndarray, np.ndarray], None]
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


@kernel
def _match_voc(
    order: np.ndarray, candidates: Candidates, thresholds: np.ndarray, match: np.ndarray
) -> None:
    """Give each detection the box that it overlaps most, unless that is taken, or else a crowd."""
    offsets, rows, overlaps, ignored, crowd = candidates
    for t, threshold in enumerate(thresholds):
        taken = np.zeros(len(ignored), np.bool_)
        for place, i in enumerate(order):
            best, choice, covering = 0.0, -1, -1
            for entry in range(offsets[i], offsets[i + 1]):
                if overlaps[entry] >= threshold and crowd[rows[entry]]:
                    covering = rows[entry]
                elif overlaps[entry] >= threshold and overlaps[entry] > best:
                    best, choice = overlaps[entry], rows[entry]
            if choice >= 0 and (ignored[choice] or not taken[choice]):
                match[t, place], taken[choice] = choice, True
            else:
                match[t, place] = covering


@kernel
def _match_coco(
    order: np.ndarray, candidates: Candidates, thresholds: np.ndarray, match: np.ndarray
) -> None:
    """Give each detection the free box that it overlaps most.

    An ignored box is taken only if no other fits, and a crowd stays free. The plain form is
    ``COCOeval.evaluateImg`` of pycocotools.
    """
    offsets, rows, overlaps, ignored, crowd = candidates
    thresholds = np.minimum(thresholds, 1 - 1e-10)
    taken, best = np.zeros((len(ignored), len(thresholds)), np.bool_), np.empty(len(thresholds))
    lowest, match[:] = thresholds.min(), -1
    for place, i in enumerate(order):
        for entry in range(offsets[i], offsets[i + 1]):
            row, value = rows[entry], overlaps[entry]
            for t in range(len(thresholds) if value >= lowest else 0):
                if value < thresholds[t] or taken[row, t]:
                    continue
                held = match[t, place]
                if held >= 0:
                    if value < best[t] if ignored[held] == ignored[row] else ignored[row]:
                        continue
                    taken[held, t] = False
                best[t], match[t, place], taken[row, t] = value, row, not crowd[row]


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
