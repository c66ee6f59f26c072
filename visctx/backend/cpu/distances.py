"""S2 and C2 of HMAX in one pass, without storing the S2 maps.

Plain form: `Backend.min_distances`.

The squared distance of a patch P to a window Z is ``|Z|^2 - 2 Z.P + |P|^2``, and the correlation
``Z.P`` is computed by FFT, on the tiles that `tiling` chooses:

1. Each tile's spectrum is multiplied by those of a block of patches. Every SIMD lane holds two
   patches, one as the real part and one as the imaginary part.
2. As each row leaves the inverse transform, the two norms are added.
3. A position that may be a patch's best so far, given the transform's rounding error, is measured
   again as a plain sum of squared differences. So the result has no cancellation error, and does
   not depend on the tiles or on the other images of the batch.
"""

import math
from typing import NamedTuple

import numpy as np

from visctx.backend.compiling import inlined, tuned
from visctx.backend.cpu.dft import dft
from visctx.backend.cpu.simd import (
    LANES,
    aligned_zeros,
    first_lane,
    fma,
    lane_sum,
    lanes_less,
    load,
    splat,
    store,
)
from visctx.backend.cpu.tiling import PaddedBands

CHANNELS = 4
LARGEST_PATCH = 64  # cells; beyond it a tile yields too few positions to pay for its transform

_BLOCK = 2 * LANES  # patches that are matched at once
_CELL = 2 * CHANNELS  # real and imaginary parts per frequency of a tile's spectrum
_TILES_AT_ONCE = 32  # they share the transforms of the patches
_FOUR_CELLS = 4 * CHANNELS
_ROUNDING = np.float32(4e-6)  # several times the transform's error, relative to the norms
_BLANK = np.float32(1e-11)  # a window with no more energy than this holds only rounding errors


class Patches(NamedTuple):
    """Distinct patches of one size. They go by norm, so that one error bound suits a block."""

    values: np.ndarray  # (count, side, side, channel), with zeros to fill the last block
    norms: np.ndarray  # (count,): |P|^2
    blocks: np.ndarray  # -2 P, as (block, channel, side, side, lane)
    places: np.ndarray  # where each patch of the dictionary is


def arrange(patches: np.ndarray) -> Patches:
    """Convert (count, 4, side, side) patches to the form that `min_distances` takes."""
    distinct, inverse = np.unique(patches, axis=0, return_inverse=True)  # many are blank
    filled = np.pad(distinct, [(0, -len(distinct) % _BLOCK), (0, 0), (0, 0), (0, 0)])
    norms = (filled**2).sum(axis=(1, 2, 3))
    order = np.argsort(norms, kind="stable")
    blocks = np.moveaxis(-2 * filled[order].reshape(-1, _BLOCK, *patches.shape[1:]), 1, -1)
    values, places = filled[order].transpose(0, 2, 3, 1), np.argsort(order)[inverse.ravel()]
    return Patches(values.copy(), norms[order], blocks.copy(), places)


def min_distances(bands: PaddedBands, patches: Patches) -> np.ndarray:
    """Return each patch's least squared distance to the bands of each image, (images, patches)."""
    tiles, with_blanks = bands.tiles(side=patches.values.shape[1])
    least = np.full((bands.result_count, len(patches.norms)), np.inf, np.float32)
    # Nothing is nearer than minus infinity, so the patches that fill a block are never measured.
    least[:, np.setdiff1d(np.arange(least.shape[1]), patches.places)] = -np.inf
    least[with_blanks] = np.minimum(least[with_blanks], patches.norms)
    for (height, width), own in tiles.items():
        for some in np.array_split(np.array(own), math.ceil(len(own) / _TILES_AT_ONCE)):
            _match_tiles(bands.cells, some, height, width, patches, least)
    return np.minimum(least[: len(bands.run_rows)], least[bands.run_rows])[:, patches.places]


