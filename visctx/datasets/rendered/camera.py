"""The 24 views: a scene on a turntable, under three fixed cameras and one fixed lamp.

Scene coordinates are pixels of the top view: x is the vehicle's heading and z is up.
"""

import numpy as np

CAMERAS = ((0.0, 0.0), (22.0, 15.0), (36.0, -15.0))  # tilt from the vertical and bearing, degrees
ROTATIONS = 8
VIEWS = len(CAMERAS) * ROTATIONS
DISTANCE = 2400.0
_LAMP = np.array([-0.36, 0.26, 0.9])


def about_z(degrees: float) -> np.ndarray:
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])


def _turntable(view: int) -> np.ndarray:
    return about_z(view % ROTATIONS * 360 / ROTATIONS)


def axes(view: int) -> np.ndarray:
    """Return as rows the directions right, down and towards the camera."""
    tilt, bearing = CAMERAS[view // ROTATIONS]
    c, s = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    return np.array([[1, 0, 0], [0, -c, -s], [0, -s, c]]) @ about_z(bearing) @ _turntable(view)


def lamp(view: int) -> np.ndarray:
    """Return the unit vector towards the lamp."""
    return _LAMP / np.linalg.norm(_LAMP) @ _turntable(view)


def project(points: np.ndarray, view: int) -> np.ndarray:
    """Return pixels right of and below the frame's centre, and nearness to the camera."""
    seen = points @ axes(view).T
    return seen * (DISTANCE / (DISTANCE - seen[..., 2:]))


def cast(points: np.ndarray, view: int) -> np.ndarray:
    """Return where the shadows of `points` fall on the ground."""
    light = lamp(view)
    return points - points[..., 2:] * (light / light[2])


def homography(view: int, source_size: int, width: int, height: int) -> np.ndarray:
    """Map the pixels of a square picture of the ground, y upwards, to those of a frame."""
    middle = (source_size - 1) / 2
    to_ground = np.array([[1, 0, -middle], [0, -1, middle], [0, 0, 1]])
    right, down, near = axes(view)
    to_view = np.array([[*right[:2], 0], [*down[:2], 0], [*-near[:2] / DISTANCE, 1]])
    to_frame = np.array([[1, 0, (width - 1) / 2], [0, 1, (height - 1) / 2], [0, 0, 1]])
    return to_frame @ to_view @ to_ground
