"""Standard average precision, from 0 to 100."""

import numpy as np

from visctx.formats.joining.pairing import Pair, Rule
from visctx.metrics.matching import LEFT_OUT, TRUE, Matcher

_COCO_RECALLS = np.linspace(0, 1, 101)


def average_precision(true: np.ndarray, positives: float, rule: Rule, weights: np.ndarray) -> float:
    """AP of detections that are ranked best first: at 101 recalls (COCO) or all of them (VOC).

    Each detection counts `weights` times, as in a bootstrap.
    """
    gained, seen = weights[true], np.cumsum(weights)[true]
    found = np.cumsum(gained)
    precision = np.maximum.accumulate((found / np.maximum(seen, 1e-300))[::-1])[::-1]
    if rule == "voc":
        return float(100 * (gained * precision).sum() / positives)
    reached = np.searchsorted(found / positives, _COCO_RECALLS)
    return float(100 * np.append(precision, 0)[reached].mean())


class Ranking:
    """Every class's marked detections in the order of some scores, by default their own."""

    def __init__(self, pair: Pair, iou: float, matcher: Matcher | None = None) -> None:
        matcher = matcher or Matcher(pair)
        self._pair, self.marks = pair, matcher.marks(iou)
        counted = [rows[self.marks[rows] != LEFT_OUT] for rows in matcher.ranked]
        self._classes = [(self.marks[r] == TRUE, pair.detections.image[r]) for r in counted]

    def aps(self, image_weights: np.ndarray | None = None) -> np.ndarray:
        """Return each class's AP, NaN without positives, counting each image by its weight."""
        objects = self._pair.objects
        weights = np.ones(len(objects.image_names))
        weights *= 1 if image_weights is None else image_weights
        positives = np.bincount(objects.label, weights[objects.image], len(self._classes))
        return np.array(
            [
                average_precision(true, n, self._pair.rule, weights[image]) if n else np.nan
                for (true, image), n in zip(self._classes, positives, strict=True)
            ]
        )
