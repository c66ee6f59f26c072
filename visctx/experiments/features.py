"""The features that a set of experiments needs, each extracted once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visctx.datasets.design import UNIFORM
from visctx.datasets.samples import Samples
from visctx.experiments.design import SHUFFLED_TRAINING, Design, TestCondition, TrainingCondition
from visctx.experiments.plan import Pair
from visctx.experiments.settings import FeatureSet
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature
from visctx.storage.digests import array_digest, digest

_TIMED_ROWS = 24  # for the estimate of a run's time


class _FeatureKey(NamedTuple):
    name: str
    flat_only: bool  # it is fitted on flat backgrounds only
    object_blanked: bool


class StudyFeatures:
    """Extractors are fitted once, on the whole train split and on nothing else.

    `wide` names the features from which the variant ``object-blanked`` hides the object.
    """

    def __init__(
        self,
        design: Design,
        features: Mapping[str, Feature],
        pairs: Iterable[Pair],
        *,
        wide: FeatureSet,
        engine: Engine,
    ) -> None:
        self.design, self.engine, self._wide = design, engine, wide
        # Which of the dataset's rows each feature describes, and which features are needed by each
        # test condition that shifts or perturbs its images.
        rows = defaultdict[_FeatureKey, np.ndarray](lambda: np.zeros(len(design.labels), bool))
        altered: dict[TestCondition, dict[_FeatureKey, None]] = defaultdict(dict)
        for training, test in pairs:
            mixed = 0 < training.p_context < 100
            learned = design.training_rows if mixed else design.draw(training.p_context, 0)
            for key in self._keys_of(training):
                if training.variant == "shuffled":
                    altered[SHUFFLED_TRAINING][key] = None
                else:
                    rows[key][learned] = True
                if test == test.unaltered:
                    rows[key][design.rows(test)] = True
                else:
                    altered[test][key] = None

        self._fitted: dict[tuple[str, bool], Feature] = {}
        take = design.dataset.samples.take
        for flat_only in {key.flat_only for key in rows}:
            pool = design.halves[UNIFORM] if flat_only else design.training_rows
            fitted = engine.fit(list(features.values()), take(pool), design.labels[pool])
            for name, feature in zip(features, fitted, strict=True):
                self._fitted[name, flat_only] = feature

        # Features that need the same rows go together, so that each image is drawn once for them.
        together = defaultdict(list)
        for key, wanted in rows.items():
            together[wanted.tobytes(), key.object_blanked].append(key)
        self._rows = {key: np.flatnonzero(wanted) for key, wanted in rows.items()}
        self._jobs: list[tuple[TestCondition | None, Samples, list[_FeatureKey]]] = []
        for (_, blanked), keys in together.items():
            samples = replace(take(self._rows[keys[0]]), blank_object=blanked)
            self._jobs.append((None, samples, keys))
        self._jobs += [(test, design.samples(test), list(keys)) for test, keys in altered.items()]
        self._values: dict[tuple[TestCondition | None, _FeatureKey], np.ndarray] = {}

    def _keys_of(self, training: TrainingCondition) -> list[_FeatureKey]:
        flat_only = training.variant == "uniform-dictionary"
        blanked = self._wide if training.variant == "object-blanked" else ()
        return [_FeatureKey(name, flat_only, name in blanked) for name in training.features]

    def _feature(self, key: _FeatureKey) -> Feature:
        return self._fitted[key.name, key.flat_only]

    def extract(self) -> None:
        for test, samples, keys in self._jobs:
            blocks = self.engine.extract(samples, [self._feature(key) for key in keys])
            self._values |= {(test, key): block for key, block in zip(keys, blocks, strict=True)}

    def values(
        self, trainings: Iterable[TrainingCondition], rows: np.ndarray | TestCondition
    ) -> dict[str, np.ndarray]:
        """Return the values of the features that these conditions, of one variant, use.

        `rows` are numbers of the dataset's rows, or a test condition.
        """
        keys = {key for training in trainings for key in self._keys_of(training)}
        return {key.name: self._block(key, rows) for key in keys}

    def _block(self, key: _FeatureKey, rows: np.ndarray | TestCondition) -> np.ndarray:
        if isinstance(rows, TestCondition):
            if rows != rows.unaltered:
                return self._values[rows, key]
            rows = self.design.rows(rows)
        return self._values[None, key][np.searchsorted(self._rows[key], rows)]

    def identity(self, training: TrainingCondition) -> str | None:
        """Return a hash of a condition's fitted features, or None if one cannot be stored."""
        keys = self._keys_of(training)
        if not all(self._feature(key).is_storable for key in keys):
            return None
        features = [(self._feature(key).key, key.object_blanked) for key in keys]
        return digest(features, training.variant)

    def rows_identity(self, rows: np.ndarray) -> str:
        """Return a hash of these rows' windows, classes, groups and folds of backgrounds."""
        design, folds = self.design, self.design.background_folds(rows, shuffled=False)
        columns = design.labels[rows], design.groups[rows], np.asarray(folds)
        windows = array_digest(design.dataset.samples.window_keys[rows])
        return digest(windows, *(column.tolist() for column in columns))

    def estimate(self) -> tuple[float, dict[str, int]]:
        """Return the seconds that `extract` will take, by a timed trial, and the widths."""
        seconds, costs, widths = 0.0, dict[str, float](), dict[str, int]()
        uncached = replace(self.engine, cache=None)
        for _, samples, keys in self._jobs:
            values, needed = self.engine.cached(samples, [self._feature(key) for key in keys])
            for key, block, missing in zip(keys, values, needed, strict=True):
                if missing.any() and key.name not in costs:
                    sample = samples.take(np.flatnonzero(missing)[:_TIMED_ROWS])
                    block = uncached.extract(sample, [self._feature(key)])[
                        0
                    ]  # compiles and warms up
                    start = time.perf_counter()
                    uncached.extract(sample, [self._feature(key)])
                    costs[key.name] = (time.perf_counter() - start) / len(sample)
                seconds += missing.sum() * costs.get(key.name, 0)
                widths |= {} if block is None else {key.name: block.shape[1]}
        return seconds, widths
