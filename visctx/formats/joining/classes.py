"""Joining the classes of truth and detections, by name or else by number."""

from dataclasses import replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats.class_lists import ultralytics_class_numbers
from visctx.formats.names import find_classes, name_order, natural_key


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
                f"truth ({some(truth.class_names)}). Use the same names on both sides; "
                "--names or --detection-names gives names to class numbers."
            )
    names = [truth.class_names[i] if i >= 0 else n for i, n in zip(found, names, strict=True)]
    shared = tuple(
        sorted({*truth.class_names, *(n for n, u in zip(names, used, strict=True) if u)})
    )
    return truth.with_classes(truth.class_names, shared), detections.with_classes(names, shared)


def _join_by_number(truth: Boxes, detections: Boxes, used: np.ndarray) -> list[int]:
    ids, their_ids = truth.class_ids or (), detections.class_ids or ()
    if truth.format == "coco" and detections.format in ("yolo", "text"):
        # YOLO counts the categories from 0, in the order of their ids.
        ids = tuple(map(str, np.argsort(name_order(ids))))
    found = find_classes(their_ids, ids)
    unknown = np.flatnonzero(used & (np.array(found) < 0))
    # Labels without a names file list only the classes that happen to occur in them.
    complete = truth.format == "coco" or truth.class_ids != truth.class_names
    if len(unknown) and complete:
        seen = sorted((key for key, u in zip(their_ids, used, strict=True) if u), key=natural_key)
        known = sorted(ids, key=natural_key)
        raise InputError(
            f"{detections.place(int(np.isin(detections.label, unknown).argmax()))}: the truth has "
            f"no category {some(their_ids[i] for i in unknown)}. Category ids run from {seen[0]} "
            f"to {seen[-1]} in the detections, and from {known[0]} to {known[-1]} in the truth, so "
            "the numbering probably differs. Renumber, or name them with --detection-names."
        )
    return found
