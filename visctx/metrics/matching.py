"""Ranking detections, and giving them TP and FP labels by a rule."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.keys import class_keys, rank_among_equals
from visctx.annotations.overlap import all_overlaps, best_overlap, packed
from visctx.errors import InputError, check_count
from visctx.formats import notices
from visctx.formats.files import MAX_ROWS
from visctx.formats.joining.classes import has_class
from visctx.formats.joining.join import Joined
from visctx.formats.registry import default_rule
from visctx.metrics.rules import FP, IGNORED, RULES, TP, Candidates, Rule

AreaRange = tuple[float, float]  # in square pixels, with both ends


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
    order : int array of shape (n_detections,)
        All of `ranked`, one class after another.
    is_left_out : bool array of shape (n_detections,)
        In that order, whether a detection lies beyond the cap, or is never scored.
    targets : Boxes
        The ground-truth boxes that detections can take.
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
        self.targets, regions = _targets(joined, self.rule)
        self._unchecked, self._excused = _federated_masks(joined, self.rule)
        detections, targets, pad = joined.detections, self.targets, self.pad
        boxes, keys = packed(detections, pad), class_keys(detections)
        overlaps = all_overlaps(boxes, keys, targets, class_keys(targets), pad=pad)
        self._candidates = Candidates(*overlaps, targets.difficult | targets.crowd, targets.crowd)
        self._covered, _ = best_overlap(
            boxes, detections.image, regions, regions.image, pad=pad, coverage=True
        )
        self._rank(detections.scores)

    def reranked(self, scores: np.ndarray) -> "Matcher":
        """Return a matcher that ranks by other scores, of shape (n_detections,)."""
        other = copy.copy(self)
        other._rank(scores)
        return other

    def _rank(self, scores: np.ndarray) -> None:
        detections = self.joined.detections
        ties = [self.joined.id_rank[detections.image]] if self.rule.ties_by_image_id else []
        by_score = np.lexsort((*ties, -scores))
        # NumPy sorts 16-bit numbers in linear time.
        by_class = np.argsort(detections.label[by_score].astype(np.uint16), kind="stable")
        self.scores, self.order = scores, by_score[by_class]
        counts = np.bincount(detections.label, minlength=len(detections.class_names))
        self.ranked = np.split(self.order, np.cumsum(counts)[:-1])
        self.is_left_out = self._unchecked[self.order]
        if self._cap and np.bincount(detections.image).max(initial=0) > self._cap:
            keys = _cap_keys(detections, self.rule)[by_score]
            self.is_left_out |= rank_among_equals(keys)[by_class] >= self._cap

    def tp_labels(self, iou: float) -> np.ndarray:
        """Return TP, FP or IGNORED for each detection, in file order."""
        return self.in_file_order(self.ranked_labels([iou])[0])

    def in_file_order(self, ranked: np.ndarray) -> np.ndarray:
        """Undo `order` along the last axis."""
        values = np.empty_like(ranked)
        values[..., self.order] = ranked
        return values

    def ranked_labels(self, ious: Sequence[float], areas: AreaRange | None = None) -> np.ndarray:
        """Return TP, FP or IGNORED for each threshold and each detection in `order`.

        With `areas`, objects of other sizes are ignored, and so are false positives of those.
        """
        ignored, excused = self._candidates.ignored, self._excused
        if areas:
            ignored = ignored | is_outside(self.targets.object_area, areas)
            excused = excused | is_outside(self.joined.detections.area, areas)
        # A match of -1 picks the FP at the end.
        label_of = np.append(np.where(ignored, IGNORED, TP), FP).astype(np.int8)
        labels = label_of.take(self.matches(ious, ignored))
        is_excused = self._covered[self.order] >= self._thresholds(ious)[:, None]
        is_excused |= excused[self.order]
        labels -= is_excused & (labels == FP)  # FP - 1 is IGNORED
        labels[:, self.is_left_out] = IGNORED
        return labels

    def matches(self, ious: Sequence[float], ignored: np.ndarray | None = None) -> np.ndarray:
        """Return the row of `targets` that each detection in `order` takes, or -1, by threshold."""
        own = self._candidates if ignored is None else self._candidates._replace(ignored=ignored)
        match = np.empty((len(ious), len(self.order)), np.int32)
        self.rule.match(self.order, own, self._thresholds(ious), match)
        return match

    def _thresholds(self, ious: Sequence[float]) -> np.ndarray:
        return np.nextafter(ious, 1) if self.rule.exceed_threshold else np.array(ious, float)


def is_outside(area: np.ndarray, areas: AreaRange) -> np.ndarray:
    return (area < areas[0]) | (area > areas[1])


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
