"""The bound for any number known about each detection (Barnea and Ben-Shahar 2019, Section 3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from visctx.bounds.cells import DECIMALS, Cells, bin_ap, confidence_bins, ratio_order
from visctx.bounds.chance import Draws
from visctx.bounds.results import Finding
from visctx.bounds.shuffles import choose_shuffle
from visctx.errors import InputError, check_count, some
from visctx.formats.joining.join import Joined
from visctx.formats.joining.quantities import read_quantities

Quantities = str | Path | Sequence[str | Path] | Mapping[str, ArrayLike]

# Values are shuffled in blocks of a tenth of a bin's true positives, within these limits.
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
        Each detection's score, whether it is a true positive, and its context value.
    positives : int
        The number of objects to find.
    groups : array of shape (n,), optional
        Each detection's image, or its video or site, where detections are not independent.
    bins, context_bins : int
        Confidence bins, and the cells into which the value splits each.
    permutations : int
        How often the values are shuffled among neighbours in score. With 0, chance is not measured.
    seed : int

    Returns
    -------
    Finding
        With `baseline`, `bound`, `search_gain`, `chance`, `gain_beyond_chance` and `p_value`.
        APs and gains run from 0 to 100.

    References
    ----------
    Barnea and Ben-Shahar (CVPR 2019), Section 3.2.

    Examples
    --------
    >>> import numpy as np, visctx
    >>> is_tp = np.arange(600) % 3 == 0
    >>> scores, speed = is_tp + np.random.default_rng(0).normal(size=(2, 600))
    >>> visctx.quantity_bound(scores, is_tp, 200, speed).p_value
    0.01
    """
    check_counts(bins=bins, context_bins=context_bins, permutations=permutations)
    score, is_tp, value = (np.asarray(array, dtype=float) for array in (scores, true, values))
    group = None if groups is None else np.asarray(groups)
    shapes = [array.shape for array in (score, is_tp, value, group) if array is not None]
    if score.ndim != 1 or len(set(shapes)) > 1:
        raise InputError(f"Give one score, label and value per detection, not shapes {shapes}.")
    if not np.isfinite([score, value]).all() or not np.isin(is_tp, (0, 1)).all():
        raise InputError("Scores and values must be finite, and TP labels true or false.")
    if positives < max(is_tp.sum(), 1):
        raise InputError(f"positives is {positives}, but there are {is_tp.sum():g} true positives.")
    order = np.argsort(-score, kind="stable")
    search = QuantitySearch(
        scores=score[order],
        is_tp=is_tp[order] > 0,
        positives=int(positives),
        group=None if group is None else group[order],
        bins=bins,
        context_bins=context_bins,
    )
    return search.findings({"context": value[order]}, draws=Draws.of(permutations), seed=seed)[0]


def collect_quantities(context: Quantities, joined: Joined) -> dict[str, np.ndarray]:
    """Return each named quantity's value for every detection, in file order."""
    n = len(joined.detections)
    if isinstance(context, Mapping):
        given = {str(name): np.asarray(values, dtype=float) for name, values in context.items()}
        for name, values in given.items():
            if values.shape != (n,) or not np.isfinite(values).all():
                raise InputError(f'context["{name}"] needs {n} finite values, one per box.')
        return given
    width, height = np.maximum(joined.detections.extent, 0).T
    built_in = {"size": np.sqrt(width * height), "aspect": np.arctan2(width, height)}
    quantities: dict[str, np.ndarray] = {}
    for name in map(str, [context] if isinstance(context, str | Path) else context):
        if name not in built_in and not Path(name).is_file():
            raise InputError(f'{name} is not a file. Give a CSV file, "size" or "aspect".')
        new = {name: built_in[name]} if name in built_in else read_quantities(Path(name), joined)
        if twice := new.keys() & quantities.keys():
            raise InputError(f"{name}: the quantity {some(twice)} is given twice. Rename one.")
        quantities |= new
    return quantities


def check_counts(**given: int) -> None:
    limits = {"bins": (1, 100), "context_bins": (2, 20), "permutations": (0, 1_000_000)}
    for name, value in given.items():
        check_count(name, value, *limits[name])


