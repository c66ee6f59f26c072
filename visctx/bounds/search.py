"""The search for the relation, or pair of relations, that best separates true from false."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from visctx.bounds.relations import Holding

PAIRED = 50  # the best relations, of which all pairs are tried


@dataclass(frozen=True, eq=False)
class Winner:
    relations: tuple[int, ...]  # none, one, or two that `joint` joins
    joint: str
    holds: np.ndarray  # per tally, the detections for which it holds
    value: float


class Search:
    """Scores relations by counting, per tally, the detections for which they hold.

    Parameters
    ----------
    tally : int array of shape (n_detections,)
        What each detection counts towards: twice its bin, plus 1 if it is false. -1 leaves it out.
    n_tallies : int
    value
        Maps counts of shape (n_candidates, n_tallies) and the totals to a figure to maximise.
    """

    def __init__(
        self,
        tally: np.ndarray,
        n_tallies: int,
        value: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> None:
        rows = np.flatnonzero(tally >= 0)
        self.totals = np.bincount(tally[rows], minlength=n_tallies).astype(np.int32)
        self._rows, self._tally = rows, tally[rows]
        self.values = lambda counts: value(counts, self.totals)
        self.without_context = float(self.values(np.zeros((1, n_tallies), dtype=np.int32))[0])
        # Pairs are counted on bit sets, in which each tally has whole 64-bit words of its own.
        words = -(-self.totals // 64)
        self._word_tally = np.repeat(np.arange(n_tallies), words)
        padding = 64 * (np.cumsum(words) - words) - (np.cumsum(self.totals) - self.totals)
        self._bit = np.argsort(np.argsort(self._tally, kind="stable")) + padding[self._tally]

    def singles(self, holding: Holding) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts and the value of each of ``holding.numbers``."""
        counts = np.zeros((len(holding.numbers), len(self.totals)), dtype=np.int32)
        _count(self._rows, self._tally, holding.offsets, holding.listed, holding.slot, counts)
        return counts, self.values(counts)

    def winners(self, holding: Holding, others: np.ndarray) -> tuple[Winner, Winner]:
        """Return the best of all relations, and the best of those that the mask `others` picks."""
        counts, values = self.singles(holding)
        ranking = np.argsort(-values, kind="stable")
        top, other_top = ranking[:PAIRED], ranking[others[ranking]][:PAIRED]
        best = self._best(holding, top, counts[top])
        same = np.array_equal(top, other_top)
        return best, best if same else self._best(holding, other_top, counts[other_top])

    def _best(self, holding: Holding, top: np.ndarray, counts: np.ndarray) -> Winner:
        first, second = _pairs(len(top))
        rank = np.full(len(holding.slot), len(top))
        rank[holding.numbers[top]] = np.arange(len(top))
        bits = np.zeros((len(self._word_tally), len(top) + 1), dtype=np.uint64)
        shared = np.zeros((len(self.totals), len(top), len(top)), dtype=np.int32)
        _set_bits(self._rows, self._bit, holding.offsets, holding.listed, rank, bits)
        _count_shared(bits, self._word_tally, shared)
        both = shared[:, first, second].T
        nothing = np.zeros((1, len(self.totals)), dtype=np.int32)
        either = counts[first] + counts[second] - both
        candidates = np.ascontiguousarray(np.concatenate([nothing, counts[:1], both, either]))
        values = self.values(candidates)
        best = int(values.argmax())
        joint, pair = divmod(best - 2, max(len(first), 1))
        chosen = top[:best] if best < 2 else top[[first[pair], second[pair]]]
        relations = tuple(holding.numbers[chosen].tolist())
        return Winner(relations, "or" if joint else "and", candidates[best].copy(), values[best])


@cache
def _pairs(n: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n, 1)


def accuracies(holds: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Accuracy of labelling both sides of each split by majority, given equally many of each."""
    return 50 + 50 * np.abs(holds[:, 0] - holds[:, 1]) / totals[0]


@njit(cache=True, nogil=True)
def _count(
    rows: np.ndarray,
    tally: np.ndarray,
    offsets: np.ndarray,
    listed: np.ndarray,
    slot: np.ndarray,
    counts: np.ndarray,
) -> None:
    for k in range(len(rows)):
        for j in range(offsets[rows[k]], offsets[rows[k] + 1]):
            counts[slot[listed[j]], tally[k]] += 1


@njit(cache=True, nogil=True)
def _set_bits(
    rows: np.ndarray,
    bit: np.ndarray,
    offsets: np.ndarray,
    listed: np.ndarray,
    rank: np.ndarray,
    bits: np.ndarray,
) -> None:
    """Unranked relations go to a spare last column, which costs less than a branch."""
    for k in range(len(rows)):
        word, mask = bit[k] >> 6, np.uint64(1) << np.uint64(bit[k] & 63)
        for j in range(offsets[rows[k]], offsets[rows[k] + 1]):
            bits[word, rank[listed[j]]] |= mask


@njit(cache=True, nogil=True)
def _count_shared(bits: np.ndarray, word_tally: np.ndarray, shared: np.ndarray) -> None:
    u, n = np.uint64, shared.shape[1]
    for word in range(len(bits)):
        tally = word_tally[word]
        for i in range(n):
            mine = bits[word, i]
            if mine:
                for j in range(n):
                    # LLVM turns these four lines into the processor's population count.
                    x = mine & bits[word, j]
                    x -= (x >> u(1)) & u(0x5555555555555555)
                    x = (x & u(0x3333333333333333)) + ((x >> u(2)) & u(0x3333333333333333))
                    x = (x + (x >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
                    shared[tally, i, j] += np.int32((x * u(0x0101010101010101)) >> u(56))
