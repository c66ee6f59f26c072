"""The whole analysis: what context could add to a detector, class by class."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from visctx import progress
from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import packed
from visctx.backend.threads import ordered_map
from visctx.bounds.chance import Draws, benjamini_hochberg
from visctx.bounds.class_searches import BOTH_RUNS, TIDE, ClassSearches
from visctx.bounds.diagnosis import error_costs, realised_gain
from visctx.bounds.notes import note_score_cut, notes_on
from visctx.bounds.permutation_test import Run, shuffled_values
from visctx.bounds.quantity import Quantities, QuantitySearch, check_counts, collect_quantities
from visctx.bounds.relations import Context
from visctx.bounds.results import BoundResult, Capacity, ClassResult
from visctx.errors import InputError
from visctx.formats import notices
from visctx.formats.joining.classes import ClassMap
from visctx.formats.joining.join import Groups, Source
from visctx.formats.sizes import Sizes
from visctx.metrics.average_precision import class_aps
from visctx.metrics.coco_summary import CocoSummary, coco_summary
from visctx.metrics.error_types import error_types
from visctx.metrics.inputs import match_inputs
from visctx.metrics.matching import Matcher, check_iou
from visctx.metrics.rules import IGNORED, TP
from visctx.metrics.tide import tide_errors


def context_bound(
    truth: Source,
    detections: Source,
    *,
    rule: str | None = None,
    max_detections: int | None = None,
    iou: float | Sequence[float] = 0.5,
    permutations: int | None = None,
    bins: int = 10,
    context: Quantities | None = None,
    context_bins: int = 2,
    context_from: Literal["truth", "detections"] = "truth",
    diagnose: bool = False,
    images: str | Path | None = None,
    sizes: Sizes | None = None,
    groups: Groups | None = None,
    split: str | Path | None = None,
    class_map: ClassMap | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> BoundResult:
    """Bound what context can add to a detector, class by class, and compare it with chance.

    Parameters
    ----------
    truth, detections : path or Boxes
        The ground truth, and the detector's scored boxes.
    rule : {"coco", "voc", "lvis", "kitti"}, optional
        The default is the benchmark's own rule for COCO, LVIS and KITTI ground truth, the COCO
        rule for YOLO labels, and the VOC rule otherwise.
    max_detections : int, optional
        How many detections count per image and class, or under the LVIS rule per image. The
        default is LVIS's 300, or COCO's 100 unless an image has more objects of a class than that.
    iou : float or list of float
        The overlap, above 0 and up to 1, at which a detection matches an object.
    permutations : int, optional
        How often the context is shuffled. With 0, chance is not measured. By default every class
        gets 99, and one that is undecided goes on, up to 20 times the number of classes.
    bins : int
        The number of confidence bins.
    context : optional
        Quantities to bound in place of the relations between objects: CSV files, "size" and
        "aspect", or a mapping from a name to an array of shape (n_detections,).
    context_bins : int
        The number of cells into which such a quantity splits each bin.
    context_from : {"truth", "detections"}
        With "detections", a class's most confident detections, as many as it has objects,
        stand in for the objects.
    diagnose : bool
        Also measure how far context separates each type of error, and what rescoring really gains.
        The page of ``visctx bound --out`` opens with both.
    images, sizes : optional
        A folder of the images, or a CSV file or mapping of their (width, height) in pixels.
    groups : optional
        A CSV file or mapping from image to group, or a column's name. By default, the frames of
        one video and the copies of one image are found. "none" joins only identical files.
    split : optional
        The images that the detector ran on: "train", "val", "test", "all", "detected" for those
        with results, or a text file with one name per line. The default is the declared splits in
        which it has any result, and an error if it plainly ran on only part of those.
    class_map : mapping, optional
        From a detected class to the ground-truth class that it means. A key that the detections
        lack renames a ground-truth class instead.
    seed : int
    jobs : int, optional
        The number of threads. The default is one per core.

    Returns
    -------
    BoundResult
        Every AP and gain in it runs from 0 to 100.

    References
    ----------
    E. Barnea and O. Ben-Shahar, "Exploring the Bounds of the Utility of Context for Object
    Detection", CVPR 2019.

    Examples
    --------
    >>> import visctx
    >>> truth, detections = visctx.simulate(images=200, planted=0.8)
    >>> cup = visctx.context_bound(truth, detections, permutations=39).ranked[0]
    >>> cup.name, "plate at [0,-1]" in cup.best.relation, cup.best.is_significant
    ('cup', True, True)
    """
    ious = list(dict.fromkeys(check_iou(value) for value in np.atleast_1d(iou)))
    check_counts(bins=bins, context_bins=context_bins, permutations=permutations or 0)
    if not ious or context_from not in ("truth", "detections"):
        raise InputError('Give at least one IoU, and context_from as "truth" or "detections".')
    with notices.collected() as about_inputs:
        matcher = match_inputs(
            truth,
            detections,
            iou=ious[0],
            rule=rule,
            max_detections=max_detections,
            images=images,
            sizes=sizes,
            groups=groups,
            split=split,
            class_map=class_map,
            needs_groups=permutations != 0,
            jobs=jobs,
        )
        joined = matcher.joined
        quantities = collect_quantities(context, joined) if context else {}
    draws = Draws.of(permutations, int(np.count_nonzero(joined.positives)))
    errors = tide_errors(matcher, ious[0])
    tide_type = errors.of_detection if diagnose and draws.first else None
    run = _Analysis(
        matcher, ious, tide_type=tide_type, bins=bins, draws=draws, seed=seed, jobs=jobs
    )
    if quantities:
        found = run.search_quantities(quantities, context_bins)
    else:
        objects = joined.objects if context_from == "truth" else _confident_detections(matcher)
        surroundings = Context.of(objects, matcher.pad)
        found = run.search_relations(surroundings)
    settings = {
        **matcher.settings,
        "iou": ious,
        "permutations": draws.first,
        "max_permutations": draws.limit,
        "bins": int(bins),
        "context": list(quantities) or None,
        "context_bins": int(context_bins) if quantities else None,
        "context_from": None if quantities else context_from,
        "seed": int(seed),
    }
    coco = coco_summary(matcher, jobs)
    first, *others = (
        BoundResult(
            iou=value,
            classes=run.results(value, found, coco),
            coco=coco.figures if coco else None,
            settings=settings,
        )
        for value in ious
    )
    first.error_types = error_costs(errors, run.tide_capacities)
    if diagnose and not quantities:
        run.add_sketches(first, surroundings)
    with notices.collected() as about_results:
        note_score_cut(joined.detections)
        first.rescoring = realised_gain(matcher, ious[0], seed, jobs) if diagnose else None
        for note in notes_on(first, matcher):
            notices.note(note)
    first.other_ious, first.notes = others, about_results + about_inputs
    return first


def _confident_detections(matcher: Matcher) -> Boxes:
    """Keep each class's most confident detections, as many as it has objects, and their ties."""
    detections = matcher.joined.detections
    classes = zip(matcher.ranked, matcher.joined.positives, strict=True)
    least = np.array([detections.scores[rows[:n]].min(initial=np.inf) for rows, n in classes])
    return detections.select(detections.scores >= least[detections.label])


