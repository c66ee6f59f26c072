"""Labels of whole images, of which COCO Camera Traps may give an image several, or beside boxes."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError
from visctx.formats.camera_traps.animals import ANIMAL, NOT_ANIMALS
from visctx.formats.image_files import files_of
from visctx.formats.images import file_digest
from visctx.formats.names import class_key

logger = logging.getLogger(__name__)

#: Labels that name no species. "no cv result" is SpeciesNet's word for an unknown one.
_NO_SPECIES = NOT_ANIMALS | {ANIMAL, "unknown", "unidentified", class_key("no cv result")}


def has_box(boxes: Boxes) -> np.ndarray:
    return ~np.isnan(boxes.xyxy[:, 0])


def names_species(label: str) -> bool:
    return class_key(label) not in _NO_SPECIES


def one_label_per_image(labels: Boxes) -> Boxes:
    """Keep one row of each image, and none of an image that has several classes."""
    first = np.zeros(len(labels), dtype=bool)
    first[np.unique(labels.image, return_index=True)[1]] = True
    return _without_mixed(labels, labels.image.tolist(), kept=first)


def without_copies_in_other_classes(labels: Boxes) -> Boxes:
    """Drop the images that were copied into the folder of each species that they show."""
    files = files_of(labels)
    looks = [(file.name, file.stat().st_size) for file in files]
    suspects = _has_several_classes(labels, looks)
    keys: list[str | Path] = [
        file_digest(file) if suspect else file
        for file, suspect in zip(files, suspects, strict=True)
    ]
    return _without_mixed(labels, keys, kept=np.ones(len(labels), dtype=bool))


def only_species(labels: Boxes, *, things: str) -> Boxes:
    """Drop the rows whose label names no species, such as `empty`. They are called `things`."""
    named = np.array([names_species(name) for name in labels.class_names])
    kept = named[labels.label]
    dropped = " or ".join(sorted(set(labels.labels[~kept])))
    if not kept.any():
        raise InputError(
            f"{labels.origin} names no species, only {dropped}. Give images that are labelled by "
            "species as the source, and MegaDetector's output with --boxes."
        )
    if dropped:
        logger.info(f"{things} labelled {dropped} are left out: {(~kept).sum():,}.")
    return labels.select(kept)


def _without_mixed(labels: Boxes, keys: Sequence[Hashable], *, kept: np.ndarray) -> Boxes:
    """Select the `kept` rows, except where the rows of one key have several classes."""
    mixed = _has_several_classes(labels, keys)
    if mixed.all():
        raise InputError(
            f"{labels.origin} gives every image several classes, so no animal's class is known. "
            "Give images of one species each, or annotations with boxes."
        )
    if mixed.any():
        count = len({key for key, is_mixed in zip(keys, mixed, strict=True) if is_mixed})
        example = labels.image_names[labels.image[mixed.argmax()]]
        logger.info(f"Images with several species are left out: {count:,} (first: {example}).")
    return labels.select(kept & ~mixed)


def _has_several_classes(labels: Boxes, keys: Sequence[Hashable]) -> np.ndarray:
    classes = defaultdict(set)
    for key, label in zip(keys, labels.label.tolist(), strict=True):
        classes[key].add(label)
    return np.array([len(classes[key]) > 1 for key in keys], dtype=bool)
