"""Joining the classes of ground truth and detections, by name or else by number."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.class_lists import counted_from_zero, is_from_ultralytics, other_numberings
from visctx.formats.joining.evidence import confident_rows, objects_under
from visctx.formats.names import class_key, find_classes, name_order, natural_key
from visctx.formats.registry import Format, format_of

ClassMap = Mapping[str, str]

_MIN_EVIDENCE = 10  # how many detections it takes to doubt a numbering that is possible


def same_classes(
    truth: Boxes, detections: Boxes, *, as_read: Boxes, class_map: ClassMap
) -> tuple[Boxes, Boxes]:
    """Return both sides with one list of classes, in name order.

    `detections` lie on the ground truth's images, and `as_read` are the same with their own.
    """
    names = list(detections.class_names)
    used = np.bincount(detections.label, minlength=len(names)) > 0
    mapped, merged = _split_class_map(class_map, truth, detections)
    unnamed = [boxes.class_ids == boxes.class_names for boxes in (truth, detections)]
    if any(unnamed) and truth.class_ids and detections.class_ids:
        if truth.format == "yolo" and detections.format == "coco" and unnamed[1]:
            names = _yolo_numbers(truth, detections, from_ultralytics=is_from_ultralytics(as_read))
            detections = replace(detections, class_names=tuple(names), class_ids=tuple(names))
        unmapped = ~np.isin(np.arange(len(names)), list(mapped))
        found = _join_by_number(truth, detections, used & unmapped)
    else:
        found = _join_by_name(truth, detections)
    renamed = _with_one_spelling(truth, set(compress(names, used)))
    renamed = [merged.get(k, name) for k, name in enumerate(renamed)]
    names = [renamed[i] if i >= 0 else name for i, name in zip(found, names, strict=True)]
    for k, target in mapped.items():
        (i,) = find_classes([target], truth.class_names)
        names[k] = renamed[i] if i >= 0 else target
    shared = tuple(sorted({*renamed, *compress(names, used)}))
    return _renamed(truth, renamed, shared), detections.with_classes(names, shared)


def _split_class_map(
    class_map: ClassMap, truth: Boxes, detections: Boxes
) -> tuple[dict[int, str], dict[int, str]]:
    """Return the new names of detected classes, and of ground-truth classes, by label."""
    old, new = [str(name) for name in class_map], [str(name) for name in class_map.values()]
    detected, annotated = (find_classes(old, boxes.class_names) for boxes in (detections, truth))
    known = {class_key(name) for name in (*truth.class_names, *detections.class_names)}
    if unknown := [name for name in (*old, *new) if class_key(name) not in known]:
        raise InputError(
            f"--class-map names {some(unknown)}, which neither side has. The detections have "
            f"{some(detections.class_names)}, and the ground truth {some(truth.class_names)}."
        )
    rows = list(zip(detected, annotated, new, strict=True))
    mapped = {k: name for k, _, name in rows if k >= 0}
    return mapped, {i: name for k, i, name in rows if k < 0 <= i}


def _join_by_name(truth: Boxes, detections: Boxes) -> list[int]:
    names = detections.class_names
    if truth.class_ids and _listed(truth) == _listed(detections):
        return list(range(len(names)))
    found = find_classes(names, truth.class_names)
    if detections.class_ids is None:
        return found
    # Separate ids are separate classes, so they cannot both be one class of the ground truth.
    claims = Counter(found)
    pairs = zip(found, names, strict=True)
    return [i if i < 0 or claims[i] == 1 or truth.class_names[i] == n else -1 for i, n in pairs]


def _listed(boxes: Boxes) -> list[tuple[str, str]]:
    """Return each class's id, and its name without what `distinct_names` added."""
    pairs = zip(boxes.class_ids or (), boxes.class_names, strict=False)
    return [(key, name.removesuffix(f" ({key})")) for key, name in pairs]


