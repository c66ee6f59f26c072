"""Gaussian pyramids, centre-surround differences and grid means.

Plain forms: the methods of `Backend` that have the same names as the kernels here.

Every kernel works on one row at a time, so that intermediate values stay in the cache.
"""

import numpy as np

from visctx.backend import plain
from visctx.backend.compiling import inlined, tuned
from visctx.backend.plain import GRID

_opponent_colours = inlined(plain.opponent_colours)
# Beside a Python number, Numba would widen the arithmetic to float64.
_FOUR, _SIX, _SIXTEENTH = np.float32(4), np.float32(6), np.float32(1 / 16)


@inlined
def mirror(index: int, length: int) -> int:
    """Reflect an index that lies at most two places outside, without repeating the edge."""
    index = abs(index)
    return index if index < length else min(abs(2 * length - 2 - index), length - 1)


@inlined
def _binomial(a: float, b: float, c: float, d: float, e: float) -> np.floating:
    return (a + e + _FOUR * (b + d) + _SIX * c) * _SIXTEENTH


@inlined
def blur_down(rows: np.ndarray, y: int, height: int, line: np.ndarray) -> None:
    """Blur row `y` along y into `line`, and add two mirrored pixels at each end.

    `rows` is the whole plane, or a ring buffer of its most recent rows.
    """
    held, width = rows.shape
    a, b = rows[mirror(y - 2, height) % held], rows[mirror(y - 1, height) % held]
    d, e = rows[mirror(y + 1, height) % held], rows[mirror(y + 2, height) % held]
    c = rows[y % held]
    for x in range(width):
        line[x + 2] = _binomial(a[x], b[x], c[x], d[x], e[x])
    for x in (-2, -1, width, width + 1):
        line[x + 2] = line[mirror(x, width) + 2]


@inlined
def blur_across(line: np.ndarray, x: int) -> float:
    """Blur pixel `x` of a line from `blur_down` along x."""
    return _binomial(line[x], line[x + 1], line[x + 2], line[x + 3], line[x + 4])


@tuned
def _reduce_row(rows: np.ndarray, y: int, height: int, line: np.ndarray, out: np.ndarray) -> None:
    blur_down(rows, y, height, line)
    for x in range(len(out)):
        out[x] = blur_across(line, np.uint32(2 * x))


@tuned
def reduce(planes: np.ndarray) -> np.ndarray:
    """Compute `Backend.reduce`, blurring only the rows and columns that are kept."""
    count, height, width = planes.shape
    out = np.empty((count, (height + 1) // 2, (width + 1) // 2), np.float32)
    line = np.empty(width + 4, np.float32)
    for plane in range(count):
        for y in range(out.shape[1]):
            _reduce_row(planes[plane], 2 * y, height, line, out[plane, y])
    return out


@tuned
def opponent_levels(rgb: np.ndarray, intensity: np.ndarray, reduced: np.ndarray) -> None:
    """Compute `Backend.opponent_levels` of one image, into `intensity` and `reduced`.

    The two colour channels are never stored at full size. Their last eight rows are kept in ring
    buffers, and reduced as soon as the five rows that a blur needs are there.
    """
    height, width, _ = rgb.shape
    red_green, blue_yellow = np.empty((8, width), np.float32), np.empty((8, width), np.float32)
    line = np.empty(width + 4, np.float32)
    done = 0
    for y in range(0, height, 2):
        while done < min(y + 3, height):
            _opponent_row(rgb[done], red_green[done % 8], blue_yellow[done % 8], intensity[done])
            done += 1
        _reduce_row(red_green, y, height, line, reduced[0, y // 2])
        _reduce_row(blue_yellow, y, height, line, reduced[1, y // 2])
        _reduce_row(intensity, y, height, line, reduced[2, y // 2])


@tuned
def _opponent_row(
    rgb: np.ndarray, red_green: np.ndarray, blue_yellow: np.ndarray, intensity: np.ndarray
) -> None:
    levels = rgb.reshape(-1)
    for x in range(len(intensity)):
        at = np.uint64(3 * x)
        r, g, b = levels[at], levels[at + np.uint64(1)], levels[at + np.uint64(2)]
        red_green[x], blue_yellow[x], intensity[x] = _opponent_colours(
            np.float32(r), np.float32(g), np.float32(b)
        )


@tuned
def centre_surround(centre: np.ndarray, surround: np.ndarray, factor: int) -> np.ndarray:
    """Compute `Backend.centre_surround`, enlarging along x first, and along y while subtracting."""
    count, height, width = centre.shape
    _, rows, columns = surround.shape
    out = np.empty_like(centre)
    wide = np.empty((rows, width), np.float32)
    for plane in range(count):
        for x in range(width):
            left, right, fraction = _between(x, factor, columns)
            for row in range(rows):
                low = surround[plane, row, left]
                wide[row, x] = low + (surround[plane, row, right] - low) * fraction
        for y in range(height):
            top, bottom, fraction = _between(y, factor, rows)
            above, below, fine, result = wide[top], wide[bottom], centre[plane, y], out[plane, y]
            for x in range(width):
                result[x] = fine[x] - (above[x] + (below[x] - above[x]) * fraction)
    return out


@inlined
def _between(index: int, factor: int, length: int) -> tuple[int, int, np.floating]:
    """Return the two coarse indices around a fine `index`, and the weight of the second."""
    low = min(index // factor, length - 1)
    return low, min(low + 1, length - 1), np.float32(index % factor / factor)


@inlined
def cell_start(cell: int, length: int) -> int:
    """Return the first index of a grid cell, along an axis of this length."""
    return (cell * length + GRID - 1) // GRID


@tuned
def finish_cell_row(totals: np.ndarray, width: int, rows: int, means: np.ndarray) -> None:
    """Turn the column totals of one row of cells into its means, and clear them."""
    for cell in range(GRID):
        start, stop = cell_start(cell, width), cell_start(cell + 1, width)
        total = 0.0
        for x in range(start, stop):
            total += totals[np.uint64(x)]
        means[cell] = total / (rows * (stop - start))
    totals[:] = 0


@tuned
def cell_means(maps: np.ndarray) -> np.ndarray:
    """Compute `Backend.cell_means`, summing down the columns first since that vectorises."""
    count, height, width = maps.shape
    means, totals = np.empty((count, GRID, GRID), np.float32), np.zeros(width, np.float32)
    for plane in range(count):
        for cell in range(GRID):
            start, stop = cell_start(cell, height), cell_start(cell + 1, height)
            for y in range(start, stop):
                row = maps[plane, y]
                for x in range(width):
                    totals[x] += abs(row[x])
            finish_cell_row(totals, width, stop - start, means[plane, cell])
    return means
