"""The four orientation maps, or their grid means without storing the maps.

Plain forms: `Backend.oriented_energy` and `Backend.oriented_cell_means`.

The plane is scanned row by row, with the last nine rows of its high-pass version in a ring buffer.
Each row is filtered along y and then along x, and the magnitudes are added to the column totals of
its strip. A strip is a row of the grid's cells, or for the maps themselves a single row.

The four separable filters are made of only three distinct 1-D filters: the plain envelope (smooth),
the envelope with the full carrier frequency (axial), and the same with the frequency's diagonal
component (slant). Their real parts are even and their imaginary parts odd, so each pass first forms
the sums and differences of opposite pixels. The filters at 45 and 135 degrees differ only in one
sign, and share all their products.
"""

import math

import numpy as np

from visctx.backend.compiling import inlined, tuned
from visctx.backend.cpu.pyramid import blur_across, blur_down, cell_start, finish_cell_row
from visctx.backend.cpu.simd import LANES, aligned_zeros, fma, load, store
from visctx.backend.plain import GRID

_RADIUS = 4  # of the filters, in pixels
_RING = 2 * _RADIUS + 1  # rows in the ring buffer


def half_taps(taps: np.ndarray) -> np.ndarray:
    """Return the smooth, axial and slant taps from the centre outward: (3, real or imag, 5)."""
    distinct = np.stack([taps[0, 1], taps[0, 0], taps[1, 0]])[:, _RADIUS:]
    return np.stack([distinct.real, distinct.imag], axis=1).astype(np.float32)


@tuned
def oriented_energy(plane: np.ndarray, taps: np.ndarray, maps: np.ndarray) -> None:
    """Fill `maps`, (4 angles, height, width), for one plane."""
    height, width = plane.shape
    totals = _strip_totals(plane, taps, height)
    for angle in range(4):
        for y in range(height):
            for x in range(width):
                maps[angle, y, x] = totals[y, angle, x]


@tuned
def oriented_cell_means(plane: np.ndarray, taps: np.ndarray, means: np.ndarray) -> None:
    """Fill `means`, (4 angles, 4, 4), for one plane."""
    height, width = plane.shape
    totals = _strip_totals(plane, taps, np.int64(GRID))
    for cell in range(GRID):
        rows = cell_start(cell + 1, height) - cell_start(cell, height)
        for angle in range(4):
            finish_cell_row(totals[cell, angle], width, rows, means[angle, cell])


