"""A bank of symmetric filters, folded so that each costs an eighth of its disc.

The four filters of a scale are mirror images and transposes of one another, and constant outside
a disc. So the eight pixels at (+-a, +-b) and (+-b, +-a) can be folded into three numbers that all
scales share: their total, shallow minus steep, and falling minus rising. With weights A to D, and
the window's sum times `outside` added, the responses are

    -  A.total + B.axial      /  C.total + D.diagonal
    |  A.total - B.axial      \\  C.total - D.diagonal
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class FoldedBank(NamedTuple):
    offsets: np.ndarray  # (points, 2): a <= b, nearest to the centre first
    counts: np.ndarray  # (scales,): the points inside each scale's disc
    weights: np.ndarray  # (bands, points, 2 scales, 4 folded filters)
    outside: np.ndarray  # (scales, 4): each filter's value outside its disc
    halves: np.ndarray  # (scales,): half-widths


def fold_bank(filters: Sequence[np.ndarray]) -> FoldedBank:
    """Fold (4, n, n) filters that prefer the lines ``- / | \\``, two scales per band."""
    halves = np.array([scale.shape[-1] // 2 for scale in filters])
    a, b = np.triu_indices(halves.max() + 1)
    order = np.argsort(a * a + b * b, kind="stable")
    a, b = a[order], b[order]
    counts = np.searchsorted(a * a + b * b, (halves + 0.5) ** 2)
    a, b = a[: counts.max()], b[: counts.max()]
    # On an axis or a diagonal, the eight pixels are not all different.
    repeats = np.where(b == 0, 8, np.where((a == 0) | (a == b), 2, 1))
    outside = np.array([scale[:, 0, 0] for scale in filters])
    weights = np.zeros((len(filters) // 2, len(a), 2, 4), np.float32)
    for k, (scale, half, count) in enumerate(zip(filters, halves, counts, strict=True)):
        flat, rising, upright, falling = (
            scale[:, half + a[:count], half + b[:count]] - outside[k, :, None]
        )
        folded = [flat + upright, flat - upright, rising + falling, rising - falling]
        weights[k // 2, :count, k % 2] = (np.array(folded) / (2 * repeats[:count])).T
    return FoldedBank(np.stack([a, b], 1), counts, weights, outside.astype(np.float32), halves)
