"""Paired differences of hits, which are -100, 0 or 100, in rows that come in groups."""

import numpy as np
from scipy import special

from visctx.metrics.intervals import interval

_GROUPS_FOR_BOOTSTRAP = 20  # in which the answers differ
_SIGN_FLIPS = 10_000
_GROUPS_FOR_NORMAL = 200  # with this many that differ, the sum of flipped signs is normal


def difference_interval(
    differences: np.ndarray, labels: np.ndarray, groups: np.ndarray, resampled: np.ndarray
) -> tuple[float, float]:
    """Return the 95% interval of the mean over classes of the mean difference.

    That is the percentile interval of `resampled`. A bootstrap sees too little uncertainty where
    few groups differ, or few are left to vary within the classes, so there the interval is widened.
    """
    low, high = interval(resampled)
    label = np.unique(labels, return_inverse=True)[1]
    class_rows, differing = np.bincount(label), len(set(groups[differences != 0]))
    if differing < _GROUPS_FOR_BOOTSTRAP or len(set(groups)) < 2 * len(class_rows):
        weights = class_rows.mean() / class_rows[label]
        other_low, other_high = _adjusted_interval(weights * differences, groups)
        low, high = min(low, other_low), max(high, other_high)
    return low, high


def _adjusted_interval(differences: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Return a 95% interval of the mean, from the variance between whole groups.

    As in Agresti and Min's interval for matched pairs, half a pair of each kind is added, so that a
    few rows which agree do not give an interval of no width.
    """
    group = np.unique(groups, return_inverse=True)[1]
    sums, counts = np.bincount(group, differences), np.bincount(group)
    if len(counts) < 2:
        return -100.0, 100.0
    rows = counts.sum() + 2
    centre = sums.sum() / rows
    squares = ((sums - centre * counts) ** 2).sum() + 100**2 + 2 * centre**2
    reach = special.stdtrit(len(counts) + 1, 0.975) * np.sqrt(squares) / rows
    return float(max(centre - reach, -100)), float(min(centre + reach, 100))


def sign_flip_p_value(differences: np.ndarray, groups: np.ndarray, seed: int) -> float:
    """Return the two-sided p-value of no difference, from flipping the signs of whole groups."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], differences)
    sums = sums[sums != 0]
    if len(sums) >= _GROUPS_FOR_NORMAL:
        return float(2 * special.ndtr(-abs(sums.sum()) / np.linalg.norm(sums)))
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], (_SIGN_FLIPS, len(sums)))
    return float((1 + (np.abs(signs @ sums) >= abs(sums.sum())).sum()) / (1 + _SIGN_FLIPS))
