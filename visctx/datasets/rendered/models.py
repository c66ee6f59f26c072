"""Assemble the 3-D model of one vehicle from the parts in `vehicles.toml`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from visctx.datasets.design import stream
from visctx.datasets.rendered import camera
from visctx.datasets.rendered.catalogue import catalogue
from visctx.datasets.rendered.paint import PAINTS, PaintScheme, random_paint_scheme
from visctx.datasets.rendered.recipe import ITEMS
from visctx.datasets.rendered.solids import Part, solid, unit

_STRETCH = np.array([0.1, 0.14, 0.16])  # how far length, width and height vary between items
_SPAN = (175.0, 215.0)  # the range of a vehicle's longer side in pixels, whatever its class
_REACH = 118.0  # the limit in pixels from the centre, which leaves room for the shadow's soft edge
_ROOF_COSINE = 0.93  # a face whose normal is this close to vertical takes the `roof` paint
_SETTINGS = ("at", "vary", "slide", "turn")  # the keys of a slot that are not options


class Mesh(NamedTuple):
    triangles: np.ndarray  # (n, 3, 3) in scene coordinates
    normals: np.ndarray  # (n, 3, 3): a unit vector at each corner
    paints: np.ndarray  # (n,) indices into PAINTS
    scheme: PaintScheme


Piece = tuple[np.ndarray, np.ndarray, np.ndarray]  # the triangles, normals and paints of one solid


def build_model(seed: int, label: str, index: int) -> Mesh:
    """Return the vehicle `index` of the class `label`, which is the same for the same seed."""
    rng = stream(seed, "shape", label, index)
    stretch = np.diag(1 + _STRETCH * rng.uniform(-1, 1, 3))
    pieces = []
    for name, slot in catalogue("vehicles")[label].items():
        options = [parts for key, parts in slot.items() if key not in _SETTINGS]
        # A permutation assigns the options, so that the items of a class use every one of them.
        chosen = stream(seed, "options", label, name).permutation(ITEMS)[index] % len(options)
        matrix, offset = _placement(slot, rng)
        for part in options[chosen]:
            pieces += [_moved(p, stretch @ matrix, stretch @ offset) for p in _copies(part)]
    triangles, normals, paints = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    scheme = random_paint_scheme(stream(seed, "paint", label, index))
    return Mesh(_fit_window(triangles, span=rng.uniform(*_SPAN)), unit(normals), paints, scheme)


def _placement(slot: dict[str, Any], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a random matrix and offset, within the limits of the slot's settings."""
    size = 1 + np.array(slot.get("vary", (0, 0, 0))) * rng.uniform(-1, 1, 3)
    turn, slide = rng.uniform(-1, 1, 2) * (slot.get("turn", 0), slot.get("slide", 0))
    return camera.rotation_about_z(turn) * size, np.add(slot.get("at", (0, 0, 0)), (slide, 0, 0))


def _moved(piece: Piece, matrix: np.ndarray, offset: np.ndarray | float = 0.0) -> Piece:
    triangles, normals, paints = piece
    return triangles @ matrix.T + offset, normals @ np.linalg.inv(matrix), paints


def _copies(part: Part) -> Iterator[Piece]:
    """Yield a part's solid, with its mirrored, repeated and rotated copies."""
    triangles, normals, ends = solid(part)
    paint = part.get("paint", "dark" if "wheel" in part else "body")
    paints = np.full(len(triangles), PAINTS.index(paint))
    paints[ends] = PAINTS.index(part.get("ends", "metal" if "wheel" in part else paint))
    if "roof" in part:
        paints[np.abs(normals[:, :, 2]).mean(axis=1) > _ROOF_COSINE] = PAINTS.index(part["roof"])

    piece = triangles, normals, paints
    off_centre = abs(triangles[..., 1].max() + triangles[..., 1].min()) > 0.5
    sides = (1, -1) if off_centre and not part.get("single") and "around" not in part else (1,)
    count, step = part.get("repeat", (1, 0))
    for angle in np.linspace(0, 360, part.get("around", 1), endpoint=False):
        for side in sides:
            matrix = camera.rotation_about_z(angle) * (1, side, 1)
            yield from (_moved(piece, matrix, np.array([k * step, 0, 0])) for k in range(count))


def _fit_window(triangles: np.ndarray, span: float) -> np.ndarray:
    """Centre and scale a model so that it and its shadow stay in the window in every view."""
    points = triangles.reshape(-1, 3)
    low, high = points.min(axis=0), points.max(axis=0)
    points = (points - ((low[0] + high[0]) / 2, 0, 0)) * span / (high - low)[:2].max()
    corners = points[::3]
    reach = max(
        np.abs(camera.project(vertices, view)[:, :2]).max()
        for view in range(camera.VIEWS)
        for vertices in (corners, camera.shadow_points(corners, view))
    )
    return points.reshape(triangles.shape) * min(1, _REACH / reach)
