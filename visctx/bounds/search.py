"""The search for the relation, or pair of relations, that best separates TP from FP.

Both figures that are searched, bin-AP and capacity, depend only on how many detections of each
*category* a relation holds for. For bin-AP, the categories are the TPs and the FPs of each bin.
The plain form of this module is `test_the_search_equals_a_plain_one` in
``tests/bounds/test_search.py``, which keeps one boolean array per relation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from visctx.backend.compiling import kernel
from visctx.bounds.relations import RelationLists

N_PAIRED = 50  # all pairs of this many best relations are tried

#: Maps counts of shape (n_candidates, n_categories), and the totals, to a figure to maximise.
Objective = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Winner:
    """The best candidate of a search."""

    relations: tuple[int, ...]  # none, one, or two that `operator` joins
    operator: str  # "and" or "or"
    counts: np.ndarray  # per category, the detections for which it holds
    value: float


class Search:
    """Scores relations by an objective.

    `category` has each detection's category, from 0 up, or -1 to leave the detection out.
    """

    def __init__(self, category: np.ndarray, n_categories: int, objective: Objective) -> None:
        self._rows = np.flatnonzero(category >= 0)
        self._category = category = category[self._rows]
        self.totals = np.bincount(category, minlength=n_categories).astype(np.int32)
        self.values = lambda counts: objective(counts, self.totals)
        self._no_context = np.zeros((1, n_categories), dtype=np.int32)
        self.without_context = float(self.values(self._no_context)[0])
        # Pairs are counted on bit sets, in which each category has whole 64-bit words of its own.
        words = -(-self.totals // 64)
        self._word_category = np.repeat(np.arange(n_categories), words)
        padding = 64 * (np.cumsum(words) - words) - (np.cumsum(self.totals) - self.totals)
        self._bit = np.argsort(np.argsort(category, kind="stable")) + padding[category]

    def singles(self, lists: RelationLists) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts and the value of each of ``lists.candidates``."""
        counts = np.zeros((len(lists.candidates), len(self.totals)), dtype=np.int32)
        _count(self._rows, self._category, lists, counts)
        return counts, self.values(counts)

    def winners(self, lists: RelationLists, allowed: Sequence[np.ndarray]) -> list[Winner]:
        """Return, for each mask over ``lists.candidates``, the best of the relations it picks."""
        counts, values = self.singles(lists)
        ranking, found = np.argsort(-values, kind="stable"), dict[bytes, Winner]()
        tops = [ranking[mask[ranking]][:N_PAIRED] for mask in allowed]
        for top in tops:
            if top.tobytes() not in found:
                found[top.tobytes()] = self._best(lists, top, counts[top])
        return [found[top.tobytes()] for top in tops]

    def _best(self, lists: RelationLists, top: np.ndarray, counts: np.ndarray) -> Winner:
        """Try no context, the best single relation, then all "and" and all "or" pairs of `top`."""
        first, second = _pairs(len(top))
        rank = np.full(len(lists.candidate_index), len(top))
        rank[lists.candidates[top]] = np.arange(len(top))
        bits = np.zeros((len(self._word_category), len(top) + 1), dtype=np.uint64)
        shared = np.zeros((len(self.totals), len(top), len(top)), dtype=np.int32)
        _set_bits(self._rows, self._bit, lists, rank, bits)
        _count_shared(bits, self._word_category, shared)
        both = shared[:, first, second].T
        either = counts[first] + counts[second] - both
        tried = np.ascontiguousarray(np.concatenate([self._no_context, counts[:1], both, either]))
        values = self.values(tried)
        best = int(values.argmax())
        is_or, pair = divmod(best - 2, max(len(first), 1))
        chosen = top[:best] if best < 2 else top[[first[pair], second[pair]]]
        relations, operator = tuple(lists.candidates[chosen].tolist()), "or" if is_or else "and"
        return Winner(relations, operator, counts=tried[best].copy(), value=values[best])


@cache
def _pairs(n: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(n, 1)


@kernel
def _count(rows: np.ndarray, category: np.ndarray, lists: RelationLists, out: np.ndarray) -> None:
    """Count all relations in one pass over their lists.

    The plain form is ``np.bincount(category[holds])`` for each relation.
    """
    offsets, relations, _, candidate_index = lists
    for k in range(len(rows)):
        for j in range(offsets[rows[k]], offsets[rows[k] + 1]):
            out[candidate_index[relations[j]], category[k]] += 1


@kernel
def _set_bits(
    rows: np.ndarray, bit: np.ndarray, lists: RelationLists, rank: np.ndarray, bits: np.ndarray
) -> None:
    """Give each ranked relation a bit set of the detections for which it holds.

    Other relations go to a spare last column, which costs less than a branch. The plain form is
    `RelationLists.holds`.
    """
    offsets, relations, _, _ = lists
    for k in range(len(rows)):
        word, mask = bit[k] >> 6, np.uint64(1) << np.uint64(bit[k] & 63)
        for j in range(offsets[rows[k]], offsets[rows[k] + 1]):
            bits[word, rank[relations[j]]] |= mask


@kernel
def _count_shared(bits: np.ndarray, word_category: np.ndarray, shared: np.ndarray) -> None:
    """Count the detections for which both relations of each pair hold, 64 at a time.

    The plain form is ``np.bincount(category[holds[i] & holds[j]])`` for each pair.
    """
    u, n = np.uint64, shared.shape[1]
    for word in range(len(bits)):
        category = word_category[word]
        for i in range(n):
            first = bits[word, i]
            if first:
                for j in range(n):
                    # LLVM turns the next lines into the processor's population count.
                    x = first & bits[word, j]
                    x -= (x >> u(1)) & u(0x5555555555555555)
                    x = (x & u(0x3333333333333333)) + ((x >> u(2)) & u(0x3333333333333333))
                    x = (x + (x >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
                    shared[category, i, j] += np.int32((x * u(0x0101010101010101)) >> u(56))
