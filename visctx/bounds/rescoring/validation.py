"""What rescoring gains on images that it has not seen."""

from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from visctx import __version__
from visctx.backend.threads import ordered_map
from visctx.bounds.rescoring.features import OWN_FEATURES
from visctx.bounds.rescoring.fitting import INNER_FOLDS, choose_blend
from visctx.bounds.rescoring.network import Network, training
from visctx.bounds.rescoring.training_set import NetworkKey, TrainingSet
from visctx.formats import notices
from visctx.formats.joining.classes import ClassMap
from visctx.formats.joining.join import Groups, Source
from visctx.formats.sizes import Sizes
from visctx.metrics.average_precision import aps_50_95
from visctx.metrics.inputs import match_inputs
from visctx.metrics.intervals import interval
from visctx.metrics.matching import Matcher, check_iou
from visctx.metrics.tabular import Tabular

_RESAMPLES = 500


@dataclass(frozen=True, kw_only=True)
class Change:
    """AP before and after rescoring, with paired 95 percent intervals over images or groups.

    `context_gain` is the gain minus that of a rescorer that sees only score and geometry.
    """

    name: str
    ap_before: float
    ap_after: float
    gain: float
    low: float
    high: float
    context_gain: float
    context_low: float
    context_high: float
    folds_rescored: int  # in the other folds, the fit chose to keep the scores


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Validation(Tabular):
    """The cross-validated effect of rescoring, which `validate_rescorer` returns.

    `to_pandas` gives one row per class, and a last one for their mean.

    Attributes
    ----------
    map_before, map_after : float
        Standard mean AP, from 0 to 100.
    coco_ap_before, coco_ap_after : float or None
        Under the COCO and LVIS rules, the same over IoU 0.50 to 0.95.
    classes : list
        Per class: `name`, `ap_before`, `ap_after`, and `gain` with its 95 percent interval from
        `low` to `high`. `context_gain` is the part that score and geometry alone do not give.
    mean
        The same for the mean over classes.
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
    scores: np.ndarray
    coco_ap_before: float | None
    coco_ap_after: float | None
    settings: dict[str, Any]
    notes: list[str]

    @property
    def map_before(self) -> float:
        return self.mean.ap_before

    @property
    def map_after(self) -> float:
        return self.mean.ap_after

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON of ``visctx rescore validate --json``."""
        gains = {k: v for k, v in asdict(self.mean).items() if k.endswith(("gain", "low", "high"))}
        return {
            "map_before": self.map_before,
            "map_after": self.map_after,
            "coco_ap_before": self.coco_ap_before,
            "coco_ap_after": self.coco_ap_after,
            **gains,
            "classes": [asdict(change) for change in self.classes],
            "notes": self.notes,
            "settings": self.settings,
            "visctx_version": __version__,
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [asdict(change) for change in (*self.classes, self.mean)]

    def __repr__(self) -> str:
        return f"<Validation: mAP {self.map_before:.2f} before, {self.map_after:.2f} after>"


def validate_rescorer(
    truth: Source,
    detections: Source,
    *,
    rule: str | None = None,
    max_detections: int | None = None,
    iou: float = 0.5,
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
            iou=check_iou(iou),
            rule=rule,
            max_detections=max_detections,
            images=images,
            sizes=sizes,
            groups=groups,
            jobs=jobs,
            split=split,
            class_map=class_map,
        )
    joined = matcher.joined
    data = TrainingSet(matcher, iou=iou, n_folds=INNER_FOLDS + 1, min_folds=3, seed=seed)
    # Everything runs twice: with all features, and with score and geometry alone.
    widths = (data.features.shape[1], len(OWN_FEATURES))
    # A network trained without folds a and b serves twice: in the fit for a, and in that for b.
    held_out = list(combinations(range(data.n_folds), 2))
    networks = data.train([(width, folds) for width in widths for folds in held_out], jobs)
    with training():
        outcomes = list(ordered_map(lambda w: _held_out_scores(data, networks, w), widths, jobs))
    rankings = [data.ranking(scores) for scores, _ in outcomes]
    resampled = data.resampled_gains(rankings, np.ones(len(data.fold), dtype=bool), _RESAMPLES)
    aps = np.array([ranking.aps() for ranking in (data.before, *rankings)])
    scores, rescored = outcomes[0]

    def change(name: str, labels: np.ndarray) -> Change:
        before, after, without_context = aps[:, labels].mean(axis=1).tolist()
        draws = resampled[..., labels]
        # A resample in which these classes have no objects is left out.
        full, own = np.nanmean(draws[:, ~np.isnan(draws[0]).all(axis=1)], axis=2)
        (low, high), (context_low, context_high) = interval(full), interval(full - own)
        return Change(
            name=name,
            ap_before=before,
            ap_after=after,
            gain=after - before,
            low=low,
            high=high,
            context_gain=after - without_context,
            context_low=context_low,
            context_high=context_high,
            folds_rescored=int(rescored[:, labels].any(axis=1).sum()),
        )

    scored = np.flatnonzero(joined.positives)
    classes = [change(joined.truth.class_names[k], np.array([k])) for k in scored]
    return Validation(
        mean=change("mean", scored),
        classes=classes,
        scores=scores,
        coco_ap_before=_map_50_95(matcher),
        coco_ap_after=_map_50_95(matcher.reranked(scores)),
        settings=data.settings,
        notes=notes,
    )


def _map_50_95(matcher: Matcher) -> float | None:
    aps = [ap for ap in aps_50_95(matcher) if ap is not None]
    return float(np.nanmean(aps)) if aps else None


def _held_out_scores(
    data: TrainingSet, networks: dict[NetworkKey, Network], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the held-out scores, and per fold which classes were rescored."""
    detections = data.detections
    scores, rescored = detections.scores.copy(), []
    for fold in range(data.n_folds):
        others = [k for k in range(data.n_folds) if k != fold]
        inner = {k: networks[width, (min(k, fold), max(k, fold))] for k in others}
        blend, _ = choose_blend(data, inner)
        rows, logits = data.predict(Network.mean(list(inner.values())), fold)
        scores[rows] = blend.scores(scores[rows], detections.label[rows], logits, data.scale)
        rescored.append(blend.weight > 0)
    return scores, np.array(rescored)
