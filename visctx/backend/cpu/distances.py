"""S2 and C2 of HMAX in one pass, without storing the S2 maps.

Plain form: `Backend.min_distances`.

The squared distance of a patch P to a window Z is ``|Z|^2 - 2 Z.P + |P|^2``, and the correlation
``Z.P`` is computed by FFT (the overlap-save method):

1. The bands are cut into overlapping tiles of 32 x 32 cells.
2. Each tile's spectrum is multiplied by those of a block of patches. Every SIMD lane holds two
   patches, one as the real part and one as the imaginary part.
3. As each row leaves the inverse transform, ``|Z|^2`` is added and each patch's best position is
   updated. ``|P|^2`` is left out, since it does not change which position is best.
4. The best position is measured again as a plain sum of squared differences, so that the result
   has no cancellation error.
"""

import math
from typing import NamedTuple

import numpy as np

from visctx.backend.compiling import tuned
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
    cells: np.ndarray, shapes: np.ndarray, patches: np.ndarray, spectra: np.ndarray
) -> np.ndarray:
    """Return each patch's least squared distance to the bands of one image.

    `cells` is (cells, channel): the bands one after another, row by row, with their (rows,
    columns) in `shapes`. `patches` is (count, side, side, channel), and `spectra` comes from
    `patch_spectra`.
    """
    count, side = patches.shape[:2]
    step = POINTS + 1 - side  # the positions along a tile's side at which a whole patch fits
    tiles = _list_tiles(shapes, step)
    blocks = math.ceil(count / _BLOCK)
    best = np.full(blocks * _BLOCK, np.inf, np.float32)
    positions = np.zeros(blocks * _BLOCK, np.int32)
    distances = np.full(count, np.inf, np.float32)

    held = min(len(tiles), _TILES_AT_ONCE)
    values = np.empty((held, POINTS, POINTS, CHANNELS), np.float32)
    tile_spectra = np.empty((held, _AREA * _CELL), np.float32)
    energies = np.empty((held, POINTS, POINTS), np.float32)
    extents = np.empty((held, 2), np.int64)  # the rows and columns of positions inside the band
    line, work = aligned_zeros(POINTS * _BLOCK), aligned_zeros(POINTS * _COLUMN)
    filled, blank_seen = 0, False
    for index, tile in enumerate(tiles):
        # Every position in a blank tile is at the same distance, so one such tile is enough.
        blank = _cut_tile(cells, tile, side, values[filled])
        if not (blank and blank_seen):
            blank_seen |= blank
            extents[filled, 0] = min(step, tile.band_rows - tile.top)
            extents[filled, 1] = min(step, tile.band_columns - tile.left)
            _window_energies(values[filled], side, energies[filled], work)
            _tile_spectrum(values[filled], tile_spectra[filled], line, work)
            filled += 1
        if filled == held or index == len(tiles) - 1:
            positions[:] = -1
            for block in range(blocks):
                for slot in range(filled):
                    _correlate_columns(spectra, block, tile_spectra[slot], line, work)
                    _keep_nearest(work, energies, extents, slot, block, best, positions, line)
            for patch in range(count):
                if positions[patch] >= 0:
                    distances[patch] = _distance(values, positions[patch], patches[patch])
            filled = 0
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
def _cut_tile(cells: np.ndarray, tile: _Tile, side: int, values: np.ndarray) -> bool:
    """Copy a tile out of its band, extended by zeros. Return whether it is all zero."""
    first, height, width = tile.band_start, tile.band_rows, tile.band_columns
    top, left = tile.top - (side - 1) // 2, tile.left - (side - 1) // 2
    values.reshape(-1)[:] = 0
    largest = splat(0.0, CHANNELS)
    for y in range(max(0, -top), min(POINTS, height - top)):
        for x in range(max(0, -left), min(POINTS, width - left)):
            cell = load(cells, (first + (top + y) * width + left + x) * CHANNELS, CHANNELS)
            store(values, (y * POINTS + x) * CHANNELS, cell)
            largest = np.maximum(largest, abs(cell))
    return lane_sum(largest) == 0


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
    spectra: np.ndarray, block: int, tile: np.ndarray, line: np.ndarray, work: np.ndarray
) -> None:
    """Multiply a block by the tile's conjugate spectrum, sum the channels and transform along y."""
    for kx in range(POINTS):
        for ky in range(POINTS):
            frequency = np.uint64(kx * POINTS + ky)
            at = (block * _AREA + kx * POINTS + ky) * CHANNELS * _BLOCK
            re = im = splat(0.0, LANES)
            for channel in range(CHANNELS):
                tile_re = tile[frequency * np.uint64(_CELL) + np.uint64(channel)]
                tile_im = tile[frequency * np.uint64(_CELL) + np.uint64(CHANNELS + channel)]
                patch_re = load(spectra, at + channel * _BLOCK, LANES)
                patch_im = load(spectra, at + channel * _BLOCK + LANES, LANES)
                re = fma(patch_im, tile_im, fma(patch_re, tile_re, re))
                im = fma(patch_re, -tile_im, fma(patch_im, tile_re, im))
            store(line, ky * _BLOCK, re)
            store(line, ky * _BLOCK + LANES, im)
        dft(line, 0, _BLOCK, work, kx * _COLUMN, LANES)


@tuned
def _keep_nearest(
    work: np.ndarray,
    energies: np.ndarray,
    extents: np.ndarray,
    slot: int,
    block: int,
    best: np.ndarray,
    positions: np.ndarray,
    line: np.ndarray,
) -> None:
    """Transform along x, add ``|Z|^2``, and update each patch's least value and its position."""
    least, where = load(best, block * _BLOCK, _BLOCK), load(positions, block * _BLOCK, _BLOCK)
    for y in range(extents[slot, 0]):
        dft(work, y * _BLOCK, _COLUMN, line, 0, LANES)
        for x in range(extents[slot, 1]):
            value = load(line, x * _BLOCK, _BLOCK) + energies[slot, y, x]
            where = where_less(value, least, splat(slot * _AREA + y * POINTS + x, _BLOCK), where)
            least = where_less(value, least, value, least)
    store(best, block * _BLOCK, least)
    store(positions, block * _BLOCK, where)


@tuned
def _distance(values: np.ndarray, position: int, patch: np.ndarray) -> float:
    """Return the sum of squared differences between a patch and the window at one position."""
    side = len(patch)
    total = splat(0.0, CHANNELS)
    for y in range(side):
        row = splat(0.0, CHANNELS)
        for x in range(side):
            cell = load(values, (position + y * POINTS + x) * CHANNELS, CHANNELS)
            difference = cell - load(patch, (y * side + x) * CHANNELS, CHANNELS)
            row = fma(difference, difference, row)
        total += row
    return lane_sum(total)
