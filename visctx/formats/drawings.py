"""From the shapes that were drawn on each image, in LabelMe or CVAT, to one row per object."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from visctx.annotations.boxes import MAX_COORDINATE, Boxes, known_sizes, number
from visctx.annotations.shapes import Shape, enclosing_box, joint_outline, pixels, polygon
from visctx.errors import InputError, some
from visctx.formats import notices
from visctx.formats.files import check_rows
from visctx.formats.image_errors import MAX_PIXELS
from visctx.formats.names import tidy
from visctx.formats.tables import to_number


class ShapeError(Exception):
    """What is wrong with one shape. `refusal` adds the place and the fix."""


@dataclass(frozen=True, kw_only=True)
class Mark:
    """A labelled shape.

    Attributes
    ----------
    position : int
        Its place among the shapes of its file, counted from 1.
    group : str or None
        The shapes of one image that share a group and a label are parts of one object.
    shape : Shape or str
        For a mark that is left out, what such marks are called: "points".
    """

    position: int
    label: str
    group: str | None
    shape: Shape | str


@dataclass
class Drawings:
    """The objects of the images that were added so far. Patches of pixels are not kept."""

    sources: list[Path] = field(default_factory=list)
    sizes: list[tuple[int, int]] = field(default_factory=list)
    _rows: list[tuple[int, int, str, np.ndarray, Any]] = field(default_factory=list)
    _box_corners: list[np.ndarray | None] = field(default_factory=list)
    _left_out: Counter[str] = field(default_factory=Counter)

    def add_image(self, source: Path, size: tuple[int, int], marks: list[Mark]) -> None:
        objects: dict[tuple[str, str | int], tuple[int, list[Shape]]] = {}
        for mark in marks:
            if isinstance(mark.shape, str):
                self._left_out[mark.shape] += 1
                continue
            key = mark.label, mark.position if mark.group is None else mark.group
            objects.setdefault(key, (mark.position, []))[1].append(mark.shape)
        for (label, _), (position, parts) in objects.items():
            outline = joint_outline(parts, size)
            self._rows.append((len(self.sizes), position, label, enclosing_box(parts), outline))
            is_box = len(parts) == 1 and parts[0].is_box
            self._box_corners.append(parts[0].corners if is_box else None)
        check_rows(source, len(self._rows))
        self.sources.append(source)
        self.sizes.append(size)

    def to_boxes(self, origin: Path, image_names: list[str], **fields: Any) -> Boxes:
        """Return the table. If all objects are rectangles and one is rotated, it is oriented."""
        self._check_distinct(image_names)
        if self._left_out:
            counts = (f"{kind} ({count:,})" for kind, count in self._left_out.most_common())
            notices.warn(
                f"{origin}: shapes that outline no object are left out: {some(counts, 9)}."
            )
        image, line, labels, xyxy, masks = zip(*self._rows, strict=True) if self._rows else [()] * 5
        rings = [corners.ravel().tolist() for corners in self._box_corners if corners is not None]
        oriented = any(masks) and len(rings) == len(masks)
        if oriented:
            masks = tuple([ring] for ring in rings)
        label, class_names = number(labels)
        source_of_image, sources = number(self.sources)
        return Boxes(
            image=np.array(image),
            label=label,
            xyxy=np.array(xyxy),
            masks=masks if any(masks) else None,
            oriented=oriented,
            image_names=tuple(image_names),
            image_sizes=known_sizes(self.sizes),
            image_sources=tuple(self.sources),
            class_names=class_names,
            sources=sources,
            source=source_of_image[list(image)],
            line=np.array(line),
            line_unit="shape",
            **fields,
        )

    def _check_distinct(self, image_names: list[str]) -> None:
        first: dict[str, int] = {}
        for image, name in enumerate(image_names):
            if first.setdefault(name, image) != image:
                files = dict.fromkeys(str(self.sources[k]) for k in (first[name], image))
                raise InputError(
                    f"The image {name} is annotated twice, in {' and '.join(files)}. "
                    "Remove one of the two, or correct its image's name."
                )


def refusal(place: str, error: ShapeError) -> InputError:
    return InputError(f"{place}: {error}. Correct or remove the shape.")


def class_name(label: object) -> str:
    name = tidy(str(label)) if type(label) in (str, int) else ""
    if not name:
        raise ShapeError('"label" is missing or empty')
    return name


def image_size(width: object, height: object) -> tuple[int, int]:
    """Return an image's stated width and height, with 0 for a side that is not given."""
    sides = (to_number(str(side)) or 0 for side in (width, height))
    first, second = (round(side) if 0 < side <= MAX_COORDINATE else 0 for side in sides)
    return first, second


def to_points(pairs: object) -> np.ndarray:
    """Return an array of shape (n, 2) from a list of [x, y]."""
    try:
        points = np.array(pairs, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or not (np.abs(points) <= MAX_COORDINATE).all():
        raise ShapeError('"points" must be pairs of plain numbers, x and y')
    return points


def polygon_through(points: np.ndarray) -> Shape | str:
    return polygon(points) if len(points) >= 3 else "polygons of under three points"


def mask_at(patch: np.ndarray, left: int, top: int, size: tuple[int, int]) -> Shape | str:
    """Place a patch of pixels in its image of (width, height)."""
    if not 0 < size[0] * size[1] <= MAX_PIXELS:
        raise ShapeError(
            f"a mask needs its image's width and height, of at most {MAX_PIXELS:,} pixels together"
        )
    return pixels(patch, left, top, size) or "empty masks"


def first_file(paths: Iterable[Path]) -> Path | None:
    """Unlike `Path.is_file`, this never raises for a path from another machine."""
    return next(filter(os.path.isfile, paths), None)
