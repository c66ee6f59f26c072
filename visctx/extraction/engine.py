"""Fitting extractors and extracting features, with the cache in front of both."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone

from visctx import progress
from visctx.backend import select
from visctx.datasets.samples import Subjects, Windows
from visctx.errors import and_more
from visctx.extraction.cache import Cache
from visctx.extraction.compute import Computed, compute
from visctx.extraction.feature import Feature, pack, unpack
from visctx.features.hmax import Hmax
from visctx.storage.digests import array_digest, digest

_ROWS_FOR_A_BAR = 10
_FIRST_SAVE, _LONGEST_WAIT = 0.5, 20  # seconds between shards, doubling from one to the other


@dataclass(frozen=True)
class Engine:
    """Where features are computed and kept.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.
    cache : Cache or None
        None keeps nothing on disk.
    scheduler : str, optional
        The address of a dask.distributed scheduler whose workers compute the features.
    """

    device: str = "auto"
    jobs: int | None = None
    cache: Cache | None = field(default_factory=Cache)
    scheduler: str | None = None
    tally: Counter[str] = field(default_factory=Counter, init=False)  # rows computed and reused

    def __post_init__(self) -> None:
        if self.device != "auto" and not self.scheduler:
            select(self.device)  # a missing GPU is reported before any work

    def fit(
        self, features: Sequence[Feature], training: Subjects, labels: np.ndarray | None = None
    ) -> list[Feature]:
        """Fit copies of the extractors on training rows.

        HMAX features with equal settings share one dictionary, from the tightest of their windows.
        """
        fitted, dictionaries = {}, {}
        for feature in sorted(features, key=lambda feature: feature.window):
            if isinstance(feature.extractor, Hmax):
                settings = Feature(clone(feature.extractor), 0)
                shared = settings.key if settings.stored else id(feature)
                if shared not in dictionaries:
                    dictionaries[shared] = self._fit(feature, training, None).extractor
                fitted[feature] = Feature(dictionaries[shared], feature.window)
            else:
                fitted[feature] = self._fit(feature, training, labels)
        return [fitted[feature] for feature in features]

    def _fit(self, feature: Feature, training: Subjects, labels: np.ndarray | None) -> Feature:
        fresh = Feature(clone(feature.extractor), feature.window)
        if fresh.is_built_in and not isinstance(fresh.extractor, Hmax):
            return fresh
        cache, key = self.cache if fresh.stored else None, ""
        if cache:
            targets = None if labels is None else array_digest(labels)
            key = digest(fresh.key, array_digest(training.keys), targets)
            if stored := cache.read("extractors", key):
                return unpack(stored[0]["features"], stored[1])[0]
        extractor = fresh.running_on(self.device, self.jobs)
        extractor.fit(Windows(training, feature.window), labels)
        fitted = Feature(extractor, feature.window)
        if cache and fitted.is_storable:
            # Another machine may have been first, with other rounding. Then all use its result.
            if stored := cache.read("extractors", key):
                return unpack(stored[0]["features"], stored[1])[0]
            descriptions, arrays = pack([fitted])
            cache.write("extractors", key, {"features": descriptions}, arrays)
        return fitted

    def cached(
        self, subjects: Subjects, features: Sequence[Feature]
    ) -> tuple[list[np.ndarray | None], np.ndarray]:
        """The values that the cache has, and a boolean (features, rows) array of those it lacks."""
        values: list[np.ndarray | None] = [None] * len(features)
        needed = np.ones((len(features), len(subjects)), bool)
        for k, feature in enumerate(features):
            if self.cache and feature.is_storable:
                values[k], found = self.cache.read_rows(_table(feature), subjects.keys)
                needed[k] = ~found
        return values, needed

    def extract(self, subjects: Subjects, features: Sequence[Feature]) -> list[np.ndarray]:
        """One float32 (rows, values) block per fitted feature.

        A bad picture does not stop the others: they are finished and cached before it is reported.
        """
        if self.cache:
            _, first, copies = np.unique(subjects.keys, return_index=True, return_inverse=True)
            if len(first) < len(subjects):
                distinct = np.sort(first)
                blocks = self.extract(subjects.take(distinct), features)
                return [block[np.searchsorted(distinct, first)[copies]] for block in blocks]
        values, needed = self.cached(subjects, features)
        total = int(needed.any(axis=0).sum())
        self.tally.update(computed=total, reused=len(subjects) - total)
        unsaved, problems = np.zeros_like(needed), []
        wait, last_save = _FIRST_SAVE, time.monotonic()
        try:
            with progress.task(
                "Extracting features", total if total >= _ROWS_FOR_A_BAR else 0
            ) as advance:
                for part in self._compute(subjects, features, needed) if total else ():
                    for k, (rows, block) in enumerate(zip(part.rows, part.values, strict=True)):
                        if block is not None:
                            held = values[k]
                            if held is None:
                                held = values[k] = np.empty((len(subjects), block.shape[1]), "f4")
                            held[rows], unsaved[k, rows] = block, True
                    problems += part.problems
                    advance(len(np.unique(np.concatenate(part.rows))))
                    if time.monotonic() - last_save > wait:
                        self._save(subjects, features, values, unsaved)
                        wait, last_save = min(2 * wait, _LONGEST_WAIT), time.monotonic()
        finally:
            self._save(subjects, features, values, unsaved)
        if problems:
            raise and_more(problems, "images")
        return [np.empty((0, 0), np.float32) if block is None else block for block in values]

    def _compute(
        self, subjects: Subjects, features: Sequence[Feature], needed: np.ndarray
    ) -> Iterator[Computed]:
        if self.scheduler:
            from visctx.extraction.cluster import compute_on_cluster

            return compute_on_cluster(self.scheduler, subjects, features, needed, self.device)
        return compute(subjects, features, needed, self.device, self.jobs)

    def _save(
        self,
        subjects: Subjects,
        features: Sequence[Feature],
        values: Sequence[np.ndarray | None],
        unsaved: np.ndarray,
    ) -> None:
        for feature, block, rows in zip(features, values, unsaved, strict=True):
            if self.cache and block is not None and rows.any() and feature.is_storable:
                self.cache.write_rows(_table(feature), subjects.keys[rows], block[rows])
            rows[:] = False


def _table(feature: Feature) -> str:
    return f"{feature.name}-{feature.key}"
