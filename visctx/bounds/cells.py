"""Bin-AP, which is Eq. 6 of Barnea and Ben-Shahar (2019), and the order that maximises it.

A class's detections fall into confidence bins, and context splits each bin into *cells*. Rescoring
by context can only reorder the cells, so the bin-AP of their best order bounds what it can reach.
"""

import logging
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from visctx.backend.compiling import kernel
from visctx.errors import InputError

logger = logging.getLogger(__name__)

MAX_EXACT_CELLS = 24
DECIMALS = 9  # APs that agree this far are equal


def confidence_bins(scores: np.ndarray, is_tp: np.ndarray, positives: int, bins: int) -> np.ndarray:
    """Bin detections by the recall reached at their score. Equal scores share a bin."""
    tp_at_or_above = np.searchsorted(np.sort(-scores[is_tp]), -scores, side="right")
    return np.minimum(bins * tp_at_or_above // positives, bins - 1)


def bin_ap(true_counts: ArrayLike, false_counts: ArrayLike, positives: float) -> float:
    """Return the AP of cells of detections in the given order: Eq. 6 of the paper.

    With ``t[i]`` true positives and ``f[i]`` false positives in cell `i`::

        AP = 100 / positives * sum over i of t[i] * precision[i]
        precision[i] = (t[1] + ... + t[i]) / (t[1] + f[1] + ... + t[i] + f[i])

    Every true positive gets the precision at the end of its cell, so the result usually lies
    below standard AP.

    Parameters
    ----------
    true_counts, false_counts : arrays of shape (n_cells,)
        The number of true positives and of false positives in each cell.
    positives : float
        The number of objects to find.

    Returns
    -------
    float
        From 0 to 100.

    References
    ----------
    E. Barnea and O. Ben-Shahar, "Exploring the Bounds of the Utility of Context for Object
    Detection", CVPR 2019, Eq. 6.

    Examples
    --------
    >>> import visctx
    >>> round(visctx.bin_ap([277, 371, 69], [16, 955, 178], 717), 2)
    60.93
    """
    tp, fp = _checked(true_counts, false_counts, positives)
    precision = np.cumsum(tp)[tp > 0] / np.cumsum(tp + fp)[tp > 0]
    return float(100 * (tp[tp > 0] * precision).sum() / positives)


def ap_bound(true_counts: ArrayLike, false_counts: ArrayLike, positives: float) -> float:
    """Return the largest `bin_ap` over all orders of the cells.

    It is exact for up to 24 cells with true positives. Beyond that, it is the best order that
    swapping neighbours reaches from the paper's ratio order, and a notice says so.

    Parameters
    ----------
    true_counts, false_counts, positives
        As in `bin_ap`: two arrays of shape (n_cells,), and the number of objects to find.

    Returns
    -------
    float
        The bound in bin-AP, from 0 to 100.

    References
    ----------
    Barnea and Ben-Shahar (CVPR 2019), Section 3. The example has the paper's three cells.

    Examples
    --------
    >>> import visctx
    >>> round(visctx.ap_bound([277, 371, 69], [16, 955, 178], 717), 2)
    62.57
    """
    cells = Cells.ordered(*_checked(true_counts, false_counts, positives), positives)
    if not cells.proven:
        logger.warning("With more than %d cells, the order is not proven best.", MAX_EXACT_CELLS)
    return cells.ap


def _checked(tp: ArrayLike, fp: ArrayLike, positives: float) -> tuple[np.ndarray, np.ndarray]:
    tp, fp = np.asarray(tp, dtype=float), np.asarray(fp, dtype=float)
    if tp.ndim != 1 or tp.shape != fp.shape:
        raise InputError(f"Counts have shapes {tp.shape} and {fp.shape}. Give two equal lists.")
    if not (np.isfinite(tp + fp) & (tp >= 0) & (fp >= 0)).all():
        raise InputError("Counts must be finite and not negative.")
    if not (positives > 0 and positives >= tp.sum() * (1 - 1e-12)):
        raise InputError(
            f"positives is {positives}, but must be above 0 and at least the {tp.sum():g} "
            "true positives."
        )
    return tp, fp


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells of detections, with their best order.

    Attributes
    ----------
    tp, fp : arrays of shape (context values, bins)
        The number of true positives and of false positives in each cell.
    order : int array
        Flat indices of the cells with true positives, best first. The others add nothing.
    ap, ratio_ap : float
        Bin-AP in that order, and in the ratio order.
    proven : bool
        Whether `order` is known to be the best.
    """

    tp: np.ndarray
    fp: np.ndarray
    order: np.ndarray
    ap: float
    ratio_ap: float
    proven: bool

    @classmethod
    def ordered(cls, tp: np.ndarray, fp: np.ndarray, positives: float) -> "Cells":
        used = np.flatnonzero(tp.ravel())
        t, f = tp.ravel()[used].astype(float), fp.ravel()[used].astype(float)
        by_ratio = ratio_order(t, f)
        proven = len(used) <= MAX_EXACT_CELLS
        order = _swap_neighbours(t, f, by_ratio)
        if proven and len(used):
            order = _exact_order(t, f, order)
        ap, ratio_ap = (bin_ap(t[o], f[o], positives) for o in (order, by_ratio))
        return cls(tp, fp, order=used[order], ap=ap, ratio_ap=ratio_ap, proven=proven)


def ratio_order(tp: np.ndarray, fp: np.ndarray) -> np.ndarray:
    """Return the paper's order: by falling precision, and the smaller cell first if equal."""
    size = tp + fp
    return np.lexsort((size, -tp / np.where(size > 0, size, 1)))


def _exact_order(tp: np.ndarray, fp: np.ndarray, best_known: np.ndarray) -> np.ndarray:
    """Return the order with the largest bin-AP. The plain form tries every permutation.

    A cell's term in Eq. 6 depends only on the set of cells before it. So this is dynamic
    programming over those sets, which are bit masks, one set size at a time. Two facts prune it,
    and both follow from exchanging two cells:

    1. A cell precedes any other that has no more true and no fewer false positives.
    2. Precision never rises in a best order. This also caps what a set can still earn, so sets
       that cannot beat the `best_known` order are dropped.
    """
    n, total, size = len(tp), tp.sum(), tp + fp
    to_beat = bin_ap(tp[best_known], fp[best_known], total) * total / 100 * (1 + 1e-13)
    bit = 1 << np.arange(n)
    rank = np.argsort(np.lexsort((fp, -tp)))
    required = bit @ ((rank[:, None] < rank) & (fp[:, None] <= fp))  # by fact 1
    # One entry per set: its cells, their counts, and their largest sum in Eq. 6.
    placed, tp_so_far, n_so_far, value = np.zeros(1, dtype=np.int64), *np.zeros((3, 1))
    steps = []
    for _ in range(n):
        ready = [np.flatnonzero(placed & (required[c] | bit[c]) == required[c]) for c in range(n)]
        parent, cell = np.concatenate(ready), np.repeat(np.arange(n), [len(r) for r in ready])
        falls = tp[cell] * n_so_far[parent] <= tp_so_far[parent] * size[cell] * (1 + 1e-12)
        parent, cell = parent[falls], cell[falls]  # by fact 2
        tp_so_far, n_so_far = tp_so_far[parent] + tp[cell], n_so_far[parent] + size[cell]
        placed, value = placed[parent] | bit[cell], value[parent] + tp[cell] * tp_so_far / n_so_far
        hopeful = np.flatnonzero(value + (total - tp_so_far) * tp_so_far / n_so_far > to_beat)
        if not len(hopeful):
            return best_known
        order = hopeful[np.lexsort((-value[hopeful], placed[hopeful]))]
        best = order[np.unique(placed[order], return_index=True)[1]]
        placed, tp_so_far, n_so_far, value = (a[best] for a in (placed, tp_so_far, n_so_far, value))
        steps.append((parent[best], cell[best]))
    state, backwards = 0, []
    for parent, cell in reversed(steps):
        backwards.append(cell[state])
        state = parent[state]
    return np.array(backwards[::-1], dtype=np.int64)


def _swap_neighbours(tp: np.ndarray, fp: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Swap adjacent cells for as long as that raises the bin-AP."""
    order, size, improved = order.copy(), tp + fp, True
    while improved:
        improved, tp_so_far, n_so_far = False, 0.0, 0.0
        for k in range(len(order) - 1):
            a, b = order[k : k + 2]
            both = (tp_so_far + tp[a] + tp[b]) / (n_so_far + size[a] + size[b])
            # What each cell's true positives gain by coming first.
            lead_a, lead_b = (
                tp[c] * ((tp_so_far + tp[c]) / (n_so_far + size[c]) - both) for c in (a, b)
            )
            if lead_b > lead_a + 1e-12 * tp[a]:
                order[k : k + 2], improved = (b, a), True
            tp_so_far, n_so_far = tp_so_far + tp[order[k]], n_so_far + size[order[k]]
    return order


def split_aps(counts: np.ndarray, totals: np.ndarray, positives: int) -> np.ndarray:
    """Return the ratio-order bin-AP of each of many binary splits of the same bins.

    Parameters
    ----------
    counts : int32 array of shape (n_splits, 2 * bins)
        For each bin in turn, the true and the false positives for which a relation holds.
    totals : int32 array of shape (2 * bins,)
        The same for all detections.
    """
    sums = np.empty(len(counts))
    _split_sums(counts, totals, np.empty((3, len(totals))), sums)
    return np.round(100 / positives * sums, DECIMALS)


@kernel
def _split_sums(counts: np.ndarray, totals: np.ndarray, work: np.ndarray, sums: np.ndarray) -> None:
    """Compute the sum in Eq. 6 for each split, without allocating memory.

    Each cell with true positives is inserted into a list sorted by precision, in `work`. Bins come
    almost in that order, so few cells move. The plain form is `bin_ap` in `ratio_order`.
    """
    precisions, tps, sizes = work[0], work[1], work[2]
    for split in range(len(counts)):
        used = 0
        for cell in range(len(totals)):
            # In a bin's even cell the relation holds, and its odd cell has the rest.
            even = cell & ~1
            tp, fp = counts[split, even], counts[split, even + 1]
            if cell & 1:
                tp, fp = totals[even] - tp, totals[even + 1] - fp
            if tp == 0:
                continue
            size = tp + fp
            precision, k = tp / size, used
            while k and (
                precisions[k - 1] < precision
                or (precisions[k - 1] == precision and sizes[k - 1] > size)
            ):
                precisions[k], tps[k], sizes[k] = precisions[k - 1], tps[k - 1], sizes[k - 1]
                k -= 1
            precisions[k], tps[k], sizes[k] = precision, tp, size
            used += 1
        tp_so_far = n_so_far = total = 0.0
        for k in range(used):
            tp_so_far += tps[k]
            n_so_far += sizes[k]
            total += tps[k] * tp_so_far / n_so_far
        sums[split] = total
