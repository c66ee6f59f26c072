"""Whole images that are labelled by their paths: a folder per class, or a file-name pattern."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.splits import TRAIN
from visctx.errors import InputError, some
from visctx.formats.image_files import boxes_in_files
from visctx.formats.images import images_in
from visctx.formats.names import find_classes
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
    if not by_split and TRAIN in map(split_named, split_folders):
        _refuse_unknown_split(root, folders)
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
    boxes = boxes_in_files(files, _spelt_as_in_training(labels, splits), path=root)
    boxes = replace(boxes, class_ids=boxes.class_names)  # as in a class list, each stays apart
    return boxes.with_columns(split=splits) if by_split else boxes


def _refuse_unknown_split(root: Path, folders: Sequence[tuple[str, ...]]) -> None:
    """Refuse a training folder beside one or two others that have the very same subfolders."""
    below = defaultdict(set)
    for top, inner, *_ in (parts for parts in folders if len(parts) > 1):
        below[top].add(inner)
    first, *others = below.values()
    if len(first) > 1 and len(others) in (1, 2) and all(other == first for other in others):
        raise InputError(
            f"{root}: {some(below)} could be splits or classes, since each holds "
            f"{some(sorted(first), 3)}. If they are splits, name them train, val and test. If "
            "they are classes, give --pattern '{class}/{group}/*'."
        )


def _spelt_as_in_training(labels: Sequence[str], splits: Sequence[str | None]) -> list[str]:
    """Read ``val/Disc`` as ``train/disc``. Folders that lie side by side are never merged."""
    by_split: dict[str | None, dict[str, str]] = defaultdict(dict)
    for label, split in zip(labels, splits, strict=True):
        by_split[split][label] = unicodedata.normalize("NFC", label)
    known = list(by_split[TRAIN].values())
    for renamed in by_split.values():
        found = find_classes(renamed.values(), known, distinct=True)
        renamed |= {label: known[k] for label, k in zip(renamed, found, strict=True) if k >= 0}
    return [by_split[split][label] for label, split in zip(labels, splits, strict=True)]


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
    boxes = boxes_in_files(files, columns.pop("class"), path=root)
    # Separate folders are separate classes, whereas parts of file names are as people typed them.
    class_ids = boxes.class_names if re.search(r"(^|/){class}/", pattern, re.IGNORECASE) else None
    image_columns = {"group": np.array(columns.pop("group"))} if "group" in columns else {}
    return replace(boxes, class_ids=class_ids, image_columns=image_columns).with_columns(**columns)
