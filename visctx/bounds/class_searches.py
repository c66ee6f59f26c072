"""All the searches for one class, in real or in shuffled context."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from visctx.bounds.cells import Cells, confidence_bins, split_aps
from visctx.bounds.chance import Draws
from visctx.bounds.relations import GRID_CELLS, GRID_SIDE, Context, RelationLists
from visctx.bounds.results import Capacity, Example, Finding
from visctx.bounds.search import Search, Winner
from visctx.bounds.sketches import Sketch, of_different_images
from visctx.metrics.error_types import ERROR_TYPES
from visctx.metrics.rules import FP, IGNORED, TP
from visctx.metrics.tide import TIDE_TYPES

RANDOM_CONTEXTS = 10
#: Whether a search's first and second run have the detection's own class as context.
BOTH_RUNS = (True, False)

#: A search is known by its IoU threshold (for bin-AP) or by its error type (for capacity).
SearchKey = float | str
TIDE = "tide "  # this starts the key of one of TIDE's types, whose names are partly the paper's
_SKETCHES = 2  # of each kind


@dataclass(kw_only=True, eq=False)
class ClassSearches:
    """One class's detections, most confident first, with a `Search` for each figure."""

    name: str
    positives: int
    boxes: np.ndarray  # packed
    image: np.ndarray
    scores: np.ndarray
    tp_labels: Mapping[float, np.ndarray]  # by IoU threshold; capacity is measured at the first
    error_type: np.ndarray
    tide_type: np.ndarray | None  # with it, capacity is also measured against TIDE's types
    bins: int
    draws: Draws

    def __post_init__(self) -> None:
        self.searches: dict[SearchKey, Search] = {}
        self.baselines: dict[float, Cells] = {}
        for iou, labels in self.tp_labels.items():
            bin_of = confidence_bins(self.scores, labels == TP, self.positives, self.bins)
            category = np.where(labels == IGNORED, -1, 2 * bin_of + (labels == FP))
            objective = partial(split_aps, positives=self.positives)
            self.searches[iou] = Search(category, 2 * self.bins, objective)
            self.baselines[iou] = self._cells(self.searches[iou].totals[None])
        labels = next(iter(self.tp_labels.values()))
        self._tp_rows = np.flatnonzero(labels == TP)
        kinds = {kind: self.error_type == k for k, kind in enumerate(ERROR_TYPES)}
        if self.tide_type is not None:
            kinds |= {TIDE + kind: self.tide_type == k for k, kind in enumerate(TIDE_TYPES)}
        for kind, is_of_kind in kinds.items():
            errors = np.flatnonzero((labels == FP) & is_of_kind)
            if n := min(len(self._tp_rows), len(errors)):
                category = np.full(len(labels), -1)
                category[self._tp_rows[:n]], category[errors[:n]] = 0, 1
                self.searches[kind] = Search(category, 2, _majority_accuracy)

    def _cells(self, counts: np.ndarray) -> Cells:
        return Cells.ordered(counts[:, ::2], counts[:, 1::2], self.positives)

    def winners(
        self, context: Context, wanted: Mapping[SearchKey, Sequence[bool]] | None = None
    ) -> dict[SearchKey, list[Winner]]:
        """Run every search twice: with all objects, and with the other classes only.

        `wanted` picks searches, and says for each of their runs whether it has the own class.
        """
        lists = context.relations_of(self.boxes, self.image)
        others = (np.array(context.class_names) != self.name)[context.class_of(lists.candidates)]
        return {
            key: self.searches[key].winners(lists, [others | own_class for own_class in runs])
            for key, runs in (wanted or dict.fromkeys(self.searches, BOTH_RUNS)).items()
        }

    def finding(self, iou: float, winner: Winner, null: np.ndarray, context: Context) -> Finding:
        """Describe a bin-AP search's winner. `null` has the winners' values when shuffled."""
        search, parts = self.searches[iou], [context.relation(k) for k in winner.relations]
        phrases = [part.in_words(self.name) for part in parts]
        co_occurrence_only = bool(parts) and all(part.cell is None for part in parts)
        if co_occurrence_only and len(parts) == 2:
            phrases[0] = phrases[0].removesuffix(" in the image")
        cells = self._cells(np.stack([search.totals - winner.counts, winner.counts]))
        gains = np.append(winner.value, null) - search.without_context
        return replace(
            Finding.of(
                _relation_text(winner, context), self.baselines[iou], cells, gains, self.draws
            ),
            in_words=f" {winner.operator} ".join(phrases) or None,
            own_class=any(part.name == self.name for part in parts),
            co_occurrence_only=co_occurrence_only,
            winner=winner,
        )

    def sketches(self, iou: float, finding: Finding, context: Context) -> list[Sketch]:
        """Show the weakest TPs that a relation would raise, and the best FPs it would lower."""
        assert finding.winner is not None
        numbers, labels = finding.winner.relations, self.tp_labels[iou]
        lists = context.relations_of(self.boxes, self.image)
        combine = np.any if finding.winner.operator == "or" else np.all
        holds = combine([lists.holds(number) for number in numbers], axis=0)
        is_favoured = holds == finding.speaks_for_detection

        def sketch(row: int) -> Sketch:
            box, image = self.boxes[row], self.image[row]
            fitting = [context.objects_that_fit(number, box, image) for number in numbers]
            return Sketch.of(
                context.source,
                np.flatnonzero(context.source.image == image),
                image=image,
                box=box[:4],
                marked=np.unique(np.concatenate(fitting)),
                is_true=labels[row] == TP,
                caption=f"Score {self.scores[row]:.2g}, {'with' if holds[row] else 'without'} it",
            )

        raised = np.flatnonzero((labels == TP) & is_favoured)[::-1]
        lowered = np.flatnonzero((labels == FP) & ~is_favoured)
        both = (of_different_images(rows, self.image, context.source) for rows in (raised, lowered))
        return [sketch(row) for rows in both for row in rows[:_SKETCHES]]

    def capacity(self, kind: str, winner: Winner, null: np.ndarray, context: Context) -> Capacity:
        """Describe the winner of the search against one type of error, as `finding` does."""
        chance, p_value, _ = Draws.of(self.draws.first).test(winner.value, null)
        return Capacity(
            n=int(self.searches[kind].totals[0]),
            accuracy=float(winner.value),
            relation=_relation_text(winner, context),
            chance=chance,
            p_value=p_value,
        )

    def error_counts(self, iou: float) -> dict[str, int]:
        types = self.error_type[self.tp_labels[iou] == FP]
        return {kind: int((types == index).sum()) for index, kind in enumerate(ERROR_TYPES)}

    def random_gain(self, iou: float, seed: int) -> float:
        """Return the paper's yardstick: the mean gain of random binary contexts."""
        search = self.searches[iou]
        shape = (RANDOM_CONTEXTS, len(search.totals))
        counts = np.random.default_rng(seed).binomial(search.totals, 0.5, shape).astype(np.int32)
        return float(search.values(counts).mean() - search.without_context)

    def grid_gains(self, iou: float, context: Context) -> tuple[np.ndarray, Example | None]:
        """Return the best single relation's gain in each grid cell, and an example of one."""
        lists, search = context.relations_of(self.boxes, self.image), self.searches[iou]
        spatial = lists.candidates >= len(context.class_names)
        numbers = lists.candidates[spatial]
        gains = search.singles(lists)[1][spatial] - search.without_context
        grid, cell = np.zeros(GRID_CELLS), (numbers - len(context.class_names)) % GRID_CELLS
        np.maximum.at(grid, cell, gains)
        # The middle cell comes last, because an object there would not show how the grid works.
        best = numbers[np.lexsort((-gains, cell == GRID_CELLS // 2))[:5]]
        examples = (self._example(number, lists, context) for number in best)
        return grid.reshape(GRID_SIDE, GRID_SIDE), next(filter(None, examples), None)

    def _example(self, number: int, lists: RelationLists, context: Context) -> Example | None:
        """Return the most confident true positive for which a relation holds."""
        rows = self._tp_rows[lists.holds(number)[self._tp_rows]]
        if not len(rows):
            return None
        image = self.image[rows[0]]
        in_image = slice(*context.starts[image : image + 2])
        return Example(
            image=context.source.image_names[image],
            box=self.boxes[rows[0], :4],
            objects=context.objects[in_image, :4],
            names=[context.class_names[label] for label in context.label[in_image]],
            relation=context.relation(number),
        )


def _majority_accuracy(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the accuracy of labelling each side of a split by majority, for balanced classes."""
    return 50 + 50 * np.abs(counts[:, 0] - counts[:, 1]) / totals[0]


def _relation_text(winner: Winner, context: Context) -> str | None:
    return f" {winner.operator} ".join(str(context.relation(k)) for k in winner.relations) or None
