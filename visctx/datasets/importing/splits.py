"""Groups and splits of imported rows. Nothing that is tested may also be learned."""

import logging
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from visctx.datasets import design
from visctx.datasets.dataset import TEST, TRAIN
from visctx.errors import InputError, some
from visctx.formats.images import read_image
from visctx.formats.names import ImageIndex, folders_agree
from visctx.formats.splits import VALIDATION
from visctx.formats.tables import read_groups
from visctx.metrics.folds import assign_parts

logger = logging.getLogger(__name__)

_PLAIN_DETAIL = 1.0  # grey levels of detail at the scale of a few pixels, on an even surface


def groups_from_file(path: Path, files: Sequence[Path]) -> list[str]:
    """Each file's group, or the empty text where the table does not list it."""
    listed, distinct = read_groups(path), list(dict.fromkeys(files))
    index, found = ImageIndex([file.absolute().as_posix() for file in distinct]), {}
    for name, group in listed.items():
        if (k := index.find(name)) >= 0 and folders_agree(name, distinct[k].absolute()):
            found[distinct[k]] = group
    if not found:
        raise InputError(
            f"{path} names none of the images. It has {some(listed, 3)}; the images are "
            f"{some((file.name for file in distinct), 3)}."
        )
    if unlisted := [file.name for file in distinct if file not in found]:
        logger.warning(f"{path} does not list {some(unlisted, 3)}. Each is a group of its own.")
    return [found.get(file, "") for file in files]


def random_split(table: pd.DataFrame, test_fraction: float, seed: int) -> np.ndarray:
    if not 0 <= test_fraction <= 1:
        raise InputError(f"The test fraction is {test_fraction}. Give one from 0 to 1, as 0.2.")
    if test_fraction in (0, 1):
        return np.full(len(table), TEST if test_fraction else TRAIN)
    parts = assign_parts(table["label"], table["group"], [1 - test_fraction, test_fraction], seed)
    return np.array([TRAIN, TEST])[parts]


def given_split(table: pd.DataFrame) -> np.ndarray:
    """The source's own split, with each group moved whole into the earliest split that it is in."""
    order = [TRAIN, VALIDATION, TEST]
    if unknown := set(table["split"]) - set(order):
        raise InputError(f"The split '{min(unknown)}' needs the columns item and background.")
    rank = table["split"].map(order.index)
    earliest = rank.groupby(table["group"]).transform("min")
    if (moved := rank != earliest).any():
        logger.warning(
            f"{moved.sum()} held-out rows share a photograph, a file's content or a group with an "
            f"earlier split, and move there: {some(dict.fromkeys(table['path'][moved]), 3)}."
        )
    if TEST not in set(table["split"]):
        order[1] = TEST
    return np.array(order)[earliest]


def background_kinds(table: pd.DataFrame, uniform: Sequence[str] | None) -> np.ndarray:
    """``uniform`` or ``context`` per row: as listed, as in the manifest, or by the look of it."""
    if uniform is None and "background_kind" in table:
        kinds = table["background_kind"].str.lower()
        if (odd := ~kinds.isin([design.CONTEXT, design.UNIFORM])).any():
            raise InputError(
                f"{table['place'][odd].iloc[0]}: background_kind must be context or uniform."
            )
        return kinds.to_numpy()
    if uniform is None:
        uniform = [
            str(name)
            for name, paths in table.groupby("background")["path"]
            if np.median([_detail(path) for path in paths.iloc[:: len(paths) // 3 + 1]])
            < _PLAIN_DETAIL
        ]
        logger.info(
            f"These backgrounds look uniform: {some(uniform, 12)}. "
            "If that is wrong, list the uniform ones with --uniform."
        )
    elif unknown := set(uniform) - set(table["background"]):
        raise InputError(
            f"--uniform names {some(sorted(unknown))}, but the backgrounds are "
            f"{some(sorted(set(table['background'])), 12)}."
        )
    return np.where(table["background"].isin(uniform), design.UNIFORM, design.CONTEXT)


def _detail(path: Path) -> float:
    """The upper quartile of fine contrast, which an object in the middle does not reach."""
    grey = read_image(path).mean(axis=2, dtype=np.float32)
    small = cv2.resize(grey, (160, 120), interpolation=cv2.INTER_AREA)
    contrast = np.abs(small - cv2.GaussianBlur(small, (0, 0), 2))
    contrast[30:90, 40:120] = np.nan
    return float(np.nanpercentile(contrast, 75))


def study_split(table: pd.DataFrame, seed: int) -> np.ndarray:
    """Learn half of each class's items, half of its maps and half of the flat colours."""
    items = assign_parts(table["label"], table["group"], [0.5, 0.5], seed)
    strata = table["label"] + "/" + table["background_kind"]
    backgrounds = assign_parts(strata, table["background"], [0.5, 0.5], seed)
    return design.split_of(items == 0, backgrounds == 0)


def check_study(table: pd.DataFrame, where: Path) -> None:
    """Refuse four splits in which a new item or a new background also occurs in training."""
    new = {"item": design.LEARNED_BACKGROUND, "background": design.LEARNED_ITEM}
    for column, split in (*new.items(), ("group", new["item"])):
        learned = set(table[column][table["split"] == TRAIN])
        tested = set(table[column][table["split"].isin([split, design.ALL_NEW])])
        if both := sorted(learned & tested):
            raise InputError(
                f"{where}: the {column} {some(both, 3)} is in 'train', and also in '{split}' or "
                f"'{design.ALL_NEW}', where it must be new. Correct the splits, or import "
                "without them."
            )
