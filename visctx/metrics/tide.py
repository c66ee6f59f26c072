"""The AP that each type of error costs, as TIDE defines it (Bolya, Foley, Hays and Hoffman 2020).

A type's cost is what the mean AP would gain if all errors of that type, and no others, were fixed.
"""

from typing import NamedTuple

import numpy as np

from visctx.annotations.overlap import SEPARATE_IOU, all_overlaps, packed
from visctx.metrics.matching import Matcher
from visctx.metrics.ranking import average_precisions
from visctx.metrics.rules import FP, IGNORED, TP

#: All but the last are types of false positive.
TIDE_TYPES = ("classification", "localisation", "both", "duplicate", "background", "missed")
_CLASSIFICATION, _LOCALISATION, _BOTH, _DUPLICATE, _BACKGROUND, _MISSED = range(len(TIDE_TYPES))
NO_ERROR = -1


class TideErrors(NamedTuple):
    of_detection: np.ndarray  # in file order: the index into `TIDE_TYPES`, or `NO_ERROR`
    counts: list[int]  # by type
    ap_lost: list[float]  # by type, from 0 to 100


def tide_errors(matcher: Matcher, iou: float) -> TideErrors:
    """Give each error its type, and each type its cost. All arrays here are in ranked order."""
    targets, order = matcher.targets, matcher.order
    labels, label = matcher.ranked_labels([iou])[0], matcher.joined.detections.label[order]
    is_unfound = ~(targets.difficult | targets.crowd)
    is_unfound[matcher.matches([iou])[0][labels == TP]] = False
    kind, target = _types(matcher, iou, is_unfound)
    kind[(labels == TP) | matcher.is_left_out] = NO_ERROR

    # Of the errors that could be mended to find an object, only the most confident one is.
    could_find = (
        np.isin(kind, (_CLASSIFICATION, _LOCALISATION)) & np.append(is_unfound, False)[target]
    )
    claims = np.flatnonzero(could_find)
    claims = claims[np.argsort(-matcher.scores[order][claims], kind="stable")]
    claims = claims[np.unique(target[claims], return_index=True)[1]]
    is_unfound[target[claims]] = False
    positives = matcher.joined.positives
    missed = np.bincount(targets.label[is_unfound], minlength=len(positives))

    def mean_ap(fixed: int | None) -> float:
        own_labels, own_label = (
            np.where(kind == fixed, IGNORED, labels).astype(np.int8),
            label.copy(),
        )
        mended = claims[kind[claims] == fixed]
        own_labels[mended], own_label[mended] = TP, targets.label[target[mended]]
        ranked = np.lexsort((-matcher.scores[order], own_label))
        counts = np.bincount(own_label, minlength=len(positives))
        remaining, points = positives - missed * (fixed == _MISSED), matcher.rule.recall_points
        weights = np.ones(len(order))
        (aps,) = average_precisions(own_labels[None, ranked], weights, counts, remaining, points)
        # A class that has lost all its objects scores 0 if it has detections, and else drops out.
        is_scored = (remaining > 0) | (
            (positives > 0) & np.isin(range(len(aps)), label[labels == FP])
        )
        return float(np.nan_to_num(aps[is_scored]).mean()) if is_scored.any() else 0.0

    baseline, false = mean_ap(None), np.where(labels == FP, kind, NO_ERROR)
    return TideErrors(
        of_detection=matcher.in_file_order(false),
        counts=[*(int((false == k).sum()) for k in range(_MISSED)), int(missed.sum())],
        ap_lost=[max(mean_ap(k) - baseline, 0.0) for k in range(len(TIDE_TYPES))],
    )


def _types(matcher: Matcher, iou: float, is_unfound: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the type that each detection has if it is an error, and the object that it is near."""
    detections, targets, pad = matcher.joined.detections, matcher.targets, matcher.pad
    boxes, image = packed(detections, pad)[matcher.order], detections.image[matcher.order]
    offsets, rows, overlaps = all_overlaps(boxes, image, targets, targets.image, pad=pad)
    owner = np.repeat(np.arange(len(boxes)), np.diff(offsets))
    is_object = ~(targets.difficult | targets.crowd)[rows]
    is_same = targets.label[rows] == detections.label[matcher.order][owner]

    def nearest(is_allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, row, own = np.zeros(len(boxes)), np.full(len(boxes), -1), is_allowed & is_object
        np.maximum.at(value, owner[own], overlaps[own])
        best = np.flatnonzero(own & (overlaps == value[owner]))[::-1]  # the first is written last
        row[owner[best]] = rows[best]
        return value, row

    (same, same_row), (other, other_row) = nearest(is_same), nearest(~is_same)
    conditions = {
        _LOCALISATION: (same >= SEPARATE_IOU) & (same <= iou),
        _CLASSIFICATION: other >= iou,
        _DUPLICATE: nearest(is_same & ~is_unfound[rows])[0] >= iou,
        _BACKGROUND: np.maximum(same, other) <= SEPARATE_IOU,
    }
    kind = np.select(list(conditions.values()), list(conditions), _BOTH)
    return kind, np.where(kind == _LOCALISATION, same_row, other_row)
