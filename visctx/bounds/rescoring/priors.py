"""How classes go together in the ground truth, and how well a detection's neighbours fit that."""

import math
from collections import namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from visctx.annotations.boxes import Boxes
from visctx.backend.compiling import kernel
from visctx.bounds.rescoring.scenes import Box, Scenes, box_at, gaps, neighbours

MAX_CONTEXT_CLASSES = 100  # only the commonest classes serve as context, for all classes

#: Where a box lies, seen from another: on the same object, mostly within it, mostly around it,
#: touching it, less than their mean size away, or further.
_PLACEMENTS = _SAME_OBJECT, _WITHIN, _AROUND, _TOUCHING, _NEAR, _FAR = range(6)

#: What is known of a class beside a context class: their pointwise mutual information (PMI); the
#: share of the class's images that have the other; the other's weight in a ridge regression of the
#: class's presence; the mean log ratio of their sizes and its precision; and from `placement` on,
#: the log of how much more usual each placement is for this pair than for all.
_PAIR: Any = namedtuple("Pair", "pmi share regression log_size precision placement")(*range(6))
PAIR_VALUES = _PAIR.placement + len(_PLACEMENTS)

PRIOR_FEATURES = (
    # Over the other classes in the image, each weighted by its best score.
    *("pmi_max", "pmi_min", "pmi_sum", "pmi_mean", "share_max", "expected_presence"),
    # Over the neighbours: how much larger the detection is than they imply, in standard deviations.
    *("size_surprise", "size_misfit"),
    *("placement_max", "placement_min", "placement_mean"),
    # Against the most confident rival.
    *("pmi_over_rival", "presence_over_rival", "rival_placement"),
)
_AT: Any = namedtuple("Columns", PRIOR_FEATURES)(*range(len(PRIOR_FEATURES)))

_RIDGE = 15.0
_IMAGINED_PAIRS = 4.0  # ordinary pairs, towards which a rare pair of classes is shrunk
_COUNT, _LOG_SIZE, _SQUARED_LOG_SIZE, _FIRST_PLACEMENT = range(4)  # the sums that are kept


class Priors(NamedTuple):
    """Statistics of the ground truth, for each class beside each context class."""

    context_classes: np.ndarray  # labels, in rising order
    pairs: np.ndarray  # (classes, context classes, PAIR_VALUES)
    presence_offset: np.ndarray  # (classes,), the intercept of the regression

    def features(self, scenes: Scenes) -> np.ndarray:
        """Return `PRIOR_FEATURES`, with a row per box as it was given. Unknown classes get 0."""
        values = np.zeros((len(scenes.order), len(PRIOR_FEATURES)), np.float32)
        slots = _slots(self.context_classes, max(scenes.label.max() + 1, len(self.pairs)))
        _compare_with_priors(scenes, slots, self.pairs, self.presence_offset, values)
        return values


class Counts(NamedTuple):
    """The sums that give `Priors`. Those of different images add up."""

    images: np.ndarray  # a single number
    images_with: np.ndarray  # (classes,)
    images_with_both: np.ndarray  # (classes, context classes)
    # The same, if an image's classes count less the more it has.
    presence: np.ndarray
    presence_products: np.ndarray
    objects: np.ndarray  # (classes,)
    log_sizes: np.ndarray  # (classes,)
    pairs: np.ndarray  # (classes, context classes, sums)

    @classmethod
    def of(cls, objects: Boxes, is_counted: np.ndarray, context_classes: np.ndarray) -> "Counts":
        """Count the objects in the images that a mask picks."""
        own, classes = objects.select(is_counted[objects.image]), len(objects.class_names)
        cells = np.ones(len(own)), (own.image, own.label)
        has = sparse.csr_array(cells, shape=(len(is_counted), classes)).sign()
        presence = sparse.csr_array(has / np.sqrt(has.sum(axis=1) + 1)[:, None])
        scenes = Scenes.of(
            own.xyxy, image=own.image, label=own.label, logits=own.area, relative=own.relative
        )
        pairs = np.zeros((classes, len(context_classes), _FIRST_PLACEMENT + len(_PLACEMENTS)), "f4")
        _count_pairs(scenes, _slots(context_classes, classes), pairs)
        return cls(
            images=is_counted.sum(),
            images_with=has.sum(axis=0),
            images_with_both=(has.T @ has[:, context_classes]).toarray(),
            presence=presence.sum(axis=0),
            presence_products=(presence.T @ presence[:, context_classes]).toarray(),
            objects=np.bincount(scenes.label, minlength=classes),
            log_sizes=np.bincount(scenes.label, scenes.log_extent.mean(axis=1), classes),
            pairs=pairs,
        )


