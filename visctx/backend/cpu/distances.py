"""S2 and C2 of HMAX in one pass, without storing the S2 maps.

Plain form: `Backend.min_distances`.

The squared distance of a patch P to a window Z is ``|Z|^2 - 2 Z.P + |P|^2``, and the correlation
``Z.P`` is computed by FFT (the overlap-save method):

1. The bands are cut into overlapping tiles of 32 x 32 cells.
2. Each tile's spectrum is multiplied by those of a block of patches. Every SIMD lane holds two
   patches, one as the real part and one as the imaginary part.
3. As each row leaves the inverse transform, ``|Z|^2`` is added and each patch's best position in
   the tile is updated. ``|P|^2`` is left out, since it does not change which position is best.
4. The best position of all tiles is measured again as a plain sum of squared differences, so that
   the result has no cancellation error.

A tile that is the same as in the image before keeps its best positions, which saves most of the
work where objects are drawn on one background.
"""

import math
from typing import NamedTuple

import numpy as np

from visctx.backend.compiling import inlined, tuned
from visctx.backend.cpu.dft import POINTS, dft
from visctx.backend.cpu.simd import (
    LANES,
    aligned_zeros,
    fma,
    lane_sum,
    load,
    splat,
    store,
    where_less,
)

CHANNELS = 4
LARGEST_PATCH = 28  # cells; beyond it a tile yields too few positions to pay for its transform

_BLOCK = 2 * LANES  # patches that are matched at once
_CELL = 2 * CHANNELS  # real and imaginary parts per frequency of a tile's spectrum
_AREA = POINTS * POINTS  # cells per tile
_COLUMN = (POINTS + 1) * _BLOCK  # one spare point keeps columns out of each other's cache sets
_TILES_AT_ONCE = 64  # bounds the memory that a large image needs


class _Tile(NamedTuple):
    band_start: int  # the index of the first cell of the tile's band
    band_rows: int
    band_columns: int
    top: int  # the first position that the tile covers
    left: int


def patch_spectra(patches: np.ndarray) -> np.ndarray:
    """Lay out the spectra of ``-2 P`` as (block, kx, ky, channel, real or imaginary, lane)."""
    count, _, side, _ = patches.shape
    blocks = math.ceil(count / _BLOCK)
    padded = np.zeros((blocks * _BLOCK, CHANNELS, side, side), np.float32)
    padded[:count] = patches * (-2 / _AREA)  # the division normalises the inverse transform
    return _patch_spectra(padded.reshape(blocks, _BLOCK, CHANNELS, side, side))


@tuned
def _patch_spectra(patches: np.ndarray) -> np.ndarray:
    blocks, _, _, side, _ = patches.shape
    spectra = aligned_zeros(blocks * _AREA * CHANNELS * _BLOCK)
    row, rows = aligned_zeros(POINTS * _BLOCK), aligned_zeros(POINTS * _COLUMN)
    column = aligned_zeros(POINTS * _BLOCK)
    for block in range(blocks):
        for channel in range(CHANNELS):
            for y in range(side):
                for x in range(side):
                    for lane in range(_BLOCK):
                        row[x * _BLOCK + lane] = patches[block, lane, channel, y, x]
                dft(row, 0, _BLOCK, rows, y * _COLUMN, LANES)
            for kx in range(POINTS):
                dft(rows, kx * _BLOCK, _COLUMN, column, 0, LANES)
                for ky in range(POINTS):
                    at = ((block * _AREA + kx * POINTS + ky) * CHANNELS + channel) * _BLOCK
                    store(spectra, at, load(column, ky * _BLOCK, _BLOCK))
    return spectra


