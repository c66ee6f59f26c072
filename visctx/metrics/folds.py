"""Splits and folds that keep groups together and balance the classes as far as groups allow."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

_MAX_PASSES = 4
_EMPTY_COST = 100.0  # of leaving a part without a class; far above any departure in shares


def assign_parts(
    labels: ArrayLike, groups: ArrayLike, shares: Sequence[float], seed: int
) -> np.ndarray:
    """Give each row a part, so that part `k` holds about `shares[k]` of every class.

    Groups are dealt at random, the rare classes first, each to the part where it lowers the
    squared departure from the wanted shares most. Further passes move groups while that helps.
    A class that has several groups is kept present in part 0 and in at least one other part,
    wherever moving one group can achieve that.
    """
    label = np.unique(np.asarray(labels), return_inverse=True)[1]
    group = np.unique(np.asarray(groups), return_inverse=True)[1]
    n_classes, n_groups = label.max() + 1, group.max() + 1
    pairs, counts = np.unique(group * n_classes + label, return_counts=True)
    starts = np.searchsorted(pairs // n_classes, np.arange(n_groups + 1))
    classes, totals = pairs % n_classes, np.bincount(label)
    rarity = np.minimum.reduceat(totals[classes], starts[:-1])
    order = np.lexsort((np.random.default_rng(seed).random(n_groups), rarity))

    wanted = np.asarray(shares, dtype=float)[:, None]
    held = np.zeros((len(shares), n_classes), dtype=np.int64)
    part = np.full(n_groups, -1)
    for _ in range(_MAX_PASSES):
        before = part.copy()
        for g in order:
            own = slice(starts[g], starts[g + 1])
            own_classes, own_counts = classes[own], counts[own]
            if part[g] >= 0:
                held[part[g], own_classes] -= own_counts
            # Each part's share of these classes without the group, and what the group would add.
            share = held[:, own_classes] / totals[own_classes]
            added = own_counts / totals[own_classes]
            cost = (added * (2 * share + added) / wanted).sum(axis=1)
            if part[g] >= 0:
                cost -= (share == 0).sum(axis=1) * _EMPTY_COST
                cost[0] -= (share[0] == 0).sum() * _EMPTY_COST
                cost[part[g]] -= 1e-12  # a group stays where it is unless moving it helps
            # Between equal costs, the part that is furthest below its share of rows wins.
            part[g] = np.argmin(cost + 1e-13 * held.sum(axis=1) / wanted[:, 0] / len(label))
            held[part[g], own_classes] += own_counts
        if (before == part).all():
            break
    return part[group]


def grouped_folds(labels: ArrayLike, groups: ArrayLike, n_folds: int, seed: int) -> np.ndarray:
    """Give each row a fold from 0 up. With few groups there are fewer folds; none is empty."""
    parts = assign_parts(labels, groups, [1 / n_folds] * n_folds, seed)
    return np.unique(parts, return_inverse=True)[1]
