"""Giving ground truth and detections the same units and the same kind of box."""

from dataclasses import replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.oriented import four_corners, polygon_areas
from visctx.errors import InputError, some
from visctx.formats import notices


def with_evident_units(truth: Boxes, detections: Boxes) -> tuple[Boxes, Boxes]:
    """Mark arrays as relative if they cannot be pixels, as the readers of files do."""
    first, second = (
        replace(boxes, relative=True)
        if boxes.format == "arrays" and boxes.looks_relative
        else boxes
        for boxes in (truth, detections)
    )
    return first, second


def same_units(truth: Boxes, detections: Boxes, image: np.ndarray) -> tuple[Boxes, Boxes]:
    """Put the detections on the ground truth's images, and both in pixels where sizes allow."""
    sizes = truth.image_sizes.copy()
    from_detections = (image >= 0) & np.isnan(sizes[image, 0]) if len(sizes) else image >= 0
    sizes[image[from_detections]] = detections.image_sizes[from_detections]
    truth = replace(truth, image_sizes=sizes)
    detections = detections.on_images_of(truth, image)
    relative = [boxes for boxes in (truth, detections) if boxes.relative and len(boxes)]
    unsized = np.unique([i for b in relative for i in b.image[np.isnan(sizes[b.image, 0])]])
    if not len(unsized):
        return truth.in_pixels(), detections.in_pixels()
    if any(len(boxes) and not boxes.relative for boxes in (truth, detections)):
        raise InputError(
            f"{relative[0].origin} has boxes relative to the image, the other side has pixels, and "
            f"the size of {some(truth.image_names[i] for i in unsized)} is unknown. "
            "Give --images or --sizes."
        )
    return replace(truth, relative=True), replace(detections, relative=True)


def same_shapes(truth: Boxes, detections: Boxes) -> tuple[Boxes, Boxes]:
    """Make both sides oriented if both can be, and else neither."""
    sides = (truth, detections)
    if not any(boxes.oriented for boxes in sides):
        return sides
    oriented = all(boxes.oriented or _has_slanted_quadrilaterals(boxes) for boxes in sides)
    if oriented:
        notices.note("Both sides have oriented boxes, which overlap as rotated boxes.")
    elif len(detections):
        rotated, plain = sides if truth.oriented else sides[::-1]
        notices.note(
            f"{rotated.origin} has oriented boxes and {plain.origin} does not, so their enclosing "
            "boxes are used."
        )
    return replace(truth, oriented=oriented), replace(detections, oriented=oriented)


def _has_slanted_quadrilaterals(boxes: Boxes) -> bool:
    """Whether the shapes are oriented boxes drawn by hand, as DOTA's, and not quite rectangles."""
    corners = four_corners(boxes.masks)
    if corners is None:
        return False
    # Some tools give each plain box a polygon of its own four corners.
    return bool((polygon_areas(corners) < 0.99 * np.ptp(corners, axis=1).prod(axis=1)).any())
