"""The features that a set of experiments needs, each extracted once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visctx.datasets.design import UNIFORM
from visctx.datasets.samples import Subjects
from visctx.experiments.design import UNIFORM_DICTIONARY, Design, Probe
from visctx.experiments.plan import Pair
from visctx.experiments.settings import FeatureSet
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature
from visctx.storage.digests import array_digest, digest

_SAMPLE = 24  # rows that are timed for the estimate


class _Fit(NamedTuple):
    """A feature, and whether it is fitted on flat backgrounds only."""

    name: str
    flat_only: bool

    @classmethod
    def of(cls, name: str, variant: str) -> "_Fit":
        return cls(name, variant == UNIFORM_DICTIONARY)


class Bench:
    """Extractors are fitted once, on the whole training pool and on nothing else."""

    def __init__(
        self, design: Design, features: Mapping[str, Feature], pairs: Iterable[Pair], engine: Engine
    ) -> None:
        self.design, self.engine = design, engine
        # Which of the dataset's rows each fit describes, and which fits each altered probe needs.
        rows: dict[_Fit, np.ndarray] = defaultdict(lambda: np.zeros(len(design.labels), bool))
        altered: dict[Probe, dict[_Fit, None]] = defaultdict(dict)
        for training, probe in pairs:
            mixed = 0 < training.p_context < 100
            for name in training.features:
                key = _Fit.of(name, training.variant)
                rows[key][design.pool if mixed else design.draw(training.p_context, 0)] = True
                if probe == probe.unaltered:
                    rows[key][design.rows(probe)] = True
                else:
                    altered[probe][key] = None

        self.fitted: dict[_Fit, Feature] = {}
        for flat_only in {flat_only for _, flat_only in rows}:
            pool = design.halves[UNIFORM] if flat_only else design.pool
            subjects = design.dataset.subjects.take(pool)
            fitted = engine.fit(list(features.values()), subjects, design.labels[pool])
            self.fitted |= {
                _Fit(name, flat_only): f for name, f in zip(features, fitted, strict=True)
            }

        # Features that need the same rows go together, so that each picture is drawn once for them.
        together = defaultdict(list)
        for key, wanted in rows.items():
            together[wanted.tobytes()].append(key)
        self._rows = {key: np.flatnonzero(wanted) for key, wanted in rows.items()}
        self._jobs: list[tuple[Probe | None, Subjects, list[_Fit]]] = [
            (None, design.dataset.subjects.take(self._rows[keys[0]]), keys)
            for keys in together.values()
        ] + [(probe, design.subjects(probe), list(keys)) for probe, keys in altered.items()]
        self._values: dict[tuple[Probe | None, _Fit], np.ndarray] = {}

    def extract(self) -> None:
        for probe, subjects, keys in self._jobs:
            blocks = self.engine.extract(subjects, [self.fitted[key] for key in keys])
            self._values |= {(probe, key): block for key, block in zip(keys, blocks, strict=True)}

    def blocks(
        self, sets: Iterable[FeatureSet], variant: str, rows: np.ndarray | Probe
    ) -> dict[str, np.ndarray]:
        """Each feature's values for some of the dataset's rows, or for a probe's pictures."""
        names = {name for names in sets for name in names}
        return {name: self._block(_Fit.of(name, variant), rows) for name in names}

    def _block(self, key: _Fit, rows: np.ndarray | Probe) -> np.ndarray:
        if isinstance(rows, Probe):
            if rows != rows.unaltered:
                return self._values[rows, key]
            rows = self.design.rows(rows)
        return self._values[None, key][np.searchsorted(self._rows[key], rows)]

    def identity(self, names: Iterable[str], variant: str) -> str | None:
        """A hash of these fitted features, or None if one of them cannot be stored."""
        features = [self.fitted[_Fit.of(name, variant)] for name in names]
        storable = all(feature.is_storable for feature in features)
        return digest([feature.key for feature in features], variant) if storable else None

    def rows_identity(self, rows: np.ndarray) -> str:
        design = self.design
        keys, labels = design.dataset.subjects.keys[rows], design.labels[rows].astype(np.int64)
        return digest(array_digest(keys), array_digest(labels), design.groups[rows].tolist())

    def estimate(self) -> tuple[float, dict[str, int]]:
        """Seconds that `extract` will take, from a timed sample, and each feature's width."""
        seconds, costs, widths = 0.0, dict[str, float](), dict[str, int]()
        trial = replace(self.engine, cache=None)
        for _, subjects, keys in self._jobs:
            values, needed = self.engine.cached(subjects, [self.fitted[key] for key in keys])
            for key, block, missing in zip(keys, values, needed, strict=True):
                if missing.any() and key.name not in costs:
                    sample = subjects.take(np.flatnonzero(missing)[:_SAMPLE])
                    block = trial.extract(sample, [self.fitted[key]])[0]  # compiles and warms up
                    start = time.perf_counter()
                    trial.extract(sample, [self.fitted[key]])
                    costs[key.name] = (time.perf_counter() - start) / len(sample)
                seconds += missing.sum() * costs.get(key.name, 0)
                widths |= {} if block is None else {key.name: block.shape[1]}
        return seconds, widths
