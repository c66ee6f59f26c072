"""Every primitive in its plain form, over an array namespace.

These forms define the primitives. A device overrides those that it can do faster, and the tests
hold each override to the form here. Leading axes are batch axes, and images are indexed [y, x].
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # an array of the backend's namespace

GRID = 4  # cells per side in `cell_means`
BINOMIAL = tuple(weight / 16 for weight in (1, 4, 6, 4, 1))

_ONE, _THIRD, _DARK, _GAIN = (np.float32(value) for value in (1, 1 / 3, 77, 255 / 4))


def opponents(r: Array, g: Array, b: Array) -> tuple[Array, Array, Array]:
    """Red-green, blue-yellow and intensity from float32 levels of 0 to 255, arrays or numbers."""
    total = r + g + b
    spread = abs(r - g)
    red, green, blue = r + r - g - b, g + g - r - b, b + b - r - g
    yellow = r + g - b - b - spread - spread
    # x + |x| is twice the positive part of x. Hue is meaningless in the dark.
    yellow = yellow + abs(yellow)
    gain = _GAIN * (total >= _DARK) / (total + _ONE * (total < _DARK))
    red_green = red + abs(red) - green - abs(green)
    return gain * red_green, gain * (blue + abs(blue) - yellow - yellow), total * _THIRD


class Backend:
    """An array namespace, `xp`, and the primitives that the features are made of."""

    name = "plain"
    work_bytes = 2**26  # the size of the largest temporary array that `nearest` makes

    def __init__(self, xp: ModuleType = np) -> None:
        self.xp = xp

    def lane(self) -> AbstractContextManager:
        """The context in which one thread takes one batch from `upload` to `download`."""
        return nullcontext()

    def upload(self, arrays: Sequence[np.ndarray]) -> Array:
        """Stack host arrays of one shape into one array on the device."""
        return self.xp.asarray(np.stack(arrays))

    def download(self, array: Array) -> np.ndarray:
        return array

    def batch_size(self, pixels: int) -> int:
        """How many images of this many pixels to process at once."""
        return 1

    def luma(self, rgb: Array) -> Array:
        """Grey levels of (..., 3) uint8 colours, rounded in integers."""
        r, g, b = (rgb[..., channel].astype(np.int32) for channel in range(3))
        return ((298936 * r + 587043 * g + 114021 * b + 500000) // 1000000).astype(np.uint8)

    def normalised_responses(self, grey: Array, filters: np.ndarray) -> Array:
        """|filter . window| / |window| for (n, H, W) uint8 images and (4, size, size) filters.

        The result, (n, 4, H, W), is zero wherever the window is black, leaves the image or
        touches its first row or column.
        """
        xp, (height, width), size = self.xp, grey.shape[-2:], filters.shape[-1]
        # Double precision, since the transform spreads its error into dark regions.
        spectrum = xp.fft.rfft2(grey.astype(np.float64))[:, None]
        taps = xp.fft.rfft2(xp.asarray(filters), s=(height, width))
        response = xp.fft.irfft2(spectrum * taps, s=(height, width))[..., size:, size:]
        table = xp.cumsum(xp.cumsum(grey.astype(np.int64) ** 2, axis=-1), axis=-2)
        rows = table[:, size:] - table[:, :-size]
        energy = (rows[..., size:] - rows[..., :-size])[:, None]
        ratio = xp.abs(response) * (energy > 0) / xp.sqrt(xp.maximum(energy, 1))
        border = (size // 2 + 1, size // 2)
        return xp.pad(ratio.astype(np.float32), ((0, 0), (0, 0), border, border))

    def max_pool(self, maps: Array, stride: int) -> Array:
        """Maxima of non-negative maps over squares of two strides, one starting at each stride."""
        *batch, height, width = maps.shape
        rows, columns = -(-height // stride), -(-width // stride)
        extra = [(0, (rows + 1) * stride - height), (0, (columns + 1) * stride - width)]
        padded = self.xp.pad(maps, [(0, 0)] * len(batch) + extra)
        blocks = padded.reshape(*batch, rows + 1, stride, columns + 1, stride).max(axis=(-3, -1))
        blocks = self.xp.maximum(blocks[..., :-1, :], blocks[..., 1:, :])
        return self.xp.maximum(blocks[..., :-1], blocks[..., 1:])

    def prepare_filters(self, filters: Sequence[np.ndarray]) -> Any:
        return filters

    def pooled_responses(self, grey: Array, bank: Any, strides: Sequence[int]) -> list[Array]:
        """One (n, 4, rows, columns) band per stride: the pooled responses of two scales."""
        bands = []
        for band, stride in enumerate(strides):
            pair = (self.normalised_responses(grey, bank[2 * band + k]) for k in (0, 1))
            bands.append(self.max_pool(self.xp.maximum(*pair), stride))
        return bands

    def _windows(self, band: Array, side: int) -> Array:
        """A view, (n, rows, columns, 4, side, side), of the window around every cell."""
        around = ((side - 1) // 2, side // 2)
        padded = self.xp.pad(band, ((0, 0), (0, 0), around, around))
        n, channel, row, column = padded.strides
        return self.xp.lib.stride_tricks.as_strided(
            padded,
            shape=(band.shape[0], *band.shape[2:], band.shape[1], side, side),
            strides=(n, row, column, channel, row, column),
        )

    def _excess(self, windows: Array, patches: Array) -> Array:
        """Squared distances less the patches' own energy, (n, rows, columns, patches)."""
        flat = windows.reshape(-1, patches[0].size)
        excess = flat @ (-2 * patches.reshape(len(patches), -1).T)
        excess += (flat * flat).sum(axis=1, keepdims=True)
        return excess.reshape(*windows.shape[:3], -1)

    def distances(self, band: Array, patches: Array) -> Array:
        """Squared distance of each (4, m, m) patch at every cell: (n, patches, rows, columns)."""
        excess = self._excess(self._windows(band, patches.shape[-1]), patches)
        energy = (patches * patches).sum(axis=(1, 2, 3))
        return self.xp.maximum(excess + energy, 0).transpose(0, 3, 1, 2)

    def prepare_patches(self, patches: np.ndarray) -> Any:
        return self.xp.asarray(patches)

    def nearest(self, bands: Sequence[Array], patch_sets: Sequence[Any]) -> Array:
        """The least of `distances` over all cells of all bands: (n, patches of all sets)."""
        return self.xp.concatenate([self._nearest(bands, patches) for patches in patch_sets], 1)

    def _nearest(self, bands: Sequence[Array], patches: Array) -> Array:
        xp, n = self.xp, len(bands[0])
        least = xp.full((n, len(patches)), np.inf, np.float32)
        for band in bands:
            windows, columns = self._windows(band, patches.shape[-1]), band.shape[-1]
            row_bytes = 4 * n * columns * max(len(patches), patches[0].size)
            step = max(1, self.work_bytes // row_bytes)
            for top in range(0, band.shape[-2], step):
                excess = self._excess(windows[:, top : top + step], patches)
                place = excess.reshape(n, -1, len(patches)).argmin(axis=1)
                # The expansion cancels badly near a match, so the winner is measured directly.
                winner = windows[xp.arange(n)[:, None], top + place // columns, place % columns]
                least = xp.minimum(least, ((winner - patches) ** 2).sum(axis=(2, 3, 4)))
        return least

    def _correlate(self, planes: Array, taps: Sequence[complex], axis: int, mode: str) -> Array:
        widths = [(0, 0)] * planes.ndim
        widths[axis] = (len(taps) // 2, len(taps) // 2)
        padded = self.xp.moveaxis(self.xp.pad(planes, widths, mode=mode), axis, 0)
        total = sum(tap * padded[k : k + planes.shape[axis]] for k, tap in enumerate(taps))
        return self.xp.moveaxis(total, 0, axis)

    def reduce(self, planes: Array) -> Array:
        """Blur binomially, with a mirrored border, and keep the even rows and columns."""
        rows = self._correlate(planes, BINOMIAL, -2, "reflect")[..., ::2, :]
        return self._correlate(rows, BINOMIAL, -1, "reflect")[..., ::2]

    def opponent_levels(self, rgb: Array) -> tuple[Array, Array]:
        """Intensity, (n, H, W), and the three `opponents` reduced once, (n, 3, H/2, W/2)."""
        planes = opponents(*(rgb[..., channel].astype(np.float32) for channel in range(3)))
        return planes[2], self.reduce(self.xp.stack(planes, axis=1))

    def centre_surround(self, centre: Array, surround: Array, factor: int) -> Array:
        """`centre` minus `surround`, which is first enlarged `factor` times, linearly."""
        xp = self.xp
        for axis in (-2, -1):
            last = surround.shape[axis] - 1
            position = np.minimum(np.arange(centre.shape[axis]) / factor, last)
            below = position.astype(np.int64)
            share = xp.asarray((position - below).astype(np.float32))
            low = xp.take(surround, xp.asarray(below), axis=axis)
            high = xp.take(surround, xp.asarray(np.minimum(below + 1, last)), axis=axis)
            surround = low + (high - low) * (share[:, None] if axis == -2 else share)
        return centre - surround

    def oriented_energy(self, planes: Array, taps: np.ndarray) -> Array:
        """Magnitudes, (..., 4, H, W), of separable filters on what a blur removes from `planes`.

        `taps` is complex, (4 angles, along y or x, 9).
        """
        blurred = self._correlate(planes, BINOMIAL, -2, "reflect")
        detail = planes - self._correlate(blurred, BINOMIAL, -1, "reflect")
        maps = []
        for along_y, along_x in taps.tolist():
            rows = self._correlate(detail, along_y, -2, "constant")
            maps.append(self.xp.abs(self._correlate(rows, along_x, -1, "constant")))
        return self.xp.stack(maps, axis=-3)

    def cell_means(self, maps: Array) -> Array:
        """Means of the magnitudes over a 4 x 4 grid, (..., 4, 4)."""
        down, across = (self.xp.asarray(_cell_weights(length)) for length in maps.shape[-2:])
        return down @ self.xp.abs(maps) @ across.T

    def oriented_cell_means(self, planes: Array, taps: np.ndarray) -> Array:
        """`cell_means` of `oriented_energy`: (n, 4 angles, 4, 4) for (n, H, W) planes."""
        return self.cell_means(self.oriented_energy(planes, taps))

    def max_filter(self, maps: Array, half: int) -> Array:
        """The maximum within `half` cells along each axis."""
        xp = self.xp
        for axis in (-2, -1):
            length = maps.shape[axis]
            near = np.clip(np.arange(length) + np.arange(-half, half + 1)[:, None], 0, length - 1)
            maps = xp.take(maps, xp.asarray(near), axis=axis).max(axis=axis - 1)
        return maps


def _cell_weights(length: int) -> np.ndarray:
    member = np.arange(length) * GRID // length == np.arange(GRID)[:, None]
    return (member / member.sum(axis=1, keepdims=True)).astype(np.float32)
