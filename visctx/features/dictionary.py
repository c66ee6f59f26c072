"""The HMAX dictionary: the C1 patches that S2 matches, as one (count, 4, m, m) array per size."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from visctx.backend import Backend
from visctx.backend.threads import ordered_map
from visctx.errors import InputError
from visctx.formats.matlab_patches import read_patches


def sample_patches(
    band_of: Callable[[int], np.ndarray | None],
    n_images: int,
    *,
    sides: Sequence[int],
    count: int,
    seed: int,
    jobs: int | None,
) -> list[np.ndarray] | None:
    """Cut `count` patches of each side from random positions in random images (Serre et al. 2007).

    Each of the `count` slots draws one image, with replacement, and takes one patch of each side
    from it. ``band_of(index)`` returns that image's C1 band, (4, rows, columns), or None if the
    image is too small, and then the slot draws again. It is called only for images that are drawn,
    so a lazy sequence of any length is cheap.

    Returns None if every image is too small.
    """
    rng = np.random.default_rng(seed)
    dictionary = [np.empty((count, 4, side, side), np.float32) for side in sides]
    candidates, open_slots = np.arange(n_images), np.arange(count)
    while len(open_slots) and len(candidates):
        drawn = rng.choice(candidates, len(open_slots))
        sources = np.unique(drawn).tolist()
        for index, band in zip(sources, ordered_map(band_of, sources, jobs), strict=True):
            if band is None:
                candidates = candidates[candidates != index]
                continue
            for slot in open_slots[drawn == index]:
                for patches, side in zip(dictionary, sides, strict=True):
                    top, left = rng.integers(np.maximum(np.array(band.shape[1:]) - side, 1))
                    patches[slot] = band[:, top : top + side, left : left + side]
        open_slots = open_slots[~np.isin(drawn, candidates)]
    return None if len(open_slots) else dictionary


def check_patches(given: Any) -> list[np.ndarray]:
    """Return a user's dictionary, or its MATLAB file, as float32 arrays by ascending size."""
    if isinstance(given, str | Path):
        given = read_patches(Path(given))
    sets = [np.asarray(patches, np.float32) for patches in given]
    for patches in sets:
        square = patches.ndim == 4 and patches.shape[2] == patches.shape[3] > 0
        if not (square and patches.shape[1] == 4 and np.isfinite(patches).all()):
            raise InputError(
                f"patches holds an array of shape {patches.shape}. Give a list with one finite "
                "(count, 4, m, m) array per patch size."
            )
    if not (sets := [patches for patches in sets if len(patches)]):
        raise InputError("patches is empty. Give at least one (count, 4, m, m) array.")
    return sorted(sets, key=lambda patches: patches.shape[-1])


class Dictionary:
    """A copy of a dictionary that compares by content, so that it can be the key of a cache."""

    def __init__(self, sets: list[np.ndarray]) -> None:
        self.sets = [patches.copy() for patches in sets]

    def __hash__(self) -> int:
        return hash(tuple(patches.shape for patches in self.sets))

    def __eq__(self, other: Any) -> bool:
        return hash(self) == hash(other) and all(map(np.array_equal, self.sets, other.sets))


@lru_cache(maxsize=4)
def prepare_dictionary(dictionary: Dictionary, backend: Backend) -> list[Any]:
    """Convert a dictionary to the form that the backend matches, once for all calls."""
    return [backend.prepare_patches(patches) for patches in dictionary.sets]
