"""Co-occurrence and spatial relations between detections and the objects around them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import AREA, FIRST_CORNER, SEPARATE_IOU, overlap, packed
from visctx.backend.compiling import kernel

# Spatial relations use a grid that is centred on the detection (the paper's Figure 4).
GRID_RADIUS = 3  # cells on each side of the middle one
GRID_SIDE = 2 * GRID_RADIUS + 1
GRID_CELLS = GRID_SIDE * GRID_SIDE
CELL_HEIGHTS = 1.3  # a cell's side, in heights of the detection

# A relation that never holds can still rank among a search's best 50. Keeping this many leaves
# enough of them even when the 50 relations of the detection's own class are excluded.
_ABSENT_KEPT = 2 * (1 + GRID_CELLS)


class RelationLists(NamedTuple):
    """Which relations hold for which detections, as the rows of a sparse matrix.

    Attributes
    ----------
    offsets, relations : int arrays
        The relations of detection `i` are ``relations[offsets[i]:offsets[i + 1]]``.
    candidates : int array
        In rising order, every relation that holds anywhere and the first few that never do.
    candidate_index : int array of shape (n_relations,)
        Each relation's place in `candidates`.
    """

    offsets: np.ndarray
    relations: np.ndarray
    candidates: np.ndarray
    candidate_index: np.ndarray

    def holds(self, number: int) -> np.ndarray:
        """Return whether a relation holds, for each detection."""
        running = np.append(0, np.cumsum(self.relations == number))
        return np.diff(running[self.offsets]) > 0


@dataclass(frozen=True, eq=False)
class Context:
    """The context objects of every image, and the numbering of relations.

    Relations are numbered ``has C`` first, then ``C at [y,x]`` by class, `y` and `x`.
    """

    objects: np.ndarray  # packed boxes, sorted by image
    label: np.ndarray
    starts: np.ndarray  # image `k` has the objects from starts[k] up to starts[k + 1]
    source: Boxes  # the objects as they were given
    class_names: tuple[str, ...]  # only the classes that have objects
    pad: float

    @classmethod
    def of(cls, objects: Boxes, pad: float) -> "Context":
        order = np.argsort(objects.image, kind="stable")
        starts = np.searchsorted(objects.image[order], np.arange(len(objects.image_names) + 1))
        present, label = np.unique(objects.label[order], return_inverse=True)
        names = tuple(objects.class_names[k] for k in present)
        boxes = packed(objects, pad)[order]
        return cls(boxes, label, starts=starts, source=objects, class_names=names, pad=pad)

    @property
    def spatial(self) -> bool:
        """Whether spatial relations are searched. Their square cells need boxes in pixels."""
        return not self.source.relative

    def taken_from(self, donor: np.ndarray) -> "Context":
        """Give image `i` the objects of image ``donor[i]``, scaled where sizes are known."""
        counts, sizes = np.diff(self.starts)[donor], self.source.image_sizes
        starts = np.append(0, np.cumsum(counts))
        rows = np.arange(starts[-1]) + np.repeat(self.starts[donor] - starts[:-1], counts)
        objects = self.objects[rows]
        if self.spatial:
            scale = np.repeat(np.nan_to_num(sizes / sizes[donor], nan=1.0), counts, axis=0)
            objects[:, :4] *= np.tile(scale, 2)
            if self.source.oriented:
                objects[:, FIRST_CORNER:] *= np.tile(scale, 4)
                objects[:, AREA] *= scale.prod(axis=1)
            else:
                area = (objects[:, 2:4] - objects[:, :2] + self.pad).prod(axis=1)
                objects[:, AREA] = np.where(objects[:, AREA] > 0, area, 0)
        return replace(self, objects=objects, label=self.label[rows], starts=starts)

    def relations_of(self, boxes: np.ndarray, image: np.ndarray) -> RelationLists:
        """Find the relations that hold for packed detections in the given images."""
        n_classes = len(self.class_names)
        n_relations = n_classes * (1 + self.spatial * GRID_CELLS)
        room = np.minimum(2 * (self.starts[image + 1] - self.starts[image]), n_relations).sum()
        last_seen, offsets = np.full(n_relations, -1), np.zeros(len(boxes) + 1, dtype=np.int64)
        relations = np.empty(room, dtype=np.int32)
        context = (self.objects, self.label, self.starts, n_classes, self.pad, self.spatial)
        _list_relations(boxes, image, *context, last_seen, offsets, relations)
        kept = last_seen >= 0
        kept[np.flatnonzero(~kept)[:_ABSENT_KEPT]] = True
        candidates, candidate_index = np.flatnonzero(kept), np.cumsum(kept) - 1
        return RelationLists(offsets, relations[: offsets[-1]], candidates, candidate_index)

    def objects_that_fit(self, number: int, box: np.ndarray, image: int) -> np.ndarray:
        """Return the rows of `source` that make a relation hold for one packed detection."""
        rows = np.flatnonzero(self.source.image == image)
        # Each object of the image becomes an image of its own.
        own = slice(*self.starts[image : image + 2])
        starts = np.arange(len(rows) + 1)
        apart = replace(self, objects=self.objects[own], label=self.label[own], starts=starts)
        return rows[apart.relations_of(np.tile(box, (len(rows), 1)), starts[:-1]).holds(number)]

    def class_of(self, numbers: np.ndarray) -> np.ndarray:
        """Return the class that each relation names, as an index into `class_names`."""
        n_classes = len(self.class_names)
        return np.where(numbers < n_classes, numbers, (numbers - n_classes) // GRID_CELLS)

    def relation(self, number: int) -> "Relation":
        if number < len(self.class_names):
            return Relation(self.class_names[number])
        label, cell = divmod(int(number) - len(self.class_names), GRID_CELLS)
        row, column = divmod(cell, GRID_SIDE)
        return Relation(self.class_names[label], (row - GRID_RADIUS, column - GRID_RADIUS))


@dataclass(frozen=True)
class Relation:
    """An object of a class: anywhere in the image, or in the cell `(y, x)` around the detection."""

    name: str
    cell: tuple[int, int] | None = None

    def __str__(self) -> str:
        if self.cell is None:
            return f"has {self.name}"
        return f"{self.name} at [{self.cell[0]},{self.cell[1]}]"

    def in_words(self, detected: str) -> str:
        """Say "a person to the left", or "another person far above" for a detected person."""
        vowel = self.name[:1].lower() in "aeiou"
        article = "another" if self.name == detected else "an" if vowel else "a"
        if self.cell is None:
            return f"{article} {self.name} in the image"
        y, x = self.cell
        distance = ("", "", "further ", "far ")
        places = [distance[abs(y)] + ("above" if y < 0 else "below")] if y else []
        places += [distance[abs(x)] + ("to the left" if x < 0 else "to the right")] if x else []
        return f"{article} {self.name} {', '.join(places) or 'close by'}"


@kernel
def _list_relations(
    boxes: np.ndarray,
    image: np.ndarray,
    objects: np.ndarray,
    label: np.ndarray,
    starts: np.ndarray,
    n_classes: int,
    pad: float,
    spatial: bool,
    last_seen: np.ndarray,
    offsets: np.ndarray,
    relations: np.ndarray,
) -> None:
    """Fill the `offsets` and `relations` of `RelationLists`, without testing every relation.

    Each object that lies apart from a detection makes at most two relations hold: ``has C``, and
    ``C at [y,x]`` for the cell of its centre. `last_seen` has the last detection for which each
    relation held, or -1, so that none is listed twice. The plain form is `plain_relations` in
    ``tests/bounds/test_search.py``.
    """
    used = 0
    for i in range(len(boxes)):
        x, y = (boxes[i, 0] + boxes[i, 2]) / 2, (boxes[i, 1] + boxes[i, 3]) / 2
        height = boxes[i, 3] - boxes[i, 1]
        for j in range(starts[image[i]], starts[image[i] + 1]):
            if overlap(boxes, i, objects, j, pad, False) >= SEPARATE_IOU:
                continue
            relation = label[j]
            if last_seen[relation] != i:
                last_seen[relation], relations[used] = i, relation
                used += 1
            if not spatial or height <= 0:
                continue
            # Writing CELL_HEIGHTS as 13 / 10 keeps a centre that lies on a border exact.
            dx = 10 * ((objects[j, 0] + objects[j, 2]) / 2 - x) / (13 * height) + 0.5
            dy = 10 * ((objects[j, 1] + objects[j, 3]) / 2 - y) / (13 * height) + 0.5
            if -GRID_RADIUS <= dx < GRID_RADIUS + 1 and -GRID_RADIUS <= dy < GRID_RADIUS + 1:
                row, column = int(np.floor(dy)) + GRID_RADIUS, int(np.floor(dx)) + GRID_RADIUS
                relation = n_classes + label[j] * GRID_CELLS + row * GRID_SIDE + column
                if last_seen[relation] != i:
                    last_seen[relation], relations[used] = i, relation
                    used += 1
        offsets[i + 1] = used
