"""Gist: grid means of the early visual maps, after Siagian and Itti (2007).

    image -> pyramids -> 16 orientation maps and 18 centre-surround maps -> means on a 4 x 4 grid

`visctx.features.early` gives the equations of the pyramids and of both kinds of map.
"""

from collections.abc import Iterator

import numpy as np

from visctx.backend import Array, Backend, select
from visctx.features import early
from visctx.features.extractor import Extractor, Layer

_ORIENTATION_LEVELS = 4
_MAP_BYTES = 72  # per pixel, to compute and keep all the maps
_NOISE_FLOOR = 5e-4  # a mean below this is rounding error in a flat region

MAP_NAMES = (
    *(f"{a} deg, level {k}" for a in early.ANGLES for k in range(_ORIENTATION_LEVELS)),
    *(
        f"{channel} {c}-{s}"
        for channel in ("red-green", "blue-yellow", "intensity")
        for c, s in early.CENTRE_SURROUND
    ),
)


def feature_maps(images: Array, backend: Backend) -> Iterator[Array]:
    """Yield the 34 feature maps, each (n, h, w), in the order of `MAP_NAMES`.

    They are the orientation maps O[a] at levels 0 to 3 of each angle, and then the centre-surround
    maps ``|cs(P, c, s)|`` of red-green, blue-yellow and intensity (Siagian and Itti 2007).
    """
    intensity, channels = early.pyramids(images, backend)
    orientation = [
        early.orientation_maps(plane, backend) for plane in intensity[:_ORIENTATION_LEVELS]
    ]
    for scales in (orientation, early.centre_surround_maps(channels, backend)):
        for channel in range(scales[0].shape[1]):
            yield from (abs(maps[:, channel]) for maps in scales)


def gist(images: Array, backend: Backend) -> Array:
    """Return the mean of each of the `feature_maps` in each cell of a grid: (n, 34 * 16).

    For a map M of h x w pixels (Siagian and Itti 2007)::

        gist[M, i, j] = mean M[y, x] over floor(4y / h) = i and floor(4x / w) = j

    The orientation maps are large, so a primitive averages them while it computes them.
    """
    xp = backend.xp
    intensity, channels = early.pyramids(images, backend)
    orientation = [
        backend.oriented_cell_means(plane, early.ORIENTATION_TAPS)
        for plane in intensity[:_ORIENTATION_LEVELS]
    ]
    contrast = [backend.cell_means(maps) for maps in early.centre_surround_maps(channels, backend)]
    # Each part is ordered by channel, then scale, then cell.
    parts = [xp.stack(means, axis=2).reshape(len(images), -1) for means in (orientation, contrast)]
    values = xp.concatenate(parts, axis=1)
    return values * (values >= _NOISE_FLOOR)


class Gist(Extractor):
    """Scene features: 34 maps of orientation, colour and intensity, each averaged on a 4 x 4 grid.

    `transform` returns a float32 array of shape (n_images, 544). The values are mean absolute
    contrasts of channels on a scale of 0 to 255, and are 0 in flat regions. Reshaped to
    (n_images, 34, 4, 4), they are the grids in the order of `maps`. Images are not resized, and
    each side must be at least 64 pixels.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
        Where to compute. "auto" uses a GPU if there is one.
    jobs : int, optional
        CPU cores to use; all by default.

    References
    ----------
    Siagian and Itti (2007). Rapid biologically-inspired scene classification using features shared
    with visual attention. IEEE TPAMI 29, 300-312. doi:10.1109/TPAMI.2007.40

    Examples
    --------
    >>> from skimage import data
    >>> import visctx
    >>> visctx.Gist().transform([data.astronaut(), data.camera()]).shape
    (2, 544)
    >>> visctx.Gist().maps(data.astronaut()[:128, :128])["90 deg, level 1"].shape
    (64, 64)
    """

    least_side = early.LEAST_SIDE
    n_features = 16 * len(MAP_NAMES)

    def maps(self, image: np.ndarray) -> dict[str, np.ndarray]:
        """Return the 34 maps of one image by name, each at the size of its pyramid level."""
        backend = select(self.device)
        maps = backend.maps(feature_maps, self._check(image), bytes_per_pixel=_MAP_BYTES)
        return dict(zip(MAP_NAMES, maps, strict=True))

    def _feature_layer(self) -> Layer:
        return gist
