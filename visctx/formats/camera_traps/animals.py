"""Choosing the confident animals among MegaDetector's boxes."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.camera_traps.paths import match_files
from visctx.formats.megadetector import read_output
from visctx.formats.names import class_key

logger = logging.getLogger(__name__)

ANIMAL = "animal"
NOT_ANIMALS = frozenset({"empty", "blank", "person", "human", "vehicle"})


def read_with_threshold(source: Path, min_confidence: float | None) -> tuple[Boxes, float]:
    """Return all detections, and the confidence to apply: the user's, or else the file's."""
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence is {min_confidence}. Give one from 0 to 1, as 0.2.")
    output = read_output(source)
    return output.boxes, output.typical_threshold if min_confidence is None else min_confidence


def is_animal(boxes: Boxes) -> np.ndarray:
    """Return a mask of the animals. A detector without that category may name species instead."""
    keys = [class_key(name) for name in boxes.class_names]
    animals = [key == ANIMAL if ANIMAL in keys else key not in NOT_ANIMALS for key in keys]
    return np.array(animals)[boxes.label]


def check_animals(boxes: Boxes, threshold: float) -> None:
    """Refuse detections that have no animal at or above `threshold`."""
    scores = boxes.scores[is_animal(boxes)]
    if not (scores >= threshold).any():
        fix = " To include fainter ones, lower --min-confidence." if len(scores) else ""
        raise InputError(
            f"{boxes.origin} has no animal with a confidence of at least {threshold:g} in these "
            f"images. Boxes left out: {_left_out(boxes, threshold)}.{fix}"
        )


def confident_animals(boxes: Boxes, threshold: float) -> Boxes:
    """Keep the animals at or above `threshold`, and say what is left out. All images stay."""
    check_animals(boxes, threshold)
    animals = boxes.select((boxes.scores >= threshold) & is_animal(boxes))
    logger.info(
        f"Animals with a confidence of at least {threshold:g}: {len(animals):,}, in "
        f"{len(np.unique(animals.image)):,} of {len(boxes.image_names):,} images. "
        f"Boxes left out: {_left_out(boxes, threshold)}."
    )
    return animals


def _left_out(boxes: Boxes, threshold: float) -> str:
    faint = boxes.scores < threshold
    others = ~faint & ~is_animal(boxes)
    counts = {
        "below that confidence": faint.sum(),
        f"of {' or '.join(sorted(set(boxes.labels[others])))}": others.sum(),
    }
    return ", ".join(f"{count:,} {cause}" for cause, count in counts.items() if count) or "none"


def read_animals_in(
    source: Path, files: Sequence[Path], min_confidence: float | None
) -> tuple[Boxes, list[Path]]:
    """Return the confident animals in these files, and the file of each image that has any."""
    boxes, threshold = read_with_threshold(source, min_confidence)
    found = match_files(boxes, files)
    if not found:
        raise InputError(
            f"{source} has no results for {some(files, 3)}. Its images are "
            f"{some(boxes.image_names, 3)}. Give the images that MegaDetector ran on, in the same "
            "folders."
        )
    if unlisted := sorted(set(files) - set(found.values())):
        logger.warning(
            f"Images without a result in {source} are left out: {len(unlisted):,} "
            f"({some(unlisted, 3)})."
        )
    boxes = boxes.select(np.isin(boxes.image, list(found))).with_images(list(found))
    boxes = confident_animals(boxes, threshold)
    with_animals, matched = np.unique(boxes.image), list(found.values())
    return boxes.with_images(with_animals), [matched[image] for image in with_animals]
