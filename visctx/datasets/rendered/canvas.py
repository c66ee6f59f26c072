"""The square top view of the ground on which a map is painted."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

SIZE = 1536  # pixels; enough to fill the image of the most tilted camera at every rotation
HALF = SIZE / 2
COARSE = 4  # pixels per cell of the low-resolution arrays, such as noise and occupancy
_SHIFT = 4  # fractional bits of the coordinates that OpenCV draws with


class Canvas:
    """An RGB image with drawing operations, and an occupancy grid that keeps props apart.

    Outlines are (points, 2) arrays in scene coordinates: pixels from the centre, with y upwards.
    `x` and `y` hold the coordinates of the coarse cells.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.pixels: np.ndarray = np.zeros((SIZE, SIZE, 3), np.uint8)
        self.occupied = np.zeros((SIZE // COARSE, SIZE // COARSE), np.uint8)
        axis = (np.arange(SIZE // COARSE, dtype=np.float32) + 0.5) * COARSE - HALF
        self.x, self.y = np.meshgrid(axis, -axis)

    def noise(self, scale: float, octaves: int = 3, size: int = SIZE // COARSE) -> np.ndarray:
        """Return smooth noise of about unit deviation, with features `scale` pixels across."""
        total = np.zeros((size, size), np.float32)
        for octave in range(octaves):
            cells = min(int(SIZE / scale * 2**octave) + 2, size)
            grid = self.rng.standard_normal((cells, cells), np.float32) * 0.55**octave
            total += cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)
        return total

    def tint(self, colour: ArrayLike, spread: float = 0.08) -> np.ndarray:
        """Return `colour` with a small random change of brightness and hue."""
        gain = 1 + spread * (self.rng.uniform(-1, 1) + 0.3 * self.rng.uniform(-1, 1, 3))
        return np.clip(np.asarray(colour) * gain, 0, 255)

    def blend(self, colours: np.ndarray, alpha: np.ndarray | None = None) -> None:
        """Blend in an RGB layer, enlarged to fit. Without `alpha` (0 to 1), it is opaque."""
        layer = _enlarge(colours)
        if alpha is None:
            self.pixels = layer
            return
        weight = cv2.cvtColor(_enlarge(alpha * 255), cv2.COLOR_GRAY2RGB)
        kept = cv2.multiply(self.pixels, 255 - weight, scale=1 / 255)
        self.pixels = cv2.add(kept, cv2.multiply(layer, weight, scale=1 / 255))

    def modulate(self, gain: np.ndarray) -> None:
        """Multiply the image by a grey field of any size, with values from 0 to 2."""
        field = cv2.cvtColor(_enlarge(gain * 128), cv2.COLOR_GRAY2RGB)
        self.pixels = cv2.multiply(self.pixels, field, scale=1 / 128)

    def fill(self, outline: np.ndarray, colour: ArrayLike) -> None:
        value = np.clip(colour, 0, 255).tolist()
        cv2.fillPoly(self.pixels, [_fixed(outline)], value, cv2.LINE_AA, _SHIFT)

    def lines(self, paths: np.ndarray, colour: ArrayLike, width: int = 1) -> None:
        value = np.clip(colour, 0, 255).tolist()
        cv2.polylines(self.pixels, list(_fixed(paths)), False, value, width, cv2.LINE_AA, _SHIFT)

    def darken(self, outline: np.ndarray, strength: float = 0.4) -> None:
        """Darken the inside of an outline, with a soft edge, as a shadow does."""
        points = _fixed(outline)
        left, top = np.clip((points.min(axis=0) >> _SHIFT) - 6, 0, SIZE)
        right, bottom = np.clip((points.max(axis=0) >> _SHIFT) + 7, 0, SIZE)
        region = self.pixels[top:bottom, left:right]
        if region.size:
            light = np.full_like(region, 255)
            inside = points - np.array([left << _SHIFT, top << _SHIFT], np.int32)
            cv2.fillPoly(light, [inside], [round(255 * (1 - strength))] * 3, cv2.LINE_8, _SHIFT)
            region[:] = cv2.multiply(region, cv2.blur(light, (7, 7)), scale=1 / 255)

    def occupy(self, outline: np.ndarray) -> None:
        """Mark the cells inside an outline as occupied.

        The polygon is filled here, by the even-odd rule, because releases of `cv2.fillPoly` differ
        by a few cells, and one cell can move every later prop.
        """
        points = (_fixed(outline) // COARSE + 2 ** (_SHIFT - 1)) >> _SHIFT
        cv2.polylines(self.occupied, [points], True, [1])
        (x0, y0), (x1, y1) = points.T, np.roll(points, 1, axis=0).T
        size = len(self.occupied)
        rows = np.arange(max(y0.min(), 0), min(y0.max(), size))
        row, edge = np.nonzero((y0 <= rows[:, None]) != (y1 <= rows[:, None]))
        x = x0[edge] + (rows[row] - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
        crossings = np.zeros((len(rows), size + 1), np.uint8)
        np.add.at(crossings, (row, np.clip(np.ceil(x), 0, size).astype(int)), 1)
        self.occupied[rows] |= crossings[:, :size].cumsum(axis=1, dtype=np.uint8) & 1

    def is_free(self, x: float, y: float, radius: float) -> bool:
        """Return whether no cell is occupied in the square of this radius around (x, y)."""
        low = np.maximum((np.array([HALF - y, HALF + x]) - radius) // COARSE, 0).astype(int)
        side = int(2 * radius / COARSE) + 1
        return not self.occupied[low[0] : low[0] + side, low[1] : low[1] + side].any()


def disc(centre: ArrayLike, radius: float | np.ndarray, corners: int = 24) -> np.ndarray:
    """Return the outline of a disc, or of a ragged one if each corner has its own radius."""
    angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return (np.array([np.cos(angles), np.sin(angles)]) * radius).T + np.asarray(centre)


def placed(outline: ArrayLike, centre: ArrayLike, angle: float) -> np.ndarray:
    """Rotate an outline by `angle` radians and move it to `centre`."""
    c, s = np.cos(angle), np.sin(angle)
    return np.asarray(outline, float) @ np.array([[c, s], [-s, c]]) + np.asarray(centre)


def rectangle(left: float, right: float, low: float, high: float) -> np.ndarray:
    return np.array([(left, low), (right, low), (right, high), (left, high)], float)


def _fixed(points: np.ndarray) -> np.ndarray:
    """Convert scene coordinates to OpenCV's fixed-point pixel coordinates."""
    return np.rint((points * (1, -1) + HALF - 0.5) * 2**_SHIFT).astype(np.int32, order="C")


def _enlarge(values: np.ndarray) -> np.ndarray:
    return cv2.resize(np.clip(values + 0.5, 0, 255).astype(np.uint8), (SIZE, SIZE))
