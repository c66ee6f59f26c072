"""Frames of a video, recognised without their pixels: their objects have hardly moved."""

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import best_overlap, packed
from visctx.formats.names import name_order

_IOU, _IOU_OF_A_LONE_BOX = 0.7, 0.85  # one large box often resembles its neighbour's by chance
_MATCHED_SHARE = 2 / 3  # of both frames' boxes, so that an object may enter or leave


def adjacent_frame_links(truth: Boxes) -> np.ndarray:
    """Link neighbours in natural name order whose boxes have the same classes and nearly coincide.

    Images without boxes are passed over. Two images of known and different sizes are not frames.
    """
    order = name_order(truth.image_names)
    order = order[np.isin(order, truth.image)]
    if len(order) < 2:
        return np.empty((0, 2), np.int64)
    position = np.empty(len(truth.image_names), np.int64)
    position[order] = np.arange(len(order))
    frame, n_classes = position[truth.image], len(truth.class_names)
    keys, n_boxes = frame * n_classes + truth.label, np.bincount(frame)

    def like_neighbour(step: int) -> np.ndarray:
        """Whether each frame's classes, and most of its boxes, recur `step` frames on."""
        iou = best_overlap(packed(truth, 0.0), keys + step * n_classes, truth, keys)[0]
        matched = iou >= np.where(n_boxes[frame] == 1, _IOU_OF_A_LONE_BOX, _IOU)
        class_is_missing = ~np.isin(keys + step * n_classes, keys)
        enough = np.bincount(frame, matched) >= _MATCHED_SHARE * n_boxes
        return enough & (np.bincount(frame, class_is_missing) == 0)

    other_size = (np.abs(np.diff(truth.image_sizes[order], axis=0)) > 0).any(axis=1)
    linked = like_neighbour(1)[:-1] & like_neighbour(-1)[1:] & ~other_size
    return np.column_stack([order[:-1], order[1:]])[linked]
