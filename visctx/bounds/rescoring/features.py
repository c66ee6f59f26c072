"""The features from which a rescorer judges a detection.

None uses the ground truth or the image's size. `feature_names` gives their order, which stored
rescorers depend on. Below, a neighbour is another detection in the same image, *weighted* means
multiplied by the neighbour's score from 0 to 1, and *apart* means an IoU below 0.1.
"""

from collections import namedtuple
from typing import Any

import numpy as np
from scipy.special import expit

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import rank_among_equals, spans
from visctx.annotations.overlap import SEPARATE_IOU
from visctx.backend.compiling import kernel

#: The detection by itself. `validate_rescorer` credits to context what the other features add.
OWN_FEATURES = (
    *("logit", "log_width", "log_height", "log_aspect", "centre_x", "centre_y"),
    *("left", "top", "right", "bottom", "log_area"),
)

#: The detection against the others of its image, and against those of its class there.
RANK_FEATURES = (
    *("log_rank_in_class", "log_rank_in_image", "log_count_in_class", "log_count_in_image"),
    *("logit_below_class_best", "logit_below_image_best"),
    *("log_area_over_class_best", "bottom_below_class_best"),
    *("relative_width", "relative_height"),  # as shares of the extent of all detections
)

#: Against the same class's `stronger_` and `weaker_` neighbours: the largest IoU, plain and
#: weighted; the largest weighted share of this box inside a neighbour, and of a neighbour that
#: this box surrounds; and the sum of weighted IoUs.
_Overlaps = namedtuple("_Overlaps", ["iou", "weighted_iou", "inside", "around", "weighted_iou_sum"])

NEIGHBOUR_FEATURES = (
    # Other classes on the same object: the largest weighted squared IoU, and their sum.
    *("rival_max", "rival_sum"),
    # Other classes: containment as in `_Overlaps`, and the best score at an IoU below 0.5.
    *("other_inside", "other_around", "other_score"),
    *(f"{rank}_{name}" for rank in ("stronger", "weaker") for name in _Overlaps._fields),
    # The same class, apart: the best score, the best weighted ratio of the smaller area to the
    # larger, and a sum of scores in which each further one counts less.
    *("apart_score", "apart_size_ratio", "apart_soft_count"),
    # The best score on each side, apart, discounted by distance.
    *("other_left", "other_right", "other_above", "other_below"),
    *("same_left", "same_right", "same_above", "same_below"),
)

#: For each frequent class but the detection's own, at an IoU below 0.5: its best score, and its
#: best score discounted by distance.
CLASS_FEATURES = ("in_image", "nearby")

# The columns of `_scan_neighbours` by name. Numba compiles these tuples in as constants.
_AT: Any = namedtuple("Columns", NEIGHBOUR_FEATURES)(*range(len(NEIGHBOUR_FEATURES)))
_STRONGER = _Overlaps(*range(_AT.stronger_iou, _AT.weaker_iou))
_WEAKER = _Overlaps(*range(_AT.weaker_iou, _AT.apart_score))

_MAX_NEIGHBOURS = 300  # only an image's most confident detections count as neighbours
_MAX_FREQUENT_CLASSES = 24
_HALF_DISTANCE = 2.0  # in heights of the detection: where a neighbour's score counts half


