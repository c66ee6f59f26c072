"""HMAX: S1, C1, S2 and C2 after Serre, Wolf, Bileschi, Riesenhuber and Poggio (2007)."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from visctx.backend import Array, Backend, select
from visctx.backend.threads import ordered_map
from visctx.errors import InputError
from visctx.features.extractor import Extractor, check_image

ORIENTATIONS = (90, -45, 0, 45)  # degrees across the stripes; the channels prefer - / | \
ASPECT_RATIO = 0.3
_LARGEST_FILTER = 127


def gabor_filters(size: int) -> np.ndarray:
    """The four S1 filters, (4, size, size), with zero mean and unit energy."""
    wavelength = 2 * size / (4 - 0.05 * (size - 7) / 2)
    dy, dx = np.mgrid[:size, :size] - size // 2
    theta = np.radians(ORIENTATIONS)[:, None, None]
    across = dx * np.cos(theta) - dy * np.sin(theta)
    along = dx * np.sin(theta) + dy * np.cos(theta)
    envelope = np.exp(-(across**2 + (ASPECT_RATIO * along) ** 2) / (2 * (0.8 * wavelength) ** 2))
    filters = envelope * np.cos(2 * np.pi * across / wavelength)
    filters *= dx**2 + dy**2 <= (size / 2) ** 2
    filters -= filters.mean(axis=(1, 2), keepdims=True)
    return filters / np.sqrt((filters**2).sum(axis=(1, 2), keepdims=True))


@lru_cache(maxsize=8)
def _filter_bank(backend: Backend, sizes: tuple[int, ...]) -> Any:
    return backend.prepare_filters([gabor_filters(size) for size in sizes])


def _grey(batch: Array, backend: Backend) -> Array:
    return backend.luma(batch) if batch.ndim == 4 else batch


class Hmax(Extractor):
    """C2 features: each dictionary patch's least squared distance to the image's C1 maps.

    Parameters
    ----------
    patches : sequence of arrays of shape (count, 4, m, m), optional
        The dictionary, one array per patch size. With it, `transform` needs no `fit`.
    patch_sizes : sequence of int
        Sides, in C1 cells, of the patches that `fit` samples.
    patches_per_size : int
    filter_sizes : sequence of int
        Odd sides of the S1 filters in pixels, two per C1 band.
    strides : sequence of int, optional
        Pixels between C1 cells, one per band; a cell pools two strides. By default 4, 5, 6...
    seed : int
        Seed of the dictionary's draw.
    device : {"auto", "cpu", "cuda"}
    jobs : int, optional
        CPU cores to use; all by default.

    Attributes
    ----------
    patches_ : list of float32 arrays
        The dictionary by ascending patch size, which is the order of the features.
    """

    def __init__(
        self,
        patches: Sequence[np.ndarray] | None = None,
        *,
        patch_sizes: Sequence[int] = (4, 8, 12, 16),
        patches_per_size: int = 250,
        filter_sizes: Sequence[int] = tuple(range(7, 38, 2)),
        strides: Sequence[int] | None = None,
        seed: int = 0,
        device: str = "auto",
        jobs: int | None = None,
    ) -> None:
        self.patches = patches
        self.patch_sizes = patch_sizes
        self.patches_per_size = patches_per_size
        self.filter_sizes = filter_sizes
        self.strides = strides
        self.seed = seed
        self.device = device
        self.jobs = jobs

    def fit(self, X: Iterable[np.ndarray], y: Any = None) -> "Hmax":
        """Sample the dictionary from the second C1 band of `X`, unless `patches` was given."""
        if self.patches is not None:
            self.patches_ = _checked_patches(self.patches)
        else:
            self.patches_ = self._sample(X if isinstance(X, Sequence) else list(X))
        return self

    def fit_transform(self, X: Iterable[np.ndarray], y: Any = None) -> np.ndarray:
        """`fit`, then `transform`. `X` is listed first, since fitting would use up an iterator."""
        images = X if isinstance(X, Sequence) else list(X)
        return self.fit(images).transform(images)

    def s1(self, image: np.ndarray) -> np.ndarray:
        """Normalised filter responses of one image, (scales, 4, height, width), from 0 to 1."""
        backend = select(self.device)
        with backend.lane():
            grey = _grey(backend.upload([self._check(image)]), backend)
            maps = (backend.normalised_responses(grey, gabor_filters(n)) for n in self._sizes())
            return np.concatenate([backend.download(scale) for scale in maps])

    def c1(self, image: np.ndarray) -> list[np.ndarray]:
        """The bands of one image, each (4, rows, columns): S1 pooled over place and two scales."""
        backend = select(self.device)
        with backend.lane():
            bands = self._c1(backend.upload([self._check(image)]), backend)
            return [backend.download(band[0]) for band in bands]

    def s2(self, image: np.ndarray) -> list[np.ndarray]:
        """Each patch's squared distance at every cell: one (patches, rows, columns) per band."""
        backend = select(self.device)
        with backend.lane():
            dictionary = [backend.xp.asarray(patches) for patches in self._dictionary()]
            return [
                np.concatenate(
                    [backend.download(backend.distances(band, p)[0]) for p in dictionary]
                )
                for band in self._c1(backend.upload([self._check(image)]), backend)
            ]

    @property
    def least_side(self) -> int:
        return max(self._sizes()) + 1

    @property
    def n_features(self) -> int:
        return sum(len(patches) for patches in self._dictionary())

    def _batch_function(self, backend: Backend) -> Callable[[Array], Array]:
        patch_sets = _prepared(backend, _Dictionary(self._dictionary()))
        return lambda batch: backend.nearest(self._c1(batch, backend), patch_sets)

    def _c1(self, batch: Array, backend: Backend, bands: slice = slice(None)) -> list[Array]:
        sizes = np.reshape(self._sizes(), (-1, 2))[bands].ravel().tolist()
        bank = _filter_bank(backend, tuple(sizes))
        return backend.pooled_responses(_grey(batch, backend), bank, self._strides()[bands])

    def _sizes(self) -> tuple[int, ...]:
        sizes = tuple(int(size) for size in self.filter_sizes)
        if not sizes or len(sizes) % 2 or {*sizes} - {*range(5, _LARGEST_FILTER + 1, 2)}:
            raise InputError(
                f"filter_sizes is {sizes}. Give two sizes per band, each odd and from 5 to "
                f"{_LARGEST_FILTER}."
            )
        return sizes

    def _strides(self) -> tuple[int, ...]:
        bands = len(self._sizes()) // 2
        strides = tuple(range(4, 4 + bands) if self.strides is None else map(int, self.strides))
        if len(strides) != bands or min(strides) < 1:
            raise InputError(f"strides is {strides}. Give one positive stride per band: {bands}.")
        return strides

    def _dictionary(self) -> list[np.ndarray]:
        if self.patches is not None:
            return _checked_patches(self.patches)
        if not hasattr(self, "patches_"):
            raise NotFittedError("Hmax has no dictionary. Call fit(images), or give patches=.")
        return self.patches_

    def _sample(self, images: Sequence[np.ndarray]) -> list[np.ndarray]:
        sides, count = sorted(self.patch_sizes), self.patches_per_size
        if not sides or sides[0] < 1 or count < 1:
            raise InputError("patch_sizes and patches_per_size must be positive.")
        backend, band = select(self.device), min(1, len(self._strides()) - 1)
        least = max(self.least_side, (sides[-1] - 1) * self._strides()[band] + 1)

        def cut_band(index: int) -> np.ndarray | None:
            image = check_image(images[index], 0, "Hmax", f"Image {index}")
            if min(image.shape[:2]) < least:
                return None
            with backend.lane():
                bands = self._c1(backend.upload([image]), backend, slice(band, band + 1))
                return backend.download(bands[0][0])

        # Only the drawn images are looked at, so that a lazy sequence of any length is cheap.
        rng = np.random.default_rng(self.seed)
        candidates = np.arange(len(images))
        dictionary = [np.empty((count, 4, side, side), np.float32) for side in sides]
        open_slots = np.arange(count)
        while len(open_slots):
            if not len(candidates):
                raise InputError(
                    f"No image is at least {least} pixels on each side, which a patch of "
                    f"{sides[-1]} cells needs. Give larger images or smaller patch_sizes."
                )
            drawn = rng.choice(candidates, len(open_slots))
            sources = np.unique(drawn).tolist()
            for index, maps in zip(sources, ordered_map(cut_band, sources, self.jobs), strict=True):
                if maps is None:
                    candidates = candidates[candidates != index]
                    continue
                for slot in open_slots[drawn == index]:
                    for patches, side in zip(dictionary, sides, strict=True):
                        top, left = rng.integers(np.maximum(np.array(maps.shape[1:]) - side, 1))
                        patches[slot] = maps[:, top : top + side, left : left + side]
            open_slots = open_slots[~np.isin(drawn, candidates)]
        return dictionary

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.patches is None
        return tags


def _checked_patches(given: Any) -> list[np.ndarray]:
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


class _Dictionary:
    """Patches that compare by content, so that their prepared form can be cached."""

    def __init__(self, sets: list[np.ndarray]) -> None:
        self.sets = [patches.copy() for patches in sets]

    def __hash__(self) -> int:
        return hash(tuple(patches.shape for patches in self.sets))

    def __eq__(self, other: Any) -> bool:
        return hash(self) == hash(other) and all(map(np.array_equal, self.sets, other.sets))


@lru_cache(maxsize=4)
def _prepared(backend: Backend, dictionary: _Dictionary) -> list[Any]:
    return [backend.prepare_patches(patches) for patches in dictionary.sets]
