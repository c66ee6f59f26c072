"""An object's outline, as COCO polygons or run lengths, to and from a mask of pixels."""

from typing import Any

import numpy as np

from visctx.errors import InputError


def outline_mask(outline: Any, height: int, width: int) -> np.ndarray:
    """Return the boolean mask of a COCO segmentation: a list of flat polygons, or run lengths."""
    if isinstance(outline, dict):
        counts = outline["counts"]
        runs = _unpack_runs(counts) if isinstance(counts, str) else counts
        size = list(outline.get("size", (height, width)))
        if size != [height, width] or sum(runs) != height * width or min(runs) < 0:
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


def run_lengths(
    patch: np.ndarray, *, corner: tuple[int, int] = (0, 0), size: tuple[int, int] | None = None
) -> dict[str, Any]:
    """Return COCO's compressed run lengths of a boolean mask, which run down the columns.

    The mask may be a `patch` whose top left `corner`, (x, y), lies in an image of a larger `size`,
    (width, height).
    """
    width, height = map(int, size or patch.shape[::-1])
    x, y = np.nonzero(np.diff(patch.T, axis=1, prepend=False, append=False))
    edges, counts = np.unique((x + corner[0]) * height + y + corner[1], return_counts=True)
    # An edge occurs twice where a run goes on from the foot of a column to the top of the next.
    edges = edges[(counts == 1) & (edges < width * height)]
    runs = np.diff(edges, prepend=0, append=width * height).tolist()
    return {"size": [height, width], "counts": _pack_runs(runs)}


def _pack_runs(runs: list[int]) -> str:
    """Encode run lengths as `_unpack_runs` describes."""
    characters = []
    for position, run in enumerate(runs):
        value, more = run - (runs[position - 2] if position > 2 else 0), True
        while more:
            value, code = value >> 5, value & 31
            more = value != (-1 if code & 16 else 0)
            characters.append(chr(48 + code + 32 * more))
    return "".join(characters)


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
