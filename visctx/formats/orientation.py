"""The eight EXIF orientations, applied to PIL images and to arrays."""

import numpy as np
from PIL import Image

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def upright_image(image: Image.Image, orientation: int) -> Image.Image:
    """Turn an image upright. `ImageOps.exif_transpose` also rewrites tags, which can fail."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def upright_view(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return an upright view of stored pixels."""
    pixels = pixels.swapaxes(0, 1) if orientation >= 5 else pixels
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across]


def stored_view(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo `upright_view`. All but the two quarter turns are their own inverse."""
    return upright_view(pixels, {6: 8, 8: 6}.get(orientation, orientation))
