"""Memory for decoding image files, which threads share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any

from PIL import Image

from visctx.backend import memory
from visctx.formats.image_errors import FORMATS, MAX_PIXELS

_BYTES_PER_PIXEL = 10  # Pillow's four, and two copies of three on the way to an array
_FIX = "shrink the image or cut it into tiles"
_BUDGET = memory.Budget()


def room_to_decode(image: Any) -> AbstractContextManager:
    """Return the context in which a thread loads an `ImageSource` and uses its pixels.

    Threads wait their turn with images too large to decode side by side.
    """
    need, task = _need(image)
    return _BUDGET.reserve(need, task=task, fix=_FIX)


def check_decodable(images: Iterable[Any]) -> None:
    """Refuse, before any work starts, an `ImageSource` too large for the memory."""
    if memory.tightest_limit().spare < _BYTES_PER_PIXEL * MAX_PIXELS:
        for need, task in map(_need, images):
            memory.require(need, task=task, fix=_FIX)


def most_decoding_bytes(images: Iterable[Any]) -> int:
    """Return the memory that decoding the largest of these images takes."""
    return max((need for need, _ in map(_need, images)), default=0)


def _need(image: Any) -> tuple[int, str]:
    """Return the bytes that decoding takes, from the file's header, and the task in words."""
    width = height = 0
    if path := getattr(image, "path", None):
        Image.init()
        known = [name for name in FORMATS if name in Image.OPEN]
        # Whatever is wrong with the file is reported when it is loaded.
        with suppress(Exception), Image.open(path, formats=known) as header:
            width, height = header.size
    need = _BYTES_PER_PIXEL * width * height if width * height <= MAX_PIXELS else 0
    return need, f"Decoding {image.name}, of {width:,} x {height:,} pixels,"
