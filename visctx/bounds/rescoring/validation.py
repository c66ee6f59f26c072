"""What rescoring gains on images that it has not seen."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.backend.threads import ordered_map
from visctx.bounds.notes import note_score_cut
from visctx.bounds.rescoring.fitting import INNER_FOLDS, choose_blend
from visctx.bounds.rescoring.gains import Change, Gains
from visctx.bounds.rescoring.network import Network, training
from visctx.bounds.rescoring.training_set import (
    EVERYTHING,
    GEOMETRY,
    WITH_DUPLICATES,
    NetworkKey,
    TrainingSet,
)
from visctx.formats import notices
from visctx.formats.joining.classes import ClassMap
from visctx.formats.joining.join import Groups, Source
from visctx.formats.sizes import Sizes
from visctx.metrics.coco_summary import coco_summary
from visctx.metrics.inputs import match_inputs
from visctx.metrics.matching import Matcher, check_iou
from visctx.metrics.tabular import Tabular


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Tabular):
    """The cross-validated effect of rescoring, which `validate_rescorer` returns.

    `to_pandas` gives one row per class, and a last one for their mean.

    Attributes
    ----------
    map_before, map_after : float
        Standard mean AP at one IoU threshold, from 0 to 100.
    classes : list
        Per class, at that threshold: `name`, `ap_before`, `ap_after`, and `gain` with its 95
        percent interval from `low` to `high`. The gain is the sum of `geometry_gain`,
        `duplicates_gain` and `other_classes_gain`, of which the last two are `context_gain`.
    mean
        The same for the mean over classes.
    coco_classes, coco_mean : list and its mean, or None
        Under the COCO and LVIS rules, the same over IoU 0.50 to 0.95.
    coco_ap_before, coco_ap_after : float or None
        That mean's AP.
    coco_before, coco_after : dict or None
        COCO's twelve figures, as in the result of `average_precision`.
    scores : array of shape (n_detections,)
        Each detection's score from the rescorer that did not see its fold.
    settings : dict
    notes : list of str
        Every notice that bears on these figures.

    References
    ----------
    The manual's guide "Rescore a detector" explains how to read the figures.

    Examples
    --------
    >>> import visctx
    >>> visctx.validate_rescorer(*visctx.simulate(images=10)).to_pandas()["name"].tolist()
    ['chair', 'cup', 'plate', 'mean']
    """

    mean: Change
    classes: list[Change]
    coco_mean: Change | None
    coco_classes: list[Change] | None
    coco_before: dict[str, float | None] | None
    coco_after: dict[str, float | None] | None
    scores: np.ndarray
    matcher: Matcher  # of the detections as they were
    settings: dict[str, Any]
    notes: list[str]

    @property
    def map_before(self) -> float:
        return self.mean.ap_before

    @property
    def map_after(self) -> float:
        return self.mean.ap_after

    @property
    def coco_ap_before(self) -> float | None:
        return self.coco_mean.ap_before if self.coco_mean else None

    @property
    def coco_ap_after(self) -> float | None:
        return self.coco_mean.ap_after if self.coco_mean else None

    @property
    def fitted(self) -> tuple[str, Change, list[Change]]:
        """The thresholds that the fit was for, as text, and the mean's and the classes' changes."""
        if self.coco_mean and self.coco_classes and len(self.settings["fitted_ious"]) > 1:
            return "0.50:0.95", self.coco_mean, self.coco_classes
        return f"{self.settings['iou']:g}", self.mean, self.classes

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of ``visctx rescore validate --json``."""
        coco = None
        if self.coco_mean and self.coco_classes:
            figures = {"before": self.coco_before, "after": self.coco_after}
            coco = figures | _as_json(self.coco_mean, self.coco_classes)
        return {
            "map_before": self.map_before,
            "map_after": self.map_after,
            "coco_ap_before": self.coco_ap_before,
            "coco_ap_after": self.coco_ap_after,
            **_as_json(self.mean, self.classes),
            "coco": coco,
            "notes": self.notes,
            "settings": self.settings,
            "visctx_version": __version__,
        }

    def _rows(self) -> list[dict[str, Any]]:
        rows = [asdict(change) for change in (*self.classes, self.mean)]
        if self.coco_mean and self.coco_classes:
            for row, change in zip(rows, (*self.coco_classes, self.coco_mean), strict=True):
                row["coco"] = {key: own for key, own in asdict(change).items() if key != "name"}
        return rows

    def __repr__(self) -> str:
        return f"<Validation: mAP {self.map_before:.2f} before, {self.map_after:.2f} after>"


