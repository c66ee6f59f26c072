"""The colours of a vehicle. Nothing here knows its class, so colour cannot reveal the class."""

import colorsys
from typing import NamedTuple

import numpy as np

PAINTS = ("body", "trim", "glass", "dark", "metal", "light")
GLOSS = np.array([0.3, 0.3, 0.55, 0.06, 0.35, 0.2])  # the specular strength of each of PAINTS
PLAIN, STRIPES, BANDS, BLOTCHES = range(4)


class PaintScheme(NamedTuple):
    colours: np.ndarray  # RGB in [0, 1], one row for each of PAINTS
    pattern: int  # one of PLAIN to BLOTCHES, laid over the body in the trim colour
    layout: np.ndarray  # three numbers in [0, 1] that place the pattern


def random_paint_scheme(rng: np.random.Generator) -> PaintScheme:
    body, trim = _random_colour(rng), _random_colour(rng)
    if rng.random() < 0.35:
        trim = body * 0.62
    pattern = int(rng.choice(4, p=[0.55, 0.17, 0.14, 0.14]))
    greys = np.outer(rng.uniform([0.13, 0.12, 0.45, 0.8], [0.26, 0.2, 0.68, 0.93]), np.ones(3))
    greys[0] *= (0.85, 1.05, 1.3)  # glass is bluish
    return PaintScheme(np.vstack([body, trim, greys]), pattern, layout=rng.random(3))


def _random_colour(rng: np.random.Generator) -> np.ndarray:
    saturation = rng.uniform(0, 0.12) if rng.random() < 0.22 else rng.uniform(0.4, 0.85)
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation, rng.uniform(0.5, 0.95)))
