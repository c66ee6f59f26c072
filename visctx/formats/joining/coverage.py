"""Which images the detector ran on. Objects in the other images do not count as missed."""

from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.frames import FrameIndex
from visctx.formats.splits import declared_splits, read_list, split_named

#: The values of `split` that mean every image, and those for which the detector has a result.
ALL, DETECTED = "all", "detected"

# A detector that ran on all images rarely leaves a larger share without any detection.
MAX_EMPTY_SHARE = 1 / 3


def named_images(truth: Boxes, index: FrameIndex, split: str | Path) -> np.ndarray:
    """Return a mask of the images that `split` names: "all", a declared split or a list file."""
    if split == ALL:
        return np.ones(len(truth.image_names), bool)
    if Path(split).is_file():
        names = read_list(Path(split))
        # Only COCO lists its images without objects, so elsewhere a list may name more.
        found = index.find_all(names)
        unknown = [name for name, image in zip(names, found, strict=True) if image < 0]
        if len(unknown) == len(names):
            raise InputError(
                f"{split} names none of the annotated images ({some(truth.image_names, 3)}). "
                f"It has {some(names, 3)}. Write one image per line."
            )
        if unknown:
            notices.warn(f"{split} names images that are not annotated: {some(unknown, 3)}.")
        return np.isin(np.arange(len(truth.image_names)), found)
    splits = declared_splits(truth)
    wanted = split_named(str(split)) if str(split).isalpha() else None
    if wanted not in splits:
        declared = some(sorted(set(splits) - {""}))
        raise InputError(
            f"--split is '{split}', which is neither a file nor a split of {truth.origin} (it has "
            f"{declared}). Give one of those, a text file with one image per line, {DETECTED} "
            f"or {ALL}."
        )
    return np.array(splits) == wanted


def covered_images(truth: Boxes, reported: np.ndarray) -> np.ndarray:
    """Return a mask of the images whose split has any of the `reported` ones."""
    if reported.all() or not reported.any():
        return np.ones_like(reported)
    splits = np.array(declared_splits(truth))
    covered = np.isin(splits, splits[reported])
    if not covered.all():
        names, counts = np.unique(splits[~covered], return_counts=True)
        parts = [f"{n:,} in {name or 'no split'}" for name, n in zip(names, counts, strict=True)]
        notices.note(
            f"Only {covered.sum():,} images are scored, since the detector has no result for the "
            f"others: {some(parts)}. To count their objects as missed, give --split all."
        )
    return covered


def option_for(truth: Boxes, kept: np.ndarray) -> str:
    """Return the value of --split that picks exactly the `kept` images."""
    if kept.all():
        return ALL
    names = set(np.array(declared_splits(truth))[kept].tolist())
    return names.pop() if len(names) == 1 and "" not in names else "FILE, listing them all,"


def warn_of_images_without_detections(truth: Boxes, detections: Boxes) -> None:
    empty = ~np.isin(np.flatnonzero(np.bincount(truth.image)), detections.image)
    if not len(detections):
        notices.warn("There are no detections, so every object is missed and every AP is 0.")
    elif empty.mean() > MAX_EMPTY_SHARE:
        notices.warn(
            f"{empty.sum():,} of the {len(empty):,} images with objects have no detection, and "
            "their objects count as missed. If the detector ran on only some, list those with "
            "--split FILE."
        )
