"""The bound for any number known about each detection (Barnea and Ben-Shahar 2019, Section 3.2)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from visctx.bounds.cells import DECIMALS, Cells, bin_ap, confidence_bins, ratio_order
from visctx.bounds.chance import Verdict
from visctx.bounds.results import Finding
from visctx.bounds.shuffles import choose_shuffle
from visctx.errors import InputError, check_count

# Values are shuffled in blocks of a tenth of a bin's true detections, within these limits.
_MIN_BLOCK, _MAX_BLOCK = 4, 10


def quantity_bound(
    scores: ArrayLike,
    true: ArrayLike,
    positives: int,
    values: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    bins: int = 10,
    context_bins: int = 2,
    permutations: int = 99,
    seed: int = 0,
) -> Finding:
    """Bound what a binary or real value adds to the scores of one class's detections.

    Parameters
    ----------
    scores, true, values : arrays of shape (n,)
        Each detection's score, whether it is true, and its context value.
    positives : int
        The number of objects to find.
    groups : array of shape (n,), optional
        Each detection's image, or its video or site, where detections are not independent.
    bins, context_bins : int
        Confidence bins, and the cells into which the value splits each.

    Returns
    -------
    Finding
        With `baseline`, `bound`, `search_gain`, `chance`, `gain_beyond_chance` and `p_value`.
    """
    check_counts(bins=bins, context_bins=context_bins, permutations=permutations)
    score, marks, value = (np.asarray(array, dtype=float) for array in (scores, true, values))
    group = None if groups is None else np.asarray(groups)
    shapes = [array.shape for array in (score, marks, value, group) if array is not None]
    if score.ndim != 1 or len(set(shapes)) > 1:
        raise InputError(f"Give one score, mark and value per detection; the shapes are {shapes}.")
    if not np.isfinite([score, value]).all() or not np.isin(marks, (0, 1)).all():
        raise InputError("Scores and values must be finite, and marks true or false.")
    if positives < max(marks.sum(), 1):
        raise InputError(f"positives is {positives}, but {marks.sum():g} detections are true.")
    order = np.argsort(-score, kind="stable")
    ranked = Ranked(score[order], marks[order] > 0, int(positives), bins, context_bins)
    group = None if group is None else group[order]
    return ranked.judge({"context": value[order]}, None, group, permutations, seed)[0]


def check_counts(**given: int) -> None:
    limits = {"bins": (1, 100), "context_bins": (2, 20), "permutations": (0, 1_000_000)}
    for name, value in given.items():
        check_count(name, value, *limits[name])


@dataclass(frozen=True, eq=False)
class Ranked:
    """One class's detections, best first, without those that are left out."""

    scores: np.ndarray
    true: np.ndarray
    positives: int
    bins: int
    context_bins: int

    def judge(
        self,
        quantities: Mapping[str, np.ndarray],
        image: np.ndarray | None,
        group: np.ndarray | None,
        permutations: int,
        seed: int,
    ) -> tuple[Finding, dict[str, Finding]]:
        """Return the best quantity, tested as the best of them all, and each by itself."""
        bin_of = confidence_bins(self.scores, self.true, self.positives, self.bins)
        plain = Cells.ordered(*self._counts(bin_of, np.zeros_like(bin_of)), self.positives)
        block = int(np.clip(self.positives // (10 * self.bins), _MIN_BLOCK, _MAX_BLOCK))
        cells, gains = {}, {}
        for name, values in quantities.items():
            level = np.unique(values, return_inverse=True)[1]
            cells[name] = Cells.ordered(*self._split(bin_of, level), self.positives)
            shuffle = choose_shuffle(self.scores, bin_of, level, block, image, group)
            rng = np.random.default_rng(seed)
            aps = [self._ratio_ap(*self._split(bin_of, shuffle(rng))) for _ in range(permutations)]
            gained = np.round([cells[name].ratio_ap, *aps], DECIMALS) - round(
                plain.ratio_ap, DECIMALS
            )
            gains[name] = np.maximum(gained, 0)

        def finding(name: str, gain: np.ndarray) -> Finding:
            return Finding.of(
                name, name, plain, cells[name], gain[0], Verdict.of(gain[0], gain[1:])
            )

        best = max(gains, key=lambda name: gains[name][0])
        each = {name: finding(name, gain) for name, gain in gains.items()}
        return finding(best, np.max(list(gains.values()), axis=0)), each

    def _ratio_ap(self, true: np.ndarray, false: np.ndarray) -> float:
        order = ratio_order(true.ravel(), false.ravel())
        return bin_ap(true.ravel()[order], false.ravel()[order], self.positives)

    def _counts(self, bin_of: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape = (self.context_bins, self.bins, 2)
        counts = np.bincount(2 * (cell * self.bins + bin_of) + ~self.true, minlength=np.prod(shape))
        return counts.reshape(shape)[..., 0], counts.reshape(shape)[..., 1]

    def _split(self, bin_of: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count cells of equally many true detections along `level`. Equal levels stay together."""
        levels = int(level.max(initial=0)) + 1
        if levels <= self.context_bins:
            return self._counts(bin_of, level)
        keys, run = np.unique(bin_of * levels + level, return_inverse=True)
        run_bin = keys // levels

        def middle(counts: np.ndarray) -> np.ndarray:
            """The share of its bin's `counts` that lies below the middle of each run."""
            total = np.bincount(run_bin, counts)
            below = np.cumsum(counts) - counts / 2 - (np.cumsum(total) - total)[run_bin]
            return below / np.maximum(total[run_bin], 1)

        # A run that falls exactly on a border goes to the side on which it lies among all.
        place = middle(np.bincount(run, self.true)) + 1e-9 * (middle(np.bincount(run)) - 0.5)
        cell = np.clip((place * self.context_bins).astype(np.int64), 0, self.context_bins - 1)
        return self._counts(bin_of, cell[run])
