"""Kernel ridge regression on a sample of the rows (Nystrom), for very large sets."""

import logging
from dataclasses import replace

import numpy as np

from visctx import progress
from visctx.backend import Backend
from visctx.classify.kernel import DistancesTo, by_rows, gaussian
from visctx.classify.probabilities import fit_inverse_temperature
from visctx.classify.ridge import Ridge
from visctx.classify.scaling import chunks
from visctx.classify.search import FOLDS, Folds, Hyperparameters
from visctx.metrics.accuracy import mean_class_accuracy

logger = logging.getLogger(__name__)

LANDMARKS = 8192
_PENALTIES = (0.1, 1.0, 0.01, 0.001)


def nystrom_bytes(rows: int, classes: int, width: int) -> int:
    """Return the memory that `fit_nystrom` takes: two square matrices, and the held-out scores."""
    landmarks = min(LANDMARKS, rows)
    scores = 2 * 8 * len(_PENALTIES) * (rows // FOLDS + landmarks) * classes
    return 16 * landmarks**2 + 4 * landmarks * width + scores


def fit_nystrom(
    values: np.ndarray,
    labels: np.ndarray,
    folds: Folds,
    chosen: Hyperparameters,
    *,
    seed: int,
    jobs: int | None,
    backend: Backend,
) -> tuple[Ridge, np.ndarray, Hyperparameters]:
    """Regress the class indicators on the kernel with landmarks; return their rows too.

    With K the kernel between rows and landmarks, L that among the landmarks, W the weights that
    balance the classes and Y the indicators, this solves (K'WK + penalty * L) a = K'WY. One fold
    is held out to choose the penalty and the inverse temperature, and then joins the final fit.
    Only gamma is taken from `chosen`, since the best penalty depends on the rows per landmark.
    """
    from scipy.linalg import blas, cho_factor, cho_solve

    logger.info(
        f"{len(labels):,} rows are too many to solve exactly. Training kernel ridge "
        f"regression on {min(LANDMARKS, len(labels)):,} landmarks (Nystrom) instead."
    )
    everything = np.arange(len(labels))
    train, held_out = folds.pairs[0] if folds.pairs else (everything, everything[:0])
    weight = len(labels) / (labels.max() + 1) / np.bincount(labels)[labels]
    count, share = min(LANDMARKS, len(train)), weight[train] / weight[train].sum()
    landmarks = np.sort(np.random.default_rng(seed).choice(train, count, replace=False, p=share))
    to_landmarks = DistancesTo(values[landmarks], backend)

    def kernel_of(rows: np.ndarray) -> np.ndarray:
        kernel = np.empty((len(rows), count))

        def fill(part: slice) -> None:
            gaussian(to_landmarks(values[rows[part]]), chosen.gamma, np.float64, out=kernel[part])

        list(by_rows(fill, len(rows), jobs, row_bytes=4 * count))
        return kernel

    normal, moments = np.zeros((count, count), order="F"), np.zeros((count, labels.max() + 1))

    def add(rows: np.ndarray) -> None:
        for chunk in chunks(rows):
            root = np.sqrt(weight[chunk])[:, None]
            kernel = kernel_of(chunk)
            kernel *= root
            blas.dsyrk(1.0, kernel.T, beta=1.0, c=normal, overwrite_c=True)
            moments[:] += kernel.T @ (root * (labels[chunk, None] == np.arange(moments.shape[1])))
            advance(len(chunk))

    def solve(penalty: float) -> np.ndarray:
        # L is computed again for each penalty, in the place of the sum, to save a third matrix.
        matrix = kernel_of(landmarks).T
        matrix[np.diag_indices(count)] += 1e-3  # repeated rows would make it singular
        matrix *= penalty
        matrix += normal
        factor = cho_factor(matrix, overwrite_a=True, check_finite=False)
        return cho_solve(factor, moments, check_finite=False).T

    with progress.task("Fitting", len(labels)) as advance:
        add(train)
        penalty, factor, accuracy = _PENALTIES[0], chosen.inverse_temperature, None
        if len(held_out):
            tried = np.array([solve(penalty) for penalty in _PENALTIES]).transpose(0, 2, 1)
            scores = np.concatenate([kernel_of(rows) @ tried for rows in chunks(held_out)], axis=1)
            accuracies = [mean_class_accuracy(labels[held_out], s.argmax(axis=1)) for s in scores]
            best = int(np.argmax(accuracies))
            penalty, accuracy = _PENALTIES[best], accuracies[best]
            factor = fit_inverse_temperature(scores[best], labels[held_out])
        add(np.setdiff1d(everything, train))
    chosen = replace(chosen, cost=1 / penalty, inverse_temperature=factor, accuracy=accuracy)
    return Ridge(solve(penalty)), landmarks, chosen
