"""The features that a set of experiments needs, each extracted once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visctx.datasets.design import UNIFORM
from visctx.datasets.samples import Samples
from visctx.experiments.design import Design, TestCondition, TrainingCondition
from visctx.experiments.plan import Pair
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature
from visctx.storage.digests import array_digest, digest

_TIMED_ROWS = 24  # for the estimate of a run's time


class _FeatureKey(NamedTuple):
    """A feature's name, and whether it is fitted on flat backgrounds only."""

    name: str
    flat_only: bool


def _keys_of(training: TrainingCondition) -> list[_FeatureKey]:
    flat_only = training.variant == "uniform-dictionary"
    return [_FeatureKey(name, flat_only) for name in training.features]


class StudyFeatures:
    """Extractors are fitted once, on the whole train split and on nothing else."""

    def __init__(
        self, design: Design, features: Mapping[str, Feature], pairs: Iterable[Pair], engine: Engine
    ) -> None:
        self.design, self.engine = design, engine
        # Which of the dataset's rows each feature describes, and which features are needed by each
        # test condition that shifts or perturbs its images.
        rows = defaultdict[_FeatureKey, np.ndarray](lambda: np.zeros(len(design.labels), bool))
        altered: dict[TestCondition, dict[_FeatureKey, None]] = defaultdict(dict)
        for training, test in pairs:
            mixed = 0 < training.p_context < 100
            learned = design.training_rows if mixed else design.draw(training.p_context, 0)
            for key in _keys_of(training):
                rows[key][learned] = True
                if test == test.unaltered:
                    rows[key][design.rows(test)] = True
                else:
                    altered[test][key] = None

        self.fitted: dict[_FeatureKey, Feature] = {}
        take = design.dataset.samples.take
        for flat_only in {key.flat_only for key in rows}:
            pool = design.halves[UNIFORM] if flat_only else design.training_rows
            fitted = engine.fit(list(features.values()), take(pool), design.labels[pool])
            for name, feature in zip(features, fitted, strict=True):
                self.fitted[_FeatureKey(name, flat_only)] = feature

        # Features that need the same rows go together, so that each image is drawn once for them.
        together = defaultdict(list)
        for key, wanted in rows.items():
            together[wanted.tobytes()].append(key)
        self._rows = {key: np.flatnonzero(wanted) for key, wanted in rows.items()}
        self._jobs: list[tuple[TestCondition | None, Samples, list[_FeatureKey]]]
        self._jobs = [(None, take(self._rows[keys[0]]), keys) for keys in together.values()]
        self._jobs += [(test, design.samples(test), list(keys)) for test, keys in altered.items()]
        self._values: dict[tuple[TestCondition | None, _FeatureKey], np.ndarray] = {}

    def extract(self) -> None:
        for test, samples, keys in self._jobs:
            blocks = self.engine.extract(samples, [self.fitted[key] for key in keys])
            self._values |= {(test, key): block for key, block in zip(keys, blocks, strict=True)}

    def values(
        self, trainings: Iterable[TrainingCondition], rows: np.ndarray | TestCondition
    ) -> dict[str, np.ndarray]:
        """Return the values of the features that these conditions, of one variant, use.

        `rows` are numbers of the dataset's rows, or a test condition.
        """
        keys = {key for training in trainings for key in _keys_of(training)}
        return {key.name: self._block(key, rows) for key in keys}

    def _block(self, key: _FeatureKey, rows: np.ndarray | TestCondition) -> np.ndarray:
        if isinstance(rows, TestCondition):
            if rows != rows.unaltered:
                return self._values[rows, key]
            rows = self.design.rows(rows)
        return self._values[None, key][np.searchsorted(self._rows[key], rows)]

    def identity(self, training: TrainingCondition) -> str | None:
        """Return a hash of a condition's fitted features, or None if one cannot be stored."""
        features = [self.fitted[key] for key in _keys_of(training)]
        storable = all(feature.is_storable for feature in features)
        return digest([feature.key for feature in features], training.variant) if storable else None

    def rows_identity(self, rows: np.ndarray) -> str:
        """Return a hash of these rows' windows, classes and groups."""
        windows = array_digest(self.design.dataset.samples.window_keys[rows])
        return digest(windows, self.design.labels[rows].tolist(), self.design.groups[rows].tolist())

    def estimate(self) -> tuple[float, dict[str, int]]:
        """Return the seconds that `extract` will take, by a timed trial, and the widths."""
        seconds, costs, widths = 0.0, dict[str, float](), dict[str, int]()
        uncached = replace(self.engine, cache=None)
        for _, samples, keys in self._jobs:
            values, needed = self.engine.cached(samples, [self.fitted[key] for key in keys])
            for key, block, missing in zip(keys, values, needed, strict=True):
                if missing.any() and key.name not in costs:
                    sample = samples.take(np.flatnonzero(missing)[:_TIMED_ROWS])
                    block = uncached.extract(sample, [self.fitted[key]])[0]  # compiles and warms up
                    start = time.perf_counter()
                    uncached.extract(sample, [self.fitted[key]])
                    costs[key.name] = (time.perf_counter() - start) / len(sample)
                seconds += missing.sum() * costs.get(key.name, 0)
                widths |= {} if block is None else {key.name: block.shape[1]}
        return seconds, widths
