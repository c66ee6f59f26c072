"""The features from which a rescorer judges a detection.

None uses the image's ground truth or its size. `feature_names` gives their order, which stored
rescorers depend on. Below, a neighbour is another detection in the same image, *weighted* means
multiplied by the neighbour's score from 0 to 1, and *apart* means an IoU below 0.1. A *rival* is a
neighbour of another class on the same object.

The plain form of this module is `plain_features` in ``tests/bounds/test_features.py``.
"""

import math
from collections import namedtuple
from typing import Any

import numpy as np
from scipy.special import expit

from visctx.annotations.overlap import SEPARATE_IOU
from visctx.backend.compiling import kernel
from visctx.bounds.rescoring.priors import PRIOR_FEATURES
from visctx.bounds.rescoring.scenes import Scenes, box_at, gaps, neighbours

#: The detection by itself. The extent of all detections stands in for the image's.
GEOMETRY_FEATURES = (
    *("logit", "score", "log_width", "log_height", "log_aspect", "log_area"),
    *("centre_x", "centre_y", "left", "top", "right", "bottom"),
    *("log_short_side", "elongation", "relative_width", "relative_height"),
    # The distance to each edge of the image, in the order of `xyxy`.
    *("log_left_margin", "log_top_margin", "log_right_margin", "log_bottom_margin"),
)

#: Against the same class's `stronger_` and `weaker_` neighbours: the largest IoU, plain and
#: weighted; the largest weighted share of this box inside a neighbour, and of a neighbour that
#: this box surrounds; and the sum of weighted IoUs. Then, for the neighbour of the largest weighted
#: IoU: its lead in logit, the log ratios of the two widths and heights, and how many edges agree.
_Overlaps: Any = namedtuple(  # type: ignore[misc]
    "_Overlaps", "iou weighted_iou inside around weighted_iou_sum lead width height edges"
)

#: The detection against the others of its class.
DUPLICATE_FEATURES = (
    *("log_rank_in_class", "log_count_in_class", "logit_below_class_best"),
    *("log_area_over_class_best", "bottom_below_class_best"),
    *(f"{rank}_{name}" for rank in ("stronger", "weaker") for name in _Overlaps._fields),
    # Weighted sums: the boxes that lie mostly within this one, the shares of it that they cover,
    # the shares that all cover, and the boxes that it touches.
    *("inner_count", "inner_cover", "same_cover", "touching_count"),
    # Those apart: the best score, the best weighted ratio of the smaller area to the larger, a sum
    # of scores in which each further one counts less, and the weighted mean log ratio of sizes.
    *("apart_score", "apart_size_ratio", "apart_soft_count", "apart_log_size", "same_mean_score"),
    # The best score on each side, apart, discounted by distance.
    *("same_left", "same_right", "same_above", "same_below"),
)

#: The detection against those of other classes, or of any class.
OTHER_CLASS_FEATURES = (
    *("log_rank_in_image", "log_count_in_image", "logit_below_image_best", "mean_score"),
    # The largest weighted squared IoU, and their sum. Then the best scores at an IoU above 0.5.
    *("rival_max", "rival_sum", "stronger_rival_score", "weaker_rival_score"),
    # Containment as in `_Overlaps`, the shares covered, and the best score at an IoU below 0.5.
    *("other_inside", "other_around", "other_cover", "other_score"),
    *("other_left", "other_right", "other_above", "other_below"),
)

#: For each frequent class but the detection's own, at an IoU below 0.5: its best score, and its
#: best score discounted by distance.
CLASS_FEATURES = ("in_image", "nearby")

_FIXED = (*GEOMETRY_FEATURES, *DUPLICATE_FEATURES, *OTHER_CLASS_FEATURES, *PRIOR_FEATURES)
PRIOR_COLUMNS = slice(len(_FIXED) - len(PRIOR_FEATURES), len(_FIXED))

# The columns by name. Numba compiles these tuples in as constants.
_AT: Any = namedtuple("Columns", _FIXED)(*range(len(_FIXED)))
_STRONGER = _Overlaps(*range(_AT.stronger_iou, _AT.weaker_iou))
_WEAKER = _Overlaps(*range(_AT.weaker_iou, _AT.inner_count))

_MAX_FREQUENT_CLASSES = 24
_HALF_DISTANCE = 2.0  # in heights of the detection: where a neighbour's score counts half


