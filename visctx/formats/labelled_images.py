"""Objects together with their image files, from a source in any supported layout."""

import logging
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes, number
from visctx.errors import InputError, some
from visctx.formats import labelme, megadetector
from visctx.formats.camera_traps.folders import look_like_cameras, with_camera_folders
from visctx.formats.camera_traps.image_labels import has_box, one_label_per_image, only_species
from visctx.formats.camera_traps.species import label_from_images, read_labelled_detections
from visctx.formats.class_folders import read_class_folders, read_file_names
from visctx.formats.embedded_images import with_embedded_images
from visctx.formats.grouping.named import SUBFOLDER
from visctx.formats.image_files import files_of, in_upright_pixels, locate
from visctx.formats.manifests import read_manifest
from visctx.formats.mask_images import find_masks
from visctx.formats.names import class_key
from visctx.formats.reading import annotation_format, read_labels
from visctx.formats.registry import CAMERA_TRAPS
from visctx.formats.splits import declared_splits

logger = logging.getLogger(__name__)


def read_labelled_images(
    source: Path,
    *,
    images: Path | None,
    masks: Path | None,
    pattern: str | None,
    own_split: bool,
    boxes_on: str | None,
    detections: Path | None,
    min_confidence: float | None,
    make_image_folder: Callable[[], Path],
) -> tuple[Boxes, Boxes | None]:
    """Read a source's objects, and any crowd regions. Every image has its entry in `image_files`.

    The arguments are those of `visctx.import_dataset`, which calls `detections` `boxes`. With
    `own_split`, annotations that declare several splits give the column `split`.
    `make_image_folder` gives a place for images that exist only inside the annotations.
    """
    kind = None if pattern else annotation_format(source)
    if detections:
        _check_detections(detections, source=source, kind=kind, masks=masks)
        labels = _read_image_labels(source, kind, images=images, pattern=pattern)
        return _as_camera_traps(label_from_images(labels, detections, min_confidence)), None
    if kind == megadetector.FORMAT:
        boxes = read_labelled_detections(source, images=images, min_confidence=min_confidence)
        return _as_camera_traps(boxes), None
    if min_confidence is not None:
        raise InputError("--min-confidence chooses among MegaDetector's boxes. Give --boxes too.")
    crowds = None
    if kind == "csv":
        boxes = read_manifest(source, images)
    elif kind:
        labels = _read_annotations(source, own_split=own_split)
        if kind == labelme.FORMAT and not images:
            labels = with_embedded_images(
                labels.with_images(np.unique(labels.image)), make_image_folder
            )
        labels = _in_files(labels, source, images, boxes_on)
        boxes = labels.select(~labels.crowd)
        crowds = labels.select(labels.crowd) if labels.crowd.any() else None
    else:
        boxes = _read_folder(source, masks, pattern)
    boxes = _with_subfolders(boxes, source if source.is_dir() else images or source.parent)
    return boxes if boxes.class_ids else _with_one_spelling(boxes), crowds


def _check_detections(path: Path, *, source: Path, kind: str | None, masks: Path | None) -> None:
    if annotation_format(path) != megadetector.FORMAT:
        raise InputError(
            f"{path} is not MegaDetector's output, which --boxes takes. Give labelled boxes as the "
            "source instead."
        )
    if kind not in (None, "csv", "coco"):
        raise InputError(
            f"{source} has boxes of its own. Leave out --boxes, or give labels of whole images: a "
            "folder per species, a CSV file of image and label, or COCO Camera Traps."
        )
    if masks:
        raise InputError("--masks and --boxes both give the objects' shapes. Give one of them.")


def _read_image_labels(
    source: Path, kind: str | None, *, images: Path | None, pattern: str | None
) -> Boxes:
    """Return one row for each image that shows one species."""
    if kind == "coco":
        labels = _without_crowds(read_labels(source))
    elif kind == "csv":
        labels = read_manifest(source, images)
    else:
        labels = _read_folder(source, None, pattern)
        if not pattern and look_like_cameras(labels.class_names):
            raise InputError(
                f"{source}: the folders {some(labels.class_names)} look like cameras, not species. "
                "Give a CSV file of image and label instead, or name the species' folders with "
                "--pattern: '{class}/*' if they hold the images, else as in '{class}/*/*'."
            )
    if not labels.whole_images:
        logger.warning(f"{source} has boxes of its own. Those of --boxes replace them.")
    labels = labels if labels.class_ids else _with_one_spelling(labels)
    labels = only_species(one_label_per_image(labels), things="Images")
    return _with_files(labels, source, images) if kind == "coco" else labels


