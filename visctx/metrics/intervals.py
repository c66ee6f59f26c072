"""Intervals for the mean class accuracy, when rows come in correlated groups."""

import zlib

import numpy as np
import pandas as pd
from scipy import sparse, special

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22
_PRIOR_GROUPS = 2  # imagined groups per class in which all rows are right or all are wrong


def accuracy_interval(
    hits: np.ndarray, labels: np.ndarray, groups: np.ndarray, resampled: np.ndarray
) -> tuple[float, float]:
    """Return the 95% interval of the mean class accuracy, in percent.

    A bootstrap sees no uncertainty in a class that has one group, or no mistake. So the
    percentile interval of `resampled` is widened until it holds two binomial intervals: that of
    the mean, and that of the least certain class alone. Both count effective trials, as in Korn
    and Graubard's interval for survey proportions.

    Parameters
    ----------
    hits : array of shape (rows,)
        From 0 for a mistake to 1 for a right answer.
    """
    label = np.unique(labels, return_inverse=True)[1]
    group = np.unique(groups, return_inverse=True)[1]
    cells, cell = np.unique(group * (label.max() + 1) + label, return_inverse=True)
    cell_class, cell_rows = cells % (label.max() + 1), np.bincount(cell)
    class_accuracy = np.bincount(label, hits) / np.bincount(label)
    accuracy, n_groups = class_accuracy.mean(), np.bincount(cell_class)

    # Each cell is one class in one group. Its weight is its share of the class's rows.
    weight = cell_rows / np.bincount(label)[cell_class]
    squared_weights = np.bincount(cell_class, weight**2)
    deviation = np.bincount(cell, hits) / cell_rows - class_accuracy[cell_class]
    spread = n_groups * np.bincount(cell_class, (weight * deviation) ** 2) / squared_weights

    def effective_trials(proportion: np.ndarray) -> np.ndarray:
        """Per class. A group is one trial if its rows go together, and more if groups agree."""
        binomial = proportion * (1 - proportion)
        seen = np.divide(spread, binomial, out=n_groups - 1.0, where=binomial > 1e-12)
        return (n_groups - 1 + _PRIOR_GROUPS) / (seen + _PRIOR_GROUPS) / squared_weights

    n_classes = len(class_accuracy)
    trials = n_classes**2 / (1 / effective_trials(np.full(n_classes, accuracy))).sum()
    of_mean = np.array(_binomial_interval(accuracy, trials))
    of_classes = np.array(_binomial_interval(class_accuracy, effective_trials(class_accuracy)))
    by_one_class = accuracy + (of_classes - class_accuracy) / n_classes
    ends = np.concatenate([100 * of_mean, 100 * by_one_class.ravel(), interval(resampled)])
    return float(ends.min()), float(ends.max())


def _binomial_interval(proportion: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 95% Clopper-Pearson interval. `trials` need not be a whole number."""
    right, wrong = np.maximum([proportion * trials, (1 - proportion) * trials], 1e-9)
    return special.betaincinv(right, wrong + 1, 0.025), special.betaincinv(right + 1, wrong, 0.975)


def resampled_means(
    values: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Return the mean over classes of the mean of `values`, in each resample of whole groups.

    Groups are drawn within strata of their commonest class. A stratum of n groups draws n - 1 of
    them, which gives the variance its right size when n is small. Strata of one group are pooled.
    A class that a resample lacks keeps its own mean. With differences of hits, this is paired.
    """
    label, group = (np.unique(key, return_inverse=True)[1] for key in (labels, groups))
    if not group.any():  # every resample of a single group is that group
        return np.full(RESAMPLES, (np.bincount(label, values) / np.bincount(label)).mean())
    rows = sparse.csr_array((np.ones(len(label)), (group, label)))
    sums = sparse.csr_array((values.astype(float), (group, label)), shape=rows.shape)
    stratum = np.asarray(rows.argmax(axis=1)).ravel()
    stratum[np.bincount(stratum)[stratum] == 1] = -1
    strata = [np.flatnonzero(stratum == k) for k in np.unique(stratum)]

    class_means = sums.sum(axis=0) / rows.sum(axis=0)
    rng, means = np.random.default_rng(seed), []
    step = max(1, _WEIGHTS_AT_ONCE // len(stratum))
    for start in range(0, RESAMPLES, step):
        weights = np.zeros((min(step, RESAMPLES - start), len(stratum)))
        for own in strata:
            weights[:, own] = resample_weights(len(own), len(weights), rng)
        counts = weights @ rows
        of_classes = np.where(counts > 0, (weights @ sums) / np.maximum(counts, 1e-9), class_means)
        means.append(of_classes.mean(axis=1))
    return np.concatenate(means)


def resample_weights(units: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """Return how often ``units - 1`` draws hit each unit, (resamples, units), scaled to mean 1."""
    draws = max(units - 1, 1)
    return rng.multinomial(draws, np.full(units, 1 / units), resamples) * (units / draws)


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """Return the ends of the 95% percentile interval."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


class CrossedBootstrap:
    """Resamples of a study's rows, which are pooled into (class, item, background) cells.

    A class's items share their few backgrounds, so resampling items alone overstates certainty.
    """

    def __init__(
        self, labels: np.ndarray, items: np.ndarray, backgrounds: np.ndarray, seed: int
    ) -> None:
        self.of_row, cells = pd.MultiIndex.from_arrays([labels, items, backgrounds]).factorize()
        self.labels, items, backgrounds = (cells.get_level_values(k).to_numpy() for k in range(3))
        self.weights = crossed_weights(self.labels, items, backgrounds, seed)
        self._classes = sparse.csr_array((np.ones(len(cells)), (range(len(cells)), self.labels)))
        self._rows = self._class_sums(np.ones(len(labels)))

    def _class_sums(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ (self._classes * np.bincount(self.of_row, values)[:, None])

    def means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over classes of the mean of the rows' `values`, in each resample."""
        with np.errstate(invalid="ignore"):
            return np.nanmean(self._class_sums(values) / self._rows, axis=1)


def crossed_weights(
    labels: np.ndarray, items: np.ndarray, backgrounds: np.ndarray, seed: int
) -> np.ndarray:
    """Return weights, (resamples, cells), for cells that cross a class's items and backgrounds.

    Each class's items and backgrounds are resampled independently. The draw depends only on the
    units' names, so test sets that share their items or their backgrounds are paired.
    """
    weights = np.ones((RESAMPLES, len(labels)), np.float32)
    for label in np.unique(labels):
        cells = np.flatnonzero(labels == label)
        for factor, units in enumerate((items, backgrounds)):
            names, unit = np.unique(units[cells].astype(str), return_inverse=True)
            rng = np.random.default_rng([seed, label, factor, zlib.crc32(names.tobytes())])
            weights[:, cells] *= resample_weights(len(names), RESAMPLES, rng)[:, unit]
    return weights
