"""HMAX: the layers S1, C1, S2 and C2 of Serre, Wolf, Bileschi, Riesenhuber and Poggio (2007).

    image -> S1, Gabor filters -> C1, local maxima -> S2, patch distances -> C2, global minima

Each layer is a function of a batch of images or maps on a backend, and `Hmax` wraps them as an
estimator. The S layers are far larger than the C layers, so `c1` and `c2` each call a primitive
that pools while it computes, and `s1` and `s2` run only when their maps are asked for.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from visctx.backend import Array, Backend, select
from visctx.errors import InputError
from visctx.features.dictionary import Dictionary, check_patches, prepare_dictionary, sample_patches
from visctx.features.extractor import Extractor, Layer, check_image, detached, layer_maps

ORIENTATIONS = (90, -45, 0, 45)  # theta, in degrees across the stripes: the lines - / | \
ASPECT_RATIO = 0.3  # gamma
_LARGEST_FILTER = 127  # pixels
_IMAGES_IN_A_ROW = 30


def gabor_filters(size: int) -> np.ndarray:
    """Return the four S1 filters of one scale, (4, size, size) (Serre et al. 2007).

    With u across the stripes and v along them::

        G = exp(-(u^2 + gamma^2 v^2) / (2 sigma^2)) cos(2 pi u / lambda)

    Scale k has the size 7 + 2k, ``lambda = 2 size / (4 - 0.05 k)`` and ``sigma = 0.8 lambda``. G is
    set to zero outside the inscribed disc, and then normalised to zero mean and unit energy.
    """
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


def s1(images: Array, backend: Backend, *, filter_sizes: Sequence[int]) -> Iterator[Array]:
    """S1: each Gabor filter's response, normalised by the window's norm (Serre et al. 2007).

    For the grey image I and the filter F of scale k and orientation o, summing over the window::

        S1[k, o, y, x] = |sum F[k, o, dy, dx] I[y+dy, x+dx]| / sqrt(sum I[y+dy, x+dx]^2)

    S1 is zero where the window is black, leaves the image or touches its first row or column.

    Yields one array of shape (n, 4, height, width) per scale, with values from 0 to 1.
    """
    grey = _grey(images, backend)
    return (backend.normalised_correlation(grey, gabor_filters(size)) for size in filter_sizes)


def c1(
    images: Array, backend: Backend, *, filter_sizes: tuple[int, ...], strides: Sequence[int]
) -> list[Array]:
    """C1: the maximum of S1 over two neighbouring scales and a local square (Serre et al. 2007).

    For band j with the stride s::

        C1[j][o, r, c] = max S1[k, o, y, x]
                         over k = 2j and 2j + 1, rs <= y < rs + 2s, and cs <= x < cs + 2s

    Returns one band of shape (n, 4, ceil(height / s), ceil(width / s)) per stride.
    """
    bank = _filter_bank(backend, filter_sizes)
    return backend.pooled_correlation(_grey(images, backend), bank, strides)


def s2(band: Array, backend: Backend, *, patches: Array) -> Array:
    """S2: each patch's squared distance to the C1 window around each cell (Serre et al. 2007).

    For an m x m patch P, a band Z that is extended by zeros, and a = (m - 1) // 2::

        S2[r, c] = sum over o, p, q of (Z[o, r-a+p, c-a+q] - P[o, p, q])^2
                 = |Z|^2 - 2 Z.P + |P|^2

    The paper's S2 is a Gaussian of this distance, which ranks the cells in the same way.

    `patches` is (count, 4, m, m), and the result is (n, count, rows, columns).
    """
    windows = backend.sliding_windows(band, side=patches.shape[-1])
    flat = windows.reshape(-1, patches[0].size)
    cross_term = flat @ (-2 * patches.reshape(len(patches), -1).T)
    distances = (flat * flat).sum(axis=1, keepdims=True) + cross_term + (patches**2).sum((1, 2, 3))
    # Cancellation can leave an exact match slightly below zero.
    return backend.xp.maximum(distances, 0).reshape(*windows.shape[:3], -1).transpose(0, 3, 1, 2)


def c2(bands: Sequence[Array], backend: Backend, *, dictionary: Sequence[Any]) -> Array:
    """C2: each patch's best match at any position and scale (Serre et al. 2007).

    The best match is the least distance, which is 0 where the patch occurs exactly::

        C2[P] = min S2[r, c] over all cells (r, c) of all bands

    `dictionary` comes from `prepare_dictionary`, and the result is (n, patches).
    """
    return backend.min_distances(bands, dictionary)


def _grey(images: Array, backend: Backend) -> Array:
    return backend.luma(images) if images.ndim == 4 else images


@lru_cache(maxsize=8)
def _filter_bank(backend: Backend, sizes: tuple[int, ...]) -> Any:
    return backend.prepare_filters([gabor_filters(size) for size in sizes])


class Hmax(Extractor):
    """HMAX object features: how well each patch of a dictionary matches anywhere in an image.

    `transform` returns C2, a float32 array of shape (n_images, n_patches). Each value is a squared
    distance between C1 responses, so 0 is a perfect match. Images are not resized. Each side must
    exceed the largest filter, so it is at least 38 pixels by default.

    Parameters
    ----------
    patches : sequence of arrays of shape (count, 4, m, m), or a path, optional
        The dictionary, one array per patch size, or a MATLAB file with `patches` and `patchSizes`.
        With it, `transform` needs no `fit`.
    patch_sizes : sequence of int
        Sides, in C1 cells, of the patches that `fit` samples.
    patches_per_size : int
        How many patches of each size `fit` samples.
    filter_sizes : sequence of int
        Odd sides of the S1 filters in pixels, two per C1 band.
    strides : sequence of int, optional
        Pixels between C1 cells, one per band; 4, 5, 6 and so on by default. A cell pools a square
        whose side is twice the stride.
    seed : int
        Seed for sampling the dictionary.
    device : {"auto", "cpu", "cuda"}
        Where to compute. "auto" uses a GPU if there is one.
    jobs : int, optional
        CPU cores to use; all by default.

    Attributes
    ----------
    patches_ : list of float32 arrays of shape (count, 4, m, m)
        The dictionary by ascending patch size, which is the order of the features.

    References
    ----------
    Serre, Wolf, Bileschi, Riesenhuber and Poggio (2007). Robust object recognition with
    cortex-like mechanisms. IEEE TPAMI 29, 411-426. doi:10.1109/TPAMI.2007.56

    Examples
    --------
    The patches match exactly in the image that they were sampled from.

    >>> from skimage import data
    >>> import visctx
    >>> cat, coffee = data.chelsea()[:128, :128], data.coffee()[:96, :160]
    >>> hmax = visctx.Hmax(patches_per_size=5).fit([cat])
    >>> features = hmax.transform([cat, coffee])
    >>> features.shape
    (2, 20)
    >>> (features.max(axis=1) < 1e-6).tolist()
    [True, False]
    """

    def __init__(
        self,
        patches: Sequence[np.ndarray] | str | Path | None = None,
        *,
        patch_sizes: Sequence[int] = (4, 8, 12, 16),
        patches_per_size: int = 250,
        filter_sizes: Sequence[int] = tuple(range(7, 38, 2)),
        strides: Sequence[int] | None = None,
        seed: int = 0,
        device: str = "auto",
        jobs: int | None = None,
    ) -> None:
        super().__init__(device=device, jobs=jobs)
        self.patches = patches
        self.patch_sizes = patch_sizes
        self.patches_per_size = patches_per_size
        self.filter_sizes = filter_sizes
        self.strides = strides
        self.seed = seed

    def fit(self, X: Iterable[np.ndarray], y: Any = None) -> "Hmax":
        """Sample the dictionary from the second C1 band of `X`, unless `patches` was given.

        Images too small for the largest patch, under 76 pixels by default, are left out.
        """
        self.patches_ = self._sample(X) if self.patches is None else check_patches(self.patches)
        return self

    def fit_transform(self, X: Iterable[np.ndarray], y: Any = None) -> np.ndarray:
        """Sample the dictionary from `X`, and return the features of `X`."""
        images = _as_sequence(X)  # fitting would use up an iterator
        return self.fit(images).transform(images)

    def s1(self, image: np.ndarray) -> np.ndarray:
        """Return the S1 maps of one image, (scales, 4, height, width), from 0 to 1."""
        layer = partial(s1, filter_sizes=self._filter_sizes())
        need = Backend.bytes_per_pixel + 32 * len(self._filter_sizes())  # the maps, twice
        return np.stack(layer_maps(layer, self._check(image), self.device, need))

    def c1(self, image: np.ndarray) -> list[np.ndarray]:
        """Return the C1 maps of one image: one (4, rows, columns) array per band, from 0 to 1."""
        return layer_maps(self._c1_layer(), self._check(image), self.device)

    def s2(self, image: np.ndarray) -> list[np.ndarray]:
        """Return the S2 maps of one image: one (patches, rows, columns) array per band."""

        def layer(images: Array, backend: Backend) -> Iterator[Array]:
            dictionary = [backend.xp.asarray(patches) for patches in self._dictionary()]
            for band in self._c1_layer()(images, backend):
                yield backend.xp.concatenate([s2(band, backend, patches=p) for p in dictionary], 1)

        need = int(12 * self.n_features * sum(stride**-2 for stride in self._strides()))
        return layer_maps(layer, self._check(image), self.device, Backend.bytes_per_pixel + need)

    @property
    def least_side(self) -> int:
        return max(self._filter_sizes()) + 1

    @property
    def n_features(self) -> int:
        return sum(len(patches) for patches in self._dictionary())

    def _c1_layer(self) -> Layer:
        return partial(c1, filter_sizes=self._filter_sizes(), strides=self._strides())

    def _feature_layer(self) -> Layer:
        dictionary = prepare_dictionary(Dictionary(self._dictionary()), select(self.device))
        to_c1 = self._c1_layer()
        return lambda images, backend: c2(to_c1(images, backend), backend, dictionary=dictionary)

    def _batch_size(self, backend: Backend, pixels: int) -> int:
        # The CPU's kernels skip what an image shares with the one before it in its batch.
        longer = min(_IMAGES_IN_A_ROW, 2**24 // pixels) if backend.name == "cpu" else 1
        return max(backend.batch_size(pixels), longer)

    def _filter_sizes(self) -> tuple[int, ...]:
        sizes = tuple(int(size) for size in self.filter_sizes)
        if not sizes or len(sizes) % 2 or {*sizes} - {*range(5, _LARGEST_FILTER + 1, 2)}:
            raise InputError(
                f"filter_sizes is {sizes}. Give two sizes per band, each odd and from 5 to "
                f"{_LARGEST_FILTER}."
            )
        return sizes

    def _strides(self) -> tuple[int, ...]:
        bands = len(self._filter_sizes()) // 2
        strides = tuple(range(4, 4 + bands) if self.strides is None else map(int, self.strides))
        if len(strides) != bands or min(strides) < 1:
            raise InputError(f"strides is {strides}. Give one positive stride per band: {bands}.")
        return strides

    def _dictionary(self) -> list[np.ndarray]:
        if self.patches is not None:
            return check_patches(self.patches)
        if not hasattr(self, "patches_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError("Hmax has no dictionary. Call fit(images), or give patches=.")
        return self.patches_

    def _sample(self, X: Iterable[np.ndarray]) -> list[np.ndarray]:
        images, sides, count = _as_sequence(X), sorted(self.patch_sizes), self.patches_per_size
        if not sides or sides[0] < 1 or count < 1:
            raise InputError("patch_sizes and patches_per_size must be positive.")
        band = min(1, len(self._strides()) - 1)  # the second band, unless there is only one
        sizes, stride = self._filter_sizes()[2 * band : 2 * band + 2], self._strides()[band]
        layer = partial(c1, filter_sizes=sizes, strides=[stride])
        least_side = max(self.least_side, (sides[-1] - 1) * stride + 1)

        def band_of(index: int) -> np.ndarray | None:
            image = check_image(images[index], 0, needed_by="Hmax", name=f"Image {index}")
            large_enough = min(image.shape[:2]) >= least_side
            return layer_maps(layer, image, self.device)[0] if large_enough else None

        dictionary = sample_patches(
            band_of, len(images), sides=sides, count=count, seed=self.seed, jobs=self.jobs
        )
        if dictionary is None:
            raise InputError(
                f"No image is at least {least_side} pixels on each side, which a patch of "
                f"{sides[-1]} cells needs. Give larger images or smaller patch_sizes."
            )
        return dictionary


def _as_sequence(images: Iterable[np.ndarray]) -> Sequence[np.ndarray]:
    return images if isinstance(images, Sequence) else list(detached(images))
