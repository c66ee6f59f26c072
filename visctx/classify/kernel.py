"""Squared distances and the Gaussian kernel, from matrix products."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from visctx.backend import Array, Backend
from visctx.backend.threads import one_blas_thread, ordered_map

Result = TypeVar("Result")
HOST = Backend()
_ROWS_AT_ONCE = 512


def by_rows(function: Callable[[slice], Result], count: int, jobs: int | None) -> Iterator[Result]:
    """Map over fixed slices of rows, on all cores."""
    slices = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE)]
    with one_blas_thread():
        yield from ordered_map(function, slices, jobs)


class DistancesTo:
    """Squared distances from any rows to a fixed set of points, which stays on the device."""

    def __init__(self, points: np.ndarray, backend: Backend = HOST) -> None:
        self.backend = backend
        with backend.lane():
            self.points = backend.xp.asarray(points)
            self.squared_norms = _squared_norms(self.points, backend)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        xp = self.backend.xp
        with self.backend.lane():
            values = xp.asarray(rows)
            distances = (-2 * values) @ self.points.T
            distances += self.squared_norms
            distances += _squared_norms(values, self.backend)[:, None]
            return self.backend.download(xp.maximum(distances, 0, out=distances))


def _squared_norms(values: Array, backend: Backend) -> Array:
    return backend.xp.einsum("ij,ij->i", values, values)


def pairwise_distances(values: np.ndarray, jobs: int | None, backend: Backend = HOST) -> np.ndarray:
    """Return the symmetric float32 matrix of squared distances between the rows of `values`."""
    distances = np.empty((len(values), len(values)), np.float32)

    def fill(rows: slice) -> None:
        # Only the lower triangle is computed. The square on the diagonal is made symmetric.
        block = DistancesTo(values[rows], backend)(values[rows.start :])
        corner = np.tril(block[: block.shape[1]], -1)
        block[: block.shape[1]] = corner + corner.T
        distances[rows.start :, rows], distances[rows, rows.start :] = block, block.T

    list(by_rows(fill, len(values), jobs))
    return distances


def gaussian(distances: np.ndarray, gamma: float, dtype: type = np.float32) -> np.ndarray:
    """Return the RBF kernel ``exp(-gamma * distances)`` of squared distances."""
    kernel = np.multiply(distances, -gamma, dtype=dtype)
    # Far points would give subnormal numbers, which are very slow to multiply.
    return np.exp(np.maximum(kernel, -50, out=kernel), out=kernel)
