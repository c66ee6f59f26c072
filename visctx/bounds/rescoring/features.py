"""What a rescorer knows about a detection. No cue uses the truth or the image's size."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.special import expit, logit

from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import APART_IOU, spans
from visctx.metrics.matching import earlier_equals

OWN_CUES = 11  # the first columns: score and geometry
PER_WATCHED = 2  # the last columns: a watched class in the image, and nearby
_STANDING_CUES = 10
_NEIGHBOUR_CUES = 26
_MAX_NEIGHBOURS = 300  # the most confident detections of an image are its context
_MAX_WATCHED = 24
_NEAR = 2.0  # in heights of the detection: where a neighbour counts half
_MARGIN = 1e-6  # keeps scores of exactly 0 and 1 finite as logits


@dataclass(frozen=True)
class Scale:
    """A rising map between a detector's scores and logits.

    Scores that are shares of `top` (1 or 100) go through the logit. With `top` 0 they are
    margins of some kind, and are only standardised.
    """

    top: float
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, scores: np.ndarray) -> "Scale":
        if scores.min() >= 0 and scores.max() <= 1:
            return cls(1.0)
        if scores.min() >= 0 and 50 <= scores.max() <= 100:
            return cls(100.0)
        return cls(0.0, float(scores.mean()), float(scores.std()) / 2 or 1.0)

    def to_logits(self, scores: np.ndarray) -> np.ndarray:
        if not self.top:
            return (scores - self.centre) / self.spread
        return logit(_MARGIN + (1 - 2 * _MARGIN) * np.clip(scores / self.top, 0, 1))

    def to_scores(self, logits: np.ndarray) -> np.ndarray:
        if not self.top:
            return self.centre + self.spread * logits
        # Large logits are drawn in, or their scores would round to the same 1.0.
        edge = -logit(_MARGIN)
        return self.top * expit(np.minimum(logits, edge) + np.log1p(np.maximum(logits - edge, 0)))


def watched_classes(label: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The classes whose presence is a cue: those that the detector reports most."""
    mass = np.bincount(label, expit(logits))
    return np.sort(np.argsort(-mass, kind="stable")[: min(_MAX_WATCHED, np.count_nonzero(mass))])


def cue_count(watched: np.ndarray) -> int:
    return OWN_CUES + _STANDING_CUES + _NEIGHBOUR_CUES + PER_WATCHED * len(watched)


def standardised(table: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Standardise in place. Outliers are clipped, but for the score, whose order must hold."""
    table -= centre
    table /= spread
    np.clip(table[:, 1:], -5, 5, out=table[:, 1:])
    return table


def cues(boxes: Boxes, label: np.ndarray, logits: np.ndarray, watched: np.ndarray) -> np.ndarray:
    """Return float32 cues, one row per detection. They do not depend on the order of the rows."""
    tiny = 1e-3 if boxes.relative else 1.0
    order = np.lexsort((*boxes.xyxy.T, label, -logits, boxes.image))
    xyxy, image, label, logits = boxes.xyxy[order], boxes.image[order], label[order], logits[order]
    extent = np.maximum(xyxy[:, 2:] - xyxy[:, :2], tiny)
    centre, size = (xyxy[:, :2] + xyxy[:, 2:]) / 2, np.log(extent)
    own = [logits, *size.T, size[:, 0] - size[:, 1], *centre.T, *xyxy.T, size.sum(axis=1)]

    start, stop = spans(image, image)
    column = np.full(max(label.max(), watched.max(initial=0)) + 1, -1)
    column[watched] = np.arange(len(watched))
    neighbours = np.zeros(
        (len(image), _NEIGHBOUR_CUES + PER_WATCHED * len(watched)), dtype=np.float32
    )
    nearest = np.minimum(stop, start + _MAX_NEIGHBOURS)
    _scan(xyxy, extent, label, expit(logits), start, nearest, column, neighbours)
    key = image * len(column) + label
    _, first, run, count = np.unique(
        key, return_index=True, return_inverse=True, return_counts=True
    )
    best = first[run]
    image_starts, image_of = np.unique(start, return_inverse=True)
    reach = np.maximum.reduceat(xyxy[:, 2:], image_starts)[image_of]
    standing = [
        np.log1p(earlier_equals(key)),
        np.log1p(np.arange(len(image)) - start),
        np.log(count[run]),
        np.log(stop - start),
        logits[best] - logits,
        logits[start] - logits,
        (size - size[best]).sum(axis=1),
        (xyxy[:, 3] - xyxy[best, 3]) / (extent[:, 1] + extent[best, 1]),
        *(extent / np.maximum(reach, extent)).T,
    ]
    table = np.empty((len(image), cue_count(watched)), np.float32)
    for index, values in enumerate((*own, *standing, *neighbours.T)):
        table[order, index] = values
    return table


@njit(cache=True, nogil=True, error_model="numpy")
def _scan(
    xyxy: np.ndarray,
    extent: np.ndarray,
    label: np.ndarray,
    score: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    column: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum up each detection's neighbours, which are sorted by falling score.

    Columns 0 to 4 describe boxes of other classes; 5 to 9 and 10 to 14, more and less confident
    boxes of the same class; 15 to 17, those of them that lie apart. 18 to 21 hold the nearest
    box of another class on each side, 22 to 25 that of the same class, and the rest the watched.
    """
    for i in range(len(xyxy)):
        area, row = extent[i, 0] * extent[i, 1], out[i]
        for j in range(start[i], stop[i]):
            if j == i:
                continue
            width = max(min(xyxy[i, 2], xyxy[j, 2]) - max(xyxy[i, 0], xyxy[j, 0]), 0.0)
            height = max(min(xyxy[i, 3], xyxy[j, 3]) - max(xyxy[i, 1], xyxy[j, 1]), 0.0)
            shared, their_area, s = width * height, extent[j, 0] * extent[j, 1], score[j]
            iou = shared / (area + their_area - shared)
            inside, around = shared / area, shared / their_area
            dx = (xyxy[j, 0] + xyxy[j, 2] - xyxy[i, 0] - xyxy[i, 2]) / (2 * extent[i, 1])
            dy = (xyxy[j, 1] + xyxy[j, 3] - xyxy[i, 1] - xyxy[i, 3]) / (2 * extent[i, 1])
            nearby = s / (1 + ((dx * dx + dy * dy) / _NEAR**2) ** 2)
            if iou < APART_IOU:
                side = int(dx > 0) if abs(dx) > abs(dy) else 2 + int(dy > 0)
                k = 18 + side + (4 if label[j] == label[i] else 0)
                row[k] = max(row[k], nearby)
            if label[j] != label[i]:
                row[0] = max(row[0], s * iou * iou)  # a rival reading of the same object
                row[1] += s * iou * iou
                row[2] = max(row[2], s * inside)
                row[3] = max(row[3], s * around)
                if iou < 0.5:
                    row[4] = max(row[4], s)
                    if column[label[j]] >= 0:
                        k = _NEIGHBOUR_CUES + PER_WATCHED * column[label[j]]
                        row[k], row[k + 1] = max(row[k], s), max(row[k + 1], nearby)
                continue
            k = 5 if j < i else 10  # the same class: more confident, or less
            row[k] = max(row[k], iou)
            row[k + 1] = max(row[k + 1], s * iou)
            row[k + 2] = max(row[k + 2], s * inside)
            row[k + 3] = max(row[k + 3], s * around)
            row[k + 4] += s * iou
            if iou < APART_IOU:
                row[15] = max(row[15], s)
                row[16] = max(row[16], s * min(area, their_area) / max(area, their_area))
                row[17] += s / (1 + row[17])