@tuned
def min_distances(
    images: np.ndarray, shapes: np.ndarray, patches: np.ndarray, spectra: np.ndarray
) -> np.ndarray:
    """Return each patch's least squared distance to the bands of each image, (images, patches).

    `images` is (images, cells, channel): the bands one after another, row by row, with their (rows,
    columns) in `shapes`. `patches` is (count, side, side, channel), and `spectra` comes from
    `patch_spectra`.
    """
    count, side = patches.shape[:2]
    step = POINTS + 1 - side  # the positions along a tile's side at which a whole patch fits
    tiles, blocks = _list_tiles(shapes, step), math.ceil(count / _BLOCK)
    # Each patch's least value in each tile, and where it is.
    best = np.zeros((len(tiles), blocks * _BLOCK), np.float32)
    positions = np.zeros((len(tiles), blocks * _BLOCK), np.int32)
    distances = np.empty((len(images), count), np.float32)

    held = min(len(tiles), _TILES_AT_ONCE)
    values, before, blank = np.zeros((3, _AREA * CHANNELS), np.float32)
    tile_spectra = np.zeros((held + 1, _AREA * _CELL), np.float32)  # an odd tile needs a partner
    energies = np.empty((held, POINTS, POINTS), np.float32)
    line, work = aligned_zeros(2 * POINTS * _BLOCK), aligned_zeros(2 * POINTS * _COLUMN)
    waiting, filled = np.empty(held, np.int64), 0  # the numbers of the tiles that are held
    for image in range(len(images)):
        for index, tile in enumerate(tiles):
            _cut_tile(images[image], tile, side, values)
            if image:
                _cut_tile(images[image - 1], tile, side, before)
            if not _differ(values, blank):
                best[index], positions[index] = 0, 0  # every position is as good as the first
            elif image == 0 or _differ(values, before):
                _window_energies(values, side, energies[filled], work)
                _tile_spectrum(values, tile_spectra[filled], line, work)
                waiting[filled] = index
                filled += 1
            if filled == held or index == len(tiles) - 1:
                for block in range(blocks):
                    for slot in range(filled):
                        own, at = tiles[waiting[slot]], (waiting[slot] * blocks + block) * _BLOCK
                        if slot % 2 == 0:
                            pair = tile_spectra[slot : slot + 2].reshape(-1)
                            _correlate_columns(spectra, block, pair, line, work)
                        columns = work[slot % 2 * POINTS * _COLUMN :]
                        _keep_nearest(columns, energies[slot], own, step, best, positions, at, line)
                filled = 0
        for patch, index in enumerate(_nearest_tiles(best)[:count]):
            position = positions[index, patch]
            distances[image, patch] = _distance(
                images[image], tiles[index], position, patches[patch]
            )
    return distances


@tuned
def _list_tiles(shapes: np.ndarray, step: int) -> list[_Tile]:
    tiles, band_start = [], 0
    for band in range(len(shapes)):
        height, width = shapes[band, 0], shapes[band, 1]
        for top in range(0, height, step):
            for left in range(0, width, step):
                tiles.append(_Tile(band_start, height, width, top, left))
        band_start += height * width
    return tiles


@tuned
def _cut_tile(cells: np.ndarray, tile: _Tile, side: int, values: np.ndarray) -> None:
    """Copy a tile out of its band, extended by zeros."""
    first, height, width = tile.band_start, tile.band_rows, tile.band_columns
    top, left = tile.top - (side - 1) // 2, tile.left - (side - 1) // 2
    values[:] = 0
    for y in range(max(0, -top), min(POINTS, height - top)):
        for x in range(max(0, -left), min(POINTS, width - left)):
            cell = load(cells, (first + (top + y) * width + left + x) * CHANNELS, CHANNELS)
            store(values, (y * POINTS + x) * CHANNELS, cell)


@inlined
def _differ(values: np.ndarray, others: np.ndarray) -> bool:
    for at in range(0, len(values), _BLOCK):
        if lane_sum(abs(load(values, at, _BLOCK) - load(others, at, _BLOCK))):
            return True
    return False


@tuned
def _window_energies(values: np.ndarray, side: int, energies: np.ndarray, work: np.ndarray) -> None:
    """Fill `energies` with ``|Z|^2`` at each position of a tile, by a separable box filter."""
    for cell in range(_AREA):
        channels = load(values, cell * CHANNELS, CHANNELS)
        work[cell] = lane_sum(channels * channels)
    for y in range(POINTS):
        total = splat(0.0, POINTS)
        for dx in range(side):
            total += load(work, y * POINTS + dx, POINTS)
        store(work, 2 * _AREA + y * POINTS, total)
    for y in range(POINTS + 1 - side):
        total = splat(0.0, POINTS)
        for dy in range(side):
            total += load(work, 2 * _AREA + (y + dy) * POINTS, POINTS)
        store(energies, y * POINTS, total)


