"""Every primitive in its plain form, over an array namespace.

The plain forms define the primitives. A device overrides those that it can compute faster, and the
tests compare each override with the form here. Leading axes are batch axes, and images are indexed
[y, x]. The models that are built from these primitives are in `visctx.features`.
"""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from visctx.backend.memory import Budget

logger = logging.getLogger(__name__)

Array: TypeAlias = Any  # an array of the backend's namespace
# A function of a batch of images on a device: uint8, (n, H, W) if grey or (n, H, W, 3) if RGB.
Layer: TypeAlias = Callable[[Array, "Backend"], Any]
Views: TypeAlias = Sequence[Sequence[np.ndarray]]
Items = TypeVar("Items", Sequence, np.ndarray)
Result = TypeVar("Result")

GRID = 4  # cells per side in `cell_means`
BINOMIAL = tuple(weight / 16 for weight in (1, 4, 6, 4, 1))  # the blur of the pyramids

_HOST_MEMORY = Budget()
_LUMA_PIXELS = 2**22  # at once, since the sums take eight times the image's memory

# Numba also compiles `opponent_colours`, and would widen to float64 beside a Python number.
_ONE, _THIRD, _DARK, _GAIN = (np.float32(value) for value in (1, 1 / 3, 77, 255 / 4))


def grey_level(r: Array, g: Array, b: Array) -> Array:
    """Return the luma of integer colours, rounded. It serves NumPy, CuPy and Numba alike."""
    return (298936 * r + 587043 * g + 114021 * b + 500000) // 1000000


def opponent_colours(r: Array, g: Array, b: Array) -> tuple[Array, Array, Array]:
    """Return red-green, blue-yellow and intensity, as `visctx.features.early.pyramids` defines.

    The arguments are float32 arrays or numbers from 0 to 255. The code uses only operators, so
    that it serves NumPy, CuPy and Numba alike: ``x + abs(x)`` is twice the positive part of x.
    This leaves each hue four times too large, which `_GAIN` corrects.
    """
    total = r + g + b
    spread = abs(r - g)
    red, green, blue = r + r - g - b, g + g - r - b, b + b - r - g
    yellow = r + g - b - b - spread - spread
    yellow = yellow + abs(yellow)
    # The gain is zero in the dark, where the added one avoids a division by zero.
    gain = _GAIN * (total >= _DARK) / (total + _ONE * (total < _DARK))
    red_green = red + abs(red) - green - abs(green)
    return gain * red_green, gain * (blue + abs(blue) - yellow - yellow), total * _THIRD


