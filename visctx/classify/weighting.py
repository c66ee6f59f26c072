"""Which feature blocks to use, how much each weighs, and how each is scaled."""

from collections.abc import Sequence
from functools import reduce
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from visctx import progress
from visctx.backend import Backend
from visctx.classify.kernel import gaussian, pairwise_distances
from visctx.classify.limits import fold_threads
from visctx.classify.probabilities import held_out_loss
from visctx.classify.scaling import SCALINGS, Scaling
from visctx.classify.search import COSTS, GAMMAS, Folds, held_out_scores

STEPS = 8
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
    jobs: int | None,
    backend: Backend,
) -> tuple[np.ndarray, list[Form]]:
    """Return each block's share of the squared distance, and its best form among the `scalings`.

    This is greedy forward selection with repeats: the block that lowers the cross-validated log
    loss most gains one step of weight, for as long as the loss falls. With `keep_all`, every block
    starts with a step.
    """
    steps = np.array([min(1, np.sqrt(block.shape[1] / _FULL_WIDTH)) for block in blocks])
    candidates = [Form(*form) for form in product(scalings, (False, True))]
    if not folds.pairs:
        return steps / steps.sum(), candidates[:1] * len(blocks)
    expected = labels[folds.held_out]

    def loss(distances: np.ndarray) -> float:
        kernel = gaussian(distances, GAMMAS[0] / (float(distances.mean(dtype=float)) or 1))
        scores = held_out_scores(kernel, labels, folds, [COSTS[0]], fold_threads(labels, jobs))[0]
        advance(1)
        return held_out_loss(scores, expected)

    def unit_distances(block: np.ndarray, form: Form) -> np.ndarray:
        distances = pairwise_distances(form.fit(block, 1)([block]), jobs, backend)
        return distances / np.float32(distances.mean(dtype=float) or 1)

    with progress.task(
        "Choosing features", (len(candidates) + STEPS) * len(blocks) + keep_all
    ) as advance:
        forms, parts, losses_alone = [], [], []
        for block, step in zip(blocks, steps, strict=True):
            matrices = [unit_distances(block, form) for form in candidates]
            losses = [loss(distances) for distances in matrices]
            forms.append(candidates[np.argmin(losses)])
            parts.append(matrices[np.argmin(losses)] * np.float32(step))
            losses_alone.append(min(losses))

        counts = np.ones(len(blocks)) if keep_all else np.eye(len(blocks))[np.argmin(losses_alone)]
        total = reduce(np.add, compress(parts, counts), np.zeros_like(parts[0]))
        best, taken = loss(total) if keep_all else min(losses_alone), 0
        while taken < STEPS and len(blocks) > 1:
            losses, taken = [loss(total + part) for part in parts], taken + 1
            if min(losses) >= best - 1e-4:
                break
            best, k = min(losses), int(np.argmin(losses))
            counts[k] += 1
            total += parts[k]
        advance((STEPS - taken) * len(blocks))
    return counts * steps / (counts @ steps), forms
