"""The classifier on feature blocks: scale, concatenate, Gaussian kernel, machine, probabilities."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from visctx.backend import Backend
from visctx.classify.kernel import HOST, DistancesTo, by_rows, gaussian, pairwise_distances
from visctx.classify.probabilities import probabilities
from visctx.classify.ridge import LANDMARKS, Ridge, fit_ridge
from visctx.classify.scaling import Scaling
from visctx.classify.search import Choice, Folds, choose
from visctx.classify.svm import Svm, fit_svm

logger = logging.getLogger(__name__)

EXACT_ROWS = 20_000  # the exact machine's kernel matrix takes 12 bytes per pair of rows
SEARCH_ROWS = 5_000


@dataclass(frozen=True)
class Classifier:
    scaling: Scaling
    vectors: np.ndarray  # scaled support vectors or landmarks
    machine: Svm | Ridge
    choice: Choice

    @property
    def route(self) -> str:
        return "exact SVM" if isinstance(self.machine, Svm) else "Nystrom kernel ridge"

    def scores(
        self, blocks: Sequence[np.ndarray], jobs: int | None = None, *, scaled: bool = False
    ) -> np.ndarray:
        # Double precision, so that a row's result does not depend on the rows that come with it.
        to_vectors = DistancesTo(self.vectors.astype(float))
        join = np.hstack if scaled else self.scaling

        def score(rows: slice) -> np.ndarray:
            values = join([block[rows] for block in blocks]).astype(float)
            return self.machine.scores(gaussian(to_vectors(values), self.choice.gamma, np.float64))

        return np.concatenate(list(by_rows(score, len(blocks[0]), jobs)))

    def probabilities(
        self, blocks: Sequence[np.ndarray], jobs: int | None = None, *, scaled: bool = False
    ) -> np.ndarray:
        return probabilities(self.scores(blocks, jobs, scaled=scaled), self.choice.sharpness)


def search_rows(labels: np.ndarray, seed: int, limit: int = SEARCH_ROWS) -> np.ndarray:
    """All rows, or `limit` of them drawn as evenly from the classes as their sizes allow."""
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    rank = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(rank, kind="stable")[:limit]])


def fit_classifier(
    blocks: Sequence[np.ndarray],
    scaling: Scaling,
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    seed: int = 0,
    jobs: int | None = None,
    backend: Backend = HOST,
    exact_rows: int = EXACT_ROWS,
) -> Classifier:
    """Train on rows whose `labels` number the classes from 0, with no class left out."""
    values, some = scaling(blocks), search_rows(labels, seed)
    distances = pairwise_distances(values[some], jobs, backend)
    folds = Folds.over_groups(labels[some], groups[some], seed)
    choice = choose(distances, labels[some], folds, jobs)
    machine: Svm | Ridge
    if len(labels) > exact_rows:
        logger.info(
            f"{len(labels):,} rows are too many for the exact SVM. Training kernel ridge "
            f"regression on {min(LANDMARKS, len(labels)):,} landmarks (Nystrom) instead."
        )
        folds = Folds.over_groups(labels, groups, seed)
        machine, support, choice = fit_ridge(
            values, labels, folds, choice, seed=seed, jobs=jobs, backend=backend
        )
    else:
        if len(some) < len(labels):
            distances = pairwise_distances(values, jobs, backend)
        kernel = gaussian(distances, choice.gamma, np.float64)
        machine, support = fit_svm(kernel, labels, choice.cost)
    return Classifier(scaling, values[support], machine, choice)