def frequent_classes(label: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the classes that get `CLASS_FEATURES`: those with the largest sum of scores."""
    mass = np.bincount(label, expit(logits))
    count = min(_MAX_FREQUENT_CLASSES, np.count_nonzero(mass))
    return np.sort(np.argsort(-mass, kind="stable")[:count])


def feature_names(frequent: np.ndarray) -> list[str]:
    """Return the name of each column of `compute`."""
    per_class = [f"class{label}_{name}" for label in frequent for name in CLASS_FEATURES]
    return [*OWN_FEATURES, *RANK_FEATURES, *NEIGHBOUR_FEATURES, *per_class]


def standardise(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Standardise in place. Outliers are clipped, except the logit's, whose order must hold."""
    features -= centre
    features /= spread
    np.clip(features[:, 1:], -5, 5, out=features[:, 1:])
    return features


def compute(
    boxes: Boxes, label: np.ndarray, logits: np.ndarray, frequent: np.ndarray
) -> np.ndarray:
    """Return float32 features of shape (n, n_features). The order of the rows does not matter.

    `label` has each detection's class in the rescorer's numbering, and `logits` its score's logit.
    """
    order = np.lexsort((*boxes.xyxy.T, label, -logits, boxes.image))
    xyxy, image, label, logits = boxes.xyxy[order], boxes.image[order], label[order], logits[order]
    extent = np.maximum(xyxy[:, 2:] - xyxy[:, :2], 1e-3 if boxes.relative else 1.0)
    centre, log_extent = (xyxy[:, :2] + xyxy[:, 2:]) / 2, np.log(extent)
    start, stop = spans(image, image)  # the first row of an image is its best detection
    key = image * (label.max() + 1) + label
    _, first, run = np.unique(key, return_index=True, return_inverse=True)
    best = first[run]  # the best detection of the same image and class
    image_starts, image_of = np.unique(start, return_inverse=True)
    share = extent / np.maximum(np.maximum.reduceat(xyxy[:, 2:], image_starts)[image_of], extent)
    values = {
        "logit": logits,
        **dict(zip(("log_width", "log_height"), log_extent.T, strict=True)),
        "log_aspect": log_extent[:, 0] - log_extent[:, 1],
        **dict(zip(("centre_x", "centre_y"), centre.T, strict=True)),
        **dict(zip(("left", "top", "right", "bottom"), xyxy.T, strict=True)),
        "log_area": log_extent.sum(axis=1),
        "log_rank_in_class": np.log1p(rank_among_equals(key)),
        "log_rank_in_image": np.log1p(np.arange(len(image)) - start),
        "log_count_in_class": np.log(np.bincount(run)[run]),
        "log_count_in_image": np.log(stop - start),
        "logit_below_class_best": logits[best] - logits,
        "logit_below_image_best": logits[start] - logits,
        "log_area_over_class_best": (log_extent - log_extent[best]).sum(axis=1),
        "bottom_below_class_best": (xyxy[:, 3] - xyxy[best, 3]) / (extent[:, 1] + extent[best, 1]),
        **dict(zip(("relative_width", "relative_height"), share.T, strict=True)),
    }

    names = feature_names(frequent)
    scanned_names = names[len(values) :]
    class_column = np.full(max(label.max(), frequent.max(initial=0)) + 1, -1)
    class_column[frequent] = [scanned_names.index(f"class{k}_in_image") for k in frequent]
    scanned = np.zeros((len(image), len(scanned_names)), dtype=np.float32)
    stop = np.minimum(stop, start + _MAX_NEIGHBOURS)
    _scan_neighbours(xyxy, extent, label, expit(logits), start, stop, class_column, scanned)
    values |= zip(scanned_names, scanned.T, strict=True)

    features = np.empty((len(image), len(names)), np.float32)
    for column, name in enumerate(names):
        features[order, column] = values[name]
    return features


@kernel
def _scan_neighbours(
    xyxy: np.ndarray,
    extent: np.ndarray,
    label: np.ndarray,
    score: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    class_column: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill in the `NEIGHBOUR_FEATURES` and `CLASS_FEATURES` in one pass over pairs of boxes.

    The neighbours of detection `i` are the rows from ``start[i]`` up to ``stop[i]``, by falling
    score. Each feature is a running maximum or sum, so no matrix of pairs is stored. The plain
    form is `plain_features` in ``tests/bounds/test_features.py``.
    """
    for i in range(len(xyxy)):
        area, row = extent[i, 0] * extent[i, 1], out[i]
        for j in range(start[i], stop[i]):
            if j == i:
                continue
            width = max(min(xyxy[i, 2], xyxy[j, 2]) - max(xyxy[i, 0], xyxy[j, 0]), 0.0)
            height = max(min(xyxy[i, 3], xyxy[j, 3]) - max(xyxy[i, 1], xyxy[j, 1]), 0.0)
            shared, their_area, weight = width * height, extent[j, 0] * extent[j, 1], score[j]
            iou = shared / (area + their_area - shared)
            inside, around = weight * (shared / area), weight * (shared / their_area)
            dx = (xyxy[j, 0] + xyxy[j, 2] - xyxy[i, 0] - xyxy[i, 2]) / (2 * extent[i, 1])
            dy = (xyxy[j, 1] + xyxy[j, 3] - xyxy[i, 1] - xyxy[i, 3]) / (2 * extent[i, 1])
            nearby = weight / (1 + ((dx * dx + dy * dy) / _HALF_DISTANCE**2) ** 2)
            if iou < SEPARATE_IOU:
                # Left, right, above and below are adjacent columns.
                side = int(dx > 0) if abs(dx) > abs(dy) else 2 + int(dy > 0)
                k = side + (_AT.same_left if label[j] == label[i] else _AT.other_left)
                row[k] = max(row[k], nearby)
            if label[j] != label[i]:
                row[_AT.rival_max] = max(row[_AT.rival_max], weight * iou * iou)
                row[_AT.rival_sum] += weight * iou * iou
                row[_AT.other_inside] = max(row[_AT.other_inside], inside)
                row[_AT.other_around] = max(row[_AT.other_around], around)
                if iou < 0.5:
                    row[_AT.other_score] = max(row[_AT.other_score], weight)
                    k = class_column[label[j]]  # its "in_image" column; "nearby" is the next
                    if k >= 0:
                        row[k], row[k + 1] = max(row[k], weight), max(row[k + 1], nearby)
                continue
            same = _STRONGER if j < i else _WEAKER
            row[same.iou] = max(row[same.iou], iou)
            row[same.weighted_iou] = max(row[same.weighted_iou], weight * iou)
            row[same.inside] = max(row[same.inside], inside)
            row[same.around] = max(row[same.around], around)
            row[same.weighted_iou_sum] += weight * iou
            if iou < SEPARATE_IOU:
                size_ratio = weight * min(area, their_area) / max(area, their_area)
                row[_AT.apart_score] = max(row[_AT.apart_score], weight)
                row[_AT.apart_size_ratio] = max(row[_AT.apart_size_ratio], size_ratio)
                row[_AT.apart_soft_count] += weight / (1 + row[_AT.apart_soft_count])