def frequent_classes(
    label: np.ndarray, logits: np.ndarray, most: int = _MAX_FREQUENT_CLASSES
) -> np.ndarray:
    """Return the classes with the largest sums of scores. By default, those of `CLASS_FEATURES`."""
    mass = np.bincount(label, expit(logits))
    return np.sort(np.argsort(-mass, kind="stable")[: min(most, np.count_nonzero(mass))])


def feature_names(frequent: np.ndarray) -> list[str]:
    """Return the name of each column of `compute`."""
    return [*_FIXED, *(f"class{label}_{name}" for label in frequent for name in CLASS_FEATURES)]


def standardise(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Standardise in place. Outliers are clipped, except the logit's, whose order must hold."""
    features -= centre
    features /= spread
    logit = features[:, 0].copy()
    features.clip(-5, 5, out=features)
    features[:, 0] = logit
    return features


def compute(scenes: Scenes, frequent: np.ndarray) -> np.ndarray:
    """Return float32 features, with a row per box as it was given. `PRIOR_COLUMNS` stay 0."""
    class_column = np.full(max(scenes.label.max(), frequent.max(initial=0)) + 1, -1)
    class_column[frequent] = len(_FIXED) + len(CLASS_FEATURES) * np.arange(len(frequent))
    width = len(_FIXED) + len(CLASS_FEATURES) * len(frequent)
    features = np.zeros((len(scenes.order), width), np.float32)
    _describe_boxes(scenes, features)
    _compare_pairs(scenes, class_column, features)
    return features


@kernel
def _describe_boxes(scenes: Scenes, features: np.ndarray) -> None:
    """Fill in the features that need no pass over pairs of boxes."""
    xyxy, extent, log_extent, logit = scenes.xyxy, scenes.extent, scenes.log_extent, scenes.logit
    for image in range(len(scenes.starts) - 1):
        start, stop = scenes.starts[image], scenes.starts[image + 1]
        far = xyxy[start:stop, 2].max(), xyxy[start:stop, 3].max()
        score_sum = scenes.score[start:stop].sum()
        for i in range(start, stop):
            row, best = features[scenes.order[i]], scenes.best_in_class[i]
            log_width, log_height = log_extent[i, 0], log_extent[i, 1]
            row[_AT.logit], row[_AT.score] = logit[i], scenes.score[i]
            row[_AT.log_aspect], row[_AT.log_area] = log_width - log_height, log_width + log_height
            row[_AT.log_short_side] = min(log_width, log_height)
            row[_AT.elongation] = abs(log_width - log_height)
            for axis in range(2):  # the columns for x and y are adjacent
                low, high, side = xyxy[i, axis], xyxy[i, 2 + axis], extent[i, axis]
                row[_AT.log_width + axis] = log_extent[i, axis]
                row[_AT.centre_x + axis] = (low + high) / 2
                row[_AT.left + axis], row[_AT.right + axis] = low, high
                row[_AT.relative_width + axis] = side / max(far[axis], side)
                row[_AT.log_left_margin + axis] = math.log1p(max(low, 0) / scenes.pixel)
                row[_AT.log_right_margin + axis] = math.log1p((far[axis] - high) / scenes.pixel)
            row[_AT.log_rank_in_class] = math.log1p(scenes.rank_in_class[i])
            row[_AT.log_count_in_class] = math.log(scenes.count_in_class[i])
            row[_AT.logit_below_class_best] = logit[best] - logit[i]
            best_log_area = log_extent[best, 0] + log_extent[best, 1]
            row[_AT.log_area_over_class_best] = log_width + log_height - best_log_area
            both_heights = extent[i, 1] + extent[best, 1]
            row[_AT.bottom_below_class_best] = (xyxy[i, 3] - xyxy[best, 3]) / both_heights
            row[_AT.log_rank_in_image] = math.log1p(i - start)
            row[_AT.log_count_in_image] = math.log(stop - start)
            row[_AT.logit_below_image_best] = logit[start] - logit[i]
            row[_AT.mean_score] = (score_sum - scenes.score[i]) / (stop - start - 0.5)


@kernel
def _compare_pairs(scenes: Scenes, class_column: np.ndarray, features: np.ndarray) -> None:
    """Fill in the features of neighbours. Each is a running maximum or sum over pairs of boxes."""
    xyxy, extent, label, score = scenes.xyxy, scenes.extent, scenes.label, scenes.score
    log_size = (scenes.log_extent[:, 0] + scenes.log_extent[:, 1]) / 2
    for image in range(len(scenes.starts) - 1):
        start, stop = scenes.starts[image], scenes.starts[image + 1]
        for i in range(start, stop):
            area, row, apart_weight = extent[i, 0] * extent[i, 1], features[scenes.order[i]], 0.3
            box = box_at(xyxy, i)
            unit, stronger, weaker = 1 / (2 * _HALF_DISTANCE * extent[i, 1]), -1, -1
            for j in neighbours(start, stop):
                if j == i:
                    continue
                weight, their_area = score[j], extent[j, 0] * extent[j, 1]
                is_same, iou = label[j] == label[i], 0.0
                theirs = box_at(xyxy, j)
                gap_x, gap_y = gaps(box, theirs)
                shared = min(gap_x, 0.0) * min(gap_y, 0.0)
                if shared > 0:
                    iou = shared / (area + their_area - shared)
                    inside, around = weight * (shared / area), weight * (shared / their_area)
                    if is_same:
                        at = _STRONGER if j < i else _WEAKER
                        if weight * iou > row[at.weighted_iou]:
                            row[at.weighted_iou] = weight * iou
                            stronger, weaker = (j, weaker) if j < i else (stronger, j)
                        row[at.iou] = max(row[at.iou], iou)
                        row[at.inside] = max(row[at.inside], inside)
                        row[at.around] = max(row[at.around], around)
                        row[at.weighted_iou_sum] += weight * iou
                        row[_AT.inner_count] += weight * (shared > 0.7 * their_area)
                        row[_AT.inner_cover] += inside * (shared > 0.7 * their_area)
                        row[_AT.same_cover] += inside
                        row[_AT.touching_count] += weight
                    else:
                        row[_AT.rival_max] = max(row[_AT.rival_max], weight * iou * iou)
                        row[_AT.rival_sum] += weight * iou * iou
                        k = _AT.stronger_rival_score if j < i else _AT.weaker_rival_score
                        row[k] = max(row[k], weight * (iou > 0.5))
                        row[_AT.other_inside] = max(row[_AT.other_inside], inside)
                        row[_AT.other_around] = max(row[_AT.other_around], around)
                        row[_AT.other_cover] += inside * (iou < 0.5)
                dx = (theirs[0] + theirs[2] - box[0] - box[2]) * unit
                dy = (theirs[1] + theirs[3] - box[1] - box[3]) * unit
                nearby = weight / (1 + (dx * dx + dy * dy) ** 2)
                # Left, right, above and below are adjacent columns.
                is_beside = abs(dx) > abs(dy)
                side = is_beside * (dx > 0) + (not is_beside) * (2 + (dy > 0))
                k = side + (_AT.same_left if is_same else _AT.other_left)
                row[k] = max(row[k], nearby * (iou < SEPARATE_IOU))
                if is_same:
                    row[_AT.same_mean_score] += weight / (scenes.count_in_class[i] - 0.5)
                    if iou < SEPARATE_IOU:
                        size_ratio = weight * min(area, their_area) / max(area, their_area)
                        row[_AT.apart_score] = max(row[_AT.apart_score], weight)
                        row[_AT.apart_size_ratio] = max(row[_AT.apart_size_ratio], size_ratio)
                        row[_AT.apart_soft_count] += weight / (1 + row[_AT.apart_soft_count])
                        row[_AT.apart_log_size] += weight * (log_size[i] - log_size[j])
                        apart_weight += weight
                elif iou < 0.5:
                    row[_AT.other_score] = max(row[_AT.other_score], weight)
                    k = class_column[label[j]]  # its "in_image" column; "nearby" is the next
                    if k >= 0:
                        row[k], row[k + 1] = max(row[k], weight), max(row[k + 1], nearby)
            row[_AT.apart_log_size] /= apart_weight
            for j, at in (stronger, _STRONGER), (weaker, _WEAKER):
                if j >= 0:
                    row[at.lead] = scenes.logit[j] - scenes.logit[i]
                    row[at.width] = scenes.log_extent[i, 0] - scenes.log_extent[j, 0]
                    row[at.height] = scenes.log_extent[i, 1] - scenes.log_extent[j, 1]
                    for edge in range(4):
                        distance = abs(xyxy[i, edge] - xyxy[j, edge]) / extent[i, edge % 2]
                        row[at.edges] += math.exp(-8 * distance)
