"""The 24 views: a scene on a turntable, under three fixed cameras and one fixed light.

Scene coordinates are pixels of the top view: x is the vehicle's heading and z is up.
"""

import numpy as np

CAMERAS = ((0.0, 0.0), (22.0, 15.0), (36.0, -15.0))  # tilt from the vertical and bearing, degrees
ROTATIONS = 8
VIEWS = len(CAMERAS) * ROTATIONS
DISTANCE = 2400.0  # from each camera to the centre of the scene
_LIGHT = np.array([-0.36, 0.26, 0.9])  # points towards the light


def rotation_about_z(degrees: float) -> np.ndarray:
    """Return the matrix of a rotation about the vertical axis."""
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])


def _turntable(view: int) -> np.ndarray:
    return rotation_about_z(view % ROTATIONS * 360 / ROTATIONS)


def axes(view: int) -> np.ndarray:
    """Return as rows the directions right, down and towards the camera."""
    tilt, bearing = CAMERAS[view // ROTATIONS]
    c, s = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    tilted = np.array([[1, 0, 0], [0, -c, -s], [0, -s, c]])
    return tilted @ rotation_about_z(bearing) @ _turntable(view)


def light_direction(view: int) -> np.ndarray:
    """Return the unit vector towards the light."""
    return _LIGHT / np.linalg.norm(_LIGHT) @ _turntable(view)


def project(points: np.ndarray, view: int) -> np.ndarray:
    """Project points in perspective.

    The three coordinates of the result are the pixels right of the image's centre, the pixels below
    it, and the nearness, which grows towards the camera.
    """
    in_camera = points @ axes(view).T
    return in_camera * (DISTANCE / (DISTANCE - in_camera[..., 2:]))


def shadow_points(points: np.ndarray, view: int) -> np.ndarray:
    """Return where the shadows of `points` fall on the ground."""
    light = light_direction(view)
    return points - points[..., 2:] * (light / light[2])


def homography(view: int, source_size: int, width: int, height: int) -> np.ndarray:
    """Return the homography from a square top view of the ground to the camera's image."""
    middle = (source_size - 1) / 2
    to_ground = np.array([[1, 0, -middle], [0, -1, middle], [0, 0, 1]])
    right, down, near = axes(view)
    to_view = np.array([[*right[:2], 0], [*down[:2], 0], [*-near[:2] / DISTANCE, 1]])
    to_image = np.array([[1, 0, (width - 1) / 2], [0, 1, (height - 1) / 2], [0, 0, 1]])
    return to_image @ to_view @ to_ground
