"""Draw a model as a sprite: a depth buffer, a shadow map and Blinn-Phong shading."""

import cv2
import numba
import numpy as np

from visctx.datasets.rendered import camera
from visctx.datasets.rendered.models import Model
from visctx.datasets.rendered.paint import BANDS, BLOTCHES, GLOSS, STRIPES
from visctx.datasets.rendered.solids import unit
from visctx.datasets.stage import SPRITE_SIZE, Sprite, read_only

_SAMPLES = 3  # along each side of a pixel
_SHADOW_MAP = 320  # pixels of ground
_SHADOW_STRENGTH = 0.5
_NOTHING = -1e4


def draw_sprite(model: Model, view: int) -> Sprite:
    points, size = model.triangles.reshape(-1, 3), (SPRITE_SIZE, SPRITE_SIZE)
    screen = (camera.project(points, view) + np.array([*size, 0]) / 2) * (_SAMPLES, _SAMPLES, 1)
    screen = screen.reshape(-1, 3, 3)
    nearness, owner = rasterise(screen, SPRITE_SIZE * _SAMPLES)

    lit = camera.cast(points, view) * (1, -1, 0) + _SHADOW_MAP / 2
    lit[:, 2] = points[:, 2]
    heights, blocker = rasterise(lit.reshape(-1, 3, 3), _SHADOW_MAP)

    lamp, eye = camera.lamp(view), camera.axes(view)[2]
    livery = model.livery
    colour, alpha, depth = _shade(
        (screen, nearness, owner),
        (model.triangles, model.normals, model.paints),
        (livery.colours, GLOSS, livery.pattern, livery.layout),
        (lamp, eye, unit(lamp + eye), heights),
    )
    colour *= cv2.cvtColor(_openness(depth, alpha), cv2.COLOR_GRAY2RGB)

    shade = cv2.GaussianBlur((blocker >= 0).astype(np.float32), (0, 0), 1.8)
    shadow = cv2.warpPerspective(shade, camera.homography(view, _SHADOW_MAP, *size), size)
    return Sprite(read_only(colour), read_only(alpha), read_only(shadow * _SHADOW_STRENGTH))


