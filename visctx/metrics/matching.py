"""Ranking detections, and giving them TP and FP labels by a rule."""

import copy
from dataclasses import replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import class_keys, rank_among_equals
from visctx.annotations.overlap import best_overlap, packed
from visctx.errors import InputError, check_count
from visctx.formats import notices
from visctx.formats.files import MAX_ROWS
from visctx.formats.joining.classes import has_class
from visctx.formats.joining.join import Joined
from visctx.formats.registry import default_rule
from visctx.metrics.rules import FP, IGNORED, RULES, Rule


def check_iou(iou: float) -> float:
    if not 0 < iou <= 1:
        raise InputError(f"The IoU threshold is {iou}. Give a number above 0 and up to 1.")
    return float(iou)


def rule_named(name: str) -> Rule:
    if name not in RULES:
        raise InputError(f"The rule {name!r} is unknown. Choose from {', '.join(RULES)}.")
    return RULES[name]


class Matcher:
    """Ranks the detections once, and labels them at any IoU threshold.

    Parameters
    ----------
    joined : Joined
    rule : str, optional
        A key of `RULES`. The default is the ground truth's usual rule.
    max_detections : int, optional
        Replaces the rule's cap.

    Attributes
    ----------
    ranked : list of int arrays
        For each class, its rows of the detections, most confident first.
    pad : float
        What the rule adds to the widths and heights of these boxes.
    settings : dict
        What a result records about its input and the rule.
    """

    def __init__(
        self, joined: Joined, rule: str | None = None, *, max_detections: int | None = None
    ) -> None:
        truth = joined.truth
        rule = default_rule(truth) if rule is None else rule
        self.joined, self.rule = joined, rule_named(rule)
        self._cap = _cap(joined, self.rule, max_detections)
        self.settings = {**joined.settings, "rule": rule, "max_detections": self._cap}
        self.pad = 0.0 if truth.relative or truth.oriented else self.rule.added_pixel
        self._truth, self._regions = _targets(joined, self.rule)
        self._unchecked, self._excused = _federated_masks(joined, self.rule)
        self._packed = packed(joined.detections, self.pad)
        self._rank(joined.detections.scores)

    def reranked(self, scores: np.ndarray) -> "Matcher":
        """Return a matcher that ranks by other scores, of shape (n_detections,)."""
        other = copy.copy(self)
        other._rank(scores)
        return other

    def _rank(self, scores: np.ndarray) -> None:
        detections = self.joined.detections
        ties = [self.joined.id_rank[detections.image]] if self.rule.ties_by_image_id else []
        self._order = np.lexsort((*ties, -scores, detections.label))
        counts = np.bincount(detections.label, minlength=len(detections.class_names))
        self.ranked = np.split(self._order, np.cumsum(counts)[:-1])
        self._boxes, self._keys = self._packed[self._order], class_keys(detections)[self._order]
        self._image = detections.image[self._order]
        self._left_out = self._unchecked.copy()
        if self._cap:
            by_score = np.argsort(-scores, kind="stable")
            rank = rank_among_equals(_cap_keys(detections, self.rule)[by_score])
            self._left_out[by_score[rank >= self._cap]] = True

    def tp_labels(self, iou: float) -> np.ndarray:
        """Return TP, FP or IGNORED for each detection, in file order."""
        threshold = float(np.nextafter(iou, 1)) if self.rule.exceed_threshold else iou
        ranked = self.rule.match(self._boxes, self._keys, self._truth, threshold, self.pad)
        regions = self._regions
        covered, _ = best_overlap(
            self._boxes, self._image, regions, regions.image, pad=self.pad, coverage=True
        )
        ranked[(covered >= threshold) & (ranked == FP)] = IGNORED
        labels = np.empty_like(ranked)
        labels[self._order] = ranked
        labels[self._left_out | (self._excused & (labels == FP))] = IGNORED
        return labels


def _cap_keys(boxes: Boxes, rule: Rule) -> np.ndarray:
    """Return one key per box, which is equal for the boxes that count towards the same cap."""
    return boxes.image if rule.cap_per_image else class_keys(boxes)


def _cap(joined: Joined, rule: Rule, given: int | None) -> int | None:
    """Return how many detections count per image, or per image and class. None means all."""
    if given is not None:
        check_count("max_detections", given, 1, MAX_ROWS)
    cap = rule.max_detections if given is None else int(given)
    if cap is None:
        return None
    objects, detections = (
        int(np.unique(_cap_keys(boxes, rule), return_counts=True)[1].max(initial=0))
        for boxes in (joined.objects, joined.detections)
    )
    if objects <= cap:
        return cap
    crowded = f"An image has {objects:,} objects" + " of one class" * (not rule.cap_per_image)
    if given is None and rule.cap_rises:
        # A cap just above the objects would still let false positives push true ones out.
        notices.note(
            f"{crowded}, so the cap on detections rises from {cap} to "
            f"{max(objects, detections):,}, and all of them count. To score as pycocotools does by "
            f"default, give --max-detections {cap}."
        )
        return max(objects, detections)
    notices.note(
        f"{crowded}, and only its {cap:,} most confident detections count, so not all can be "
        "found. --max-detections sets that cap."
    )
    return cap


def _targets(joined: Joined, rule: Rule) -> tuple[Boxes, Boxes]:
    """Return the boxes that detections are matched to, and the regions that excuse the others.

    An object of a neighbouring class becomes a difficult object of the class that it excuses.
    """
    if not rule.neighbours:
        return joined.truth, joined.regions
    notices.note(
        "The KITTI rule counts every object here, without the benchmark's difficulty levels, and "
        "at one IoU threshold for all classes. The leaderboard's figures therefore differ."
    )
    everything, regions = joined.annotated, joined.regions
    scored = np.isin(everything.label, joined.truth.label)
    rows, labels = [np.flatnonzero(scored)], [everything.label[scored]]
    for name, neighbour in rule.neighbours.items():
        for excused in np.flatnonzero(has_class(everything, [name])):
            rows.append(np.flatnonzero(has_class(everything, [neighbour])[everything.label]))
            labels.append(np.full(len(rows[-1]), excused))
    targets, label = everything.select(np.concatenate(rows)), np.concatenate(labels)
    targets = replace(targets, label=label, difficult=targets.difficult | (label != targets.label))
    return targets, regions.select(~has_class(regions, [*rule.neighbours.values()])[regions.label])


def _federated_masks(joined: Joined, rule: Rule) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the detections that LVIS never scores, and of those that cannot be false."""
    truth, detections = joined.truth, joined.detections
    nothing = np.zeros(len(detections), dtype=bool)
    if truth.absent_classes is None or truth.incomplete_classes is None:
        if rule.federated:
            notices.warn(
                f"{truth.origin} lacks LVIS's lists of checked classes, so every class counts as "
                "checked in every image."
            )
        return nothing, nothing
    if not rule.federated:
        notices.warn(
            f"{truth.origin} is an LVIS file. Under this rule, a class that was not checked in an "
            "image counts as absent there, so AP is lower than under --rule lvis."
        )
        return nothing, nothing
    label = {name: k for k, name in enumerate(truth.class_names)}
    absent, incomplete = (
        [i * len(label) + label[n] for i, names in enumerate(lists) for n in names if n in label]
        for lists in (truth.absent_classes, truth.incomplete_classes)
    )
    keys = class_keys(detections)
    checked = np.isin(keys, absent) | np.isin(keys, class_keys(truth))
    # The benchmark's kit also drops detections without area.
    return ~checked | (detections.area <= 0), np.isin(keys, incomplete)
