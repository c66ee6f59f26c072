"""Square windows around an object, under each of the three framings."""

import math

import cv2
import numpy as np

from visctx.errors import InputError

FRAMINGS = ("native", "box", "whole")
BOX_SIDE = 200  # pixels that a box's longer side takes up under the `box` framing


def check_framing(framing: str) -> str:
    if framing not in FRAMINGS:
        raise InputError(f"The framing {framing!r} is unknown. Choose {', '.join(FRAMINGS)}.")
    return framing


def visible_box(box: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Clip an (xmin, ymin, xmax, ymax) box to the image. NaN gives the whole image."""
    corner = np.array(image.shape[1::-1] * 2, float)
    return corner * (0, 0, 1, 1) if np.isnan(box).any() else np.clip(box, 0, corner)


def cut_window(
    image: np.ndarray, box: np.ndarray, framing: str, size: int, shift: int = 0
) -> np.ndarray:
    """Return the `size` x `size` window on a box, moved `shift` window pixels to the right.

    ``native`` keeps the image's scale, ``box`` rescales it until the box's longer side is 200
    pixels, and both fill what lies outside the image by reflection. ``whole`` stretches the box,
    or the image if the box is NaN, to the window. Size 0 gives the box's own pixels.
    """
    xmin, ymin, xmax, ymax = visible_box(box, image).tolist()
    if framing == "whole" or size == 0:
        inside = image[_pixels(ymin, ymax, image.shape[0]), _pixels(xmin, xmax, image.shape[1])]
        return _stretch(inside, size) if size else inside

    x, y = (xmin + xmax) / 2, (ymin + ymax) / 2
    scale = BOX_SIDE / max(xmax - xmin, ymax - ymin, 1) if framing == "box" else 1
    if scale != 1:
        reach = (size / 2 + abs(shift)) / scale + 3
        rows = _pixels(y - reach, y + reach, image.shape[0])
        columns = _pixels(x - reach, x + reach, image.shape[1])
        part = image[rows, columns]
        image = cv2.resize(
            part,
            None,
            fx=max(scale, 1 / part.shape[1]),
            fy=max(scale, 1 / part.shape[0]),
            interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC,
        )
        x, y = (x - columns.start) * scale, (y - rows.start) * scale
    return _reflected(image, _nearest(x - size / 2) + shift, _nearest(y - size / 2), size)


def _nearest(value: float) -> int:
    return math.floor(value + 0.5)


def _pixels(start: float, stop: float, length: int) -> slice:
    """Return the pixels that an interval touches on an axis of `length`: at least one."""
    first = min(max(math.floor(start), 0), length - 1)
    return slice(first, max(min(math.ceil(stop), length), first + 1))


def _stretch(image: np.ndarray, size: int) -> np.ndarray:
    # Area averaging is the antialiased way down, but a blocky way up.
    small = (min(image.shape[1], size), min(image.shape[0], size))
    image = cv2.resize(image, small, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_CUBIC)


def _reflected(image: np.ndarray, left: int, top: int, size: int) -> np.ndarray:
    """Return a square of the image, filled by reflection where it reaches past the edge."""
    height, width = image.shape[:2]
    if min(left, top) >= 0 and left + size <= width and top + size <= height:
        return image[top : top + size, left : left + size]
    # Keep as much of the image as a reflection can reach.
    y = min(max(top - size, 0), max(height - size, 0))
    x = min(max(left - size, 0), max(width - size, 0))
    part = image[y : max(top + size, size - top), x : max(left + size, size - left)]
    top, left = top - y, left - x
    below, right = max(top + size - part.shape[0], 0), max(left + size - part.shape[1], 0)
    padded = cv2.copyMakeBorder(part, max(-top, 0), below, max(-left, 0), right, cv2.BORDER_REFLECT)
    return padded[max(top, 0) : max(top, 0) + size, max(left, 0) : max(left, 0) + size]
