"""Rows from a folder per class, a file-name pattern or a CSV manifest.

Each reader gives a table with the columns `path` and `label`, and whichever of the manifest's
other columns its source has.
"""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from visctx.datasets.dataset import CORNERS, TRAIN
from visctx.datasets.design import SPLITS
from visctx.errors import InputError, some
from visctx.formats.csv_boxes import box_columns
from visctx.formats.images import images_in, list_images
from visctx.formats.names import ImageIndex, class_key, folders_agree
from visctx.formats.reading import read_truth
from visctx.formats.splits import split_named
from visctx.formats.tables import read_table

logger = logging.getLogger(__name__)

_FIELDS = ("class", "item", "background", "view", "group")


def from_class_folders(root: Path) -> pd.DataFrame:
    paths = images_in(root)
    folders = [path.relative_to(root).parts[:-1] for path in paths]
    # An archive often unpacks to a folder within a folder.
    while len(tops := {parts[0] for parts in folders if parts}) == 1 and min(map(len, folders)) > 1:
        folders = [parts[1:] for parts in folders]
    # One folder named "train" may well be a class. Splits have class folders inside them.
    split_folders = {parts[0] for parts in folders if len(parts) > 1 and split_named(parts[0])}
    by_split = TRAIN in map(split_named, split_folders) and len(split_folders) >= min(len(tops), 2)
    rows, stray = [], []
    for path, parts in zip(paths, folders, strict=True):
        if len(parts) <= by_split or (by_split and parts[0] not in split_folders):
            stray.append(path)
        elif by_split:
            # As in seg_test/seg_test/forest. Under "train", the same name again is a class.
            doubled = len(parts) > 2 and parts[1] == parts[0] and parts[0].lower() != TRAIN
            rows.append({"path": path, "label": parts[1 + doubled], "split": split_named(parts[0])})
        else:
            rows.append({"path": path, "label": parts[0]})
    if not rows:
        raise InputError(
            f"{root} has images but no labels. Put each class in a folder of its own, give an "
            "annotation file or a --pattern, or use 'visctx extract' for features alone."
        )
    if stray:
        logger.warning(
            f"{len(stray)} images are in no class folder and are left out: {some(stray, 3)}."
        )
    return pd.DataFrame(rows)


def from_pattern(root: Path, pattern: str) -> pd.DataFrame:
    """Read fields from the end of each image's path: ``{class}-i{item}-b{background}-*.png``."""
    parts = re.split(r"\{(\w*)\}", pattern.replace("\\", "/"))
    fields = [field.lower() for field in parts[1::2]]
    if "class" not in fields or set(fields) - set(_FIELDS):
        raise InputError(
            f"The pattern '{pattern}' needs {{class}}, and may have {{item}}, {{background}}, "
            "{view} and {group}. Write * for any other part of the name."
        )
    literals = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[::2]]
    expression = re.compile(rf"(?:.*/)?{'([^/]+?)'.join(literals)}", re.IGNORECASE)
    rows, stray = [], []
    for path in images_in(root):
        name = path.relative_to(root).as_posix()
        match = expression.fullmatch(name.removesuffix(path.suffix)) or expression.fullmatch(name)
        if not match:
            stray.append(name)
            continue
        found = list(zip(fields, match.groups(), strict=True))
        values = {f: "-".join(dict.fromkeys(v for g, v in found if g == f)) for f in fields}
        rows.append({"path": path, "label": values.pop("class"), **values})
    if not rows:
        raise InputError(f"No image in {root} fits '{pattern}'. Its images: {some(stray, 3)}.")
    if stray:
        logger.warning(
            f"{len(stray)} images do not fit the pattern and are left out: {some(stray, 3)}."
        )
    return pd.DataFrame(rows)


def from_manifest(path: Path, images: Path | None) -> pd.DataFrame:
    cells = read_table(path, ["image", "class"], {"split": ("set", "subset", "partition")})
    if not len(cells):
        raise InputError(f"{path} has a header but no rows. Add one row per object.")
    places = [cells.place(row) for row in range(len(cells))]
    files = locate(cells.text("image"), [images or path.parent], places)
    table = pd.DataFrame({"path": files, "label": cells.text("class"), "place": places})
    for name in ("group", "item", "background", "background_kind", "view", "split", "mask"):
        if name in cells and any(cells.text(name, allow_empty=True)):
            table[name] = cells.text(name, allow_empty=name in ("group", "mask"))
    if "split" in table:
        table["split"] = [_manifest_split(*row) for row in zip(table["split"], places, strict=True)]
    if "mask" in table:
        table["mask"] = [path.parent / m.replace("\\", "/") if m else None for m in table["mask"]]
    if any(name in cells for name in ("xmin", "xmax", "cx", "bbox")) or box_columns(cells):
        cells.numbers((box_columns(cells) or (CORNERS,))[0][0])  # every row needs its box
        table[CORNERS] = read_truth(path).xyxy
    return table


def _manifest_split(name: str, place: str) -> str:
    known = name.lower() if name.lower() in SPLITS else split_named(name)
    if known is None:
        raise InputError(
            f"{place}: the split '{name}' is unknown. Write train, val or test, or one of "
            f"{', '.join(SPLITS[1:])}."
        )
    return known


def one_spelling(written: Iterable[str]) -> list[str]:
    """Give ``Cat`` and ``cat`` the commoner spelling. Single letters keep their case."""
    labels = [unicodedata.normalize("NFC", label).strip() for label in written]
    spelling: dict[str, str] = {}
    renamed = {
        label: spelling.setdefault(class_key(label) if len(label) > 1 else label, label)
        for label, _ in Counter(labels).most_common()
    }
    if merged := [f"'{old}' as '{new}'" for old, new in renamed.items() if old != new]:
        logger.warning(f"Some classes differ only in case or spacing. Reading {some(merged)}.")
    return [renamed[label] for label in labels]


def locate(names: Sequence[str], roots: Sequence[Path], places: Sequence[str]) -> list[Path]:
    """Find each named image below the first root that has it, by its path or else by its name."""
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
