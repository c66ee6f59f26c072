"""Draw a model as a sprite: a depth buffer, a shadow map and Blinn-Phong shading."""

import cv2
import numpy as np

from visctx.backend.compiling import kernel
from visctx.datasets.rendered import camera
from visctx.datasets.rendered.models import Mesh
from visctx.datasets.rendered.paint import BANDS, BLOTCHES, GLOSS, PAINTS, STRIPES
from visctx.datasets.rendered.solids import unit
from visctx.datasets.stage import SPRITE_SIZE, Sprite, read_only

_SAMPLES = 3  # the supersampling factor along each axis
_SHADOW_MAP = 320  # the side of the shadow map, in pixels of the top view
_SHADOW_STRENGTH = 0.5
_BODY, _TRIM = PAINTS.index("body"), PAINTS.index("trim")
_FAR = -1e4  # the depth buffer's value where there is no triangle


def draw_sprite(mesh: Mesh, view: int) -> Sprite:
    """Return a vehicle's premultiplied colour, its alpha and its shadow, as seen in one view."""
    points, size = mesh.triangles.reshape(-1, 3), (SPRITE_SIZE, SPRITE_SIZE)
    screen = (camera.project(points, view) + np.array([*size, 0]) / 2) * (_SAMPLES, _SAMPLES, 1)
    screen = screen.reshape(-1, 3, 3)
    nearness, owner = rasterise(screen, SPRITE_SIZE * _SAMPLES)

    # For each point of the ground, the shadow map has the height of what shades it.
    from_light = camera.shadow_points(points, view) * (1, -1, 0) + _SHADOW_MAP / 2
    from_light[:, 2] = points[:, 2]
    heights, blocker = rasterise(from_light.reshape(-1, 3, 3), _SHADOW_MAP)

    light, eye = camera.light_direction(view), camera.axes(view)[2]
    lighting = light, eye, unit(light + eye), heights
    colour, alpha, depth = _shade(mesh, raster=(screen, nearness, owner), lighting=lighting)
    colour *= cv2.cvtColor(_ambient_occlusion(depth, alpha), cv2.COLOR_GRAY2RGB)

    shade = cv2.GaussianBlur((blocker >= 0).astype(np.float32), (0, 0), 1.8)
    shadow = cv2.warpPerspective(shade, camera.homography(view, _SHADOW_MAP, *size), size)
    return Sprite(read_only(colour), read_only(alpha), read_only(shadow * _SHADOW_STRENGTH))