#: By IoU threshold and class label, the fields of `ClassResult` that a search fills.
_Found = dict[tuple[float, int], dict[str, Any]]


@dataclass(eq=False)
class _Analysis:
    """The searches of all classes that have positives, with their permutation tests."""

    matcher: Matcher
    ious: list[float]
    _: KW_ONLY
    tide_type: np.ndarray | None
    bins: int
    draws: Draws
    seed: int
    jobs: int | None

    def __post_init__(self) -> None:
        joined, pad = self.matcher.joined, self.matcher.pad
        detections, error_type = joined.detections, error_types(joined, pad=pad)
        boxes, labels = packed(detections, pad), {t: self.matcher.tp_labels(t) for t in self.ious}
        self.tide_capacities: dict[str, list[Capacity]] = defaultdict(list)
        self.classes = {
            label: ClassSearches(
                name=detections.class_names[label],
                positives=int(joined.positives[label]),
                boxes=boxes[rows],
                image=detections.image[rows],
                scores=detections.scores[rows],
                tp_labels={iou: labels[iou][rows] for iou in self.ious},
                error_type=error_type[rows],
                tide_type=None if self.tide_type is None else self.tide_type[rows],
                bins=self.bins,
                draws=self.draws,
            )
            for label, rows in enumerate(self.matcher.ranked)
            if joined.positives[label]
        }

    def search_relations(self, context: Context) -> _Found:
        """Run every class's searches in the real context, and again in each shuffled one."""
        real = list(ordered_map(lambda c: c.winners(context), self.classes.values(), self.jobs))
        values = {
            Run(label, key, own_class): winner.value
            for label, winners in zip(self.classes, real, strict=True)
            for key, both_winners in winners.items()
            for own_class, winner in zip(BOTH_RUNS, both_winners, strict=True)
        }
        shuffled = shuffled_values(
            self.classes,
            values,
            context,
            units=self.matcher.joined.units,
            draws=self.draws,
            seed=self.seed,
            jobs=self.jobs,
        )
        found: _Found = {}
        for (label, searches), winners in zip(self.classes.items(), real, strict=True):
            for key, both_winners in winners.items():
                # The search over all objects comes first, then that over the other classes.
                nulls = (shuffled[Run(label, key, own_class)] for own_class in BOTH_RUNS)
                both = zip(both_winners, nulls, strict=True)
                if isinstance(key, str):
                    capacity, other = (searches.capacity(key, *each, context) for each in both)
                    capacity.other_classes = other
                    if key.startswith(TIDE):
                        self.tide_capacities[key.removeprefix(TIDE)].append(capacity)
                    else:
                        found[self.ious[0], label]["capacity"][key] = capacity
                else:
                    best, others = (searches.finding(key, *each, context) for each in both)
                    found[key, label] = {"best": best, "other_classes": others, "capacity": {}}
            if context.spatial:
                gains, example = searches.grid_gains(self.ious[0], context)
                found[self.ious[0], label] |= {"cell_gains": gains, "example": example}
        return found

    def add_sketches(self, result: BoundResult, context: Context) -> None:
        """Give each significant relation its examples."""
        for row, searches in zip(result.classes, self.classes.values(), strict=True):
            for finding in row.best, row.other_classes:
                if finding.is_significant and finding.relation:
                    finding.sketches = searches.sketches(result.iou, finding, context)

    def search_quantities(self, quantities: dict[str, np.ndarray], context_bins: int) -> _Found:
        """Bound and test each quantity for every class. `other_classes` repeats `best`."""
        groups = self.matcher.joined.truth.image_groups

        def search_class(key: tuple[float, int]) -> dict[str, Any]:
            iou, label = key
            searches = self.classes[label]
            counted = searches.tp_labels[iou] != IGNORED
            search = QuantitySearch(
                scores=searches.scores[counted],
                is_tp=searches.tp_labels[iou][counted] == TP,
                positives=searches.positives,
                image=searches.image[counted],
                group=None if groups is None else groups[searches.image[counted]],
                bins=self.bins,
                context_bins=context_bins,
            )
            rows = self.matcher.ranked[label][counted]
            values = {name: column[rows] for name, column in quantities.items()}
            best, each = search.findings(values, draws=self.draws, seed=self.seed)
            return {"best": best, "other_classes": best, "quantities": each}

        keys = [(iou, label) for iou in self.ious for label in self.classes]
        return dict(zip(keys, self._map(search_class, keys), strict=True))

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        """Map on all threads, with a progress bar."""
        with progress.task("Shuffling context", len(items)) as advance:
            for result in ordered_map(function, items, self.jobs):
                yield result
                advance(1)

    def results(self, iou: float, found: _Found, coco: CocoSummary | None) -> list[ClassResult]:
        """Put each class's findings beside its AP, and adjust the p-values over the classes."""
        rows = [
            ClassResult(
                **asdict(ap),
                **found[iou, label],
                random_gain=self.classes[label].random_gain(iou, self.seed),
                errors=self.classes[label].error_counts(iou),
                baseline_cells=self.classes[label].baselines[iou],
            )
            for label, ap in class_aps(self.matcher, iou, coco).items()
        ]
        tests = [[row.best, row.other_classes, *row.quantities.values()] for row in rows]
        for family in zip(*tests, strict=True) if self.draws.first else ():
            q_values = benjamini_hochberg(np.array([finding.p_value for finding in family]))
            for finding, q_value in zip(family, q_values.tolist(), strict=True):
                finding.q_value = q_value
        return rows
