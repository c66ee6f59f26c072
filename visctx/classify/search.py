"""C and gamma, chosen by cross-validation over groups."""

import logging
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.backend.threads import one_blas_thread, ordered_map
from visctx.classify.kernel import gaussian, mean_distance
from visctx.classify.probabilities import DEFAULT_INVERSE_TEMPERATURE, fit_inverse_temperature
from visctx.classify.svm import fit_svm
from visctx.metrics.accuracy import mean_class_accuracy
from visctx.metrics.folds import grouped_folds

logger = logging.getLogger(__name__)

FOLDS = 5
CROSSED_FOLDS = 3  # of groups and of backgrounds, which makes nine
SEARCH_ROWS = 5_000
_TUNING_ROWS, _TUNING_CLASSES = 1_600, 160
# The grid, in order of preference among equals. Gamma is in units of 1 / mean squared distance.
GAMMAS = (1.0, 0.5, 2.0, 0.25, 4.0, 0.125, 8.0)
COSTS = (16.0, 4.0, 64.0, 1.0, 256.0)
_ABSENT = -1e3  # the score of a class that a fold's SVM has not seen


@dataclass(frozen=True)
class Hyperparameters:
    """What cross-validation chose, and the accuracy that it found."""

    cost: float  # LIBSVM's C, or 1 / penalty for ridge regression
    gamma: float  # of the kernel exp(-gamma * squared distance)
    inverse_temperature: float  # of the softmax that gives probabilities
    accuracy: float | None  # cross-validated; a little optimistic, as the best of several


@dataclass(frozen=True)
class Folds:
    """(training rows, held-out rows) pairs. A row is held out only if its class is learned."""

    pairs: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def over_groups(cls, labels: np.ndarray, groups: np.ndarray, seed: int) -> "Folds":
        fold = grouped_folds(labels, groups, FOLDS, seed)
        return cls._of(labels, [(fold != k, fold == k) for k in range(fold.max() + 1)])

    @classmethod
    def crossed(
        cls, labels: np.ndarray, groups: np.ndarray, background_fold: np.ndarray, seed: int
    ) -> "Folds":
        """Hold out some groups on some backgrounds, and train on neither. Each row has one turn.

        A row whose `background_fold` is -1 is kept out of training by its group alone.
        """
        fold, count = grouped_folds(labels, groups, CROSSED_FOLDS, seed), background_fold.max() + 1
        turn = np.where(background_fold < 0, np.arange(len(labels)) % count, background_fold)
        masks = [
            ((fold != i) & (background_fold != j), (fold == i) & (turn == j))
            for i, j in product(range(fold.max() + 1), range(count))
        ]
        return cls._of(labels, masks)

    @classmethod
    def _of(cls, labels: np.ndarray, masks: list[tuple[np.ndarray, np.ndarray]]) -> "Folds":
        pairs = []
        for training, tested in masks:
            learned = np.unique(labels[training])
            held_out = np.flatnonzero(tested & np.isin(labels, learned))
            if len(learned) > 1 and len(held_out):
                pairs.append((np.flatnonzero(training), held_out))
        # If only one class can be held out, always naming it would seem perfect.
        tested_classes = {label for _, held_out in pairs for label in labels[held_out].tolist()}
        return cls(pairs if len(tested_classes) > 1 else [])

    @property
    def held_out(self) -> np.ndarray:
        return np.concatenate([held_out for _, held_out in self.pairs])


def search_rows(labels: np.ndarray, seed: int, limit: int = SEARCH_ROWS) -> np.ndarray:
    """Return all rows, or `limit` of them drawn as evenly from the classes as their sizes allow."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(rank, kind="stable")[:limit]])


class TuningSet(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray  # of these rows, numbered anew from 0
    folds: Folds


def tuning_set(labels: np.ndarray, groups: np.ndarray, seed: int) -> TuningSet:
    """Return the rows on which `tuned` makes its choices.

    Where the classes are many, these rows are from a random part of them, so that each has several.
    """
    classes = np.random.default_rng(seed).permutation(labels.max() + 1)
    # A class of one row cannot be both learned and held out, so such classes come last.
    classes = classes[np.argsort(np.bincount(labels)[classes] < 2, kind="stable")]
    rows = np.flatnonzero(np.isin(labels, classes[:_TUNING_CLASSES]))
    rows = rows[search_rows(labels[rows], seed, _TUNING_ROWS)]
    numbers = np.unique(labels[rows], return_inverse=True)[1]
    return TuningSet(rows, numbers, Folds.over_groups(numbers, groups[rows], seed))


def warn_of_no_folds() -> None:
    logger.warning(
        "Fewer than two classes occur in several groups, so nothing can be cross-validated. The "
        "classifier takes default settings, and its probabilities are not calibrated. Add images."
    )


def _held_out_svm_scores(
    kernel: np.ndarray, labels: np.ndarray, folds: Folds, costs: list[float], jobs: int | None
) -> np.ndarray:
    """Return out-of-fold SVM scores, of shape (costs, rows of `folds.held_out`, classes)."""

    def score_fold(pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        # LIBSVM reads the kernel two classes at a time, which is faster if they lie together.
        train, test = pair[0][np.argsort(labels[pair[0]], kind="stable")], pair[1]
        train_kernel = kernel[train].take(train, axis=1).astype(float)
        scores = np.full((len(costs), len(test), labels.max() + 1), _ABSENT, np.float32)
        for out, cost in zip(scores, costs, strict=True):
            svm, support = fit_svm(train_kernel, labels[train], cost)
            out[:, np.unique(labels[train])] = svm.scores(kernel[test].take(train[support], axis=1))
        return scores

    with one_blas_thread():
        return np.concatenate(list(ordered_map(score_fold, folds.pairs, jobs)), axis=1)


def grid_search(
    distances: np.ndarray, labels: np.ndarray, folds: Folds, jobs: int | None
) -> Hyperparameters:
    """Try every gamma at a middling C, and then every C at the two best gammas."""
    unit = 1 / mean_distance(distances)
    if not folds.pairs:
        warn_of_no_folds()
        return Hyperparameters(COSTS[0], GAMMAS[0] * unit, DEFAULT_INVERSE_TEMPERATURE, None)

    expected, tried = labels[folds.held_out], {}

    def attempt(gamma: float, costs: tuple[float, ...]) -> None:
        kernel = gaussian(distances, gamma * unit)
        results = _held_out_svm_scores(kernel, labels, folds, list(costs), jobs)
        for cost, scores in zip(costs, results, strict=True):
            tried[gamma, cost] = mean_class_accuracy(expected, scores.argmax(axis=1)), scores
        advance(len(costs))

    def ranked() -> list[tuple[float, float]]:
        return sorted(tried, key=lambda point: -tried[point][0])

    with progress.task("Choosing C and gamma", len(GAMMAS) + 2 * (len(COSTS) - 1)) as advance:
        for gamma in GAMMAS:
            attempt(gamma, COSTS[:1])
        for gamma, _ in ranked()[:2]:
            attempt(gamma, COSTS[1:])
    gamma, cost = ranked()[0]
    accuracy, scores = tried[gamma, cost]
    return Hyperparameters(cost, gamma * unit, fit_inverse_temperature(scores, expected), accuracy)
