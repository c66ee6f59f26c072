"""What a search finds in context that carries no information."""

from dataclasses import dataclass

import numpy as np

from visctx.bounds.cells import DECIMALS

LEVEL = 0.05  # the false discovery rate at which a class passes


@dataclass(frozen=True)
class Verdict:
    """A real figure against the same figure in shuffled context. Without shuffles, all None."""

    chance: float | None = None
    excess: float | None = None
    p_value: float | None = None

    @classmethod
    def of(cls, real: float, shuffled: np.ndarray) -> "Verdict":
        if not len(shuffled):
            return cls()
        reached = int((np.round(shuffled - real, DECIMALS - 1) >= 0).sum())
        chance = float(shuffled.mean())
        return cls(chance, float(real - chance), (1 + reached) / (1 + len(shuffled)))


def donors(group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the image whose context each image takes, when whole groups exchange theirs.

    A group's images run through the donor group's in order, stretched to their own number.
    """
    order, size = np.argsort(group, kind="stable"), np.bincount(group)
    start = np.cumsum(size) - size
    place = np.argsort(order) - start[group]
    other = rng.permutation(len(size))[group]
    return order[start[other] + place * size[other] // size[group]]


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    # SciPy has this too, but importing scipy.stats takes as long as a whole search.
    order = np.argsort(p_values)[::-1]
    adjusted = np.empty(len(order))
    scaled = p_values[order] * len(order) / np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum.accumulate(scaled)
    return adjusted