def _openness(depth: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Darken what lies deeper than its surroundings. `depth` is multiplied by `alpha`."""
    around = cv2.GaussianBlur(depth, (0, 0), 2.5) / (cv2.GaussianBlur(alpha, (0, 0), 2.5) + 1e-6)
    return 1 - np.clip((around * alpha - depth) * 0.11, 0, 0.4)


@numba.njit(nogil=True, cache=True, inline="always")
def _weights(t: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """Return the barycentric coordinates of a point in a triangle."""
    ux, uy, vx, vy = t[1, 0] - t[0, 0], t[1, 1] - t[0, 1], t[2, 0] - t[0, 0], t[2, 1] - t[0, 1]
    x, y, area = x - t[0, 0], y - t[0, 1], ux * vy - uy * vx
    b, c = (x * vy - y * vx) / area, (ux * y - uy * x) / area
    return 1 - b - c, b, c


@numba.njit(nogil=True, cache=True, error_model="numpy")
def rasterise(triangles: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the greatest third coordinate at each pixel's centre, and its triangle or -1."""
    nearest = np.full((size, size), _NOTHING, np.float32)
    owner = np.full((size, size), -1, np.int32)
    for index in range(len(triangles)):
        t = triangles[index]
        ux, uy, uz = t[1, 0] - t[0, 0], t[1, 1] - t[0, 1], t[1, 2] - t[0, 2]
        vx, vy, vz = t[2, 0] - t[0, 0], t[2, 1] - t[0, 1], t[2, 2] - t[0, 2]
        area = ux * vy - uy * vx
        if abs(area) < 1e-6:
            continue
        slope_x, slope_y = (uz * vy - uy * vz) / area, (ux * vz - uz * vx) / area
        top, bottom = min(t[0, 1], t[1, 1], t[2, 1]), max(t[0, 1], t[1, 1], t[2, 1])
        for row in range(max(int(np.ceil(top - 0.5)), 0), min(int(np.ceil(bottom - 0.5)), size)):
            y, left, right = row + 0.5, float(size), 0.0
            for a, b in ((0, 1), (1, 2), (2, 0)):
                if (t[a, 1] <= y) != (t[b, 1] <= y):
                    x = t[a, 0] + (y - t[a, 1]) * (t[b, 0] - t[a, 0]) / (t[b, 1] - t[a, 1])
                    left, right = min(left, x), max(right, x)
            start = t[0, 2] + (y - t[0, 1]) * slope_y + (0.5 - t[0, 0]) * slope_x
            for column in range(max(int(left + 0.5), 0), min(int(right + 0.5), size)):
                z = start + column * slope_x
                # The margin lets the earlier of two coplanar faces win, whatever the rounding.
                if z > nearest[row, column] + 0.01:
                    nearest[row, column], owner[row, column] = z, index
    return nearest, owner


@numba.njit(nogil=True, cache=True, inline="always")
def _mix(t: np.ndarray, a: float, b: float, c: float) -> tuple[float, float, float]:
    return (
        a * t[0, 0] + b * t[1, 0] + c * t[2, 0],
        a * t[0, 1] + b * t[1, 1] + c * t[2, 1],
        a * t[0, 2] + b * t[1, 2] + c * t[2, 2],
    )


@numba.njit(nogil=True, cache=True, inline="always")
def _patterned(pattern: int, layout: np.ndarray, x: float, y: float, z: float) -> bool:
    p, q, r = layout[0], layout[1], layout[2]
    if pattern == STRIPES:
        return abs(abs(y) - 9 * p) < 2.5 + 2 * q
    if pattern == BANDS:
        return (x + abs(y) * (2 * r - 1) + 400 + 90 * p) % (70 + 60 * q) < 16
    if pattern == BLOTCHES:
        wave = np.sin(0.09 * x + 0.05 * z + 6 * p + 1.6 * np.sin(0.08 * y + 6 * q))
        return wave + np.sin(0.1 * y + 0.07 * z + 6 * r + 1.6 * np.sin(0.06 * x)) > 0.5
    return False


@numba.njit(nogil=True, cache=True, inline="always")
def _lamp_share(heights: np.ndarray, lamp: np.ndarray, x: float, y: float, z: float) -> float:
    """Return how much of the lamp a point sees, interpolated over four cells of the shadow map."""
    u = min(max(_SHADOW_MAP / 2 - 0.5 + x - z * lamp[0] / lamp[2], 0), _SHADOW_MAP - 2)
    v = min(max(_SHADOW_MAP / 2 - 0.5 - y + z * lamp[1] / lamp[2], 0), _SHADOW_MAP - 2)
    i, j, limit = int(v), int(u), z + 1
    upper = (j + 1 - u) * (heights[i, j] < limit) + (u - j) * (heights[i, j + 1] < limit)
    lower = (j + 1 - u) * (heights[i + 1, j] < limit) + (u - j) * (heights[i + 1, j + 1] < limit)
    return (i + 1 - v) * upper + (v - i) * lower


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _shade(
    raster: tuple, mesh: tuple, livery: tuple, light: tuple
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's sums of colour, cover and nearness over its share of the samples."""
    screen, nearness, owner = raster
    triangles, normals, paints = mesh
    colours, gloss, pattern, layout = livery
    lamp, eye, halfway, heights = light
    colour = np.zeros((SPRITE_SIZE, SPRITE_SIZE, 3), np.float32)
    count = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.float32)
    depth = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.float32)
    share = np.float32(1 / _SAMPLES**2)
    for row in range(len(owner)):
        for column in range(len(owner)):
            index = owner[row, column]
            if index < 0:
                continue
            a, b, c = _weights(screen[index], column + 0.5, row + 0.5)
            x, y, z = _mix(triangles[index], a, b, c)
            nx, ny, nz = _mix(normals[index], a, b, c)
            scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-12)
            if nx * eye[0] + ny * eye[1] + nz * eye[2] < 0:
                scale = -scale
            nx, ny, nz = nx * scale, ny * scale, nz * scale

            # Looking up the shadow a little above the surface keeps it from shading itself.
            lit = _lamp_share(heights, lamp, x + 1.5 * nx, y + 1.5 * ny, z + 1.5 * nz)
            direct = max(nx * lamp[0] + ny * lamp[1] + nz * lamp[2], 0)
            diffuse = 0.42 + 0.1 * nz + 0.52 * direct * lit
            shine = max(nx * halfway[0] + ny * halfway[1] + nz * halfway[2], 0) ** 48 * lit
            paint = paints[index]
            if paint == 0 and _patterned(pattern, layout, x, y, z):
                paint = 1

            i, j = row // _SAMPLES, column // _SAMPLES
            for k in range(3):
                value = colours[paint, k] * diffuse + gloss[paint] * shine
                colour[i, j, k] += 255 * share * min(value, 0.999)
            count[i, j] += 1
            depth[i, j] += share * nearness[row, column]
    return colour, count / np.float32(_SAMPLES**2), depth
