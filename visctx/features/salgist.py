"""SalGist: grid means of the saliency model's feature maps, after their normalisation.

    image -> pyramids -> 42 centre-surround maps -> competition -> means on a 4 x 4 grid

`visctx.features.early` gives the equations up to the centre-surround maps.
"""

from functools import cache

import numpy as np

from visctx.backend import Array, Backend
from visctx.backend.threads import one_blas_thread
from visctx.features import early
from visctx.features.extractor import Extractor, Layer

_ROUNDS = 5
_EXCITATION_WIDTH, _INHIBITION_WIDTH = 0.02, 0.25  # shares of a map's longer side
_CHANNELS = 3 + len(early.ANGLES)


def compete(maps: Array, backend: Backend) -> Array:
    """Let the places of each map excite their neighbours and inhibit the rest (Itti & Koch 2001).

    With [x] = max(x, 0), and G(M, f) a Gaussian blur whose deviation is f times the longer side::

        M = 10 M / max(max(M), 1)
        five times:  M = [M + 0.25 G(M, 0.02) - 2.25 G(M, 0.25) - 0.02 max(M)]

    A lone peak grows, and a map with many similar peaks fades.
    """
    xp, (height, width), plane = backend.xp, maps.shape[-2:], (-2, -1)

    def blurred(values: Array, share: float) -> Array:
        deviation = share * max(height, width)
        down, across = (backend.constant(_gaussian(side, deviation)) for side in (height, width))
        return down @ (values.reshape(-1, width) @ across.T).reshape(values.shape)

    maps = 10 * maps / xp.maximum(maps.max(axis=plane, keepdims=True), 1)
    for _ in range(_ROUNDS):
        change = 0.25 * blurred(maps, _EXCITATION_WIDTH) - 2.25 * blurred(maps, _INHIBITION_WIDTH)
        maps = xp.maximum(maps + change - 0.02 * maps.max(axis=plane, keepdims=True), 0)
    return maps


@cache
def _gaussian(length: int, deviation: float) -> np.ndarray:
    """Return the matrix that blurs an axis. Each row's weights, all inside the map, sum to 1."""
    places = np.arange(length)
    weights = np.exp(-0.5 * ((places[:, None] - places) / deviation) ** 2)
    weights[weights < 1e-12] = 0  # their products would be subnormal, which is slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def salgist(images: Array, backend: Backend) -> Array:
    """Return Gist's cell means of each map ``compete(reduce(|cs(P, c, s)|))``: (n, 42 * 16).

    The pyramids P are the four orientations, red-green, blue-yellow and intensity, in that order,
    and each has six pairs (c, s).
    """
    xp = backend.xp
    contrasts = early.centre_surround_maps(early.feature_pyramid(images, backend), backend)
    maps = [
        early.to_map_level(xp.abs(contrast), backend, level=centre)
        for (centre, _), contrast in zip(early.CENTRE_SURROUND, contrasts, strict=True)
    ]
    with one_blas_thread():  # the products are small, and the cores are busy with other images
        means = backend.cell_means(compete(xp.stack(maps, axis=2), backend))
    # The feature pyramid has the orientations last, and the result has them first, as Gist does.
    orientations = early.INTENSITY + 1
    means = xp.concatenate([means[:, orientations:], means[:, :orientations]], axis=1)
    return means.reshape(len(images), -1)


class SalGist(Extractor):
    """Gist of what stands out: 42 maps, normalised as in the saliency model, on a 4 x 4 grid.

    Marat & Itti (2012) do not say whether their Gist averages the maps before or after that
    normalisation. `Gist` is the first reading and this is the second, which describes the object
    more and the background less.

    `transform` returns a float32 array of shape (n_images, 672). Reshaped to
    (n_images, 7, 6, 4, 4), its axes are the channel (0, 45, 90 and 135 degrees, red-green,
    blue-yellow, intensity), the pair of scales, and the grid. Images are not resized, and each side
    must be at least 64 pixels.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        Where to compute. "auto" uses a GPU if there is one.
    jobs : int, optional
        CPU cores to use; all by default.

    References
    ----------
    Itti and Koch (2001). Feature combination strategies for saliency-based visual attention
    systems. Journal of Electronic Imaging 10(1), 161-169. doi:10.1117/1.1333677

    Examples
    --------
    >>> from skimage import data
    >>> import visctx
    >>> visctx.SalGist().transform([data.astronaut(), data.camera()]).shape
    (2, 672)
    """

    least_side = early.LEAST_SIDE
    n_features = 16 * _CHANNELS * len(early.CENTRE_SURROUND)

    def _feature_layer(self) -> Layer:
        return salgist
