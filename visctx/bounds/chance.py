"""The permutation test: what the same search finds in context that carries no information."""

import numpy as np

from visctx.bounds.cells import DECIMALS

FALSE_DISCOVERY_RATE = 0.05  # a class is significant if its q-value is at most this


def chance_and_p_value(real: float, shuffled: np.ndarray) -> tuple[float | None, float | None]:
    """Return a figure's mean in shuffled context and its p-value, or None without shuffles."""
    if not len(shuffled):
        return None, None
    reached = int((np.round(shuffled - real, DECIMALS - 1) >= 0).sum())
    return float(shuffled.mean()), (1 + reached) / (1 + len(shuffled))


def donors(group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image whose context each image takes, when whole groups exchange theirs.

    A group's images take those of the donor group in order. If the two differ in size, donor
    images are repeated or skipped evenly.
    """
    order, size = np.argsort(group, kind="stable"), np.bincount(group)
    start = np.cumsum(size) - size
    place = np.argsort(order) - start[group]
    other = rng.permutation(len(size))[group]
    return order[start[other] + place * size[other] // size[group]]


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Return q-values, as ``scipy.stats.false_discovery_control`` does.

    That function is not used because importing ``scipy.stats`` takes as long as a whole search.
    """
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(order))
    scaled = p_values[order] * len(order) / np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum.accumulate(scaled)
    return adjusted
