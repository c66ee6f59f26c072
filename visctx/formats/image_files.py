"""Tie a table of boxes to its image files: find them, and fit the boxes to their pixels."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import MAX_RELATIVE, Boxes
from visctx.annotations.masks import outline_mask, run_lengths
from visctx.errors import InputError, some
from visctx.formats.images import list_images, read_header
from visctx.formats.names import ImageIndex, folders_agree
from visctx.formats.orientation import upright_view

logger = logging.getLogger(__name__)


def boxes_in_files(
    files: Sequence[Path], labels: Sequence[str], xyxy: np.ndarray | None = None, **fields: Any
) -> Boxes:
    """Build a table from one image file and one label per row.

    Without `xyxy`, each object is its whole image. `fields` sets other attributes of `Boxes`.
    """
    boxes = Boxes.from_arrays(
        files,
        labels,
        np.full((len(files), 4), np.nan) if xyxy is None else xyxy,
        whole_images=xyxy is None,
        **fields,
    )
    return replace(boxes, image_files=tuple(map(Path, boxes.image_names)))


def files_of(boxes: Boxes) -> list[Path]:
    """Return each row's image file. Every image that has a box must have been found."""
    files: Any = boxes.image_files
    return [files[image] for image in boxes.image]


def locate(names: Sequence[str], roots: Sequence[Path], places: Sequence[str]) -> list[Path]:
    """Find each named image below the first root that has it, by its path or else by its name.

    `places` says where each name was read, for the message about a missing image.
    """
    found: dict[str, Path] = {}
    for root in roots:
        for name in set(names) - set(found):
            if (path := root / name.replace("\\", "/")).is_file():
                found[name] = path
    for root in roots:
        if missing := set(names) - set(found):
            paths = list_images(root)
            index = ImageIndex([path.relative_to(root).as_posix() for path in paths])
            for name in sorted(missing):
                try:
                    k = index.find(name)
                except InputError:
                    if Path(name).name == name:
                        raise
                    continue  # its own folder lacks it, and several others have its name
                if k >= 0 and folders_agree(name, paths[k].relative_to(root)):
                    found[name] = paths[k]
    if rows := [row for row, name in enumerate(names) if name not in found]:
        raise InputError(
            f"{places[rows[0]]}: the image {names[rows[0]]} is not in {roots[0]} "
            f"({len({names[row] for row in rows})} missing in all). Give the images' folder with "
            "--images, or restore them."
        )
    return [found[name] for name in names]


def in_upright_pixels(boxes: Boxes, files: Sequence[Path], boxes_on: str | None = None) -> Boxes:
    """Return the boxes and outlines in the pixels of each image as EXIF turns it.

    `files` has one path per entry of `boxes.image_names`. A size that the annotations state must
    be the file's, either upright or as it is stored. In the second case, `boxes_on` says whether
    the boxes were drawn on the "stored" or the "upright" image; by default, their places do.
    """
    headers = np.array([read_header(file) for file in files])
    sizes, orientations, stated = headers[:, :2], headers[:, 2], boxes.image_sizes
    mismatched = np.isfinite(stated).all(axis=1) & (stated != sizes).any(axis=1)
    unexplained = mismatched & ((orientations < 5) | (stated != sizes[:, ::-1]).any(axis=1))
    if unexplained.any():
        k = int(unexplained.argmax())
        raise InputError(
            f"{files[k]} is {sizes[k, 0]} x {sizes[k, 1]}, but "
            f"{boxes.image_sources[k] or boxes.origin} says {stated[k, 0]:g} x {stated[k, 1]:g}. "
            "Use the images that were annotated, or correct the size."
        )
    if boxes_on not in (None, "stored", "upright"):
        raise InputError(f"boxes_on is {boxes_on!r}. Give stored or upright.")
    boxes = replace(boxes.in_pixels(sizes), image_files=tuple(files))
    rows = np.flatnonzero(mismatched[boxes.image])
    if not len(rows) or (boxes_on or _drawn_on(boxes.select(rows))) == "upright":
        return boxes
    xyxy = boxes.xyxy.copy()
    masks: list[Any] = list(boxes.masks or [None] * len(boxes))
    for row in rows:
        size, orientation = sizes[boxes.image[row]], orientations[boxes.image[row]]
        xyxy[row] = np.sort(_upright(xyxy[row], size, orientation).reshape(2, 2), axis=0).ravel()
        try:
            masks[row] = _upright_outline(masks[row], size, orientation)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{boxes.place(int(row))}: the outline cannot be turned with its image ({error}). "
                "Correct or remove it."
            ) from error
    return replace(boxes, xyxy=xyxy, masks=tuple(masks))


