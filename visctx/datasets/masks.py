"""Object masks: from COCO outlines, or from mask images that lie in a twin folder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from visctx.errors import InputError
from visctx.formats.images import list_images, read_image, read_opacity


def outline_mask(outline: Any, height: int, width: int) -> np.ndarray:
    """The boolean mask of a COCO segmentation: a list of flat polygons, or run lengths."""
    if isinstance(outline, dict):
        counts = outline["counts"]
        runs = _unpack_runs(counts) if isinstance(counts, str) else counts
        if sum(runs) != height * width or min(runs) < 0:
            raise InputError(f"A run-length mask does not fit its image, {width} x {height}.")
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    from skimage.draw import polygon

    mask = np.zeros((height, width), bool)
    for ring in outline:
        # A pixel is in if its centre is, which COCO puts at halves. OpenCV's fillPoly would add
        # every pixel that the outline touches.
        x, y = np.asarray_chkfinite(ring, float).reshape(-1, 2).T - 0.5
        mask[polygon(y, x, mask.shape)] = True
    return mask


def _unpack_runs(text: str) -> list[int]:
    """COCO's text form: signed groups of five bits, each run relative to the one two before it."""
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - 48 for character in text):
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            value -= 1 << bits if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


def read_mask(path: Path) -> np.ndarray:
    """True where a partly transparent image is opaque, or else where an image is bright."""
    opacity = read_opacity(path)
    if opacity is not None and opacity.min() < 128:
        return opacity >= 128
    levels = read_image(path).max(axis=2)
    return levels > levels.max() / 2


def find_masks(images: Sequence[Path], root: Path, folder: Path) -> list[Path | None]:
    """For ``root/a/x.jpg``, the file ``folder/a/x.png``, or one such as ``x-map.png`` there."""
    exact, suffixed = {}, defaultdict(list)
    for mask in list_images(folder):
        place = mask.parent.relative_to(folder)
        exact[place, mask.stem] = mask
        suffixed[place, re.sub(r"[-_. ][A-Za-z]+$", "", mask.stem)].append(mask)
    keys = [(image.parent.relative_to(root), image.stem) for image in images]
    return [
        exact.get(key) or (suffixed[key][0] if len(suffixed[key]) == 1 else None) for key in keys
    ]
