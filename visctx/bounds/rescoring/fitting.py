"""Fitting a rescorer, and choosing on held-out images which classes it may change."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.special import expit

from visctx.bounds.notes import note_score_cut
from visctx.bounds.rescoring.network import Network, training
from visctx.bounds.rescoring.rescorer import Rescorer
from visctx.bounds.rescoring.scores import Blend
from visctx.bounds.rescoring.training_set import EVERYTHING, NetworkKey, TrainingSet
from visctx.formats import notices
from visctx.formats.joining.classes import ClassMap
from visctx.formats.joining.join import Groups, Source
from visctx.formats.reading import describe_reading
from visctx.formats.sizes import Sizes
from visctx.metrics.inputs import match_inputs
from visctx.metrics.matching import check_iou

INNER_FOLDS = 4
_WEIGHTS = (0.4, 0.85)  # how far scores may move towards the network's
_MIN_SLOPE = 0.25
_RESAMPLES = 40
_MIN_OBJECTS = 50  # with fewer in all, a bootstrap cannot tell a gain from luck
# The standard errors by which the classes' total gain, or else one class's own, must exceed zero.
_TOTAL_EVIDENCE, _SINGLE_EVIDENCE = 1.5, 3.5


def fit_rescorer(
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
) -> Rescorer:
    """Learn new scores for a detector from its output on labelled images.

    Parameters
    ----------
    truth, detections : path or Boxes
        Use images that the detector was not trained on, and keep its low-scoring boxes.
    iou : float, optional
        The one overlap, above 0 and up to 1, at which AP is to rise. By default, it is the mean
        over 0.50 to 0.95 under the COCO and LVIS rules, and AP at 0.5 under the others.
    rule, max_detections, images, sizes, groups, split, class_map, seed, jobs : optional
        As in `context_bound`.

    Returns
    -------
    Rescorer
        It changes only the classes that held-out images show are likely to gain.

    References
    ----------
    The section "Rescoring" of the manual's page "The bound on context".

    Examples
    --------
    >>> import visctx
    >>> rescorer = visctx.fit_rescorer(*visctx.simulate(images=100, strays=3, planted=1))
    >>> rescorer.to_pandas().set_index("name")["rescored"].to_dict()["cup"]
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
        data = TrainingSet(matcher, iou=iou, n_folds=INNER_FOLDS, min_folds=2, seed=seed)
        networks = data.train([(EVERYTHING, (fold,)) for fold in range(data.n_folds)], jobs)
        with training():
            blend, gains = choose_blend(data, networks)
        if not blend.weight.any():
            notices.warn("No class gained on held-out images, so this rescorer changes no score.")
    joined = matcher.joined
    read = joined.as_read
    read_class = {label: k for k, label in enumerate(joined.label_of_read_class.tolist())}
    classes = [
        {
            "name": name,
            "written": read.class_names[read_class[k]] if k in read_class else name,
            "id": read.class_ids[read_class[k]] if k in read_class and read.class_ids else None,
            "inner_gain": None if np.isnan(gains[k]) else float(gains[k]),
        }
        for k, name in enumerate(joined.truth.class_names)
    ]
    return Rescorer(
        classes=classes,
        reading=describe_reading(read),
        settings=data.settings | {"largest_coordinates": read.xyxy[:, 2:].max(axis=0).tolist()},
        notes=notes,
        scale=data.scale,
        frequent_classes=data.frequent,
        centre=data.centre,
        spread=data.spread,
        priors=data.priors(),
        network=Network.mean(list(networks.values())),
        blend=blend,
    )


def choose_blend(
    data: TrainingSet, networks: Mapping[NetworkKey, Network], unseen: int | None = None
) -> tuple[Blend, np.ndarray]:
    """Return the best blend, and each class's held-out gain in AP.

    Each network is tested on the fold that it was not trained on. The fold `unseen` takes no part.
    """
    detections, logits = data.detections, np.zeros(len(data.detections))
    for key, network in networks.items():
        (fold,) = set(key[1]) - {unseen}
        rows, held_out = data.predict(network, key, fold)
        logits[rows] = held_out
    images = data.fold != unseen
    offset, slope = _linear_fit(data, logits, np.flatnonzero(images[detections.image]))
    blends = [Blend(offset, slope, np.full(len(slope), weight)) for weight in _WEIGHTS]
    scores = [b.scores(detections.scores, detections.label, logits, data.scale) for b in blends]
    rankings, before = [data.ranking(each) for each in scores], data.before.aps(images)
    gains = [ranking.aps(images) - before for ranking in rankings]
    best = int(np.argmax([np.nansum(gain) for gain in gains]))
    old, new = (
        data.resampled_aps(own, images, _RESAMPLES) for own in (data.before, rankings[best])
    )
    helped = _is_helped(gains[best], new - old)
    helped &= images[data.matcher.joined.objects.image].sum() >= _MIN_OBJECTS
    return Blend(offset, slope, helped * _WEIGHTS[best]), gains[best]


def _linear_fit(data: TrainingSet, logits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Regress the network's logit on the score's, per class, and return offsets and slopes.

    Detections are weighted by their score. A rare class's slope shrinks towards the pooled one.
    """
    label, n = data.detections.label[rows], len(data.detections.class_names)
    x, y, weight = data.logits[rows], logits[rows], expit(data.logits[rows]) + 1e-6
    total = np.maximum(np.bincount(label, weight, n), 1e-12)
    mean_x, mean_y = (np.bincount(label, weight * v, n) / total for v in (x, y))
    dx, dy = x - mean_x[label], y - mean_y[label]
    xx, xy = (np.bincount(label, weight * dx * d, n) for d in (dx, dy))
    pooled = xy.sum() / max(xx.sum(), 1e-12)
    slope = np.maximum((xy + 10 * pooled) / (xx + 10), _MIN_SLOPE)
    return mean_y - slope * mean_x, slope


def _is_helped(gain: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """Return which classes are likely to gain.

    One class's gain is a noisy guide. If the classes gain in total, each one's is shrunk towards
    the median, the more so the less they really differ (empirical Bayes).
    """
    gain, resampled = np.nan_to_num(gain), np.nan_to_num(resampled)
    variance = resampled.var(axis=0)
    changed = variance > 1e-12
    if not (changed.any() and gain.sum() > _TOTAL_EVIDENCE * resampled.sum(axis=1).std()):
        return changed & (gain > _SINGLE_EVIDENCE * np.sqrt(variance))
    typical = np.median(gain[changed])
    between = max(np.median((gain - typical)[changed] ** 2 - variance[changed]), typical**2 / 4)
    return changed & (gain * between + typical * variance > 0)