def _drawn_on(boxes: Boxes) -> str:
    """Tell whether boxes with their images' stored sizes lie on the "stored" or "upright" pixels.

    One tool drew them all, and only in its own view do they all lie inside the image.
    """
    upright = boxes.image_sizes[boxes.image]
    outside_upright, outside_stored = (
        int((boxes.xyxy[:, 2:] > 1.02 * size).any(axis=1).sum())
        for size in (upright, upright[:, ::-1])
    )
    facts = (
        f"{boxes.origin} gives the stored size of images that have an EXIF rotation, such as "
        f"{files_of(boxes)[0]}."
    )
    if outside_stored > 10 * outside_upright:
        logger.info(f"{facts} The boxes fit only the upright images, and are kept as they are.")
        return "upright"
    if outside_stored and outside_upright <= 10 * outside_stored:
        raise InputError(
            f"{facts} {outside_stored} boxes fit only the upright images, and {outside_upright} "
            "only the stored ones. Say where they were drawn, with --boxes-on upright or stored."
        )
    if not outside_upright:
        logger.warning(
            f"{facts} The boxes fit both ways, and are turned with the image. If they were drawn "
            "on the upright image, give --boxes-on upright."
        )
    return "stored"


def _upright_outline(outline: Any, size: np.ndarray, orientation: int) -> Any:
    """Turn polygons or run lengths as `_upright` turns points."""
    if isinstance(outline, dict):
        stored = outline_mask(outline, height=int(size[0]), width=int(size[1]))
        return run_lengths(upright_view(stored, orientation))
    return [_upright(ring, size, orientation).tolist() for ring in outline or ()] or None


def _upright(points: np.ndarray, size: np.ndarray, orientation: int) -> np.ndarray:
    """Move stored (x, y) pairs into the upright image of `size`, for the orientations 5 to 8."""
    swapped = np.reshape(points, (-1, 2))[:, ::-1]
    mirrored = np.array([orientation in (6, 7), orientation in (7, 8)])
    return np.where(mirrored, size - swapped, swapped).ravel()


def visible_boxes(boxes: Boxes) -> Boxes:
    """Drop the boxes that show nothing of their image. `boxes.image_sizes` must be known."""
    if (swapped := (boxes.extent < 0).any(axis=1)).any():
        raise InputError(
            f"{boxes.place(int(swapped.argmax()))}: the box has a negative size. Boxes are read as "
            "xmin, ymin, xmax, ymax; name the columns width and height if they are sizes."
        )
    far_corner = np.tile(boxes.image_sizes[boxes.image], 2)
    if boxes.xyxy.max() <= MAX_RELATIVE:
        boxes = replace(boxes, xyxy=boxes.xyxy * far_corner, area=np.empty(0))
    visible = np.clip(boxes.xyxy, 0, far_corner)
    empty = (visible[:, 2:] <= visible[:, :2]).any(axis=1)
    places = [boxes.place(row) for row in np.flatnonzero(empty).tolist()]
    problem = f"{len(places)} of {len(boxes)} boxes are empty or lie outside their image"
    if empty.mean() > 0.5:
        raise InputError(
            f"{problem} (first: {places[0]}). Check that the images are the annotated ones, and "
            "that boxes are in pixels."
        )
    if places:
        logger.warning(f"{problem} and are left out: {some(places, 3)}.")
    return boxes.select(~empty)
