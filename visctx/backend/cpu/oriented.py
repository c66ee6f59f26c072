"""Grid means of four oriented energy maps, without storing the maps.

Every filter is separable, with an even real part and an odd imaginary part, so each pass first
forms the sums and differences of opposite pixels. The two diagonal filters differ only in the
sign along y, and share all their products.
"""

import math

import numpy as np

from visctx.backend.cpu.pyramid import blur_across, blur_down, cell_start, close_cells
from visctx.backend.cpu.simd import LANES, aligned_zeros, fma, inlined, kernel, load, store
from visctx.backend.plain import GRID

_REACH = 4
_RING = 2 * _REACH + 1


def half_taps(taps: np.ndarray) -> np.ndarray:
    """The plain, axial and diagonal taps from the centre outward: (3, real or imaginary, 5)."""
    distinct = np.stack([taps[0, 1], taps[0, 0], taps[1, 0]])[:, _REACH:]
    return np.stack([distinct.real, distinct.imag], axis=1).astype(np.float32)


@kernel
def oriented_cell_means(plane: np.ndarray, taps: np.ndarray, means: np.ndarray) -> None:
    """Fill `means`, (4 angles, 4, 4), for one plane."""
    height, width = plane.shape
    span = -(-width // LANES) * LANES
    pitch = span + 2 * LANES
    ring = aligned_zeros(_RING * span).reshape(_RING, span)
    rows, totals = aligned_zeros(5 * pitch), aligned_zeros(4 * span).reshape(4, span)
    line = np.empty(width + 4, np.float32)
    smooth, axial_re, axial_im = _five(taps[0, 0]), _five(taps[1, 0]), _five(taps[1, 1])
    slant_re, slant_im = _five(taps[2, 0]), _five(taps[2, 1])

    for y in range(_REACH):
        _detail(plane, y, line, ring[y])
    for cell in range(GRID):
        start, stop = cell_start(cell, height), cell_start(cell + 1, height)
        for y in range(start, stop):
            _detail(plane, y + _REACH, line, ring[(y + _REACH) % _RING])
            above = (_row(y - 1, span), _row(y - 2, span), _row(y - 3, span), _row(y - 4, span))
            below = (_row(y + 1, span), _row(y + 2, span), _row(y + 3, span), _row(y + 4, span))
            centre = _row(y, span)
            for x in range(0, span, LANES):
                sums, differences = _pairs(ring, x, centre, above, below)
                store(rows, LANES + x, _even(sums, smooth))
                store(rows, pitch + LANES + x, _even(sums, axial_re))
                store(rows, 2 * pitch + LANES + x, _odd(differences, axial_im))
                store(rows, 3 * pitch + LANES + x, _even(sums, slant_re))
                store(rows, 4 * pitch + LANES + x, _odd(differences, slant_im))
            for x in range(0, span, LANES):
                sums, differences = _neighbours(rows, LANES + x)
                _add(totals, 2 * span + x, _even(sums, axial_re), _odd(differences, axial_im))
                re = _even(_neighbours(rows, pitch + LANES + x)[0], smooth)
                _add(totals, x, re, _even(_neighbours(rows, 2 * pitch + LANES + x)[0], smooth))
                sums, differences = _neighbours(rows, 3 * pitch + LANES + x)
                re_re, re_im = _even(sums, slant_re), _odd(differences, slant_im)
                sums, differences = _neighbours(rows, 4 * pitch + LANES + x)
                im_re, im_im = _even(sums, slant_re), _odd(differences, slant_im)
                _add(totals, span + x, re_re - im_im, re_im + im_re)
                _add(totals, 3 * span + x, re_re + im_im, re_im - im_re)
        for angle in range(4):
            close_cells(totals[angle], width, stop - start, means[angle, cell])


@kernel
def _detail(plane: np.ndarray, y: int, line: np.ndarray, out: np.ndarray) -> None:
    """One row of the plane less its blur; zero below the image."""
    if y >= len(plane):
        out[:] = 0
        return
    blur_down(plane, y, len(plane), line)
    row = plane[y]
    for x in range(len(row)):
        out[x] = row[x] - blur_across(line, x)


@inlined
def _five(taps: np.ndarray) -> tuple:
    return taps[0], taps[1], taps[2], taps[3], taps[4]


@inlined
def _row(y: int, span: int) -> int:
    return y % _RING * span


@inlined
def _pairs(values: np.ndarray, at: int, centre: int, before: tuple, after: tuple) -> tuple:
    a1, b1 = load(values, at + after[0], LANES), load(values, at + before[0], LANES)
    a2, b2 = load(values, at + after[1], LANES), load(values, at + before[1], LANES)
    a3, b3 = load(values, at + after[2], LANES), load(values, at + before[2], LANES)
    a4, b4 = load(values, at + after[3], LANES), load(values, at + before[3], LANES)
    sums = load(values, at + centre, LANES), a1 + b1, a2 + b2, a3 + b3, a4 + b4
    return sums, (a1 - b1, a2 - b2, a3 - b3, a4 - b4)


@inlined
def _neighbours(values: np.ndarray, at: int) -> tuple:
    return _pairs(values, at, 0, (-1, -2, -3, -4), (1, 2, 3, 4))


@inlined
def _even(s: tuple, taps: tuple) -> np.ndarray:
    return fma(s[0], taps[0], _odd(s[1:], taps))


@inlined
def _odd(d: tuple, taps: tuple) -> np.ndarray:
    return fma(d[0], taps[1], fma(d[1], taps[2], fma(d[2], taps[3], d[3] * taps[4])))


@inlined
def _add(totals: np.ndarray, at: int, re: np.ndarray, im: np.ndarray) -> None:
    store(totals, at, load(totals, at, LANES) + math.sqrt(fma(re, re, im * im)))
