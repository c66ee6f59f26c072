"""Joining the classes of ground truth and detections, by name or else by number."""

import logging
from collections import Counter
from dataclasses import replace
from itertools import compress

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.class_lists import ultralytics_class_numbers
from visctx.formats.names import class_key, find_classes, name_order, natural_key
from visctx.formats.registry import format_of

logger = logging.getLogger(__name__)


def same_classes(truth: Boxes, detections: Boxes) -> tuple[Boxes, Boxes]:
    """Return both sides with one list of classes, in name order."""
    names = list(detections.class_names)
    used = np.bincount(detections.label, minlength=len(names)) > 0
    unnamed = [boxes.class_ids == boxes.class_names for boxes in (truth, detections)]
    if any(unnamed) and truth.class_ids and detections.class_ids:
        if truth.format == "yolo" and (numbers := ultralytics_class_numbers(detections)):
            names = list(numbers)
            detections = replace(detections, class_names=numbers, class_ids=numbers)
        found = _join_by_number(truth, detections, used)
    else:
        found = find_classes(names, truth.class_names)
        if used.any() and len(truth) and (np.array(found)[used] < 0).all():
            raise InputError(
                f"{detections.origin}: none of the detected classes ({some(names)}) is in the "
                f"ground truth ({some(truth.class_names)}). Use the same names on both sides; "
                "--names or --detection-names gives names to class numbers."
            )
    names = [truth.class_names[i] if i >= 0 else n for i, n in zip(found, names, strict=True)]
    shared = tuple(sorted({*truth.class_names, *compress(names, used)}))
    return truth.with_classes(truth.class_names, shared), detections.with_classes(names, shared)


def _join_by_number(truth: Boxes, detections: Boxes, used: np.ndarray) -> list[int]:
    ids, detected_ids = truth.class_ids or (), detections.class_ids or ()
    if truth.format == "coco" and format_of(detections).file_per_image:
        # Label files, as YOLO's, count the categories from 0, in the order of their ids.
        ids = tuple(map(str, np.argsort(name_order(ids))))
    found = find_classes(detected_ids, ids)
    unknown = np.flatnonzero(used & (np.array(found) < 0))
    # Labels without a names file list only the classes that happen to occur in them.
    complete = truth.format == "coco" or truth.class_ids != truth.class_names
    if len(unknown) and complete:
        seen = sorted(compress(detected_ids, used), key=natural_key)
        known = sorted(ids, key=natural_key)
        place = detections.place(int(np.isin(detections.label, unknown).argmax()))
        raise InputError(
            f"{place}: the ground truth has no category {some(detected_ids[i] for i in unknown)}. "
            f"Category ids run from {seen[0]} to {seen[-1]} in the detections, and from {known[0]} "
            f"to {known[-1]} in the ground truth, so the numbering probably differs. Renumber, or "
            "name them with --detection-names."
        )
    return found


def split_off_regions(truth: Boxes, detections: Boxes) -> tuple[Boxes, Boxes]:
    """Return the ground truth without its regions and dropped classes, and the regions."""
    facts, names = format_of(truth), np.array([name.lower() for name in truth.class_names])
    undetected = np.bincount(detections.label, minlength=len(names)) == 0
    region = np.isin(names, facts.region_classes)
    region |= undetected & np.isin(names, facts.regions_unless_detected)
    dropped = undetected & np.isin(names, facts.dropped_unless_detected)
    return truth.select(~(region | dropped)[truth.label]), truth.select(region[truth.label])


def report_classes(truth: Boxes, detections: Boxes) -> None:
    """Tell the user of classes that are spelt alike, and of those that cannot be scored."""
    spellings = Counter(map(class_key, truth.class_names))
    if alike := [name for name in truth.class_names if spellings[class_key(name)] > 1]:
        logger.warning("These are scored as separate classes: %s.", some(map(repr, alike)))
    if extra := [truth.class_names[k] for k in np.setdiff1d(detections.label, truth.label)]:
        logger.info("These detected classes have no ground truth to score: %s.", some(extra))