def _ambient_occlusion(depth: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Return a gain that darkens whatever lies deeper than its surroundings.

    `depth` is the nearness to the camera, premultiplied by `alpha`.
    """
    around = cv2.GaussianBlur(depth, (0, 0), 2.5) / (cv2.GaussianBlur(alpha, (0, 0), 2.5) + 1e-6)
    return 1 - np.clip((around * alpha - depth) * 0.11, 0, 0.4)


@kernel(inline=True)
def _barycentric(t: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """Return the barycentric coordinates of a point in the triangle `t`, (3 corners, 3)."""
    ux, uy, vx, vy = t[1, 0] - t[0, 0], t[1, 1] - t[0, 1], t[2, 0] - t[0, 0], t[2, 1] - t[0, 1]
    x, y, area = x - t[0, 0], y - t[0, 1], ux * vy - uy * vx
    b, c = (x * vy - y * vx) / area, (ux * y - uy * x) / area
    return 1 - b - c, b, c


@kernel
def rasterise(triangles: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Scan-convert (n, 3, 3) triangles into a depth buffer of `size` x `size` pixels.

    Returns the greatest z at each pixel's centre, and the index of the triangle that has it, or -1.
    """
    nearest = np.full((size, size), _FAR, np.float32)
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


@kernel(inline=True)
def _interpolate(t: np.ndarray, a: float, b: float, c: float) -> tuple[float, float, float]:
    """Interpolate the three vectors of `t` at the barycentric coordinates (a, b, c)."""
    return (
        a * t[0, 0] + b * t[1, 0] + c * t[2, 0],
        a * t[0, 1] + b * t[1, 1] + c * t[2, 1],
        a * t[0, 2] + b * t[1, 2] + c * t[2, 2],
    )


@kernel(inline=True)
def _in_pattern(pattern: int, layout: np.ndarray, x: float, y: float, z: float) -> bool:
    """Return whether a paint scheme's pattern covers this point of the body."""
    p, q, r = layout[0], layout[1], layout[2]
    if pattern == STRIPES:
        return abs(abs(y) - 9 * p) < 2.5 + 2 * q
    if pattern == BANDS:
        return (x + abs(y) * (2 * r - 1) + 400 + 90 * p) % (70 + 60 * q) < 16
    if pattern == BLOTCHES:
        wave = np.sin(0.09 * x + 0.05 * z + 6 * p + 1.6 * np.sin(0.08 * y + 6 * q))
        return wave + np.sin(0.1 * y + 0.07 * z + 6 * r + 1.6 * np.sin(0.06 * x)) > 0.5
    return False


@kernel(inline=True)
def _light_visibility(
    heights: np.ndarray, light: np.ndarray, x: float, y: float, z: float
) -> float:
    """Return how much of the light reaches a point, from four cells of the shadow map."""
    u = min(max(_SHADOW_MAP / 2 - 0.5 + x - z * light[0] / light[2], 0), _SHADOW_MAP - 2)
    v = min(max(_SHADOW_MAP / 2 - 0.5 - y + z * light[1] / light[2], 0), _SHADOW_MAP - 2)
    i, j, limit = int(v), int(u), z + 1
    upper = (j + 1 - u) * (heights[i, j] < limit) + (u - j) * (heights[i, j + 1] < limit)
    lower = (j + 1 - u) * (heights[i + 1, j] < limit) + (u - j) * (heights[i + 1, j + 1] < limit)
    return (i + 1 - v) * upper + (v - i) * lower


@kernel
def _shade(mesh: Mesh, raster: tuple, lighting: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shade every sample, and return each pixel's mean colour, coverage and nearness."""
    screen, nearness, owner = raster
    triangles, normals, paints, (colours, pattern, layout) = mesh
    light, eye, halfway, heights = lighting
    colour = np.zeros((SPRITE_SIZE, SPRITE_SIZE, 3), np.float32)
    count = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.float32)
    depth = np.zeros((SPRITE_SIZE, SPRITE_SIZE), np.float32)
    weight = np.float32(1 / _SAMPLES**2)
    for row in range(len(owner)):
        for column in range(len(owner)):
            index = owner[row, column]
            if index < 0:
                continue
            a, b, c = _barycentric(screen[index], column + 0.5, row + 0.5)
            x, y, z = _interpolate(triangles[index], a, b, c)
            nx, ny, nz = _interpolate(normals[index], a, b, c)
            scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-12)
            if nx * eye[0] + ny * eye[1] + nz * eye[2] < 0:
                scale = -scale
            nx, ny, nz = nx * scale, ny * scale, nz * scale

            # Looking up the shadow a little above the surface keeps it from shading itself.
            lit = _light_visibility(heights, light, x + 1.5 * nx, y + 1.5 * ny, z + 1.5 * nz)
            direct = max(nx * light[0] + ny * light[1] + nz * light[2], 0)
            diffuse = 0.42 + 0.1 * nz + 0.52 * direct * lit
            specular = max(nx * halfway[0] + ny * halfway[1] + nz * halfway[2], 0) ** 48 * lit
            paint = paints[index]
            if paint == _BODY and _in_pattern(pattern, layout, x, y, z):
                paint = _TRIM

            i, j = row // _SAMPLES, column // _SAMPLES
            for k in range(3):
                value = colours[paint, k] * diffuse + GLOSS[paint] * specular
                colour[i, j, k] += 255 * weight * min(value, 0.999)
            count[i, j] += 1
            depth[i, j] += weight * nearness[row, column]
    return colour, count / np.float32(_SAMPLES**2), depth
