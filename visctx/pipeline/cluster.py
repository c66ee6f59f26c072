"""Features computed by the workers of a dask.distributed scheduler.

Workers read the images themselves, so they need them under the same paths. Values come back to
this process, which alone writes the cache. Dask runs a lost worker's tasks again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from visctx.datasets.subjects import Subjects
from visctx.errors import InputError
from visctx.pipeline.compute import Computed, compute, rows_by_picture
from visctx.pipeline.feature import Feature

_ROWS_PER_TASK = 64
_CONNECT_SECONDS = 10


def compute_on_cluster(
    address: str, subjects: Subjects, features: Sequence[Feature], needed: np.ndarray, device: str
) -> Iterator[Computed]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise InputError(
            "A scheduler needs dask.distributed. Install visctx with its 'dask' extra."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: {error}. Start one with 'dask scheduler', "
            "and give the address that it prints."
        ) from error
    with client:
        # As a task's result, unlike scattered data, the extractors outlive any one worker.
        shared = client.submit(_Parcel.open, _Parcel(features), pure=False)
        futures = as_completed(
            (
                client.submit(_work, subjects.take(rows), shared, needed[:, rows], rows, device)
                for rows in _batches(subjects, np.flatnonzero(needed.any(axis=0)))
            ),
            loop=client.loop,
        )
        for future in futures:
            try:
                yield from future.result()
            except KilledWorker as error:
                raise InputError(f"Workers keep dying: {error} Give them more memory.") from error


class _Parcel:
    """Keeps Dask from searching the extractors for futures."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = [Feature(feature.extractor, feature.window) for feature in features]

    def open(self) -> "_Parcel":
        return self


def _batches(subjects: Subjects, rows: np.ndarray) -> Iterator[np.ndarray]:
    batch: list[int] = []
    for own in rows_by_picture(subjects, rows).values():
        batch += own
        if len(batch) >= _ROWS_PER_TASK:
            yield np.array(batch)
            batch = []
    if batch:
        yield np.array(batch)


def _work(
    subjects: Subjects, shared: _Parcel, needed: np.ndarray, rows: np.ndarray, device: str
) -> list[Computed]:
    parts = compute(subjects, shared.features, needed, device, jobs=1)
    return [replace(part, rows=[rows[some] for some in part.rows]) for part in parts]
