"""The whole analysis: what context could add to a detector, class by class."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from visctx import progress
from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import packed
from visctx.backend.threads import ordered_map
from visctx.bounds import chance
from visctx.bounds.cells import MAX_EXACT_CELLS
from visctx.bounds.class_study import ClassStudy
from visctx.bounds.context_table import Quantities, read_quantities
from visctx.bounds.quantity import Ranked, check_counts
from visctx.bounds.relations import Context
from visctx.bounds.results import BoundResult, ClassResult, Finding
from visctx.errors import InputError
from visctx.formats.joining.pairing import Groups, Pair, Rule, Source, pair_up
from visctx.formats.sizes import Sizes
from visctx.metrics.average_precision import Ranking
from visctx.metrics.matching import (
    COCO_THRESHOLDS,
    ERROR_TYPES,
    FALSE,
    LEFT_OUT,
    TRUE,
    Matcher,
    check_iou,
    error_types,
)

logger = logging.getLogger(__name__)

_MANY_TIES = 0.25  # share of the detections that have their class's commonest score


def context_bound(
    truth: Source,
    detections: Source,
    *,
    rule: Rule | None = None,
    iou: float | Sequence[float] = 0.5,
    permutations: int = 99,
    bins: int = 10,
    context: Quantities | None = None,
    context_bins: int = 2,
    context_from: Literal["truth", "detections"] = "truth",
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> BoundResult:
    """Bound what context can add to a detector (Barnea and Ben-Shahar 2019), against chance.

    Parameters
    ----------
    truth, detections : path or Boxes
    rule : {"coco", "voc"}, optional
        The default is the COCO rule for COCO and YOLO truth, and the VOC rule otherwise.
    iou : float or list of float
    permutations : int
        Shuffles of the context. With 0, chance is not measured.
    bins : int
        Confidence bins.
    context : optional
        Quantities to bound in place of the relations between objects: CSV files, "size" and
        "aspect", or a mapping from a name to one value per detection.
    context_bins : int
        Cells into which such a quantity splits each bin.
    context_from : {"truth", "detections"}
        With "detections", a class's most confident detections, as many as it has true objects,
        stand in for the objects.
    images, sizes : optional
        A folder of pictures, or a CSV file or mapping of image sizes.
    groups : optional
        A CSV file or mapping from image to group. Frames of one video belong in one group.
    split : optional
        The images that the detector ran on: "train", "val", "test", "all", or a text file with one
        name per line. By default, those splits of the truth in which it has any result.
    """
    ious = list(dict.fromkeys(check_iou(value) for value in np.atleast_1d(iou)))
    check_counts(bins=bins, context_bins=context_bins, permutations=permutations)
    if not ious or context_from not in ("truth", "detections"):
        raise InputError('Give at least one IoU, and context_from as "truth" or "detections".')
    pair = pair_up(
        truth, detections, rule=rule, images=images, sizes=sizes, groups=groups, split=split
    )
    quantities = read_quantities(context, pair) if context else {}
    run = _Run(pair, ious, bins, permutations, seed, jobs)
    if quantities:
        found = run.quantities(quantities, context_bins)
    else:
        found = run.relations(pair.objects if context_from == "truth" else _confident(pair))
    settings = {
        **pair.settings,
        "iou": ious,
        "permutations": int(permutations),
        "bins": int(bins),
        "context": list(quantities) or None,
        "context_bins": int(context_bins) if quantities else None,
        "context_from": None if quantities else context_from,
        "seed": int(seed),
    }
    first, *others = (
        BoundResult(iou=value, classes=rows, settings=settings, notes=[])
        for value, rows in run.rows(found).items()
    )
    first.other_ious, first.notes = others, run.notes(first)
    for note in first.notes:
        logger.info("%s", note)
    return first


def _confident(pair: Pair) -> Boxes:
    found, least = pair.detections, np.full(len(pair.positives), np.inf)
    for label, (rows, count) in enumerate(zip(Matcher(pair).ranked, pair.positives, strict=True)):
        least[label] = found.scores[rows[:count]].min(initial=np.inf)
    return found.select(found.scores >= least[found.label])


#: Per IoU threshold and class, the fields of ClassResult that a search fills.
_Found = dict[tuple[float, int], dict[str, Any]]


class _Run:
    def __init__(
        self,
        pair: Pair,
        ious: list[float],
        bins: int,
        permutations: int,
        seed: int,
        jobs: int | None,
    ) -> None:
        self.pair, self.ious, self.bins = pair, ious, bins
        self.permutations, self.seed, self.jobs = permutations, seed, jobs
        self.matcher, self.error_type = Matcher(pair), error_types(pair)
        self.marks = {iou: self.matcher.marks(iou) for iou in ious}
        found, boxes = pair.detections, packed(pair.detections, pair.pad)
        self.studies = {
            label: ClassStudy(
                found.class_names[label],
                boxes[rows],
                found.image[rows],
                found.scores[rows],
                {iou: marks[rows] for iou, marks in self.marks.items()},
                self.error_type[rows],
                int(pair.positives[label]),
                bins,
            )
            for label, rows in enumerate(self.matcher.ranked)
            if pair.positives[label]
        }

    def relations(self, objects: Boxes) -> _Found:
        context, studies = Context.of(objects, self.pair.pad), self.studies
        real = ordered_map(lambda study: study.winners(context), studies.values(), self.jobs)
        winners = dict(zip(studies, real, strict=True))
        keys = [(label, key) for label in studies for key in winners[label]]
        shuffled = dict(zip(keys, self._shuffled_values(context, len(keys)), strict=True))
        found: _Found = {}
        for label, key in keys:
            study = studies[label]
            both = zip(winners[label][key], shuffled[label, key], strict=True)
            if isinstance(key, str):
                capacity, other = (study.capacity(key, *side, context) for side in both)
                capacity.other_classes = other
                found[self.ious[0], label]["capacity"][key] = capacity
                continue
            best, others = (study.finding(key, *side, context) for side in both)
            found[key, label] = {"best": best, "other_classes": others, "capacity": {}}
            if context.spatial and key == self.ious[0]:
                gains, example = study.spatial_picture(key, context, objects.image_names)
                found[key, label] |= {"cell_gains": gains, "example": example}
        return found

    def _shuffled_values(self, context: Context, n_searches: int) -> np.ndarray:
        """Return the winners' values, of shape (searches, 2, permutations)."""
        pair = self.pair
        group = np.arange(len(pair.tie_rank)) if pair.group is None else pair.group

        def search_again(draw: int) -> list[list[float]]:
            donors = chance.donors(group, np.random.default_rng([self.seed, draw]))
            moved = context.taken_from(donors)
            winners = (study.winners(moved) for study in self.studies.values())
            return [[a.value, b.value] for found in winners for a, b in found.values()]

        values = np.empty((n_searches, 2, self.permutations))
        draws = range(self.permutations)
        with progress.task("Shuffling context", self.permutations) as advance:
            for draw, found in enumerate(ordered_map(search_again, draws, self.jobs)):
                values[..., draw] = found
                advance(1)
        return values

    def quantities(self, quantities: dict[str, np.ndarray], context_bins: int) -> _Found:
        pair = self.pair

        def judge(key: tuple[float, int]) -> dict[str, Any]:
            marks, rows = self.marks[key[0]], self.matcher.ranked[key[1]]
            rows = rows[marks[rows] != LEFT_OUT]
            scores, image = pair.detections.scores[rows], pair.detections.image[rows]
            positives = self.studies[key[1]].positives
            ranked = Ranked(scores, marks[rows] == TRUE, positives, self.bins, context_bins)
            best, each = ranked.judge(
                {name: values[rows] for name, values in quantities.items()},
                image,
                None if pair.group is None else pair.group[image],
                self.permutations,
                self.seed,
            )
            return {"best": best, "other_classes": best, "quantities": each}

        keys = [(iou, label) for iou in self.ious for label in self.studies]
        found: _Found = {}
        with progress.task("Shuffling context", len(keys)) as advance:
            for key, fields in zip(keys, ordered_map(judge, keys, self.jobs), strict=True):
                found[key] = fields
                advance(1)
        return found

    def rows(self, found: _Found) -> dict[float, list[ClassResult]]:
        pair, matcher = self.pair, self.matcher
        thresholds = COCO_THRESHOLDS if pair.rule == "coco" else np.empty(0)
        strict = [Ranking(pair, iou, matcher).aps() for iou in thresholds]
        results: dict[float, list[ClassResult]] = {iou: [] for iou in self.ious}
        for iou, marks in self.marks.items():
            aps = Ranking(pair, iou, matcher).aps()
            for label, study in self.studies.items():
                rows = matcher.ranked[label]
                errors = np.bincount(self.error_type[rows][marks[rows] == FALSE], minlength=3)
                row = ClassResult(
                    name=study.name,
                    positives=study.positives,
                    detections=len(rows),
                    ap=float(aps[label]),
                    ap_50_95=float(np.mean([ap[label] for ap in strict])) if strict else None,
                    random_gain=study.random_gain(iou, self.seed),
                    errors=dict(zip(ERROR_TYPES, errors.tolist(), strict=True)),
                    plain_cells=study.plain_cells[iou],
                    **found[iou, label],
                )
                results[iou].append(row)
            if self.permutations:
                tests = [[r.best, r.other_classes, *r.quantities.values()] for r in results[iou]]
                for family in zip(*tests, strict=True):
                    _adjust(family)
        return results

    def notes(self, result: BoundResult) -> list[str]:
        pair, rows, notes = self.pair, result.classes, []
        if pair.truth.relative and not result.settings["context"]:
            notes.append(
                "Only co-occurrence was searched: spatial relations need pixels, and the boxes "
                "are relative. Give --images or --sizes."
            )
        if (share := self._tied_share()) >= _MANY_TIES:
            order = "image id, then file order" if pair.rule == "coco" else "file order"
            notes.append(
                f"{share:.0%} of the detections share their class's commonest score. Standard AP "
                f"ranks equal scores by {order}; in bin-AP they share a bin, so any split of them "
                "gains much. Save scores with more digits if you can."
            )
        if not all(row.best.proven and row.plain_cells.proven for row in rows):
            notes.append(
                f"With more than {MAX_EXACT_CELLS} cells, the bound is the best order found, "
                "and is not proven best."
            )
        least = 1 / (1 + self.permutations)
        findings = [finding for row in rows for finding in (row.best, row.other_classes)]
        if any(finding.p_value == least and not finding.passes for finding in findings):
            notes.append(
                f"Some classes beat all {self.permutations} shuffles and still do not pass, since "
                f"{len(rows)} classes are tested. For one class to pass alone, give "
                f"--permutations {math.ceil(len(rows) / chance.LEVEL) - 1} or more."
            )
        return notes

    def _tied_share(self) -> float:
        scores = self.pair.detections.scores
        runs = [np.unique(scores[rows], return_counts=True)[1] for rows in self.matcher.ranked]
        largest = np.array([run.max(initial=0) for run in runs])
        return float(largest[largest > 1].sum() / max(len(scores), 1))


def _adjust(family: Sequence[Finding]) -> None:
    adjusted = chance.benjamini_hochberg(np.array([finding.p_value for finding in family]))
    for finding, q_value in zip(family, adjusted.tolist(), strict=True):
        finding.q_value = q_value
