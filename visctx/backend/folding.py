"""The S1 filter bank, folded by its symmetries, for the CPU and CUDA `pooled_correlation`.

The four filters of a scale are mirror images and transposes of one another, and are constant
outside a disc. So the eight pixels at the offsets (dy, dx) = (+-a, +-b) and (+-b, +-a), with
a <= b, can be folded into three numbers that all scales share:

    total       the sum of all eight
    axial       the four nearer the horizontal axis (shallow) minus the other four (steep)
    diagonal    the four where dy dx > 0 (falling) minus the other four (rising)

A filter then needs weights for only an eighth of its disc. With the folded weights A to D, and
dot products over the offsets, the responses to the four line orientations are

    -  A.total + B.axial      /  C.total + D.diagonal
    |  A.total - B.axial      \\  C.total - D.diagonal

to each of which is added the window's sum times the filter's value outside its disc.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class FoldedBank(NamedTuple):
    """The folded filters of all scales. Each scale uses the first `counts` of the offsets."""

    offsets: np.ndarray  # (points, 2): the pairs (a, b), nearest to the centre first
    counts: np.ndarray  # (scales,): the number of points inside each scale's disc
    weights: np.ndarray  # (bands, points, 2 scales, 4): the folded weights A, B, C and D
    outside: np.ndarray  # (scales, 4): each filter's value outside its disc
    radii: np.ndarray  # (scales,): pixels from each filter's centre to its edge


def fold_bank(filters: Sequence[np.ndarray]) -> FoldedBank:
    """Fold (4, n, n) filters that prefer the lines ``- / | \\``, two scales per band."""
    radii = np.array([scale.shape[-1] // 2 for scale in filters])
    a, b = np.triu_indices(radii.max() + 1)
    order = np.argsort(a * a + b * b, kind="stable")
    a, b = a[order], b[order]
    counts = np.searchsorted(a * a + b * b, (radii + 0.5) ** 2)
    a, b = a[: counts.max()], b[: counts.max()]
    # On an axis or a diagonal, the eight offsets repeat the same pixels.
    repeats = np.where(b == 0, 8, np.where((a == 0) | (a == b), 2, 1))
    outside = np.array([scale[:, 0, 0] for scale in filters])
    weights = np.zeros((len(filters) // 2, len(a), 2, 4), np.float32)
    for k, (scale, radius, count) in enumerate(zip(filters, radii, counts, strict=True)):
        horizontal, rising, vertical, falling = (
            scale[:, radius + a[:count], radius + b[:count]] - outside[k, :, None]
        )
        folded = [horizontal + vertical, horizontal - vertical, rising + falling, rising - falling]
        weights[k // 2, :count, k % 2] = (np.array(folded) / (2 * repeats[:count])).T
    return FoldedBank(np.stack([a, b], 1), counts, weights, outside.astype(np.float32), radii)
