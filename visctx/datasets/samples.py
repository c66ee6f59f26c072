"""The things to be described: for each row, a picture and a place in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from visctx.datasets.windows import cut_window
from visctx.errors import InputError, and_more
from visctx.formats.images import file_digest, read_image
from visctx.storage.digests import array_digest, digest

LEAST_SIDE = 16  # pixels; smaller pictures hold too little to enlarge into a window
_PIXELS_VERSION = 2  # part of every cache key: raise it when reading or cutting gives other pixels


class Picture(Protocol):
    @property
    def name(self) -> str:
        """What messages call it."""

    def load(self) -> np.ndarray:
        """Its uint8 RGB pixels."""

    def digest(self) -> str:
        """A hash that changes whenever the pixels do."""


class FilePicture:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)
        self._digest: str | None = None
        self._stamp: tuple[int, int] | None = None

    def load(self) -> np.ndarray:
        pixels = read_image(self.path)
        # Features of new pixels must not be cached under the digest of the old ones.
        touched = self._digest and self._stamp != self._read_stamp()
        if touched and file_digest(self.path) != self._digest:
            raise InputError(f"{self.path} changed during the run. Run the command again.")
        return pixels

    def digest(self) -> str:
        if self._digest is None:
            self._stamp = self._read_stamp() if self.path.exists() else None
            self._digest = file_digest(self.path)
        return self._digest

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers have working folders of their own."""
        return {**vars(self), "path": self.path.absolute()}

    def _read_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns


class ArrayPicture:
    def __init__(self, pixels: np.ndarray, name: str) -> None:
        self.pixels, self.name = pixels, name
        self._digest: str | None = None

    def load(self) -> np.ndarray:
        return self.pixels if self.pixels.ndim == 3 else np.dstack([self.pixels] * 3)

    def digest(self) -> str:
        self._digest = self._digest or array_digest(self.pixels)
        return self._digest


def load_checked(picture: Picture) -> np.ndarray:
    pixels = picture.load()
    check_size(picture.name, pixels.shape[1], pixels.shape[0])
    return pixels


def check_size(name: str, width: int, height: int) -> None:
    if min(width, height) < LEAST_SIDE:
        raise InputError(
            f"{name} is too small: {width} x {height} pixels, where {LEAST_SIDE} on each side "
            "is the least. Replace or remove it."
        )


@dataclass(frozen=True, eq=False)
class Subjects:
    """Rows of (picture, box). Rows of one photograph share one `Picture`, decoded once."""

    pictures: Sequence[Picture]
    boxes: np.ndarray  # (rows, 4) xmin, ymin, xmax, ymax; NaN stands for the whole picture
    framing: str
    shift: int = 0  # window pixels to the right

    @classmethod
    def of_files(cls, paths: Sequence[Path], boxes: Any, framing: str) -> "Subjects":
        shared = {path: FilePicture(path) for path in set(paths)}
        boxes = np.full((len(paths), 4), np.nan) if boxes is None else np.asarray(boxes, float)
        return cls([shared[path] for path in paths], boxes, framing)

    def __len__(self) -> int:
        return len(self.pictures)

    def take(self, rows: np.ndarray) -> "Subjects":
        return replace(self, pictures=[self.pictures[k] for k in rows], boxes=self.boxes[rows])

    def framed(self, framing: str) -> "Subjects":
        return replace(self, framing=framing)

    def digests(self) -> list[str]:
        """Each row's picture digest."""
        problems = []
        for picture in dict.fromkeys(self.pictures):
            try:
                picture.digest()
            except InputError as error:
                problems.append(error)
        if problems:
            raise and_more(problems, "images")
        return [picture.digest() for picture in self.pictures]

    @cached_property
    def keys(self) -> np.ndarray:
        """For each row, a hash of everything that decides its windows' pixels, but their size."""
        rows = zip(self.digests(), self.boxes.tolist(), strict=True)
        shared = self.framing, self.shift, _PIXELS_VERSION
        return np.array([digest(*row, *shared) for row in rows], dtype="S32")

    def cut(self, row: int, pixels: np.ndarray, size: int) -> np.ndarray:
        box = self.boxes[row]
        height, width = pixels.shape[:2]
        if box[0] >= width or box[1] >= height or box[2] <= 0 or box[3] <= 0:
            raise InputError(
                f"{self.pictures[row].name}: the box {box.round(1).tolist()} lies outside the "
                f"image, which is {width} x {height}. Boxes are xmin, ymin, xmax, ymax in pixels."
            )
        return cut_window(pixels, box, self.framing, size, self.shift)


class Windows(Sequence[np.ndarray]):
    """The subjects' windows of one size, cut when they are asked for."""

    def __init__(self, subjects: Subjects, size: int) -> None:
        self.subjects, self.size = subjects, size
        self._last: tuple[Picture | None, Any] = (None, None)

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[k] for k in range(len(self))[row]]
        picture, (last, pixels) = self.subjects.pictures[row], self._last
        if picture is not last:
            pixels = load_checked(picture)
            self._last = picture, pixels
        return self.subjects.cut(row, pixels, self.size)
