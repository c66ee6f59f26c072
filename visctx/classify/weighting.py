"""Which feature blocks to use, how much each weighs, and how each is scaled."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.backend import Backend
from visctx.classify.kernel import mean_distance, pairwise_distances
from visctx.classify.ridge import PENALTIES, held_out_losses
from visctx.classify.scaling import SCALINGS, Scaling
from visctx.classify.search import GAMMAS, Folds

STEPS = 8
_TOLERANCE = 0.01  # the share by which the loss may rise, to do without the costly blocks
_FULL_WIDTH = 500  # values; a block of fewer is added in smaller steps


class Form(NamedTuple):
    """How a block's values are scaled: a name in `SCALINGS`, and whether roots are taken first."""

    scaling: str
    root: bool

    def fit(self, block: np.ndarray, share: float) -> Scaling:
        """Return the scaling under which the block's variances sum to about `share`."""
        variance = block.shape[1] if self.scaling == "value" else 1
        return SCALINGS[self.scaling](block, root=self.root).weighted(share / variance)


def weigh_blocks(
    blocks: Sequence[np.ndarray],
    labels: np.ndarray,
    folds: Folds,
    *,
    scalings: Sequence[str],
    keep_all: bool,
    costly: Sequence[int] = (),
    jobs: int | None,
    backend: Backend,
) -> tuple[np.ndarray, list[Form]]:
    """Return each block's share of the squared distance, and its best form among the `scalings`.

    This is greedy forward selection with repeats: the block that lowers the cross-validated log
    loss most gains one step of weight, for as long as the loss falls. With `keep_all`, every block
    starts with a step. Otherwise, the blocks numbered in `costly` go again if they add little.
    """
    steps = np.array([min(1, np.sqrt(block.shape[1] / _FULL_WIDTH)) for block in blocks])
    candidates = [Form(*form) for form in product(scalings, (False, True))]
    if not folds.pairs:
        return steps / steps.sum(), candidates[:1] * len(blocks)

    def losses_of(matrices: Iterable[np.ndarray]) -> list[float]:
        trials = ((distances, GAMMAS[0], PENALTIES[0]) for distances in matrices)
        return held_out_losses(trials, labels, folds, jobs)

    def unit_distances(block: np.ndarray, form: Form) -> np.ndarray:
        distances = pairwise_distances(form.fit(block, 1)([block]), jobs, backend)
        return distances / np.float32(mean_distance(distances))

    with progress.task("Choosing features", (len(candidates) + STEPS) * len(blocks)) as advance:
        forms, parts, losses_alone = [], [], []
        for block, step in zip(blocks, steps, strict=True):
            matrices = [unit_distances(block, form) for form in candidates]
            losses = losses_of(matrices)
            advance(len(losses))
            forms.append(candidates[np.argmin(losses)])
            parts.append(matrices[np.argmin(losses)] * np.float32(step))
            losses_alone.append(min(losses))

        counts = np.ones(len(blocks)) if keep_all else np.eye(len(blocks))[np.argmin(losses_alone)]
        total = reduce(np.add, compress(parts, counts), np.zeros_like(parts[0]))
        best, taken = losses_of([total])[0] if keep_all else min(losses_alone), 0
        while taken < STEPS and len(blocks) > 1:
            losses, taken = losses_of(total + part for part in parts), taken + 1
            advance(len(losses))
            if min(losses) >= best - 1e-4:
                break
            best, k = min(losses), int(np.argmin(losses))
            counts[k] += 1
            total += parts[k]
        advance((STEPS - taken) * len(blocks))

        cheap = counts * np.isin(range(len(blocks)), costly, invert=True)
        if not keep_all and 0 < cheap.sum() < counts.sum():
            without = reduce(np.add, map(np.multiply, cheap.tolist(), parts))
            if losses_of([without])[0] < best * (1 + _TOLERANCE):
                counts = cheap
    return counts * steps / (counts @ steps), forms