def _as_json(mean: Change, classes: list[Change]) -> dict[str, Any]:
    gains = {key: own for key, own in asdict(mean).items() if key.endswith(("gain", "low", "high"))}
    return gains | {"classes": [asdict(change) for change in classes]}


def validate_rescorer(
    truth: Source,
    detections: Source,
    *,
    rule: str | None = None,
    max_detections: int | None = None,
    iou: float | None = None,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
    class_map: ClassMap | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Validation:
    """Cross-validate `fit_rescorer` in five folds of images, or of `groups`.

    Each fold is rescored by a rescorer that the other four fitted, its choice of classes included.

    Parameters
    ----------
    truth, detections, iou
        As in `fit_rescorer`.
    rule, max_detections, images, sizes, groups, split, class_map, seed, jobs : optional
        As in `context_bound`.

    Returns
    -------
    Validation
        Standard AP before and after, from 0 to 100, and held-out scores of shape (n_detections,).

    References
    ----------
    The manual's page "The bound on context" says what the folds share, under "Rescoring".

    Examples
    --------
    >>> import visctx
    >>> result = visctx.validate_rescorer(*visctx.simulate(images=150, strays=4, planted=1))
    >>> result.map_after > result.map_before
    True
    """
    with notices.collected() as notes:
        matcher = match_inputs(
            truth,
            detections,
            iou=0.5 if iou is None else check_iou(iou),
            rule=rule,
            max_detections=max_detections,
            images=images,
            sizes=sizes,
            groups=groups,
            jobs=jobs,
            split=split,
            class_map=class_map,
        )
        note_score_cut(matcher.joined.detections)
        data = outer_folds(matcher, iou=iou, seed=seed)
    outcomes = held_out_scores(data, (GEOMETRY, WITH_DUPLICATES, EVERYTHING), jobs)
    scores, rescored = outcomes[-1]

    def changes(ious: Sequence[float]) -> tuple[Change, list[Change]]:
        return Gains(data, ious, [own for own, _ in outcomes], jobs).changes(rescored)

    mean, classes = changes([data.iou])
    averaged = matcher.rule.averaged_ious
    coco_mean, coco_classes = changes(averaged) if averaged else (None, None)
    before, after = (coco_summary(own, jobs) for own in (matcher, matcher.reranked(scores)))
    return Validation(
        mean=mean,
        classes=classes,
        coco_mean=coco_mean,
        coco_classes=coco_classes,
        coco_before=before.figures if before else None,
        coco_after=after.figures if after else None,
        scores=scores,
        matcher=matcher,
        settings=data.settings,
        notes=notes,
    )


def outer_folds(matcher: Matcher, *, iou: float | None, seed: int) -> TrainingSet:
    return TrainingSet(matcher, iou=iou, n_folds=INNER_FOLDS + 1, min_folds=3, seed=seed)


def held_out_scores(
    data: TrainingSet, widths: Sequence[int | None], jobs: int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Rescore each fold as the others would, from so many features, once for each of `widths`.

    Returns the scores of each run, and per fold which classes were rescored.
    """
    detections, folds = data.detections, range(data.n_folds)
    # A network trained without folds a and b serves twice: in the fit for a, and in that for b.
    keys: list[NetworkKey] = [(width, two) for width in widths for two in combinations(folds, 2)]
    networks = data.train(keys, jobs)

    def rescore(width: int | None, fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inner = {key: networks[key] for key in keys if key[0] == width and fold in key[1]}
        blend, _ = choose_blend(data, inner, unseen=fold)
        rows, logits = data.predict(Network.mean(list(inner.values())), (width, ()), fold)
        old, label = detections.scores[rows], detections.label[rows]
        return rows, blend.scores(old, label, logits, data.scale), blend.weight > 0

    outcomes = []
    with training():
        for width in widths:
            scores, rescored = detections.scores.copy(), []
            for rows, new, classes in ordered_map(partial(rescore, width), folds, jobs):
                scores[rows] = new
                rescored.append(classes)
            outcomes.append((scores, np.array(rescored)))
    return outcomes
