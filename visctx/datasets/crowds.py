"""A dataset's crowd regions, which are stored beside its manifest and are not rows of it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.datasets.manifest import relative_path
from visctx.errors import InputError
from visctx.formats.files import read_text
from visctx.formats.image_files import files_of
from visctx.formats.names import find_classes

CROWDS = "crowds.json"


def to_entries(crowds: Boxes, objects: Boxes, folder: Path) -> list[dict[str, Any]]:
    """Return what `CROWDS` holds: the regions of those images and classes that have `objects`."""
    classes, files = sorted(set(objects.labels)), set(files_of(objects))
    # Classes with ids are distinct however they are spelt, and typed ones may have been respelt.
    if crowds.class_ids:
        found = [classes.index(name) if name in classes else -1 for name in crowds.class_names]
    else:
        found = find_classes(crowds.class_names, classes)
    outlines = crowds.masks or [None] * len(crowds)
    rows = zip(files_of(crowds), crowds.label, crowds.xyxy.tolist(), outlines, strict=True)
    return [
        {"image": relative_path(file, folder), "label": classes[found[k]], "box": box, "mask": mask}
        for file, k, box, mask in rows
        if file in files and found[k] >= 0
    ]


def read_crowds(path: Path | None, objects: Boxes, image_cells: Sequence[str]) -> Boxes:
    """Return the regions in `path`, or none, on the images and classes of a dataset's `objects`.

    `image_cells` has each object's image as the manifest writes it.
    """
    none = replace(objects.select(np.arange(0)), columns={}, masks=None, whole_images=False)
    if path is None:
        return none
    images = dict(zip(image_cells, objects.image.tolist(), strict=True))
    classes = {name: k for k, name in enumerate(objects.class_names)}
    try:
        entries = [
            entry
            for entry in json.loads(read_text(path))
            if entry["image"] in images and entry["label"] in classes
        ]
        masks = tuple(entry["mask"] for entry in entries)
        return replace(
            none,
            image=np.array([images[entry["image"]] for entry in entries]),
            label=np.array([classes[entry["label"]] for entry in entries]),
            xyxy=np.array([entry["box"] for entry in entries], dtype=np.float64),
            crowd=np.ones(len(entries), dtype=bool),
            masks=masks if any(masks) else None,
            path=path,
        )
    except (FileNotFoundError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is missing or damaged. Import the dataset again.") from error
