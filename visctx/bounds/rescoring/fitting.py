"""Fitting a rescorer, and choosing on held-out images which classes it may touch."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.bounds.rescoring.features import PER_WATCHED, Scale, cues, standardised, watched_classes
from visctx.bounds.rescoring.network import Network, training
from visctx.bounds.rescoring.rescorer import Blend, Rescorer
from visctx.errors import InputError
from visctx.formats.joining.pairing import Groups, Pair, Rule, Source, pair_up
from visctx.formats.sizes import Sizes
from visctx.metrics.average_precision import Ranking
from visctx.metrics.folds import grouped_folds
from visctx.metrics.intervals import resample_weights
from visctx.metrics.matching import LEFT_OUT, TRUE, Matcher, check_iou

logger = logging.getLogger(__name__)

INNER_FOLDS = 4
_WEIGHTS = (0.4, 0.8)  # how far scores may move towards the network's
_KEPT_PER_OBJECT = 3  # a class's best detections all train; later ones with falling probability
_MAX_ROWS = 150_000
_MAX_SLOTS = 100  # rarer classes share one input of the network
_MIN_SLOPE = 0.25
_RESAMPLES = 40
_MIN_OBJECTS = 50  # with fewer in all, a bootstrap cannot tell a gain from luck
# Standard errors by which the mean gain, or else one class's own, must exceed zero.
_MEAN_EVIDENCE, _LONE_EVIDENCE = 1.5, 3.5


def fit_rescorer(
    truth: Source,
    detections: Source,
    *,
    rule: Rule | None = None,
    iou: float = 0.5,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Rescorer:
    """Learn new scores for a detector from its output on labelled images.

    Use images that the detector was not trained on. The options are those of `context_bound`.
    """
    pair = pair_up(
        truth, detections, rule=rule, images=images, sizes=sizes, groups=groups, split=split
    )
    lesson = Lesson(pair, check_iou(iou), INNER_FOLDS, 2, seed)
    width, folds = lesson.cues.shape[1], range(lesson.n_folds)
    trained = lesson.train([(width, (fold,)) for fold in folds], jobs)
    networks = {fold: trained[width, (fold,)] for fold in folds}
    blend, gains = lesson.choose(networks)
    if not blend.weight.any():
        logger.warning("No class gained on held-out images, so this rescorer changes no score.")
    read = pair.as_read
    written = dict(zip(pair.class_of_read.tolist(), range(len(read.class_names)), strict=True))
    classes = [
        {
            "name": name,
            "written": read.class_names[written[k]] if k in written else name,
            "id": read.class_ids[written[k]] if k in written and read.class_ids else None,
            "inner_gain": None if np.isnan(gains[k]) else float(gains[k]),
        }
        for k, name in enumerate(pair.truth.class_names)
    ]
    reading = {"format": read.format, "relative": read.relative, "layout": read.given_layout}
    reading |= {"score_column": 2 if read.score_column == -5 else None, "keypoints": read.keypoints}
    return Rescorer(
        classes=classes,
        reading=reading,
        settings=lesson.settings,
        scale=lesson.scale,
        watched=lesson.watched,
        centre=lesson.centre,
        spread=lesson.spread,
        network=Network.mean(list(networks.values())),
        blend=blend,
    )


#: A network is known by how many cues it reads, and by the folds that it never saw.
Plan = tuple[int, tuple[int, ...]]


class Lesson:
    """A detector's cues and marks, with its images dealt into folds."""

    def __init__(self, pair: Pair, iou: float, n_folds: int, min_folds: int, seed: int) -> None:
        found, self.pair, self.iou, self.seed = pair.detections, pair, iou, seed
        if not len(found):
            raise InputError(f"{found.origin} has no detections, so there is nothing to rescore.")
        n_images, objects = len(found.image_names), pair.objects
        self.group = np.arange(n_images) if pair.group is None else pair.group
        # Each image counts as one more object, so that those without any are dealt as well.
        labels = np.append(np.full(n_images, -1), objects.label)
        units = np.append(self.group, self.group[objects.image])
        self.fold = grouped_folds(labels, units, n_folds, seed)[:n_images]
        self.n_folds = int(self.fold.max()) + 1
        if self.n_folds < min_folds:
            unit = "images" if pair.group is None else "groups"
            raise InputError(
                f"Rescoring is judged on held-out {unit}, so it needs at least {min_folds}, "
                f"and the truth has {self.group.max() + 1}. Give more."
            )
        self.scale = Scale.of(found.scores)
        self.logits = self.scale.to_logits(found.scores)
        self.watched = watched_classes(found.label, self.logits)
        raw = cues(pair.as_read, found.label, self.logits, self.watched)
        matcher = Matcher(pair)
        self.before = Ranking(pair, iou, matcher)
        self.marks = self.before.marks
        self._rows = self._sample(matcher)
        typical = raw[self._rows] if len(self._rows) else raw
        self.centre, spread = typical.mean(axis=0), typical.std(axis=0)
        self.spread = np.where(spread > 1e-4, spread, 1).astype(np.float32)
        # Not scaled up, or the rare presence of a class would be an outlier.
        self.spread[len(spread) - PER_WATCHED * len(self.watched) :] = 1
        self.cues = standardised(raw, self.centre, self.spread)
        frequency = np.bincount(found.label, minlength=len(found.class_names))
        self._slots = np.minimum(np.argsort(np.argsort(-frequency, kind="stable")), _MAX_SLOTS)

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.pair.settings, "iou": self.iou, "folds": self.n_folds, "seed": self.seed}

    def _sample(self, matcher: Matcher) -> np.ndarray:
        """Thin out the long tail of weak detections by rank alone, which biases no probability."""
        kept = np.zeros(len(self.marks))
        for rows, positives in zip(matcher.ranked, self.pair.positives, strict=True):
            kept[rows] = np.minimum(_KEPT_PER_OBJECT * positives / np.arange(1, len(rows) + 1), 1)
        kept *= (self.marks != LEFT_OUT) * min(1, _MAX_ROWS / max(kept.sum(), 1))
        return np.flatnonzero(np.random.default_rng(self.seed).random(len(kept)) < kept)

    def train(self, plans: Sequence[Plan], jobs: int | None) -> dict[Plan, Network]:
        found = self.pair.detections

        def train_one(plan: Plan) -> Network:
            width, unseen = plan
            rows = self._rows[~np.isin(self.fold[found.image[self._rows]], unseen)]
            seed = int(np.random.SeedSequence([self.seed, *unseen]).generate_state(1)[0])
            label, true = found.label[rows], self.marks[rows] == TRUE
            return Network.train(self.cues[rows, :width], label, true, self._slots, seed)

        networks = {}
        with training(), progress.task("Training", len(plans)) as advance:
            for plan, network in zip(plans, ordered_map(train_one, plans, jobs), strict=True):
                networks[plan] = network
                advance(1)
        return networks

    def ranking(self, scores: np.ndarray) -> Ranking:
        return Ranking(self.pair, self.iou, Matcher(self.pair, scores))

    def rows_of(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.fold[self.pair.detections.image] == fold)

    def choose(self, networks: Mapping[int, Network]) -> tuple[Blend, np.ndarray]:
        """Return the blend and each class's held-out gain, given each fold's unseen network.

        Only the folds named in `networks` take part.
        """
        found, logits = self.pair.detections, np.zeros(len(self.marks))
        for fold, network in networks.items():
            rows = self.rows_of(fold)
            logits[rows] = network.logits(self.cues[rows], found.label[rows])
        inside = np.isin(self.fold, list(networks))
        offset, slope = self._line(logits, np.flatnonzero(inside[found.image]))
        tried = [Blend(offset, slope, np.full(len(slope), weight)) for weight in _WEIGHTS]
        scores = [blend.scores(found.scores, found.label, logits, self.scale) for blend in tried]
        rankings, before = [self.ranking(s) for s in scores], self.before.aps(inside)
        gains = [ranking.aps(inside) - before for ranking in rankings]
        best = int(np.argmax([np.nansum(gain) for gain in gains]))
        helps = _helps(gains[best], self.resampled_gains([rankings[best]], inside, _RESAMPLES)[0])
        helps &= inside[self.pair.objects.image].sum() >= _MIN_OBJECTS
        return Blend(offset, slope, helps * _WEIGHTS[best]), gains[best]

    def _line(self, logits: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Regress the network's logit on the score's, per class, weighted by the score."""
        label, n = self.pair.detections.label[rows], len(self._slots)
        x, y, weight = self.logits[rows], logits[rows], expit(self.logits[rows]) + 1e-6
        total = np.maximum(np.bincount(label, weight, n), 1e-12)
        mean_x, mean_y = (np.bincount(label, weight * v, n) / total for v in (x, y))
        dx, dy = x - mean_x[label], y - mean_y[label]
        xx, xy = (np.bincount(label, weight * dx * d, n) for d in (dx, dy))
        pooled = xy.sum() / max(xx.sum(), 1e-12)
        slope = np.maximum((xy + 10 * pooled) / (xx + 10), _MIN_SLOPE)
        return mean_y - slope * mean_x, slope

    def resampled_gains(
        self, rankings: Sequence[Ranking], inside: np.ndarray, resamples: int
    ) -> np.ndarray:
        """Bootstrap the `inside` images by group, for a shape of (rankings, resamples, classes)."""
        units, rng = np.unique(self.group[inside]), np.random.default_rng(self.seed)
        gains = np.empty((len(rankings), resamples, len(self._slots)))
        for draw in range(resamples):
            weight = np.zeros(self.group.max() + 1)
            weight[units] = resample_weights(len(units), 1, rng)[0]
            before, *after = (r.aps(weight[self.group]) for r in (self.before, *rankings))
            gains[:, draw] = np.array(after) - before
        return gains


def _helps(gain: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """A class must gain. How clearly depends on how the other classes fare."""
    changed = np.abs(np.nan_to_num(gain)) > 1e-9
    gain, resampled = np.nan_to_num(gain), np.nan_to_num(resampled)
    error = resampled.std(axis=0)
    if changed.any() and gain.sum() > _MEAN_EVIDENCE * resampled.sum(axis=1).std():
        return changed & (gain > np.maximum(error - np.median(gain[changed]), 0))
    return changed & (gain > _LONE_EVIDENCE * error)
