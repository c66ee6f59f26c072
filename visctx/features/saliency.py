"""The saliency map of Itti, Koch and Niebur (1998), and the fixations that it leads to."""

import numpy as np

from visctx.backend import Array, Backend, select
from visctx.features import early
from visctx.features.extractor import check_image

MAP_LEVEL = 4
CELL = 2**MAP_LEVEL  # pixels per cell of the map
_FLOOR = 0.1


def saliency(image: np.ndarray, *, device: str = "auto") -> np.ndarray:
    """How much each place of a uint8 RGB or grey image stands out.

    Returns
    -------
    float32 array of shape (ceil(height / 16), ceil(width / 16)), from 0 to 1
    """
    backend = select(device)
    checked = check_image(image, early.LEAST_SIDE, "the saliency map")
    with backend.lane():
        return backend.download(_saliency(backend.upload([checked]), backend))


def _saliency(batch: Array, backend: Backend) -> Array:
    xp, channels = backend.xp, {}
    for level, planes in early.pyramids(batch, backend)[1].items():
        if level >= early.CENTRE_SURROUND[0][0]:
            oriented = backend.oriented_energy(planes[0, early.INTENSITY], early.ORIENTATION_TAPS)
            channels[level] = xp.concatenate([planes[0], oriented])
    sums = _across_scales(channels, backend)
    orientation = _normalise(sums[early.INTENSITY + 1 :], _FLOOR, backend).sum(axis=0)
    conspicuity = xp.stack([sums[early.INTENSITY], sums[0] + sums[1], orientation])
    return _normalise(conspicuity, _FLOOR, backend).mean(axis=0)


def _across_scales(levels: dict[int, Array], backend: Backend) -> Array:
    """For each channel, the sum of its twelve normalised on and off maps."""
    xp = backend.xp
    pairs = []
    for (centre, _), contrast in zip(
        early.CENTRE_SURROUND, early.contrasts(levels, backend), strict=True
    ):
        on_off = xp.maximum(xp.stack([contrast, -contrast]), 0)
        for _ in range(MAP_LEVEL - centre):
            on_off = backend.reduce(on_off)
        pairs.append(on_off)
    maps = xp.stack(pairs)
    maps = maps * xp.asarray(np.outer(*map(_taper, maps.shape[-2:])))
    floor = xp.maximum(maps.max(axis=(1, 3, 4), keepdims=True), 1)
    return _normalise(maps, floor, backend).sum(axis=(0, 1))


def _taper(length: int) -> np.ndarray:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1])
    return (np.minimum(from_edge + 1, 3) / 3).astype(np.float32)


def _normalise(maps: Array, floor: Array, backend: Backend) -> Array:
    """Keep a map that has one dominant peak, and suppress one that has many."""
    peak = maps.max(axis=(-2, -1), keepdims=True)
    scale = backend.xp.maximum(peak, floor)
    scaled = maps / scale
    local = backend.max_filter(scaled, -(-min(maps.shape[-2:]) // 8))
    return scaled * (peak / scale - local.mean(axis=(-2, -1), keepdims=True)) ** 2


def fixations(saliency_map: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` places in order of saliency, each inhibiting its surroundings.

    Returns
    -------
    int array of shape (places, 2)
        (y, x) in the image's pixels. There are fewer than `count` if nothing salient is left.
    """
    remaining = np.array(saliency_map)
    rows, columns = np.indices(remaining.shape)
    places: list[tuple] = []
    while len(places) < count and (peak := remaining.max()) > 1e-6:
        row, column = np.unravel_index(np.argmax(remaining >= 0.9999 * peak), remaining.shape)
        places.append((row, column))
        remaining[np.hypot(rows - row, columns - column) <= min(remaining.shape) / 6] = 0
    return CELL * np.array(places, dtype=np.int64).reshape(-1, 2)
