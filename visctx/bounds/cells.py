"""Bin-AP: the average precision of cells of detections, in a given, ratio or best order."""

import logging
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from visctx.errors import InputError

logger = logging.getLogger(__name__)

MAX_EXACT_CELLS = 24
DECIMALS = 9  # APs that agree this far are equal


def confidence_bins(scores: np.ndarray, true: np.ndarray, positives: int, bins: int) -> np.ndarray:
    """Bin detections by the recall reached at their score. Equal scores share a bin."""
    at_least = np.searchsorted(np.sort(-scores[true]), -scores, side="right")
    return np.minimum(bins * at_least // positives, bins - 1)


def bin_ap(true_counts: ArrayLike, false_counts: ArrayLike, positives: float) -> float:
    """AP, from 0 to 100, of cells in the given order (Barnea and Ben-Shahar 2019, Eq. 6).

    Every true detection gets the precision at the end of its cell.

    >>> round(bin_ap([277, 371, 69], [16, 955, 178], 717), 2)
    60.93
    """
    true, false = _checked(true_counts, false_counts, positives)
    precision = np.cumsum(true)[true > 0] / np.cumsum(true + false)[true > 0]
    return float(100 * (true[true > 0] * precision).sum() / positives)


def ap_bound(true_counts: ArrayLike, false_counts: ArrayLike, positives: float) -> float:
    """The largest `bin_ap` over all orders of the cells.

    It is exact for up to 24 cells with true detections. Beyond that, it is the best order that
    swapping neighbours reaches from the ratio order, and a notice says so.

    >>> round(ap_bound([277, 371, 69], [16, 955, 178], 717), 2)
    62.57
    """
    cells = Cells.ordered(*_checked(true_counts, false_counts, positives), positives)
    if not cells.proven:
        logger.warning("With more than %d cells, the order is not proven best.", MAX_EXACT_CELLS)
    return cells.ap


def _checked(true: ArrayLike, false: ArrayLike, positives: float) -> tuple[np.ndarray, np.ndarray]:
    true, false = np.asarray(true, dtype=float), np.asarray(false, dtype=float)
    if true.ndim != 1 or true.shape != false.shape:
        raise InputError(
            f"Counts have shapes {true.shape} and {false.shape}; give two equal lists."
        )
    if not (np.isfinite(true + false) & (true >= 0) & (false >= 0)).all():
        raise InputError("Counts must be finite and not negative.")
    if not (positives > 0 and positives >= true.sum() * (1 - 1e-12)):
        raise InputError(
            f"positives is {positives}, but must be above 0 and at least the {true.sum():g} true "
            "detections."
        )
    return true, false


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells with their best order. Counts have the shape (context values, bins)."""

    true: np.ndarray
    false: np.ndarray
    order: np.ndarray  # flat indices of the cells with true detections; the rest add nothing
    ap: float
    ratio_ap: float
    proven: bool

    @classmethod
    def ordered(cls, true: np.ndarray, false: np.ndarray, positives: float) -> "Cells":
        used = np.flatnonzero(true.ravel())
        t, f = true.ravel()[used].astype(float), false.ravel()[used].astype(float)
        by_ratio = ratio_order(t, f)
        proven = len(used) <= MAX_EXACT_CELLS
        order = _swap_neighbours(t, f, by_ratio)
        if proven and len(used):
            order = _exact_order(t, f, order)
        ap, ratio_ap = (bin_ap(t[o], f[o], positives) for o in (order, by_ratio))
        return cls(true, false, used[order], ap, ratio_ap, proven)


def ratio_order(true: np.ndarray, false: np.ndarray) -> np.ndarray:
    """The paper's order: by falling share of true detections, the smaller cell first if equal."""
    size = true + false
    return np.lexsort((size, -true / np.where(size > 0, size, 1)))


def _exact_order(true: np.ndarray, false: np.ndarray, good: np.ndarray) -> np.ndarray:
    """Dynamic programming over the sets of cells placed so far, one set size at a time.

    Two facts, both by exchanging cells, prune it: in a best order precision never rises, and a
    cell precedes any other that has no more true and no fewer false detections. The first also caps
    what a set can still earn, so sets that cannot beat the `good` order are dropped.
    """
    n, total = len(true), true.sum()
    to_beat = bin_ap(true[good], false[good], total) * total / 100 * (1 + 1e-13)
    bit = 1 << np.arange(n)
    rank = np.argsort(np.lexsort((false, -true)))
    precedes = (rank[:, None] < rank) & (false[:, None] <= false)
    required = bit @ precedes
    placed, found, seen, value = np.zeros(1, dtype=np.int64), *np.zeros((3, 1))
    steps = []
    for _ in range(n):
        ready = [np.flatnonzero(placed & (required[c] | bit[c]) == required[c]) for c in range(n)]
        parent, cell = np.concatenate(ready), np.repeat(np.arange(n), [len(r) for r in ready])
        falls = true[cell] * seen[parent] <= found[parent] * (true + false)[cell] * (1 + 1e-12)
        parent, cell = parent[falls], cell[falls]
        found, seen = found[parent] + true[cell], seen[parent] + (true + false)[cell]
        placed, value = placed[parent] | bit[cell], value[parent] + true[cell] * found / seen
        hopeful = np.flatnonzero(value + (total - found) * found / seen > to_beat)
        if not len(hopeful):
            return good
        order = hopeful[np.lexsort((-value[hopeful], placed[hopeful]))]
        best = order[np.unique(placed[order], return_index=True)[1]]
        placed, found, seen, value = placed[best], found[best], seen[best], value[best]
        steps.append((parent[best], cell[best]))
    state, backwards = 0, []
    for parent, cell in reversed(steps):
        backwards.append(cell[state])
        state = parent[state]
    return np.array(backwards[::-1], dtype=np.int64)


def _swap_neighbours(true: np.ndarray, false: np.ndarray, order: np.ndarray) -> np.ndarray:
    order, size, improved = order.copy(), true + false, True
    while improved:
        improved, found, seen = False, 0.0, 0.0
        for k in range(len(order) - 1):
            a, b = order[k : k + 2]
            both = (found + true[a] + true[b]) / (seen + size[a] + size[b])
            lead_a, lead_b = (
                true[c] * ((found + true[c]) / (seen + size[c]) - both) for c in (a, b)
            )
            if lead_b > lead_a + 1e-12 * true[a]:
                order[k : k + 2], improved = (b, a), True
            found, seen = found + true[order[k]], seen + size[order[k]]
    return order


def split_aps(holds: np.ndarray, totals: np.ndarray, positives: int) -> np.ndarray:
    """Ratio-order AP of each of many binary splits.

    Parameters
    ----------
    holds : int32 array of shape (n_splits, 2 * bins)
        The true and the false detections of each bin, in turn, for which a relation holds.
    totals : int32 array of shape (2 * bins,)
    """
    sums = np.empty(len(holds))
    _split_sums(holds, totals, np.empty((3, len(totals))), sums)
    return np.round(100 / positives * sums, DECIMALS)


@njit(cache=True, nogil=True, error_model="numpy")
def _split_sums(holds: np.ndarray, totals: np.ndarray, work: np.ndarray, sums: np.ndarray) -> None:
    for split in range(len(holds)):
        used = 0
        for cell in range(len(totals)):
            first = cell & ~1
            true, false = holds[split, first], holds[split, first + 1]
            if cell & 1:
                true, false = totals[first] - true, totals[first + 1] - false
            if true == 0:
                continue
            # Bins come almost in ratio order, so insertion moves few cells.
            size = true + false
            ratio, k = true / size, used
            while k and (
                work[0, k - 1] < ratio or (work[0, k - 1] == ratio and work[2, k - 1] > size)
            ):
                work[0, k], work[1, k], work[2, k] = work[0, k - 1], work[1, k - 1], work[2, k - 1]
                k -= 1
            work[0, k], work[1, k], work[2, k] = ratio, true, size
            used += 1
        found = seen = total = 0.0
        for k in range(used):
            found += work[1, k]
            seen += work[2, k]
            total += work[1, k] * found / seen
        sums[split] = total
