"""Standard average precision (AP), from 0 to 100."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.formats.joining.join import Source, join
from visctx.formats.sizes import Sizes
from visctx.metrics.matching import Matcher, check_iou
from visctx.metrics.rules import IGNORED, TP
from visctx.metrics.tabular import Tabular


class Ranking:
    """Every class's ranked detections at one IoU threshold, for AP under any image weights."""

    def __init__(self, matcher: Matcher, iou: float) -> None:
        self._objects, self._recall_points = matcher.joined.objects, matcher.rule.recall_points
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


def aps_50_95(matcher: Matcher) -> list[float | None]:
    """Return each class's mean AP over the rule's IoU thresholds, or None if the rule has none."""
    aps = [Ranking(matcher, iou).aps() for iou in matcher.rule.averaged_ious]
    labels = range(len(matcher.ranked))
    return [float(np.mean([ap[label] for ap in aps])) if aps else None for label in labels]


@dataclass(kw_only=True, eq=False)
class ClassAP:
    """One class's standard AP.

    Attributes
    ----------
    name : str
    positives, detections : int
        The number of objects to find, and of detections.
    ap : float
        AP at one IoU threshold, from 0 to 100.
    ap_50_95 : float or None
        Under the COCO rule, the mean AP over IoU 0.50, 0.55, ... 0.95.
    """

    name: str
    positives: int
    detections: int
    ap: float
    ap_50_95: float | None


def class_aps(matcher: Matcher, iou: float, averaged: list[float | None]) -> dict[int, ClassAP]:
    """Return the AP of each class that has positives, by label. `averaged` is `aps_50_95`."""
    joined, aps = matcher.joined, Ranking(matcher, iou).aps()
    return {
        label: ClassAP(
            name=joined.truth.class_names[label],
            positives=int(joined.positives[label]),
            detections=len(matcher.ranked[label]),
            ap=float(aps[label]),
            ap_50_95=averaged[label],
        )
        for label in np.flatnonzero(joined.positives).tolist()
    }


@dataclass(kw_only=True, eq=False, repr=False)
class APResult(Tabular):
    """A detector's standard AP. `to_pandas` gives one row per class.

    Attributes
    ----------
    iou : float
    classes : list of ClassAP
        The classes that have positives, in name order.
    settings : dict
        The inputs and the rule.
    """

    iou: float
    classes: Sequence[ClassAP]
    settings: dict[str, Any]

    @property
    def map(self) -> float:
        """The mean of the classes' standard AP at `iou`, from 0 to 100."""
        return float(np.mean([row.ap for row in self.classes]))

    @property
    def map_50_95(self) -> float | None:
        """COCO's main figure, the mean AP over IoU 0.50 to 0.95. None under the VOC rule."""
        aps = [row.ap_50_95 for row in self.classes if row.ap_50_95 is not None]
        return float(np.mean(aps)) if aps else None

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values, under the keys that ``visctx bound --json`` uses."""
        return {
            "iou": self.iou,
            "map": self.map,
            "map_50_95": self.map_50_95,
            "classes": self._rows(),
            "settings": self.settings,
            "visctx_version": __version__,
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [asdict(row) for row in self.classes]

    def __repr__(self) -> str:
        return f"<APResult: mAP {self.map:.2f} at IoU {self.iou:g}, {len(self.classes)} classes>"


def average_precision(
    truth: Source,
    detections: Source,
    *,
    iou: float = 0.5,
    rule: str | None = None,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    split: str | Path | None = None,
) -> APResult:
    """Compute a detector's standard AP, as pycocotools or the VOC development kit does.

    Parameters
    ----------
    truth, detections : path or Boxes
    iou : float
        The overlap, above 0 and up to 1, at which a detection matches an object.
    rule : {"coco", "voc"}, optional
        The default is the COCO rule for COCO and YOLO ground truth, and the VOC rule otherwise.
        The COCO rule samples precision at 101 recalls, and the VOC rule at every recall.
    images, sizes, split : optional
        As in `context_bound`.

    Returns
    -------
    APResult
        With `map`, `map_50_95` and each class's AP, all from 0 to 100.

    References
    ----------
    M. Everingham et al., "The PASCAL Visual Object Classes (VOC) Challenge", IJCV 88(2), 2010.

    Examples
    --------
    >>> import visctx
    >>> corners = [[0, 0, 9, 9], [20, 20, 40, 40]]
    >>> truth = visctx.Boxes.from_arrays(["a", "a"], ["cup", "cup"], corners)
    >>> detections = visctx.Boxes.from_arrays(["a"], ["cup"], [[0, 0, 9, 8]], [0.9])
    >>> visctx.average_precision(truth, detections)
    <APResult: mAP 50.00 at IoU 0.5, 1 classes>
    """
    iou = check_iou(iou)
    matcher = Matcher(join(truth, detections, images=images, sizes=sizes, split=split), rule)
    classes = list(class_aps(matcher, iou, aps_50_95(matcher)).values())
    return APResult(iou=iou, classes=classes, settings=matcher.settings | {"iou": iou})
