"""C and gamma, chosen by cross-validation over groups."""

import logging
from dataclasses import dataclass

import numpy as np

from visctx import progress
from visctx.backend.threads import one_blas_thread, ordered_map
from visctx.classify.kernel import gaussian
from visctx.classify.probabilities import DEFAULT_SHARPNESS, fit_sharpness
from visctx.classify.svm import fit_svm
from visctx.metrics.accuracy import mean_class_accuracy
from visctx.metrics.folds import grouped_folds

logger = logging.getLogger(__name__)

FOLDS = 5
# In order of preference among equals. Gamma is a width over the mean squared distance.
WIDTHS = (1.0, 0.5, 2.0, 0.25, 4.0, 0.125, 8.0)
COSTS = (16.0, 4.0, 64.0, 1.0, 256.0)
_ABSENT = -1e3  # the score of a class that a fold's machine has not seen


@dataclass(frozen=True)
class Choice:
    cost: float  # LIBSVM's C
    gamma: float
    sharpness: float
    accuracy: float | None  # cross-validated; a little optimistic, as the best of several


@dataclass(frozen=True)
class Folds:
    """(training rows, held-out rows) pairs. A row is held out only if its class is learned."""

    pairs: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def over_groups(cls, labels: np.ndarray, groups: np.ndarray, seed: int) -> "Folds":
        fold, pairs = grouped_folds(labels, groups, FOLDS, seed), []
        for k in range(fold.max() + 1):
            learned = np.unique(labels[fold != k])
            held = np.flatnonzero((fold == k) & np.isin(labels, learned))
            if len(learned) > 1 and len(held):
                pairs.append((np.flatnonzero(fold != k), held))
        return cls(pairs)

    @property
    def held(self) -> np.ndarray:
        return np.concatenate([held for _, held in self.pairs])


def held_out_scores(
    kernel: np.ndarray, labels: np.ndarray, folds: Folds, costs: list[float], jobs: int | None
) -> np.ndarray:
    """Scores, (costs, rows of `folds.held`, classes), from machines that did not see the rows."""

    def score_fold(pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        train, held = pair
        inner = kernel[train].take(train, axis=1).astype(float)
        scores = np.full((len(costs), len(held), labels.max() + 1), _ABSENT, np.float32)
        for out, cost in zip(scores, costs, strict=True):
            svm, support = fit_svm(inner, labels[train], cost)
            out[:, np.unique(labels[train])] = svm.scores(kernel[held].take(train[support], axis=1))
        return scores

    with one_blas_thread():
        return np.concatenate(list(ordered_map(score_fold, folds.pairs, jobs)), axis=1)


def choose(distances: np.ndarray, labels: np.ndarray, folds: Folds, jobs: int | None) -> Choice:
    """Try every gamma at a middling C, and then every C at the two best gammas."""
    unit = 1 / (float(distances.mean(dtype=float)) or 1)
    if not folds.pairs:
        logger.warning(
            "No class occurs in two groups, so nothing can be cross-validated. C and gamma take "
            "default values and the probabilities are not calibrated. Add more photographs."
        )
        return Choice(COSTS[0], WIDTHS[0] * unit, DEFAULT_SHARPNESS, None)

    truth, tried = labels[folds.held], {}

    def attempt(width: float, costs: tuple[float, ...]) -> None:
        kernel = gaussian(distances, width * unit)
        results = held_out_scores(kernel, labels, folds, list(costs), jobs)
        for cost, scores in zip(costs, results, strict=True):
            tried[width, cost] = mean_class_accuracy(truth, scores.argmax(axis=1)), scores
        advance(len(costs))

    def ranked() -> list[tuple[float, float]]:
        return sorted(tried, key=lambda point: -tried[point][0])

    with progress.task("Choosing C and gamma", len(WIDTHS) + 2 * (len(COSTS) - 1)) as advance:
        for width in WIDTHS:
            attempt(width, COSTS[:1])
        for width, _ in ranked()[:2]:
            attempt(width, COSTS[1:])
    width, cost = ranked()[0]
    accuracy, scores = tried[width, cost]
    return Choice(cost, width * unit, fit_sharpness(scores, truth), accuracy)
