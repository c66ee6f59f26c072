"""Features computed by the workers of a dask.distributed scheduler.

Workers read the images themselves, so they need them under the same paths. Values come back to
this process, which alone writes the cache. Dask runs a lost worker's tasks again.
"""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from visctx import __version__
from visctx.datasets.samples import Samples
from visctx.errors import InputError
from visctx.extraction.compute import Batch, backend_in_use, compute
from visctx.extraction.feature import Feature

logger = logging.getLogger(__name__)

_VERSION = "visctx:__version__"
_ROWS_PER_TASK = 64
_CONNECT_SECONDS = 10


def compute_on_cluster(
    address: str, samples: Samples, features: Sequence[Feature], needed: np.ndarray, device: str
) -> Iterator[Batch]:
    try:
        from distributed import Client, KilledWorker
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
    with _without_tracebacks(), client:
        try:
            _check_installs(client)
            yield from _results(client, samples, features, needed, device)
        except KilledWorker as error:
            raise InputError(f"Workers keep dying: {error} Give them more memory.") from error
        except Exception as error:
            # What a closed client raises differs between releases of Dask.
            if client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise InputError(
                f"The cluster at {address} stopped the work ({error}). Finished rows are cached, "
                "so the same command goes on from there."
            ) from error


@contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Dask logs tracebacks when it loses its scheduler. The caller reports that in one message."""

    def plain(record: logging.LogRecord) -> bool:
        return not record.exc_info

    with ExitStack() as stack:
        for name in ("distributed.batched", "distributed.client", "tornado.application"):
            logging.getLogger(name).addFilter(plain)
            stack.callback(logging.getLogger(name).removeFilter, plain)
        yield


def _check_installs(client: Any) -> None:
    """Ask with a function of the standard library, which also loads where visctx does not."""
    try:
        _check_version("The scheduler", client.run_on_scheduler(resolve_name, _VERSION))
        workers = client.run(resolve_name, _VERSION)
    except ImportError as error:
        raise InputError(
            f"The cluster cannot load visctx ({error}). Install {__version__} for the scheduler "
            "and for every worker."
        ) from error
    for address, version in workers.items():
        _check_version(f"The worker {address}", version)
    if not workers:
        logger.warning("The scheduler has no workers yet. Waiting for one to join ('dask worker').")


def _check_version(other: str, version: str) -> None:
    if version != __version__:
        raise InputError(
            f"{other} has visctx {version}, not {__version__}, so features could differ. "
            "Install one version everywhere."
        )


def _results(
    client: Any, samples: Samples, features: Sequence[Feature], needed: np.ndarray, device: str
) -> Iterator[Batch]:
    from distributed import as_completed

    # As a task's result, unlike scattered data, the extractors outlive any one worker.
    shared = client.submit(_Parcel.open, _Parcel(features), pure=False)
    futures = (
        client.submit(_work, samples.take(rows), shared, needed[:, rows], rows, device)
        for rows in _tasks(samples, np.flatnonzero(needed.any(axis=0)))
    )
    announced = set()
    for future in as_completed(futures, loop=client.loop):
        version, *result = future.result()
        _check_version("A worker that joined later", version)
        description, batches = result
        if description and description not in announced:
            announced.add(description)
            logger.info(f"Workers are computing features on {description}.")
        yield from batches


class _Parcel:
    """Keeps Dask from searching the extractors for futures."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = [Feature(feature.extractor, feature.window) for feature in features]

    def open(self) -> "_Parcel":
        return self


def _tasks(samples: Samples, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Divide the rows into tasks of whole images."""
    task: list[int] = []
    for own in samples.rows_by_image(rows).values():
        task += own
        if len(task) >= _ROWS_PER_TASK:
            yield np.array(task)
            task = []
    if task:
        yield np.array(task)


def _work(
    samples: Samples, shared: _Parcel, needed: np.ndarray, rows: np.ndarray, device: str
) -> tuple[str, str | None, list[Batch]]:
    """Return this worker's version of visctx, its device, and the values."""
    backend = backend_in_use(shared.features, device)
    batches = compute(samples, shared.features, needed, device, jobs=1)
    renumbered = [replace(batch, rows=[rows[own] for own in batch.rows]) for batch in batches]
    return __version__, backend.description if backend else None, renumbered
