"""The saliency map of Itti, Koch and Niebur (1998), and the fixations that it leads to.

    image -> centre-surround maps -> normalisation N -> across-scale sums A -> saliency -> fixations

`visctx.features.early` gives the equations up to the centre-surround maps.
"""

import math

import numpy as np

from visctx.backend import Array, Backend, select
from visctx.features import early
from visctx.features.extractor import check_image

CELL = 2**early.MAP_LEVEL  # pixels per cell of the saliency map
_FLOOR = 0.1  # of the normalisation, wherever it is applied to sums of maps
_LARGE_IMAGE = 2**21  # pixels; above this, the channels are summed one at a time
_BYTES_PER_PIXEL = 5  # of all temporary arrays, for such an image


def normalise(maps: Array, backend: Backend, *, floor: Array) -> Array:
    """N: keep a map with one dominant peak, and suppress one with many (Itti et al. 1998).

    For a map M and a floor f, which keeps a nearly empty map from being magnified::

        S = M / max(max(M), f)
        N(M, f) = S (max(S) - m)^2

    Here m is the mean of S after a maximum filter whose radius is an eighth of the shorter side.
    It takes the place of the paper's mean of the other local maxima.
    """
    peak = maps.max(axis=(-2, -1), keepdims=True)
    scale = backend.xp.maximum(peak, floor)
    scaled = maps / scale
    local_maxima = backend.max_filter(scaled, radius=math.ceil(min(maps.shape[-2:]) / 8))
    return scaled * (peak / scale - local_maxima.mean(axis=(-2, -1), keepdims=True)) ** 2


def across_scale_sums(contrasts: list[Array], backend: Backend) -> Array:
    """A: add up each channel's normalised centre-surround maps at level 4 (Itti et al. 1998).

    With [x] = max(x, 0), and the taper T that fades out the two outermost cells::

        on = T reduce([cs(P, c, s)])    off = T reduce([-cs(P, c, s)])
        A(P) = sum over the six pairs (c, s) of N(on, f) + N(off, f)

    The floor ``f = max(max(on), max(off), 1)`` is shared, so that the weaker sign stays weaker.
    The result has the shape (n, channels, rows, columns).
    """
    xp, pairs = backend.xp, []
    for (centre, _), contrast in zip(early.CENTRE_SURROUND, contrasts, strict=True):
        on_and_off = xp.maximum(xp.stack([contrast, -contrast]), 0)
        pairs.append(early.to_map_level(on_and_off, backend, level=centre))
    maps = xp.stack(pairs)  # (6 pairs, on or off, n, channels, rows, columns)
    down, across = (backend.constant(_taper(side)) for side in maps.shape[-2:])
    maps = maps * (down[:, None] * across)
    floor = xp.maximum(maps.max(axis=(1, -2, -1), keepdims=True), 1)
    return normalise(maps, backend, floor=floor).sum(axis=(0, 1))


def _taper(length: int) -> np.ndarray:
    """Return the weights 1/3, 2/3, 1, ..., 1, 2/3, 1/3."""
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1])
    return (np.minimum(from_edge + 1, 3) / 3).astype(np.float32)


def saliency_maps(images: Array, backend: Backend) -> Array:
    """Saliency: the mean of three normalised conspicuity maps (Itti et al. 1998).

    With the floor 0.1 in every N::

        intensity = A(I)    colour = A(RG) + A(BY)    orientation = sum over a of N(A(O[a]))
        saliency = (N(intensity) + N(colour) + N(orientation)) / 3

    The result has the shape (n, rows, columns).
    """
    pyramid = early.feature_pyramid(images, backend)

    def sums_of(channels: slice) -> Array:
        own = {level: maps[:, channels] for level, maps in pyramid.items()}
        return across_scale_sums(early.centre_surround_maps(own, backend), backend)

    count = pyramid[early.MAP_LEVEL].shape[1]
    step = 1 if math.prod(images.shape[:3]) > _LARGE_IMAGE else count
    sums = backend.xp.concatenate([sums_of(slice(k, k + step)) for k in range(0, count, step)], 1)
    colour = sums[:, early.RED_GREEN] + sums[:, early.BLUE_YELLOW]
    orientation = normalise(sums[:, -len(early.ANGLES) :], backend, floor=_FLOOR).sum(axis=1)
    conspicuity = backend.xp.stack([sums[:, early.INTENSITY], colour, orientation])
    return normalise(conspicuity, backend, floor=_FLOOR).mean(axis=0)


def saliency(image: np.ndarray, *, device: str = "auto") -> np.ndarray:
    """Compute how much each part of an image stands out in intensity, colour or orientation.

    Parameters
    ----------
    image : uint8 array of shape (height, width, 3) or (height, width)
        An RGB or grey image, at least 64 pixels on each side.
    device : {"auto", "cpu", "cuda"}
        Where to compute. "auto" uses a GPU if there is one.

    Returns
    -------
    float32 array of shape (ceil(height / 16), ceil(width / 16))
        Saliency from 0 to 1. Cell (r, c) stands for the pixel (16 r, 16 c).

    References
    ----------
    Itti, Koch and Niebur (1998). A model of saliency-based visual attention for rapid scene
    analysis. IEEE TPAMI 20(11), 1254-1259. doi:10.1109/34.730558

    Examples
    --------
    >>> import numpy as np
    >>> import visctx
    >>> image = np.full((256, 320, 3), 128, np.uint8)
    >>> image[56:72, 184:200] = (255, 0, 0)
    >>> saliency_map = visctx.saliency(image)
    >>> saliency_map.shape
    (16, 20)
    >>> np.argwhere(saliency_map == saliency_map.max()).tolist()
    [[4, 12]]
    """
    checked = check_image(image, early.LEAST_SIDE, needed_by="the saliency map")
    return select(device).run(saliency_maps, [[checked]], bytes_per_pixel=_BYTES_PER_PIXEL)[0]


def fixations(saliency_map: np.ndarray, count: int) -> np.ndarray:
    """Choose the most salient positions in turn, by winner-take-all with inhibition of return.

    Each fixation is the highest remaining cell. It then inhibits a disc whose radius is a sixth of
    the map's shorter side.

    Parameters
    ----------
    saliency_map : array of shape (rows, columns)
        A map from `saliency`, with 16 pixels per cell.
    count : int
        The greatest number of fixations. There are fewer if nothing salient is left.

    Returns
    -------
    int array of shape (n_fixations, 2)
        (y, x) in pixels of the image, the most salient first.

    References
    ----------
    Itti, Koch and Niebur (1998), doi:10.1109/34.730558, use a network of leaky integrators for
    this step.

    Examples
    --------
    The second highest cell is inhibited by its neighbour.

    >>> import numpy as np
    >>> import visctx
    >>> saliency_map = np.zeros((12, 12))
    >>> saliency_map[2, 3], saliency_map[2, 4], saliency_map[9, 8] = 0.9, 0.8, 0.5
    >>> visctx.fixations(saliency_map, count=3).tolist()
    [[32, 48], [144, 128]]
    """
    remaining = np.array(saliency_map)
    rows, columns = np.indices(remaining.shape)
    cells: list[tuple] = []
    while len(cells) < count and (peak := remaining.max()) > 1e-6:
        # Near ties go to the first cell, so that rounding does not decide between equal peaks.
        row, column = np.unravel_index(np.argmax(remaining >= 0.9999 * peak), remaining.shape)
        cells.append((row, column))
        remaining[np.hypot(rows - row, columns - column) <= min(remaining.shape) / 6] = 0
    return CELL * np.array(cells, dtype=np.int64).reshape(-1, 2)