@tuned
def _match_tiles(
    cells: np.ndarray,
    tiles: np.ndarray,
    height: int,
    width: int,
    patches: Patches,
    least: np.ndarray,
) -> None:
    """Lower `least` by what these tiles hold. Each is a row with the fields of `tiling.Tile`."""
    side, area, shape = patches.values.shape[1], height * width, (height, width)
    line = aligned_zeros(max(height, width) * _BLOCK)
    work = aligned_zeros((height + 1) * (width + 1) * _BLOCK)
    spectra = aligned_zeros(CHANNELS * area * _BLOCK)  # of a block; until then, scratch space
    tile_spectra = np.empty((len(tiles), area * _CELL), np.float32)
    energies = np.empty((len(tiles), height, width), np.float32)
    strongest = np.empty(len(tiles), np.float32)  # the largest |Z| in each tile
    for k in range(len(tiles)):
        _tile_spectrum(cells, tiles[k], side, shape, tile_spectra[k], spectra, line, work)
        strongest[k], has_blank = _window_energies(cells, tiles[k], side, energies[k], spectra)
        if has_blank:  # a patch's distance to a blank window is its own norm
            for patch in range(len(patches.norms)):
                least[tiles[k, 0], patch] = min(least[tiles[k, 0], patch], patches.norms[patch])

    for block in range(len(patches.blocks)):
        for channel in range(CHANNELS):
            out = spectra[channel * area * _BLOCK :]
            _spectrum(patches.blocks[block, channel].ravel(), side, side, shape, out, line, work)
        norm = math.sqrt(patches.norms[(block + 1) * _BLOCK - 1])
        for k in range(len(tiles)):
            if strongest[k]:
                _correlate_columns(spectra, tile_spectra[k], shape, line, work)
                error, own = _ROUNDING * norm * (norm + strongest[k]), least[tiles[k, 0]]
                _keep_nearest(work, energies[k], cells, tiles[k], patches, block, error, own, line)


@tuned
def _spectrum(
    points: np.ndarray,
    rows: int,
    columns: int,
    shape: tuple[int, int],
    out: np.ndarray,
    line: np.ndarray,
    work: np.ndarray,
) -> None:
    """Transform (rows, columns) points, extended by zeros to `shape`, into `out` as (kx, ky)."""
    height, width = shape
    pitch = (width + 1) * _BLOCK  # one spare point keeps rows out of each other's cache sets
    line[:] = 0
    for y in range(rows):
        for x in range(columns):
            store(line, x * _BLOCK, load(points, (y * columns + x) * _BLOCK, _BLOCK))
        dft(line, 0, _BLOCK, work, y * pitch, width)
    line[:] = 0
    for kx in range(width):
        for y in range(rows):
            store(line, y * _BLOCK, load(work, y * pitch + kx * _BLOCK, _BLOCK))
        dft(line, 0, _BLOCK, out, kx * height * _BLOCK, height)


