"""Images and boxes as Python callers give them, checked and turned into samples."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from visctx.datasets.samples import ArrayImage, DeepPillowImage, FileImage, ImageSource, Samples
from visctx.datasets.windows import check_framing
from visctx.errors import InputError
from visctx.features.extractor import check_image
from visctx.formats.images import is_deep


def as_samples(given: Iterable[Any], framing: str) -> Samples:
    """Make samples from uint8 arrays, PIL images, paths, or pairs of one of these and a box.

    The framing ``auto`` is ``box`` if there is any box, and else ``whole``.
    """
    if isinstance(given, str | Path):
        raise InputError(f"The samples are one path, {given}. Put a single image in a list.")
    # A generator may yield one buffer again and again, so its images go by their content.
    is_lasting = isinstance(given, list | tuple | np.ndarray)
    sources: dict[Any, tuple[Any, ImageSource]] = {}  # keeps each image alive, and so its id unique
    images, boxes = [], []
    for k, sample in enumerate(given):
        is_pair = isinstance(sample, tuple | list) and len(sample) == 2
        image, box = sample if is_pair else (sample, None)
        key: Any = id(image) if is_lasting else None
        key = Path(image) if isinstance(image, str | Path) else key
        if key not in sources:
            source = _source(image, f"Image {k}", is_lasting=is_lasting)
            key = key or source.digest()
            sources.setdefault(key, (image, source))
        images.append(sources[key][1])
        boxes.append([np.nan] * 4 if box is None else _checked_box(box, k))
    xyxy = np.array(boxes, float).reshape(-1, 4)
    if framing == "auto":
        framing = "box" if np.isfinite(xyxy).any() else "whole"
    return Samples.of(images, xyxy, framing=check_framing(framing))


def with_boxes(images: Sequence[Any], boxes: Any) -> list[tuple[Any, Any]]:
    """Pair each image with its box, or a single image with each of the boxes."""
    boxes = [boxes] if len(boxes) and np.ndim(boxes[0]) == 0 else list(boxes)
    if len(images) == 1:
        return [(images[0], box) for box in boxes]
    if len(images) != len(boxes):
        raise InputError(
            f"There are {len(images)} images and {len(boxes)} boxes. Give one box per image, or "
            "one image with all its boxes."
        )
    return list(zip(images, boxes, strict=True))


def _source(image: Any, name: str, *, is_lasting: bool) -> ImageSource:
    if isinstance(image, str | Path):
        return FileImage(Path(image))
    if isinstance(image, Image.Image) and is_deep(image):
        return DeepPillowImage(image if is_lasting else image.copy(), name)
    pixels = check_image(image, 1, "a window", name)
    return ArrayImage(pixels if is_lasting else pixels.copy(), name)


def _checked_box(box: Any, sample: int) -> np.ndarray:
    corners = np.asarray(box, float)
    if corners.shape != (4,) or not (np.isfinite(corners).all() and all(corners[2:] > corners[:2])):
        raise InputError(
            f"Sample {sample} has the box {corners.tolist()}. Give (xmin, ymin, xmax, ymax) in "
            "pixels, with the maxima above the minima."
        )
    if corners.max() <= 1:
        raise InputError(f"Sample {sample} has a relative box, {corners.tolist()}. Give pixels.")
    return corners
