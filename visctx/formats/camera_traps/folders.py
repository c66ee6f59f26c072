"""Telling the folders of species from those of cameras, by their names."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.formats.camera_traps.paths import shared_depth
from visctx.formats.grouping.named import SUBFOLDER
from visctx.formats.image_files import files_of
from visctx.formats.names import class_key
from visctx.formats.splits import split_named

#: Cameras, places and dates have a number, a lone letter or one of these words in their names.
_CAMERA_NAME = re.compile(
    r"\d|^[a-z]$|(?<![a-z])(cam|camera|trap|site|station|location|deployment|plot|transect|card"
    r"|dcim|north|south|east|west|day|night)s?(?![a-z])"
)


def look_like_cameras(names: Collection[str]) -> bool:
    """Whether at least half of these folders are named as cameras, places or dates are."""
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold() for name in names)
    return 2 * sum(bool(_CAMERA_NAME.search(name)) for name in spaced) >= len(names)


def class_folders(files: Sequence[Path]) -> list[str] | None:
    """Return each file's class folder, if exactly one level of folders may hold the classes."""
    candidates = [
        level
        for level in zip(*_own_folders(files), strict=False)
        if len(names := set(level)) > 1
        if not look_like_cameras(names) and not all(map(split_named, names))
    ]
    return list(candidates[0]) if len(candidates) == 1 else None


def with_camera_folders(boxes: Boxes) -> Boxes:
    """Add each image's folders, apart from those of its class and split, to `image_columns`.

    So ``cam1/deer`` and ``cam1/fox`` are one camera, and so are ``deer/cam1`` and ``fox/cam1``.
    """
    paths: list[list[str]] = [[] for _ in boxes.image_names]
    rows = zip(boxes.image, boxes.labels, _own_folders(files_of(boxes)), strict=True)
    for image, label, folders in rows:
        paths[image] = [
            f for f in folders if class_key(f) != class_key(label) and not split_named(f)
        ]
    columns = {
        f"{SUBFOLDER} {depth}": np.array(["/".join(path[:depth]) for path in paths], dtype=object)
        for depth in range(1, max(map(len, paths)) + 1)
    }
    return replace(boxes, image_columns={**boxes.image_columns, **columns})


def _own_folders(files: Sequence[Path]) -> list[tuple[str, ...]]:
    """Return each file's folders below the one that holds all the files."""
    folders = [file.absolute().parts[:-1] for file in files]
    depth = shared_depth(folders)
    return [parts[depth:] for parts in folders]
