"""Kernel ridge regression on a sample of the rows (Nystrom), for sets too large for the SVM."""

from dataclasses import dataclass

import numpy as np

from visctx import progress
from visctx.backend import Backend
from visctx.classify.kernel import DistancesTo, by_rows, gaussian
from visctx.classify.probabilities import fit_sharpness
from visctx.classify.search import Choice, Folds
from visctx.metrics.accuracy import mean_class_accuracy

LANDMARKS = 8192
_PENALTIES = (0.1, 1.0, 0.01, 0.001)
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Ridge:
    coefficients: np.ndarray  # (classes, landmarks)

    def scores(self, kernel: np.ndarray) -> np.ndarray:
        return kernel @ self.coefficients.T


def fit_ridge(
    values: np.ndarray,
    labels: np.ndarray,
    folds: Folds,
    choice: Choice,
    *,
    seed: int,
    jobs: int | None,
    backend: Backend,
) -> tuple[Ridge, np.ndarray, Choice]:
    """Regress the class indicators on the kernel with landmarks; return their rows too.

    One fold is held out to choose the penalty and the sharpness. It then joins the final fit.
    """
    from scipy.linalg import blas, cho_factor, cho_solve

    everything = np.arange(len(labels))
    train, held = folds.pairs[0] if folds.pairs else (everything, everything[:0])
    weight = len(labels) / (labels.max() + 1) / np.bincount(labels)[labels]
    count, share = min(LANDMARKS, len(train)), weight[train] / weight[train].sum()
    support = np.sort(np.random.default_rng(seed).choice(train, count, replace=False, p=share))
    to_landmarks = DistancesTo(values[support], backend)

    def kernel_of(rows: np.ndarray) -> np.ndarray:
        def part(some: slice) -> np.ndarray:
            return gaussian(to_landmarks(values[rows[some]]), choice.gamma, np.float64)

        return np.concatenate(list(by_rows(part, len(rows), jobs)))

    def chunks(rows: np.ndarray) -> list[np.ndarray]:
        return [rows[k : k + _ROWS_AT_ONCE] for k in range(0, len(rows), _ROWS_AT_ONCE)]

    normal, moments = np.zeros((count, count), order="F"), np.zeros((count, labels.max() + 1))
    inner = kernel_of(support)
    inner[np.diag_indices(count)] += 1e-3  # repeated rows would make it singular

    def add(rows: np.ndarray) -> None:
        for some in chunks(rows):
            root = np.sqrt(weight[some])[:, None]
            kernel = kernel_of(some) * root
            blas.dsyrk(1.0, kernel.T, beta=1.0, c=normal, overwrite_c=True)
            moments[:] += kernel.T @ (root * (labels[some, None] == np.arange(moments.shape[1])))
            advance(len(some))

    def solve(penalty: float) -> np.ndarray:
        factor = cho_factor(normal + penalty * inner.T, overwrite_a=True, check_finite=False)
        return cho_solve(factor, moments, check_finite=False).T

    with progress.task("Fitting", len(labels)) as advance:
        add(train)
        penalty, sharpness, accuracy = _PENALTIES[0], choice.sharpness, None
        if len(held):
            trials = np.array([solve(penalty) for penalty in _PENALTIES]).transpose(0, 2, 1)
            scores = np.concatenate([kernel_of(some) @ trials for some in chunks(held)], axis=1)
            hits = [mean_class_accuracy(labels[held], s.argmax(axis=1)) for s in scores]
            best = int(np.argmax(hits))
            penalty, accuracy = _PENALTIES[best], hits[best]
            sharpness = fit_sharpness(scores[best], labels[held])
        add(np.setdiff1d(everything, train))
    return Ridge(solve(penalty)), support, Choice(1 / penalty, choice.gamma, sharpness, accuracy)
