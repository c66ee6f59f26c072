"""Which images the detector ran on. Objects in the other images do not count as missed."""

import logging
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.names import ImageIndex
from visctx.formats.splits import declared_splits, read_list, split_named

logger = logging.getLogger(__name__)

# A detector that ran on all images rarely leaves a larger share without any detection.
_MAX_EMPTY_SHARE = 1 / 3


def named_images(truth: Boxes, index: ImageIndex, split: str | Path) -> np.ndarray:
    """Return a mask of the images that `split` names: "all", a declared split or a list file."""
    if split == "all":
        return np.ones(len(truth.image_names), bool)
    if Path(split).is_file():
        names = read_list(Path(split))
        # Only COCO lists its images without objects, so elsewhere a list may name more.
        found = np.array(index.find_all(names), dtype=np.int64)
        unknown = [name for name, image in zip(names, found, strict=True) if image < 0]
        if len(unknown) == len(names):
            raise InputError(
                f"{split} names none of the annotated images ({some(truth.image_names, 3)}). "
                f"It has {some(names, 3)}. Write one image per line."
            )
        if unknown:
            logger.warning("%s names images that are not annotated: %s.", split, some(unknown, 3))
        return np.isin(np.arange(len(truth.image_names)), found)
    splits = declared_splits(truth)
    wanted = split_named(str(split)) if str(split).isalpha() else None
    if wanted not in splits:
        declared = some(sorted(set(splits) - {""}))
        raise InputError(
            f"--split is '{split}', which is neither a file nor a split of {truth.origin} (it has "
            f"{declared}). Give one of those, a text file with one image per line, or all."
        )
    return np.array(splits) == wanted


def covered_images(truth: Boxes, detections: Boxes, image: np.ndarray) -> np.ndarray:
    """Return a mask of the images whose split has any result. `image` lists those with results."""
    reported = np.isin(np.arange(len(truth.image_names)), image)
    if reported.all() or not reported.any():
        return np.ones_like(reported)
    splits = np.array(declared_splits(truth))
    covered = np.isin(splits, splits[reported])
    if not covered.all():
        names, counts = np.unique(splits[~covered], return_counts=True)
        parts = [f"{n:,} in {name or 'no split'}" for name, n in zip(names, counts, strict=True)]
        logger.info(
            "Only %s images are scored, since the detector has no result for the others: %s. "
            "To count their objects as missed, give --split all.",
            f"{covered.sum():,}",
            some(parts),
        )
    # KITTI asks for a result file for every image, even an empty one.
    if detections.format == "kitti" and (~reported[covered]).mean() > _MAX_EMPTY_SHARE:
        raise InputError(
            f"{detections.origin} has results for {reported.sum():,} of the {covered.sum():,} "
            f"images in {truth.origin}. Give the list of those that the detector ran on with "
            "--split FILE, or --split all to count the others' objects as missed."
        )
    return covered


def warn_of_images_without_detections(truth: Boxes, detections: Boxes) -> None:
    empty = ~np.isin(np.unique(truth.image), detections.image)
    if not len(detections):
        logger.warning("There are no detections, so every object is missed and every AP is 0.")
    elif empty.mean() > _MAX_EMPTY_SHARE:
        logger.warning(
            "%d of the %d images with objects have no detection, and their objects count as "
            "missed. If the detector ran on only some, list those with --split FILE.",
            empty.sum(),
            len(empty),
        )
