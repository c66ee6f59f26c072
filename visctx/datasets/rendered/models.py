"""Assemble one item of a class from the parts in `vehicles.toml`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from visctx.datasets.design import stream
from visctx.datasets.rendered import camera
from visctx.datasets.rendered.catalogue import catalogue
from visctx.datasets.rendered.paint import PAINTS, Livery, draw_livery
from visctx.datasets.rendered.recipe import ITEMS
from visctx.datasets.rendered.solids import Part, solid, unit

_STRETCH = np.array([0.1, 0.14, 0.16])  # how far length, width and height vary between items
_SPAN = (175.0, 215.0)  # pixels, whatever the class
_REACH = 118.0  # pixels from the centre; leaves room in the window for the shadow's soft edge
_ROOF_COSINE = 0.93
_SETTINGS = ("at", "vary", "slide", "turn")


@dataclass(frozen=True, eq=False)
class Model:
    triangles: np.ndarray  # (n, 3, 3) in scene coordinates
    normals: np.ndarray  # (n, 3, 3)
    paints: np.ndarray  # (n,) indices into PAINTS
    livery: Livery


Piece = tuple[np.ndarray, np.ndarray, np.ndarray]


def build_model(seed: int, label: str, index: int) -> Model:
    rng = stream(seed, "shape", label, index)
    stretch = np.diag(1 + _STRETCH * rng.uniform(-1, 1, 3))
    pieces = []
    for name, slot in catalogue("vehicles")[label].items():
        options = [parts for key, parts in slot.items() if key not in _SETTINGS]
        # Options are dealt, not drawn, so that the items of a class use them all.
        dealt = stream(seed, "options", label, name).permutation(ITEMS)[index] % len(options)
        matrix, offset = _placement(slot, rng)
        for part in options[dealt]:
            pieces += [_moved(p, stretch @ matrix, stretch @ offset) for p in _copies(part)]
    triangles, normals, paints = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    triangles = _fit(triangles, rng.uniform(*_SPAN))
    return Model(triangles, unit(normals), paints, draw_livery(stream(seed, "paint", label, index)))


def _placement(slot: dict[str, Any], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    size = 1 + np.array(slot.get("vary", (0, 0, 0))) * rng.uniform(-1, 1, 3)
    turn, slide = rng.uniform(-1, 1, 2) * (slot.get("turn", 0), slot.get("slide", 0))
    return camera.about_z(turn) * size, np.add(slot.get("at", (0, 0, 0)), (slide, 0, 0))


def _moved(piece: Piece, matrix: np.ndarray, offset: np.ndarray | float = 0.0) -> Piece:
    triangles, normals, paints = piece
    return triangles @ matrix.T + offset, normals @ np.linalg.inv(matrix), paints


def _copies(part: Part) -> Iterator[Piece]:
    triangles, normals, ends = solid(part)
    paint = part.get("paint", "dark" if "wheel" in part else "body")
    paints = np.full(len(triangles), PAINTS.index(paint))
    paints[ends] = PAINTS.index(part.get("ends", "metal" if "wheel" in part else paint))
    if "roof" in part:
        paints[np.abs(normals[:, :, 2]).mean(axis=1) > _ROOF_COSINE] = PAINTS.index(part["roof"])

    piece = triangles, normals, paints
    aside = abs(triangles[..., 1].max() + triangles[..., 1].min()) > 0.5
    sides = (1, -1) if aside and not part.get("single") and "around" not in part else (1,)
    count, step = part.get("repeat", (1, 0))
    for angle in np.linspace(0, 360, part.get("around", 1), endpoint=False):
        for side in sides:
            for k in range(count):
                matrix = camera.about_z(angle) * (1, side, 1)
                yield _moved(piece, matrix, np.array([k * step, 0, 0]))


def _fit(triangles: np.ndarray, span: float) -> np.ndarray:
    """Centre and scale a model so that it and its shadow stay in the window in every view."""
    points = triangles.reshape(-1, 3)
    low, high = points.min(axis=0), points.max(axis=0)
    points = (points - ((low[0] + high[0]) / 2, 0, 0)) * span / (high - low)[:2].max()
    corners = points[::3]
    reach = max(
        np.abs(camera.project(seen, view)[:, :2]).max()
        for view in range(camera.VIEWS)
        for seen in (corners, camera.cast(corners, view))
    )
    return points.reshape(triangles.shape) * min(1, _REACH / reach)
