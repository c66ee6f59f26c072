"""Labelling MegaDetector's boxes, which come without a species."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes, number
from visctx.errors import InputError, some
from visctx.formats.camera_traps.animals import (
    check_animals,
    confident_animals,
    is_animal,
    read_animals_in,
    read_with_threshold,
)
from visctx.formats.camera_traps.folders import class_folders
from visctx.formats.camera_traps.image_labels import (
    names_species,
    only_species,
    without_copies_in_other_classes,
)
from visctx.formats.camera_traps.paths import find_files
from visctx.formats.image_files import files_of, in_upright_pixels

logger = logging.getLogger(__name__)

_LABELS_FIX = (
    "visctx dataset import LABELS DATASET --boxes {source}, where LABELS is a folder per species, "
    "a CSV file of image and label, or COCO Camera Traps"
)


def label_from_images(labels: Boxes, source: Path, min_confidence: float | None) -> Boxes:
    """Give each animal in `source` the label of its image. `labels` has one row per image."""
    labels = without_copies_in_other_classes(labels)
    row_of_file = {file: row for row, file in enumerate(files_of(labels))}
    animals, files = read_animals_in(source, list(row_of_file), min_confidence)
    labelled = labels.select(np.array([row_of_file[file] for file in files])[animals.image])
    labelled = replace(
        labelled,
        xyxy=animals.xyxy,
        area=animals.area,
        relative=True,
        whole_images=False,
        masks=None,
        image_sizes=np.empty(0),  # relative boxes also fit images that were shrunk since
        sources=animals.sources,
        source=animals.source,
        line=animals.line,
        line_unit=animals.line_unit,
    )
    if without := len(labels) - len(files):
        logger.info(f"Labelled images without an animal's box are left out: {without:,}.")
    logger.info(f"Each box takes its image's label: {some(sorted(set(labelled.labels)), 12)}.")
    return _in_pixels(labelled)


def read_labelled_detections(
    source: Path, *, images: Path | None, min_confidence: float | None
) -> Boxes:
    """Label the boxes by the file's classifications, its class folders or its categories."""
    boxes, threshold = read_with_threshold(source, min_confidence)
    confident = boxes.select(boxes.scores >= threshold)
    animals = confident.select(is_animal(confident))
    categories = sorted(set(confident.labels))
    fix = _LABELS_FIX.format(source=source)
    if any(animals.columns.get("species", ())):
        labelled = _with_files(_by_classifications(confident_animals(boxes, threshold)), images)
    elif (folders := _class_folders(animals)) is not None:
        logger.warning(
            f"The folders {some(sorted(set(folders)), 12)} are taken for species. If they are "
            f"cameras or places, run: {fix}."
        )
        labelled = _relabelled(confident_animals(boxes, threshold), folders)
        labelled = _with_files(only_species(labelled, things="Boxes"), images)
        labelled = without_copies_in_other_classes(labelled)
    elif len(categories) > 1:
        logger.warning(
            f"The classes are the detector's categories, {some(categories)}, for the "
            f"{len(confident):,} of {len(boxes):,} boxes with a confidence of at least "
            f"{threshold:g}. For other classes, run: {fix}."
        )
        labelled = _with_files(confident, images)
    else:
        check_animals(boxes, threshold)
        raise InputError(
            f"{source} has boxes but no species: it has no confident classifications, and no one "
            f"level of its folders is plainly the classes. Run: {fix}."
        )
    return _in_pixels(replace(labelled, score=None, columns={}))


def _with_files(boxes: Boxes, images: Path | None) -> Boxes:
    found = find_files(boxes, images or boxes.sources[0].parent, here_first=images is None)
    return replace(boxes, image_files=tuple(map(found.get, range(len(boxes.image_names)))))


def _by_classifications(animals: Boxes) -> Boxes:
    classified = animals.select(animals.columns["species"] != "")
    logger.warning(
        f"The labels are the classifications in {animals.origin}, so a model learns that "
        "classifier's mistakes too. Boxes without a confident one are left out: "
        f"{len(animals) - len(classified):,}."
    )
    labelled = _relabelled(classified, classified.columns["species"].tolist())
    return only_species(labelled, things="Boxes")


def _class_folders(animals: Boxes) -> list[str] | None:
    """Return each box's class folder. Folders in which most images have no animal are unsorted."""
    paths = [Path(name) for name in animals.image_names]
    folders = class_folders([paths[image] for image in animals.image])
    if folders is None:
        return None
    species = {folder for folder in folders if names_species(folder)}
    inside = np.array([not species.isdisjoint(path.parts) for path in paths])
    with_animals = inside[np.unique(animals.image)].sum()
    return folders if 2 * with_animals >= inside.sum() else None


def _relabelled(boxes: Boxes, labels: list[str]) -> Boxes:
    label, class_names = number(labels)
    return replace(boxes, label=label, class_names=class_names)


def _in_pixels(boxes: Boxes) -> Boxes:
    """Drop the images without boxes, and scale the boxes to each image as EXIF turns it."""
    boxes = boxes.with_images(np.unique(boxes.image))
    return in_upright_pixels(boxes, [file for file in boxes.image_files if file])
