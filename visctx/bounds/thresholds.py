"""The best binary context that a number gives: every relation "the value is at least t"."""

import numpy as np

from visctx.bounds.cells import DECIMALS, Cells, confidence_bins, split_aps


class ThresholdSearch:
    """One class's detections, where every object has one, and so all true positives are known.

    The thresholds are the values of the true positives. So a value that parts true from false
    reaches a bin-AP of 100, which cells of equally many true positives would not allow.
    """

    def __init__(self, scores: np.ndarray, is_tp: np.ndarray, bins: int = 10) -> None:
        self.is_tp, self.positives = is_tp, int(is_tp.sum())
        self.bin_of = confidence_bins(scores, is_tp, self.positives, bins)
        self._column = 2 * self.bin_of + ~is_tp  # in the layout of `split_aps`
        self._totals = np.bincount(self._column, minlength=2 * bins).astype(np.int32)
        self.baseline = self._cells(self._totals[None])

    def gain(self, values: np.ndarray) -> float:
        """Return what the best threshold adds to the bin-AP, in ratio order."""
        best = split_aps(self._at_or_above(values), self._totals, self.positives).max()
        return max(float(best) - round(self.baseline.ratio_ap, DECIMALS), 0)

    def best_cells(self, values: np.ndarray) -> Cells:
        counts = self._at_or_above(values)
        best = counts[split_aps(counts, self._totals, self.positives).argmax()]
        return self._cells(np.array([self._totals - best, best]))

    def _at_or_above(self, values: np.ndarray) -> np.ndarray:
        """Count each bin's true and false positives that reach each threshold, highest first."""
        thresholds, width = np.unique(values[self.is_tp]), len(self._totals)
        missed = len(thresholds) - np.searchsorted(thresholds, values, side="right")
        counts = np.bincount(missed * width + self._column, minlength=(len(thresholds) + 1) * width)
        return counts.reshape(-1, width)[:-1].cumsum(axis=0, dtype=np.int32)

    def _cells(self, counts: np.ndarray) -> Cells:
        return Cells.ordered(counts[:, ::2], counts[:, 1::2], self.positives)
