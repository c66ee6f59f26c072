"""A user's manifest: a CSV file with one labelled object per row."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import STUDY_SPLITS
from visctx.errors import InputError
from visctx.formats.csv_boxes import box_columns
from visctx.formats.extra_columns import extra_columns
from visctx.formats.frames import origin_key
from visctx.formats.grouping.components import components, links_by_key
from visctx.formats.image_files import boxes_in_files, locate
from visctx.formats.reading import read_truth
from visctx.formats.splits import split_named
from visctx.formats.tables import ALIASES, read_table

_COLUMNS = ("item", "background", "background_kind", "view", "split", "mask")
_ALIASES = {"split": ("set", "subset", "partition"), "class": (*ALIASES["class"], "species")}


def read_manifest(path: Path, images: Path | None) -> Boxes:
    """Read the objects, and find their images in `images` or else beside the file."""
    table = read_table(path, ["image", "class"], _ALIASES)
    if not len(table):
        raise InputError(f"{path} has a header but no rows. Add one row per object.")
    places = [table.place(row) for row in range(len(table))]
    files = locate(table.text("image"), [images or path.parent], places)
    labels = table.text("class")
    columns = {
        name: table.text(name, allow_empty=name == "mask")
        for name in _COLUMNS
        if name in table and any(table.text(name, allow_empty=True))
    }
    if "split" in columns:
        columns["split"] = list(map(_known_split, columns["split"], places))
    masks = [path.parent / m.replace("\\", "/") if m else None for m in columns.pop("mask", ())]
    xyxy = None
    if any(name in table for name in ("xmin", "xmax", "cx", "bbox")) or box_columns(table):
        # Unlike a file of annotations, a manifest may not list an image without its box.
        table.numbers((box_columns(table) or [["xmin"]])[0][0])
        xyxy = read_truth(path).xyxy
    boxes = boxes_in_files(
        files, labels, xyxy, masks=tuple(masks) or None, sources=(path,), line=np.array(table.lines)
    )
    named = {name: _per_image(boxes, cells) for name, cells in table.group_columns().items()}
    used = ["image", "class", *_COLUMNS, *(box_columns(table) or [()])[0]]
    extra = extra_columns(path, table.other_columns(used))
    return replace(boxes, image_columns=named, extra_columns=extra).with_columns(**columns)


def _per_image(boxes: Boxes, cells: list[str]) -> np.ndarray:
    """Return each image's value. Values that meet in one image are merged, in all images."""
    keys = [origin_key(cell) for cell in cells]
    group = components(len(boxes.image_names), links_by_key(keys, boxes.image.tolist()))
    names: dict[int, str] = {}
    for image, cell in zip(boxes.image, cells, strict=True):
        names[group[image]] = names.get(group[image]) or cell
    return np.array([names[own] for own in group], dtype=object)


def _known_split(name: str, place: str) -> str:
    known = name.lower() if name.lower() in STUDY_SPLITS else split_named(name)
    if known is None:
        raise InputError(
            f"{place}: the split '{name}' is unknown. Write train, val or test, or one of "
            f"{', '.join(STUDY_SPLITS[1:])}."
        )
    return known