def estimate_priors(parts: Sequence[Counts], context_classes: np.ndarray) -> Priors:
    """Pool the counts of some images."""
    counts = Counts(*(np.sum(values, axis=0) for values in zip(*parts, strict=True)))
    images_with, both = counts.images_with + 1, counts.images_with_both
    by_chance = np.outer(images_with, images_with[context_classes]) / max(counts.images, 1)
    regression, offset = _presence_regression(counts, context_classes)
    pmi, share = np.log((both + 1) / (by_chance + 1)), both / images_with[:, None]
    layers = [pmi, share, regression, *_size_ratios(counts, context_classes)]
    placements = counts.pairs[..., _FIRST_PLACEMENT:]
    usual = (placements.sum(axis=(0, 1)) + 1) / (placements.sum() + len(_PLACEMENTS))
    own = (placements + _IMAGINED_PAIRS * usual) / (counts.pairs[..., [_COUNT]] + _IMAGINED_PAIRS)
    return Priors(context_classes, np.dstack([*layers, np.log(own / usual)]).astype("f4"), offset)


def _presence_regression(counts: Counts, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress each class's presence, over its mean, on that of the other context classes."""
    mean, slots = counts.presence / max(counts.images, 1), np.arange(len(context))
    covariance = counts.presence_products - counts.images * np.outer(mean, mean[context])
    inverse = np.linalg.inv(covariance[context] + _RIDGE * np.eye(len(context)))
    weights = covariance @ inverse
    # This is the solution in which a class may not predict itself (Steck 2019).
    weights[context] -= inverse * (weights[context, slots] / inverse.diagonal())[:, None]
    weights /= mean[:, None] + 1e-3
    return weights, -weights @ mean[context]


def _size_ratios(counts: Counts, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean log ratio of two classes' sizes, and 1 over its standard deviation."""
    overall = counts.log_sizes.sum() / max(counts.objects.sum(), 1)
    log_size = (counts.log_sizes + _IMAGINED_PAIRS * overall) / (counts.objects + _IMAGINED_PAIRS)
    count, total, squares = (counts.pairs[..., k] for k in (_COUNT, _LOG_SIZE, _SQUARED_LOG_SIZE))

    def squared_deviations(mean: np.ndarray) -> np.ndarray:
        return np.maximum(squares - 2 * mean * total + mean**2 * count, 0)

    usual_mean = log_size[:, None] - log_size[context]
    usual_variance = (squared_deviations(usual_mean).sum() + 1) / (count.sum() + 1)
    mean = (total + _IMAGINED_PAIRS * usual_mean) / (count + _IMAGINED_PAIRS)
    deviations = squared_deviations(mean) + _IMAGINED_PAIRS * usual_variance
    return mean, np.sqrt((count + _IMAGINED_PAIRS) / deviations)


def _slots(context_classes: np.ndarray, classes: int) -> np.ndarray:
    """Return each label's place among the context classes, or -1."""
    slots = np.full(classes, -1)
    slots[context_classes] = np.arange(len(context_classes))
    return slots


@kernel
def _placement(box: Box, size: float, theirs: Box, their_size: float) -> int:
    """Say where a box lies, seen from another. A box's size is the root of its area."""
    (gap_x, gap_y), area, their_area = gaps(box, theirs), size**2, their_size**2
    shared = min(gap_x, 0.0) * min(gap_y, 0.0)
    if shared == 0:
        return _NEAR + (max(gap_x, 0.0) ** 2 + max(gap_y, 0.0) ** 2 >= size * their_size)
    if 3 * shared > area + their_area:  # an IoU above 0.5
        return _SAME_OBJECT
    return _WITHIN if shared > 0.7 * area else _AROUND if shared > 0.7 * their_area else _TOUCHING


@kernel
def _count_pairs(scenes: Scenes, slots: np.ndarray, sums: np.ndarray) -> None:
    """Sum over pairs of objects. Where a class has many in an image, each counts less."""
    log_size = (scenes.log_extent[:, 0] + scenes.log_extent[:, 1]) / 2
    xyxy, size, importance = scenes.xyxy, np.exp(log_size), 1 / np.sqrt(scenes.count_in_class)
    for image in range(len(scenes.starts) - 1):
        start, stop = scenes.starts[image], scenes.starts[image + 1]
        for i in range(start, stop):
            for j in neighbours(start, stop):
                label, slot = scenes.label[i], slots[scenes.label[j]]
                if j != i and slot >= 0:
                    weight, ratio = importance[i] * importance[j], log_size[i] - log_size[j]
                    sums[label, slot, _COUNT] += weight
                    sums[label, slot, _LOG_SIZE] += weight * ratio
                    sums[label, slot, _SQUARED_LOG_SIZE] += weight * ratio**2
                    placement = _placement(box_at(xyxy, i), size[i], box_at(xyxy, j), size[j])
                    sums[label, slot, _FIRST_PLACEMENT + placement] += weight


@kernel
def _compare_with_priors(
    scenes: Scenes, slots: np.ndarray, pairs: np.ndarray, offset: np.ndarray, values: np.ndarray
) -> None:
    """Fill in `PRIOR_FEATURES` in one pass over pairs of detections."""
    xyxy, label, score, order = scenes.xyxy, scenes.label, scenes.score, scenes.order
    log_size = (scenes.log_extent[:, 0] + scenes.log_extent[:, 1]) / 2
    size, importance = np.exp(log_size), score / np.sqrt(scenes.count_in_class)
    seen_by, rivals = np.full(pairs.shape[1], -1), np.full(len(label), -1)
    for image in range(len(scenes.starts) - 1):
        start, stop = scenes.starts[image], scenes.starts[image + 1]
        for i in range(start, stop):
            if label[i] >= len(pairs):
                continue
            row, known, box = values[order[i]], pairs[label[i]], box_at(xyxy, i)
            # Each sum of weights starts above 0, which shrinks a mean of weak evidence.
            scores, squared_scores, importances, precisions = 0.3, 2.0, 0.5, 0.5
            pmi_sum = presence = surprise = misfit = placements = least = most = 0.0
            for j in neighbours(start, stop):
                slot = slots[label[j]]
                if j == i or slot < 0:
                    continue
                placement = _placement(box, size[i], box_at(xyxy, j), size[j])
                usualness, is_other = known[slot, _PAIR.placement + placement], label[j] != label[i]
                least = min(least, score[j] * usualness * is_other)
                most = max(most, score[j] * usualness * is_other)
                if placement == _SAME_OBJECT:
                    if is_other and rivals[i] < 0:
                        rivals[i], row[_AT.rival_placement] = j, usualness
                    continue
                precision = known[slot, _PAIR.precision]
                z = (log_size[i] - log_size[j] - known[slot, _PAIR.log_size]) * precision
                weight = importance[j] * precision**2
                surprise, misfit = surprise + weight * z, misfit + weight * abs(z)
                placements += importance[j] * usualness
                importances, precisions = importances + importance[j], precisions + weight
                if is_other and seen_by[slot] != i:  # the most confident of its class
                    seen_by[slot], pmi = i, score[j] * known[slot, _PAIR.pmi]
                    row[_AT.pmi_max] = max(row[_AT.pmi_max], pmi)
                    row[_AT.pmi_min] = min(row[_AT.pmi_min], pmi)
                    row[_AT.share_max] = max(
                        row[_AT.share_max], score[j] * known[slot, _PAIR.share]
                    )
                    pmi_sum, scores = pmi_sum + pmi, scores + score[j]
                    presence += score[j] ** 2 * known[slot, _PAIR.regression]
                    squared_scores += score[j] ** 2
            row[_AT.pmi_sum], row[_AT.pmi_mean] = math.asinh(pmi_sum), pmi_sum / scores
            presence = offset[label[i]] + presence / math.sqrt(squared_scores)
            row[_AT.expected_presence] = math.asinh(presence)
            row[_AT.size_surprise], row[_AT.size_misfit] = (
                surprise / precisions,
                misfit / precisions,
            )
            row[_AT.placement_min], row[_AT.placement_max] = least, most
            row[_AT.placement_mean] = placements / importances
    for k in np.flatnonzero(rivals >= 0):
        own, other = values[order[k]], values[order[rivals[k]]]
        own[_AT.pmi_over_rival] = own[_AT.pmi_sum] - other[_AT.pmi_sum]
        own[_AT.presence_over_rival] = own[_AT.expected_presence] - other[_AT.expected_presence]
