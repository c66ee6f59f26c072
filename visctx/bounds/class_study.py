"""All the searches for one class, in real or in shuffled context."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from visctx.annotations.overlap import SIDE
from visctx.bounds.cells import Cells, confidence_bins, split_aps
from visctx.bounds.chance import Verdict
from visctx.bounds.relations import Context, Holding
from visctx.bounds.results import Capacity, Example, Finding
from visctx.bounds.search import Search, Winner, accuracies
from visctx.metrics.matching import ERROR_TYPES, FALSE, LEFT_OUT, TRUE

RANDOM_CONTEXTS = 10

#: A search is known by its IoU threshold (bin-AP) or its error type (capacity).
Key = float | str
Winners = dict[Key, tuple[Winner, Winner]]


class ClassStudy:
    """One class's detections, best first, with their marks at each IoU threshold."""

    def __init__(
        self,
        name: str,
        boxes: np.ndarray,
        image: np.ndarray,
        scores: np.ndarray,
        marks: Mapping[float, np.ndarray],
        error_type: np.ndarray,
        positives: int,
        bins: int,
    ) -> None:
        self.name, self.positives, self._boxes, self._image = name, positives, boxes, image
        self.searches: dict[Key, Search] = {}
        self.plain_cells: dict[float, Cells] = {}
        for iou, mark in marks.items():
            tally = 2 * confidence_bins(scores, mark == TRUE, positives, bins) + (mark == FALSE)
            tally[mark == LEFT_OUT] = -1
            self.searches[iou] = Search(tally, 2 * bins, partial(split_aps, positives=positives))
            totals = self.searches[iou].totals
            self.plain_cells[iou] = Cells.ordered(totals[None, ::2], totals[None, 1::2], positives)
        first = next(iter(marks.values()))
        self._true = np.flatnonzero(first == TRUE)
        for index, kind in enumerate(ERROR_TYPES):
            errors = np.flatnonzero((first == FALSE) & (error_type == index))
            if n := min(len(self._true), len(errors)):
                tally = np.full(len(first), -1)
                tally[self._true[:n]], tally[errors[:n]] = 0, 1
                self.searches[kind] = Search(tally, 2, accuracies)

    def winners(self, context: Context) -> Winners:
        """Run every search, with all objects and with the other classes only."""
        holding = context.around(self._boxes, self._image)
        others = (np.array(context.class_names) != self.name)[context.class_of(holding.numbers)]
        return {key: search.winners(holding, others) for key, search in self.searches.items()}

    def finding(
        self, iou: float, winner: Winner, shuffled: np.ndarray, context: Context
    ) -> Finding:
        search = self.searches[iou]
        sides = np.stack([search.totals - winner.holds, winner.holds])
        cells = Cells.ordered(sides[:, ::2], sides[:, 1::2], self.positives)
        gain = winner.value - search.without_context
        verdict = Verdict.of(gain, shuffled - search.without_context)
        parts = [context.relation(number) for number in winner.relations]
        phrases = [part.in_words(self.name) for part in parts]
        if len(parts) == 2 and parts[0].cell is parts[1].cell is None:
            phrases[0] = phrases[0].removesuffix(" in the image")
        words = f" {winner.joint} ".join(phrases)
        found = Finding.of(
            _text(winner, context), words, self.plain_cells[iou], cells, gain, verdict
        )
        found.own_class = any(part.name == self.name for part in parts)
        found.co_occurrence_only = bool(parts) and all(part.cell is None for part in parts)
        return found

    def capacity(
        self, kind: str, winner: Winner, shuffled: np.ndarray, context: Context
    ) -> Capacity:
        verdict = Verdict.of(winner.value, shuffled)
        return Capacity(
            n=int(self.searches[kind].totals[0]),
            accuracy=float(winner.value),
            relation=_text(winner, context) or None,
            chance=verdict.chance,
            p_value=verdict.p_value,
        )

    def random_gain(self, iou: float, seed: int) -> float:
        search = self.searches[iou]
        shape = (RANDOM_CONTEXTS, len(search.totals))
        holds = np.random.default_rng(seed).binomial(search.totals, 0.5, shape).astype(np.int32)
        return float(search.values(holds).mean() - search.without_context)

    def spatial_picture(
        self, iou: float, context: Context, image_names: tuple[str, ...]
    ) -> tuple[np.ndarray, Example | None]:
        """Return the best single relation's gain in each cell, and an instance of a good one."""
        holding, search = context.around(self._boxes, self._image), self.searches[iou]
        spatial = holding.numbers >= len(context.class_names)
        numbers = holding.numbers[spatial]
        gains = search.singles(holding)[1][spatial] - search.without_context
        grid = np.zeros(SIDE * SIDE)
        cell = (numbers - len(context.class_names)) % len(grid)
        np.maximum.at(grid, cell, gains)
        # The middle cell would make a poor picture of the grid.
        best = numbers[np.lexsort((-gains, cell == len(grid) // 2))[:5]]
        examples = (self._example(number, holding, context, image_names) for number in best)
        return grid.reshape(SIDE, SIDE), next(filter(None, examples), None)

    def _example(
        self, number: int, holding: Holding, context: Context, image_names: tuple[str, ...]
    ) -> Example | None:
        rows = self._true[holding.holds(number)[self._true]]
        if not len(rows):
            return None
        image = self._image[rows[0]]
        near = slice(*context.starts[image : image + 2])
        names = [context.class_names[label] for label in context.label[near]]
        box, objects = self._boxes[rows[0], :4], context.objects[near, :4]
        return Example(image_names[image], box, objects, names, context.relation(number))


def _text(winner: Winner, context: Context) -> str:
    return f" {winner.joint} ".join(str(context.relation(number)) for number in winner.relations)
