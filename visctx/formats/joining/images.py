"""Finding the ground truth's image for each image that the detections name."""

from dataclasses import replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.frames import FrameIndex, confused_frames
from visctx.formats.joining.evidence import HIT_IOU, confident_rows, overlaps
from visctx.formats.joining.geometry import same_units
from visctx.formats.registry import format_of

_MIN_EVIDENCE = 10  # how many detections it takes to doubt ids that fit at all


def images_of_detections(truth: Boxes, detections: Boxes) -> np.ndarray:
    """Return the ground truth's index of each image that the detections name, or -1 if unused."""
    names, ids, index = detections.image_names, detections.image_ids, FrameIndex(truth)
    if ids and truth.image_ids == truth.image_names:
        names = ids
    # COCO results have only ids, unless they come with file names. Other formats have only names.
    if truth.image_ids and format_of(detections).single_table and ids in (None, names):
        found = index.find_all(names, detections.image_columns)
        found = _better_fit(truth, detections, index, found)
    else:
        found = index.by_name(names, detections.image_columns)
    used = np.bincount(detections.image, minlength=len(names))
    unknown = np.flatnonzero((found < 0) & (used > 0))
    if len(unknown):
        known = truth.image_ids if truth.image_ids and ids == names else truth.image_names
        examples = (_described(detections, int(image)) for image in unknown)
        hint = "" if truth.image_ids else "; if they have no label file, add --images or --sizes"
        raise InputError(
            f"{detections.place(int(np.isin(detections.image, unknown).argmax()))}: "
            f"{used[unknown].sum():,} of {len(detections):,} detections lie on images that the "
            f"ground truth does not list: {some(examples)}. It "
            f"has {some(known)}. Check that both are the same split{hint}."
        )
    if format_of(detections).file_per_image:
        twice = np.flatnonzero(np.bincount(found[used > 0]) > 1)
        if len(twice):
            raise InputError(
                f"{detections.origin}: {some(names[i] for i in np.flatnonzero(found == twice[0]))} "
                "are results for the same image. Give one detector's folder."
            )
    elif np.bincount(found[used > 0]).max(initial=0) > 1 and (
        confused := confused_frames(detections.image_names, np.where(used > 0, found, -1))
    ):
        raise InputError(
            f"{detections.origin} has results for {some(confused)}, and {truth.origin} has one "
            "image of that name. Give both sides the same `video` column, or the same folders in "
            "their image names."
        )
    return found


def _described(boxes: Boxes, image: int) -> str:
    """Name an image, with its video or site unless the name has it."""
    name = boxes.image_names[image]
    values = {column: cells[image] for column, cells in boxes.image_columns.items()}
    extra = [f"{key} {value}" for key, value in values.items() if value and f"{value}/" not in name]
    return f"{name} ({some(extra)})" if extra else name


def _better_fit(
    truth: Boxes, detections: Boxes, index: FrameIndex, found: np.ndarray
) -> np.ndarray:
    """Take the detections' ids for the stems of file names, if that fits the objects far better.

    Ultralytics calls ``0001.jpg`` image 1, whatever id the ground truth gives that file.
    """
    stems = (name.rpartition("/")[2].partition(".")[0].lstrip("0") for name in truth.image_names)
    if tuple(stems) == truth.image_ids:  # as in COCO itself, where both readings are the same
        return found
    try:
        by_name = index.by_name(detections.image_names, detections.image_columns)
    except InputError:
        return found  # the stems are ambiguous, so the detector cannot have meant them
    rows = confident_rows(detections, truth)
    both = np.array([found, by_name])[:, detections.image]
    if not len(rows) or (both < 0).any() or (both[0] == both[1]).all():
        return found

    def ious(image: np.ndarray) -> np.ndarray:
        objects, sample = same_units(truth, detections.select(rows), image)
        iou = overlaps(replace(sample, oriented=False), objects)[0]
        return np.where(iou >= HIT_IOU, iou, 0)

    as_ids, as_names = ious(found), ious(by_name)
    better, worse = int((as_names > as_ids).sum()), int((as_names < as_ids).sum())
    if better < (4 * worse + _MIN_EVIDENCE if as_ids.any() else min(len(rows) / 2, _MIN_EVIDENCE)):
        return found
    example = detections.image[(both[0] != both[1]).argmax()]
    notices.warn(
        f"The image ids of {detections.origin} are read as the stems of file names, and not as the "
        f"ground truth's ids: {detections.image_names[example]} is "
        f"{truth.image_names[by_name[example]]}, not {truth.image_names[found[example]]}. Of the "
        f"{len(rows):,} most confident detections, {better:,} fit an object better that way, and "
        f"{worse:,} worse."
    )
    return by_name
