"""The props that stand on a map: trees, rocks, buildings and the like, seen from above.

Each is drawn within `radius` pixels of the point `at`, and rotated by `angle` radians. For a
rectangular prop, `a` and `b` are half its length and half its width.
"""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from visctx.datasets.rendered.canvas import Canvas, disc, placed, rectangle

_SUN = np.array([-0.8, 0.6])  # the direction of the light that is painted into the map


def _lit(colour: np.ndarray, facing: float, contrast: float = 0.22) -> np.ndarray:
    """Return the colour of a slope that faces the direction `facing`, in radians."""
    return colour * (1 + contrast * (_SUN @ (np.cos(facing), np.sin(facing))))


def _shadow(canvas: Canvas, outline: np.ndarray, length: float) -> None:
    """Draw the shadow of a convex prop, `length` pixels long."""
    swept = np.vstack([outline, outline - _SUN * length]).astype(np.float32)
    canvas.darken(cv2.convexHull(swept)[:, 0])


def _prism(canvas: Canvas, outline: np.ndarray, colour: ArrayLike, *, shadow: float) -> None:
    """Draw a prop with a flat top, over its shadow of this length."""
    _shadow(canvas, outline, shadow)
    canvas.fill(outline, colour)


def _tree(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    rng = canvas.rng
    crown = disc(at, radius * rng.uniform(0.8, 1, 24))
    canvas.darken(crown - _SUN * radius * 0.4)
    canvas.fill(crown, colour * 0.62)
    count = int(radius * 0.7)
    turns, reach = rng.uniform(0, 2 * np.pi, count), np.linspace(0.62, 0.01, count) ** 0.5
    spots = (np.array([np.cos(turns), np.sin(turns)]) * reach).T
    gains = 1.12 + 0.35 * spots @ _SUN - 0.3 * reach + rng.uniform(-0.13, 0.13, count)
    leaves = disc((0, 0), radius * 0.24, corners=7)
    for spot, gain in zip(spots, gains, strict=True):
        canvas.fill(leaves + at + spot * radius, colour * gain)


def _rock(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    outline = disc(at, radius * canvas.rng.uniform(0.65, 1, 9), corners=9)
    peak = at + canvas.rng.uniform(-0.25, 0.25, 2) * radius
    _shadow(canvas, outline, radius * 0.25)
    for k in range(9):
        facet = np.array([peak, outline[k - 1], outline[k]])
        canvas.fill(facet, _lit(colour, (k - 0.5) * 2 * np.pi / 9))


def _house(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    a, b = radius * 0.85, radius * canvas.rng.uniform(0.48, 0.66)
    ridge = a - b * canvas.rng.choice([0, 0.9])
    canvas.fill(placed(rectangle(-a - 9, a + 9, -b - 9, b + 9), at, angle), (168, 162, 150))
    _shadow(canvas, placed(rectangle(-a, a, -b, b), at, angle), radius * 0.3)
    for turn in (angle, angle + np.pi):
        slope = _lit(colour, turn + np.pi / 2)
        canvas.fill(placed([(a, -b), (a, b), (ridge, 0)], at, turn), _lit(colour, turn))
        canvas.fill(placed([(-a, b), (a, b), (ridge, 0), (-ridge, 0)], at, turn), slope)
        ends = [(ridge + (a - ridge) * y / b, y) for y in np.arange(0, b, 7)]
        canvas.lines(placed([[(-x, y), (x, y)] for x, y in ends], at, turn), slope * 0.86)
    chimney = placed(rectangle(a * 0.2, a * 0.2 + 11, b * 0.3, b * 0.3 + 11), at, angle)
    _prism(canvas, chimney, (190, 180, 170), shadow=8)


def _block(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    a, b = radius * 0.9, radius * canvas.rng.uniform(0.6, 0.9)
    _prism(canvas, placed(rectangle(-a, a, -b, b), at, angle), colour * 1.2, shadow=radius * 0.4)
    canvas.fill(placed(rectangle(6 - a, a - 6, 6 - b, b - 6), at, angle), colour * 0.9)
    for x, y, w, h in canvas.rng.uniform((-0.7, -0.7, 10, 10), (0.4, 0.4, 30, 22), (4, 4)):
        vent = placed(rectangle(x * a, x * a + w, y * b, y * b + h), at, angle)
        _prism(canvas, vent, canvas.tint((185, 187, 190), spread=0.2), shadow=6)


def _shed(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    a, b = radius * 0.92, radius * canvas.rng.uniform(0.5, 0.75)
    _shadow(canvas, placed(rectangle(-a, a, -b, b), at, angle), radius * 0.25)
    for y in np.linspace(-1, 0.8, 10):
        strip = placed(rectangle(-a, a, y * b, (y + 0.2) * b), at, angle)
        canvas.fill(strip, _lit(colour, angle + np.pi / 2, contrast=0.35 * (y + 0.1)))
    ribs = [[(x, -b), (x, b)] for x in np.arange(-a, a, 14)]
    canvas.lines(placed(ribs, at, angle), colour * 0.72)


def _stand(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    a, b = radius * 0.95, radius * 0.5
    _prism(canvas, placed(rectangle(-a, a, -b, b), at, angle), (120, 120, 124), shadow=radius * 0.2)
    for y in np.arange(5 - b, b - 10, 13):  # the rows of a grandstand, with their spectators
        canvas.fill(placed(rectangle(4 - a, a - 4, y, y + 8), at, angle), colour)
        for x in canvas.rng.uniform(8 - a, a - 8, 12):
            canvas.fill(placed(disc((x, y + 4), 4, 6), at, angle), canvas.rng.uniform(30, 250, 3))


def _drum(canvas: Canvas, at: np.ndarray, radius: float, angle: float, colour: np.ndarray) -> None:
    _shadow(canvas, disc(at, radius * 0.9), radius * 0.4)
    for fraction, gain in ((0.9, 0.75), (0.8, 1), (0.3, 0.6)):
        canvas.fill(disc(at, radius * fraction), colour * gain)


def _crater(canvas: Canvas, at: np.ndarray, radius: float, angle: float, _: np.ndarray) -> None:
    for fraction in (1, 0.7, 0.4):
        ragged = radius * fraction * canvas.rng.uniform(0.8, 1, 24)
        canvas.darken(disc(at + _SUN * radius * (1 - fraction) * 0.3, ragged), strength=0.17)


PROPS = {
    "tree": _tree,
    "rock": _rock,
    "house": _house,
    "block": _block,
    "shed": _shed,
    "stand": _stand,
    "drum": _drum,
    "crater": _crater,
}
