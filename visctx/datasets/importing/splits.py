"""The splits of imported rows. Nothing that is tested may also be learned."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import TEST, TRAIN, VALIDATION
from visctx.datasets.design import CONTEXT, UNIFORM, split_of
from visctx.errors import InputError, some
from visctx.formats.image_files import files_of
from visctx.formats.images import read_image
from visctx.metrics.folds import assign_parts

logger = logging.getLogger(__name__)

_UNIFORM_CONTRAST = 1.0  # grey levels; a background with less fine contrast counts as uniform


def random_split(boxes: Boxes, test_fraction: float, seed: int) -> np.ndarray:
    """Hold out whole groups that make up about `test_fraction` of every class."""
    if not 0 <= test_fraction <= 1:
        raise InputError(f"The test fraction is {test_fraction}. Give one from 0 to 1, as 0.2.")
    if test_fraction in (0, 1):
        return np.full(len(boxes), TEST if test_fraction else TRAIN)
    parts = assign_parts(boxes.labels, boxes.groups, [1 - test_fraction, test_fraction], seed)
    return np.array([TRAIN, TEST])[parts]


def given_split(boxes: Boxes) -> np.ndarray:
    """Return the source's own split, with each group moved whole into the earliest that it is in.

    A validation split becomes the test split if there is no other.
    """
    order, given = [TRAIN, VALIDATION, TEST], boxes.columns["split"]
    if unknown := set(given) - set(order):
        raise InputError(f"The split '{min(unknown)}' needs the columns item and background.")
    rank = pd.Series(given).map(order.index)
    earliest = rank.groupby(boxes.groups).transform("min")
    moved = (rank != earliest).to_numpy()
    files = some(dict.fromkeys(files_of(boxes.select(moved))), 3)
    if earliest.max() < rank.max():
        raise InputError(
            f"Every row of '{order[rank.max()]}' in {boxes.origin} shares a group with an earlier "
            f"split, such as {files}, so none would be left to test on. Give --test-fraction 0.2 "
            "to split by groups anew, or --groups none to keep the source's split."
        )
    if moved.any():
        logger.warning(
            f"{moved.sum()} held-out rows are copies of images in an earlier split, or share a "
            f"group with them, and move there: {files}."
        )
    if TEST not in set(given):
        order[1] = TEST
    return np.array(order)[earliest]


def background_kinds(boxes: Boxes, uniform: Sequence[str] | None) -> np.ndarray:
    """Return ``uniform`` or ``context`` for each row.

    The list `uniform` decides if it is given, then the source's own column, then the pixels.
    """
    backgrounds = pd.Series(boxes.columns["background"])
    if uniform is None and "background_kind" in boxes.columns:
        kinds = np.array([kind.lower() for kind in boxes.columns["background_kind"]])
        if (unknown := ~np.isin(kinds, [CONTEXT, UNIFORM])).any():
            place = boxes.place(int(unknown.argmax()))
            raise InputError(f"{place}: background_kind must be context or uniform.")
        return kinds
    if uniform is None:
        uniform = [
            str(name)
            for name, files in pd.Series(files_of(boxes)).groupby(backgrounds)
            if np.median([_fine_contrast(file) for file in files.iloc[:: len(files) // 3 + 1]])
            < _UNIFORM_CONTRAST
        ]
        logger.info(
            f"These backgrounds look uniform: {some(uniform, 12)}. "
            "If that is wrong, list the uniform ones with --uniform."
        )
    elif absent := set(uniform) - set(backgrounds):
        raise InputError(
            f"--uniform names {some(sorted(absent))}, but the backgrounds are "
            f"{some(sorted(set(backgrounds)), 12)}."
        )
    return np.where(backgrounds.isin(uniform), UNIFORM, CONTEXT)


def _fine_contrast(path: Path) -> float:
    """Return the upper quartile of local contrast outside the middle, where the object stands."""
    grey = read_image(path).mean(axis=2, dtype=np.float32)
    small = cv2.resize(grey, (160, 120), interpolation=cv2.INTER_AREA)
    contrast = np.abs(small - cv2.GaussianBlur(small, (0, 0), 2))
    contrast[30:90, 40:120] = np.nan
    return float(np.nanpercentile(contrast, 75))


def study_split(boxes: Boxes, seed: int) -> np.ndarray:
    """Learn half of each class's items, half of its maps and half of the flat colours."""
    items = assign_parts(boxes.labels, boxes.groups, [0.5, 0.5], seed)
    strata = boxes.labels + "/" + boxes.columns["background_kind"]
    backgrounds = assign_parts(strata, boxes.columns["background"], [0.5, 0.5], seed)
    return split_of(items == 0, backgrounds == 0)
