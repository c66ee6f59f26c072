"""The values of some features for some samples, while they are being extracted."""

import time
from collections.abc import Sequence

import numpy as np

from visctx.datasets.samples import Samples
from visctx.extraction.cache import Cache
from visctx.extraction.compute import Batch
from visctx.extraction.feature import Feature

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 20  # seconds between cache writes, doubling from one to the other
_SMALL_JOB = 64  # rows; every look-up reads every shard's keys, so many small calls must add none


class FeatureBlocks:
    """One block of values per feature. It starts with whatever the cache has.

    Attributes
    ----------
    values : list of float32 arrays of shape (rows, values), or None until a row is known
    missing : bool array of shape (features, rows)
        What the cache lacked.
    """

    def __init__(self, samples: Samples, features: Sequence[Feature], cache: Cache | None) -> None:
        self._samples, self._cache = samples, cache
        self._tables: dict[int, str] = {}  # where the cache keeps each feature that it can keep
        self.values: list[np.ndarray | None] = [None] * len(features)
        self.missing = np.ones((len(features), len(samples)), bool)
        for k, feature in enumerate(features):
            if cache and feature.is_storable:
                self._tables[k] = f"{feature.name}-{feature.key}"
                self.values[k], found = cache.read_rows(self._tables[k], samples.window_keys)
                self.missing[k] = ~found
        self._unwritten = np.zeros_like(self.missing)
        self._wait, self._last_write = _FIRST_WAIT, time.monotonic()

    def add(self, batch: Batch) -> None:
        for k, (rows, computed) in enumerate(zip(batch.rows, batch.values, strict=True)):
            if computed is not None:
                block = self.values[k]
                if block is None:
                    block = self.values[k] = np.empty((len(self._samples), computed.shape[1]), "f4")
                block[rows], self._unwritten[k, rows] = computed, True

    def write_if_due(self) -> None:
        """Write early, so that a killed run loses little, and ever more rarely, for few files."""
        if time.monotonic() - self._last_write > self._wait:
            self.write()
            self._wait, self._last_write = min(2 * self._wait, _LONGEST_WAIT), time.monotonic()

    def write(self) -> None:
        """Add the rows that were computed since the last write to the cache."""
        for k, table in self._tables.items():
            rows, block = self._unwritten[k], self.values[k]
            if self._cache and block is not None and rows.any():
                is_small = len(self._samples) <= _SMALL_JOB
                write = self._cache.write_each_row if is_small else self._cache.write_rows
                write(table, self._samples.window_keys[rows], block[rows])
                rows[:] = False
