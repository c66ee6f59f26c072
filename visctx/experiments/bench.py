"""The features that a set of experiments needs, each extracted once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from visctx.datasets.design import UNIFORM
from visctx.datasets.subjects import Subjects, array_digest, digest
from visctx.experiments.design import UNIFORM_DICTIONARY, Design, Probe
from visctx.experiments.plan import Pair
from visctx.pipeline.engine import Engine
from visctx.pipeline.feature import Feature

_SAMPLE = 24  # rows that are timed for the estimate


class Bench:
    """Extractors are fitted once, on the whole training pool and on nothing else."""

    def __init__(
        self, design: Design, features: Mapping[str, Feature], pairs: Iterable[Pair], engine: Engine
    ) -> None:
        self.design, self.engine = design, engine
        # For each (name, fitted on flat backgrounds only), the plain rows and the altered probes.
        rows: dict[tuple[str, bool], np.ndarray] = defaultdict(
            lambda: np.zeros(len(design.labels), bool)
        )
        altered: dict[Probe, dict[tuple[str, bool], None]] = defaultdict(dict)
        for training, probe in pairs:
            mixed = 0 < training.p_context < 100
            for name in training.features:
                key = name, training.variant == UNIFORM_DICTIONARY
                rows[key][design.pool if mixed else design.draw(training.p_context, 0)] = True
                if probe == probe.unaltered:
                    rows[key][design.rows(probe)] = True
                else:
                    altered[probe][key] = None

        self.fitted: dict[tuple[str, bool], Feature] = {}
        for flat_only in {flat_only for _, flat_only in rows}:
            pool = design.halves[UNIFORM] if flat_only else design.pool
            subjects = design.dataset.subjects.take(pool)
            fitted = engine.fit(list(features.values()), subjects, design.labels[pool])
            self.fitted |= {(name, flat_only): f for name, f in zip(features, fitted, strict=True)}

        # Features that need the same rows go together, so that each picture is drawn once for them.
        together = defaultdict(list)
        for key, wanted in rows.items():
            together[wanted.tobytes()].append(key)
        self._rows = {key: np.flatnonzero(wanted) for key, wanted in rows.items()}
        self._jobs: list[tuple[Probe | None, Subjects, list[tuple[str, bool]]]] = [
            (None, design.dataset.subjects.take(self._rows[keys[0]]), keys)
            for keys in together.values()
        ] + [(probe, design.subjects(probe), list(keys)) for probe, keys in altered.items()]
        self._values: dict[tuple[Probe | None, tuple[str, bool]], np.ndarray] = {}

    def extract(self) -> None:
        for probe, subjects, keys in self._jobs:
            blocks = self.engine.extract(subjects, [self.fitted[key] for key in keys])
            self._values |= {(probe, key): block for key, block in zip(keys, blocks, strict=True)}

    def block(self, name: str, variant: str, rows: np.ndarray | Probe) -> np.ndarray:
        """The values of some of the dataset's rows, or of a probe's pictures."""
        key = name, variant == UNIFORM_DICTIONARY
        if isinstance(rows, Probe):
            if rows != rows.unaltered:
                return self._values[rows, key]
            rows = self.design.rows(rows)
        return self._values[None, key][np.searchsorted(self._rows[key], rows)]

    def identity(self, names: Iterable[str], variant: str) -> str | None:
        """A hash of these fitted features, or None if one of them cannot be stored."""
        features = [self.fitted[name, variant == UNIFORM_DICTIONARY] for name in names]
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
                if missing.any() and key[0] not in costs:
                    sample = subjects.take(np.flatnonzero(missing)[:_SAMPLE])
                    block = trial.extract(sample, [self.fitted[key]])[0]  # compiles and warms up
                    start = time.perf_counter()
                    trial.extract(sample, [self.fitted[key]])
                    costs[key[0]] = (time.perf_counter() - start) / len(sample)
                seconds += missing.sum() * costs.get(key[0], 0)
                widths |= {} if block is None else {key[0]: block.shape[1]}
        return seconds, widths
