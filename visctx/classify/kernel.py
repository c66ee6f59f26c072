"""Squared distances and the Gaussian kernel, from matrix products."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from visctx.backend import Array, Backend
from visctx.backend.threads import one_blas_thread, ordered_map

Result = TypeVar("Result")
HOST = Backend()
ROWS_AT_ONCE = 512


def by_rows(
    function: Callable[[slice], Result], count: int, jobs: int | None, *, row_bytes: int = 0
) -> Iterator[Result]:
    """Map over fixed slices of rows, on as many cores as `row_bytes` of memory per row allow."""
    slices = [slice(start, start + ROWS_AT_ONCE) for start in range(0, count, ROWS_AT_ONCE)]
    with one_blas_thread():
        yield from ordered_map(
            function, slices, jobs, bytes_each=min(count, ROWS_AT_ONCE) * row_bytes
        )


class DistancesTo:
    """Squared distances from any rows to a fixed set of points, which stays on the device."""

    def __init__(self, points: np.ndarray, backend: Backend = HOST) -> None:
        def upload(only: Sequence[np.ndarray]) -> tuple[Array, Array]:
            on_device = backend.xp.asarray(only[0])
            return on_device, backend.squared_norms(on_device)

        self.backend = backend
        ((self.points, self.squared_norms),) = backend.in_batches(upload, [points])

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        backend = self.backend

        def of_batch(batch: np.ndarray) -> np.ndarray:
            values = backend.xp.asarray(batch)
            return backend.download(
                backend.squared_distances(values, self.points, self.squared_norms)
            )

        parts = backend.in_batches(of_batch, rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def pairwise_distances(
    values: np.ndarray, jobs: int | None, backend: Backend = HOST, dtype: type = np.float32
) -> np.ndarray:
    """Return the symmetric matrix of squared distances between the rows of `values`."""
    distances: np.ndarray = np.empty((len(values), len(values)), dtype)

    def fill(rows: slice) -> None:
        # Only the lower triangle is computed. The square on the diagonal is made symmetric.
        block = DistancesTo(values[rows], backend)(values[rows.start :])
        corner = np.tril(block[: block.shape[1]], -1)
        block[: block.shape[1]] = corner + corner.T
        distances[rows.start :, rows], distances[rows, rows.start :] = block, block.T

    list(by_rows(fill, len(values), jobs, row_bytes=4 * len(values)))
    return distances


def mean_distance(distances: np.ndarray) -> float:
    """Return the mean of squared distances, the natural unit for them. It is 1 if all are zero."""
    return float(distances.mean(dtype=float)) or 1


def gaussian(
    distances: np.ndarray, gamma: float, dtype: type = np.float32, *, out: np.ndarray | None = None
) -> np.ndarray:
    """Return the RBF kernel ``exp(-gamma * distances)`` of squared distances."""
    kernel = np.multiply(distances, -gamma, dtype=dtype, out=out)
    # Far points would give subnormal numbers, which are very slow to multiply.
    return np.exp(np.maximum(kernel, -50, out=kernel), out=kernel)
