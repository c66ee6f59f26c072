"""The exact SVM for more rows than one kernel matrix should hold.

One-against-one training solves each pair of classes on that pair's rows alone. So the classes are
put into sets, and LIBSVM is given two sets at a time. Where even those have too many rows, it is
given a working set that grows to hold all support vectors (chunking). Either way the solution is
that of the whole problem, within LIBSVM's tolerance. The route depends only on the data.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from visctx import progress
from visctx.backend import Backend
from visctx.backend.threads import core_count, one_blas_thread, ordered_map
from visctx.classify.kernel import DistancesTo, by_rows, gaussian, pairwise_distances
from visctx.classify.search import Hyperparameters, search_rows
from visctx.classify.svm import TOLERANCE, Svm, fit_svm, fit_svm_on_vectors, svm_bytes

SET_ROWS = 1000  # smaller classes share a set, since each call of LIBSVM has a fixed cost
KERNEL_ROWS = 12_000  # the side of the largest kernel matrix
_MOST_ROUNDS = 12  # of chunking


def class_sets(counts: np.ndarray) -> list[list[int]]:
    """Put consecutive classes into sets of at most `SET_ROWS` rows. A larger class is alone."""
    sets: list[list[int]] = [[]]
    for label, count in enumerate(counts):
        if sets[-1] and counts[sets[-1]].sum() + count > SET_ROWS:
            sets.append([])
        sets[-1].append(label)
    return sets


def part_bytes(counts: np.ndarray, width: int) -> int:
    """Return the memory for the largest pair of sets, given each class's number of rows."""
    sets = class_sets(counts)
    rows = int(sum(sorted(counts[own].sum() for own in sets)[-2:]))
    classes = sum(sorted(map(len, sets))[-2:])
    return svm_bytes(min(rows, KERNEL_ROWS), classes) + 12 * rows * width


def fit_svm_in_parts(
    vectors: np.ndarray,
    labels: np.ndarray,
    chosen: Hyperparameters,
    *,
    jobs: int | None,
    backend: Backend,
) -> tuple[Svm, np.ndarray]:
    """Return what `fit_svm` does, for more than `SET_ROWS` rows with classes numbered from 0."""
    counts = np.bincount(labels)
    classes, weights = len(counts), len(labels) / (len(counts) * counts)
    parts = [np.array(first + second) for first, second in combinations(class_sets(counts), 2)]
    jobs_per_part = max(core_count(jobs) // len(parts), 1)

    def solve(own: np.ndarray) -> tuple[np.ndarray, Svm, np.ndarray]:
        rows = np.flatnonzero(np.isin(labels, own))
        numbers = np.searchsorted(own, labels[rows])
        part = _Part(vectors[rows], numbers, weights[own], chosen, jobs_per_part, backend)
        return rows, *part.solve()

    coefficients, rho = np.zeros((classes - 1, len(labels))), np.zeros((classes, classes))
    solved = ordered_map(solve, parts, jobs, bytes_each=part_bytes(counts, vectors.shape[1]))
    with one_blas_thread(), progress.task("Fitting", len(parts)) as advance:
        for own, (rows, svm, support) in zip(parts, solved, strict=True):
            # A pair within one set is solved in several parts. The last replaces the others whole.
            dense = np.zeros((len(own) - 1, len(rows)))
            dense[:, support] = svm.coefficients
            # LIBSVM lists a row's coefficients by opponent, and leaves out the row's own class.
            opponents = np.where(own[:-1, None] < labels[rows], own[:-1, None], own[1:, None])
            coefficients[opponents - (opponents > labels[rows]), rows] = dense
            first, second = np.triu_indices(len(own), 1)
            rho[own[first], own[second]] = svm.rho
            advance(1)
    support = np.flatnonzero(coefficients.any(axis=0))
    support = support[np.argsort(labels[support], kind="stable")].astype(np.int32)
    per_class = np.bincount(labels[support], minlength=classes).astype(np.int32)
    svm = Svm(coefficients.take(support, axis=1), per_class, rho[np.triu_indices(classes, 1)])
    return svm, support


@dataclass(frozen=True)
class _Part:
    """The rows of two sets of classes, which are numbered from 0."""

    vectors: np.ndarray
    labels: np.ndarray
    weights: np.ndarray  # per class, from its share of all training rows
    chosen: Hyperparameters
    jobs: int
    backend: Backend

    def solve(self) -> tuple[Svm, np.ndarray]:
        """Return the SVM and its support vectors' rows."""
        if len(self.labels) <= KERNEL_ROWS:
            return self._solve_on(np.arange(len(self.labels)))
        least = KERNEL_ROWS // 3
        working = search_rows(self.labels, 0, least)
        for _ in range(_MOST_ROUNDS):
            svm, support = self._solve_on(working)
            # A row on or beyond the margin would get no weight, so leaving it out changes nothing.
            margins = self._margins(svm, support)
            violators = np.setdiff1d(np.flatnonzero(margins < 1 - TOLERANCE), working)
            if not len(violators):
                return svm, support
            if len(support) > 0.95 * KERNEL_ROWS:
                break
            size = min(max(3 * (len(support) + len(violators)) // 2, least), KERNEL_ROWS)
            margins[support] = -np.inf
            working = np.sort(np.argsort(margins, kind="stable")[:size])
        # The support vectors are too many for a kernel matrix. LIBSVM's cache takes its place.
        return fit_svm_on_vectors(
            self.vectors,
            self.labels,
            self.chosen.cost,
            gamma=self.chosen.gamma,
            weights=self.weights,
            cache_bytes=8 * KERNEL_ROWS**2,
        )

    def _solve_on(self, rows: np.ndarray) -> tuple[Svm, np.ndarray]:
        kernel = pairwise_distances(self.vectors[rows], self.jobs, self.backend, np.float64)
        gaussian(kernel, self.chosen.gamma, np.float64, out=kernel)
        svm, support = fit_svm(kernel, self.labels[rows], self.chosen.cost, weights=self.weights)
        return svm, rows[support]

    def _margins(self, svm: Svm, support: np.ndarray) -> np.ndarray:
        """Return each row's worst margin against any other class."""
        to_support = DistancesTo(self.vectors[support], self.backend)

        def of_rows(rows: slice) -> np.ndarray:
            kernel = gaussian(to_support(self.vectors[rows]), self.chosen.gamma, np.float64)
            return svm.scores(kernel)[np.arange(len(kernel)), self.labels[rows]]

        parts = by_rows(of_rows, len(self.labels), self.jobs, row_bytes=12 * len(support))
        return np.concatenate(list(parts))
