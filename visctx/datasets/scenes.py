"""Which classes each photograph holds, and so which photographs can donate a background."""

from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from visctx.annotations.boxes import Boxes
from visctx.datasets.drawn import DrawnImage
from visctx.datasets.painting import region_of
from visctx.datasets.samples import ImageSource, Samples, load_checked
from visctx.datasets.stage import CENTRE
from visctx.datasets.stimulus import Box, Donor, Item, Stimulus
from visctx.errors import InputError

_LEAST_BACKGROUND = 0.2  # the share of a donor that must be left once its objects are gone
_DRAWN_BOX = (CENTRE[1].start, CENTRE[0].start, CENTRE[1].stop, CENTRE[0].stop)
_RANDOM_TRIES = 8


def with_shapes(samples: Samples) -> Samples:
    """Give drawn images the box that holds their object, and refuse other rows without a box."""
    is_drawn = np.array([isinstance(image, DrawnImage) for image in samples.images])
    xyxy = np.where(is_drawn[:, None], _DRAWN_BOX, samples.boxes.xyxy)
    if (unboxed := np.isnan(xyxy).any(axis=1)).any():
        raise InputError(
            f"{unboxed.sum():,} of the {len(samples):,} rows have no box, such as "
            f"{samples.images[int(unboxed.argmax())].name}. To tell an object from its context, "
            "each needs a box or a mask. Import COCO, VOC, YOLO, LabelMe or CVAT annotations, or a "
            "manifest with boxes; a folder per class has neither."
        )
    boxes = replace(samples.boxes, xyxy=xyxy, area=np.empty(0))
    return replace(samples, boxes=boxes)


class Scenes:
    """Makes stimuli of some samples. Donors come from these samples, and from no others.

    The samples must have boxes, and hold every object of their photographs.
    """

    def __init__(self, samples: Samples, crowds: Boxes | None = None, *, seed: int) -> None:
        self.samples, self._seed = samples, seed
        self._labels, self._groups = samples.boxes.labels, samples.boxes.groups
        self._boxes: dict[tuple[str, str], list[Box]] = defaultdict(list)  # by image and class
        self._rows_of: dict[str, list[int]] = defaultdict(list)  # a row per image of each class
        for row, (image, label) in enumerate(zip(samples.images, self._labels, strict=True)):
            if (image.name, label) not in self._boxes:
                self._rows_of[label].append(row)
            self._boxes[image.name, label].append(tuple(samples.boxes.xyxy[row].tolist()))
        if crowds is not None:
            for image, label, box in zip(crowds.image, crowds.labels, crowds.xyxy, strict=True):
                self._boxes[crowds.image_names[image], label].append(tuple(box.tolist()))
        self._donor = cache(self._donor_of)

    def stimuli(self, rows: np.ndarray) -> Samples:
        """Return these rows with their images as `Stimulus`, ready to be perturbed."""
        images, masks = [], self.samples.boxes.masks
        for row in rows.tolist():
            photograph, box = self.samples.images[row], self.samples.boxes.xyxy[row]
            item = Item(photograph, tuple(box.tolist()), masks and masks[row])
            images.append(Stimulus(photograph, item, self._holes(row)))
        return replace(self.samples.take(rows), images=images)

    def same_class_donor(self, row: int) -> Donor | None:
        """Draw a photograph of the row's class from another group, if there is one."""
        rng = np.random.default_rng([self._seed, row, 0])
        return self._draw(row, self._labels[row], rng)

    def other_class_donor(self, row: int) -> Donor | None:
        """Draw another class, and then a photograph of it that holds none of the row's class."""
        rng = np.random.default_rng([self._seed, row, 1])
        others = [label for label in sorted(self._rows_of) if label != self._labels[row]]
        donors = (self._draw(row, others[k], rng) for k in rng.permutation(len(others)))
        return next(filter(None, donors), None)

    def _holes(self, row: int) -> tuple[Box, ...]:
        return tuple(self._boxes[self.samples.images[row].name, self._labels[row]])

    def _draw(self, row: int, label: str, rng: np.random.Generator) -> Donor | None:
        own, candidates = self._labels[row], self._rows_of[label]

        def eligible(place: int) -> Donor | None:
            other = candidates[place]
            holds_own = (self.samples.images[other].name, own) in self._boxes
            if self._groups[other] == self._groups[row] or (label != own and holds_own):
                return None
            return self._donor(other)

        # A few tries nearly always do. Going through all would take time in step with the dataset.
        tried = map(eligible, rng.integers(len(candidates), size=_RANDOM_TRIES))
        if donor := next(filter(None, tried), None):
            return donor
        return next(filter(None, map(eligible, rng.permutation(len(candidates)))), None)

    def _donor_of(self, row: int) -> Donor | None:
        """Return a row's photograph as a donor for its class, unless too little of it is left."""
        photograph: ImageSource = self.samples.images[row]
        is_left = np.ones(load_checked(photograph).shape[:2], bool)
        for box in (holes := self._holes(row)):
            is_left[region_of(box, is_left)] = False
        enough = np.count_nonzero(is_left) >= _LEAST_BACKGROUND * is_left.size
        return Donor(photograph, self._labels[row], holes) if enough else None
