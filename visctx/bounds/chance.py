"""The permutation test: what the same search finds in context that carries no information."""

from dataclasses import dataclass

import numpy as np

from visctx.bounds.cells import DECIMALS

FALSE_DISCOVERY_RATE = 0.05  # a class is significant if its q-value is at most this
FIRST_DRAWS = 99
# A test ends once this many permutations have reached the real figure. Its p-value then has a
# relative standard error of 22 percent.
_ENOUGH_REACHED = 20
# It also ends when this many would have reached it, were the class just on the threshold.
_REACHED_AT_THRESHOLD = 12


@dataclass(frozen=True, kw_only=True)
class Draws:
    """How many permutations a test gets: always the `first`, and up to `limit` while undecided.

    Stopping follows J. Besag and P. Clifford, "Sequential Monte Carlo p-values", Biometrika 78(2),
    1991. The p-value stays valid, although it decides how long the test runs.
    """

    first: int
    limit: int

    @classmethod
    def of(cls, permutations: int | None, n_classes: int = 1) -> "Draws":
        """Run exactly `permutations`, or else enough for one class to be significant alone."""
        if permutations is not None:
            return cls(first=int(permutations), limit=int(permutations))
        needed = round(n_classes / FALSE_DISCOVERY_RATE) - 1
        return cls(first=FIRST_DRAWS, limit=max(FIRST_DRAWS, needed))

    def is_undecided(self, real: float, shuffled: np.ndarray) -> bool:
        """Whether a test with these results so far needs more permutations."""
        if len(shuffled) < self.first:
            return True
        return len(shuffled) < self.limit and _reached(real, shuffled).sum() < _ENOUGH_REACHED

    def test(self, real: float, shuffled: np.ndarray) -> tuple[float | None, float | None, int]:
        """Return a figure's mean in shuffled context, its p-value, and the permutations behind it.

        Results beyond the one that decided the test are not used.
        """
        if not self.first:
            return None, None, 0
        chance, reached = float(shuffled[: self.first].mean()), np.cumsum(_reached(real, shuffled))
        used = int(np.searchsorted(reached, _ENOUGH_REACHED)) + 1
        if used <= self.first or self.first == self.limit:
            return chance, (1 + int(reached[self.first - 1])) / (1 + self.first), self.first
        if used <= len(shuffled):
            return chance, _ENOUGH_REACHED / used, used
        return chance, (1 + int(reached[-1])) / (1 + len(shuffled)), len(shuffled)


def _reached(real: float, shuffled: np.ndarray) -> np.ndarray:
    return np.round(shuffled - real, DECIMALS - 1) >= 0


def draws_needed(other_p_values: np.ndarray) -> float:
    """Return how many permutations place a class's p-value well enough against its threshold.

    The more classes are significant, the higher that threshold is, and the fewer it takes. The
    class's own results take no part in this, so stopping there leaves its p-value valid.
    """
    q_values = benjamini_hochberg(np.append(other_p_values, 0.0))
    significant = np.count_nonzero(q_values <= FALSE_DISCOVERY_RATE + 1e-12)
    return _REACHED_AT_THRESHOLD * len(q_values) / (FALSE_DISCOVERY_RATE * int(significant))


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
