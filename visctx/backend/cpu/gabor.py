"""S1 and C1 of HMAX in one pass, without storing the S1 maps.

Plain form: `Backend.pooled_correlation`.

The image is scanned row by row, one vector of pixels at a time:

1. Each pixel's neighbourhood is folded once for all scales, as `visctx.backend.folding` explains.
2. Each band multiplies the folds by the weights of its two scales, and divides by the norm of the
   window, which comes from an integral image.
3. The absolute responses update a running maximum per column. After each stride of rows, these
   maxima are pooled along x into the band's cells.

The products are exact, in integers, with weights rounded to 16 bits. That moves a response by
under 1e-5. Unlike an FFT's error, it does not spread, so dark regions need no special care.
"""

import math
from typing import NamedTuple

import numpy as np

from visctx.backend.compiling import inlined, tuned
from visctx.backend.cpu.simd import (
    LANES,
    aligned_zeros,
    dot_pairs,
    fma,
    interleave,
    load,
    splat,
    store,
    to_float,
    where_less,
)
from visctx.backend.folding import FoldedBank
from visctx.backend.plain import grey_level

WIDTH = 2 * LANES  # pixels at once
_PAIRS = 2 * WIDTH  # their folds at two offsets, interleaved
_grey_level = inlined(grey_level)


class RoundedBank(NamedTuple):
    """A `FoldedBank` with integer weights, whose offsets go in pairs."""

    offsets: np.ndarray  # (pairs, 2 offsets, 2)
    counts: np.ndarray  # (scales,): the pairs that each scale uses
    weights: np.ndarray  # (bands, pairs, 2 scales, 4): an int32 holds a pair's two int16 weights
    outside: np.ndarray  # (scales, 4), in units
    units: np.ndarray  # (scales,): what a weight of 1 stands for
    radii: np.ndarray


def round_bank(bank: FoldedBank) -> RoundedBank:
    """Round each scale's weights as finely as 16 bits for them and 32 for their sums allow."""
    spare = (0, len(bank.offsets) % 2)
    weights = np.pad(bank.weights.astype(float), [(0, 0), spare, (0, 0), (0, 0)])
    sizes = np.abs(weights)
    largest_sums = 8 * 255 * np.maximum(sizes[..., ::2], sizes[..., 1::2]).sum(axis=1).max(axis=-1)
    units = np.maximum(sizes.max(axis=(1, 3)) / (2**15 - 1), largest_sums / (2**31 - 2**20))
    rounded = np.rint(weights / units[:, None, :, None])
    # The value outside the disc restores each filter's zero mean.
    totals = 8 * rounded[..., [0, 2, 0, 2]].sum(axis=1).reshape(-1, 4)
    paired = np.stack([rounded[:, ::2], rounded[:, 1::2]], axis=-1).astype(np.int16)
    return RoundedBank(
        offsets=np.pad(bank.offsets, [spare, (0, 0)]).reshape(-1, 2, 2),
        counts=(bank.counts + 1) // 2,
        weights=paired.view(np.int32)[..., 0].copy(),
        outside=(-totals / (2 * bank.radii[:, None] + 1) ** 2).astype(np.float32),
        units=units.ravel().astype(np.float32),
        radii=bank.radii,
    )


