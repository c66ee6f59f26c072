"""Telling input that is unlike the training images, by its distance to the nearest of them.

The distance is taken between plain image statistics, and not between the classifier's features.
Those are chosen to separate the classes, and may place noise in the middle of them.
"""

from dataclasses import dataclass

import numpy as np

from visctx.classify.kernel import DistancesTo, by_rows, pairwise_distances
from visctx.classify.search import search_rows
from visctx.datasets.samples import Samples
from visctx.extraction.engine import Engine
from visctx.extraction.feature import Feature
from visctx.features.statistics import Statistics

STATISTICS = Feature(Statistics(), 256)
_REFERENCE_ROWS = 2000
_FAMILIAR_SHARE = 0.99
_LEAST_RADIUS = 0.5  # a smaller difference is hard to see, however alike the training images are
_RADIUS_OF_ONE_GROUP = 2.0  # between that of sets of photographs and their distance from text


@dataclass(frozen=True)
class Familiarity:
    reference: np.ndarray  # the statistics of some training rows
    radius: np.ndarray  # of shape (): input further than this from all of them is unfamiliar

    @classmethod
    def fit(cls, samples: Samples, labels: np.ndarray, seed: int, engine: Engine) -> "Familiarity":
        """Choose the radius within which 99% of the rows have a neighbour in another group."""
        samples = samples.take(search_rows(labels, seed, _REFERENCE_ROWS))
        (reference,) = engine.extract(samples, [STATISTICS])
        squared, groups = pairwise_distances(reference, engine.jobs), samples.boxes.groups
        # A study's test images are new in their backgrounds too.
        for related in (groups, samples.boxes.columns.get("background", groups)):
            code = np.unique(related, return_inverse=True)[1]
            squared[code[:, None] == code] = np.inf
        nearest = np.sqrt(squared.min(axis=1))
        if not np.isfinite(nearest).all():
            return cls(reference, np.array(_RADIUS_OF_ONE_GROUP))
        # Few groups show little of the variety to come, so they get a margin.
        margin = 1 + min(10 / len(set(groups)), 0.35)
        radius = margin * np.quantile(nearest, _FAMILIAR_SHARE)
        return cls(reference, np.array(max(radius, _LEAST_RADIUS)))

    def unfamiliar(self, statistics: np.ndarray) -> np.ndarray:
        """Mark each row of `STATISTICS` values that is far from every reference row."""
        to_reference = DistancesTo(self.reference.astype(float))

        def nearest(rows: slice) -> np.ndarray:
            return to_reference(statistics[rows].astype(float)).min(axis=1)

        return np.concatenate(list(by_rows(nearest, len(statistics), jobs=1))) > self.radius**2
