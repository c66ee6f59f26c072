"""A dataset's own ``manifest.csv``, which is read exactly as visctx writes it.

Users' files go through `visctx.formats`, which guesses separators and column names. Nothing is
guessed here, so a manifest that was saved in another form is refused.
"""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from visctx.annotations.boxes import CORNERS, Boxes
from visctx.annotations.splits import STUDY_SPLITS, TEST, VALIDATION
from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import InputError
from visctx.formats.files import read_text
from visctx.formats.image_files import files_of
from visctx.formats.tables import split_records, unguarded

MANIFEST = "manifest.csv"
OUTLINES = "outlines.json"  # the cell "outlines.json#7" in the column `mask` means its entry "7"
#: What a manifest can say about an object, besides its image, label, box, group and mask.
DETAILS = ("split", "item", "background", "background_kind", "view", "background_group")
_READ_ORDER = ("label", "group", "split", "image", *DETAILS[1:], "mask", *CORNERS)
_WRITE_ORDER = ("image", "label", *CORNERS, *DETAILS[1:5], "group", "split", "mask")
_CHOICES = {"split": (*STUDY_SPLITS, VALIDATION, TEST), "background_kind": (CONTEXT, UNIFORM)}
_FIX = "Make the dataset again; 'visctx dataset import' also reads an edited manifest."


def read_stored_manifest(path: Path, *, drawn: bool) -> pd.DataFrame:
    """Return one row per object. The images of a `drawn` dataset need no files."""
    records = [record for record in split_records(path, read_text(path), ",") if record[1]]
    if len(records) < 2:
        raise InputError(f"{path} has no rows. {_FIX}")
    (_, header), *rows = records
    required = (
        "label",
        "group",
        "split",
        *(("item", "background", "view") if drawn else ["image"]),
    )
    if missing := [name for name in required if header.count(name) != 1]:
        raise InputError(f"{path} needs one column named {missing[0]}, between commas. {_FIX}")
    parsers: dict[str, Any] = dict.fromkeys(CORNERS, _coordinate) | {"view": int if drawn else str}
    columns: dict[str, list[Any]] = {name: [] for name in _READ_ORDER if name in header}
    for line, cells in rows:
        if len(cells) != len(header):
            cause = f"{len(cells)} cells under {len(header)} headers"
            raise InputError(f"{path}, line {line}: {cause}. {_FIX}")
    for name, values in columns.items():
        position, parse, choices = header.index(name), parsers.get(name, str), _CHOICES.get(name)
        for line, cells in rows:
            cell = unguarded(cells[position])
            try:
                if (name in required and not cell) or (choices and cell not in choices):
                    raise ValueError
                values.append(parse(cell))
            except ValueError:
                raise InputError(
                    f'{path}, line {line}: {name} cannot be "{cell}". {_FIX}'
                ) from None
    return pd.DataFrame(columns)


def _coordinate(cell: str) -> float:
    """An empty cell stands for the whole image."""
    return float(cell or "nan")


def to_manifest(boxes: Boxes, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the manifest and the outlines that store `boxes` in the dataset `folder`."""
    files = files_of(boxes)
    names = {file: relative_path(file, folder) for file in set(files)}
    columns = {**boxes.columns, "label": boxes.labels, "group": boxes.groups}
    table = pd.DataFrame({**columns, "image": [names[file] for file in files]})
    if not boxes.whole_images:
        table[CORNERS] = boxes.xyxy
    outlines, cells = {}, []
    for row, mask in enumerate(boxes.masks or ()):
        if isinstance(mask, Path):
            cells.append(relative_path(mask, folder))
        elif mask:
            outlines[str(row)] = mask
            cells.append(f"{OUTLINES}#{row}")
        else:
            cells.append("")
    if any(cells):
        table["mask"] = cells
    return table[[name for name in _WRITE_ORDER if name in table]], outlines


def relative_path(file: Path, folder: Path) -> str:
    """Return the name by which the dataset in `folder` refers to a file."""
    target = file.parent.resolve() / file.name
    same_drive = target.drive == folder.resolve().drive
    return Path(os.path.relpath(target, folder.resolve()) if same_drive else target).as_posix()
