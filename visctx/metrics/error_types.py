"""The types of false positives (Barnea and Ben-Shahar 2019, Section 4)."""

import numpy as np

from visctx.annotations.overlap import SEPARATE_IOU, best_overlap, packed
from visctx.formats.joining.join import Joined

ERROR_TYPES = ("background", "other_class", "localisation")
_BACKGROUND, _OTHER_CLASS, _LOCALISATION = range(len(ERROR_TYPES))


def error_types(joined: Joined, *, pad: float) -> np.ndarray:
    """Return the index into `ERROR_TYPES` that each detection has if it is a false positive.

    The type comes from the ground-truth box, of any class, that the detection overlaps most.
    A duplicate counts as a localisation error.
    """
    detections, truth = joined.detections, joined.truth.select(~joined.truth.crowd)
    boxes = packed(detections, pad)
    iou, nearest = best_overlap(boxes, detections.image, truth, truth.image, pad=pad)
    on_object = np.where(truth.label[nearest] == detections.label, _LOCALISATION, _OTHER_CLASS)
    return np.where(iou <= SEPARATE_IOU, _BACKGROUND, on_object)
