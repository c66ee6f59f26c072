"""Gist: grid means of early visual maps, after Siagian and Itti (2007)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from visctx.backend import Array, Backend, select
from visctx.features import early
from visctx.features.extractor import Extractor

_ORIENTED_LEVELS = 4
_NOISE = 5e-4  # means below this are rounding in a flat region

MAP_NAMES = (
    *(f"{a} deg, level {k}" for a in early.ANGLES for k in range(_ORIENTED_LEVELS)),
    *(
        f"{channel} {c}-{s}"
        for channel in ("red-green", "blue-yellow", "intensity")
        for c, s in early.CENTRE_SURROUND
    ),
)


def _intensity_levels(full: Array, levels: dict[int, Array]) -> list[Array]:
    return [full, *(levels[k][:, early.INTENSITY] for k in range(1, _ORIENTED_LEVELS))]


def gist(batch: Array, backend: Backend) -> Array:
    """The 544 values of each image of a uint8 batch."""
    xp = backend.xp
    full, levels = early.pyramids(batch, backend)
    oriented = [
        backend.oriented_cell_means(plane, early.ORIENTATION_TAPS)
        for plane in _intensity_levels(full, levels)
    ]
    contrast = [backend.cell_means(maps) for maps in early.contrasts(levels, backend)]
    parts = [xp.stack(means, axis=2).reshape(len(batch), -1) for means in (oriented, contrast)]
    values = xp.concatenate(parts, axis=1)
    return values * (values >= _NOISE)


class Gist(Extractor):
    """Scene features: 34 maps of orientation, colour and intensity, each averaged on a 4 x 4 grid.

    ``transform(images).reshape(-1, 34, 4, 4)`` gives the grids, in the order of `MAP_NAMES`.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.
    """

    least_side = early.LEAST_SIDE
    n_features = 16 * len(MAP_NAMES)

    def __init__(self, *, device: str = "auto", jobs: int | None = None) -> None:
        self.device = device
        self.jobs = jobs

    def maps(self, image: Any) -> dict[str, np.ndarray]:
        """The 34 maps of one image, by name, before they are averaged."""
        backend = select(self.device)
        with backend.lane():
            full, levels = early.pyramids(backend.upload([self._check(image)]), backend)
            oriented = [
                backend.oriented_energy(plane, early.ORIENTATION_TAPS)
                for plane in _intensity_levels(full, levels)
            ]
            ordered = [
                abs(backend.download(scale[0, channel]))
                for scales in (oriented, early.contrasts(levels, backend))
                for channel in range(scales[0].shape[1])
                for scale in scales
            ]
        return dict(zip(MAP_NAMES, ordered, strict=True))

    def _batch_function(self, backend: Backend) -> Callable[[Array], Array]:
        return lambda batch: gist(batch, backend)