@dataclass(frozen=True, kw_only=True, eq=False)
class QuantitySearch:
    """One class's detections, most confident first and without the ignored ones."""

    scores: np.ndarray
    is_tp: np.ndarray
    positives: int
    image: np.ndarray | None = None
    group: np.ndarray | None
    bins: int
    context_bins: int

    def findings(
        self, quantities: Mapping[str, np.ndarray], *, draws: Draws, seed: int
    ) -> tuple[Finding, dict[str, Finding]]:
        """Return the best quantity, tested as the best of them all, and each one by itself."""
        bin_of = confidence_bins(self.scores, self.is_tp, self.positives, self.bins)
        baseline = Cells.ordered(*self._counts(bin_of, np.zeros_like(bin_of)), self.positives)
        block = int(np.clip(self.positives // (10 * self.bins), _MIN_BLOCK, _MAX_BLOCK))
        cells, shuffles = {}, []
        for name, values in quantities.items():
            level = np.unique(values, return_inverse=True)[1]
            cells[name] = Cells.ordered(*self._split(bin_of, level), self.positives)
            shuffle = choose_shuffle(
                self.scores, bin_of, level, block_size=block, image=self.image, group=self.group
            )
            shuffles.append(partial(shuffle, np.random.default_rng(seed)))

        def gains_of(aps: list[list[float]]) -> np.ndarray:
            """Add a last row, for the best of the quantities, to their rows of gains."""
            gains = np.maximum(np.round(aps, DECIMALS) - round(baseline.ratio_ap, DECIMALS), 0)
            return np.vstack([gains, gains.max(axis=0)])

        # The first column is for the real values, and each further one for a permutation.
        gains = gains_of([[each.ratio_ap] for each in cells.values()])
        while any(draws.is_undecided(row[0], row[1:]) for row in gains):
            more = range(min(draws.first, draws.limit + 1 - gains.shape[1]))
            aps = [
                [self._ratio_ap(*self._split(bin_of, draw())) for _ in more] for draw in shuffles
            ]
            gains = np.hstack([gains, gains_of(aps)])
        each = {
            name: Finding.of(name, baseline, cells[name], row, draws)
            for name, row in zip(cells, gains[:-1], strict=True)
        }
        best = max(each, key=lambda name: each[name].search_gain)
        return Finding.of(best, baseline, cells[best], gains[-1], draws), each

    def _ratio_ap(self, tp: np.ndarray, fp: np.ndarray) -> float:
        order = ratio_order(tp.ravel(), fp.ravel())
        return bin_ap(tp.ravel()[order], fp.ravel()[order], self.positives)

    def _counts(self, bin_of: np.ndarray, cell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count true and false positives, each for a shape of (context_bins, bins)."""
        category = 2 * (cell * self.bins + bin_of) + ~self.is_tp
        counts = np.bincount(category, minlength=2 * self.context_bins * self.bins)
        return counts[::2].reshape(-1, self.bins), counts[1::2].reshape(-1, self.bins)

    def _split(self, bin_of: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Count cells that divide each bin's true positives equally along `level`.

        A *run*, which is the detections of one bin and one level, stays together.
        """
        levels = int(level.max(initial=0)) + 1
        if levels <= self.context_bins:
            return self._counts(bin_of, level)
        keys, run = np.unique(bin_of * levels + level, return_inverse=True)
        run_bin = keys // levels

        def middle(counts: np.ndarray) -> np.ndarray:
            """Return the share of its bin's `counts` that lies below the middle of each run."""
            total = np.bincount(run_bin, counts)
            below = np.cumsum(counts) - counts / 2 - (np.cumsum(total) - total)[run_bin]
            return below / np.maximum(total[run_bin], 1)

        # A run exactly on a border goes to the side on which it lies among all detections.
        place = middle(np.bincount(run, self.is_tp)) + 1e-9 * (middle(np.bincount(run)) - 0.5)
        cell = np.clip((place * self.context_bins).astype(np.int64), 0, self.context_bins - 1)
        return self._counts(bin_of, cell[run])
