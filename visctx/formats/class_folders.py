"""Whole images that are labelled by their paths: a folder per class, or a file-name pattern."""

import logging
import re
from pathlib import Path

from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import TRAIN
from visctx.errors import InputError, some
from visctx.formats.image_files import boxes_in_files
from visctx.formats.images import images_in
from visctx.formats.splits import split_named

logger = logging.getLogger(__name__)

_FIELDS = ("class", "item", "background", "view", "group")


def read_class_folders(root: Path) -> Boxes:
    """Read ``root/<class>/...``, or ``root/<split>/<class>/...`` with the column `split`."""
    paths = images_in(root)
    folders = [path.relative_to(root).parts[:-1] for path in paths]
    # An archive often unpacks to a folder within a folder.
    while len(tops := {parts[0] for parts in folders if parts}) == 1 and min(map(len, folders)) > 1:
        folders = [parts[1:] for parts in folders]
    # One folder named "train" may well be a class. Splits have class folders inside them.
    split_folders = {parts[0] for parts in folders if len(parts) > 1 and split_named(parts[0])}
    by_split = TRAIN in map(split_named, split_folders) and len(split_folders) >= min(len(tops), 2)
    rows, unlabelled = [], []
    for path, parts in zip(paths, folders, strict=True):
        if len(parts) <= by_split or (by_split and parts[0] not in split_folders):
            unlabelled.append(path)
        elif by_split:
            # As in seg_test/seg_test/forest. Under "train", the same name again is a class.
            doubled = len(parts) > 2 and parts[1] == parts[0] and parts[0].lower() != TRAIN
            rows.append((path, parts[1 + doubled], split_named(parts[0])))
        else:
            rows.append((path, parts[0], None))
    if not rows:
        raise InputError(
            f"{root} has images but no labels. Put each class in a folder of its own, give an "
            "annotation file or a --pattern, or use 'visctx extract' for features alone."
        )
    if unlabelled:
        logger.warning(
            f"{len(unlabelled)} images are in no class folder and are left out: "
            f"{some(unlabelled, 3)}."
        )
    files, labels, splits = zip(*rows, strict=True)
    boxes = boxes_in_files(files, labels, path=root)
    return boxes.with_columns(split=splits) if by_split else boxes


def read_file_names(root: Path, pattern: str) -> Boxes:
    """Read fields from the end of each image's path: ``{class}-i{item}-b{background}-*.png``.

    Each field but the class becomes a column. The values of a repeated field are joined.
    """
    parts = re.split(r"\{(\w*)\}", pattern.replace("\\", "/"))
    fields = [field.lower() for field in parts[1::2]]
    if "class" not in fields or set(fields) - set(_FIELDS):
        raise InputError(
            f"The pattern '{pattern}' needs {{class}}, and may have {{item}}, {{background}}, "
            "{view} and {group}. Write * for any other part of the name."
        )
    literals = [re.escape(text).replace(r"\*", "[^/]*") for text in parts[::2]]
    expression = re.compile(rf"(?:.*/)?{'([^/]+?)'.join(literals)}", re.IGNORECASE)
    files, unmatched = [], []
    columns: dict[str, list[str]] = {field: [] for field in fields}
    for path in images_in(root):
        name = path.relative_to(root).as_posix()
        match = expression.fullmatch(name.removesuffix(path.suffix)) or expression.fullmatch(name)
        if not match:
            unmatched.append(name)
            continue
        files.append(path)
        found = list(zip(fields, match.groups(), strict=True))
        for column, values in columns.items():
            values.append("-".join(dict.fromkeys(text for field, text in found if field == column)))
    if not files:
        raise InputError(f"No image in {root} fits '{pattern}'. Its images: {some(unmatched, 3)}.")
    if unmatched:
        logger.warning(
            f"{len(unmatched)} images do not fit the pattern and are left out: "
            f"{some(unmatched, 3)}."
        )
    return boxes_in_files(files, columns.pop("class"), path=root).with_columns(**columns)