@tuned
def luma(colours: np.ndarray) -> np.ndarray:
    """Compute `Backend.luma` of a flat array."""
    grey = np.empty(len(colours) // 3, np.uint8)
    for k in range(len(grey)):
        grey[k] = _grey_level(colours[3 * k], colours[3 * k + 1], colours[3 * k + 2])
    return grey


@tuned
def pooled_correlation(
    grey: np.ndarray, bank: RoundedBank, strides: np.ndarray, region: tuple, cells: np.ndarray
) -> None:
    """Fill `cells`, (cells, 4), with the bands of one image, one after another and row by row.

    Only the responses in `region`, (top, left, bottom, right), are computed and pooled.
    """
    (height, width), (top, left, bottom, right) = grey.shape, region
    # With the method `max`, loading this kernel would import SciPy's linear algebra.
    margin, bands = max(bank.radii), len(strides)
    span = width + -width % WIDTH  # the width, rounded up to whole vectors
    pitch = span + 2 * margin + 1  # the length of a padded row
    pixels, sums, squares = _pad_and_integrate(grey, margin, pitch)
    columns = np.arange(span).astype(np.float32)
    folds = aligned_zeros(len(bank.offsets) * 3 * WIDTH).view(np.int16)
    maxima = aligned_zeros(bands * 4 * span)  # per column, over the rows of the current stride
    pairs = np.empty(bands, np.int64)  # per band, the pairs of offsets that this row needs

    for y in range(top, bottom):
        pairs[:] = 0
        for scale in range(2 * bands):
            if bank.radii[scale] < y < height - bank.radii[scale]:
                pairs[scale // 2] = max(pairs[scale // 2], bank.counts[scale])
        offsets = bank.offsets[: max(pairs)]
        for x in range(left - left % WIDTH, right, WIDTH):
            # A flat neighbourhood gives no response, and plain backgrounds are common.
            if not _is_flat(sums, squares, y, x, margin):
                centre = (y + margin) * pitch + x + margin
                _fold(pixels, centre, pitch, offsets, folds)
                for band in range(bands):
                    place = centre, y, x, pairs[band]
                    _filter_band(folds, bank, band, sums, squares, place, grey, columns, maxima)
        first = 0
        for band in range(bands):
            stride = strides[band]
            if (y + 1) % stride == 0 or y == bottom - 1:
                rows = maxima[band * 4 * span : (band + 1) * 4 * span]
                _pool(rows, span, width, stride, y // stride, cells[first:])
            first += math.ceil(height / stride) * math.ceil(width / stride)


@tuned
def _pad_and_integrate(grey: np.ndarray, margin: int, pitch: int) -> tuple:
    """Return the image with its edges repeated, and integral images of its levels and squares.

    The integral images overflow at 32 bits. A window's sum is exact all the same, because it fits
    in 32 bits and the overflows cancel.
    """
    height, width = grey.shape
    rows = height + 2 * margin + 1
    pixels = np.empty((rows, pitch), np.int16)
    sums, squares = np.zeros((rows, pitch), np.int32), np.zeros((rows, pitch), np.int32)
    for y in range(rows - 1):
        source = grey[min(max(y - margin, 0), height - 1)]
        total = squared = np.int64(0)
        for x in range(pitch - 1):
            level = np.int64(source[min(max(x - margin, 0), width - 1)])
            pixels[y, x] = level
            total += level
            squared += level * level
            sums[y + 1, x + 1] = sums[y, x + 1] + total
            squares[y + 1, x + 1] = squares[y, x + 1] + squared
    return pixels, sums, squares


@inlined
def _is_flat(sums: np.ndarray, squares: np.ndarray, y: int, x: int, margin: int) -> bool:
    """Return whether all pixels within `margin` of this vector are equal: their variance is 0."""
    rows, columns = 2 * margin + 1, 2 * margin + WIDTH
    y2, x2 = y + rows, x + columns
    total = (sums[y2, x2] - sums[y2, x] - sums[y, x2] + sums[y, x]) & 0xFFFFFFFF
    squared = (squares[y2, x2] - squares[y2, x] - squares[y, x2] + squares[y, x]) & 0xFFFFFFFF
    return total * total == rows * columns * squared


@inlined
def _fold(pixels: np.ndarray, at: int, pitch: int, offsets: np.ndarray, folds: np.ndarray) -> None:
    """Store the total, axial and diagonal folds of each offset around the flat index `at`."""
    for pair in range(len(offsets)):
        one = _folds_at(pixels, at, pitch, offsets[pair, 0, 0], offsets[pair, 0, 1])
        other = _folds_at(pixels, at, pitch, offsets[pair, 1, 0], offsets[pair, 1, 1])
        for kind in range(3):
            store(folds, (3 * pair + kind) * _PAIRS, interleave(one[kind], other[kind]))


@inlined
def _folds_at(pixels: np.ndarray, at: int, pitch: int, a: int, b: int) -> tuple:
    falling, rising = _opposite(pixels, at, a * pitch + b), _opposite(pixels, at, a * pitch - b)
    steep_falling = _opposite(pixels, at, b * pitch + a)
    steep_rising = _opposite(pixels, at, b * pitch - a)
    shallow, steep = falling + rising, steep_falling + steep_rising
    return shallow + steep, shallow - steep, (falling - rising) + (steep_falling - steep_rising)


@inlined
def _opposite(pixels: np.ndarray, at: int, offset: int) -> np.ndarray:
    """Return the sum of the two pixels that lie `offset` before and after `at`."""
    return load(pixels, at + offset, WIDTH) + load(pixels, at - offset, WIDTH)


@inlined
def _filter_band(
    folds: np.ndarray,
    bank: RoundedBank,
    band: int,
    sums: np.ndarray,
    squares: np.ndarray,
    place: tuple[int, int, int, int],
    grey: np.ndarray,
    columns: np.ndarray,
    maxima: np.ndarray,
) -> None:
    """Update the band's running maxima with the responses of its two scales at `WIDTH` pixels."""
    (centre, y, x, pairs), weights = place, bank.weights
    # The dot products with the folded weights A to D, for the band's scales 0 and 1.
    a0 = b0 = c0 = d0 = a1 = b1 = c1 = d1 = splat(0, WIDTH)
    for pair in range(pairs):
        total = load(folds, 3 * pair * _PAIRS, _PAIRS)
        a0 = dot_pairs(total, weights[band, pair, 0, 0], a0)
        c0 = dot_pairs(total, weights[band, pair, 0, 2], c0)
        a1 = dot_pairs(total, weights[band, pair, 1, 0], a1)
        c1 = dot_pairs(total, weights[band, pair, 1, 2], c1)
    for pair in range(pairs):  # one loop would need more registers than AVX2 has
        axial = load(folds, (3 * pair + 1) * _PAIRS, _PAIRS)
        b0 = dot_pairs(axial, weights[band, pair, 0, 1], b0)
        b1 = dot_pairs(axial, weights[band, pair, 1, 1], b1)
        diagonal = load(folds, (3 * pair + 2) * _PAIRS, _PAIRS)
        d0 = dot_pairs(diagonal, weights[band, pair, 0, 3], d0)
        d1 = dot_pairs(diagonal, weights[band, pair, 1, 3], d1)

    (height, width), pitch, span = grey.shape, sums.shape[1], len(columns)
    column, zero = load(columns, x, WIDTH), splat(0.0, WIDTH)
    for scale in range(2 * band, 2 * band + 2):
        radius = bank.radii[scale]
        if radius < y < height - radius:
            total = _window_sum(sums, centre, radius, pitch)
            # A black window has a response of exactly zero, so any divisor serves there.
            energy = np.maximum(_window_sum(squares, centre, radius, pitch), 1.0)
            gain = bank.units[scale] / math.sqrt(energy)
            # The gain is zero in the columns where the window does not fit the image.
            gain = where_less(splat(float(radius), WIDTH), column, gain, zero)
            gain = where_less(column, splat(float(width - radius), WIDTH), gain, zero)
            outside, at = bank.outside, band * 4 * span + x
            _keep_max(maxima, at, fma(total, outside[scale, 0], to_float(a0 + b0)) * gain)
            _keep_max(maxima, at + span, fma(total, outside[scale, 1], to_float(c0 + d0)) * gain)
            _keep_max(
                maxima, at + 2 * span, fma(total, outside[scale, 2], to_float(a0 - b0)) * gain
            )
            _keep_max(
                maxima, at + 3 * span, fma(total, outside[scale, 3], to_float(c0 - d0)) * gain
            )
        a0, b0, c0, d0 = a1, b1, c1, d1


@inlined
def _keep_max(maxima: np.ndarray, at: int, response: np.ndarray) -> None:
    store(maxima, at, np.maximum(load(maxima, at, WIDTH), abs(response)))


@inlined
def _window_sum(table: np.ndarray, at: int, radius: int, pitch: int) -> np.ndarray:
    """Return the sums of the windows centred on `at`, from an integral image."""
    top, bottom = at - radius * pitch, at + (radius + 1) * pitch
    right = load(table, bottom + radius + 1, WIDTH) - load(table, top + radius + 1, WIDTH)
    left = load(table, bottom - radius, WIDTH) - load(table, top - radius, WIDTH)
    return to_float(right - left)


@tuned
def _pool(
    maxima: np.ndarray, span: int, width: int, stride: int, row: int, cells: np.ndarray
) -> None:
    """Pool the running maxima of one stride of rows along x, and then clear them.

    A cell covers two strides, so the result goes to this row of cells and to the one above.
    """
    columns = math.ceil(width / stride)
    for channel in range(4):
        line = maxima[channel * span : channel * span + width]
        following = np.float32(0)
        for column in range(columns - 1, -1, -1):
            own = np.float32(0)
            for x in range(column * stride, min((column + 1) * stride, width)):
                own = max(own, line[np.uint64(x)])
            pooled, following = max(own, following), own
            cells[row * columns + column, channel] = pooled
            if row:
                above = (row - 1) * columns + column
                cells[above, channel] = max(cells[above, channel], pooled)
    maxima[:] = 0