@tuned
def _strip_totals(plane: np.ndarray, taps: np.ndarray, strips: int) -> np.ndarray:
    """Sum the magnitudes over the rows of each strip: (strips, 4 angles, at least the width)."""
    height, width = plane.shape
    span = width + -width % LANES  # the width, rounded up to whole vectors
    pitch = span + 2 * LANES  # the length of a row with zeros at both ends
    ring = aligned_zeros(_RING * span).reshape(_RING, span)
    rows = aligned_zeros(5 * pitch)
    totals = aligned_zeros(strips * 4 * span).reshape(strips, 4, span)
    line = np.empty(width + 4, np.float32)
    smooth, axial_re, axial_im = _five(taps[0, 0]), _five(taps[1, 0]), _five(taps[1, 1])
    slant_re, slant_im = _five(taps[2, 0]), _five(taps[2, 1])

    for y in range(_RADIUS):
        _high_pass_row(plane, y, line, ring[y])
    for y in range(height):
        own = totals[y * strips // height]
        _high_pass_row(plane, y + _RADIUS, line, ring[(y + _RADIUS) % _RING])
        above = (_row(y - 1, span), _row(y - 2, span), _row(y - 3, span), _row(y - 4, span))
        below = (_row(y + 1, span), _row(y + 2, span), _row(y + 3, span), _row(y + 4, span))
        centre = _row(y, span)
        # Filter along y, into five rows: smooth, and the two parts of axial and of slant.
        for x in range(0, span, LANES):
            sums, differences = _pairs(ring, x, centre, above, below)
            store(rows, LANES + x, _even(sums, smooth))
            store(rows, pitch + LANES + x, _even(sums, axial_re))
            store(rows, 2 * pitch + LANES + x, _odd(differences, axial_im))
            store(rows, 3 * pitch + LANES + x, _even(sums, slant_re))
            store(rows, 4 * pitch + LANES + x, _odd(differences, slant_im))
        # Filter along x, and add up the magnitudes at 90, 0, 45 and 135 degrees in turn.
        for x in range(0, span, LANES):
            sums, differences = _neighbours(rows, LANES + x)
            _add_abs(own, 2 * span + x, _even(sums, axial_re), _odd(differences, axial_im))
            re = _even(_neighbours(rows, pitch + LANES + x)[0], smooth)
            im = _even(_neighbours(rows, 2 * pitch + LANES + x)[0], smooth)
            _add_abs(own, x, re, im)
            sums, differences = _neighbours(rows, 3 * pitch + LANES + x)
            re_re, re_im = _even(sums, slant_re), _odd(differences, slant_im)
            sums, differences = _neighbours(rows, 4 * pitch + LANES + x)
            im_re, im_im = _even(sums, slant_re), _odd(differences, slant_im)
            _add_abs(own, span + x, re_re - im_im, re_im + im_re)
            _add_abs(own, 3 * span + x, re_re + im_im, re_im - im_re)
    return totals


@tuned
def _high_pass_row(plane: np.ndarray, y: int, line: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with row `y` of the plane minus its blur, or with zeros below the image."""
    if y >= len(plane):
        out[:] = 0
        return
    blur_down(plane, y, len(plane), line)
    row = plane[y]
    for x in range(len(row)):
        out[x] = row[x] - blur_across(line, x)


@inlined
def _five(taps: np.ndarray) -> tuple:
    """Copy five taps into a tuple, which can stay in registers."""
    return taps[0], taps[1], taps[2], taps[3], taps[4]


@inlined
def _row(y: int, span: int) -> int:
    """Return the flat index at which row `y` starts in the ring buffer."""
    return y % _RING * span


@inlined
def _pairs(values: np.ndarray, at: int, centre: int, before: tuple, after: tuple) -> tuple:
    """Return the centre with the sums of the four pairs of opposite pixels, and the differences."""
    a1, b1 = load(values, at + after[0], LANES), load(values, at + before[0], LANES)
    a2, b2 = load(values, at + after[1], LANES), load(values, at + before[1], LANES)
    a3, b3 = load(values, at + after[2], LANES), load(values, at + before[2], LANES)
    a4, b4 = load(values, at + after[3], LANES), load(values, at + before[3], LANES)
    sums = load(values, at + centre, LANES), a1 + b1, a2 + b2, a3 + b3, a4 + b4
    return sums, (a1 - b1, a2 - b2, a3 - b3, a4 - b4)


@inlined
def _neighbours(values: np.ndarray, at: int) -> tuple:
    """Return `_pairs` along x."""
    return _pairs(values, at, 0, (-1, -2, -3, -4), (1, 2, 3, 4))


@inlined
def _even(sums: tuple, taps: tuple) -> np.ndarray:
    """Apply an even filter to the centre and the sums of opposite pixels."""
    return fma(sums[0], taps[0], _odd(sums[1:], taps))


@inlined
def _odd(differences: tuple, taps: tuple) -> np.ndarray:
    """Apply an odd filter to the differences of opposite pixels."""
    d1, d2, d3, d4 = differences
    return fma(d1, taps[1], fma(d2, taps[2], fma(d3, taps[3], d4 * taps[4])))


@inlined
def _add_abs(totals: np.ndarray, at: int, re: np.ndarray, im: np.ndarray) -> None:
    store(totals, at, load(totals, at, LANES) + math.sqrt(fma(re, re, im * im)))
