"""A dataset's own ``manifest.csv``, which is read exactly as visctx writes it.

Users' files go through `visctx.formats`, which guesses separators and column names. Nothing is
guessed here, so a manifest that was saved in another form is refused.
"""

import logging
import os
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd

from visctx.annotations.boxes import CORNERS, GROUP_NAMES, Boxes
from visctx.annotations.splits import SPLITS
from visctx.datasets.design import CONTEXT, UNIFORM
from visctx.errors import InputError, some
from visctx.formats.extra_columns import free_name
from visctx.formats.files import read_text
from visctx.formats.image_files import files_of
from visctx.formats.tables import header_key, unguarded

logger = logging.getLogger(__name__)

MANIFEST = "manifest.csv"
OUTLINES = "outlines.json"  # the cell "outlines.json#7" in the column `mask` means its entry "7"
_SCENE = ("item", "background", "background_kind", "view")
#: What a manifest can say about an object, besides its image, label, box, group and mask.
DETAILS = ("split", *_SCENE, "background_group", *GROUP_NAMES)
#: The columns that visctx interprets. Any others follow them, and hold the source's own text.
COLUMNS: tuple[str, ...] = (
    "label",
    "group",
    "split",
    "image",
    *_SCENE,
    "background_group",
    "mask",
    *CORNERS,
)
COLUMNS += GROUP_NAMES
_WRITE_ORDER = ("image", "label", *CORNERS, *_SCENE, "group", "split", "mask", *GROUP_NAMES)
#: An extra column gets another name if its own is one of visctx's, or if it would be taken for the
#: class when the manifest is imported again.
_RESERVED = {*map(header_key, (*COLUMNS, "class", "class_name", "label_name", "category_name"))}
_CHOICES = {"split": SPLITS, "background_kind": (CONTEXT, UNIFORM)}
_FIX = "Make the dataset again; 'visctx dataset import' also reads an edited manifest."


def read_stored_manifest(path: Path, *, drawn: bool) -> pd.DataFrame:
    """Return one row per object. The images of a `drawn` dataset need no files."""
    required = ["label", "group", "split"]
    required += ["item", "background", "view"] if drawn else ["image"]
    try:
        cells = pd.read_csv(StringIO(read_text(path)), dtype=str, na_filter=False)
    except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()}. {_FIX}") from None
    if not set(required) <= set(cells) or not len(cells):
        raise InputError(f"{path} needs rows under the header {','.join(required)}. {_FIX}")
    table = cells[[name for name in COLUMNS if name in cells]].map(unguarded)
    extra = cells.drop(columns=list(table)).map(unguarded)
    numeric = {name: float for name in CORNERS if name in table} | ({"view": int} if drawn else {})
    for name, column in table.items():
        valid = column.isin(_CHOICES[name]) if name in _CHOICES else column.ne("")
        valid = pd.to_numeric(column, errors="coerce").notna() if name in numeric else valid
        if name not in ("mask", *GROUP_NAMES) and not valid.all():
            row = int(valid.argmin())
            raise InputError(f'{path}, row {row + 1}: {name} is "{column.iloc[row]}". {_FIX}')
    return pd.concat([table.astype(numeric), extra.rename(columns=unguarded)], axis=1)


def to_manifest(boxes: Boxes, folder: Path) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the manifest and the outlines that store `boxes` in the dataset `folder`."""
    files = files_of(boxes)
    names = {file: relative_path(file, folder) for file in set(files)}
    columns = {name: values[boxes.image] for name, values in boxes.image_columns.items()}
    columns |= {**boxes.columns, "label": boxes.labels, "group": boxes.groups}
    table = pd.DataFrame({**columns, "image": [names[file] for file in files]})
    if not boxes.whole_images:
        table[CORNERS] = boxes.xyxy
    masks = dict(enumerate(boxes.masks or ()))
    outlines = {str(k): mask for k, mask in masks.items() if mask and not isinstance(mask, Path)}
    if outlines:
        table["mask"] = [f"{OUTLINES}#{row}" if mask else "" for row, mask in masks.items()]
    elif any(masks.values()):
        table["mask"] = [relative_path(mask, folder) if mask else "" for mask in masks.values()]
    own = table[[name for name in _WRITE_ORDER if name in table]]
    return pd.concat([own, pd.DataFrame(_named_apart(boxes), index=own.index)], axis=1), outlines


def _named_apart(boxes: Boxes) -> dict[str, Any]:
    """Return the extra columns, with ``source_`` before each name that is reserved."""
    names = {name: name for name in boxes.extra_columns}
    reserved = [name for name in names if header_key(name) in _RESERVED]
    for name in reserved:
        names[name] = free_name(f"source_{name}", names.values())
    if reserved:
        renamed = some(f"'{name}' as '{names[name]}'" for name in reserved)
        logger.info(f"Some columns have a name that visctx uses itself. Keeping {renamed}.")
    return {names[name]: cells for name, cells in boxes.extra_columns.items()}


def relative_path(file: Path, folder: Path) -> str:
    """Return the name by which the dataset in `folder` refers to a file."""
    target = file.parent.resolve() / file.name
    same_drive = target.drive == folder.resolve().drive
    return Path(os.path.relpath(target, folder.resolve()) if same_drive else target).as_posix()
