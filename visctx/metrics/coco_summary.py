"""The twelve figures of the COCO benchmark, from 0 to 100."""

from typing import NamedTuple

import numpy as np

from visctx.annotations.keys import class_keys, rank_among_equals
from visctx.backend.threads import ordered_map
from visctx.metrics.matching import AreaRange, Matcher
from visctx.metrics.ranking import Ranking
from visctx.metrics.rules import TP

SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
#: The first six figures, as papers head their columns.
AP_NAMES = {"ap": "AP", "ap50": "AP50", "ap75": "AP75"} | {f"ap_{size}": size for size in SIZES}


class CocoSummary(NamedTuple):
    #: In the order in which pycocotools prints them. A size that has no objects, or is unknown
    #: because boxes are relative, has None.
    figures: dict[str, float | None]
    class_aps: np.ndarray  # over IoU 0.50 to 0.95, and NaN for a class without objects


def coco_summary(matcher: Matcher, jobs: int | None = None) -> CocoSummary | None:
    """Return None under a rule that does not average over IoU thresholds."""
    if not (ious := matcher.rule.averaged_ious):
        return None
    detections = matcher.joined.detections
    ranges = {"all": None} | ({} if detections.relative else SIZES)

    def measure(areas: AreaRange | None) -> tuple[Ranking, np.ndarray]:
        ranking = Ranking(matcher, ious, areas=areas)
        return ranking, ranking.aps_by_threshold()

    measured = dict(zip(ranges, ordered_map(measure, ranges.values(), jobs), strict=True))
    label, aps = detections.label[matcher.order], measured["all"][1]

    def recall(size: str, is_counted: np.ndarray | bool = True) -> float | None:
        ranking = measured[size][0]
        found = (ranking.labels == TP).sum(axis=0, dtype=np.int8) * is_counted
        with np.errstate(invalid="ignore"):
            shares = np.bincount(label, found, aps.shape[1]) / len(ious) / ranking.positives
        return _mean(100 * shares)

    rank = rank_among_equals(class_keys(detections)[matcher.order])
    figures = {
        "ap": _mean(aps),
        "ap50": _mean(aps[np.isclose(ious, 0.5)]),
        "ap75": _mean(aps[np.isclose(ious, 0.75)]),
        **{f"ap_{size}": _mean(measured[size][1]) if size in ranges else None for size in SIZES},
        "ar1": recall("all", rank < 1),
        "ar10": recall("all", rank < 10),
        "ar": recall("all"),
        **{f"ar_{size}": recall(size) if size in ranges else None for size in SIZES},
    }
    return CocoSummary(figures, aps.mean(axis=0))


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None
