"""Standard average precision, from 0 to 100."""

import numpy as np

from visctx.bounds.matching import LEFT_OUT, TRUE, Matcher
from visctx.bounds.pairing import Pair, Rule

_COCO_RECALLS = np.linspace(0, 1, 101)


def average_precision(
    true: np.ndarray, positives: float, rule: Rule, weights: np.ndarray | None = None
) -> float:
    """AP of detections that are ranked best first: at 101 recalls (COCO) or all of them (VOC).

    `weights` counts each detection that many times, as a bootstrap does.
    """
    weights = np.ones(len(true)) if weights is None else weights
    gained, seen = weights[true], np.cumsum(weights)[true]
    found = np.cumsum(gained)
    precision = np.maximum.accumulate((found / np.maximum(seen, 1e-300))[::-1])[::-1]
    if rule == "voc":
        return float(100 * (gained * precision).sum() / positives)
    reached = np.searchsorted(found / positives, _COCO_RECALLS)
    return float(100 * np.append(precision, 0)[reached].mean())


def class_aps(pair: Pair, matcher: Matcher, marks: np.ndarray) -> np.ndarray:
    """Return each class's AP, and NaN for a class without positives."""
    aps = np.full(len(matcher.ranked), np.nan)
    for label, positives in enumerate(pair.positives):
        if positives:
            ranked = marks[matcher.ranked[label]]
            aps[label] = average_precision(ranked[ranked != LEFT_OUT] == TRUE, positives, pair.rule)
    return aps
