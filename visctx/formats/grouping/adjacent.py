"""Frames of a video, recognised without their pixels: their objects have hardly moved."""

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import rank_among_equals
from visctx.annotations.overlap import best_overlap, packed
from visctx.formats.grouping.components import NO_LINKS
from visctx.formats.names import name_order

_IOU, _IOU_OF_A_LONE_BOX = 0.7, 0.85  # one large box often resembles its neighbour's by chance
_MATCHED_SHARE = 2 / 3  # of both frames' boxes, so that an object may enter or leave
_BEST_DETECTIONS = 2  # weaker ones come and go from frame to frame


def adjacent_frame_links(truth: Boxes, detections: Boxes) -> np.ndarray:
    """Link neighbours in natural name order whose boxes have the same classes and nearly coincide.

    True boxes decide, and images without any are passed over. Such an image still repeats its
    neighbours' false positives, so there the best detections decide. Two images of known and
    different sizes are not frames.
    """
    order = name_order(truth.image_names)
    has_objects = np.isin(order, truth.image)
    links = [_alike_neighbours(truth, order[has_objects], np.ones(len(truth), bool))]
    beside_empty = np.convolve(~has_objects, [1, 1, 1])[1:-1] > 0
    if beside_empty.any():
        nearby = detections.select(np.isin(detections.image, order[beside_empty]))
        nearby = nearby.select(np.argsort(-nearby.scores, kind="stable"))
        found = _alike_neighbours(nearby, order, rank_among_equals(nearby.image) < _BEST_DETECTIONS)
        links.append(found[~np.isin(found, truth.image).all(axis=1)])
    pairs = np.concatenate(links)
    return pairs[~(np.abs(np.diff(truth.image_sizes[pairs], axis=1)) > 0).any(axis=(1, 2))]


def _alike_neighbours(boxes: Boxes, order: np.ndarray, deciding: np.ndarray) -> np.ndarray:
    """Pair the neighbours in `order` in each of which the other's `deciding` boxes recur."""
    if len(order) < 2 or not len(boxes):
        return NO_LINKS
    position = np.empty(len(boxes.image_names), np.int64)
    position[order] = np.arange(len(order))
    n_classes = len(boxes.class_names)
    keys = position[boxes.image] * n_classes + boxes.label
    frame = position[boxes.image[deciding]]
    n_boxes = np.bincount(frame, minlength=len(order))

    def like_neighbour(step: int) -> np.ndarray:
        """Whether each frame's classes, and most of its boxes, recur `step` frames on."""
        wanted = keys[deciding] + step * n_classes
        iou = best_overlap(packed(boxes.select(deciding), 0.0), wanted, boxes, keys)[0]
        matched = iou >= np.where(n_boxes[frame] == 1, _IOU_OF_A_LONE_BOX, _IOU)
        enough = np.bincount(frame, matched, len(order)) >= _MATCHED_SHARE * np.maximum(n_boxes, 1)
        return enough & (np.bincount(frame, ~np.isin(wanted, keys), len(order)) == 0)

    linked = like_neighbour(1)[:-1] & like_neighbour(-1)[1:]
    return np.column_stack([order[:-1], order[1:]])[linked]
