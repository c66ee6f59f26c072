"""Rows from annotation files, and boxes checked against the images that they lie in."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visctx.annotations.boxes import MAX_RELATIVE, Boxes
from visctx.datasets.dataset import CORNERS
from visctx.datasets.importing.sources import locate
from visctx.errors import InputError, some
from visctx.formats.csv_boxes import box_columns
from visctx.formats.images import read_header
from visctx.formats.names import ImageIndex, folders_agree
from visctx.formats.reading import annotation_format, read_detections, read_truth
from visctx.formats.splits import declared_splits
from visctx.formats.tables import read_table

logger = logging.getLogger(__name__)


def from_annotations(source: Path, images: Path | None, *, own_split: bool) -> pd.DataFrame:
    """With `own_split`, the rows get the split that the source declares, if it has several."""
    truth = read_truth(source)
    if truth.crowd.any():
        logger.info(f"{truth.crowd.sum()} crowd or DontCare regions are left out.")
    truth = truth.select(~truth.crowd)
    if not len(truth):
        raise InputError(f"{source} has no objects. Give annotations with boxes.")
    splits = np.array(declared_splits(truth))[truth.image] if own_split else np.empty(0, str)
    own_split = len(set(splits) - {""}) > 1
    if own_split and (unlisted := splits == "").any():
        names = some(dict.fromkeys(truth.image_names[k] for k in truth.image[unlisted]), 3)
        logger.warning(
            f"{unlisted.sum()} objects are in none of the splits of {source}, and are left out: "
            f"{names}. To use them, split anew with --test-fraction."
        )
        truth, splits = truth.select(~unlisted), splits[~unlisted]
    root = source if source.is_dir() else source.parent
    beside = [root.parent / name for name in ("images", "JPEGImages", source.stem.split("_")[-1])]
    roots = [images] if images else [root, *(folder for folder in beside if folder.is_dir())]
    files = {k: None if images else truth.image_files[k] for k in np.unique(truth.image).tolist()}
    unknown = [k for k, file in files.items() if file is None]
    places = [str(truth.image_sources[k] or source) for k in unknown]
    located = locate([truth.image_names[k] for k in unknown], roots, places)
    table = boxes_table(truth, {**files, **dict(zip(unknown, located, strict=True))})
    return table.assign(split=splits) if own_split else table


def boxes_in(source: Path, images: Sequence[Path]) -> tuple[list[Path], np.ndarray]:
    """The boxes that a file has in these images, and the image of each. Classes play no part."""
    boxes = _read_places(source)
    index, files = ImageIndex(boxes.image_names), dict[int, Path]()
    for path in images:
        number = index.find(path.absolute().as_posix())
        if number < 0 or not folders_agree(boxes.image_names[number], path.absolute()):
            continue
        if files.setdefault(number, path) != path:
            raise InputError(
                f"{files[number]} and {path} both fit the image {boxes.image_names[number]} of "
                f"{source}. Give one folder at a time."
            )
    boxes = boxes.select(np.isin(boxes.image, list(files)) & ~boxes.crowd)
    if not len(boxes):
        raise InputError(
            f"{source} has no boxes in {some(images, 3)}. "
            f"Its images are {some(boxes.image_names, 3)}."
        )
    table = boxes_table(boxes, files)
    if bare := sorted(set(images) - set(table["path"])):
        logger.warning(f"{source} has no boxes in {some(bare, 3)}.")
    sizes = {path: read_header(path)[:2] for path in set(table["path"])}
    table = usable_boxes(table, np.array([sizes[path] for path in table["path"]]))
    return table["path"].tolist(), table[CORNERS].to_numpy()


def _read_places(source: Path) -> Boxes:
    """True boxes or detections. A CSV file needs no class column."""
    if annotation_format(source) == "csv":
        cells = read_table(source, ["image"])
        if "class" not in cells:
            found = box_columns(cells) or (tuple(CORNERS), "xyxy")
            values = np.stack([cells.numbers(name) for name in found[0]], axis=1)
            place: dict[str, Any] = {"sources": (source,), "line": np.array(cells.lines)}
            images = cells.text("image")
            return Boxes.from_arrays(images, [""] * len(cells), values, layout=found[1], **place)
    try:
        return read_truth(source)
    except InputError as error:
        with suppress(InputError):
            return read_detections(source)
        raise error from None


def boxes_table(boxes: Boxes, files: dict) -> pd.DataFrame:
    """One row per box, in the pixels of the upright image. `files` maps image numbers to paths."""
    headers = np.ones((len(boxes.image_names), 3), int)
    for k, file in files.items():
        headers[k] = read_header(file)
    stated = boxes.image_sizes
    boxes = boxes.in_pixels(headers[:, :2]) if boxes.relative else boxes
    xyxy = boxes.xyxy.copy()
    outlines: list[Any] = list(boxes.masks or [None] * len(boxes))
    for k, file in files.items():
        size, orientation = headers[k, :2], headers[k, 2]
        if not np.isfinite(stated[k]).all() or (stated[k] == size).all():
            continue
        if orientation < 5 or (stated[k] != size[::-1]).any():
            raise InputError(
                f"{file} is {size[0]} x {size[1]}, but {boxes.image_sources[k] or boxes.origin} "
                f"says {stated[k, 0]:g} x {stated[k, 1]:g}. Use the images that were annotated, "
                "or correct the size."
            )
        # The annotator saw the pixels as they are stored, not turned as the EXIF data asks.
        for row in np.flatnonzero(boxes.image == k):
            corners = _upright(xyxy[row], size, orientation).reshape(2, 2)
            xyxy[row] = np.sort(corners, axis=0).ravel()
            rings = outlines[row] if isinstance(outlines[row], list) else []
            outlines[row] = [_upright(ring, size, orientation).tolist() for ring in rings] or None
    table = pd.DataFrame(
        {
            "path": [files[k] for k in boxes.image],
            "label": [boxes.class_names[k] for k in boxes.label],
            "place": [boxes.place(row) for row in range(len(boxes))],
            "outline": pd.Series(outlines, dtype=object),
        }
    )
    table[CORNERS] = xyxy
    return table


def _upright(points: np.ndarray, size: np.ndarray, orientation: int) -> np.ndarray:
    """Stored (x, y) pairs in the upright image of `size`, for the orientations 5 to 8."""
    swapped = np.reshape(points, (-1, 2))[:, ::-1]
    mirrored = np.array([orientation in (6, 7), orientation in (7, 8)])
    return np.where(mirrored, size - swapped, swapped).ravel()


def usable_boxes(table: pd.DataFrame, sizes: np.ndarray) -> pd.DataFrame:
    """Drop the boxes that show nothing of their image. `sizes` has each row's width and height."""
    xyxy = table[CORNERS].to_numpy(float)
    if (swapped := (xyxy[:, 2:] < xyxy[:, :2]).any(axis=1)).any():
        raise InputError(
            f"{table['place'][swapped].iloc[0]}: the box has a negative size. Boxes are read as "
            "xmin, ymin, xmax, ymax; name the columns width and height if they are sizes."
        )
    if xyxy.max() <= MAX_RELATIVE:
        xyxy = xyxy * np.tile(sizes, 2)
    visible = np.clip(xyxy, 0, np.tile(sizes, 2))
    empty = (visible[:, 2:] <= visible[:, :2]).any(axis=1)
    problem = f"{empty.sum()} of {len(table)} boxes are empty or lie outside their image"
    if empty.mean() > 0.5:
        raise InputError(
            f"{problem} (first: {table['place'][empty].iloc[0]}). Check that the images are the "
            "annotated ones, and that boxes are in pixels."
        )
    if empty.any():
        logger.warning(f"{problem} and are left out: {some(table['place'][empty], 3)}.")
    table = table.assign(**dict(zip(CORNERS, xyxy.T, strict=True)))
    return table[~empty].reset_index(drop=True)