@tuned
def _tile_spectrum(
    values: np.ndarray, spectrum: np.ndarray, line: np.ndarray, work: np.ndarray
) -> None:
    """Fill `spectrum` with a tile's 2-D transform. Here the lanes hold the four channels."""
    for y in range(POINTS):
        for x in range(POINTS):
            store(line, x * _CELL, load(values, (y * POINTS + x) * CHANNELS, CHANNELS))
            store(line, x * _CELL + CHANNELS, splat(0.0, CHANNELS))
        dft(line, 0, _CELL, work, y * (POINTS + 1) * _CELL, CHANNELS)
    for kx in range(POINTS):
        dft(work, kx * _CELL, (POINTS + 1) * _CELL, spectrum, kx * POINTS * _CELL, CHANNELS)


@tuned
def _correlate_columns(
    spectra: np.ndarray, block: int, two_tiles: np.ndarray, line: np.ndarray, work: np.ndarray
) -> None:
    """Multiply a block by each tile's conjugate spectrum, sum the channels and transform along y.

    Loading the block takes longer than multiplying it, so each load serves two tiles.
    """
    for kx in range(POINTS):
        for ky in range(POINTS):
            frequency = kx * POINTS + ky
            first = second = splat(0.0, LANES), splat(0.0, LANES)
            for channel in range(CHANNELS):
                at = ((block * _AREA + frequency) * CHANNELS + channel) * _BLOCK
                patch = load(spectra, at, LANES), load(spectra, at + LANES, LANES)
                at = frequency * _CELL + channel
                first = _add_product(first, patch, two_tiles, at)
                second = _add_product(second, patch, two_tiles, _AREA * _CELL + at)
            for part in range(2):
                store(line, ky * _BLOCK + part * LANES, first[part])
                store(line, (POINTS + ky) * _BLOCK + part * LANES, second[part])
        for tile in range(2):
            dft(line, tile * POINTS * _BLOCK, _BLOCK, work, (tile * POINTS + kx) * _COLUMN, LANES)


@inlined
def _add_product(total: tuple, patch: tuple, tiles: np.ndarray, at: int) -> tuple:
    """Return the complex ``total + patch * conjugate(tile)``, for the tile's value at `at`."""
    re, im = tiles[np.uint64(at)], tiles[np.uint64(at + CHANNELS)]
    return fma(patch[1], im, fma(patch[0], re, total[0])), fma(
        patch[0], -im, fma(patch[1], re, total[1])
    )


@inlined
def _keep_nearest(
    work: np.ndarray,
    energies: np.ndarray,
    tile: _Tile,
    step: int,
    best: np.ndarray,
    positions: np.ndarray,
    at: int,
    line: np.ndarray,
) -> None:
    """Transform along x, add ``|Z|^2``, and store each patch's least value and its position."""
    least, where = splat(np.inf, _BLOCK), splat(0, _BLOCK)
    for y in range(min(step, tile.band_rows - tile.top)):
        dft(work, y * _BLOCK, _COLUMN, line, 0, LANES)
        for x in range(min(step, tile.band_columns - tile.left)):
            value = load(line, x * _BLOCK, _BLOCK) + energies[y, x]
            where = where_less(value, least, splat(y * POINTS + x, _BLOCK), where)
            least = where_less(value, least, value, least)
    store(best, at, least)
    store(positions, at, where)


@tuned
def _nearest_tiles(best: np.ndarray) -> np.ndarray:
    """Return the first row at which each column is least, which NumPy's `argmin` finds slowly."""
    nearest = np.zeros(best.shape[1], np.int32)
    for at in range(0, best.shape[1], _BLOCK):
        least, where = load(best, at, _BLOCK), splat(0, _BLOCK)
        for index in range(len(best)):
            value = load(best, index * best.shape[1] + at, _BLOCK)
            where = where_less(value, least, splat(index, _BLOCK), where)
            least = where_less(value, least, value, least)
        store(nearest, at, where)
    return nearest


@inlined
def _distance(cells: np.ndarray, tile: _Tile, position: int, patch: np.ndarray) -> float:
    """Return the sum of squared differences between a patch and the window at one position."""
    side = len(patch)
    top = tile.top + position // POINTS - (side - 1) // 2
    left = tile.left + position % POINTS - (side - 1) // 2
    total = splat(0.0, CHANNELS)
    for y in range(side):
        row = splat(0.0, CHANNELS)
        for x in range(side):
            difference = load(patch, (y * side + x) * CHANNELS, CHANNELS)
            if 0 <= top + y < tile.band_rows and 0 <= left + x < tile.band_columns:
                cell = tile.band_start + (top + y) * tile.band_columns + left + x
                difference -= load(cells, cell * CHANNELS, CHANNELS)
            row = fma(difference, difference, row)
        total += row
    return lane_sum(total)
