"""The objects around detections, and the co-occurrence and spatial relations to them."""

from dataclasses import dataclass, replace

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.annotations.overlap import REACH, SIDE, list_relations, packed

_SPARE = 2 * (1 + SIDE * SIDE)  # absent relations kept: a search's 50, and one class's 50


@dataclass(frozen=True, eq=False)
class Holding:
    """Which relations hold for which detections.

    Those of detection `i` are ``numbers[slot[listed[offsets[i]:offsets[i + 1]]]]``. `numbers`
    rises; it has every relation that holds anywhere and the first few that never do.
    """

    offsets: np.ndarray
    listed: np.ndarray
    numbers: np.ndarray
    slot: np.ndarray

    def holds(self, number: int) -> np.ndarray:
        """Return whether a relation holds, for each detection."""
        running = np.append(0, np.cumsum(self.listed == number))
        return np.diff(running[self.offsets]) > 0


@dataclass(frozen=True, eq=False)
class Context:
    """The context objects of every image, and the numbering of relations.

    Relations are numbered ``has C`` first, then ``C at [y,x]`` by class, `y` and `x`.
    """

    objects: np.ndarray  # packed, sorted by image
    label: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    class_names: tuple[str, ...]
    pad: float
    spatial: bool

    @classmethod
    def of(cls, objects: Boxes, pad: float) -> "Context":
        order = np.argsort(objects.image, kind="stable")
        starts = np.searchsorted(objects.image[order], np.arange(len(objects.image_names) + 1))
        present, label = np.unique(objects.label[order], return_inverse=True)
        names = tuple(objects.class_names[k] for k in present)
        boxes = packed(objects, pad)[order]
        return cls(boxes, label, starts, objects.image_sizes, names, pad, not objects.relative)

    def taken_from(self, donor: np.ndarray) -> "Context":
        """Give image `i` the objects of image ``donor[i]``, scaled where sizes are known."""
        counts = np.diff(self.starts)[donor]
        starts = np.append(0, np.cumsum(counts))
        rows = np.arange(starts[-1]) + np.repeat(self.starts[donor] - starts[:-1], counts)
        objects = self.objects[rows]
        if self.spatial:
            scale = np.nan_to_num(self.sizes / self.sizes[donor], nan=1.0)
            objects[:, :4] *= np.tile(np.repeat(scale, counts, axis=0), 2)
            area = (objects[:, 2:4] - objects[:, :2] + self.pad).prod(axis=1)
            objects[:, 4] = np.where(objects[:, 4] > 0, area, 0)
        return replace(self, objects=objects, label=self.label[rows], starts=starts)

    def around(self, boxes: np.ndarray, image: np.ndarray) -> Holding:
        """Find the relations of packed detections."""
        n_classes = len(self.class_names)
        total = n_classes * (1 + self.spatial * SIDE * SIDE)
        room = np.minimum(2 * (self.starts[image + 1] - self.starts[image]), total).sum()
        last_seen, offsets = np.full(total, -1), np.zeros(len(boxes) + 1, dtype=np.int64)
        listed = np.empty(room, dtype=np.int32)
        list_relations(
            boxes, image, self.objects, self.label, self.starts, n_classes,
            self.pad, self.spatial, last_seen, offsets, listed,
        )  # fmt: skip
        kept = last_seen >= 0
        kept[np.flatnonzero(~kept)[:_SPARE]] = True
        return Holding(offsets, listed[: offsets[-1]], np.flatnonzero(kept), np.cumsum(kept) - 1)

    def class_of(self, numbers: np.ndarray) -> np.ndarray:
        n_classes = len(self.class_names)
        return np.where(numbers < n_classes, numbers, (numbers - n_classes) // (SIDE * SIDE))

    def relation(self, number: int) -> "Relation":
        n_classes = len(self.class_names)
        if number < n_classes:
            return Relation(self.class_names[number])
        label, cell = divmod(int(number) - n_classes, SIDE * SIDE)
        return Relation(self.class_names[label], (cell // SIDE - REACH, cell % SIDE - REACH))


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
