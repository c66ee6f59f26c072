"""How much the blocks of context weigh beside the object's, chosen by cross-validation over groups.

The best of several settings looks better than it is, and context has more settings than the object
alone. So the gain from context is measured by nested cross-validation: each fold is scored under
the setting that the other folds choose among themselves.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.backend import memory
from visctx.backend.threads import one_blas_thread, ordered_map
from visctx.classify.calibration import Calibration
from visctx.classify.discriminant import Discriminant, Moments, Sums, solve
from visctx.classify.probabilities import held_out_loss
from visctx.classify.scaling import block_scaling
from visctx.classify.search import FOLDS, search_rows
from visctx.metrics.folds import grouped_folds

logger = logging.getLogger(__name__)

# The grid, in order of preference among equals. Each block's variances sum to 1.
CONTEXT_WEIGHTS = (0.0, 0.3, 1.0)
SHRINKAGES = (3e-3, 6e-4, 1.2e-4, 1.5e-2)
_MOST_COMPONENTS = 768  # of a block; a wider one is reduced to its principal components
_JUDGED_ROWS = 2000  # whose loss decides
_ABSENT = -1e3  # the score of a class that the training folds lack


class Setting(NamedTuple):
    weights: tuple[float, ...]  # by which each block is multiplied; the object's is 1
    shrinkage: float

    @property
    def has_context(self) -> bool:
        return any(self.weights[1:])


@dataclass(frozen=True)
class ContextFit:
    with_context: Discriminant
    object_alone: Discriminant
    setting: Setting
    held_out: np.ndarray  # the rows that cross-validation could score
    #: Each row's class in nested cross-validation, under each of the two classifiers.
    predicted_with_context: np.ndarray
    predicted_alone: np.ndarray


class _Trial(NamedTuple):
    """What cross-validation finds under one setting."""

    loss: float
    inner_losses: list[float]  # for each fold, that of cross-validation among the others
    predicted: np.ndarray  # each row's class, when its fold is held out


class _Reduction:
    """A block's scaling, and its principal components if it has many values for its rows."""

    def __init__(self, block: np.ndarray, seed: int) -> None:
        from sklearn.utils.extmath import randomized_svd

        self._scaling, self._axes = block_scaling(block), None
        self.values = self._scaling([block])
        if (count := min(len(block), _MOST_COMPONENTS)) < block.shape[1]:
            self._axes = randomized_svd(self.values, count, n_iter=1, random_state=seed)[2].T
            self.values = self.values @ self._axes

    def undo(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return coefficients and intercepts that give the same scores from unreduced values."""
        coefficients = coefficients if self._axes is None else self._axes @ coefficients
        coefficients = self._scaling.gain[:, None] * coefficients
        return coefficients, -self._scaling.offset @ coefficients


class _CrossValidation:
    """The moments of the rows without any one or two folds, from one pass over the rows."""

    def __init__(self, blocks: list[np.ndarray], labels: np.ndarray, fold: np.ndarray, seed: int):
        self._values, self._widths = np.hstack(blocks), [block.shape[1] for block in blocks]
        self._labels, self._fold, self.folds = labels, fold, range(fold.max() + 1)
        self._judged = search_rows(labels, seed, _JUDGED_ROWS)
        # A large class counts more towards the covariance than a small one, but not in proportion.
        weights = 1 / np.sqrt(np.bincount(labels))
        sums = [Sums.of(self._values[fold == k], labels[fold == k], weights) for k in self.folds]
        self._moments = {
            left_out: Moments.of([sums[k] for k in self.folds if k not in left_out], weights)
            for count in (0, 1, 2)[: len(sums)]  # at least one fold is left
            for left_out in combinations(self.folds, count)
        }

    def solve(self, setting: Setting, left_out: tuple[int, ...] = ()) -> tuple[np.ndarray, ...]:
        # Multiplying a block by a weight is the same as dividing its shrinkage by the square.
        with np.errstate(divide="ignore"):
            shrinkage = setting.shrinkage / np.square(setting.weights)
        return solve(self._moments[left_out], np.repeat(shrinkage, self._widths))

    def scores(self, setting: Setting, left_out: tuple[int, ...], rows: np.ndarray) -> np.ndarray:
        """Score rows with the classifier that has not seen the folds `left_out`."""
        scores = np.full((len(rows), self._labels.max() + 1), _ABSENT, np.float32)
        if left_out in self._moments and len(classes := self._moments[left_out].classes) > 1:
            coefficients, intercepts = self.solve(setting, left_out)
            scores[:, classes] = self._values[rows] @ coefficients + intercepts
        return scores

    def held_out_scores(self, setting: Setting) -> np.ndarray:
        rows = [np.flatnonzero(self._fold == k) for k in self.folds]
        scores = [self.scores(setting, (k,), rows[k]) for k in self.folds]
        return np.concatenate(scores)[np.argsort(np.concatenate(rows))]

    def trial(self, setting: Setting) -> _Trial:
        judged, fold = self._judged, self._fold[self._judged]
        outer = self.held_out_scores(setting)
        # inner[k] has the scores by which fold k's setting is chosen: those of the other folds'
        # rows, from classifiers that have seen neither that row's fold nor k. So the classifier
        # without j and k scores the rows of j for k, and those of k for j.
        inner = np.full((len(self.folds), len(judged), outer.shape[1]), _ABSENT, np.float32)
        for j, k in combinations(self.folds, 2):
            places = np.flatnonzero((fold == j) | (fold == k))
            chosen_for = np.where(fold[places] == j, k, j)
            inner[chosen_for, places] = self.scores(setting, (j, k), judged[places])
        losses = [self._loss(scores) for scores in (outer[judged], *inner)]
        return _Trial(losses[0], losses[1:], outer.argmax(axis=1))

    def _loss(self, scores: np.ndarray) -> float:
        labels = self._labels[self._judged]
        scored = _scored_rows(scores, labels)
        return held_out_loss(scores[scored], labels[scored]) if len(scored) else 0.0


def _scored_rows(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the rows whose class their classifier had learned."""
    return np.flatnonzero(scores[np.arange(len(labels)), labels] > _ABSENT)


def fit_with_context(
    blocks: Sequence[np.ndarray],
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    seed: int = 0,
    jobs: int | None = None,
) -> ContextFit:
    """Fit a discriminant on all blocks, and one on the first, which describes the object.

    `labels` are numbered from 0, with none left out. The rows of a group stay in one fold.
    """
    weights = product([1.0], *[CONTEXT_WEIGHTS] * (len(blocks) - 1))
    settings = [Setting(*own) for own in product(weights, SHRINKAGES)]
    without_context = [setting for setting in settings if not setting.has_context]
    fold, trial_bytes = grouped_folds(labels, groups, FOLDS, seed), _check_memory(blocks, labels)
    reductions = [_Reduction(block, seed) for block in blocks]
    validation = _CrossValidation([own.values for own in reductions], labels, fold, seed)

    trials = {}
    with one_blas_thread(), progress.task("Weighing the context", len(settings)) as advance:
        results = ordered_map(validation.trial, settings, jobs, bytes_each=trial_bytes)
        for setting, trial in zip(settings, results, strict=True):
            trials[setting] = trial
            advance(1)

    def nested_predictions(allowed: list[Setting]) -> np.ndarray:
        chosen = [min(allowed, key=lambda s: trials[s].inner_losses[k]) for k in validation.folds]
        return np.choose(fold, [trials[setting].predicted for setting in chosen])

    def discriminant(setting: Setting, held_out: np.ndarray) -> Discriminant:
        coefficients, intercepts = validation.solve(setting)
        parts = np.split(coefficients, np.cumsum([own.values.shape[1] for own in reductions[:-1]]))
        undone = [own.undo(part) for own, part in zip(reductions, parts, strict=True)]
        scores = validation.held_out_scores(setting)
        return Discriminant(
            coefficients=np.concatenate([own for own, _ in undone], dtype=np.float32),
            intercepts=intercepts + sum(own for _, own in undone),
            calibration=Calibration.fit(scores[held_out], labels[held_out]),
        )

    best, best_alone = (
        min(own, key=lambda s: trials[s].loss) for own in (settings, without_context)
    )
    held_out = _scored_rows(validation.held_out_scores(best_alone), labels)
    if not len(held_out):
        logger.warning(
            "No class occurs in two groups, so nothing can be cross-validated. The context is not "
            "used and the probabilities are not calibrated. Add more images."
        )
    return ContextFit(
        with_context=discriminant(best, held_out),
        object_alone=discriminant(best_alone, held_out),
        setting=best,
        held_out=held_out,
        predicted_with_context=nested_predictions(settings),
        predicted_alone=nested_predictions(without_context),
    )


def _check_memory(blocks: Sequence[np.ndarray], labels: np.ndarray) -> int:
    """Refuse a fit that would not have room, and return the bytes of one trial."""
    rows, classes = len(labels), int(labels.max()) + 1
    width = sum(min(block.shape[1], rows, _MOST_COMPONENTS) for block in blocks)
    trial = 8 * width**2 + 4 * classes * (3 * rows + 12 * min(rows, _JUDGED_ROWS))
    shared = 100 * width * (width + classes) + 2 * sum(block.nbytes for block in blocks)
    memory.require(
        shared + trial + 32 * rows * classes,
        task=f"Training on {rows:,} rows of {classes:,} classes",
        fix="train on fewer rows",
    )
    return trial
