"""The early visual maps that Gist and saliency share (Itti, Koch and Niebur 1998).

    image -> pyramids of colour and intensity -> orientation maps -> centre-surround maps

Every function takes and returns batches: the first axis runs over images.
"""

import math
from collections.abc import Callable

import numpy as np

from visctx.backend import Array, Backend

LEAST_SIDE = 64  # pixels
LEVELS = 9
CENTRE_SURROUND = ((2, 5), (2, 6), (3, 6), (3, 7), (4, 7), (4, 8))  # pairs of levels (c, s)
MAP_LEVEL = 4  # the coarsest centre, at which maps of all scales can be combined
RED_GREEN, BLUE_YELLOW, INTENSITY = range(3)  # the channels of `pyramids`
ANGLES = (0, 45, 90, 135)  # degrees; 0 prefers horizontal lines

_STRIP_PIXELS = 2**20
_OVERLAP = 8  # rows; two reductions reach 6, and so does an orientation filter with its blur


def pyramids(images: Array, backend: Backend) -> tuple[list[Array], dict[int, Array]]:
    """Build Gaussian pyramids of two opponent colours and of intensity (Itti et al. 1998).

    With r, g and b from 0 to 255, total = r + g + b, and [x] = max(x, 0)::

        R = [r - (g + b) / 2]    G = [g - (r + b) / 2]
        B = [b - (r + g) / 2]    Y = [r + g - 2b - 2|r - g|]
        RG = gain (R - G)        BY = gain (B - Y)        I = total / 3

    The gain is 255 / total, or 0 where total < 77, since hue is meaningless in the dark. Each level
    is the one before it, blurred and halved.

    Returns
    -------
    intensity : list of arrays of shape (n, h, w)
        Levels 0 to 8 of I.
    channels : dict of arrays of shape (n, 3, h, w)
        Levels 1 to 8 of RG, BY and I.
    """
    full_size, half_size = _first_levels(images, backend)
    channels = {1: half_size}
    for level in range(2, LEVELS):
        channels[level] = backend.reduce(channels[level - 1])
    return [full_size, *(planes[:, INTENSITY] for planes in channels.values())], channels


def _first_levels(images: Array, backend: Backend) -> tuple[Array, Array]:
    rgb = images if images.ndim == 4 else backend.xp.stack([images] * 3, axis=-1)
    return backend.opponent_levels(rgb)


def _orientation_taps() -> np.ndarray:
    """Return the separable filters of `orientation_maps`: (4 angles, along y or x, 9)."""
    envelope = np.array([1, 8, 28, 56, 70, 56, 28, 8, 1]) / 256
    angle = np.radians(ANGLES)
    frequency = 2.6 * np.stack([np.cos(angle), np.sin(angle)], axis=1)  # radians per pixel
    return np.sqrt(10) * envelope * np.exp(1j * frequency[..., None] * np.arange(-4, 5))


ORIENTATION_TAPS = _orientation_taps()


def orientation_maps(intensity: Array, backend: Backend) -> Array:
    """Return the Gabor energy of one intensity level at each angle a (Itti et al. 1998).

    With the high-pass image D = I - blur(I), and w a binomial window of nine taps::

        O[a][y, x] = 10 |sum w[dy] w[dx] exp(2.6j (dy cos a + dx sin a)) D[y+dy, x+dx]|

    The result has the shape (n, 4, h, w).
    """
    return backend.oriented_energy(intensity, ORIENTATION_TAPS)


def centre_surround_maps(pyramid: dict[int, Array], backend: Backend) -> list[Array]:
    """Return the six signed differences between a fine and a coarse level (Itti et al. 1998).

    For each pair (c, s) of `CENTRE_SURROUND`, with level s enlarged to the size of level c::

        cs(P, c, s) = P[c] - P[s]
    """
    return [
        backend.centre_surround(pyramid[c], pyramid[s], factor=2 ** (s - c))
        for c, s in CENTRE_SURROUND
    ]


def feature_pyramid(images: Array, backend: Backend) -> dict[int, Array]:
    """Return levels 2 to 8 of RG, BY, I and the four orientations, each (n, 7, h, w).

    Their `centre_surround_maps` are the 42 feature maps of Itti et al. (1998), with their signs.
    The finer levels, which no map needs, are made a strip at a time and never held whole.
    """

    def finest_centre(strip: Array) -> Array:
        return backend.reduce(_first_levels(strip, backend)[1])

    def with_orientations(strip: Array) -> Array:
        maps = orientation_maps(strip[:, INTENSITY], backend)
        return backend.xp.concatenate([strip, maps], axis=1)

    channels = _in_strips(finest_centre, images, backend, axis=1, shrink=4)
    pyramid = {}
    for level in range(2, LEVELS):
        pyramid[level] = _in_strips(with_orientations, channels, backend, axis=2, shrink=1)
        channels = backend.reduce(channels)
    return pyramid


def _in_strips(
    function: Callable[[Array], Array], planes: Array, backend: Backend, *, axis: int, shrink: int
) -> Array:
    """Return ``function(planes)``, computed on overlapping strips of the rows along `axis`.

    `function` gives (n, channels, h, w) maps that are `shrink` times smaller, and in which each
    value depends only on rows within `_OVERLAP`. The result is then the same as without strips.
    """
    height, width = planes.shape[axis : axis + 2]
    step = _OVERLAP * max(_STRIP_PIXELS // width // _OVERLAP, 4)
    if height <= step:
        return function(planes)
    whole = None
    for top in range(0, height, step):
        first = max(top - _OVERLAP, 0)
        strip = function(planes[(slice(None),) * axis + (slice(first, top + step + _OVERLAP),)])
        if whole is None:
            shape = *strip.shape[:2], math.ceil(height / shrink), strip.shape[3]
            whole = backend.xp.empty(shape, strip.dtype)
        own = slice((top - first) // shrink, (top - first + step) // shrink)
        whole[:, :, top // shrink : (top + step) // shrink] = strip[:, :, own]
    return whole


def to_map_level(maps: Array, backend: Backend, *, level: int) -> Array:
    """Reduce maps from a pyramid `level` to `MAP_LEVEL`."""
    for _ in range(MAP_LEVEL - level):
        maps = backend.reduce(maps)
    return maps