def _as_camera_traps(boxes: Boxes) -> Boxes:
    """Have the images grouped by place. If the source names no groups, the folders do."""
    boxes = replace(boxes, format=CAMERA_TRAPS)
    return boxes if boxes.image_columns else with_camera_folders(boxes)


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


def _read_annotations(source: Path, *, own_split: bool) -> Boxes:
    """Return the objects, and the crowd regions of the images that have objects."""
    labels = read_labels(source)
    objects = _without_crowds(labels)
    if objects.whole_images:
        objects = _boxed_or_whole(objects)
    if objects.whole_images:
        return _with_declared_splits(objects) if own_split else objects
    kept = has_box(labels) & np.isin(labels.image, objects.image)
    boxes = replace(labels.select(kept), whole_images=False)
    return _with_declared_splits(boxes) if own_split else boxes


def _in_files(boxes: Boxes, source: Path, images: Path | None, boxes_on: str | None) -> Boxes:
    """Find the images, and fit the boxes to them."""
    boxes = _with_files(boxes, source, images)
    if "location" in boxes.image_columns:
        boxes = replace(boxes, format=CAMERA_TRAPS)
    if boxes.whole_images:
        return boxes
    return in_upright_pixels(boxes, [file for file in boxes.image_files if file], boxes_on)


def _without_crowds(boxes: Boxes) -> Boxes:
    if boxes.crowd.any():
        logger.info(f"{boxes.crowd.sum()} crowd or DontCare regions are left out of the rows.")
    boxes = boxes.select(~boxes.crowd)
    if not len(boxes):
        raise InputError(f"{boxes.origin} has no objects. Give annotations with boxes.")
    return boxes


def _boxed_or_whole(labels: Boxes) -> Boxes:
    """Keep the annotations with boxes. If there are none, keep one label per image."""
    if (boxed := has_box(labels)).any():
        logger.warning(
            f"Only {boxed.sum():,} of the {len(labels):,} annotations in {labels.origin} have a "
            "box, and the others are left out. To use their labels too, give MegaDetector's "
            "output with --boxes."
        )
        return replace(labels.select(boxed), whole_images=False)
    logger.info(f"{labels.origin} has no boxes, so whole images are imported.")
    labels = one_label_per_image(labels)
    if count := sum(labels.columns["sequence_level"]):
        logger.warning(
            f"Some images may not show their animal, since {count:,} have the label of their "
            "sequence. To keep only those that do, give MegaDetector's output with --boxes."
        )
    return labels


def _with_files(boxes: Boxes, source: Path, images: Path | None) -> Boxes:
    """Drop the images without objects, and set `image_files` for the others."""
    boxes = boxes.with_images(np.unique(boxes.image))
    root = source if source.is_dir() else source.parent
    beside = [root.parent / name for name in ("images", "JPEGImages", source.stem.split("_")[-1])]
    roots = [images] if images else [root, *(folder for folder in beside if folder.is_dir())]
    unknown = [k for k, file in enumerate(boxes.image_files) if images or file is None]
    places = [str(boxes.image_sources[k] or source) for k in unknown]
    located = locate([boxes.image_names[k] for k in unknown], roots, places)
    files = np.array(boxes.image_files, dtype=object)
    files[unknown] = located
    return replace(boxes, image_files=tuple(files))


def _with_declared_splits(boxes: Boxes) -> Boxes:
    """Add the column `split` if the source declares several, and drop the objects in none."""
    splits = np.array(declared_splits(boxes))[boxes.image]
    if len(set(splits) - {""}) < 2:
        return boxes
    if (unlisted := splits == "").any():
        names = some(dict.fromkeys(boxes.image_names[k] for k in boxes.image[unlisted]), 3)
        logger.warning(
            f"{(unlisted & ~boxes.crowd).sum()} objects are in none of the splits of "
            f"{boxes.origin}, and are left out: {names}. To use them, split anew with "
            "--test-fraction."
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
