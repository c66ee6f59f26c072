"""Masks that are stored as image files, in a folder laid out like the images' own."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visctx.formats.images import RANGE_BY_BIT_DEPTH, list_images, read_image, read_opacity


def read_mask(path: Path) -> np.ndarray:
    """Return True where a partly transparent image is opaque, or else where an image is bright."""
    opacity = read_opacity(path)
    if opacity is not None and opacity.min() < 128:
        return opacity >= 128
    # A robust range would take a thin mask for hot pixels.
    levels = read_image(path, RANGE_BY_BIT_DEPTH).max(axis=2)
    return levels > levels.max() / 2


def find_masks(images: Sequence[Path], root: Path, folder: Path) -> list[Path | None]:
    """Return each image's mask file, or None.

    The mask of ``root/a/x.jpg`` is ``folder/a/x.png``, or a file such as ``x-map.png`` there.
    """
    exact, suffixed = {}, defaultdict(list)
    for mask in list_images(folder):
        place = mask.parent.relative_to(folder)
        exact[place, mask.stem] = mask
        suffixed[place, re.sub(r"[-_. ][A-Za-z]+$", "", mask.stem)].append(mask)
    keys = [(image.parent.relative_to(root), image.stem) for image in images]
    return [
        exact.get(key) or (suffixed[key][0] if len(suffixed[key]) == 1 else None) for key in keys
    ]
