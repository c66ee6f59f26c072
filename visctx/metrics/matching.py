"""Ranking detections, and giving them TP and FP labels by a rule."""

import numpy as np

from visctx.annotations.keys import class_keys, rank_among_equals
from visctx.annotations.overlap import best_overlap, packed
from visctx.errors import InputError
from visctx.formats.joining.join import Joined
from visctx.formats.registry import format_of
from visctx.metrics.rules import FP, IGNORED, RULES


def check_iou(iou: float) -> float:
    if not 0 < iou <= 1:
        raise InputError(f"The IoU threshold is {iou}. Give a number above 0 and up to 1.")
    return float(iou)


class Matcher:
    """Ranks the detections once, and labels them at any IoU threshold.

    Parameters
    ----------
    joined : Joined
    rule : str, optional
        A key of `RULES`. The default is the ground truth's usual rule.
    scores : array of shape (n_detections,), optional
        Scores to rank by, in place of the detections' own.

    Attributes
    ----------
    ranked : list of int arrays
        For each class, its rows of the detections, most confident first.
    pad : float
        What the rule adds to the widths and heights of these boxes.
    settings : dict
        What a result records about its input and the rule.
    """

    def __init__(
        self, joined: Joined, rule: str | None = None, *, scores: np.ndarray | None = None
    ) -> None:
        rule = format_of(joined.truth).default_rule if rule is None else rule
        if rule not in RULES:
            raise InputError(f"The rule {rule!r} is unknown. Choose from {', '.join(RULES)}.")
        self.joined, self.rule = joined, RULES[rule]
        self.settings = {**joined.settings, "rule": rule}
        self.pad = 0.0 if joined.truth.relative else self.rule.added_pixel
        detections = joined.detections
        scores = detections.scores if scores is None else scores
        ties = [joined.id_rank[detections.image]] if self.rule.ties_by_image_id else []
        self._order = np.lexsort((*ties, -scores, detections.label))
        counts = np.bincount(detections.label, minlength=len(detections.class_names))
        self.ranked = np.split(self._order, np.cumsum(counts)[:-1])
        self._boxes = packed(detections, self.pad)[self._order]
        self._keys = class_keys(detections)[self._order]
        self._image = detections.image[self._order]

    def tp_labels(self, iou: float) -> np.ndarray:
        """Return TP, FP or IGNORED for each detection, in file order."""
        labels = self.rule.match(self._boxes, self._keys, self.joined.truth, iou, self.pad)
        if self.rule.max_detections:
            labels[rank_among_equals(self._keys) >= self.rule.max_detections] = IGNORED
        regions = self.joined.regions
        covered, _ = best_overlap(
            self._boxes, self._image, regions, regions.image, pad=self.pad, coverage=True
        )
        labels[(covered >= iou) & (labels == FP)] = IGNORED
        in_file_order = np.empty_like(labels)
        in_file_order[self._order] = labels
        return in_file_order
