"""Standard AP from ranked and labelled detections, from 0 to 100."""

from collections.abc import Sequence

import numpy as np

from visctx.backend.compiling import kernel
from visctx.metrics.matching import AreaRange, Matcher, is_outside
from visctx.metrics.rules import IGNORED, TP


class Ranking:
    """Every class's ranked detections at some IoU thresholds, for AP under any image weights.

    `recall_points` replaces the recalls at which the rule samples precision, and `areas` limits
    the objects to one range of sizes.

    Attributes
    ----------
    labels : int8 array of shape (thresholds, n_detections)
        TP, FP or IGNORED, in the matcher's `order`.
    """

    def __init__(
        self,
        matcher: Matcher,
        ious: Sequence[float],
        *,
        recall_points: np.ndarray | None = None,
        areas: AreaRange | None = None,
    ) -> None:
        objects, detections = matcher.joined.objects, matcher.joined.detections
        is_counted = ~is_outside(objects.object_area, areas) if areas else slice(None)
        self.matcher, self.labels = matcher, matcher.ranked_labels(ious, areas)
        self._object_label, self._object_image = (
            objects.label[is_counted],
            objects.image[is_counted],
        )
        self._recall_points = matcher.rule.recall_points if recall_points is None else recall_points
        self._image = detections.image[matcher.order]
        self._counts = np.array([len(rows) for rows in matcher.ranked], np.int64)

    @property
    def positives(self) -> np.ndarray:
        return np.bincount(self._object_label, minlength=len(self._counts))

    def aps(self, image_weights: np.ndarray | None = None) -> np.ndarray:
        """Return each class's mean AP over the thresholds, or NaN if it has no positives.

        Each image counts as often as its weight says, as in a bootstrap.
        """
        return self.aps_by_threshold(image_weights).mean(axis=0)

    def aps_by_threshold(self, image_weights: np.ndarray | None = None) -> np.ndarray:
        weights = np.ones(len(self.matcher.joined.truth.image_names))
        weights *= 1 if image_weights is None else image_weights
        positives = np.bincount(self._object_label, weights[self._object_image], len(self._counts))
        return average_precisions(
            self.labels, weights[self._image], self._counts, positives, self._recall_points
        )

    def mean_curve(self, recalls: np.ndarray) -> np.ndarray:
        """Return the precision at each recall, from 0 to 100, over all classes and thresholds."""
        given = self.labels, np.ones(len(self._image)), self._counts, self.positives
        return np.array([np.nanmean(average_precisions(*given, at)) for at in recalls[:, None]])


def average_precisions(
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    positives: np.ndarray,
    recall_points: np.ndarray | None,
) -> np.ndarray:
    """Return AP, (thresholds, classes), from labels that are ranked one class after another.

    `counts` has each class's number of detections. Without `recall_points`, every recall counts.
    """
    aps = np.full((len(labels), len(counts)), np.nan)
    points = np.empty(0) if recall_points is None else np.ascontiguousarray(recall_points)
    _areas_under_curves(labels, weights, counts, positives.astype(float), points, aps)
    return 100 * aps


@kernel
def _areas_under_curves(
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    positives: np.ndarray,
    recall_points: np.ndarray,
    areas: np.ndarray,
) -> None:
    """Measure each precision-recall curve, made non-increasing.

    The plain form is ``COCOeval.accumulate`` of pycocotools.
    """
    # These are the sums of weights up to each true positive of a class, from place 1 on.
    true_so_far, all_so_far = np.zeros((2, counts.max() + 2))
    for k, stop in enumerate(np.cumsum(counts)):
        for t in range(len(labels) if positives[k] else 0):
            own, found, true, seen = labels[t], 0, 0.0, 0.0
            for i in range(np.uint64(stop - counts[k]), np.uint64(stop)):
                # This has no branch, since none could be predicted. Only a TP keeps its place.
                true += weights[i] * (own[i] == TP)
                seen += weights[i] * (own[i] != IGNORED)
                true_so_far[found + 1], all_so_far[found + 1] = true, seen
                found += own[i] == TP
            area, precision, point = 0.0, 0.0, len(recall_points) - 1
            for place in range(found, 0, -1):
                lower = true_so_far[place - 1] / positives[k] if place > 1 else -1.0
                recall = true_so_far[place] / positives[k]
                precision = max(precision, true_so_far[place] / max(all_so_far[place], 1e-300))
                if not len(recall_points):
                    area += precision * (true_so_far[place] - true_so_far[place - 1])
                while point >= 0 and recall_points[point] > lower:
                    area += precision * (recall_points[point] <= recall)
                    point -= 1
            areas[t, k] = area / (len(recall_points) or positives[k])
