"""A linear classifier for few examples: the nearest class mean, by the angle after whitening.

With S the covariance within classes, plus some shrinkage, and m a class's mean less the mean of
all classes, the score of a centred row x is x' S^-1 m / sqrt(m' S^-1 m). This is linear
discriminant analysis with each class's direction scaled to length 1. The mean of a few examples is
too long by its noise, and the scaling keeps that from counting against the class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from visctx.classify.calibration import Calibration
from visctx.classify.scaling import chunks


@dataclass(frozen=True)
class Discriminant:
    coefficients: np.ndarray  # (values, classes)
    intercepts: np.ndarray  # (classes,)
    calibration: Calibration

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return float64 probabilities of shape (rows, classes)."""
        coefficients = self.coefficients.astype(float)
        scores = (rows @ coefficients + self.intercepts for rows in chunks(values))
        return np.concatenate([self.calibration.probabilities(own) for own in scores])


@dataclass(frozen=True, eq=False)
class ContextDiscriminant:
    """The classifier of the preset ``deep``, and the best one on the object's block alone."""

    features: tuple[Any, ...]  # their keys in the values, in the order of the coefficients
    with_context: Discriminant
    object_alone: Discriminant

    route = "linear discriminant"

    def probabilities(self, values: Any, *, context: bool = True) -> np.ndarray:
        joined = np.hstack([values[key] for key in self.features])
        return (self.with_context if context else self.object_alone).probabilities(joined)


class Sums(NamedTuple):
    """What a discriminant needs to know of some rows. The sums of disjoint rows add up."""

    counts: np.ndarray  # (classes,)
    totals: np.ndarray  # (classes, values)
    products: np.ndarray  # (values, values), with each row weighted by its class

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, class_weights: np.ndarray) -> "Sums":
        totals = np.zeros((len(class_weights), values.shape[1]))
        np.add.at(totals, labels, values)
        weighted = values * np.sqrt(class_weights, dtype=np.float32)[labels, None]
        return cls(np.bincount(labels, minlength=len(totals)), totals, weighted.T @ weighted)


class Moments(NamedTuple):
    classes: np.ndarray  # the numbers of those that have rows
    means: np.ndarray  # (those classes, values)
    covariance: np.ndarray  # within classes

    @classmethod
    def of(cls, parts: Sequence[Sums], class_weights: np.ndarray) -> "Moments":
        counts, totals, products = (sum(own[1:], own[0]) for own in zip(*parts, strict=True))
        classes = np.flatnonzero(counts)
        means, masses = totals[classes] / counts[classes, None], (class_weights * counts)[classes]
        covariance = (products - (means.T * masses) @ means) / masses.sum()
        return cls(classes, means.astype(np.float32), covariance.astype(np.float32))


def solve(moments: Moments, shrinkage: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients and the intercepts of `moments.classes`.

    `shrinkage` is added to the variance of each value. An infinite one leaves the value out.
    """
    from scipy.linalg import cho_factor, cho_solve

    used, centre = np.flatnonzero(np.isfinite(shrinkage)), moments.means.mean(axis=0)
    covariance = moments.covariance.take(used, axis=0).take(used, axis=1)
    covariance[np.diag_indices(len(used))] += shrinkage[used]
    means = (moments.means - centre).T
    factor = cho_factor(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    directions = np.zeros_like(means)
    directions[used] = cho_solve(factor, means[used], check_finite=False)
    directions /= np.sqrt(np.maximum((directions * means).sum(axis=0), 1e-12))
    return directions, -centre @ directions
