"""An object's outline, as COCO polygons or run lengths, turned into a mask of pixels."""

from typing import Any

import numpy as np

from visctx.errors import InputError


def outline_mask(outline: Any, height: int, width: int) -> np.ndarray:
    """Return the boolean mask of a COCO segmentation: a list of flat polygons, or run lengths."""
    if isinstance(outline, dict):
        counts = outline["counts"]
        runs = _unpack_runs(counts) if isinstance(counts, str) else counts
        if sum(runs) != height * width or min(runs) < 0:
            raise InputError(f"A run-length mask does not fit its image, {width} x {height}.")
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    from skimage.draw import polygon

    mask = np.zeros((height, width), bool)
    for ring in outline:
        # A pixel belongs to the object if its centre does, and COCO puts centres at half-integers.
        # OpenCV's fillPoly would add every pixel that the outline touches.
        x, y = np.asarray_chkfinite(ring, float).reshape(-1, 2).T - 0.5
        mask[polygon(y, x, mask.shape)] = True
    return mask


def _unpack_runs(text: str) -> list[int]:
    """Decode COCO's compressed run lengths.

    Each character holds five bits of a signed number and a flag that more follow. From the fourth
    run on, the number is the difference from the run two places before.
    """
    runs: list[int] = []
    value = bits = 0
    for code in (ord(character) - 48 for character in text):
        value, bits = value | (code & 31) << bits, bits + 5
        if not code & 32:
            value -= 1 << bits if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
