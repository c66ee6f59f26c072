"""A one-against-one support vector machine on a precomputed kernel, trained by LIBSVM."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from visctx.backend.threads import process_wide

_MARGINS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Svm:
    """The solution in LIBSVM's own layout, for the classes 0 to K - 1."""

    coefficients: np.ndarray  # (K - 1, support vectors), which are sorted by class
    counts: np.ndarray  # support vectors per class
    rho: np.ndarray  # per pair (0, 1), (0, 2) ... (K - 2, K - 1)

    def margins(self, kernel: np.ndarray) -> np.ndarray:
        """Return decision values, (rows, K, K). ``[:, i, j]`` is positive where i beats j."""
        classes = len(self.counts)
        # `halves[:, i, j]` is what the support vectors of class i add to the margin of i over j.
        halves = np.zeros((len(kernel), classes, classes), kernel.dtype)
        coefficients, ends = self.coefficients.astype(kernel.dtype), np.cumsum(self.counts)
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
        own = np.diag(np.full(len(self.counts), np.inf, np.float32))
        step = max(1, _MARGINS_AT_ONCE // own.size)
        parts = (self.margins(kernel[k : k + step]) + own for k in range(0, len(kernel), step))
        return np.concatenate([margins.min(axis=2) for margins in parts])


@process_wide
def _small_classes_allowed() -> Iterator[None]:
    """With under two rows per class, scikit-learn would suspect a regression in every fold."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes is greater")
        yield


def fit_svm(kernel: np.ndarray, labels: np.ndarray, cost: float) -> tuple[Svm, np.ndarray]:
    """Return the SVM for the classes that occur in `labels`, and its support vectors' rows.

    Classes weigh the same whatever their size, as they do in the mean class accuracy.
    """
    from sklearn import config_context
    from sklearn.svm import SVC

    with config_context(assume_finite=True), _small_classes_allowed():
        svc = SVC(C=cost, kernel="precomputed", class_weight="balanced", random_state=0)
        svc.fit(kernel, labels)
    # For two classes only, scikit-learn reverses LIBSVM's signs.
    sign = -1 if len(svc.classes_) == 2 else 1
    return Svm(sign * svc.dual_coef_, svc.n_support_, -sign * svc.intercept_), svc.support_
