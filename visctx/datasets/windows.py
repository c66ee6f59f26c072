"""Square windows around an object, under each of the three framings."""

import math

import cv2
import numpy as np

from visctx.errors import InputError

FRAMINGS = ("native", "box", "whole")
BOX_SIDE = 200  # pixels that a box's longer side takes up under the `box` framing
OBJECT_WINDOW = (
    256  # pixels; it holds the object under `box`, and under `native` if there is no box
)

#: The one colour of everything that is blanked, or lies outside the image.
BLANK = (128, 128, 128)
#: What fills a window outside the image. Only models and dictionaries of format version 1 reflect.
GREY, REFLECTION = "grey", "reflection"


def check_framing(framing: str) -> str:
    if framing not in FRAMINGS:
        raise InputError(f"The framing {framing!r} is unknown. Choose {', '.join(FRAMINGS)}.")
    return framing


def visible_box(box: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Clip an (xmin, ymin, xmax, ymax) box to the image. NaN gives the whole image."""
    corner = np.array(image.shape[1::-1] * 2, float)
    return corner * (0, 0, 1, 1) if np.isnan(box).any() else np.clip(box, 0, corner)


def cut_window(
    image: np.ndarray,
    box: np.ndarray,
    framing: str,
    size: int,
    shift: int = 0,
    *,
    fill: str = GREY,
    blank_object: bool = False,
) -> np.ndarray:
    """Return the `size` x `size` window on a box, moved `shift` window pixels to the right.

    ``native`` keeps the image's scale, ``box`` rescales it until the box's longer side is 200
    pixels, and both `fill` what lies outside the image. ``whole`` stretches the box, or the image
    if the box is NaN, to the window. Size 0 gives the box's own pixels.

    `blank_object` paints over the square of `object_region`. That is done before any rescaling,
    which would smear the object into its surround. Under ``box``, the hole is then widened to
    `OBJECT_WINDOW`.
    """
    xmin, ymin, xmax, ymax = visible_box(box, image).tolist()
    if framing == "whole" or size == 0:
        inside = image[
            touched_pixels(ymin, ymax, image.shape[0]), touched_pixels(xmin, xmax, image.shape[1])
        ]
        inside = np.full_like(inside, BLANK) if blank_object else inside
        return _stretch(inside, size) if size else inside

    x, y = (xmin + xmax) / 2, (ymin + ymax) / 2
    scale = _scale(xmax - xmin, ymax - ymin, framing)
    reach = (size / 2 + abs(shift)) / scale + 3
    if scale != 1 or blank_object:
        rows = touched_pixels(y - reach, y + reach, image.shape[0])
        columns = touched_pixels(x - reach, x + reach, image.shape[1])
        hole = object_region(box, image, framing, square=True)
        image, x, y = image[rows, columns], x - columns.start, y - rows.start
    if blank_object:
        image = image.copy()
        image[_relative(hole[0], rows), _relative(hole[1], columns)] = BLANK
    if scale != 1:
        image = cv2.resize(
            image,
            None,
            fx=max(scale, 1 / image.shape[1]),
            fy=max(scale, 1 / image.shape[0]),
            interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC,
        )
    if blank_object and framing == "box":
        # Rescaling has blurred the hole's edge, by an amount that would tell the object's size.
        corner = np.array([_nearest(own * scale - OBJECT_WINDOW / 2) for own in (y, x)])
        image[tuple(map(slice, np.maximum(corner, 0), corner + OBJECT_WINDOW))] = BLANK
    left, top = _nearest(x * scale - size / 2) + shift, _nearest(y * scale - size / 2)
    if min(left, top) >= 0 and left + size <= image.shape[1] and top + size <= image.shape[0]:
        return image[top : top + size, left : left + size]
    return (_reflected if fill == REFLECTION else _on_grey)(image, left, top, size)


def object_region(
    box: np.ndarray, image: np.ndarray, framing: str, *, square: bool
) -> tuple[slice, slice]:
    """Return the rows and columns that an object's box, or the square around it, touches.

    A square hides an object best, since a hole of the box's shape would give its class away.
    """
    xmin, ymin, xmax, ymax = visible_box(box, image).tolist()
    x, y, width, height = (xmin + xmax) / 2, (ymin + ymax) / 2, xmax - xmin, ymax - ymin
    if framing == "native" and np.isnan(box).any():
        width = height = OBJECT_WINDOW
    elif square:
        width = height = max(width, height)
    rows = touched_pixels(y - height / 2, y + height / 2, image.shape[0])
    return rows, touched_pixels(x - width / 2, x + width / 2, image.shape[1])


def grey_outline(image: np.ndarray, box: np.ndarray, framing: str, size: int) -> list[float]:
    """Return what the grey of a window with its object blanked gives away, in window pixels.

    That is how far the window reaches past each edge of the image, and the side of the hole.
    """
    xmin, ymin, xmax, ymax = visible_box(box, image).tolist()
    x, y, scale = (xmin + xmax) / 2, (ymin + ymax) / 2, _scale(xmax - xmin, ymax - ymin, framing)
    to_edges = x, y, image.shape[1] - x, image.shape[0] - y
    is_fixed = framing == "box" or np.isnan(box).any()
    hole = OBJECT_WINDOW if is_fixed else max(xmax - xmin, ymax - ymin)
    return [*(max(size / 2 - scale * distance, 0) for distance in to_edges), min(hole, size)]


def _scale(width: float, height: float, framing: str) -> float:
    return BOX_SIDE / max(width, height, 1) if framing == "box" else 1


def _relative(part: slice, whole: slice) -> slice:
    return slice(max(part.start - whole.start, 0), max(part.stop - whole.start, 0))


def _nearest(value: float) -> int:
    return math.floor(value + 0.5)


def touched_pixels(start: float, stop: float, length: int) -> slice:
    """Return the pixels that an interval touches on an axis of `length`: at least one."""
    first = min(max(math.floor(start), 0), length - 1)
    return slice(first, max(min(math.ceil(stop), length), first + 1))


def _stretch(image: np.ndarray, size: int) -> np.ndarray:
    # Area averaging is the antialiased way down, but a blocky way up.
    small = (min(image.shape[1], size), min(image.shape[0], size))
    image = cv2.resize(image, small, interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_CUBIC)


def _on_grey(image: np.ndarray, left: int, top: int, size: int) -> np.ndarray:
    """Return a square that reaches past the image's edge, with `BLANK` outside."""
    window = np.full((size, size, 3), BLANK[0], np.uint8)
    inside = image[max(top, 0) : max(top + size, 0), max(left, 0) : max(left + size, 0)]
    y, x = max(-top, 0), max(-left, 0)
    window[y : y + inside.shape[0], x : x + inside.shape[1]] = inside
    return window


def _reflected(image: np.ndarray, left: int, top: int, size: int) -> np.ndarray:
    """Return a square that reaches past the image's edge, filled by reflection."""
    height, width = image.shape[:2]
    # Keep as much of the image as a reflection can reach.
    y = min(max(top - size, 0), max(height - size, 0))
    x = min(max(left - size, 0), max(width - size, 0))
    part = image[y : max(top + size, size - top), x : max(left + size, size - left)]
    top, left = top - y, left - x
    below, right = max(top + size - part.shape[0], 0), max(left + size - part.shape[1], 0)
    padded = cv2.copyMakeBorder(part, max(-top, 0), below, max(-left, 0), right, cv2.BORDER_REFLECT)
    return padded[max(top, 0) : max(top, 0) + size, max(left, 0) : max(left, 0) + size]
