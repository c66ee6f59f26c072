"""The classifier of the preset `tuned`: kernel ridge regression, exact or on landmarks."""

import numpy as np

from visctx.backend import Backend
from visctx.classify.classifier import Block, Classifier
from visctx.classify.kernel import HOST, gaussian, pairwise_distances
from visctx.classify.limits import EXACT_RIDGE_ROWS, require_training, ridge_fitting_bytes
from visctx.classify.nystrom import fit_nystrom
from visctx.classify.ridge import fit_ridge, search_ridge
from visctx.classify.search import Folds, tuning_rows


def fit_ridge_classifier(
    block: Block,
    labels: np.ndarray,
    groups: np.ndarray,
    *,
    seed: int = 0,
    jobs: int | None = None,
    backend: Backend = HOST,
) -> Classifier:
    """Choose gamma and the penalty on some rows, and then fit on all of them.

    `labels` numbers the classes from 0. Cross-validation keeps the rows of a group in one fold.
    """
    values, width = block.vectors, block.vectors.shape[1]
    require_training(labels, width, ridge_fitting_bytes(labels, width))
    some = tuning_rows(labels, seed)
    numbers = np.unique(labels[some], return_inverse=True)[1]
    distances = pairwise_distances(values[some], jobs, backend)
    chosen = search_ridge(distances, numbers, Folds.over_groups(numbers, groups[some], seed), jobs)

    folds = Folds.over_groups(labels, groups, seed)
    if len(labels) > EXACT_RIDGE_ROWS:
        ridge, landmarks, chosen = fit_nystrom(
            values, labels, folds, chosen, seed=seed, jobs=jobs, backend=backend
        )
        return Classifier((block,), landmarks, ridge, chosen)
    distances = pairwise_distances(values, jobs, backend)
    kernel = gaussian(distances, chosen.gamma, out=distances)
    ridge, chosen = fit_ridge(kernel, labels, folds, chosen, jobs)
    return Classifier((block,), np.arange(len(labels)), ridge, chosen)
