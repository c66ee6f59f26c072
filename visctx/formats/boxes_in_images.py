"""The boxes that a file of annotations or detections has in given image files."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import CORNERS, Boxes
from visctx.errors import InputError, some
from visctx.formats import megadetector
from visctx.formats.camera_traps.animals import read_animals_in
from visctx.formats.camera_traps.image_labels import has_box
from visctx.formats.csv_boxes import box_columns
from visctx.formats.image_files import files_of, in_upright_pixels, visible_boxes
from visctx.formats.names import ImageIndex, folders_agree
from visctx.formats.reading import annotation_format, read_detections, read_labels
from visctx.formats.tables import read_table

logger = logging.getLogger(__name__)


def read_boxes_in(
    source: Path, images: Sequence[Path], *, boxes_on: str | None, min_confidence: float | None
) -> Boxes:
    """Read the boxes in pixels. Of MegaDetector's, only the confident animals are read."""
    kind = annotation_format(source)
    if kind == megadetector.FORMAT:
        animals, with_animals = read_animals_in(source, images, min_confidence)
        return visible_boxes(in_upright_pixels(animals, with_animals))
    boxes = _read_any_boxes(source, kind, scored=min_confidence is not None)
    index, files = ImageIndex(boxes.image_names), dict[int, Path]()
    for path in images:
        k = index.find(path.absolute().as_posix())
        if k < 0 or not folders_agree(boxes.image_names[k], path.absolute()):
            continue
        if files.setdefault(k, path) != path:
            raise InputError(
                f"{files[k]} and {path} both fit the image {boxes.image_names[k]} of {source}. "
                "Give one folder at a time."
            )
    boxes = boxes.select(np.isin(boxes.image, list(files)) & ~boxes.crowd)
    if not len(boxes):
        raise InputError(
            f"{source} has no boxes in {some(images, 3)}. "
            f"Its images are {some(boxes.image_names, 3)}."
        )
    if min_confidence is not None:
        boxes = _at_least(boxes, min_confidence)
    boxes = in_upright_pixels(boxes.with_images(list(files)), list(files.values()), boxes_on)
    if without_boxes := sorted(set(images) - set(files_of(boxes))):
        logger.warning(f"{source} has no boxes in {some(without_boxes, 3)}.")
    return visible_boxes(boxes)


def _at_least(boxes: Boxes, min_confidence: float) -> Boxes:
    if boxes.score is None:
        raise InputError(f"{boxes.origin} has no scores. Leave out --min-confidence.")
    kept = boxes.score >= min_confidence
    if not kept.any():
        raise InputError(
            f"{boxes.origin} has no box with a score of at least {min_confidence:g} in these "
            f"images; the highest is {boxes.score.max():g}. Lower --min-confidence."
        )
    logger.info(f"Boxes with a score below {min_confidence:g} are left out: {(~kept).sum():,}.")
    return boxes.select(kept)


def _read_any_boxes(source: Path, kind: str | None, *, scored: bool) -> Boxes:
    """Read ground truth or detections, the latter first if `scored`. A CSV file needs no class."""
    if kind == "csv":
        table = read_table(source, ["image"])
        if "class" not in table:
            columns, layout = box_columns(table) or (CORNERS, "xyxy")
            return Boxes.from_arrays(
                table.text("image"),
                [""] * len(table),
                np.stack([table.numbers(name) for name in columns], axis=1),
                table.numbers("score") if scored and "score" in table else None,
                layout=layout,
                sources=(source,),
                line=np.array(table.lines),
            )
    if scored:
        with suppress(InputError):
            return read_detections(source)
    try:
        labels = read_labels(source)
        return replace(labels.select(has_box(labels)), whole_images=False)
    except InputError as error:
        with suppress(InputError):
            return read_detections(source)
        raise error from None