class Backend:
    """An array namespace, `xp`, and the primitives that the features are made of."""

    name = "plain"
    description = "the CPU, in plain NumPy"
    bytes_per_pixel = 160  # the most that a feature's temporary arrays take, which is for S1
    work_bytes = 2**26  # the limit on a temporary array in `min_distances`

    def __init__(self, xp: ModuleType = np) -> None:
        self.xp = xp
        self._unannounced = iter([True])  # threads can take from an iterator without a lock

    def announce(self) -> None:
        """Log that features are computed on this device, the first time only."""
        if next(self._unannounced, False):
            logger.info(f"Computing features on {self.description}.")

    # Running work within the device's memory

    def run(self, layer: Layer, views: Views, *, bytes_per_pixel: int | None = None) -> np.ndarray:
        """Return ``layer(batch, self)`` on the host, with one row for each entry of `views`.

        An entry holds the arrays that stand for one image. `bytes_per_pixel` is the memory that
        the layer takes, if that is not the backend's usual amount.
        """
        with self._room_for(views, bytes_per_pixel):
            return self._run_batch(layer, views)

    def maps(
        self, layer: Layer, image: np.ndarray, *, bytes_per_pixel: int | None = None
    ) -> list[np.ndarray]:
        """Run a layer that gives several arrays on one image, and drop their batch axis."""

        def of_image(only: Sequence[np.ndarray]) -> list[np.ndarray]:
            return [self.download(maps[0]) for maps in layer(self.upload(only), self)]

        with self._room_for([[image]], bytes_per_pixel):
            return self.in_batches(of_image, [image])[0]

    def _room_for(self, views: Views, bytes_per_pixel: int | None) -> AbstractContextManager:
        """Make threads take turns with large images, and refuse one too large for the memory."""
        height, width = views[0][0].shape[:2]
        need = sum(map(len, views)) * height * width * (bytes_per_pixel or self.bytes_per_pixel)
        task = f"An image of {width:,} x {height:,} pixels"
        return _HOST_MEMORY.reserve(need, task=task, fix="shrink the image")

    def _run_batch(self, layer: Layer, views: Views) -> np.ndarray:
        return self.download(layer(self.upload([array for own in views for array in own]), self))

    def in_batches(self, function: Callable[[Items], Result], items: Items) -> list[Result]:
        """Call `function` in a `lane`, and return its result for each batch of the `items`.

        There is one batch unless a GPU runs out of memory, which halves the batch.
        """
        with self.lane():
            return [function(items)]

    # Moving arrays to and from the device

    def lane(self) -> AbstractContextManager:
        """Return the context in which a thread takes one batch from `upload` to `download`.

        On a GPU, it selects the device and a stream of the thread's own.
        """
        return nullcontext()

    def upload(self, arrays: Sequence[np.ndarray]) -> Array:
        """Stack host arrays of one shape into one array on the device."""
        alone = len(arrays) == 1 and arrays[0].flags.carray  # a large image is then not copied
        return self.xp.asarray(arrays[0][None] if alone else np.stack(arrays))

    def constant(self, array: np.ndarray) -> Array:
        """Return a small table of integers or float32 on the device, where a GPU keeps it."""
        return self.xp.asarray(array)

    def download(self, array: Array) -> np.ndarray:
        """Return a device array as a host array."""
        return array

    def batch_size(self, pixels: int) -> int:
        """Return how many images of this many pixels to process at once."""
        return 1

    # Filtering and pooling, for S1 and C1 of HMAX

    def luma(self, rgb: Array) -> Array:
        """Return the grey levels of (..., 3) uint8 colours, rounded in integer arithmetic."""
        colours, grey = rgb.reshape(-1, 3), self.xp.empty(rgb.size // 3, np.uint8)
        for start in range(0, len(grey), _LUMA_PIXELS):
            part = slice(start, start + _LUMA_PIXELS)
            r, g, b = (colours[part, channel].astype(np.int32) for channel in range(3))
            grey[part] = grey_level(r, g, b)
        return grey.reshape(rgb.shape[:-1])

    def normalised_correlation(self, grey: Array, filters: np.ndarray) -> Array:
        """Return ``|filter . window| / |window|`` for the window around every pixel.

        `grey` is (n, H, W) uint8, and `filters` is (4, size, size) and point-symmetric. The result
        is (n, 4, H, W). It is zero wherever the window is black, leaves the image or touches the
        image's first row or column.
        """
        xp, (height, width), size = self.xp, grey.shape[-2:], filters.shape[-1]
        # The FFT needs double precision, since it spreads its rounding error into dark regions.
        spectrum = xp.fft.rfft2(grey.astype(np.float64))[:, None]
        filter_spectra = xp.fft.rfft2(xp.asarray(filters), s=(height, width))
        response = xp.fft.irfft2(spectrum * filter_spectra, s=(height, width))[..., size:, size:]
        # An integral image of integers makes the energy of a black window exactly zero.
        integral = xp.cumsum(xp.cumsum(grey.astype(np.int64) ** 2, axis=-1), axis=-2)
        strips = integral[:, size:] - integral[:, :-size]
        energy = (strips[..., size:] - strips[..., :-size])[:, None]
        ratio = xp.abs(response) * (energy > 0) / xp.sqrt(xp.maximum(energy, 1))
        border = (size // 2 + 1, size // 2)
        return xp.pad(ratio.astype(np.float32), ((0, 0), (0, 0), border, border))

    def max_pool(self, maps: Array, stride: int) -> Array:
        """Pool non-negative maps over squares of side ``2 * stride`` that start `stride` apart."""
        *batch, height, width = maps.shape
        rows, columns = math.ceil(height / stride), math.ceil(width / stride)
        extra = [(0, (rows + 1) * stride - height), (0, (columns + 1) * stride - width)]
        padded = self.xp.pad(maps, [(0, 0)] * len(batch) + extra)
        blocks = padded.reshape(*batch, rows + 1, stride, columns + 1, stride).max(axis=(-3, -1))
        blocks = self.xp.maximum(blocks[..., :-1, :], blocks[..., 1:, :])
        return self.xp.maximum(blocks[..., :-1], blocks[..., 1:])

    def prepare_filters(self, filters: Sequence[np.ndarray]) -> Any:
        """Convert one (4, size, size) array per scale to the bank of `pooled_correlation`."""
        return filters

    def pooled_correlation(self, grey: Array, bank: Any, strides: Sequence[int]) -> list[Array]:
        """Return the maximum of `normalised_correlation` over pairs of scales and over position.

        There is one band of shape (n, 4, rows, columns) per stride, from two consecutive scales.
        """
        bands = []
        for band, stride in enumerate(strides):
            pair = (self.normalised_correlation(grey, bank[2 * band + k]) for k in (0, 1))
            bands.append(self.max_pool(self.xp.maximum(*pair), stride))
        return bands

    # Template matching, for S2 and C2 of HMAX

    def sliding_windows(self, band: Array, side: int) -> Array:
        """Return the zero-padded window around every cell: (n, rows, columns, 4, side, side)."""
        around = ((side - 1) // 2, side // 2)
        padded = self.xp.pad(band, ((0, 0), (0, 0), around, around))
        image, channel, row, column = padded.strides
        return self.xp.lib.stride_tricks.as_strided(
            padded,
            shape=(band.shape[0], *band.shape[2:], band.shape[1], side, side),
            strides=(image, row, column, channel, row, column),
        )

    def prepare_patches(self, patches: np.ndarray) -> Any:
        """Convert (count, 4, side, side) patches to the form that `min_distances` takes."""
        return self.xp.asarray(patches)

    def min_distances(self, bands: Sequence[Array], patch_sets: Sequence[Any]) -> Array:
        """Return each patch's least squared distance to any of the bands' `sliding_windows`.

        `patch_sets` holds one set of prepared patches per size. The result is (n, all patches).
        """
        return self.xp.concatenate([self._match_set(bands, patches) for patches in patch_sets], 1)

    def _match_set(self, bands: Sequence[Array], patches: Array) -> Array:
        """Return `min_distances` for the patches of one size."""
        xp, n = self.xp, len(bands[0])
        least = xp.full((n, len(patches)), np.inf, np.float32)
        for band in bands:
            windows, columns = self.sliding_windows(band, patches.shape[-1]), band.shape[-1]
            row_bytes = 4 * n * columns * max(len(patches), patches[0].size)
            step = max(1, self.work_bytes // row_bytes)
            for top in range(0, band.shape[-2], step):
                # |Z|^2 - 2 Z.P ranks the windows Z for a patch P, but it cancels badly near a
                # match. So it only locates the best window, which is then measured directly.
                flat = windows[:, top : top + step].reshape(-1, patches[0].size)
                ranking = flat @ (-2 * patches.reshape(len(patches), -1).T)
                ranking += (flat * flat).sum(axis=1, keepdims=True)
                cell = ranking.reshape(n, -1, len(patches)).argmin(axis=1)
                best = windows[xp.arange(n)[:, None], top + cell // columns, cell % columns]
                least = xp.minimum(least, ((best - patches) ** 2).sum(axis=(2, 3, 4)))
        return least

    # Pyramids and feature maps, for Gist and saliency

    def _correlate(self, planes: Array, taps: Sequence[complex], axis: int, mode: str) -> Array:
        """Correlate along one axis, with the border padded in NumPy's `mode`."""
        widths = [(0, 0)] * planes.ndim
        widths[axis] = (len(taps) // 2, len(taps) // 2)
        padded = self.xp.moveaxis(self.xp.pad(planes, widths, mode=mode), axis, 0)
        total = sum(tap * padded[k : k + planes.shape[axis]] for k, tap in enumerate(taps))
        return self.xp.moveaxis(total, 0, axis)

    def blur(self, planes: Array, step: int = 1) -> Array:
        """Blur binomially, with a mirrored border, and keep every `step`-th row and column."""
        rows = self._correlate(planes, BINOMIAL, axis=-2, mode="reflect")[..., ::step, :]
        return self._correlate(rows, BINOMIAL, axis=-1, mode="reflect")[..., ::step]

    def reduce(self, planes: Array) -> Array:
        """Return the next level of a Gaussian pyramid, as OpenCV's `pyrDown` does."""
        return self.blur(planes, step=2)

    def opponent_levels(self, rgb: Array) -> tuple[Array, Array]:
        """Start the pyramids of `opponent_colours` from (n, H, W, 3) uint8 images.

        Returns level 0 of the intensity, (n, H, W), and level 1 of all three channels,
        (n, 3, H/2, W/2). No feature needs the two colour channels at level 0.
        """
        planes = opponent_colours(*(rgb[..., channel].astype(np.float32) for channel in range(3)))
        return planes[2], self.reduce(self.xp.stack(planes, axis=1))

    def centre_surround(self, centre: Array, surround: Array, factor: int) -> Array:
        """Return `centre` minus `surround`, which is first enlarged `factor` times, bilinearly."""
        xp = self.xp
        for axis in (-2, -1):
            last = surround.shape[axis] - 1
            position = np.minimum(np.arange(centre.shape[axis]) / factor, last)
            below = position.astype(np.int64)
            fraction = self.constant((position - below).astype(np.float32))
            low = xp.take(surround, self.constant(below), axis=axis)
            high = xp.take(surround, self.constant(np.minimum(below + 1, last)), axis=axis)
            surround = low + (high - low) * (fraction[:, None] if axis == -2 else fraction)
        return centre - surround

    def oriented_energy(self, planes: Array, taps: np.ndarray) -> Array:
        """Return the magnitudes, (..., 4, H, W), of four complex filters on the high-pass planes.

        The filters are separable, and `taps` has the shape (4 angles, along y or x, 9).
        """
        high_pass = planes - self.blur(planes)
        maps = []
        for along_y, along_x in taps.tolist():
            rows = self._correlate(high_pass, along_y, axis=-2, mode="constant")
            maps.append(self.xp.abs(self._correlate(rows, along_x, axis=-1, mode="constant")))
        return self.xp.stack(maps, axis=-3)

    def cell_means(self, maps: Array) -> Array:
        """Return the mean absolute value in each cell of a 4 x 4 grid: (..., 4, 4)."""
        down, across = (self.constant(_cell_weights(length)) for length in maps.shape[-2:])
        return down @ self.xp.abs(maps) @ across.T

    def oriented_cell_means(self, planes: Array, taps: np.ndarray) -> Array:
        """Return `cell_means` of `oriented_energy`: (n, 4 angles, 4, 4) for (n, H, W) planes."""
        return self.cell_means(self.oriented_energy(planes, taps))

    def max_filter(self, maps: Array, radius: int) -> Array:
        """Return the maximum within `radius` cells along each of the last two axes."""
        xp = self.xp
        for axis in (-2, -1):
            cells, reach = np.arange(maps.shape[axis]), 0
            # Two maxima that overlap give a wider one, so each pass about doubles the reach.
            while reach < radius:
                step = min(max(reach, 1), radius - reach)
                before, after = (
                    xp.take(maps, self.constant(np.clip(cells + shift, 0, cells[-1])), axis=axis)
                    for shift in (-step, step)
                )
                maps = xp.maximum(before, after if reach else xp.maximum(maps, after))
                reach += step
        return maps

    # Distances, for the classifier's kernel

    def squared_norms(self, rows: Array) -> Array:
        """Return the squared length of each row."""
        return self.xp.einsum("ij,ij->i", rows, rows)

    def squared_distances(self, rows: Array, points: Array, point_norms: Array) -> Array:
        """Return ``|row - point|^2`` for each pair, given the points' `squared_norms`."""
        distances = (-2 * rows) @ points.T
        distances += point_norms
        distances += self.squared_norms(rows)[:, None]
        return self.xp.maximum(distances, 0, out=distances)


def _cell_weights(length: int) -> np.ndarray:
    """Return the (GRID, length) matrix that averages an axis over each cell."""
    member = np.arange(length) * GRID // length == np.arange(GRID)[:, None]
    return (member / member.sum(axis=1, keepdims=True)).astype(np.float32)
