"""Bootstrap intervals for the mean class accuracy, when rows come in correlated groups."""

import zlib

import numpy as np
from scipy import sparse

RESAMPLES = 2000
_WEIGHTS_AT_ONCE = 2**22


def resampled_means(
    values: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Return the mean over classes of the mean of `values`, in each resample of whole groups.

    Groups are drawn within strata of their commonest class, so that no resample loses a class.
    A stratum of n groups draws n - 1 of them, which gives the variance its right size when n is
    small. Strata of one group are pooled. With differences of hits as `values`, this is paired.
    """
    label, group = (np.unique(key, return_inverse=True)[1] for key in (labels, groups))
    rows = sparse.csr_array((np.ones(len(label)), (group, label)))
    sums = sparse.csr_array((values.astype(float), (group, label)), shape=rows.shape)
    stratum = np.asarray(rows.argmax(axis=1)).ravel()
    stratum[np.bincount(stratum)[stratum] == 1] = -1
    strata = [np.flatnonzero(stratum == k) for k in np.unique(stratum)]

    rng, means = np.random.default_rng(seed), []
    step = max(1, _WEIGHTS_AT_ONCE // len(stratum))
    for start in range(0, RESAMPLES, step):
        weights = np.zeros((min(step, RESAMPLES - start), len(stratum)))
        for own in strata:
            weights[:, own] = resample_weights(len(own), len(weights), rng)
        with np.errstate(invalid="ignore"):
            means.append(np.nanmean((weights @ sums) / (weights @ rows), axis=1))
    return np.concatenate(means)


def resample_weights(units: int, resamples: int, rng: np.random.Generator) -> np.ndarray:
    """Return how often ``units - 1`` draws hit each unit, (resamples, units), scaled to mean 1."""
    draws = max(units - 1, 1)
    return rng.multinomial(draws, np.full(units, 1 / units), resamples) * (units / draws)


def interval(resampled: np.ndarray) -> tuple[float, float]:
    """Return the ends of the 95% percentile interval."""
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(low), float(high)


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
