"""The classifier of the preset `tuned`: kernel ridge regression, exact or on landmarks."""

import numpy as np

from visctx.backend import Backend
from visctx.classify.classifier import Block, Classifier, fit_on_landmarks
from visctx.classify.kernel import HOST, gaussian, pairwise_distances
from visctx.classify.limits import EXACT_RIDGE_ROWS, require_training, ridge_fitting_bytes
from visctx.classify.ridge import fit_ridge, search_ridge
from visctx.classify.search import Folds, tuning_set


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
    tuning = tuning_set(labels, groups, seed)
    distances = pairwise_distances(values[tuning.rows], jobs, backend)
    chosen = search_ridge(distances, tuning.labels, tuning.folds, jobs)

    folds = Folds.over_groups(labels, groups, seed)
    if len(labels) > EXACT_RIDGE_ROWS:
        return fit_on_landmarks(
            (block,), labels, folds, chosen, seed=seed, jobs=jobs, backend=backend
        )
    if len(tuning.rows) < len(labels):
        distances = pairwise_distances(values, jobs, backend)
    kernel = gaussian(distances, chosen.gamma, out=distances)
    ridge, chosen = fit_ridge(kernel, labels, folds, chosen, jobs)
    return Classifier((block,), np.arange(len(labels)), ridge, chosen)
