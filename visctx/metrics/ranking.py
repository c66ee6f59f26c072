"""Standard AP from ranked and labelled detections, from 0 to 100."""

import numpy as np

from visctx.metrics.matching import Matcher
from visctx.metrics.rules import IGNORED, TP


class Ranking:
    """Every class's ranked detections at one IoU threshold, for AP under any image weights.

    `recall_points` replaces the recalls at which the rule samples precision.
    """

    def __init__(
        self, matcher: Matcher, iou: float, *, recall_points: np.ndarray | None = None
    ) -> None:
        self._objects = matcher.joined.objects
        self._recall_points = matcher.rule.recall_points if recall_points is None else recall_points
        self.tp_labels, image = matcher.tp_labels(iou), matcher.joined.detections.image
        counted = [rows[self.tp_labels[rows] != IGNORED] for rows in matcher.ranked]
        self._classes = [(self.tp_labels[rows] == TP, image[rows]) for rows in counted]

    def aps(self, image_weights: np.ndarray | None = None) -> np.ndarray:
        """Return each class's AP, or NaN if it has no positives.

        Each image counts as often as its weight says, as in a bootstrap.
        """
        objects = self._objects
        weights = np.ones(len(objects.image_names))
        weights *= 1 if image_weights is None else image_weights
        positives = np.bincount(objects.label, weights[objects.image], len(self._classes))
        classes = zip(self._classes, positives, strict=True)
        return np.array([self._ap(tp, weights[i], n) if n else np.nan for (tp, i), n in classes])

    def _ap(self, is_tp: np.ndarray, weights: np.ndarray, positives: float) -> float:
        """Return the area under one class's precision-recall curve, made non-increasing."""
        tp_weights, detections_so_far = weights[is_tp], np.cumsum(weights)[is_tp]
        tp_so_far = np.cumsum(tp_weights)
        precision = tp_so_far / np.maximum(detections_so_far, 1e-300)
        precision = np.maximum.accumulate(precision[::-1])[::-1]
        if self._recall_points is None:
            return float(100 * (tp_weights * precision).sum() / positives)
        reached = np.searchsorted(tp_so_far / positives, self._recall_points)
        return float(100 * np.append(precision, 0)[reached].mean())