@inlined
def _tile_spectrum(
    cells: np.ndarray,
    tile: np.ndarray,
    side: int,
    shape: tuple[int, int],
    spectrum: np.ndarray,
    scratch: np.ndarray,
    line: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill `spectrum` with a tile's transform, divided by its area. Lanes hold the channels."""
    start, pitch, area = tile[1], tile[2], shape[0] * shape[1]
    rows, columns = min(tile[3] + side - 1, shape[0]), min(tile[4] + side - 1, shape[1])
    for y in range(rows):
        for x in range(columns):
            at = (y * columns + x) * _BLOCK
            store(scratch, at, splat(0.0, _BLOCK))
            store(scratch, at, load(cells, start + y * pitch + x * CHANNELS, CHANNELS) * (1 / area))
    _spectrum(scratch, rows, columns, shape, scratch, line, work)
    for k in range(area):
        store(spectrum, k * _CELL, load(scratch, k * _BLOCK, CHANNELS))
        store(spectrum, k * _CELL + CHANNELS, load(scratch, k * _BLOCK + LANES, CHANNELS))


@inlined
def _window_energies(
    cells: np.ndarray, tile: np.ndarray, side: int, energies: np.ndarray, scratch: np.ndarray
) -> tuple[float, bool]:
    """Fill `energies` with ``|Z|^2``, or infinity where a window is blank.

    Returns the largest ``|Z|``, and whether any window is blank.
    """
    start, pitch, rows, columns = tile[1], tile[2], tile[3], tile[4]
    span = columns + -columns % _BLOCK  # the columns, rounded up to whole vectors
    sums = span + side + _BLOCK  # where the sums along x start, after one row of squares
    for y in range(rows + side - 1):
        for x in range(columns + side - 1):
            channels = load(cells, start + y * pitch + x * CHANNELS, CHANNELS)
            scratch[x] = lane_sum(channels * channels)
        _box_sums(scratch, 0, 1, side, span, sums + y * span)
    largest, has_blank = np.float32(0), False
    for y in range(rows):
        _box_sums(scratch, sums + y * span, span, side, span, 0)
        for x in range(columns):
            largest, has_blank = max(largest, scratch[x]), has_blank | (scratch[x] <= _BLANK)
            energies[y, x] = scratch[x] if scratch[x] > _BLANK else np.inf
    return math.sqrt(largest), has_blank


@inlined
def _box_sums(values: np.ndarray, start: int, step: int, side: int, span: int, out: int) -> None:
    """Add up `side` stretches of `span` values that lie `step` apart, and store them at `out`."""
    for x in range(0, span, _BLOCK):
        total = splat(0.0, _BLOCK)
        for k in range(side):
            total += load(values, start + k * step + x, _BLOCK)
        store(values, out + x, total)


@inlined
def _correlate_columns(
    spectra: np.ndarray, tile: np.ndarray, shape: tuple, line: np.ndarray, work: np.ndarray
) -> None:
    """Multiply a block by a tile's conjugate spectrum, sum the channels and transform along y."""
    height, width = shape
    for kx in range(width):
        for ky in range(height):
            frequency = kx * height + ky
            re_re = im_im = im_re = re_im = splat(0.0, LANES)
            for channel in range(CHANNELS):
                at = (channel * height * width + frequency) * _BLOCK
                patch_re, patch_im = load(spectra, at, LANES), load(spectra, at + LANES, LANES)
                re = tile[np.uint64(frequency * _CELL + channel)]
                im = tile[np.uint64(frequency * _CELL + CHANNELS + channel)]
                re_re, im_im = fma(patch_re, re, re_re), fma(patch_im, im, im_im)
                im_re, re_im = fma(patch_im, re, im_re), fma(patch_re, im, re_im)
            store(line, ky * _BLOCK, re_re + im_im)
            store(line, ky * _BLOCK + LANES, im_re - re_im)
        dft(line, 0, _BLOCK, work, kx * (height + 1) * _BLOCK, height)


@inlined
def _keep_nearest(
    work: np.ndarray,
    energies: np.ndarray,
    cells: np.ndarray,
    tile: np.ndarray,
    patches: Patches,
    block: int,
    error: float,
    least: np.ndarray,
    line: np.ndarray,
) -> None:
    """Transform along x, and measure each position that may lower a patch's `least` distance."""
    start, pitch, rows, columns = tile[1], tile[2], tile[3], tile[4]
    (height, width), first = energies.shape, block * _BLOCK
    norms = load(patches.norms, first, _BLOCK)
    for y in range(rows):
        dft(work, y * _BLOCK, (height + 1) * _BLOCK, line, 0, width)
        nearest = splat(np.inf, _BLOCK)
        for x in range(columns):
            nearest = np.minimum(load(line, x * _BLOCK, _BLOCK) + energies[y, x], nearest)
        best = np.minimum(nearest + norms, load(least, first, _BLOCK))
        limit = fma(best, 1 + _ROUNDING, error - norms)
        if lanes_less(nearest, limit):
            for x in range(columns):
                lanes = lanes_less(load(line, x * _BLOCK, _BLOCK) + energies[y, x], limit)
                while lanes:
                    patch = first + first_lane(lanes)
                    window = start + y * pitch + x * CHANNELS
                    distance = _distance(cells, window, pitch, patches.values[patch])
                    least[patch] = min(least[patch], distance)
                    lanes &= lanes - 1


@inlined
def _distance(cells: np.ndarray, window: int, pitch: int, patch: np.ndarray) -> float:
    """Return the sum of squared differences between a patch and the window at an index."""
    length = len(patch) * CHANNELS
    wide, narrow = splat(0.0, _FOUR_CELLS), splat(0.0, CHANNELS)
    for y in range(len(patch)):
        own, other, whole = y * length, window + y * pitch, length - length % _FOUR_CELLS
        for x in range(0, whole, _FOUR_CELLS):
            four = load(patch, own + x, _FOUR_CELLS) - load(cells, other + x, _FOUR_CELLS)
            wide = fma(four, four, wide)
        for x in range(whole, length, CHANNELS):
            one = load(patch, own + x, CHANNELS) - load(cells, other + x, CHANNELS)
            narrow = fma(one, one, narrow)
    return lane_sum(wide) + lane_sum(narrow)
