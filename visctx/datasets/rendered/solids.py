"""The solids that vehicles are made of. `vehicles.toml` explains their parameters.

Every solid is a stack of rings of points, of shape (n_rings, n_points, 3), closed at both ends.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Part = Mapping[str, Any]

_AROUND = (np.arange(20) + 0.5) * 2 * np.pi / 20  # the angles of the points of a round ring
_SMOOTH_COSINE = np.cos(np.radians(38))  # faces that meet more sharply than this keep their edge


def _loft(part: Part) -> np.ndarray:
    """Return a hull through cross-sections along x, each a superellipse."""
    x, half_width, low, high = np.array(part["loft"], float).T[..., None]
    circle = np.array([np.cos(_AROUND), np.sin(_AROUND)])
    across, up = np.sign(circle) * np.abs(circle) ** (2 / part.get("square", 2))
    y = half_width * across * (1 - part.get("taper", 0) * (up + 1) / 2)
    z = low + (high - low) * (up + 1) / 2
    return np.stack(np.broadcast_arrays(x, y + part.get("y", 0), z), axis=-1)


def _box(part: Part) -> np.ndarray:
    """Return a box with bevelled edges, whose top may be narrower than its base."""
    back, front, half_width, low, high = part["box"]
    inset = np.array(part.get("inset", (0, 0, 0)), float)
    edge = min(part.get("bevel", 0.7), half_width / 3, (front - back) / 6, (high - low) / 3)
    rings = []
    for z, margins in ((low, 0 * inset), (high - edge, inset), (high, inset + edge)):
        x0, x1, w = (back, front, half_width) + margins * (1, -1, -1)
        side = [(x0, w - edge), (x0 + edge, w), (x1 - edge, w), (x1, w - edge)]
        outline = side + [(x, -y) for x, y in reversed(side)]
        rings.append([(x, y + part.get("y", 0), z) for x, y in outline])
    return np.array(rings)


def _rod(part: Part) -> np.ndarray:
    """Return a cylinder or a truncated cone between two points."""
    start, end, radii = np.split(np.array(part["rod"], float), [3, 6])
    axis = (end - start) / np.linalg.norm(end - start)
    u = np.cross(axis, (0, 0, 1) if abs(axis[2]) < 0.9 else (0, 1, 0))
    u /= np.linalg.norm(u)
    circle = np.outer(np.cos(_AROUND), u) + np.outer(np.sin(_AROUND), np.cross(axis, u))
    return np.array([start + radii[0] * circle, end + radii[-1] * circle])


def _wheel(part: Part) -> np.ndarray:
    """Return a tyre that stands on the ground, with its axle along y."""
    x, y, radius, width = part["wheel"]
    profile = np.array([(-0.5, 0.58), (-0.5, 0.86), (-0.3, 1), (0.3, 1), (0.5, 0.86), (0.5, 0.58)])
    along, out = (profile * (width, radius)).T[..., None]
    ring = x + out * np.cos(_AROUND), y + along, radius + out * np.sin(_AROUND)
    return np.stack(np.broadcast_arrays(*ring), axis=-1)


def _plate(part: Part) -> np.ndarray:
    """Return a flat polygon with a sharpened edge, such as a wing."""
    outline = np.array(part["plate"], float)
    normal = np.cross(outline[1] - outline[0], outline[2] - outline[0])
    step = normal / np.linalg.norm(normal) * part.get("thick", 1.2) / 2
    face = outline + 0.08 * (outline.mean(axis=0) - outline)
    return np.array([face - step, outline, face + step])


_SOLIDS: dict[str, Callable[[Part], np.ndarray]] = {
    "loft": _loft,
    "box": _box,
    "rod": _rod,
    "wheel": _wheel,
    "plate": _plate,
}


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise vectors along the last axis, leaving zero vectors at zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def solid(part: Part) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return triangles (n, 3, 3), the normals at their corners, and which ones close the ends.

    A normal may point inwards or outwards, since the shader flips it towards the camera.
    """
    (kind,) = _SOLIDS.keys() & part.keys()
    rings = _SOLIDS[kind](part)
    rolled = np.roll(rings, -1, axis=1)
    quads = np.stack([rings[:-1], rolled[:-1], rolled[1:], rings[1:]], axis=2)
    faces = unit(np.cross(quads[:, :, 2] - quads[:, :, 0], quads[:, :, 3] - quads[:, :, 1]))

    # The normal at a corner is the sum over the faces that meet there at a shallow angle.
    padded = np.pad(faces, ((1, 1), (0, 0), (0, 0)))
    normals = np.empty_like(quads)
    for corner, (rows, shift) in enumerate(
        [(padded[:-2], 1), (padded[:-2], -1), (padded[2:], -1), (padded[2:], 1)]
    ):
        meeting = np.array([faces, rows, np.roll(faces, shift, 1), np.roll(rows, shift, 1)])
        smooth = (meeting * faces).sum(axis=-1, keepdims=True) > _SMOOTH_COSINE
        normals[:, :, corner] = (meeting * smooth).sum(axis=0)

    # Each quad becomes two triangles, and a fan of triangles closes each end.
    halves = [0, 1, 2, 0, 2, 3]
    sides = quads[:, :, halves].reshape(-1, 3, 3)
    outer, next_outer = rings[[0, -1]], rolled[[0, -1]]
    middle = np.broadcast_to(outer.mean(axis=1, keepdims=True), outer.shape)
    ends = np.stack([middle, outer, next_outer], axis=2).reshape(-1, 3, 3)
    flat = np.cross(ends[:, 1] - ends[:, 0], ends[:, 2] - ends[:, 0])
    return (
        np.concatenate([sides, ends]),
        unit(np.concatenate([normals[:, :, halves].reshape(-1, 3, 3), flat[:, None].repeat(3, 1)])),
        np.arange(len(sides) + len(ends)) >= len(sides),
    )
