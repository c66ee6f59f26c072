"""Shuffles of a user's quantity that keep its tie to the score, and to images or groups.

Anything that follows the score restores order that binning lost, so a plain shuffle would find it
significant. Values therefore move only between neighbours in score, and their trend along the
score stays in place.

All arrays here are sorted by falling score; `level` numbers the distinct values upwards.
"""

from collections.abc import Callable

import numpy as np

from visctx.annotations.keys import rank_among_equals

Shuffle = Callable[[np.random.Generator], np.ndarray]


def choose_shuffle(
    scores: np.ndarray,
    bin_of: np.ndarray,
    level: np.ndarray,
    *,
    block_size: int,
    image: np.ndarray | None,
    group: np.ndarray | None,
) -> Shuffle:
    """Return a function that draws new levels, by the scheme that suits how the values vary."""
    units = group if group is not None else image
    if units is not None:
        _, first, unit = np.unique(units, return_index=True, return_inverse=True)
        if len(first) < len(unit) and (level == level[first][unit]).all():
            # Each image or group has one value, and takes the place of its best detection.
            best = np.sort(first)
            exchange = _ScoreBlocks(scores[best], bin_of[best], level[best], block_size).exchange
            place = np.searchsorted(best, first)[unit]
            return lambda rng: exchange(rng)[place]
        if len(first) < len(unit) and group is not None:
            blocks = _ScoreBlocks(scores, bin_of, level, block_size)
            return lambda rng: blocks.mirror(unit, rng)
    return _ScoreBlocks(scores, bin_of, level, block_size).exchange


class _ScoreBlocks:
    """Short blocks of neighbouring scores inside each bin. Equal scores share a block."""

    def __init__(
        self, scores: np.ndarray, bin_of: np.ndarray, level: np.ndarray, size: int
    ) -> None:
        step = (rank_among_equals(bin_of) // size)[np.searchsorted(-scores, -scores)]
        self._block = np.unique(bin_of * len(scores) + step, return_inverse=True)[1]
        ranks, score_level = _middle_ranks(level), np.unique(scores, return_inverse=True)[1]
        self._borders = (ranks[1:] + ranks[:-1]) / 2
        # Regress the value's rank on x, the score's centred rank. Only the residuals will move.
        x = _middle_ranks(score_level)[score_level] - len(scores) / 2
        self._trend = x * (x @ ranks[level]) / max(x @ x, 1e-12)
        self._residual = ranks[level] - self._trend
        # The trend must not order equal values, or a binary quantity would keep its pattern.
        self._key = self._residual if len(ranks) > len(level) / size else level

    def _levels(self, source: np.ndarray) -> np.ndarray:
        """Return the levels when detection `i` takes the residual of ``source[i]``."""
        return np.searchsorted(self._borders, self._trend + self._residual[source])

    def exchange(self, rng: np.random.Generator) -> np.ndarray:
        """Permute the values within each block."""
        return self._levels(np.argsort(self._block + rng.random(len(self._block))))

    def mirror(self, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For a random half of the groups, reverse each value's rank within its block.

        A group whose values were all high then has them all low, so shuffled values are as alike
        within groups as real ones. An exchange would count every detection as new evidence.
        """
        block, rows = self._block, np.arange(len(self._block))
        opposite = np.searchsorted(block, block) + np.searchsorted(block, block, "right") - 1 - rows
        coin, tie_break = rng.random((2, unit.max() + 1))
        order = np.lexsort((tie_break[unit], self._key, block))
        source = np.empty_like(rows)
        source[order] = order[opposite]
        return self._levels(np.where(coin[unit] < 0.5, source, rows))


def _middle_ranks(level: np.ndarray) -> np.ndarray:
    counts = np.bincount(level)
    return np.cumsum(counts) - counts / 2
