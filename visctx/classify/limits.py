"""Which route trains a classifier of a given size, and how much memory that takes."""

import numpy as np

from visctx.backend import memory
from visctx.backend.threads import core_count
from visctx.classify.decomposition import part_bytes
from visctx.classify.nystrom import LANDMARKS, nystrom_bytes
from visctx.classify.ridge import ridge_bytes
from visctx.classify.search import FOLDS, SEARCH_ROWS
from visctx.classify.svm import svm_bytes

WHOLE_ROWS = 6000  # up to this, the SVM is trained on one kernel matrix of all rows
EXACT_ROWS = 20_000  # above this, the SVM is too slow, and kernel ridge regression takes its place
EXACT_RIDGE_ROWS = LANDMARKS  # above this, kernel ridge regression is approximated
_SEARCH_POINTS = 15  # of the grid; the search keeps the held-out scores of each


def check_training_memory(labels: np.ndarray, width: int, *, ridge: bool = False) -> None:
    """Refuse, before features are extracted, to train on more than the memory allows.

    `labels` numbers the classes from 0, and `width` is the number of feature values per row.
    """
    values_and_scaled = 2 * 4 * len(labels) * width
    fitting = (ridge_fitting_bytes if ridge else fitting_bytes)(labels, width)
    require_training(labels, width, values_and_scaled + fitting)


def require_training(labels: np.ndarray, width: int, need: int) -> None:
    """Refuse to train on these rows unless `need` more bytes are available."""
    task = f"Training on {len(labels):,} rows of {width:,} values in {labels.max() + 1:,} classes"
    memory.require(need, task=task, fix="train on fewer rows or features")


def fitting_bytes(labels: np.ndarray, width: int, exact_rows: int = EXACT_ROWS) -> int:
    """Return about the most memory that one classifier takes on one thread, beside its input."""
    rows, counts = len(labels), np.bincount(labels)
    searched = min(rows, SEARCH_ROWS)
    distances_and_kernel, scores = 8 * searched**2, 4 * _SEARCH_POINTS * searched * len(counts)
    search = distances_and_kernel + scores + fold_bytes(searched, len(counts))
    if rows > exact_rows:
        return max(search, nystrom_bytes(rows, len(counts), width))
    if rows > WHOLE_ROWS:
        return max(search, part_bytes(counts, width) + 16 * rows * len(counts))
    return max(search, 4 * rows**2 + svm_bytes(rows, len(counts)))


def ridge_fitting_bytes(labels: np.ndarray, width: int) -> int:
    """Return the like of `fitting_bytes` for kernel ridge regression."""
    rows, classes = len(labels), int(labels.max()) + 1
    if rows > EXACT_RIDGE_ROWS:
        return nystrom_bytes(rows, classes, width)
    return 4 * rows**2 + ridge_bytes(rows, classes)


def fold_bytes(rows: int, classes: int) -> int:
    """Return the memory for one fold of a cross-validation on this many rows."""
    return svm_bytes(rows - rows // FOLDS, classes)


def fold_threads(labels: np.ndarray, jobs: int | None) -> int:
    """Return how many folds of these rows can be trained at once."""
    return memory.threads_that_fit(core_count(jobs), fold_bytes(len(labels), int(labels.max()) + 1))
