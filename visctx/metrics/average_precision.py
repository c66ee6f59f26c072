"""Standard average precision (AP), from 0 to 100."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.formats import notices
from visctx.formats.joining.classes import ClassMap
from visctx.formats.joining.join import Source
from visctx.formats.sizes import Sizes
from visctx.metrics.coco_summary import CocoSummary, coco_summary
from visctx.metrics.inputs import match_inputs
from visctx.metrics.matching import Matcher, check_iou
from visctx.metrics.ranking import Ranking
from visctx.metrics.tabular import Tabular

_ELEVEN_RECALLS = np.arange(11) / 10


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
        Under the COCO and LVIS rules, the mean AP over IoU 0.50, 0.55, ... 0.95.
    ap_11_point : float or None
        Under the VOC rule, the mean precision at 11 recalls, which papers on VOC2007 print.
    """

    name: str
    positives: int
    detections: int
    ap: float
    ap_50_95: float | None
    ap_11_point: float | None


def class_aps(matcher: Matcher, iou: float, coco: CocoSummary | None) -> dict[int, ClassAP]:
    """Return the AP of each class that has positives, by label."""
    joined, aps = matcher.joined, Ranking(matcher, [iou]).aps()
    sampled = None
    if matcher.rule.has_11_point_ap:
        sampled = Ranking(matcher, [iou], recall_points=_ELEVEN_RECALLS).aps()
    return {
        label: ClassAP(
            name=joined.truth.class_names[label],
            positives=int(joined.positives[label]),
            detections=len(matcher.ranked[label]),
            ap=float(aps[label]),
            ap_50_95=float(coco.class_aps[label]) if coco else None,
            ap_11_point=None if sampled is None else float(sampled[label]),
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
    coco : dict or None
        Under the COCO and LVIS rules, that benchmark's twelve figures: `ap`, `ap50`, `ap75`,
        `ap_small`, `ap_medium` and `ap_large`; the recalls `ar1`, `ar10` and `ar`, with 1, 10 and
        all detections that count per image and class; and `ar_small`, `ar_medium` and `ar_large`.
    settings : dict
        The inputs and the rule.
    notes : list of str
        Every notice that bears on these figures.
    """

    iou: float
    classes: Sequence[ClassAP]
    coco: dict[str, float | None] | None
    settings: dict[str, Any]
    notes: list[str] = field(default_factory=list)

    @property
    def map(self) -> float:
        """The mean of the classes' standard AP at `iou`, from 0 to 100."""
        return float(np.mean([row.ap for row in self.classes]))

    @property
    def map_50_95(self) -> float | None:
        """The main figure of COCO and LVIS, mAP over IoU 0.50 to 0.95. None under other rules."""
        aps = [row.ap_50_95 for row in self.classes if row.ap_50_95 is not None]
        return float(np.mean(aps)) if aps else None

    @property
    def map_11_point(self) -> float | None:
        """The mAP that papers on VOC2007 print. None unless the rule is VOC's."""
        aps = [row.ap_11_point for row in self.classes if row.ap_11_point is not None]
        return float(np.mean(aps)) if aps else None

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON values, under the keys that ``visctx bound --json`` uses."""
        return {
            "iou": self.iou,
            "map": self.map,
            "map_50_95": self.map_50_95,
            "map_11_point": self.map_11_point,
            "coco": self.coco,
            "classes": self._rows(),
            "notes": self.notes,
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
    max_detections: int | None = None,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    split: str | Path | None = None,
    class_map: ClassMap | None = None,
) -> APResult:
    """Compute a detector's standard AP, by the rule of COCO, VOC, LVIS or KITTI.

    Parameters
    ----------
    truth, detections : path or Boxes
    iou : float
        The overlap, above 0 and up to 1, at which a detection matches an object.
    rule, max_detections, images, sizes, split, class_map : optional
        As in `context_bound`.

    Returns
    -------
    APResult
        With `map`, `map_50_95`, `map_11_point`, `coco` and each class's AP, all from 0 to 100.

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
    with notices.collected() as notes:
        matcher = match_inputs(
            truth,
            detections,
            iou=iou,
            rule=rule,
            max_detections=max_detections,
            images=images,
            sizes=sizes,
            groups=None,
            needs_groups=False,
            split=split,
            class_map=class_map,
        )
    coco = coco_summary(matcher)
    return APResult(
        iou=iou,
        classes=list(class_aps(matcher, iou, coco).values()),
        coco=coco.figures if coco else None,
        settings=matcher.settings | {"iou": iou},
        notes=notes,
    )
