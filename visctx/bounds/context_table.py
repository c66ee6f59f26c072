"""A user's own quantities, read from a CSV file or built in, as one value per detection."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from visctx.annotations.boxes import MAX_RELATIVE, geometry
from visctx.errors import InputError, some
from visctx.formats.csv_boxes import box_columns
from visctx.formats.joining.pairing import UNSCORED, Pair
from visctx.formats.names import find_classes
from visctx.formats.tables import Table, read_table
from visctx.metrics.matching import earlier_equals

logger = logging.getLogger(__name__)

Quantities = str | Path | Sequence[str | Path] | Mapping[str, ArrayLike]

_PIXEL_TOLERANCE, _RELATIVE_TOLERANCE = 1.0, 0.006  # what rounding a box may move a corner by


def read_quantities(context: Quantities, pair: Pair) -> dict[str, np.ndarray]:
    """Return each named quantity's value for every detection, in file order."""
    found = pair.detections
    if isinstance(context, Mapping):
        given = {str(name): np.asarray(values, dtype=float) for name, values in context.items()}
        for name, values in given.items():
            if values.shape != (len(found),) or not np.isfinite(values).all():
                raise InputError(
                    f'context["{name}"] needs {len(found)} finite values, one per box.'
                )
        return given
    width, height = np.maximum(found.extent, 0).T
    built_in = {"size": np.sqrt(width * height), "aspect": np.arctan2(width, height)}
    quantities: dict[str, np.ndarray] = {}
    for item in [context] if isinstance(context, str | Path) else context:
        if str(item) not in built_in and not Path(item).is_file():
            raise InputError(f'{item} is not a file. Give a CSV file, "size" or "aspect".')
        name = str(item)
        new = {name: built_in[name]} if name in built_in else _read(Path(item), pair)
        if twice := new.keys() & quantities.keys():
            raise InputError(f"{item}: the quantity {some(twice)} is given twice. Rename one.")
        quantities |= new
    return quantities


def _read(path: Path, pair: Pair) -> dict[str, np.ndarray]:
    table, found = read_table(path, ["image"]), pair.detections
    image = pair.find_images(table.text("image"))
    table, image = table.select(image != UNSCORED), image[image != UNSCORED]
    _refuse_rows(table, image < 0, f"the image is not in the truth ({some(found.image_names, 3)})")
    boxed = box_columns(table) if "class" in table else None
    keys = ["image", "class", *boxed[0]] if boxed else ["image"]
    if boxed:
        values = np.column_stack([table.numbers(column) for column in boxed[0]])
        row_of = _rows_of_boxes(table, pair, image, geometry(values, boxed[1])["xyxy"])
    else:
        cause = "the image has a row already; values per detection need its class and box too"
        _refuse_rows(table, earlier_equals(image) > 0, cause)
        row_of_image = np.full(len(found.image_names), -1)
        row_of_image[image] = np.arange(len(table))
        row_of = row_of_image[found.image]
    if (row_of < 0).any():
        first = int((row_of < 0).argmax())
        raise InputError(
            f"{path} has no row for {(row_of < 0).sum():,} detections, first for "
            f"{found.place(first)} (image {found.image_names[found.image[first]]}). Add them."
        )
    taken = {table.index(key) for key in keys}
    names = [name for index, name in enumerate(table.header) if name and index not in taken]
    if len(names) > 1 and "score" in table:
        names.remove(table.header[table.index("score")])
    columns = {name: _values(table, name) for name in names}
    usable = {name: values[row_of] for name, values in columns.items() if values is not None}
    if not usable:
        raise InputError(
            f"{path} needs a column of numbers, or of two words, beside {some(keys, 6)}."
        )
    if skipped := [name for name in names if name not in usable]:
        logger.info("%s: neither numbers nor two words, and so not used: %s.", path, some(skipped))
    return usable


def _values(table: Table, column: str) -> np.ndarray | None:
    """Read numbers, or two words such as "day" and "night". Any other text gives None."""
    cells = [cell.casefold() for cell in table.text(column, allow_empty=True)]
    words = set(cells)
    if any(word and not word[0].isalpha() for word in words):
        return table.numbers(column)
    if len(words) == 2 and "" not in words:
        return np.unique(cells, return_inverse=True)[1].astype(float)
    return None


def _rows_of_boxes(table: Table, pair: Pair, image: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Give each detection the nearest row of its image and class. Equal boxes pair off in order."""
    from scipy.spatial import KDTree

    found = pair.detections
    written = table.text("class")
    names = dict(zip(pair.as_read.class_names, pair.class_of_read, strict=True))
    names |= {name: label for label, name in enumerate(found.class_names)}
    label = np.array([*names.values(), -1])[find_classes(written, list(names))]
    _refuse_rows(table, label < 0, f"the class is not one of {some(found.class_names)}")
    relative = not (np.abs(xyxy) > MAX_RELATIVE).any()
    boxes = pair.as_read.xyxy if relative == pair.as_read.relative else found.xyxy
    tolerance = _RELATIVE_TOLERANCE if relative else _PIXEL_TOLERANCE

    def points(image: np.ndarray, label: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
        rows = np.column_stack([image, label, xyxy])
        repeat = earlier_equals(np.unique(rows, axis=0, return_inverse=True)[1].ravel())
        return np.column_stack([4 * image, 4 * label, repeat * tolerance * 1e-6, xyxy])

    ours, theirs = points(found.image, found.label, boxes), points(image, label, xyxy)
    reach = 2 * tolerance  # four corners, each off by up to the tolerance
    stray = np.isinf(KDTree(ours).query(theirs, distance_upper_bound=reach)[0])
    _refuse_rows(table, stray, "no detection has this image, class and box")
    distance, row = KDTree(theirs).query(ours, distance_upper_bound=reach)
    return np.where(np.isinf(distance), -1, row)


def _refuse_rows(table: Table, bad: np.ndarray, cause: str) -> None:
    if bad.any():
        raise InputError(
            f"{table.place(int(bad.argmax()))}: {cause}. Correct or remove such rows "
            f"({bad.sum():,} in all)."
        )
