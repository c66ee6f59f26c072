"""Small copies of photographs, for pages."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from visctx.formats.images import read_image

_SIDE = 320  # pixels
_MOST = 240  # on one page, which keeps it near 5 MB
_OUTLINE = (240, 228, 66)


def small_jpeg(pixels: np.ndarray, box: np.ndarray | None = None) -> bytes:
    """Shrink an image, and outline a box that is given in its pixels."""
    scale = _SIDE / max(pixels.shape[:2])
    size = [max(round(scale * side), 1) for side in pixels.shape[1::-1]]
    small, stream = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), io.BytesIO()
    if box is not None:
        near, far = np.rint(scale * box).astype(int).reshape(2, 2)
        cv2.rectangle(small, (near - 2).tolist(), (far + 1).tolist(), _OUTLINE, 1)
    Image.fromarray(small).save(stream, "JPEG", quality=85)
    return stream.getvalue()


class Photographs:
    """Gives a page the JPEG of each file that it asks for, until it has had enough."""

    def __init__(self) -> None:
        self._left = _MOST

    def __call__(self, file: Path | None) -> bytes | None:
        if not (file and self._left):
            return None
        self._left -= 1
        return small_jpeg(read_image(file))
