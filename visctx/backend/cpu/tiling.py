"""Which parts of the C1 bands S2 transforms, and at what size.

Three things save work, and none changes a result:

- A band is one tile if a transform is long enough for it. The transform is cyclic, so the zeros
  before a band also serve as those after it.
- Positions whose window holds only zeros are all alike, and are left out.
- Where consecutive images differ only in a small part, as when objects are drawn on one
  background, the rest is matched once for all of them.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from visctx.backend.cpu.dft import LENGTHS

Box = tuple[range, range]  # rows and columns

_SMALL_CHANGE = 1 / 3  # of the first band's area


class Tile(NamedTuple):
    """A rectangle of positions in one band of one image."""

    result: int  # the row of the results to which it counts
    start: int  # the index in `PaddedBands.cells` at which its first window starts
    pitch: int  # from one row of cells to the next
    rows: int
    columns: int


class _Run(NamedTuple):
    """Consecutive images that are nearly alike."""

    images: range
    content: list[Box]  # per band, around the cells that are not zero in some image
    changed: list[Box]  # per band, around the cells that differ between the images


class PaddedBands:
    """The bands of a batch of images in one flat array, each with `margin` zeros around it.

    Attributes
    ----------
    cells : float32 array
        Each band as (images, rows, columns, 4), one after another.
    result_count : int
        Tiles count towards a row for each image, or towards one for each run after those.
    run_rows : int array of shape (images,)
        The row of each image's run.
    """

    def __init__(self, bands: Sequence[np.ndarray], margin: int) -> None:
        count, self._margin = len(bands[0]), margin
        self._shapes = [band.shape[2:] for band in bands]
        sizes = [4 * count * math.prod(n + 2 * margin for n in shape) for shape in self._shapes]
        self._starts = np.cumsum([0, *sizes]).tolist()
        self.cells = np.zeros(self._starts[-1], np.float32)
        bands = [band.transpose(0, 2, 3, 1) for band in bands]
        for band, own in zip(bands, np.split(self.cells, self._starts[1:-1]), strict=True):
            rows, columns = band.shape[1:3]
            padded = own.reshape(count, rows + 2 * margin, -1, 4)
            padded[:, margin : margin + rows, margin : margin + columns] = band
        self._runs = list(_runs(bands))
        self.result_count = count + len(self._runs)
        lengths = [len(run.images) for run in self._runs]
        self.run_rows = np.repeat(np.arange(count, self.result_count), lengths)

    def tiles(self, side: int) -> tuple[dict[tuple[int, int], list[Tile]], list[int]]:
        """Return the tiles by their transform's shape, and the rows with blank windows left out."""
        tiles, with_blanks = defaultdict(list), []
        for run, band in product(self._runs, range(len(self._shapes))):
            run_row, shape = int(self.run_rows[run.images[0]]), self._shapes[band]
            content = run.content[band]
            active, varying = (_reach(box, side, shape) for box in (content, run.changed[band]))
            if tuple(map(len, active)) != shape:
                with_blanks.append(run_row)
            work = [(run_row, run.images[0], box) for box in _around(varying, active)]
            for result, image, box in work + [(image, image, varying) for image in run.images]:
                for piece, lengths in _cut(box, content, side):
                    tiles[lengths].append(self._tile(result, image, band, piece, side))
        return tiles, with_blanks

    def _tile(self, result: int, image: int, band: int, positions: Box, side: int) -> Tile:
        height, width = (length + 2 * self._margin for length in self._shapes[band])
        top, left = (along.start + self._margin - (side - 1) // 2 for along in positions)
        start = self._starts[band] + 4 * ((image * height + top) * width + left)
        return Tile(result, start, 4 * width, *map(len, positions))


def _runs(bands: Sequence[np.ndarray]) -> Iterator[_Run]:
    """Divide the images of (images, rows, columns, 4) bands into runs."""
    first = bands[0]
    changes = (_bounds(first[k : k + 1] != first[k - 1]) for k in range(1, len(first)))
    limit = _SMALL_CHANGE * math.prod(first.shape[1:3])
    starts = [k for k, box in enumerate(changes, 1) if math.prod(map(len, box)) > limit]
    for start, stop in pairwise([0, *starts, len(first)]):
        content = [_bounds(band[start:stop] != 0) for band in bands]
        changed = [_bounds(band[start + 1 : stop] != band[start]) for band in bands]
        yield _Run(range(start, stop), content, changed)


def _bounds(marked: np.ndarray) -> Box:
    """Return the box around all that is marked in an (images, rows, columns, 4) array."""
    if not marked.any():
        return range(0), range(0)
    anywhere = marked.any(axis=0).reshape(marked.shape[1], -1)
    rows, columns = np.flatnonzero(anywhere.any(axis=1)), np.flatnonzero(anywhere.any(axis=0)) // 4
    return range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)


def _reach(cells: Box, side: int, shape: tuple[int, ...]) -> Box:
    """Return the positions in a band of this shape whose windows hold any of the cells."""
    rows, columns = (
        range(max(along.start - side // 2, 0), min(along.stop + (side - 1) // 2, length))
        for along, length in zip(cells, shape, strict=True)
    )
    return (rows, columns) if all(cells) else cells


def _around(inner: Box, outer: Box) -> list[Box]:
    """Return boxes that together cover `outer` without `inner`."""
    if not all(inner):
        return [outer]
    (above, below), (left, right) = (
        (range(whole.start, part.start), range(part.stop, whole.stop))
        for part, whole in zip(inner, outer, strict=True)
    )
    return [(above, outer[1]), (below, outer[1]), (inner[0], left), (inner[0], right)]


@lru_cache(maxsize=1024)
def _cut(positions: Box, content: Box, side: int) -> list[tuple[Box, tuple[int, int]]]:
    """Cut a box of positions into pieces, and return each with the shape of its transform."""
    down, across = (_cut_axis(*along, side) for along in zip(positions, content, strict=True))
    return [
        ((rows, columns), (height, width))
        for (rows, height), (columns, width) in product(down, across)
    ]


def _cut_axis(positions: range, content: range, side: int) -> list[tuple[range, int]]:
    def length(piece: range) -> int:
        zeros_before = content.start - (piece.start - (side - 1) // 2)
        zeros_after = piece.stop + side // 2 - content.stop
        needed = len(piece) + side - 1 - max(min(zeros_before, zeros_after), 0)
        return LENGTHS.step * math.ceil(max(needed, side, LENGTHS[0]) / LENGTHS.step)

    count = math.ceil(len(positions) / (LENGTHS[-1] - side + 1))
    if count > 1 and length(positions) in LENGTHS:
        count = 1
    cuts = [len(positions) * k // max(count, 1) for k in range(count + 1)]
    return [(positions[a:b], length(positions[a:b])) for a, b in pairwise(cuts)]