def _with_one_spelling(truth: Boxes, detected: set[str]) -> list[str]:
    """Return each class's name, with typed names such as ``Car`` and ``car`` made the same.

    They stay apart if they have ids, are single letters, or are both reported by the detector.
    """
    names = list(truth.class_names)
    if truth.class_ids is not None:
        return names
    reported = Counter(class_key(name) for name in detected & set(names))
    spelling: dict[str, str] = {}
    for k in np.argsort(-np.bincount(truth.label, minlength=len(names)), kind="stable"):
        if len(names[k]) > 1 and reported[class_key(names[k])] < 2:
            names[k] = spelling.setdefault(class_key(names[k]), names[k])
    if merged := [
        f"{a!r} as {b!r}" for a, b in zip(truth.class_names, names, strict=True) if a != b
    ]:
        notices.warn(f"Some classes differ only in case or spacing. Reading {some(merged)}.")
    return names


def _renamed(truth: Boxes, names: Sequence[str], shared: tuple[str, ...]) -> Boxes:
    changed = {old: new for old, new in zip(truth.class_names, names, strict=True) if old != new}
    if changed and truth.absent_classes and truth.incomplete_classes:
        absent, incomplete = (
            tuple(frozenset(changed.get(name, name) for name in own) for own in per_image)
            for per_image in (truth.absent_classes, truth.incomplete_classes)
        )
        truth = replace(truth, absent_classes=absent, incomplete_classes=incomplete)
    return truth.with_classes(names, shared)


def _yolo_numbers(truth: Boxes, detections: Boxes, *, from_ultralytics: bool) -> list[str]:
    """Return the YOLO class of each category in COCO results.

    Some tools write the class itself, and others count from 1 or use COCO's ids. The first is
    assumed, or the others for Ultralytics, unless the boxes plainly say otherwise.
    """
    ids, known = detections.class_names, truth.class_ids or ()
    if (shifted := counted_from_zero(ids)) is None or not len(detections):
        return list(ids)
    usual = list(shifted if from_ultralytics else ids)
    others = other_numberings(ids)
    readings = [usual, list(ids), *(each for each in others.values() if _is_lower(each, ids))]
    sample = detections.select(confident_rows(detections, truth))
    nearest = objects_under(sample, truth)
    label, true_id = sample.label[nearest >= 0], np.array(known)[truth.label[nearest[nearest >= 0]]]
    hits = [int((np.array(reading)[label] == true_id).sum()) for reading in readings]
    best = int(np.argmax(hits))
    impossible = not set(usual) <= set(known) and set(readings[best]) <= set(known)
    numbers = readings[
        best if hits[best] >= 2 * hits[0] + (1 if impossible else _MIN_EVIDENCE) else 0
    ]
    if numbers != list(ids):
        notices.note(
            f"{detections.origin} does not count categories from 0, as the labels do: its "
            f"category {ids[0]} is read as their class {numbers[0]}, and so on."
        )
    return numbers


def _is_lower(reading: Sequence[str], ids: Sequence[str]) -> bool:
    """Whether a reading gives every id a number below its own."""
    return all(new and int(new) < int(old) for new, old in zip(reading, ids, strict=True))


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


def has_class(boxes: Boxes, names: Sequence[str]) -> np.ndarray:
    """Return a mask of the classes that are one of `names`, whatever their case or spacing."""
    return np.isin([*map(class_key, boxes.class_names)], [*map(class_key, names)])


def split_off_regions(truth: Boxes, detections: Boxes, facts: Format) -> tuple[Boxes, Boxes]:
    """Return the ground truth without its regions and dropped classes, and the regions."""
    undetected = np.bincount(detections.label, minlength=len(truth.class_names)) == 0
    region = has_class(truth, facts.region_classes)
    region |= undetected & has_class(truth, facts.regions_unless_detected)
    dropped = undetected & has_class(truth, facts.dropped_unless_detected)
    return truth.select(~(region | dropped)[truth.label]), truth.select(region[truth.label])


def report_classes(truth: Boxes, detections: Boxes) -> None:
    """Tell the user of classes that are spelt alike, and of those that cannot be scored."""
    spellings = Counter(map(class_key, truth.class_names))
    if alike := [name for name in truth.class_names if spellings[class_key(name)] > 1]:
        notices.warn(f"These are scored as separate classes: {some(map(repr, alike))}.")
    if extra := [truth.class_names[k] for k in np.setdiff1d(detections.label, truth.label)]:
        notices.note(f"These detected classes have no ground truth to score: {some(extra)}.")
