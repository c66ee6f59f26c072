"""Kernel ridge regression on the class indicators: one linear system serves all classes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from visctx import progress
from visctx.backend.threads import one_blas_thread, ordered_map
from visctx.classify.kernel import gaussian, mean_distance
from visctx.classify.probabilities import fit_inverse_temperature, held_out_loss
from visctx.classify.search import GAMMAS, Folds, Hyperparameters, warn_of_no_folds
from visctx.metrics.accuracy import mean_class_accuracy

PENALTIES = (0.1, 0.03, 0.3, 0.01, 1.0)  # in order of preference among equals
_DEFAULT_INVERSE_TEMPERATURE = 10.0  # gives 99% to a lead of half the scores' range
_ROWS_OF_THE_DEFAULT = 10  # it counts as much as this many held-out rows
_LEAST_PENALTY = 1e-3  # of any row; far above the rounding of a float32 kernel


@dataclass(frozen=True)
class Ridge:
    coefficients: np.ndarray  # (classes, training rows or landmarks)

    @property
    def classes(self) -> int:
        return len(self.coefficients)

    def scores(self, kernel: np.ndarray) -> np.ndarray:
        return kernel @ self.coefficients.T


def ridge_bytes(rows: int, classes: int) -> int:
    """Return the memory that `solve_ridge` takes: the system, its factor, and NumPy's copy."""
    return 3 * 8 * rows * (rows + classes)


def solve_ridge(kernel: np.ndarray, labels: np.ndarray, classes: int, penalty: float) -> Ridge:
    """Solve ``(K + penalty / w) a = Y`` for the kernel K and the class indicators Y.

    A row's weight w is inverse to the size of its class, so that all classes weigh the same.
    """
    from scipy.linalg import cho_solve

    counts = np.bincount(labels)
    penalties = penalty * counts[labels] / counts[counts > 0].mean()
    system = kernel.astype(float)
    system[np.diag_indices(len(labels))] += np.maximum(penalties, _LEAST_PENALTY)
    # Unlike SciPy's factorisation, NumPy's lets other threads run.
    upper = np.linalg.cholesky(system.T).T
    indicators = labels[:, None] == np.arange(classes)
    return Ridge(cho_solve((upper, False), indicators.astype(float), check_finite=False).T)


def held_out_scores(
    kernel: np.ndarray, labels: np.ndarray, folds: Folds, penalty: float, jobs: int | None
) -> np.ndarray:
    """Return out-of-fold scores, of shape (rows of `folds.held_out`, classes)."""
    classes = int(labels.max()) + 1

    def score_fold(pair: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        train, test = pair
        ridge = solve_ridge(kernel[train].take(train, axis=1), labels[train], classes, penalty)
        return ridge.scores(kernel[test].take(train, axis=1))

    with one_blas_thread():
        each = ridge_bytes(len(labels), classes)
        return np.concatenate(list(ordered_map(score_fold, folds.pairs, jobs, bytes_each=each)))


def held_out_losses(
    trials: Iterable[tuple[np.ndarray, float, float]],
    labels: np.ndarray,
    folds: Folds,
    jobs: int | None,
) -> list[float]:
    """Return the cross-validated log loss of each trial: squared distances, gamma and penalty.

    Gamma is in units of 1 / mean squared distance.
    """

    def loss(trial: tuple[np.ndarray, float, float]) -> float:
        distances, gamma, penalty = trial
        kernel = gaussian(distances, gamma / mean_distance(distances))
        scores = held_out_scores(kernel, labels, folds, penalty, jobs=1)
        return held_out_loss(scores, labels[folds.held_out])

    each = ridge_bytes(len(labels), int(labels.max()) + 1)
    return list(ordered_map(loss, trials, jobs, bytes_each=each))


def search_ridge(
    distances: np.ndarray, labels: np.ndarray, folds: Folds, jobs: int | None
) -> Hyperparameters:
    """Try every gamma at a middling penalty, and then every penalty at the best gamma."""
    gamma, penalty = GAMMAS[0], PENALTIES[0]
    if folds.pairs:
        with progress.task("Choosing gamma and the penalty", 2) as advance:
            trials = [(distances, own, penalty) for own in GAMMAS]
            losses = held_out_losses(trials, labels, folds, jobs)
            gamma = GAMMAS[np.argmin(losses)]
            advance(1)
            trials = [(distances, gamma, own) for own in PENALTIES[1:]]
            losses = [min(losses), *held_out_losses(trials, labels, folds, jobs)]
            penalty = PENALTIES[np.argmin(losses)]
            advance(1)
    unit = 1 / mean_distance(distances)
    return Hyperparameters(1 / penalty, gamma * unit, _DEFAULT_INVERSE_TEMPERATURE, None)


def fit_ridge(
    kernel: np.ndarray, labels: np.ndarray, folds: Folds, chosen: Hyperparameters, jobs: int | None
) -> tuple[Ridge, Hyperparameters]:
    """Fit on all rows, and calibrate the probabilities on the folds."""
    if folds.pairs:
        scores = held_out_scores(kernel, labels, folds, 1 / chosen.cost, jobs)
        expected = labels[folds.held_out]
        # A few rows can seem to call for any temperature, so it is drawn towards the default.
        trust = len(expected) / (len(expected) + _ROWS_OF_THE_DEFAULT)
        fitted = fit_inverse_temperature(scores, expected)
        chosen = replace(
            chosen,
            inverse_temperature=fitted**trust * chosen.inverse_temperature ** (1 - trust),
            accuracy=mean_class_accuracy(expected, scores.argmax(axis=1)),
        )
    else:
        warn_of_no_folds()
    with one_blas_thread():
        return solve_ridge(kernel, labels, int(labels.max()) + 1, 1 / chosen.cost), chosen
