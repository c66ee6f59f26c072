"""Objects together with their image files, from a source in any supported layout."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import CORNERS, Boxes, number
from visctx.errors import InputError, some
from visctx.formats.class_folders import read_class_folders, read_file_names
from visctx.formats.csv_boxes import box_columns
from visctx.formats.grouping.named import SUBFOLDER
from visctx.formats.image_files import files_of, in_upright_pixels, locate, visible_boxes
from visctx.formats.manifests import read_manifest
from visctx.formats.mask_images import find_masks
from visctx.formats.names import ImageIndex, class_key, folders_agree
from visctx.formats.reading import annotation_format, read_detections, read_truth
from visctx.formats.splits import declared_splits
from visctx.formats.tables import read_table

logger = logging.getLogger(__name__)


def read_labelled_images(
    source: Path,
    *,
    images: Path | None,
    masks: Path | None,
    pattern: str | None,
    own_split: bool,
    boxes_on: str | None,
) -> Boxes:
    """Read the objects of a source. Every image of the result has its entry in `image_files`.

    The arguments are those of `visctx.import_dataset`. With `own_split`, annotations that declare
    several splits give the column `split`.
    """
    kind = None if pattern else annotation_format(source)
    if kind == "csv":
        boxes = read_manifest(source, images)
    elif kind:
        boxes = _read_annotations(source, images, boxes_on, own_split=own_split)
    else:
        boxes = _read_folder(source, masks, pattern)
    boxes = _with_subfolders(boxes, source if source.is_dir() else images or source.parent)
    return boxes if boxes.class_ids else _with_one_spelling(boxes)


def _with_subfolders(boxes: Boxes, root: Path) -> Boxes:
    """Add the folders between each image and the folder of its class to `image_columns`.

    Folders that hold all of a class's images, as in ``cat/images``, group nothing.
    """
    below_class: dict[int, tuple[str, ...]] = {}
    siblings = defaultdict(set)
    for image, label, file in zip(boxes.image, boxes.labels, files_of(boxes), strict=True):
        folders = (file.relative_to(root) if file.is_relative_to(root) else file).parts[:-1]
        named = [k for k, folder in enumerate(folders) if class_key(folder) == class_key(label)]
        if named:
            below_class[image] = folders[named[-1] + 1 :]
            siblings[label].add(image)
    for images in siblings.values():
        levels = zip(*{below_class[image] for image in images}, strict=False)
        shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        below_class |= {image: below_class[image][shared:] for image in images}
    paths = [below_class.get(image, ()) for image in range(len(boxes.image_names))]
    columns = {
        f"{SUBFOLDER} {depth}": np.array(["/".join(path[:depth]) for path in paths], dtype=object)
        for depth in range(1, max(map(len, paths)) + 1)
    }
    return replace(boxes, image_columns={**boxes.image_columns, **columns})


def _read_folder(root: Path, masks: Path | None, pattern: str | None) -> Boxes:
    if not root.is_dir():
        raise InputError(f"{root} is a single file. Give a folder of images, or annotations.")
    if (root / "images").is_dir() and (root / "masks").is_dir():
        root, masks = root / "images", masks or root / "masks"
    boxes = read_file_names(root, pattern) if pattern else read_class_folders(root)
    return replace(boxes, masks=tuple(find_masks(files_of(boxes), root, masks))) if masks else boxes


def _read_annotations(
    source: Path, images: Path | None, boxes_on: str | None, *, own_split: bool
) -> Boxes:
    boxes = read_truth(source)
    if boxes.crowd.any():
        logger.info(f"{boxes.crowd.sum()} crowd or DontCare regions are left out.")
    boxes = boxes.select(~boxes.crowd)
    if not len(boxes):
        raise InputError(f"{source} has no objects. Give annotations with boxes.")
    if own_split:
        boxes = _with_declared_splits(boxes)
    boxes = boxes.with_images(np.unique(boxes.image))
    root = source if source.is_dir() else source.parent
    beside = [root.parent / name for name in ("images", "JPEGImages", source.stem.split("_")[-1])]
    roots = [images] if images else [root, *(folder for folder in beside if folder.is_dir())]
    unknown = [k for k, file in enumerate(boxes.image_files) if images or file is None]
    places = [str(boxes.image_sources[k] or source) for k in unknown]
    located = locate([boxes.image_names[k] for k in unknown], roots, places)
    files = np.array(boxes.image_files, dtype=object)
    files[unknown] = located
    return in_upright_pixels(boxes, files.tolist(), boxes_on)


def _with_declared_splits(boxes: Boxes) -> Boxes:
    """Add the column `split` if the source declares several, and drop the objects in none."""
    splits = np.array(declared_splits(boxes))[boxes.image]
    if len(set(splits) - {""}) < 2:
        return boxes
    if (unlisted := splits == "").any():
        names = some(dict.fromkeys(boxes.image_names[k] for k in boxes.image[unlisted]), 3)
        logger.warning(
            f"{unlisted.sum()} objects are in none of the splits of {boxes.origin}, and are left "
            f"out: {names}. To use them, split anew with --test-fraction."
        )
    return boxes.with_columns(split=splits).select(~unlisted)


def _with_one_spelling(boxes: Boxes) -> Boxes:
    """Give the typed names ``Cat`` and ``cat`` the commoner spelling. Single letters keep case."""
    labels = [unicodedata.normalize("NFC", label).strip() for label in boxes.labels]
    spelling: dict[str, str] = {}
    renamed = {
        label: spelling.setdefault(class_key(label) if len(label) > 1 else label, label)
        for label, _ in Counter(labels).most_common()
    }
    if merged := [f"'{old}' as '{new}'" for old, new in renamed.items() if old != new]:
        logger.warning(f"Some classes differ only in case or spacing. Reading {some(merged)}.")
    label, class_names = number(renamed[label] for label in labels)
    return replace(boxes, label=label, class_names=class_names, class_ids=None)


def read_boxes_in(source: Path, images: Sequence[Path], boxes_on: str | None = None) -> Boxes:
    """Read the boxes that a file of annotations or detections has in these image files."""
    boxes = _read_any_boxes(source)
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
    boxes = in_upright_pixels(boxes.with_images(list(files)), list(files.values()), boxes_on)
    if without_boxes := sorted(set(images) - set(files_of(boxes))):
        logger.warning(f"{source} has no boxes in {some(without_boxes, 3)}.")
    return visible_boxes(boxes)


def _read_any_boxes(source: Path) -> Boxes:
    """Read ground truth or detections. A CSV file needs no class column."""
    if annotation_format(source) == "csv":
        table = read_table(source, ["image"])
        if "class" not in table:
            columns, layout = box_columns(table) or (CORNERS, "xyxy")
            return Boxes.from_arrays(
                table.text("image"),
                [""] * len(table),
                np.stack([table.numbers(name) for name in columns], axis=1),
                layout=layout,
                sources=(source,),
                line=np.array(table.lines),
            )
    try:
        return read_truth(source)
    except InputError as error:
        with suppress(InputError):
            return read_detections(source)
        raise error from None
