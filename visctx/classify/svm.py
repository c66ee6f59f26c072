"""A one-against-one support vector machine on a precomputed kernel, trained by LIBSVM."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from visctx.backend.threads import process_wide

TOLERANCE = 1e-3  # LIBSVM's default, on the margins
_CACHE_BYTES = 200 * 2**20  # scikit-learn's default for LIBSVM's cache of kernel rows
_MARGINS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Svm:
    """The solution in LIBSVM's own layout, for the classes 0 to K - 1."""

    coefficients: np.ndarray  # (K - 1, support vectors), which are sorted by class
    counts: np.ndarray  # support vectors per class
    rho: np.ndarray  # per pair (0, 1), (0, 2) ... (K - 2, K - 1)

    @property
    def classes(self) -> int:
        return len(self.counts)

    def margins(self, kernel: np.ndarray) -> np.ndarray:
        """Return decision values, (rows, K, K). ``[:, i, j]`` is positive where i beats j."""
        classes = self.classes
        # `halves[:, i, j]` is what the support vectors of class i add to the margin of i over j.
        halves = np.zeros((len(kernel), classes, classes), kernel.dtype)
        coefficients, ends = (
            self.coefficients.astype(kernel.dtype, copy=False),
            np.cumsum(self.counts),
        )
        for k, (start, stop) in enumerate(zip(ends - self.counts, ends, strict=True)):
            sums = kernel[:, start:stop] @ coefficients[:, start:stop].T
            halves[:, k, :k], halves[:, k, k + 1 :] = -sums[:, :k], sums[:, k:]
        first, second = np.triu_indices(classes, 1)
        halves[:, first, second] -= self.rho
        return halves - halves.transpose(0, 2, 1)

    def scores(self, kernel: np.ndarray) -> np.ndarray:
        """Return each class's worst margin against any other, of shape (rows, K).

        The score is positive only for a class that wins all its contests, which is then also the
        winner of LIBSVM's vote. Unlike votes, scores do not tie and say how close the call was.
        """
        own = np.diag(np.full(self.classes, np.inf, np.float32))
        step = max(1, _MARGINS_AT_ONCE // own.size)
        cast = replace(self, coefficients=self.coefficients.astype(kernel.dtype, copy=False))
        parts = (cast.margins(kernel[k : k + step]) + own for k in range(0, len(kernel), step))
        return np.concatenate([margins.min(axis=2) for margins in parts])


@process_wide
def small_classes_allowed() -> Iterator[None]:
    """With under two rows per class, scikit-learn would suspect a regression in every fold."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        yield


def fit_svm(
    kernel: np.ndarray, labels: np.ndarray, cost: float, *, weights: np.ndarray | None = None
) -> tuple[Svm, np.ndarray]:
    """Return the SVM for the classes that occur in `labels`, and its support vectors' rows.

    Classes weigh the same whatever their size, as they do in the mean class accuracy. Where these
    rows are only a part of the training set, `weights` gives each class's factor on the cost.
    """
    return _fit(kernel, labels, weights, C=cost, kernel="precomputed")


def fit_svm_on_vectors(
    vectors: np.ndarray,
    labels: np.ndarray,
    cost: float,
    *,
    gamma: float,
    weights: np.ndarray,
    cache_bytes: int,
) -> tuple[Svm, np.ndarray]:
    """Like `fit_svm`, but LIBSVM computes the Gaussian kernel as it goes, which is slower."""
    options = {"kernel": "rbf", "gamma": gamma, "cache_size": cache_bytes / 2**20}
    return _fit(vectors, labels, weights, C=cost, **options)


def svm_bytes(rows: int, classes: int) -> int:
    """Return the memory that `fit_svm` takes: its kernel, LIBSVM's cache, and the coefficients."""
    return 8 * rows**2 + min(4 * rows**2, _CACHE_BYTES) + 3 * 8 * rows * classes


def _fit(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray | None, **options: Any
) -> tuple[Svm, np.ndarray]:
    from sklearn import config_context
    from sklearn.svm import SVC

    class_weight = "balanced" if weights is None else dict(enumerate(weights))
    with config_context(assume_finite=True), small_classes_allowed():
        svc = SVC(class_weight=class_weight, tol=TOLERANCE, random_state=0, **options)
        svc.fit(values, labels)
    # For two classes only, scikit-learn reverses LIBSVM's signs.
    sign = -1 if len(svc.classes_) == 2 else 1
    return Svm(sign * svc.dual_coef_, svc.n_support_, -sign * svc.intercept_), svc.support_
