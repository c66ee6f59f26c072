"""A detector's features and TP labels in folds, and the networks that are trained on them."""

from collections.abc import Sequence

import numpy as np

from visctx import progress
from visctx.backend.threads import ordered_map
from visctx.bounds.rescoring import features
from visctx.bounds.rescoring.network import Network, training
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

#: A network is known by how many features it reads, and by the folds that it is not trained on.
NetworkKey = tuple[int, tuple[int, ...]]


class TrainingSet:
    """A detector's standardised features and TP labels, with its images divided into folds.

    Attributes
    ----------
    features : float32 array of shape (n_detections, n_features)
    fold : int array of shape (n_images,)
        The images of one group share a fold. With few groups, `n_folds` is lower than was asked.
    before : Ranking
        The detections in the order of their own scores.
    """

    def __init__(
        self, matcher: Matcher, *, iou: float, n_folds: int, min_folds: int, seed: int
    ) -> None:
        joined, detections = matcher.joined, matcher.joined.detections
        self.matcher, self.detections = matcher, detections
        self.iou, self.seed = check_iou(iou), seed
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
        self.before = Ranking(matcher, self.iou)
        self._rows = self._training_rows()

        self.scale = ScoreScale.of(detections.scores)
        self.logits = self.scale.to_logits(detections.scores)
        self.frequent = features.frequent_classes(detections.label, self.logits)
        raw = features.compute(joined.as_read, detections.label, self.logits, self.frequent)
        typical = raw[self._rows] if len(self._rows) else raw
        self.centre, spread = typical.mean(axis=0), typical.std(axis=0)
        self.spread = np.where(spread > 1e-4, spread, 1).astype(np.float32)
        # Class features are not scaled up, or the rare presence of a class would be an outlier.
        self.spread[len(spread) - len(features.CLASS_FEATURES) * len(self.frequent) :] = 1
        self.features = features.standardise(raw, self.centre, self.spread)

    def _training_rows(self) -> np.ndarray:
        """Thin out the long tail of weak detections by rank alone, which biases no probability."""
        kept = np.zeros(len(self.detections))  # each detection's probability of being kept
        for rows, positives in zip(self.matcher.ranked, self.matcher.joined.positives, strict=True):
            kept[rows] = np.minimum(_KEPT_PER_OBJECT * positives / np.arange(1, len(rows) + 1), 1)
        kept *= (self.before.tp_labels != IGNORED) * min(1, _MAX_ROWS / max(kept.sum(), 1))
        return np.flatnonzero(np.random.default_rng(self.seed).random(len(kept)) < kept)

    def train(self, keys: Sequence[NetworkKey], jobs: int | None) -> dict[NetworkKey, Network]:
        """Train one network for each key."""
        detections = self.detections
        frequency = np.bincount(detections.label, minlength=len(detections.class_names))
        inputs = np.minimum(np.argsort(np.argsort(-frequency, kind="stable")), _MAX_CLASS_INPUTS)

        def train_one(key: NetworkKey) -> Network:
            width, held_out = key
            rows = self._rows[~np.isin(self.fold[detections.image[self._rows]], held_out)]
            seed = int(np.random.SeedSequence([self.seed, *held_out]).generate_state(1)[0])
            label, is_tp = detections.label[rows], self.before.tp_labels[rows] == TP
            return Network.train(self.features[rows, :width], label, is_tp, inputs, seed=seed)

        networks = {}
        with training(), progress.task("Training", len(keys)) as advance:
            for key, network in zip(keys, ordered_map(train_one, keys, jobs), strict=True):
                networks[key] = network
                advance(1)
        return networks

    def predict(self, network: Network, fold: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a fold's detections, and a network's logits for them."""
        rows = np.flatnonzero(self.fold[self.detections.image] == fold)
        return rows, network.logits(self.features[rows], self.detections.label[rows])

    def ranking(self, scores: np.ndarray) -> Ranking:
        """Match the detections again, in the order of new scores."""
        return Ranking(self.matcher.reranked(scores), self.iou)

    def resampled_gains(
        self, rankings: Sequence[Ranking], images: np.ndarray, resamples: int
    ) -> np.ndarray:
        """Bootstrap each ranking's gain in AP, for a shape of (rankings, resamples, classes).

        Whole groups are resampled, from the images that the mask `images` picks.
        """
        units, rng = self.matcher.joined.units, np.random.default_rng(self.seed)
        drawn = np.unique(units[images])
        gains = np.empty((len(rankings), resamples, len(self.detections.class_names)))
        for draw in range(resamples):
            weight = np.zeros(units.max() + 1)
            weight[drawn] = resample_weights(len(drawn), 1, rng)[0]
            before, *after = (ranking.aps(weight[units]) for ranking in (self.before, *rankings))
            gains[:, draw] = np.array(after) - before
        return gains
