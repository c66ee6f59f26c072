"""A detector's features and TP labels in folds, and the networks that are trained on them."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.bounds.rescoring import features
from visctx.bounds.rescoring.network import Network, training
from visctx.bounds.rescoring.priors import MAX_CONTEXT_CLASSES, Counts, Priors, estimate_priors
from visctx.bounds.rescoring.scenes import Scenes
from visctx.bounds.rescoring.scores import ScoreScale
from visctx.errors import InputError
from visctx.metrics.folds import grouped_folds
from visctx.metrics.intervals import resample_weights
from visctx.metrics.matching import Matcher, check_iou
from visctx.metrics.ranking import Ranking
from visctx.metrics.rules import IGNORED, TP

_KEPT_PER_OBJECT = 3  # this many of a class's best detections per object are all trained on
_MAX_ROWS = 150_000
_MAX_CLASS_INPUTS = 100  # rarer classes share one input of the network

_PRIOR_SPREAD = 0.5  # fixed, since a measured one would come from the held-out ground truth too
_LOGIT_GAIN = 3.0  # spares the score most of the shrinkage that the other features get

#: How many of the features a network reads, for each source of a gain with those before it.
GEOMETRY = len(features.GEOMETRY_FEATURES)
WITH_DUPLICATES = GEOMETRY + len(features.DUPLICATE_FEATURES)
EVERYTHING = None
#: A network is known by how many features it reads, and by the folds that it is not trained on.
NetworkKey = tuple[int | None, tuple[int, ...]]


class TrainingSet:
    """A detector's standardised features and TP labels, with its images divided into folds.

    Attributes
    ----------
    ious : tuple of float
        The thresholds of the AP that is to rise: `iou` if it is given, and else the rule's own.
    fold : int array of shape (n_images,)
        The images of one group share a fold. With few groups, `n_folds` is lower than was asked.
    before : Ranking
        The detections in the order of their own scores.
    """

    def __init__(
        self, matcher: Matcher, *, iou: float | None, n_folds: int, min_folds: int, seed: int
    ) -> None:
        joined, detections = matcher.joined, matcher.joined.detections
        self.matcher, self.detections = matcher, detections
        self.iou, self.seed = 0.5 if iou is None else check_iou(iou), seed
        self.ious = matcher.rule.averaged_ious * (iou is None) or (self.iou,)
        if not len(detections):
            raise InputError(f"{detections.origin} has no detections, so nothing can be rescored.")
        # Each image counts as one more object, so that images without objects get a fold too.
        labels = np.append(np.full(len(joined.units), -1), joined.objects.label)
        units = np.append(joined.units, joined.units[joined.objects.image])
        self.fold = grouped_folds(labels, units, n_folds, seed)[: len(joined.units)]
        self.n_folds = int(self.fold.max()) + 1
        if self.n_folds < min_folds:
            unit, fix = "images", "Give more."
            if joined.truth.image_groups is not None:
                unit, fix = "groups", "Give more, or --groups none if the images are independent."
            raise InputError(
                f"Rescoring is judged on held-out {unit}, so it needs at least {min_folds}, "
                f"and the ground truth has {joined.units.max() + 1}. {fix}"
            )
        self.settings = {**matcher.settings, "iou": self.iou, "folds": self.n_folds, "seed": seed}
        self.settings["fitted_ious"] = np.round(self.ious, 9).tolist()
        self.before = Ranking(matcher, self.ious)
        tp_labels = matcher.in_file_order(self.before.labels).T
        self._is_tp = tp_labels == TP
        self._rows = self._training_rows((tp_labels != IGNORED).any(axis=1))

        self.scale = ScoreScale.of(detections.scores)
        self.logits = self.scale.to_logits(detections.scores)
        self.frequent = features.frequent_classes(detections.label, self.logits)
        raw = features.compute(self._scenes(slice(None)), self.frequent)
        typical = raw[self._rows] if len(self._rows) else raw
        self.centre, spread = typical.mean(axis=0), typical.std(axis=0)
        self.spread = np.where(spread > 1e-4, spread, 1).astype(np.float32)
        self.spread[0] /= _LOGIT_GAIN
        self.spread[features.PRIOR_COLUMNS] = _PRIOR_SPREAD
        # Class features are not scaled up, or the rare presence of a class would be an outlier.
        self.spread[features.PRIOR_COLUMNS.stop :] = 1
        self._features = features.standardise(raw, self.centre, self.spread)

        self._context = features.frequent_classes(
            detections.label, self.logits, MAX_CONTEXT_CLASSES
        )
        folds = range(self.n_folds)
        self._counts = [Counts.of(joined.objects, self.fold == k, self._context) for k in folds]
        # In ranked order, so that the order of a file's rows has no effect on training.
        fold_of_row = self.fold[detections.image[matcher.order]]
        self._fold_rows = [matcher.order[fold_of_row == k] for k in folds]
        self._fold_scenes = cache(lambda fold: self._scenes(self._fold_rows[fold]))

    def _scenes(self, rows: np.ndarray | slice) -> Scenes:
        """Arrange detections in the units that they were read in, which `apply` sees too."""
        read, detections = self.matcher.joined.as_read, self.detections
        return Scenes.of(
            read.xyxy[rows],
            image=detections.image[rows],
            label=detections.label[rows],
            logits=self.logits[rows],
            relative=read.relative,
        )

    def priors(self, without: Collection[int] = ()) -> Priors:
        """Return the statistics of the ground truth in all folds but these."""
        parts = [own for fold, own in enumerate(self._counts) if fold not in without]
        nothing = Counts(*map(np.zeros_like, self._counts[0]))
        return estimate_priors(parts or [nothing], self._context)

    def _features_of(self, fold: int, kept: np.ndarray | slice, key: NetworkKey) -> np.ndarray:
        """Return the features of a fold's `kept` detections, as one network may see them.

        The priors leave out the folds that it must not know. They also leave out this one, or a
        training row's own objects would make its neighbours look more usual than new ones do.
        """
        (width, held_out), columns = key, features.PRIOR_COLUMNS
        values = self._features[self._fold_rows[fold][kept], :width]
        if width is EVERYTHING and len(values):
            raw = self.priors({fold, *held_out}).features(self._fold_scenes(fold))[kept]
            values[:, columns] = np.clip(raw / _PRIOR_SPREAD, -5, 5)
        return values

    def _training_rows(self, is_counted: np.ndarray) -> np.ndarray:
        """Thin out the long tail of weak detections by rank alone, which biases no probability."""
        kept = np.zeros(len(self.detections))  # each detection's probability of being kept
        for rows, positives in zip(self.matcher.ranked, self.matcher.joined.positives, strict=True):
            kept[rows] = np.minimum(_KEPT_PER_OBJECT * positives / np.arange(1, len(rows) + 1), 1)
        kept *= is_counted * min(1, _MAX_ROWS / max(kept.sum(), 1))
        order = self.matcher.order
        return order[np.random.default_rng(self.seed).random(len(kept)) < kept[order]]

    def train(self, keys: Sequence[NetworkKey], jobs: int | None) -> dict[NetworkKey, Network]:
        """Train one network for each key."""
        detections = self.detections
        frequency = np.bincount(detections.label, minlength=len(detections.class_names))
        inputs = np.minimum(np.argsort(np.argsort(-frequency, kind="stable")), _MAX_CLASS_INPUTS)

        def train_one(key: NetworkKey) -> Network:
            held_out = key[1]
            kept = {
                fold: np.isin(rows, self._rows)
                for fold, rows in enumerate(self._fold_rows)
                if fold not in held_out
            }
            x = np.vstack([self._features_of(fold, own, key) for fold, own in kept.items()])
            rows = np.concatenate([self._fold_rows[fold][own] for fold, own in kept.items()])
            seed = int(np.random.SeedSequence([self.seed, *held_out]).generate_state(1)[0])
            return Network.train(x, detections.label[rows], self._is_tp[rows], inputs, seed=seed)

        networks = {}
        with training(), progress.task("Training", len(keys)) as advance:
            for key, network in zip(keys, ordered_map(train_one, keys, jobs), strict=True):
                networks[key] = network
                advance(1)
        return networks

    def predict(
        self, network: Network, key: NetworkKey, fold: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a fold's detections, and the logits of the network with that key."""
        rows, values = self._fold_rows[fold], self._features_of(fold, slice(None), key)
        return rows, network.logits(values, self.detections.label[rows])

    def ranking(self, scores: np.ndarray) -> Ranking:
        """Match the detections again, in the order of new scores."""
        return Ranking(self.matcher.reranked(scores), self.ious)

    def resampled_aps(self, ranking: Ranking, images: np.ndarray, resamples: int) -> np.ndarray:
        """Bootstrap AP, for a shape of (resamples, classes). All rankings get the same resamples.

        Whole groups are resampled, from the images that the mask `images` picks.
        """
        units, rng = self.matcher.joined.units, np.random.default_rng(self.seed)
        drawn, weight, aps = np.unique(units[images]), np.zeros(units.max() + 1), []
        for _ in range(resamples):
            weight[drawn] = resample_weights(len(drawn), 1, rng)[0]
            aps.append(ranking.aps(weight[units]))
        return np.array(aps)
