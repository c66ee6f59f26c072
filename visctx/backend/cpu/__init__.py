"""The CPU backend, which arranges arrays for the Numba kernels of this package and calls them."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import cv2
import numpy as np

from visctx.backend.compiling import PLAIN_FORMS, CompileError, report_failure
from visctx.backend.cpu import distances, gabor, oriented, pyramid
from visctx.backend.cpu.tiling import PaddedBands
from visctx.backend.folding import fold_bank
from visctx.backend.plain import GRID, Backend


def _planes(array: np.ndarray) -> np.ndarray:
    """Merge the batch axes into one, as the kernels expect."""
    return np.ascontiguousarray(array, np.float32).reshape(-1, *array.shape[-2:])


def _changed_cells(
    image: np.ndarray, before: np.ndarray, strides: np.ndarray, radius: int
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Return a box around each band's cells that can differ, and one around the pixels they pool.

    A box is (top, left, bottom, right). A cell pools two strides of responses, each of which sees
    `radius` pixels around it. Along a row, its rounding also depends on the rest of its vector.
    """
    left, top, width, height = cv2.boundingRect(cv2.absdiff(image, before))
    steps, reach = strides[:, None], (radius, radius + gabor.WIDTH)
    start = np.maximum(np.subtract([top, left], reach) // steps - 1, 0)
    stop = np.add([top + height, left + width], reach) // steps + 1
    ends = np.minimum(((stop + 1) * steps).max(axis=0), image.shape)
    return np.hstack([start, stop]), (*(start * steps).min(axis=0).tolist(), *ends.tolist())


def _or_plain(method: Callable) -> Any:
    """Let the plain form of a method take over if one of its kernels does not compile."""

    @wraps(method)
    def guarded(self: Backend, *arguments: Any, **named: Any) -> Any:
        try:
            return method(self, *arguments, **named)
        except CompileError as error:
            report_failure(error, outcome=PLAIN_FORMS)
        return getattr(Backend, method.__name__)(self, *arguments, **named)

    return guarded


class _Filters(list):
    """The plain form's filters, which also carry their folded form."""

    def __init__(self, filters: Sequence[np.ndarray]) -> None:
        super().__init__(filters)
        self.folded = gabor.round_bank(fold_bank(filters))


class CpuBackend(Backend):
    """NumPy with Numba kernels. `Backend` documents each method and gives its plain form."""

    name = "cpu"
    description = "the CPU"
    bytes_per_pixel = 16

    def __init__(self) -> None:
        super().__init__(np)
        # This array is allocated only to be freed. Once glibc has freed a block this large, it
        # keeps smaller ones for reuse. Until then it returns each temporary plane to the system,
        # and the page faults double Gist's time.
        np.empty(30 * 2**20, np.uint8)

    def batch_size(self, pixels: int) -> int:
        # A batch holds enough work that threads seldom wait for the interpreter lock.
        return max(1, 2**19 // pixels)

    @_or_plain
    def luma(self, rgb: np.ndarray) -> np.ndarray:
        return gabor.luma(np.ascontiguousarray(rgb).reshape(-1)).reshape(rgb.shape[:-1])

    def prepare_filters(self, filters: Sequence[np.ndarray]) -> Any:
        return _Filters(filters)

    @_or_plain
    def pooled_correlation(
        self, grey: np.ndarray, bank: Any, strides: Sequence[int]
    ) -> list[np.ndarray]:
        steps = np.array(strides, np.int64)
        shapes = np.ceil(np.array(grey.shape[1:]) / steps[:, None]).astype(np.int64)
        ends = shapes.prod(axis=1).cumsum()
        # The kernels keep the cells of all bands in one array, with the orientation last.
        cells = np.zeros((len(grey), ends[-1], 4), np.float32)
        bands = [
            band.reshape(len(grey), *shape, 4).transpose(0, 3, 1, 2)
            for band, shape in zip(np.split(cells, ends[:-1], axis=1), shapes, strict=True)
        ]
        grey, whole = np.ascontiguousarray(grey), (0, 0, *grey.shape[1:])
        gabor.pooled_correlation(grey[0], bank.folded, steps, whole, cells[0])
        # Each later image is filtered only where it differs from the one before.
        for k in range(1, len(grey)):
            boxes, region = _changed_cells(grey[k], grey[k - 1], steps, bank.folded.radii.max())
            gabor.pooled_correlation(grey[k], bank.folded, steps, region, cells[k])
            for band, (top, left, bottom, right) in zip(bands, boxes, strict=True):
                changed = band[k, :, top:bottom, left:right].copy()
                band[k] = band[k - 1]
                band[k, :, top:bottom, left:right] = changed
        return bands

    def prepare_patches(self, patches: np.ndarray) -> Any:
        return patches, distances.arrange(patches)

    def min_distances(self, bands: Sequence[np.ndarray], patch_sets: Sequence[Any]) -> np.ndarray:
        largest = max(patches.shape[-1] for patches, _ in patch_sets)
        padded = PaddedBands(bands, margin=largest // 2)

        def match(patches: np.ndarray, arranged: distances.Patches) -> np.ndarray:
            if patches.shape[-1] <= distances.LARGEST_PATCH:
                try:
                    return distances.min_distances(padded, arranged)
                except CompileError as error:
                    report_failure(error, outcome=PLAIN_FORMS)
            return self._match_set(bands, patches)

        return np.concatenate([match(*prepared) for prepared in patch_sets], axis=1)

    @_or_plain
    def reduce(self, planes: np.ndarray) -> np.ndarray:
        reduced = pyramid.reduce(_planes(planes))
        return reduced.reshape(*planes.shape[:-2], *reduced.shape[1:])

    @_or_plain
    def opponent_levels(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, height, width, _ = rgb.shape
        intensity = np.empty((count, height, width), np.float32)
        reduced = np.empty((count, 3, (height + 1) // 2, (width + 1) // 2), np.float32)
        for arrays in zip(np.ascontiguousarray(rgb), intensity, reduced, strict=True):
            pyramid.opponent_levels(*arrays)
        return intensity, reduced

    @_or_plain
    def centre_surround(self, centre: np.ndarray, surround: np.ndarray, factor: int) -> np.ndarray:
        difference = pyramid.centre_surround(_planes(centre), _planes(surround), factor)
        return difference.reshape(centre.shape)

    @_or_plain
    def cell_means(self, maps: np.ndarray) -> np.ndarray:
        return pyramid.cell_means(_planes(maps)).reshape(*maps.shape[:-2], GRID, GRID)

    @_or_plain
    def oriented_energy(self, planes: np.ndarray, taps: np.ndarray) -> np.ndarray:
        flat, halves = _planes(planes), oriented.half_taps(taps)
        maps = np.empty((len(flat), 4, *flat.shape[1:]), np.float32)
        for plane, out in zip(flat, maps, strict=True):
            oriented.oriented_energy(plane, halves, out)
        return maps.reshape(*planes.shape[:-2], *maps.shape[1:])

    @_or_plain
    def oriented_cell_means(self, planes: np.ndarray, taps: np.ndarray) -> np.ndarray:
        means, halves = np.empty((len(planes), 4, GRID, GRID), np.float32), oriented.half_taps(taps)
        for plane, out in zip(_planes(planes), means, strict=True):
            oriented.oriented_cell_means(plane, halves, out)
        return means
