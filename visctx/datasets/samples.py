"""Samples: a table of objects, together with the images that they are in."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from visctx.annotations.boxes import Boxes
from visctx.annotations.masks import outline_mask
from visctx.datasets.decoding import room_to_decode
from visctx.datasets.windows import GREY, cut_window, object_region, visible_box
from visctx.errors import InputError, and_more
from visctx.formats.images import IntensityRange, file_digest, find_intensity_range, read_image
from visctx.formats.mask_images import read_mask
from visctx.storage.digests import array_digest, digest

LEAST_SIDE = 16  # pixels; a smaller image holds too little to enlarge into a window
_PIXELS_VERSION = 3  # part of every cache key: raise it when reading or cutting gives other pixels


class ImageSource(Hashable, Protocol):
    """An image that is loaded only when its pixels are needed."""

    @property
    def name(self) -> str:
        """What messages call it. Different images have different names."""

    def load(self) -> np.ndarray:
        """Return its uint8 RGB pixels."""

    def digest(self) -> str:
        """Return a hash that changes whenever the pixels do."""


class _Scalable:
    """A source whose values may have more than 8 bits, and are then scaled from a range."""

    stored: Path | Image.Image
    intensity_range: IntensityRange = None


class FileImage(_Scalable):
    def __init__(self, path: Path) -> None:
        self.path, self.stored, self.name = path, path, str(path)
        self._digest: str | None = None
        self._size_and_time: tuple[int, int] | None = None

    def load(self) -> np.ndarray:
        pixels = read_image(self.path, self.intensity_range)
        # Features of new pixels must not be cached under the digest of the old ones.
        touched = self._digest and self._size_and_time != self._read_size_and_time()
        if touched and file_digest(self.path) != self._digest:
            raise InputError(f"{self.path} changed during the run. Run the command again.")
        return pixels

    def digest(self) -> str:
        if self._digest is None:
            self._size_and_time = self._read_size_and_time() if self.path.exists() else None
            self._digest = file_digest(self.path)
        return self._digest

    def __getstate__(self) -> dict[str, Any]:
        """Send an absolute path, since a cluster's workers have working folders of their own."""
        return {**vars(self), "path": self.path.absolute()}

    def _read_size_and_time(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


class ArrayImage:
    def __init__(self, pixels: np.ndarray, name: str) -> None:
        self.pixels, self.name = pixels, name
        self._digest: str | None = None

    def load(self) -> np.ndarray:
        return self.pixels if self.pixels.ndim == 3 else np.dstack([self.pixels] * 3)

    def digest(self) -> str:
        self._digest = self._digest or array_digest(self.pixels)
        return self._digest


class DeepPillowImage(_Scalable):
    """A PIL image of more than 8 bits, which stays unscaled until its range is known."""

    def __init__(self, image: Image.Image, name: str) -> None:
        self.stored, self.name = image, name
        self._digest = digest(array_digest(read_image(image)), array_digest(np.asarray(image)))

    def load(self) -> np.ndarray:
        return read_image(self.stored, self.intensity_range)

    def digest(self) -> str:
        return self._digest


def file_images(paths: Sequence[Path]) -> list[FileImage]:
    """Return one source per path. Equal paths share a source, so that a file is decoded once."""
    shared = {path: FileImage(path) for path in set(paths)}
    return [shared[path] for path in paths]


def load_checked(image: ImageSource) -> np.ndarray:
    """Load an image, and refuse one that is too small."""
    pixels = image.load()
    check_size(image.name, pixels.shape[1], pixels.shape[0])
    return pixels


def check_size(name: str, width: int, height: int) -> None:
    if min(width, height) < LEAST_SIDE:
        raise InputError(
            f"{name} is too small: {width} x {height} pixels, where {LEAST_SIDE} on each side "
            "is the least. Replace or remove it."
        )


@dataclass(frozen=True, eq=False)
class Samples:
    """Objects in images, and how windows are cut around them.

    Attributes
    ----------
    boxes : Boxes
        Each object's box in pixels, and its class, mask and group. NaN stands for the whole image.
    images : sequence of ImageSource
        One per row of `boxes`. The objects of one image share a source.
    framing : {"native", "box", "whole"}
        See `cut_window`.
    shift : int
        How far windows are moved to the right, in the window's pixels.
    perturbation : tuple
        The name and settings of the perturbation that made these images, if any.
    intensity_range : (low, high), str or None
        How 16-bit and float images become 8-bit ones; see `read_image`.
    fill, blank_object
        What lies outside the image, and whether the object is painted over; see `cut_window`.
    """

    boxes: Boxes
    images: Sequence[ImageSource]
    framing: str
    shift: int = 0
    perturbation: tuple[Any, ...] = ()
    intensity_range: IntensityRange = None
    fill: str = GREY
    blank_object: bool = False

    @classmethod
    def of(
        cls,
        images: Sequence[ImageSource],
        xyxy: np.ndarray | None = None,
        *,
        framing: str,
        labels: Iterable[str] | None = None,
        groups: np.ndarray | None = None,
        **fields: Any,
    ) -> "Samples":
        """Build samples from one image per row. `fields` sets other attributes of `Boxes`."""
        xyxy = np.full((len(images), 4), np.nan) if xyxy is None else xyxy
        classes = [""] * len(images) if labels is None else labels
        names = [image.name for image in images]
        boxes = Boxes.from_arrays(names, classes, xyxy, whole_images=True, **fields)
        return cls(boxes if groups is None else boxes.with_groups(groups), images, framing)

    def __len__(self) -> int:
        return len(self.images)

    def take(self, rows: np.ndarray) -> "Samples":
        """Keep the rows with these numbers, and only the images that they are in."""
        boxes = self.boxes.select(rows)
        boxes = boxes.with_images(np.unique(boxes.image))
        return replace(self, boxes=boxes, images=[self.images[row] for row in rows])

    def framed(self, framing: str) -> "Samples":
        return replace(self, framing=framing)

    def with_intensity_range(self, intensity_range: IntensityRange) -> "Samples":
        """Scale all 16-bit and float images from one range, or each from its own with None."""
        if intensity_range is not None and not isinstance(intensity_range, str):
            intensity_range = tuple(map(float, intensity_range))
        if intensity_range == self.intensity_range:
            return self
        scaled: dict[Any, Any] = {}
        for image in self.rows_by_image():
            if isinstance(image, _Scalable):
                scaled[image] = copy.copy(image)
                scaled[image].intensity_range = intensity_range
        images = [scaled.get(image, image) for image in self.images]
        return replace(self, images=images, intensity_range=intensity_range)

    def with_own_intensity_range(self) -> "Samples":
        """Find one range from these very images."""
        stored = [image.stored for image in self.rows_by_image() if isinstance(image, _Scalable)]
        return self.with_intensity_range(find_intensity_range(stored))

    def rows_by_image(self, rows: np.ndarray | None = None) -> dict[ImageSource, list[int]]:
        """Group all rows, or these, by their image, in order of first appearance."""
        grouped: dict[ImageSource, list[int]] = {}
        for row in range(len(self)) if rows is None else rows.tolist():
            grouped.setdefault(self.images[row], []).append(row)
        return grouped

    def digests(self) -> list[str]:
        """Return the digest of each row's image. All unreadable files are reported at once."""
        problems = []
        for image in dict.fromkeys(self.images):
            try:
                image.digest()
            except InputError as error:
                problems.append(error)
        if problems:
            raise and_more(problems, "images")
        return [image.digest() for image in self.images]

    @cached_property
    def window_keys(self) -> np.ndarray:
        """For each row, a hash of all that fixes its windows' pixels, except their size."""
        rows = zip(self.digests(), self.boxes.xyxy.tolist(), strict=True)
        cutting = self.framing, self.shift, self.fill, self.blank_object
        shared = *cutting, _PIXELS_VERSION, self.intensity_range, *self.perturbation
        return np.array([digest(*row, *shared) for row in rows], dtype="S32")

    def distinct_windows(self) -> tuple["Samples", np.ndarray | slice]:
        """Return the samples without repeated windows, and each row's position among them."""
        _, first, repeats = np.unique(self.window_keys, return_index=True, return_inverse=True)
        if len(first) == len(self):
            return self, slice(None)
        kept = np.sort(first)
        return self.take(kept), np.searchsorted(kept, first)[repeats]

    def _checked_box(self, row: int, pixels: np.ndarray) -> np.ndarray:
        box = self.boxes.xyxy[row]
        height, width = pixels.shape[:2]
        if box[0] >= width or box[1] >= height or box[2] <= 0 or box[3] <= 0:
            raise InputError(
                f"{self.images[row].name}: the box {box.round(1).tolist()} lies outside the "
                f"image, which is {width} x {height}. Boxes are xmin, ymin, xmax, ymax in pixels."
            )
        return box

    def scene(self, row: int, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return all that the framing shows of a row's image, and the object's box within it."""
        box = self._checked_box(row, pixels)
        if self.framing == "whole" and not np.isnan(box).any():
            pixels, box = self.window(row, pixels, 0), np.full(4, np.nan)
        elif self.framing == "native" and np.isnan(box).any():
            rows, columns = object_region(box, pixels, self.framing, square=False)
            box = np.array([columns.start, rows.start, columns.stop, rows.stop], float)
        return pixels, visible_box(box, pixels)

    def window(self, row: int, pixels: np.ndarray, size: int) -> np.ndarray:
        """Cut a row's window, of `size` pixels a side, from the `pixels` of its image."""
        return cut_window(
            pixels,
            self._checked_box(row, pixels),
            self.framing,
            size,
            self.shift,
            fill=self.fill,
            blank_object=self.blank_object,
        )

    def mask(self, row: int, pixels: np.ndarray) -> np.ndarray | None:
        """Return a row's boolean mask, of the size of its image's `pixels`, if it has one."""
        stored = self.boxes.masks and self.boxes.masks[row]
        return load_mask(stored, self.images[row].name, pixels) if stored else None


def load_mask(stored: Any, image_name: str, pixels: np.ndarray) -> np.ndarray:
    """Return an entry of `Boxes.masks` as a boolean mask of the size of its image's `pixels`."""
    size = pixels.shape[:2]
    try:
        mask = read_mask(stored) if isinstance(stored, Path) else outline_mask(stored, *size)
        if mask.shape != size:
            raise ValueError(f"it has shape {mask.shape}, but the image has {size}")
    except (KeyError, TypeError, ValueError, IndexError) as error:
        fix = "Correct the annotations, and import them again."
        raise InputError(f"A mask in {image_name} cannot be used ({error}). {fix}") from error
    return mask


def joined(parts: Sequence[Samples]) -> Samples:
    """Return the rows of several samples, which are framed alike, without their masks."""
    images = [image for part in parts for image in part.images]
    xyxy, labels, groups = (
        np.concatenate([getattr(part.boxes, name) for part in parts])
        for name in ("xyxy", "labels", "groups")
    )
    rows = Samples.of(images, xyxy, framing=parts[0].framing, labels=labels, groups=groups)
    return replace(parts[0], boxes=rows.boxes, images=images)


class Windows(Sequence[np.ndarray]):
    """The samples' windows of one size, cut when they are asked for."""

    def __init__(self, samples: Samples, size: int) -> None:
        self.samples, self.size = samples, size
        self._last_loaded: tuple[ImageSource | None, Any] = (None, None)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[k] for k in range(len(self))[row]]
        image, (last, pixels) = self.samples.images[row], self._last_loaded
        if image is not last:
            with room_to_decode(image):
                pixels = load_checked(image)
            self._last_loaded = image, pixels
        return self.samples.window(row, pixels, self.size).copy()  # a view would hold the image
